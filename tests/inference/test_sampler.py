"""Known targets. Tolerances are four standard errors at the effective sample size that the run reports."""

from dataclasses import replace

import emcee
import numpy as np
import pytest
from scipy import stats

from faintline import Gaussian, InputError, SamplerSettings, Uniform
from faintline.core.progress import silent
from faintline.inference import sampler
from faintline.inference.mixture import Mixture
from faintline.inference.moves import JumpOrStroll, StraightDE
from faintline.inference.optimise import best_fit
from faintline.inference.priors import JointPrior
from faintline.inference.proposal import Proposal
from faintline.inference.shear import Shear
from faintline.inference.target import Target


def target_of(log_likelihood, priors):
    return Target(JointPrior({f"x{index}": prior for index, prior in enumerate(priors)}), log_likelihood)


def finish(target, settings, chain=None):
    chain = chain or sampler.begin(target, settings, silent)
    return [chain, *sampler.extend(target, chain, settings)][-1]


def sample(log_likelihood, priors, seed=0, ess=20_000):
    settings = SamplerSettings(seed=seed, ess=ess)
    chain = finish(target_of(log_likelihood, priors), settings)
    assert chain.converged(settings)
    return chain.positions.reshape(-1, len(priors)), chain.diagnostics.ess.min()


def assert_follows(draws, distribution, ess):
    """The mean, the variance and both 1% tails."""
    mean, variance, kurtosis = distribution.stats("mvk")
    assert draws.mean() == pytest.approx(mean, abs=4 * np.sqrt(variance / ess))
    assert draws.var() == pytest.approx(variance, rel=4 * np.sqrt((kurtosis + 2) / ess))
    for tail in (draws < distribution.ppf(0.01), draws > distribution.ppf(0.99)):
        assert tail.mean() == pytest.approx(0.01, abs=4 * np.sqrt(0.01 / ess))


def correlated_gaussian(size):
    """Widths from 1e-3 to 1, along random axes."""
    rng = np.random.default_rng(size)
    factor = np.linalg.qr(rng.standard_normal((size, size)))[0] * np.geomspace(1e-3, 1, size)
    return rng.uniform(-3, 3, size), factor, np.linalg.inv(factor)


@pytest.mark.parametrize("size", [1, 2, 7, 20, pytest.param(40, marks=pytest.mark.slow)])
def test_correlated_gaussian(size):
    centre, factor, whiten = correlated_gaussian(size)
    draws, ess = sample(
        lambda x: -(((x - centre) @ whiten.T) ** 2).sum(axis=1) / 2, [Uniform(-20, 20)] * size
    )
    pulls = (draws - centre) @ whiten.T
    for column in (*pulls.T, *((draws - centre) / np.linalg.norm(factor, axis=1)).T):
        assert_follows(column, stats.norm(), ess)
    assert_follows((pulls**2).sum(axis=1), stats.chi2(size), ess)


def banana(x):
    return -(x[:, 0] ** 2 + ((x[:, 1] - x[:, 0] ** 2) / 0.2) ** 2) / 2


@pytest.mark.parametrize("seed", [0, 1])
def test_banana(seed):
    draws, ess = sample(banana, [Uniform(-8, 8), Uniform(-5, 70)], seed)
    assert_follows(draws[:, 0], stats.norm(), ess)
    assert_follows((draws[:, 1] - draws[:, 0] ** 2) / 0.2, stats.norm(), ess)


def test_posteriors_against_bounds_and_gaussian_priors():
    priors = [Uniform(0, 10), Uniform(0, 1), Uniform(2, 3), Gaussian(1, 2), Gaussian(0, 1, min=1)]
    draws, ess = sample(lambda x: -(x[:, 0] ** 2) / 2 - 30 * x[:, 1] - x[:, 3] ** 2 / 8, priors)
    expected = [stats.halfnorm(), stats.expon(scale=1 / 30), stats.uniform(2, 1), stats.norm(0.5, 2**0.5)]
    for column, distribution in zip(draws.T, [*expected, stats.truncnorm(1, np.inf)], strict=True):
        assert_follows(column, distribution, ess)


@pytest.mark.slow
def test_dozens_of_parameters_that_fill_their_priors():
    draws, ess = sample(lambda x: -5 * x[:, 0], [Uniform(0, 1)] * 50, ess=5000)
    assert_follows(draws[:, 0], stats.truncexpon(5, scale=1 / 5), ess)
    assert_follows(draws[:, -1], stats.uniform(), ess)


