"""The statistics of a luminosity function's rows, and the tables that hold them. All data are synthetic."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from fitting import COSMOLOGY
from scipy import special, stats

from faintline import (
    Analysis,
    InputError,
    LineModel,
    LuminosityFunction,
    LuminosityFunctionLikelihood,
    Sky,
    Uniform,
    analysis_fisher,
)
from faintline.io.luminosity_functions import read_luminosity_function, write_luminosity_function

HEADER = "z,log10_L_min [Lsun],log10_L_max [Lsun],"
MIXED = f"""{HEADER}count,volume,log10_phi,sigma_low,sigma_high,log10_phi_low,log10_phi_high,confidence,limit
2,7.0,7.5,,,-3,0.2,0.1,,,,lower
2,7.5,8.0,12,4000,,,,,,,
2,8.0,8.5,,,,,,-3.4,-2.6,0.9545,
2,8.5,9.0,,,-3.5,,,-4.1,-3.3,0.6827,Upper
2,9.0,9.5,,,,,,,-4,0.6827,
"""


def bins(value, **columns):
    edges = 7 + 0.5 * np.arange(len(value) + 1)
    place = {"z_min": 2, "z_max": 2, "log10_L_min": edges[:-1], "log10_L_max": edges[1:]}
    data = LuminosityFunction(line="CII", unit="Lsun", value=value, synthetic=True, **place | columns)
    return LuminosityFunctionLikelihood(data, field_variance=False)


def log_likelihood(likelihood, model):
    return likelihood.log_likelihood(likelihood.chi2(np.array(model, dtype=float)))


@pytest.fixture
def read(tmp_path):
    def from_text(text, unit=None):
        (tmp_path / "table.csv").write_text(text)
        return read_luminosity_function(tmp_path / "table.csv", "CII", unit)

    return from_text


def test_counts_are_poisson():
    rng = np.random.default_rng(0)
    counts, volume = np.array([40, 3, 1, 0]), np.array([1e3, 2e3, 4e3, 8e3])
    model = rng.uniform(1e-5, 1e-1, (4, 20))
    expected = stats.poisson.logpmf(counts[:, None], model * volume[:, None] / 2).sum(axis=0)
    assert log_likelihood(bins(2 * counts / volume, volume=volume), model) == pytest.approx(expected)


def test_a_range_has_a_width_for_each_side():
    likelihood = bins([1e-3], sigma_low=0.5, sigma_high=0.1)
    assert likelihood.chi2(10 ** np.array([[-4.0, -3.0, -2.7]])) == pytest.approx([4, 0, 9])
    log10_phi = np.linspace(-7, -2, 2001)
    assert np.exp(log_likelihood(likelihood, [10**log10_phi])).sum() * 0.0025 == pytest.approx(1)


@pytest.mark.parametrize("errors", [{"volume": 1e4}, {"sigma_low": 0.2, "sigma_high": 0.3}])
def test_a_limit_costs_only_on_its_own_side(errors):
    model = np.array([[1e-4, 1e-2]])
    below, above = bins([1e-3], **errors).chi2(model)
    assert bins([1e-3], limit="upper", **errors).chi2(model).tolist() == [0, above]
    assert bins([1e-3], limit="lower", **errors).chi2(model).tolist() == [below, 0]
    assert min(below, above) > 10


def test_a_model_with_no_galaxies_is_unlikely_but_finite():
    for likelihood in (bins([1e-3], volume=1e4), bins([1e-3], sigma_low=0.2, sigma_high=0.2)):
        assert -np.inf < log_likelihood(likelihood, [[0.0]])[0] < -1000


def test_draws_follow_the_likelihood():
    likelihood = bins([1e-3, 1e-3], volume=[4e3, 0], sigma_low=[0, 0.4], sigma_high=[0, 0.1])
    rng, model = np.random.default_rng(1), np.array([1.5e-3, 1e-3])
    drawn = np.array([likelihood.draw(model, rng) for _ in range(1000)])
    counts = drawn[:, 0] * 2e3
    # Three standard errors.
    assert (counts.mean(), counts.var()) == (pytest.approx(3, abs=0.17), pytest.approx(3, abs=0.44))
    offsets = np.log10(drawn[:, 1] / model[1])
    assert np.mean(offsets > 0) == pytest.approx(0.8, abs=0.04)
    assert stats.kstest(np.abs(offsets) / np.where(offsets > 0, 0.4, 0.1), "halfnorm").pvalue > 0.003


@pytest.mark.parametrize("counts", [(2, 0, 0, 0), (1, 1, 1, 0), (6, 0, 0, 0)])
def test_the_pte_of_small_counts_is_that_of_all_outcomes(counts):
    means = np.array([2.0, 0.3, 0.02, 0.001])
    outcomes = np.array(list(product(range(16), range(8), range(4), range(3))))
    chances = stats.poisson.pmf(outcomes, means).prod(axis=1)
    deviances = 2 * (stats.poisson.logpmf(outcomes, outcomes) - stats.poisson.logpmf(outcomes, means)).sum(
        axis=1
    )
    observed = deviances[(outcomes == counts).all(axis=1)]
    exact = chances[deviances > observed].sum() + chances[deviances == observed].sum() / 2
    likelihood, model = bins(np.array(counts, dtype=float), volume=2.0), means[:, None]
    pte = special.chdtrc(4, likelihood.standard_chi2(np.arange(4), model, likelihood.chi2(model)))
    assert pte == pytest.approx(exact, abs=3 * (exact / 20_000) ** 0.5)  # the replicas' own noise


def test_a_terrible_fit_stays_terrible_past_the_last_replica():
    likelihood, model = bins([200.0], volume=2.0), np.array([[20.0]])
    assert likelihood.standard_chi2(np.arange(1), model, likelihood.chi2(model)) > 500


def test_a_forecast_takes_its_errors_from_the_model():
    schechter = LineModel("schechter", log10_L_star=8.0, alpha=-1.3, bias=2.0)
    sky, priors = Sky({}, COSMOLOGY, lines={"CII": schechter}), {"log10_phi_star": Uniform(-4, -2)}
    likelihood = bins([0, 0, 1.0], volume=[1e5, 3e5, 0], sigma_low=[0, 0, 0.02], sigma_high=[0, 0, 0.08])
    analysis = Analysis(sky, {"counts": likelihood}, priors)
    galaxies = analysis.predict()["counts"][:2] @ [0.5e5, 1.5e5]
    expected = (np.log(10) ** 2 * galaxies + 1 / (0.02 * 0.08)) ** -0.5
    assert analysis_fisher(analysis).errors["log10_phi_star"] == pytest.approx(expected, rel=1e-4)
    limited = replace(likelihood, data=replace(likelihood.data, limit=["no", "no", "lower"]))
    with pytest.raises(InputError, match=r"likelihoods.counts: CII at 8 < .* is a limit"):
        analysis_fisher(Analysis(sky, {"counts": limited}, priors))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give area_deg2"),
        ({"area_deg2": 1}, "needs each bin's depth"),
        ({"area_deg2": [1, -1]}, "all positive"),
        ({"area_deg2": 1, "field_variance": False}, "no meaning beside"),
    ],
)
def test_the_variance_between_fields_is_never_left_out_in_silence(options, message):
    with pytest.raises(InputError, match=message):
        LuminosityFunctionLikelihood(bins([1e-3], volume=1e4).data, **options)


def test_each_survey_and_redshift_has_its_own_overdensity():
    data = bins([1e-3, 1e-3], volume=1e4, z_min=[2, 3], z_max=[3, 4]).data
    priors = LuminosityFunctionLikelihood(data, 0.1, survey="north").own_priors()
    assert list(priors) == ["field_north_CII_z2p5", "field_north_CII_z3p5"]


def test_every_form_of_row_is_read_and_written_back(read, tmp_path):
    data = read(MIXED)
    assert data.value == pytest.approx([1e-3, 6e-3, 1e-3, 10**-3.5, 0])
    assert data.sigma_low == pytest.approx([0.2, 0, 0.2, 0.6, 0], rel=1e-3)
    assert data.sigma_high == pytest.approx([0.1, 0, 0.2, 0.2, 0], rel=1e-3)
    assert data.limit.tolist() == ["lower", "no", "no", "upper", "no"]
    assert data.exposure[4] * 1e-4 == pytest.approx(1.841, rel=1e-3)  # Gehrels 1986, for no events
    assert data.error_bars[1, 4] == pytest.approx(1e-4, rel=1e-3)
    write_luminosity_function(data, tmp_path / "again.csv", [])
    again = read_luminosity_function(tmp_path / "again.csv", "CII")
    for name in ("value", *data.per_row):
        assert getattr(again, name).tolist() == pytest.approx(getattr(data, name).tolist())


@pytest.mark.parametrize(
    ("edges", "unit"),
    [
        ("logL'_low,logL'_high", "K km/s pc^2"),
        ("log10_L_min [K km s^-1 pc^2],log10_L_max", "K km/s pc^2"),
        ("LOG10_L_MIN (L_sun),LOG10_L_MAX (L_sun)", "Lsun"),
    ],
)
def test_the_header_can_give_the_unit(read, edges, unit):
    assert read(f"z,{edges},count,volume\n2,9,10,3,1e4\n").unit == unit


@pytest.mark.parametrize(
    ("text", "unit", "message"),
    [
        (
            HEADER + "count,volume\n2,8,8.5,3,1e4\n2,8.1,8.6,3,1e4",
            None,
            r"8 < .* and .* 8.1 < .* Sliding bins",
        ),
        (HEADER + "count,volume\n2,8,9,3,1e4", "K km/s pc^2", "both in Lsun and in K km/s"),
        ("z,log10_L_min,log10_L_max,count,volume\n2,8,9,3,1e4", None, "whether the luminosities are L or L'"),
        ("z,log10_L_min [erg/s],log10_L_max,count,volume\n2,8,9,3,1e4", None, "is in erg/s"),
        (HEADER + "count,volume [(Mpc/h)^3]\n2,8,9,3,1e4", None, "with no h"),
        (HEADER + "count,volume\n2,8,9,-3,1e4", None, "line 2: a count cannot be negative"),
        (HEADER + "count,volume\n2,8,9,3,0", None, "'volume' must be positive"),
        (HEADER + "count,volume\n2,9,8,3,1e4", None, "log10_L_min < log10_L_max"),
        (HEADER + "count,volume\n2,1e8,1e9,3,1e4", None, "log10_L_max <= 20"),
        (HEADER + "count,volume,limit\n2,8,9,3,1e4,uper", None, "did you mean 'upper'"),
        (HEADER + "log10_phi,sigma\n2,8,9,3e-4,1e-4", None, "is not negative"),
        (HEADER + "log10_phi_low,log10_phi_high\n2,8,9,-4,-3", None, "line 2: the row has log10_phi_low"),
        (HEADER + "log10_phi_low,log10_phi_high,confidence\n2,8,9,-4,-3,90", None, "a fraction below 1"),
        (HEADER + "log10_phi_low,log10_phi_high,confidence\n2,8,9,-3,-4,0.9", None, "must ascend"),
    ],
)
def test_bad_tables(read, text, unit, message):
    with pytest.raises(InputError, match=message):
        read(text + "\n", unit)


def test_bins_overlap_only_where_their_redshifts_do():
    same = {"log10_L_min": 8.0, "log10_L_max": 9.0, "volume": 1e4}
    assert bins([0, 0], z_min=[1, 2], z_max=[2, 3], **same).data.value.size == 2
    with pytest.raises(InputError, match="overlap"):
        bins([0, 0], z_min=[1, 1.5], z_max=[2, 3], **same)
