"""Lines over free continuum modes, fitted to data that the halo model made."""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from fitting import COSMOLOGY, edited_config, spectra, tomography

from faintline import Analysis, InputError, Uniform
from faintline.analysis.comparison import same_data
from faintline.forecast import analysis_fisher, even_channels
from faintline.likelihoods import BandpowerLikelihood, LinearLikelihood, reconstruct_sed
from faintline.theory import Galaxies, Intensity, RedshiftDistribution, Sky

MAPS = {f"c{i}": Intensity(band) for i, band in enumerate(even_channels(543, 633, 9))}
SLICES = {"near": (2.15, 2.2), "far": (2.3, 2.35)}
SKY = Sky(
    MAPS | {name: Galaxies(RedshiftDistribution.tophat(*z), 2.0) for name, z in SLICES.items()},
    COSMOLOGY,
    z_pivot=2.25,
)
TRUTH = {"T_d": 30.0, "alpha_T": 0.0, "r_CII": 0.003, "delta": 2.0}
FLAT = Uniform(-1e6, 1e6)
pytestmark = pytest.mark.filterwarnings("ignore::faintline.ModelWarning")


def noiseless(likelihood, sky=SKY):
    """The halo model's data, with correlated errors, and its bI at the pivot."""
    analysis = Analysis(sky, {"data": likelihood}, TRUTH)
    value = analysis.predict()["data"]
    covariance = (0.01 * value.mean()) ** 2 * (np.eye(value.size) + 3)
    data = replace(likelihood.data, value=value, covariance=covariance)
    return data, analysis.derived(np.empty(0))["bI_CII"]


@pytest.fixture(scope="module")
def cross():
    return noiseless(spectra(list(product(MAPS, SLICES)), [100, 300]))


def fitted(data, lines, names, sky=SKY, **options):
    likelihood = LinearLikelihood(data, lines, line_shot_noise=False, **options)  # as in the data
    analysis = Analysis(sky, {"data": likelihood}, dict.fromkeys(names, FLAT))
    return analysis, analysis_fisher(analysis, fit=True)


@pytest.mark.parametrize("form", ["bandpowers", "by multipole", "Limber", "no distortions", "tomography"])
def test_recovers_the_halo_models_line(form, cross):
    data, truth = cross
    if form == "tomography":
        data, truth = noiseless(tomography(list(MAPS), np.array([2.15, 2.25, 2.35])))
    options = {"per_multipole": form == "by multipole"}
    if choice := {"Limber": {"limber": True}, "no distortions": {"rsd": False}}.get(form):
        data, truth = noiseless(BandpowerLikelihood(data, **choice))
        options |= choice
    analysis, fisher = fitted(data, {"CII": "S"}, ["S"], **options)
    # Neither the dust's temperature nor its slope is the modes', and the line evolves across the slices.
    assert fisher.fiducial["S"] == pytest.approx(truth, rel=0.02)
    assert analysis.marginalised == (8 if form == "by multipole" else 4)


def test_marginalising_equals_a_wide_prior_on_the_amplitudes(cross):
    data = replace(
        cross[0], value=cross[0].value + cross[0].cholesky @ np.random.default_rng(0).normal(size=36)
    )
    analysis, fisher = fitted(data, {"CII": {"near": "S1", "far": "S2"}}, ["S1", "S2"], modes=["amplitude"])
    lines = np.transpose([analysis.components(S1=a, S2=1 - a)["data"]["CII"] for a in (1, 0)])
    continuum = analysis.components()["data"]["continuum"]
    modes = np.transpose([continuum * (data.field2 == name) for name in SLICES])
    inverse = np.linalg.inv(data.covariance + 1e4 * modes @ modes.T)
    assert fisher.matrix == pytest.approx(lines.T @ inverse @ lines, rel=1e-5)
    points = np.array([[1e4, 2e4], [3e4, -1e3]])
    residuals = data.value - points @ lines.T
    expected = -np.einsum("pa,ab,pb->p", residuals, inverse, residuals) / 2
    assert np.diff(analysis.log_likelihood(points)) == pytest.approx(np.diff(expected), rel=1e-4)


