"""Cosmological parameters in forecasts. A_s and n_s need no new CAMB run; tests of the others are slow."""

import json
from pathlib import Path

import numpy as np
import pytest
from fitting import COSMOLOGY, TRACERS, edited_config

from faintline import Gaussian, InputError, Uniform
from faintline.forecast import Depth, Survey
from faintline.physics.cosmology import camb_settings
from faintline.theory import Band, Cosmology, Galaxies, Intensity, RedshiftDistribution, Sky

PRIORS = {
    "h": Uniform(0.4, 1),
    "Omega_c": Uniform(0.1, 0.5),
    "Omega_b": Uniform(0.02, 0.1),
    "n_s": Uniform(0.7, 1.3),
    "A_s": Uniform(5e-10, 5e-9),
    "m_nu": Uniform(0, 1),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*Limber")
EDGES = np.arange(100, 701, 25)


def galaxy_survey(galaxies, cosmology=COSMOLOGY):
    sky = Sky({"g": galaxies}, cosmology)
    return Survey(sky, {"g": Depth(0.0)}, 1e4, EDGES, spectra="all", limber=True)


def test_an_amplitude_is_known_to_the_root_of_its_modes():
    fisher = galaxy_survey(TRACERS["qso"]).fisher({"A_s": PRIORS["A_s"]})
    modes = (700**2 - 100**2) * 1e4 / 41252.96
    assert fisher.fiducial == {"A_s": COSMOLOGY.A_s}  # not the middle of its prior
    assert fisher.errors["A_s"] == pytest.approx(COSMOLOGY.A_s * np.sqrt(2 / modes), rel=3e-3)
    assert fisher.derived["sigma_8"].value == pytest.approx(0.8219, rel=1e-3)  # CAMB's own
    assert fisher.errors["sigma_8"] == pytest.approx(0.8219 * np.sqrt(0.5 / modes), rel=3e-3)


def test_sigma_8_can_be_free_in_place_of_the_amplitude():
    survey, modes = galaxy_survey(TRACERS["qso"]), (700**2 - 100**2) * 1e4 / 41252.96
    fisher = survey.fisher({"sigma_8": Uniform(0.5, 1.2)})
    assert fisher.fiducial["sigma_8"] == pytest.approx(0.8219, rel=1e-3)  # CAMB's own, for the sky's A_s
    assert fisher.errors["sigma_8"] == pytest.approx(0.8219 * np.sqrt(0.5 / modes), rel=3e-3)
    # A sky that states its sigma_8 holds that as the slope changes, unless A_s is free.
    stated = galaxy_survey(TRACERS["qso"], COSMOLOGY.changed(sigma_8=0.75))
    assert stated.fisher({"n_s": PRIORS["n_s"]}).errors["sigma_8"] < 1e-9
    by_amplitude, by_sigma_8 = (
        stated.fisher({"n_s": PRIORS["n_s"]} | other).errors
        for other in ({"A_s": PRIORS["A_s"]}, {"sigma_8": Uniform(0.5, 1.2)})
    )
    assert [by_amplitude[name] for name in by_sigma_8] == pytest.approx(list(by_sigma_8.values()), rel=3e-3)
    with pytest.raises(InputError, match="give one"):
        survey.fisher({"sigma_8": Uniform(0.5, 1.2), "A_s": 2e-9})


def test_a_bias_hides_the_amplitude_and_mimics_a_wrong_one():
    survey, bias = galaxy_survey(Galaxies(TRACERS["qso"].nz, "b")), {"b": Uniform(1, 5, start=3)}
    assert survey.fisher(bias | {"A_s": PRIORS["A_s"], "n_s": PRIORS["n_s"]}).degenerate == ["b", "A_s"]
    known = survey.fisher(bias | {"A_s": Gaussian(2e-9, 1e-10)}, at={"A_s": 2e-9})
    assert known.errors["b"] == pytest.approx(3 * 0.05 / 2, rel=0.01)
    assert survey.fisher(bias, truth={"A_s": 1.02 * COSMOLOGY.A_s}).bias["b"] == pytest.approx(0.03, rel=1e-3)


def test_a_parameter_of_the_model_keeps_its_name():
    fisher = galaxy_survey(Galaxies(TRACERS["qso"].nz, "h")).fisher({"h": Uniform(1, 5, start=3)})
    assert list(fisher.errors) == ["h"] and fisher.fiducial["h"] == 3


def test_bad_cosmologies():
    survey = galaxy_survey(TRACERS["qso"])
    with pytest.raises(InputError, match=r"h = 0\.6766 is outside its prior"):
        survey.fisher({"h": Uniform(0.7, 0.8)})
    with pytest.raises(InputError, match="n_s = 3 is outside the accepted range"):
        survey.fisher({"A_s": PRIORS["A_s"]}, at={"n_s": 3})


def test_a_fits_config_frees_them_for_a_forecast_alone(command):
    tilt = "[parameters]\nn_s = { mean = 0.96, sigma = 0.05 }"
    config = edited_config("planck_boss", Path(), ("[parameters]", tilt))
    assert command("forecast", config, "--no-plots", "--at", "n_s=0.97")[0] == 0
    found = json.loads(Path("chains/planck_boss/forecast.json").read_text())["parameters"]
    assert found["n_s"]["fiducial"] == 0.97 and 0.01 < found["n_s"]["error"] < 0.0499
    status, _, complaint = command("run", config)
    assert (status, "only a forecast can vary the cosmology" in complaint) == (2, True)


def camb_power(cosmology):
    import camb

    settings = camb_settings(cosmology, WantCls=False)
    settings.set_matter_power(redshifts=np.linspace(2, 0, 30), kmax=5, k_per_logint=40, silent=True)
    results = camb.get_results(settings)
    return results, results.get_matter_power_interpolator(False, hubble_units=False, k_hunit=False).P


@pytest.mark.slow
def test_a_rescaled_table_is_that_of_its_own_run():
    cosmology, k = Cosmology(A_s=3e-9, n_s=0.85), np.geomspace(1e-3, 3, 30)
    assert cosmology.linear_power(k, 1.0) == pytest.approx(camb_power(cosmology)[1](1.0, k), rel=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize("m_nu", [0.0, 0.1])
def test_the_matrix_is_that_of_camb_and_a_plain_integral(m_nu):
    """The same forecast with none of the package's tables, grids or steps."""
    centre = {name: getattr(COSMOLOGY, name) for name in PRIORS} | {"m_nu": m_nu}
    z, ell = np.linspace(0.6, 1.4, 161), np.arange(100, 700)

    def bandpowers(**values):
        results, power = camb_power(Cosmology(**centre | values))
        distance = results.comoving_radial_distance(z)
        kernel = np.exp(-(((z - 1) / 0.1) ** 2)) / (2 * np.pi * 0.01) * results.h_of_z(z) / distance**2
        spectra = np.trapezoid(kernel * power(z, (ell[:, None] + 0.5) / distance, grid=False), z)
        return np.log(spectra.reshape(-1, 25).mean(axis=1))

    slopes = []
    for name, value in centre.items():
        low, high = (max(value - 0.02, 0), value + 0.02) if name == "m_nu" else (0.985 * value, 1.015 * value)
        slopes.append((bandpowers(**{name: high}) - bandpowers(**{name: low})) / (high - low))
    expected = np.array(slopes) * np.diff(EDGES**2) * 1e4 / 41252.96 / 2 @ np.transpose(slopes)

    galaxies = Galaxies(RedshiftDistribution.gaussian(1, 0.1, 0.6, 1.4), 2.0)
    found = galaxy_survey(galaxies, Cosmology(m_nu=m_nu)).fisher(PRIORS).matrix
    size = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    print("largest difference:", np.abs((found - expected) / size).max(axis=0).round(4))
    assert (found / size)[:5, :5] == pytest.approx((expected / size)[:5, :5], abs=0.01)
    # From no mass at all, the power does not fall in proportion to it, so the steps' lengths matter.
    assert (found / size)[5] == pytest.approx((expected / size)[5], abs=0.01 if m_nu else 0.15)


def test_shortcuts_leave_no_mark_on_differences_between_cosmologies():
    sky = Sky({"dust": Intensity(Band(545))}, COSMOLOGY)
    survey = Survey(sky, {"dust": Depth(0.0)}, 1e4, EDGES[::4], spectra="all", limber=True)
    haloes = {"log10_M_eff": Uniform(11, 14)}
    assert survey.fisher(haloes, truth={"A_s": COSMOLOGY.A_s}).bias["log10_M_eff"] == 0
