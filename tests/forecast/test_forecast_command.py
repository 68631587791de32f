"""Forecasts of fits and of surveys, against chains, mocks and sums done by hand."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, COSMOLOGY, ROOT, TRACERS, edited_config, model, spectra
from scipy.optimize import least_squares

import faintline
from faintline import Analysis, InputError, LineModel, Uniform
from faintline.forecast import (
    Depth,
    DustForeground,
    SlicedGalaxies,
    Spectrometer,
    Survey,
    analysis_fisher,
    read_fisher,
    redshift_slices,
)
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution, Sky

SURVEY = """
[cosmology]
m_nu = 0.0
[model]
z_pivot = 2.25
[fields.gal]
kind = "galaxies"
nz = { form = "gaussian", z_mean = 2.2, z_sigma = 0.3 }
bias = "b"
[survey]
area_deg2 = 20000
ell_edges = [40, 150, 400]
spectra = "cross+galaxies"
rsd = true
cmb = false
[survey.spectrometers.ch]
band_GHz = [570, 600]
channels = 4
noise_1GHz = 2e4
beam_arcmin = 5
[survey.fields.gal]
per_deg2 = 3000
slices = "CII"
[survey.foregrounds.dust]
power = 1e5
[parameters]
b = { mean = 2.0, sigma = 0.5 }
log10_L0 = { min = -8, max = -6, start = -7.2 }
r_CII = { min = -0.05, max = 0.05, start = 0.004 }
"""


def result(name, file="forecast"):
    return json.loads(Path(f"chains/{name}/{file}.json").read_text())


def column(summary, key):
    return {name: entry[key] for name, entry in summary["parameters"].items()}


def test_a_survey_is_forecast_mocked_and_fitted_alike(command):
    Path("plan.toml").write_text(SURVEY)
    assert (
        command("forecast", "plan.toml", "--no-plots")[0]
        == command("mock", "plan.toml", "--no-noise")[0]
        == 0
    )
    mock, errors = "chains/plan/plan_mock.toml", column(result("plan"), "error")
    assert "share_CII_gal" in errors  # one for all the slices, which a fit would marginalise too
    # The survey's covariance is never built, and the mock's is dense.
    assert analysis_fisher(faintline.load(mock)).errors == pytest.approx(errors, rel=1e-3)
    assert command("run", mock, "--no-plots")[0] == 0
    chain = result("plan_mock", "summary")
    assert chain["synthetic"]
    assert column(chain, "sd") == pytest.approx(errors, rel=0.05)  # the posterior is nearly Gaussian
    assert chain["chi2"] < 1e-3
    assert "faintline forecast" in command("run", "plan.toml")[2]
    assert command("sed", mock)[0] == 0
    assert "SYNTHETIC" in Path("chains/plan_mock/sed_survey.csv").read_text()


@pytest.mark.slow
def test_best_fits_to_mocks_scatter_as_forecast(tmp_path):
    (tmp_path / "plan.toml").write_text(SURVEY.replace("mean = 2.0, sigma = 0.5", "min = 1, max = 3"))
    plan, rng = faintline.load_survey(tmp_path / "plan.toml"), np.random.default_rng(0)
    analysis, errors = plan.survey.analysis(plan.parameters), plan.survey.fisher(plan.parameters).errors
    likelihood = analysis.likelihoods["survey"]

    def best_fit():
        data = likelihood.draw(likelihood.data.value, rng)
        return least_squares(
            lambda x: np.linalg.solve(
                likelihood.data.cholesky, analysis.models(x[None])["survey"][:, 0] - data
            ),
            analysis.prior.start,
            x_scale="jac",
        ).x

    scatter = np.std([best_fit() for _ in range(3000)], axis=0) / [errors[name] for name in analysis.names]
    print("scatter over forecast:", scatter.round(3))
    assert scatter == pytest.approx(1, abs=0.05)  # 3000 mocks give 1.3%


def test_a_surveys_covariance_by_hand():
    sky = Sky({"a": Intensity(Band(353)), "b": Intensity(Band(706)), "g": TRACERS["qso"]}, COSMOLOGY)
    depths = {"a": Depth(50, 10), "b": Depth(80), "g": Depth.of_galaxies(10, area_deg2=412.53)}
    dust = {"dust": DustForeground(1e3, nu_GHz=353, ell=1000, slope=-2, T_d=1e8, beta=1, coherence=0.5)}
    survey = Survey(sky, depths, 1e4, [500, 502], foregrounds=dust, limber=True)
    found = survey.analysis({}).likelihoods["survey"].data
    pairs, ell = [("a", "a"), ("a", "b"), ("g", "g"), ("a", "g"), ("b", "g")], 500.5
    aa, ab, gg, ag, bg = model(sky, spectra(pairs, [ell]))
    cmb, beam = COSMOLOGY.cmb_power(ell) * Band(353).per_kelvin, np.radians(10 / 60) / 2.3548
    aa += 50 * np.exp((501 * beam) ** 2) + 1e3 * (ell / 1000) ** -2 + cmb * Band(353).per_kelvin
    ab += 0.5 * 2**3 * 1e3 * (ell / 1000) ** -2 + cmb * Band(706).per_kelvin
    gg += 1 / 32828
    assert found.value == pytest.approx([ag, bg], rel=3e-3)  # each has its own grids
    modes = 0.01 * (1001 + 1003)
    assert found.covariance[0] == pytest.approx(
        np.array([aa * gg + ag**2, ab * gg + ag * bg]) / modes, rel=3e-3
    )


def test_a_lines_shot_noise_is_in_the_spectra_and_their_covariance():
    line = LineModel("schechter", log10_phi_star=-3, log10_L_star=9, alpha=-1, bias=0.0)
    survey = Survey.planned(
        Sky({"g": Galaxies(RedshiftDistribution.tophat(2, 2.4), 0.0)}, COSMOLOGY, lines={"CII": line}),
        100,
        [5000, 5100],
        spectrometers={"ch": Spectrometer((590, 600), 1, 0.0)},
        fields={"g": SlicedGalaxies(per_deg2=500, slices="CII")},
        spectra="all",
        cmb=False,
        rsd=False,
    )
    data = survey.analysis({"log10_L0": -30, "share_CII_g": 0.1}).likelihoods["survey"].data
    z, edges = 1900.54 / 595 - 1, 1900.54 / np.array([600, 590]) - 1
    level = 1e6 * 959.14 / (1900.54 * COSMOLOGY.hubble(z))
    volume = COSMOLOGY.comoving_distance(z) ** 2 * np.ptp(COSMOLOGY.comoving_distance(edges))
    per_sr = 500 * np.ptp(edges) / 0.4 * np.degrees(1) ** 2
    auto, cross = level**2 * 1e3 / volume, 0.1 * level / per_sr
    assert data.value[:2] == pytest.approx([auto, cross], rel=3e-3)  # the grids' tolerance
    modes = (5100**2 - 5000**2) * 100 / 41252.96
    assert data.variance[:2] * modes == pytest.approx([2 * auto**2, auto / per_sr + cross**2], rel=6e-3)


def test_a_template_follows_a_channel_and_every_slice(tmp_path):
    template = '[fields.hi]\nkind = "template"\nreference = "ch_2"\nalpha = { gal = 0.1 }\n'
    (tmp_path / "plan.toml").write_text(SURVEY + template + "[survey.fields.hi]\nnoise = 10\n")
    survey = faintline.load_survey(tmp_path / "plan.toml").survey
    assert survey.sky["hi"].alpha["gal_4"] == 0.1
    assert survey.sky["gal_4"].nz.z[[0, -1]] == pytest.approx(1900.54 / np.array([577.5, 570]) - 1)
    assert survey.depths["ch_1"] == Depth(2e4 / 7.5, 5 * 585 / 573.75)


def test_slices_keep_a_histograms_steps():
    nz = RedshiftDistribution.histogram([1, 2, 4], [2, 3, 5], [10, 30, 60])
    assert [share for _, share in redshift_slices(nz, [0, 2, 2.5, 3, 4, 9])] == pytest.approx(
        [0.1, 0.15, 0.15, 0.6]
    )


@pytest.mark.slow
def test_a_forecast_is_drawn_over_its_run(command):
    config = edited_config("planck_boss", Path())
    assert command("run", config, "--no-plots")[0] == 0
    status, printed, _ = command("forecast", config, "--best-fit")
    assert (status, "bounds narrow b_qso" in printed) == (0, True)
    forecast, chain = column(result("planck_boss"), "sd"), column(result("planck_boss", "summary"), "sd")
    assert forecast == pytest.approx(chain, rel=0.1)  # this posterior is curved, and meets its bounds
    assert Path("chains/planck_boss/forecast/triangle.png").is_file()
    assert read_fisher("chains/planck_boss").errors == pytest.approx(column(result("planck_boss"), "error"))
    assert command("forecast", config)[0] == 2


def test_the_bias_is_that_of_a_fit_with_the_wrong_model():
    analysis = faintline.load(CONFIGS / "planck_sdss.toml")
    truth = {"r_NII205": 2e-4}
    fisher = analysis_fisher(analysis, truth=truth)
    wrong = Analysis(analysis.sky, analysis.mock(None, **truth), analysis.parameters)
    best = analysis_fisher(wrong, fit=True).fiducial
    for name, value in fisher.fiducial.items():  # to first order, and each grid has its own 0.3%
        assert best[name] - value == pytest.approx(fisher.bias[name], abs=0.02 * fisher.errors[name])
    assert abs(fisher.bias["r_CII"]) > 0.05 * fisher.errors["r_CII"]


@pytest.mark.slow
def test_an_estimated_covariance_and_a_bound_at_the_start():
    analysis = faintline.load(CONFIGS / "planck_sdss.toml")
    likelihood, expected = analysis.likelihoods["sdss"], analysis_fisher(analysis).errors["r_CII"]
    parameters = analysis.parameters | {"T_d": Uniform(25, 60, start=25)}
    noisy = Analysis(analysis.sky, {"sdss": replace(likelihood, n_simulations=200)}, parameters)
    rng, model = np.random.default_rng(0), likelihood.data.value
    # The information is the variance of the score, along any one whitened axis.
    pulls = np.transpose([noisy.likelihoods["sdss"].draw(model, rng) for _ in range(2000)])
    pulls = likelihood.pulls(pulls)
    information = np.mean((200 * pulls / (199 + (pulls**2).sum(axis=0))) ** 2)
    assert analysis_fisher(noisy).errors["r_CII"] == pytest.approx(expected / information**0.5, rel=0.01)
    with pytest.raises(InputError, match="plain function"):
        analysis_fisher(faintline.load(CONFIGS / "planck_sdss.toml", likelihoods={"own": lambda T_d: -T_d}))


def test_degenerate_parameters_are_named(command):
    Path("plan.toml").write_text(
        SURVEY.replace("mean = 2.0, sigma = 0.5", "min = 1, max = 3")
        .replace("+galaxies", "")
        .replace("rsd = true", "rsd = false")
        + "share_CII_gal = 0\n"
    )
    status, printed, _ = command("forecast", "plan.toml", "--no-plots")
    assert (status, "Degenerate: b, log10_L0." in printed) == (0, True)
    errors = column(result("plan"), "error")
    assert errors["I_CII"] is None
    assert errors["r_CII"] > 0


QUICK = ["planck_sdss", "concerto_cii", "forecast_planck_boss"]
LONGER = ["planck_cib", "planck_boss_template", "forecast_exclaim", "forecast_tim", "forecast_concerto"]
LONGER += ["forecast_comap", "forecast_eorspec"]


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in LONGER)])
def test_shipped_configs(name, command, request):
    if name == "planck_cib":
        request.getfixturevalue("public_data")
    assert command("forecast", CONFIGS / f"{name}.toml", "--no-plots")[0] == 0
    assert not result(name)["degenerate"]
    assert not result(name)["warnings"]
    if name == "concerto_cii":  # its powers have no start, so they come from the data
        assert column(result(name), "fiducial")["P_CII_seen_305"] == pytest.approx(
            0.59, abs=0.02
        )  # its truth


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("area_deg2 = 20000", "area_deg2 = 0.1", "holds 0.051 modes"),
        ("area_deg2 = 20000", "area_deg2 = 5e5", "whole sky"),
        ("[40, 150, 400]", "[400, 150]", "rising multipoles"),
        ("[40, 150, 400]", "[40, 40000]", "leaves nothing at ell"),
        ("channels = 4", "channels = 140", "the limit is 20,000"),
        ("channels = 4", "channels = 4000000", "survey.spectrometers.ch: channels is a whole number"),
        ("[570, 600]", "[600, 570]", "from low to high"),
        ("[570, 600]", "[5000, 6000]", "no spectrometer sees CII"),
        ("noise_1GHz = 2e4", "noise_1GHz = [1, 2]", "each of the 4 channels"),
        ("noise_1GHz = 2e4", "noise_1GHz = -1", "noise must be finite, and not negative"),
        ("per_deg2 = 3000", "noise = 1", "'noise' is not for galaxies"),
        ('slices = "CII"', 'slices = "cii"', "did you mean 'CII'"),
        ('slices = "CII"', "slices = 0", "whole number"),
        ("[survey.fields.gal]", "[survey.fields.gals]", "did you mean 'gal'"),
        ("rsd = true", "rsd = true\nlimber = true", "rsd needs limber = false"),
        ("[survey]", '[fields.y]\nkind = "compton_y"\n[survey]', "[survey.fields.y]"),
    ],
)
def test_bad_surveys(old, new, message, command):
    Path("plan.toml").write_text(SURVEY.replace(old, new))
    status, _, complaint = command("forecast", "plan.toml")
    assert (status, message in complaint) == (2, True), complaint
    assert not Path("chains").exists()


def test_bad_options(command):
    config = CONFIGS / "planck_sdss.toml"
    assert "outside its prior" in command("forecast", config, "--at", "T_d=100")[2]
    assert "did you mean 'gamma'" in command("forecast", config, "--at", "gama=2")[2]
    assert "--truth takes a name" in command("forecast", config, "--truth", "T_d")[2]
    assert "no likelihood holds cross-powers" in command("sed", config)[2]


def test_force_never_lets_a_mock_replace_an_input(command):
    config = edited_config("planck_sdss", Path(), ("data/planck_sdss.csv", "planck_sdss_mock_sdss.csv"))
    data = Path(shutil.copy("data/planck_sdss.csv", "planck_sdss_mock_sdss.csv"))
    before = data.read_bytes()
    status, _, complaint = command("mock", config, "--output", ".", "--force")
    assert (status, "is an input" in complaint, data.read_bytes()) == (2, True, before)


def test_a_forecast_in_format_1_is_read(tmp_path):
    fisher = read_fisher(ROOT / "tests" / "stored" / "format1" / "forecast.json")
    assert fisher.errors["I_CII"] == pytest.approx(1.93e4, rel=0.01)
    assert fisher.bounds["b_qso"] == (3.2, 3.8)
    (tmp_path / "forecast.json").write_text('{"format": 1}')
    with pytest.raises(InputError, match="not a whole forecast"):
        read_fisher(tmp_path)