def test_heavy_tails():
    draws, ess = sample(lambda x: stats.t(6).logpdf(x).sum(axis=1), [Uniform(-200, 200)] * 3)
    for column in draws.T:
        assert_follows(column, stats.t(6), ess)


def test_two_distant_peaks_get_their_weights():
    def peaks(x):
        left, right = (stats.norm(centre, 0.3).logpdf(x).sum(axis=1) for centre in (-3, 3))
        return np.logaddexp(left + np.log(0.2), right + np.log(0.8))

    draws, ess = sample(peaks, [Uniform(-10, 10)] * 2)
    assert (draws[:, 0] < 0).mean() == pytest.approx(0.2, abs=4 * np.sqrt(0.16 / ess))


def test_a_region_of_zero_likelihood_is_left_empty():
    draws, ess = sample(
        lambda x: np.where(x[:, 0] > 0, -(x**2).sum(axis=1) / 2, -np.inf), [Uniform(-9, 7)] * 2
    )
    assert_follows(draws[:, 0], stats.halfnorm(), ess)


def test_local_moves_find_the_tails_that_a_poor_proposal_hides():
    target, settings = (
        target_of(lambda x: -(x**2).sum(axis=1) / 2, [Uniform(-9, 9)] * 2),
        SamplerSettings(ess=5000),
    )
    chain = sampler.begin(target, settings, silent)
    mixture = chain.proposal.mixture
    narrow = replace(mixture, factors=0.2 * mixture.factors, dof=0 * mixture.dof + 1e3)
    chain = finish(target, settings, replace(chain, proposal=replace(chain.proposal, mixture=narrow)))
    assert_follows(chain.positions[..., 0].ravel(), stats.norm(), chain.diagnostics.ess.min())


def test_refits_mend_a_poor_proposal_without_bias_and_a_resumed_run_makes_the_same_ones():
    target = target_of(lambda x: -(x**2).sum(axis=1) / 2, [Uniform(-9, 9)] * 5)
    settings = SamplerSettings(ess=20_000)
    chain = sampler.begin(target, settings, silent)
    mixture = chain.proposal.mixture
    narrow = replace(mixture, factors=0.4 * mixture.factors, dof=0 * mixture.dof + 1e3)
    start = replace(chain, proposal=replace(chain.proposal, mixture=narrow), de_share=0.15)
    whole = finish(target, settings, start)
    assert whole.proposal is not start.proposal
    assert whole.accepted > 0.4 * whole.steps * len(whole.walkers)  # the narrow proposal gives 0.1
    assert_follows(whole.positions[..., 0].ravel(), stats.norm(), whole.diagnostics.ess.min())
    resumed = start
    assert whole.steps >= 600
    for stop in (257, 300, 600):
        stored = finish(target, replace(settings, max_steps=stop), resumed).to_arrays()
        resumed = sampler.Chain.from_arrays({name: np.asarray(value) for name, value in stored.items()})
    assert np.array_equal(resumed.positions, whole.positions[:600])


def test_jumps_and_strolls_keep_the_posterior_whatever_the_proposal():
    """Exact draws stay so, under a proposal that is off centre, too narrow and partly outside the prior."""
    target = target_of(
        lambda x: -3 * x[:, 0] - (x[:, 1] - x[:, 0]) ** 2 * 8, [Uniform(0, 9), Uniform(-9, 18)]
    )
    rng, count = np.random.default_rng(0), 20_000
    first = rng.exponential(1 / 3, count)
    walkers = target.prior.to_normal(np.column_stack([first, first + rng.standard_normal(count) / 4]))
    shear = replace(
        Shear.identity(np.array([True, False])),
        origin=np.array([0.13, -0.4]),
        axes=np.diag([8.0, 30.0]),
        coefficients=np.diag([0, 0.9]),
        stretches=np.diag([0, 0.3]),
    )
    proposal = Proposal(
        shear, Mixture(np.ones(1), np.full((1, 2), -0.4), 0.6 * np.eye(2)[None], np.full(1, 30.0))
    )
    assert proposal.share_inside < 0.95
    usual = np.median(target(walkers) - proposal.log_density(walkers))
    moves = [JumpOrStroll(proposal, usual - 1), StraightDE(shear)]
    state = emcee.State(walkers, random_state=np.random.RandomState(0).get_state())
    ensemble = emcee.EnsembleSampler(
        count, 2, target, moves=[(moves[0], 0.9), (moves[1], 0.1)], vectorize=True
    )
    points = target.prior.from_normal(ensemble.run_mcmc(state, 25, store=False).coords)
    assert np.corrcoef(points[:, 0], first)[0, 1] < 0.7  # the walkers have moved
    assert_follows(points[:, 0], stats.expon(scale=1 / 3), count)
    assert_follows(4 * (points[:, 1] - points[:, 0]), stats.norm(), count)


