"""Forecasts of P(k), against reference tables, worked forecasts, closed forms and sums over every mode."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, COSMOLOGY
from line_cases import TOLERANCE, sky_for, table

import faintline
from faintline import Analysis, InputError, LineCube, LineModel, Power3DLikelihood, Uniform
from faintline.forecast import (
    CubeSurvey,
    GalaxySample,
    Spectrometer,
    analysis_fisher,
    mock_survey,
    read_fisher,
)
from faintline.records.power_spectra import Multipoles
from faintline.theory import Galaxies, RedshiftDistribution, Sky

GALAXIES = Galaxies(RedshiftDistribution.tophat(0.5, 1.7), 1.7)
CONFIG = """
[cosmology]
m_nu = 0.0
[lines.CII]
relation = "schechter"
log10_phi_star = -2
log10_L_star = 8
alpha = -1
bias = 2
log10_norm = "a"
[fields.gal]
kind = "galaxies"
nz = { form = "tophat", z_min = 0.5, z_max = 1.7 }
bias = 1.5
[survey]
area_deg2 = 2
k_edges = [0.01, 0.02, 0.2, 0.5]
spectra = "all"
[survey.spectrometers.sp]
line = "CII"
band_GHz = [800, 900]
cubes = 2
channel_GHz = 3
dish_m = 2
NEI_Jy_sr = 1e7
detectors = 40
hours = 200
[survey.fields.gal]
per_Mpc3 = 0.003
[parameters]
a = { min = -1, max = 1 }
share_CII_gal = 0.3
"""


def schechter(density, L_star, bias, **keys):
    """With alpha = -1, the sum of L^p in each Mpc^3 is `density` L_star^(p - 1) (p - 1)!."""
    logs = {"log10_phi_star": float(np.log10(density / L_star)), "log10_L_star": float(np.log10(L_star))}
    return LineModel("schechter", alpha=-1, bias=bias, **logs, **keys)


def survey_of(text, tmp_path):
    (tmp_path / "plan.toml").write_text(text)
    return faintline.load_survey(tmp_path / "plan.toml")


@pytest.mark.parametrize(
    ("case", "fog", "area", "band", "keys"),
    [
        ("co10_chung", 5, 4, (26.3345, 34.3345), {"T_sys_K": 44, "detectors": 19, "hours": 5000}),
        ("cii_silva", 2, 8, (251.5057, 291.5057), {"NEI_Jy_sr": 1e6, "detectors": 120, "hours": 4000}),
    ],
)
def test_reference_covariances(case, fog, area, band, keys):
    sky, line, _, unit = sky_for(case, sigma_fog_Mpc=fog, widths=False)
    beam, channel = (4.5, 0.03125) if line == "CO10" else (0.8, 2.8)
    spectrometer = Spectrometer(band, line=line, beam_arcmin=beam, channel_GHz=channel, **keys)
    expected, whole = table("covariance", case=case), table("surveys", case=case)
    # The table is for the power at k, and the modes of a bin 0.3 k wide.
    edges, scale = np.outer(expected["k"], [0.9995, 1.0005]).ravel(), 0.001 / 0.3
    survey = CubeSurvey(sky, {"map": spectrometer}, area, edges, modes="volume")
    found = survey.signal_to_noise().spectra["map"]
    assert survey.boxes[0].volume == pytest.approx(whole["V"][0], rel=1e-4)
    assert found.noise["map"] / unit**2 == pytest.approx(whole["P_noise"][0], rel=1e-4)
    assert found.modes[::2] / scale == pytest.approx(expected["N_modes"], rel=1e-4)
    covariance = survey.multipole_covariance("map")[::2] * scale / unit**4
    assert covariance[:, 0, 0] == pytest.approx(expected["C00"], rel=TOLERANCE)
    assert covariance[:, 1, 1] == pytest.approx(expected["C22"], rel=TOLERANCE)
    # Where noise rules, this is nearly 0, so it is judged beside the monopole's variance.
    assert (covariance[:, 0, 1] - expected["C02"]) / expected["C00"] == pytest.approx(0, abs=TOLERANCE)


@pytest.mark.parametrize("area", [2, pytest.param(0.2, marks=pytest.mark.slow)])
def test_tim_with_euclid_from_the_teams_inputs(area):
    edges, h = 299792.458 / np.array([240, 278.5, 317, 368.5, 420]), COSMOLOGY.h
    short = {"channel_GHz": 4.4, "NEI_Jy_sr": 1.283e8, "detectors": 0.85 * 64}
    long = {"channel_GHz": 3.3, "NEI_Jy_sr": 7.855e7, "detectors": 0.85 * 51}
    bins = [(short, 0.01439, 1.2e9), (short, 0.01087, 2.2e9), (long, 0.00783, 3e9), (long, 0.00604, 3e9)]
    found = []
    for high, low, (keys, density, shot) in zip(edges, edges[1:], bins, strict=False):
        growth = 2 * 1900.54 / (low + high)
        light = 1.01e7 * 0.015 * growth**2.7 / (1 + (growth / 2.9) ** 5.6)  # Madau & Dickinson 2014
        per_light = 959.14 / (1900.54 * COSMOLOGY.hubble(growth - 1))
        line = schechter(light, shot / h**3 / (per_light**2 * light), 1.7)
        survey = CubeSurvey(
            Sky({"euclid": GALAXIES}, COSMOLOGY, lines={"CII": line}),
            {"tim": Spectrometer((low, high), line="CII", dish_m=2, hours=200, **keys)},
            area,
            [0.01, 50],
            fields={"euclid": GalaxySample(per_Mpc3=density * h**3)},
            rsd=False,
        )
        found.append(survey.signal_to_noise({"share_CII_euclid": 0.897}).total)
    print(np.round(found, 2), np.linalg.norm(found).round(2))
    assert found == pytest.approx([4.3, 3.5, 6.0, 4.3], rel=0.1)
    assert np.linalg.norm(found) == pytest.approx(9.2, rel=0.1)


def test_comap_with_narrow_lines_and_gaussian_errors():
    shipped = faintline.load_survey(CONFIGS / "forecast_comap.toml").survey
    sky = sky_for("co10_chung", widths=False)[0]
    found = replace(shipped, sky=sky, gaussian=True, modes="volume").signal_to_noise()
    print(found.total, found.spectra["comap"].noise)
    assert found.spectra["comap"].noise["comap"] == pytest.approx(1.9e4, rel=0.03)  # two digits are given
    assert found.total == pytest.approx(33, rel=0.1)


def test_every_mode_of_a_narrow_field_by_hand():
    lines = {"CII": schechter(1e6, 1e8, 2.0), "CO65": schechter(3e5, 1e8, 1.2)}
    spectrometer = Spectrometer(
        (600, 630), 10, noise_1GHz=30, beam_arcmin=2, line="CII", interlopers=("CO65",)
    )
    survey = CubeSurvey(
        Sky({"g": replace(GALAXIES, nz=RedshiftDistribution.tophat(1, 3))}, COSMOLOGY, lines=lines),
        {"map": spectrometer},
        2,
        [0.01, 0.3, 1.5],
        fields={"g": GalaxySample(per_Mpc3=1e-3, sigma_z=0.004)},
        spectra="all",
        patches=2,
        aspect=16,
        k_par_min=0.04,
        halves=True,
        gaussian=True,
    )
    found = survey.signal_to_noise({"share_CII_g": 0.2})

    z, near = 1900.54 / 615 - 1, 691.4730763 / 615 - 1
    distance, hubble = COSMOLOGY.comoving_distance, COSMOLOGY.hubble
    depth = distance(1900.54 / 600 - 1) - distance(1900.54 / 630 - 1)
    sides = *(distance(z) * np.radians([0.25, 4])), depth
    axes = [2 * np.pi * np.fft.fftfreq(n, side / n) for n, side in zip((16, 192, 10), sides, strict=True)]
    x, y, along = np.abs(np.meshgrid(*axes))
    kept = (x + y > 0) & (along > 0.04) & (x**2 + y**2 + along**2 < 1.5**2)
    across, along = np.hypot(x, y)[kept], along[kept]

    def kaiser(at, first, second, across, along):
        k = np.hypot(across, along)
        moving = COSMOLOGY.growth_rate(at) * (along / k) ** 2
        return (first + moving) * (second + moving) * COSMOLOGY.linear_power(k, at)

    level, other = 1e6 * 959.14 / (1900.54 * hubble(z)), 3e5 * 959.14 / (691.473 * hubble(near))
    q_par, q_perp = (1 + near) * hubble(z) / ((1 + z) * hubble(near)), distance(near) / distance(z)
    channel = 299792.458 * (1 + z) ** 2 * 3 / (hubble(z) * 1900.54)
    window = np.exp(-((across * distance(z) * np.radians(2 / 60) / 2.3548) ** 2) / 2)
    window *= np.sinc(along * channel / (2 * np.pi))
    blur = np.exp(-((along * 299792.458 * 0.004 / hubble(z)) ** 2) / 2)
    line = window**2 * level**2 * (kaiser(z, 2, 2, across, along) + 100)
    foreground = other**2 * (kaiser(near, 1.2, 1.2, across / q_perp, along / q_par) + 1e8 / 3e5)
    noise = 30 / 3 * distance(z) ** 2 * depth / 10
    whole = line + window**2 * foreground / (q_par * q_perp**2) + noise
    cross = window * blur * level * (kaiser(z, 2, 1.7, across, along) + 0.2 / 1e-3)
    galaxies = blur**2 * kaiser(z, 1.7, 1.7, across, along) + 1 / 1e-3

    # Each of the two patches has every mode and its opposite. A cell takes its modes at their mean.
    def ratio(squares):
        return np.sqrt(np.histogram(np.hypot(across, along), survey.k_edges, weights=squares)[0])

    auto = ratio(line**2 / (whole**2 + noise**2))
    assert found.spectra["map"].signal_to_noise == pytest.approx(auto, rel=0.01)
    crossed = ratio(2 * cross**2 / (cross**2 + whole * galaxies))
    assert found.spectra["map x g"].signal_to_noise == pytest.approx(crossed, rel=0.01)
    assert (whole > 2 * (line + noise)).any()  # so the interloper matters
    assert found.total >= max(each.total for each in found.spectra.values())


def test_the_brightest_sources_limit_shot_noise():
    sky = Sky({}, COSMOLOGY, lines={"CII": schechter(1e5, 1e9, 0.0, log10_norm="a")})
    survey = CubeSurvey(sky, {"map": Spectrometer((600, 630), 100, 0.0, line="CII")}, 1, [1, 5], rsd=False)
    sources = 1e-4 * survey.boxes[0].volume
    parameters = {"a": Uniform(-1, 1)}
    found = survey.signal_to_noise(parameters)
    modes = found.spectra["map"].modes.sum()
    assert found.total**-2 == pytest.approx(6 / sources + 1 / modes, rel=1e-3)
    assert survey.fisher(parameters).errors["a"] == pytest.approx(
        1 / (2 * np.log(10) * found.total), rel=1e-4
    )
    assert replace(survey, gaussian=True).signal_to_noise(parameters).total == pytest.approx(modes**0.5)


def test_an_interlopers_brightest_sources_hide_a_white_line():
    lines = {"CII": LineModel("amplitudes", A_clust=0.0, P_shot=1e8), "CO65": schechter(1e5, 1e8, 0.0)}
    spectrometer = Spectrometer((600, 630), 100, 0.0, line="CII", interlopers=("CO65",))
    survey = CubeSurvey(Sky({}, COSMOLOGY, lines=lines), {"map": spectrometer}, 10, [1, 5], rsd=False)
    z, near = 1900.54 / 615 - 1, 691.473 / 615 - 1
    distance, hubble = COSMOLOGY.comoving_distance, COSMOLOGY.hubble
    shrunk = (1 + near) * hubble(z) / ((1 + z) * hubble(near)) * (distance(near) / distance(z)) ** 2
    shot = (959.14 / (691.473 * hubble(near))) ** 2 * 1e13 / shrunk
    scatter = shot * np.sqrt(6 / (1e-3 * survey.boxes[0].volume * shrunk))
    # There are so many modes that their own scatter is a thousandth of this.
    assert survey.signal_to_noise().total == pytest.approx(1e8 / scatter, rel=2e-3)


def test_two_lines_of_one_volume_are_crossed():
    lines = {"CII": schechter(1e6, 1e8, 2.0), "NII205": schechter(1e5, 1e7, 2.0)}
    bands = {"CII": np.array([600, 630]), "NII205": np.array([600, 630]) * 1461.13 / 1900.54}
    spectrometers = {line: Spectrometer(tuple(band), 10, 1e3, line=line) for line, band in bands.items()}
    survey = CubeSurvey(Sky({}, COSMOLOGY, lines=lines), spectrometers, 4, [0.05, 0.1], gaussian=True)
    found = survey.signal_to_noise().spectra
    assert len(survey.boxes) == 1 and len(found) == 3
    # With a faint second line, the cross-power is the better way to find it.
    crossed = next(each for name, each in found.items() if " x " in name)
    assert found["CII"].total > crossed.total > 5 * found["NII205"].total


def test_the_needed_noise_gives_a_detection(tmp_path):
    text = CONFIG.replace("NEI_Jy_sr = 1e7\n", "").replace('spectra = "all"', "detection = 7")
    plan = survey_of(text, tmp_path)
    found = plan.survey.signal_to_noise(plan.parameters)
    assert found.total is None and all(each.error is None for each in found.spectra.values())
    with pytest.raises(InputError, match="with no noise there are no errors"):
        plan.survey.fisher(plan.parameters)
    stated = plan.survey.spectrometers["sp"]
    for spectrometer in (
        replace(stated, NEI_Jy_sr=found.needed["NEI_Jy_sr"]["sp"]),
        replace(stated, noise_1GHz=found.needed["noise_1GHz"], detectors=None, hours=None),
    ):
        survey = replace(plan.survey, spectrometers={"sp": spectrometer})
        assert survey.signal_to_noise(plan.parameters).total == pytest.approx(7, rel=1e-3)
    assert "out of reach" in str(replace(plan.survey, detection=1000).signal_to_noise(plan.parameters))


def test_a_share_that_is_not_given_is_marginalised(tmp_path):
    plan = survey_of(CONFIG.replace("share_CII_gal = 0.3", "").replace("cubes = 2", ""), tmp_path)
    fisher = plan.survey.fisher(plan.parameters)
    assert fisher.bounds["share_CII_gal"] == (0, 1)
    assert fisher.errors["a"] > 1.1 * fisher.fix("share_CII_gal").errors["a"]
    with pytest.raises(InputError, match="own light; give share_CII_gal"):
        plan.survey.signal_to_noise(plan.parameters)


def test_the_command_writes_the_same_figures_everywhere(command):
    Path("plan.toml").write_text(CONFIG)
    status, printed, _ = command("forecast", "plan.toml", "--no-plots")
    power = json.loads(Path("chains/plan/forecast.json").read_text())["power"]
    assert (status, f"is {power['signal_to_noise']:.3g} in all" in printed) == (0, True)
    assert list(power["spectra"]) == ["sp_2", "sp_2 x gal", "sp_1", "sp_1 x gal"]
    text = Path("chains/plan/forecast/power.csv").read_text()
    rows = list(csv.DictReader(line for line in text.splitlines() if not line.startswith("#")))
    assert "SYNTHETIC" in text and {row["k_min"] for row in rows} == {"0.02", "0.2"}  # none is below 0.02
    assert [float(row["power"]) / float(row["error"]) for row in rows] == pytest.approx(
        [ratio for each in power["spectra"].values() for ratio in each["signal_to_noise"]]
    )
    stored = read_fisher("chains/plan")
    assert stored.names == ["a"] and stored.quantities["I_CII_sp_1"].z == power["spectra"]["sp_1"]["z"]


def test_the_fit_of_a_mock_returns_its_truth_with_the_forecast_s_errors(command):
    changes = {
        "share_CII_gal = 0.3": "share_CII_gal = { min = 0, max = 1 }",
        "per_Mpc3 = 0.003": "per_Mpc3 = [0.003, 0.002]\nsigma_z = 0.001",
        "0.2, 0.5]": "0.2, 2]",  # so that the share is measured, and its bounds cut nothing
        'spectra = "all"': 'spectra = "all"\nunit = "uK"\nhalves = true\nrsd = false',
    }
    text, truth = CONFIG, {"a": 0.2, "share_CII_gal": 0.3}
    for old, new in changes.items():
        text = text.replace(old, new)
    plan = survey_of(text, Path())
    assert command("mock", "plan.toml", "--no-noise", "--at", "a=0.2", "--at", "share_CII_gal=0.3")[0] == 0
    assert all("SYNTHETIC" in path.read_text() for path in Path("chains/plan").glob("plan_mock*"))
    fit, forecast = faintline.load("chains/plan/plan_mock.toml"), plan.survey.fisher(plan.parameters, truth)
    assert list(fit.likelihoods) == ["survey_1", "survey_2"]
    # The rows merge the forecast's cells, which loses a little, and the covariance is built and not implied.
    assert analysis_fisher(fit, truth).errors == pytest.approx(forecast.errors, rel=0.02, abs=1e-9)
    result = fit.sample(ess=2000)
    assert result.summary["synthetic"] and result.summary["chi2"] < 1e-3
    for name, value in truth.items():
        found, error = result.summary["parameters"][name], forecast.errors[name]
        assert found["best"] == pytest.approx(value, abs=0.02 * error)
        assert found["sd"] == pytest.approx(error, rel=0.07)  # that 2%, and three Monte Carlo errors
    assert len(set(fit.labels.values())) == len(fit.labels)  # two cubes have one line
    assert len(set(fit.likelihoods["survey_1"].layout(fit.sky).panels)) <= 3 * 4  # pairs, and wedges


def test_a_mock_scatters_as_its_errors_say(tmp_path):
    plan = survey_of(CONFIG, tmp_path)
    drawn, truth = mock_survey(plan.survey, plan.parameters, np.random.default_rng(1))
    rows = sum(each.data.value.size for each in drawn.values())
    models = Analysis(plan.survey.observed_sky, drawn, plan.parameters).predict(**truth)
    chi2 = sum(each.chi2(models[name][:, None])[0] for name, each in drawn.items())
    assert chi2 == pytest.approx(rows, abs=3 * (2 * rows) ** 0.5)


def test_a_survey_without_noise_has_no_mock(command):
    status, _, complaint = command("mock", CONFIGS / "forecast_exclaim.toml")
    assert status == 2 and "spectrometers.exclaim: with no noise" in " ".join(complaint.split())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["comap", "tim", "concerto"])
def test_shipped_surveys_have_mocks_with_their_errors(command, name):
    plan = faintline.load_survey(config := CONFIGS / f"forecast_{name}.toml")
    assert command("mock", config, "--no-noise")[0] == 0
    fit = faintline.load(f"chains/forecast_{name}/forecast_{name}_mock.toml")
    assert analysis_fisher(fit).errors == pytest.approx(
        plan.survey.fisher(plan.parameters).errors, 0.02, 1e-9
    )


@pytest.mark.slow
def test_a_survey_without_noise_has_a_figure_and_no_errors(command):
    status, printed, _ = command("forecast", CONFIGS / "forecast_exclaim.toml")
    assert (status, "needs noise_1GHz below" in printed, "within bounds" in printed) == (0, True, False)
    folder = Path("chains/forecast_exclaim")
    assert sorted(path.name for path in (folder / "forecast").iterdir()) == [
        "power.csv",
        "power.pdf",
        "power.png",
    ]
    assert "error" not in (folder / "forecast/power.csv").read_text()
    with pytest.raises(InputError, match="only its survey's spectra"):
        read_fisher(folder)


@pytest.mark.slow
def test_wrong_distances_tell_h():
    """White noise of a given power is seen in proportion to the assumed volume, which goes as h^3."""
    sky = Sky({}, COSMOLOGY, lines={"CII": LineModel("amplitudes", A_clust=0.0, P_shot=1e8)})
    survey = CubeSurvey(sky, {"map": Spectrometer((600, 630), 10, 1.0, line="CII")}, 1, [0.1, 1])
    free = {"h": Uniform(0.5, 0.9)}
    expected = COSMOLOGY.h / (3 * survey.signal_to_noise().total)
    assert survey.fisher(free).errors["h"] == pytest.approx(expected, rel=2e-3)  # radiation has its own h
    data = Multipoles(field1=["map"], field2=["map"], k=[1.0], value=[1e8], covariance=[1e12])
    fit = Analysis(replace(sky, fields={"map": LineCube("CII", 2.0)}), {"pk": Power3DLikelihood(data)}, {})
    assert analysis_fisher(fit, cosmology=free).errors["h"] == pytest.approx(COSMOLOGY.h / 300, rel=2e-3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("area_deg2 = 2", "area_deg2 = 2\nell_edges = [10, 20]", "either ell_edges"),
        ("area_deg2 = 2", "area_deg2 = 0.0001", "has no modes"),
        ("area_deg2 = 2", "area_deg2 = 2\nunit = 'muK'", "did you mean 'uK'"),
        ("area_deg2 = 2", "area_deg2 = 2\naspect = 0.5", "aspect = 0.5 is outside"),
        ("[0.01, 0.02, 0.2, 0.5]", "[0.5, 0.2]", "rising wavenumbers"),
        ("[0.01, 0.02, 0.2, 0.5]", "[0, 0.2]", "k_edges = 0 is outside"),
        ('line = "CII"\n', "", "need the key 'line'"),
        ('line = "CII"', 'line = "CO10"', "CO10 is in this band at z = -0.872"),
        ('line = "CII"', 'line = "CII"\ninterlopers = ["CO43"]', "CO43 line has no brightness"),
        ("cubes = 2", "cubes = 25", "two or more channels"),
        ("cubes = 2", "cubes = 1000000", "cubes is a whole number"),
        ("z_max = 1.7", "z_max = 1.3", "covers only part of the cube sp_1"),
        ("z_max = 1.7", "z_max = 0.7", "no spectrometer sees its line"),
        ("per_Mpc3 = 0.003", "per_Mpc3 = [1, 2, 3]", "each of the 2 volumes"),
        ("per_Mpc3 = 0.003", "", "give per_deg2 or per_Mpc3"),
        ("per_Mpc3 = 0.003", "per_Mpc3 = 1e-9", "more than the line's shot noise allows"),
        (
            "[parameters]",
            "[survey.spectrometers.b]\nline = 'CII'\nband_GHz = [880, 950]\nchannels = 9\n[parameters]",
            "overlap in part",
        ),
    ],
)
def test_bad_surveys(old, new, message, command):
    Path("plan.toml").write_text(CONFIG.replace(old, new))
    status, _, complaint = command("forecast", "plan.toml")
    assert (status, message in complaint) == (2, True), complaint
    assert not Path("chains").exists()
