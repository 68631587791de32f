"""A galaxy sample's share of a line's light, in fits."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from fitting import CONFIGS, COSMOLOGY
from line_cases import sky_for, table

import faintline
from faintline import Analysis, InputError, ModelWarning, Uniform
from faintline.cli import main
from faintline.io.sacc import write_sacc
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, LinearLikelihood, Windows
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution
from faintline.workflows.mock import mock

NU, WIDTH = 1900.54 / 2, 4.4
LINE = {key: value[0] for key, value in table("moments", case="cii_delooze").items()}
SAMPLE = {key: value[0] for key, value in table("galaxies").items()}
CROSS_SHOT = table("cross", pair="cii_delooze x galaxies")["P_shot"][0]
DEPTH = table("channel_power", case="cii_delooze")["depth"][0]
VOLUME = LINE["chi"] ** 2 * DEPTH
PER_DEG2 = SAMPLE["n"] * VOLUME / np.degrees(1) ** 2
PARAMETERS = {"a_CII": Uniform(-1, 1), "log10_L0": -30}


def tim_like(area_deg2=0.2, noise_1GHz=500):
    """Synthetic bandpowers of a channel at z = 1 with its slice of galaxies, by a flat-sky integral.

    Every number but P(k) is the reference tables'. The errors are those of 50 such channels together, with
    200 times less noise power than TIM expects, so that a bias stands out.
    """
    edges = np.geomspace(500, 12000, 9)
    ell = np.sqrt(edges[1:] * edges[:-1])
    k_par = (np.arange(6000) + 0.5) * 5e-4
    k = np.hypot(k_par, (ell[:, None] + 0.5) / LINE["chi"])
    matter = COSMOLOGY.matter_power(k, 1.0) * np.sinc(k_par * DEPTH / (2 * np.pi)) ** 2
    line, galaxies = (each["bias"] + LINE["f"] * (k_par / k) ** 2 for each in (LINE, SAMPLE))
    line = line * LINE["mean"]

    def spectrum(first, second, shot):
        return (first * second * matter).sum(axis=1) * 5e-4 / (np.pi * LINE["chi"] ** 2) + shot / VOLUME

    cross = spectrum(line, galaxies, CROSS_SHOT)
    beam = np.exp(-((ell * np.radians(0.66 / 60) / 2.3548) ** 2))
    autos = (spectrum(line, line, LINE["P_shot"]) + noise_1GHz / WIDTH / beam) * spectrum(
        galaxies, galaxies, 1 / SAMPLE["n"]
    )
    modes = 50 * np.diff(edges**2) * area_deg2 / 41253
    return Bandpowers(
        field1=["channel"] * ell.size,
        field2=["gal"] * ell.size,
        windows=Windows.at(ell),
        value=cross,
        covariance=(cross**2 + autos) / modes,
        synthetic=True,
    )


def sky_with(density=PER_DEG2):
    nz = RedshiftDistribution.tophat(1900.54 / (NU + WIDTH / 2) - 1, 1900.54 / (NU - WIDTH / 2) - 1)
    fields = {
        "channel": Intensity(Band.top_hat(NU, WIDTH)),
        "gal": Galaxies(nz, SAMPLE["bias"], density_per_deg2=density),
    }
    return replace(sky_for("cii_delooze", fields, log10_norm="a_CII", widths=False)[0], z_pivot=1.0)


def mean_and_error(analysis, name):
    """Of a parameter or a derived quantity, from the posterior on a grid."""
    axes = [np.linspace(prior.min, prior.max, 301) for prior in analysis.priors.values()]
    points = np.reshape(np.meshgrid(*axes), (len(axes), -1)).T
    log_prob = analysis.log_prob(points)
    points, log_prob = (each[log_prob > log_prob.max() - 15] for each in (points, log_prob))
    values = (dict(zip(analysis.names, points.T, strict=True)) | analysis.derived(points))[name]
    weights = np.exp(log_prob - log_prob.max())
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


def test_a_tim_like_cross_power_gives_its_true_intensity():
    data = tim_like()
    analysis = Analysis(sky_with(), {"cross": BandpowerLikelihood(data)}, PARAMETERS)
    assert analysis.nuisance_names == ["share_CII_gal"]
    without = Analysis(sky_with(), {"cross": BandpowerLikelihood(data, line_shot_noise=False)}, PARAMETERS)
    (now, error), (before, old_error) = (mean_and_error(each, "I_CII") for each in (analysis, without))
    share, share_error = mean_and_error(analysis, "share_CII_gal")
    print(f"I_CII = {now:.0f} +- {error:.0f}, and {before:.0f} +- {old_error:.0f} without shot noise")
    print(f"share = {share:.3f} +- {share_error:.3f}")
    assert abs(now - LINE["mean"]) < 0.3 * error  # the data have no noise
    assert (
        abs(share - CROSS_SHOT * SAMPLE["n"] / LINE["mean"]) < 0.5 * share_error
    )  # it goes as 1 / I, so is skewed
    assert before - LINE["mean"] > 5 * old_error


def test_the_linear_model_allows_for_the_galaxies_own_light():
    sky, truth = replace(sky_with(), lines={}), LINE["mean"] * LINE["bias"]
    likelihood = LinearLikelihood(tim_like(), {"CII": "S"}, modes=[], line_bias=LINE["bias"])
    (now, error), (before, old_error) = (
        mean_and_error(Analysis(sky, {"cross": each}, {"S": Uniform(0, 4 * truth)}), "S")
        for each in (likelihood, replace(likelihood, line_shot_noise=False))
    )
    assert abs(now - truth) < 0.3 * error  # the data have no noise
    assert before - truth > 5 * old_error


def test_a_sample_with_no_density_is_refused_where_its_light_matters():
    def fit(area_deg2, **more):
        return Analysis(
            sky_with(None), {"cross": BandpowerLikelihood(tim_like(area_deg2))}, PARAMETERS | more
        )

    with pytest.raises(InputError, match=r"fields\.gal: .* density_per_deg2, so that share_CII_gal"):
        fit(1.0)
    with pytest.raises(InputError, match=r"move the fit by about 0\.\d sigma"):
        fit(5e-4)
    assert fit(1e-6).names == ["a_CII"]
    assert fit(1.0, share_CII_gal=0).names == ["a_CII"]


def test_a_share_is_left_out_where_it_would_do_nothing():
    faint = BandpowerLikelihood(tim_like(1e-6))
    assert Analysis(sky_with(), {"cross": faint}, PARAMETERS).names == ["a_CII"]
    constant = BandpowerLikelihood(tim_like(), {("channel", "gal"): "sn"})
    assert Analysis(sky_with(), {"cross": constant}, PARAMETERS | {"sn": Uniform(0, 1)}).names == [
        "a_CII",
        "sn",
    ]
    with warnings.catch_warnings(action="error", category=ModelWarning):
        assert not faintline.load(CONFIGS / "planck_boss.toml").nuisance_names


CONFIG = f"""
cosmology.m_nu = 0.0
fields.channel = {{ kind = "intensity", nu_GHz = {NU}, bandpass = {{ width_GHz = {WIDTH} }} }}
parameters = {{ log10_L0 = -7.5, r_CII = {{ min = 0, max = 0.1, start = 0.02 }} }}
likelihoods.cross = {{ kind = "bandpowers", data = "cross.fits", synthetic = true }}
sampler = {{ ess = 100 }}
[fields.gal]
kind = "galaxies"
bias = 1.4
nz = {{ form = "tophat", z_min = 0.9954, z_max = 1.0046 }}
density_per_deg2 = 140
"""


@pytest.fixture
def config(tmp_path):
    write_sacc(tmp_path / "cross.fits", tim_like())
    (tmp_path / "fit.toml").write_text(CONFIG)
    return tmp_path / "fit.toml"


def test_a_mock_holds_the_shot_noise_of_its_share(config):
    folder = config.parent / "mock"
    mock(config, folder, {"share_CII_gal": 0.4}, noise=False)
    analysis = faintline.load(folder / "fit_mock.toml")
    parts = analysis.components(share_CII_gal=0.4)["cross"]
    assert parts["CII shot noise"][-1] > parts["CII"][-1]
    np.testing.assert_allclose(analysis.likelihoods["cross"].data.value, sum(parts.values()), rtol=3e-3)


@pytest.mark.parametrize("density", ["", pytest.param("density_per_deg2 = 140", marks=pytest.mark.slow)])
def test_a_run_from_before_shot_noise_opens_and_says_so(config, density):
    text = CONFIG.replace("density_per_deg2 = 140", density)
    config.write_text(text.replace("synthetic = true", "synthetic = true, line_shot_noise = false"))
    folder = config.parent / "run"
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(config), "-o", str(folder), "--no-plots"])
    resolved = folder / "resolved.toml"
    resolved.write_text(resolved.read_text().replace("line_shot_noise = false\n", ""))
    with pytest.warns(ModelWarning, match="leave out the shot noise of lines"):
        result = faintline.load_run(folder)
    assert "shot noise of lines" in result.analysis.warnings[0]
    assert result.best["r_CII"] == pytest.approx(
        json.loads((folder / "summary.json").read_text())["parameters"]["r_CII"]["best"], rel=1e-3
    )