@pytest.mark.slow
def test_thin_curved_valleys_that_press_on_bounds_are_sampled_in_few_calls():
    def off_the_curves(x):
        a, b, c, d = x[:, :4].T
        return (x[:, 4:] - np.transpose([a * b, np.exp(c) - a, np.log(0.2 + d) + b * c])) / 0.01

    priors = [Uniform(0, 1)] * 4 + [Uniform(-3, 3)] * 3
    target = target_of(lambda x: -4 * x[:, 0] - (off_the_curves(x) ** 2).sum(axis=1) / 2, priors)
    chain = finish(target, SamplerSettings(max_steps=2000))
    assert chain.converged(SamplerSettings())
    assert chain.calls == target.calls < 300_000
    draws, ess = chain.positions.reshape(-1, 7), chain.diagnostics.ess.min()
    expected = [stats.truncexpon(4, scale=1 / 4), *[stats.uniform()] * 3, *[stats.norm()] * 3]
    for column, distribution in zip([*draws.T[:4], *off_the_curves(draws).T], expected, strict=True):
        assert_follows(column, distribution, ess)


@pytest.mark.slow
def test_a_curved_funnel_behind_dozens_of_nuisances_is_sampled_in_few_calls():
    def unit_gaussians(x):
        a, b, c = x[:, :3].T
        nuisances = (x[:, 3:] - np.outer(a, np.linspace(-0.4, 0.4, 27))) / 0.6
        return np.column_stack([a, (b - a - 0.1 * a**2) / 0.1, c * np.exp(-0.4 * a), nuisances])

    def log_likelihood(x):
        """It cancels the nuisances' priors and the funnel's volume."""
        return ((x[:, 3:] ** 2).sum(axis=1) - (unit_gaussians(x) ** 2).sum(axis=1)) / 2 - 0.4 * x[:, 0]

    priors = [Uniform(-10, 10), Uniform(-15, 25), Uniform(-40, 40), *[Gaussian(0, 1)] * 27]
    chain = finish(target_of(log_likelihood, priors), SamplerSettings(max_steps=2000))
    assert chain.converged(SamplerSettings())
    assert chain.calls < 300_000
    for column in unit_gaussians(chain.positions.reshape(-1, 30)).T[:5]:
        assert_follows(column, stats.norm(), chain.diagnostics.ess.min())


def test_a_seed_fixes_the_chain_whatever_numpys_global_state():
    def chain(seed):
        np.random.seed()  # noqa: NPY002
        return finish(
            target_of(banana, [Uniform(-8, 8), Uniform(-5, 70)]), SamplerSettings(seed, max_steps=20)
        )

    assert np.array_equal(chain(3).positions, chain(3).positions)
    assert not np.array_equal(chain(3).positions, chain(4).positions)


def test_a_long_chain_is_thinned_to_even_steps(monkeypatch):
    target, settings = (
        target_of(banana, [Uniform(-8, 8), Uniform(-5, 70)]),
        SamplerSettings(ess=10**6, max_steps=300),
    )
    start = sampler.begin(target, settings, silent)
    whole = finish(target, settings, start)
    monkeypatch.setattr(sampler, "_MAX_STORED", 100 * start.walkers.size)
    thinned = finish(target, settings, start)
    assert thinned.thin == 4
    assert np.array_equal(thinned.positions, whole.positions[3::4])


def test_nan_is_named_by_its_point():
    with pytest.raises(InputError, match=r"NaN or infinite at x0 = -"):
        sample(lambda x: np.where(x[:, 0] < 0, np.nan, 0.0), [Uniform(-1, 5)])


def test_nan_that_appears_while_sampling_is_one_quiet_error(capsys):
    target, settings = target_of(banana, [Uniform(-8, 8), Uniform(-5, 70)]), SamplerSettings()
    chain = sampler.begin(target, settings, silent)
    target.log_likelihood = lambda x: np.where(x[:, 0] > 2, np.nan, banana(x))
    with pytest.raises(InputError, match="NaN or infinite at x0 = "):
        finish(target, settings, chain)
    assert capsys.readouterr() == ("", "")


def test_the_best_fit_can_lie_on_a_bound():
    target = target_of(lambda x: -((x - [12, 3]) ** 2).sum(axis=1) / 2, [Uniform(0, 10), Gaussian(1, 1)])
    assert best_fit(target, np.array([9.0, 1.0]), np.ones(2)) == pytest.approx([10, 2], abs=1e-3)