def test_the_free_sed_is_the_halo_models_tomography(cross):
    found = reconstruct_sed(SKY, cross[0])
    assert (found.z_min[:2], found.z_max[:2]) == (pytest.approx([2.15, 2.3]), pytest.approx([2.2, 2.35]))
    expected, _ = noiseless(tomography(list(MAPS), np.array([2.15, 2.2, 2.3, 2.35])))
    # The cross-power weights redshifts a little unevenly within a slice.
    assert found.value == pytest.approx(expected.value.reshape(9, 3)[:, ::2].ravel(), rel=0.01)
    rng, data = np.random.default_rng(1), cross[0]
    noisy = reconstruct_sed(SKY, replace(data, value=data.value + data.cholesky @ rng.normal(size=36)))
    pulls = np.linalg.solve(found.cholesky, noisy.value - found.value)
    assert 5 < pulls @ pulls < 40  # chi-squared for 18 degrees of freedom


def test_the_free_sed_allows_for_a_stated_share_of_the_line(cross):
    counted = {name: replace(SKY[name], density_per_deg2=8.0, sample="gal") for name in SLICES}
    sky, values = replace(SKY, fields=MAPS | counted), TRUTH | {"share_CII_gal": 0.3}
    bright = Analysis(sky, {"data": BandpowerLikelihood(cross[0])}, values).predict()["data"]
    data, plain = replace(cross[0], value=bright), reconstruct_sed(SKY, cross[0]).value
    assert reconstruct_sed(sky, data, TRUTH).value.max() > 1.1 * plain.max()
    # The line's share of each bin comes from a neighbouring slice, which is good to a per cent.
    assert reconstruct_sed(sky, data, values).value == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ({"CIII": "S"}, {}, "did you mean 'CII'"),
        ({"OI63": "S"}, {}, "no row sees the line"),
        ({"CII": {"near": "S"}}, {}, "no amplitude for 'far'"),
        ({"CII": "S"}, {"modes": ["temp"]}, "unknown continuum mode"),
        ({"CII": "S"}, {"n_simulations": 500}, "known covariance"),
        ({}, {}, "name one or more"),
    ],
)
def test_bad_input(cross, lines, options, message):
    with pytest.raises(InputError, match=message):
        fitted(cross[0], lines, ["S"], **options)


def test_what_would_mislead_is_refused(cross):
    with pytest.raises(InputError, match="can mimic it"):
        fitted(cross[0].of_fields(["c5", "c6", "near"]), {"CII": "S"}, ["S"], per_multipole=True)
    sky = replace(SKY, fields=SKY.fields | {"c0": replace(MAPS["c0"], calibration="gain")})
    with pytest.raises(InputError, match="gain would change the continuum's modes"):
        fitted(cross[0], {"CII": "S"}, ["S", "gain"], sky)


def test_evidences_are_compared_only_between_the_same_modes(cross):
    def analysis(amplitude, **options):
        return Analysis(SKY, {"data": LinearLikelihood(cross[0], {"CII": amplitude}, **options)}, {})

    assert same_data(analysis(0.0), analysis(1e4))
    assert not same_data(analysis(0.0), analysis(0.0, modes=["amplitude"]))


def test_from_a_config_on_real_tomography(command):
    config = edited_config(
        "planck_sdss", Path(), ('unit = "MJy/sr"', 'unit = "MJy/sr"\nlinear.lines.CII = "S"')
    )
    config.write_text(
        config.read_text().partition("[parameters]")[0] + "[parameters]\nS = { min = -1e5, max = 1e5 }"
    )
    assert command("run", config, "--no-plots")[0] == command("forecast", config, "--no-plots")[0] == 0
    run, forecast = (
        json.loads(Path(f"chains/planck_sdss/{name}.json").read_text()) for name in ("summary", "forecast")
    )
    assert run["dof"] == 64 - 2 * 16 - 1
    assert run["parameters"]["S"]["sd"] == pytest.approx(forecast["parameters"]["S"]["error"], rel=0.03)
