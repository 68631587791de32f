"""The fit with a prior of format 2, on made-up fields whose every distribution is known."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from made_up_fields import MODES, STACK, TRANSFER, WEIGHTS, K, Sample
from numpy.testing import assert_allclose
from scipy import stats

import faintline
from faintline import Analysis, InputError
from faintline.calibration.validation import place_truths, weighted_posterior
from faintline.io.priors import read_prior, write_prior
from faintline.io.sacc import read_sacc, write_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.likelihoods.masked_bins import groups_of
from faintline.records.residuals import Tabulated
from faintline.theory import Sky

STORED = Path(__file__).parents[1] / "stored" / "format2"


@pytest.mark.parametrize("truth", [stats.lognorm(2), stats.skewnorm(-5), stats.t(2)])
def test_a_tabulated_law_holds_one_more_draw_as_often_as_it_says(truth):
    rng, scores = np.random.default_rng(0), np.array([-2.0, -1, 0, 1, 2])
    below = [truth.cdf(Tabulated.of(truth.rvs(54, random_state=rng)).value(scores)) for _ in range(400)]
    # The mean of 400 samples of 54 is good to 0.003, and straight lines between the knots add a little.
    assert_allclose(np.mean(below, axis=0), stats.norm.cdf(scores), atol=0.012)


@pytest.mark.parametrize(
    ("rms", "line", "stack"), [(1e3, 0.01, 2 * STACK), (1e4, 0, STACK), (8e6, 0.01, STACK)]
)
def test_intervals_cover_at_any_noise_and_brightness(rms, line, stack):
    sample, rng = Sample(range(237, 253), rms), np.random.default_rng(2)
    prior, truths = sample.prior(), {f"P_CII_seen_{nu}": line for nu in sample.nu_GHz}
    likelihoods = (MaskedLineLikelihood(sample.data(rng, line, stack), prior) for _ in range(30))
    ranks = np.ravel([place_truths(each, Sky().cosmology, truths, rng)[:, 3] for each in likelihoods])
    # Three binomial sigmas of 480 fits, and three sigmas of a mean of unit Gaussians.
    assert np.mean(np.abs(ranks - 0.5) < 0.34) == pytest.approx(0.68, abs=0.064)
    assert np.mean(np.abs(ranks - 0.5) < 0.475) == pytest.approx(0.95, abs=0.03)
    assert abs(stats.norm.ppf(ranks.clip(1e-3, 1 - 1e-3)).mean()) < 0.14


def test_a_bright_line_with_uneven_bins_is_not_fitted_low():
    sample, rng = Sample([253], 1.0), np.random.default_rng(4)
    data, line = sample.data(rng, 0), 10.0
    # Two bright galaxies beat against each other, so the bins differ by far more than Gaussian errors.
    uneven = np.array([1.3, 0.7, 1.2, 0.9])
    value = TRANSFER * line * uneven / (WEIGHTS @ uneven) + 0.01
    data = replace(data, value=value, covariance=np.diag(2 * value**2 / MODES))
    likelihood = MaskedLineLikelihood(data, sample.prior())
    low, median, high, _ = place_truths(likelihood, Sky().cosmology, {"P_CII_seen_253": line}, rng)[0]
    # Weights from the bins' own errors would put it over ten errors too low.
    assert abs(median - line) < high - low


def test_the_lines_ripple_excuses_uneven_bins_but_leaves_the_error_of_their_mean():
    sample = Sample([253], 1.0)
    data, plain = sample.data(np.random.default_rng(5), 10.0), sample.prior()
    wavy = replace(plain, tables=plain.tables | {"ripple": plain.tables["ripple"] + 0.2})
    narrow, wide = (MaskedLineLikelihood(data, prior).noise.matrix for prior in (plain, wavy))
    assert WEIGHTS @ wide @ WEIGHTS == pytest.approx(WEIGHTS @ narrow @ WEIGHTS, rel=1e-9)
    step = np.array([1, -1, 0, 0])
    # The line's power is estimated from these data, to a few per cent.
    assert step @ (wide - narrow) @ step == pytest.approx(2 * (0.2 * TRANSFER * 10) ** 2, rel=0.05)


def test_the_weighted_draws_are_the_samplers_joint_posterior():
    sample, rng = Sample([253, 237], 1e4), np.random.default_rng(3)
    likelihood, levels = (
        MaskedLineLikelihood(sample.data(rng, 0.01), sample.prior()),
        [0.025, 0.16, 0.5, 0.84],
    )
    samples = Analysis(Sky(), {"line": likelihood}, {}).sample(ess=4000).samples
    draws, weights = weighted_posterior(likelihood, Sky().cosmology, rng)
    for name in ("P_CII_seen_237", "P_CII_253", "P_CII_mean_237"):
        quantiles = np.quantile(samples[name], levels, weights=samples.weights, method="inverted_cdf")
        assert_allclose([weights @ (draws[name] < q) for q in quantiles], levels, atol=0.04)  # 3.5 sigma


@pytest.mark.parametrize("rms", [300.0, 1e4])
def test_integrating_the_residual_out_gives_the_posterior_of_drawing_it(rms):
    sample, rng = Sample([237], rms), np.random.default_rng(5)
    drawn, levels = (
        MaskedLineLikelihood(sample.data(rng, 0.05), sample.prior()),
        [0.025, 0.16, 0.5, 0.84, 0.975],
    )
    draws, weights = weighted_posterior(drawn, Sky().cosmology, rng)
    result = Analysis(Sky(), {"line": replace(drawn, z_edges=[7, 7.1])}, {}).sample(ess=4000)
    samples = result.samples
    quantiles = np.quantile(
        samples["P_CII_seen_z7to7p1"], levels, weights=samples.weights, method="inverted_cdf"
    )
    assert_allclose(
        [weights @ (draws["P_CII_seen_237"] < q) for q in quantiles], levels, atol=0.04
    )  # 3.5 sigma
    assert result.converged and "u_interlopers_z7to7p1" not in result.analysis.names


def test_a_stack_that_finds_nothing_is_refused_unless_it_is_too_noisy_to_tell():
    sample = Sample([253], 1e4)
    data, prior = sample.data(np.random.default_rng(0), 0.01), sample.prior()

    def with_stack(value, error):
        settings = json.loads(data.metadata["settings"]) | {"stack_Jy_sr": [value, error]}
        return MaskedLineLikelihood(replace(data, metadata={"settings": json.dumps(settings)}), prior)

    with pytest.raises(InputError, match=r"stack to 5 \+- 20 Jy/sr.*positions, redshifts"):
        with_stack(5, 20)
    (spectrum,) = with_stack(-3e4, 1e5).rows
    assert spectrum.distributions["interlopers"].value(np.zeros(1)) == pytest.approx(0.01, rel=0.3)


def test_many_channels_are_joined_and_give_an_upper_limit_and_a_test(command):
    sample, rng = Sample(range(305, 236, -1), 1e5), np.random.default_rng(4)
    prior, data = sample.prior(fields=40), sample.data(rng, np.where(np.arange(69) < 34, 0.3, 0)[:, None])
    assert list(groups_of(MaskedLineLikelihood(data, prior).data)) == [
        "z5p2to5p6",
        "z5p6to6",
        "z6to6p5",
        "z6p5to7p1",
    ]
    write_sacc(Path("data.fits"), data)
    write_prior("prior.toml", prior)
    table = {
        "kind": "masked_cii",
        "data": "data.fits",
        "prior": "prior.toml",
        "z_edges": [5, 6, 7.1],
        "positive": True,
    }
    Path("fit.toml").write_text(tomli_w.dumps({"likelihoods": {"line": table}, "sampler": {"ess": 3000}}))
    assert command("run", "fit.toml", "--no-plots")[0] == 0
    result = faintline.load_run("chains/fit")
    bright, dark = (result.summary["parameters"][f"P_CII_seen_{tag}"] for tag in ("z5to6", "z6to7p1"))
    # A mean of independent bins, less the residual. Freeing the clustering costs a few per cent.
    error = np.sum(1 / data.variance[: 34 * K.size]) ** -0.5 / TRANSFER
    assert bright["sd"] == pytest.approx(error, rel=0.12) and abs(bright["median"] - 0.3) < 3 * error
    assert (
        result.samples["P_CII_seen_z6to7p1"].min() >= 0 and 0 < dark["intervals"]["95"]["upper"] < 5 * error
    )
    status, output, _ = command("compare", "chains/fit", "--null", "A_CII_z5to6", "--no-plots")
    (run,) = json.loads(next(Path("chains").glob("*/comparison.json")).read_text())["runs"].values()
    assert status == 0 and "A_CII_z5to6 = 0" in " ".join(output.split())
    assert run["null"]["significance"] == pytest.approx(bright["median"] / bright["sd"], rel=0.1)
    assert command("mock", "fit.toml", "--at", "A_CII_z5to6=1", "-o", "mock")[0] == 0
    assert faintline.load("mock/fit_mock.toml").names == result.analysis.names


@pytest.mark.parametrize(
    ("edges", "message"), [([6, 5], "ascending"), ([3, 4, 8], "no channel lies between z = 3 and 4")]
)
def test_bad_bins_of_redshift_are_refused(edges, message):
    sample = Sample([253], 1e4)
    with pytest.raises(InputError, match=message):
        MaskedLineLikelihood(sample.data(np.random.default_rng(0), 0), sample.prior(), z_edges=edges)


def test_the_stored_prior_and_measurement_open_and_fit(tmp_path):
    prior = read_prior(STORED / "prior.toml")
    write_prior(tmp_path / "prior.toml", prior)
    assert (tmp_path / "prior.toml").read_text() == (STORED / "prior.toml").read_text()
    likelihood = MaskedLineLikelihood(read_sacc(STORED / "mock.fits"), prior)
    assert "P_CII_seen_300" in Analysis(Sky(), {"line": likelihood}, {}).quantities


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("n_fields = 21", "n_fields = 22", "residual must be 22 finite numbers"),
        ("seen = [", "seen = [-", "seen must be 21 positive numbers"),
        ("error_scale = ", "error_scale = nan #", "error_scale must be a positive number"),
        ("transfer_shape", "shape", "'transfer_shape' is missing"),
    ],
)
def test_a_damaged_prior_is_refused(tmp_path, old, new, cause):
    (tmp_path / "prior.toml").write_text((STORED / "prior.toml").read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_prior(tmp_path / "prior.toml")
