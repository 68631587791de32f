"""Bayes factors and checks of real analyses. With the continuum fixed, the model is linear in the lines."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import CONFIGS, sky_of, tomography
from scipy import stats

import faintline
from faintline import Analysis, Gaussian, InputError, Uniform
from faintline.analysis.comparison import same_data
from faintline.analysis.predictive import predictive_checks
from faintline.theory import EmissionLine

SKY, BLANK = sky_of(), tomography(["p217", "p353", "p545"], [1.0, 2.0, 2.5, 3.0])
LINES = {"r_CII": Uniform(-0.03, 0.03), "r_CO": Uniform(-1e-4, 1e-4)}


@pytest.fixture(scope="module")
def linear():
    """The continuum, each line at unit amplitude, and a covariance of 2% errors that are correlated."""
    predict = Analysis(SKY, {"data": BLANK}, LINES).predict
    dust = predict(r_CII=0, r_CO=0)["data"]
    lines = [(predict(**{name: 1e-5})["data"] - dust) / 1e-5 for name in LINES]
    return dust, np.transpose(lines), np.outer(0.02 * dust, 0.02 * dust) * (0.7 * np.eye(9) + 0.3)


def observed(linear, truth, **options):
    dust, lines, covariance = linear
    value = np.random.default_rng(1).multivariate_normal(dust + lines @ truth, covariance)
    return replace(BLANK, data=replace(BLANK.data, value=value, covariance=covariance), **options)


def fit(likelihood, parameters):
    return Analysis(SKY, {"data": likelihood}, parameters).sample(ess=2000)


def exact(linear, likelihood, columns, lower, upper):
    """ln Z and -2 ln L at the best fit, for flat priors on some of the lines and the others at zero."""
    dust, lines, covariance = linear
    noise = stats.multivariate_normal(likelihood.data.value - dust, covariance)
    if not columns:
        return noise.logpdf(0 * dust), -2 * noise.logpdf(0 * dust)
    design = lines[:, columns] * (np.array(upper) - lower)  # in units of the priors' widths
    spread = np.linalg.inv(design.T @ np.linalg.solve(covariance, design))
    best = spread @ design.T @ np.linalg.solve(covariance, noise.mean)
    start = np.array(lower) / (np.array(upper) - lower)
    if len(columns) == 1:
        tails = stats.norm.sf([start[0], start[0] + 1], best[0], spread[0, 0] ** 0.5)
        inside = tails[0] - tails[1]
    else:
        inside = stats.multivariate_normal(best, spread).cdf(start + 1, lower_limit=start)
    peak = noise.logpdf(design @ best)
    return peak + np.linalg.slogdet(2 * np.pi * spread)[1] / 2 + np.log(inside), -2 * peak


def assert_agrees(found, expected):
    """Four standard errors, and 0.02 for the grids of a model that is built twice."""
    assert found["error"] < 0.03
    assert found["value"] == pytest.approx(expected, abs=4 * found["error"] + 0.02)


def test_a_profile_reaches_its_limit_under_a_log_uniform_prior(linear):
    data = observed(linear, [0, 0])
    dust, lines, covariance = linear
    weights = np.linalg.solve(covariance, lines[:, 0])
    sigma = (weights @ lines[:, 0]) ** -0.5
    data = replace(data, data=replace(data.data, value=dust + 0.5 * sigma * lines[:, 0]))
    result = fit(data, {"r_CII": Uniform(1e-14, 0.3, log=True)})
    null = faintline.compare({"run": result}).runs["run"]["null"]
    assert null["profile"]["intervals"]["95"][1] == pytest.approx((0.5 + 1.96) * sigma, rel=0.02)


def test_slips_in_python_are_named(linear):
    result = fit(observed(linear, [0, 0]), {"r_CII": LINES["r_CII"]})
    for slip, message in [
        (lambda: faintline.compare(result), "give results by name"),
        (lambda: faintline.compare({"run": "chains/run"}), "load_run"),
        (lambda: faintline.analysis_fisher(result), "takes the type Analysis"),
        (lambda: result.analysis.mock(0), "rng is a generator"),
        (lambda: result.analysis.predict(rCII=0), "did you mean 'r_CII'"),
        (lambda: result.draws(1.5), "whole"),
        (lambda: result.draws(10**12), "at most"),
    ]:
        with pytest.raises(InputError, match=message):
            slip()


def test_two_lines_against_closed_forms(linear):
    data = observed(linear, [0.003, 0])
    both, alone = fit(data, LINES), fit(data, {"r_CO": LINES["r_CO"]})
    runs = faintline.compare({"CO alone": alone, "both": both}).runs
    (ln_z, low), (ln_z_null, high) = (
        exact(linear, data, [0, 1], [0, 0], [0.03, 1e-4]),
        exact(linear, data, [1], [0], [1e-4]),
    )
    run = runs["both"]
    assert (run["positive"], run["null"]["positive"], runs["CO alone"]["null"]) == ([*LINES], ["r_CO"], None)
    assert_agrees(run["ln_z"], ln_z)
    assert_agrees(run["ln_z_whole"], exact(linear, data, [0, 1], [-0.03, -1e-4], [0.03, 1e-4])[0])
    for rival in (run["null"], run["against"]):
        assert_agrees(rival["ln_bayes"], ln_z - ln_z_null)
        assert rival["delta_chi2"] == pytest.approx(high - low, abs=0.05)


@pytest.mark.parametrize(
    ("truth", "lower"),
    [(0.004, -0.03), (-0.008, -0.03), (0.004, 0.001)],
    ids=["a line", "a dip that no positive draw reaches", "a prior without zero"],
)
def test_one_line_against_a_model_with_nothing_free(linear, truth, lower):
    data = observed(linear, [truth, 0])
    null = faintline.compare({"run": fit(data, {"r_CII": Uniform(lower, 0.03)})}).runs["run"]["null"]
    (ln_z, low), (ln_z_null, high) = (
        exact(linear, data, [0], [max(lower, 0)], [0.03]),
        exact(linear, data, [], 0, 0),
    )
    assert_agrees(null["ln_bayes"], ln_z - ln_z_null)
    assert null["significance"] == pytest.approx(np.sign(truth) * np.sqrt(high - low), abs=0.02)
    assert abs(null["significance"]) > 2
    assert null["errors_away"] == pytest.approx(null["significance"], rel=1e-3)  # the profile is a parabola


def test_a_gaussian_prior_is_cut_and_renormalised(linear):
    data, prior = observed(linear, [0.002, 0]), Gaussian(-0.001, 0.002)
    result = fit(data, {"r_CII": prior})
    r = np.linspace(0, 0.02, 4001)
    density = np.exp(result.analysis.log_prob(r[:, None])) / stats.norm.sf(0, prior.mean, prior.sigma)
    assert_agrees(faintline.compare({"run": result}).runs["run"]["ln_z"], np.log(np.trapezoid(density, r)))


@pytest.mark.parametrize("n_simulations", [None, 20])
def test_predictive_checks_against_replicated_data(linear, n_simulations):
    data = observed(linear, [0.003, 0], n_simulations=n_simulations)
    result, rng = fit(data, {"r_CII": LINES["r_CII"]}), np.random.default_rng(0)
    p, checks = predictive_checks(result, rng)
    models = linear[0] + rng.choice(result.chain.positions.ravel(), 4000)[:, None] * linear[1][:, 0]
    residuals = np.array([data.data.value - models, [data.draw(model, rng) - model for model in models]])
    for check in checks:
        rows = np.char.startswith(data.data.field, check.part)
        part = residuals[..., rows]
        real, replicated = (part @ np.linalg.inv(linear[2][rows][:, rows]) * part).sum(axis=2)
        assert check.p == pytest.approx(np.mean(replicated > real), abs=0.035)  # four binomial errors
    assert [check.part for check in checks] == ["", "p217", "p353", "p545"]
    assert p == pytest.approx(checks[0].p)


def test_only_the_same_numbers_are_the_same_data(linear):
    whole = observed(linear, [0, 0])
    data = whole.data

    def analysis(*parts, **options):
        named = {f"part{index}": replace(whole, data=part, **options) for index, part in enumerate(parts)}
        return Analysis(SKY, named, {})

    ours = analysis(data)
    backward = {name: getattr(data, name)[::-1] for name in ("field", "z_min", "z_max", "value")}
    assert same_data(ours, analysis(replace(data, **backward, covariance=data.covariance[::-1, ::-1])))
    assert not same_data(ours, analysis(data.of_fields(["p217", "p353"])))
    assert not same_data(ours, analysis(observed(linear, [1e-4, 0]).data))
    assert not same_data(ours, analysis(replace(data, covariance=data.variance)))
    assert not same_data(ours, analysis(data, n_simulations=100))


def test_a_line_and_a_likelihood_of_the_users_own(tmp_path):
    """The line's intensity is measured directly, so the answers are those of one Gaussian."""

    def measured(I_own, level=300.0):
        return stats.norm.logpdf(I_own, level, 100)

    sky = replace(SKY, lines={"own": EmissionLine(3393.0, lambda M, z, L, slope=1: L * (M / 1e12) ** slope)})
    analysis = Analysis(sky, {"level": measured}, {"L": Uniform(-1e9, 1e9)})
    results = {"ours": analysis.sample(ess=500), "again": analysis.sample(ess=500, seed=1)}
    comparison = faintline.compare(results | {"other": analysis.with_parameters(level=200).sample(ess=500)})
    null, top = comparison.runs["ours"]["null"], analysis.derived([1e9])["I_own"]
    assert (null["parameter"], null["significance"]) == ("L", pytest.approx(3, abs=1e-3))
    inside = np.diff(stats.norm.cdf([0, top], 300, 100))[0]
    assert_agrees(null["ln_bayes"], np.log(inside / top) - stats.norm.logpdf(0, 300, 100))
    assert [bool(run["against"]) for run in comparison.runs.values()] == [False, True, False]
    assert "I_own" in str(comparison)
    comparison.save(tmp_path, plots=False)
    with pytest.raises(InputError, match="already exists"):
        comparison.save(tmp_path)


def test_a_finished_chain_is_not_taken_for_that_of_an_edited_function(tmp_path):
    def analysis(centre):
        return Analysis(SKY, {"pull": lambda T_d: -((T_d - centre) ** 2)}, {"T_d": Uniform(20, 30)})

    analysis(25).sample(tmp_path / "checkpoint.npz", ess=200)
    with pytest.raises(InputError, match="no longer gives the stored likelihoods"):
        analysis(26).sample(tmp_path / "checkpoint.npz", ess=200)


def test_a_null_without_meaning_is_refused(linear):
    result = fit(observed(linear, [0, 0]), {"T_d": Uniform(20, 30)})
    for name, value, message in [
        ("T_d", -1, "only from 0"),
        ("Td", 0, "mean 'T_d'"),
        ("T_d", np.nan, "finite"),
    ]:
        with pytest.raises(InputError, match=message):
            faintline.compare({"run": result}, name, value)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "amplitude"), [("planck_sdss", "r_CII"), ("planck_boss", "A_CII")])
def test_against_savage_dickey(name, amplitude):
    """The posterior's density at zero is the mean of its conditional densities, which are Gaussians."""
    analysis = faintline.load(CONFIGS / f"{name}.toml")
    result = analysis.sample(ess=300_000)
    points = result.chain.positions.reshape(-1, len(analysis.names))
    if "r_CO" in analysis.names:
        points = points[points[:, analysis.names.index("r_CO")] > 0]
    column, top = analysis.names.index(amplitude), analysis.priors[amplitude].max
    is_line, step = np.arange(points.shape[1]) == column, top / 10
    below, at, above = (analysis.log_likelihood(np.where(is_line, x, points)) for x in (-step, 0, step))
    variance = step**2 / (2 * at - below - above)
    density = stats.norm.pdf(0, variance * (above - below) / (2 * step), np.sqrt(variance))
    expected = np.log(np.mean(points[:, column] > 0) / (top * density.mean()))
    error = np.std([part.mean() for part in np.array_split(density, 20)]) / density.mean() / np.sqrt(19)
    found = faintline.compare({name: result}).runs[name]["null"]["ln_bayes"]
    print(f"{name}: ln B {found}; Savage-Dickey {expected:.3f} +- {error:.3f}")
    assert abs(found["value"] - expected) < min(4 * np.hypot(error, found["error"]), 0.2)
