"""Is the line there? A run's evidence, and the test of one parameter against a fixed value."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from faintline.analysis.amplitudes import line_amplitudes
from faintline.analysis.posterior import Posterior
from faintline.analysis.result import Result
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.progress import silent
from faintline.inference.evidence import Evidence, WeightedDraws, weigh
from faintline.inference.priors import JointPrior, Prior, Uniform
from faintline.inference.profile import Profile, Slices, profile
from faintline.inference.target import Target
from faintline.inference.warmup import warm_up

_REFIT_ABOVE = 0.03  # an error in ln Z which says that few draws had positive amplitudes
_RISE, _MOST_DOUBLINGS = 4.0, 5  # a profile must pass its 95% level, which is 3.84


@dataclass(frozen=True)
class Evidences:
    """ln Z with the prior as given, and with the line amplitudes named `positive` cut at zero."""

    whole: Evidence
    physical: Evidence
    positive: list[str]


@dataclass(frozen=True)
class NullTest:
    """The run against the same model with `parameter` held at `value`."""

    parameter: str
    value: float
    evidences: Evidences
    profile: Profile

    @property
    def delta_chi2(self) -> float:
        return float(self.profile.delta_chi2[self.profile.values == self.value][0])

    @property
    def significance(self) -> float:
        """The root of the change in chi-squared, negative if the best fit is below the null."""
        return math.copysign(math.sqrt(self.delta_chi2), self.profile.best - self.value)


def evidences(result: Result, rng: np.random.Generator) -> Evidences:
    """From new draws of the proposal that the run has already fitted."""
    analysis = result.analysis
    draws = weigh(Target(analysis.prior, analysis.log_likelihood), result.chain.proposal, rng)
    return _evidences(draws, analysis.priors, analysis.log_likelihood, line_amplitudes(analysis), rng)


def null_test(result: Result, name: str, value: float, rng: np.random.Generator) -> NullTest:
    analysis = result.analysis
    column = analysis.names.index(name)
    own = analysis.priors[name]
    best = np.array(list(result.best.values()))
    others = {
        other: replace(prior, start=result.best[other])
        for other, prior in analysis.priors.items()
        if other != name
    }
    bounds = min(own.min, value), max(own.max, value)
    # One set of grids serves both models, so that numerical error cancels between them.
    slices = Slices(_reaching(analysis, name, bounds).log_likelihood, JointPrior(others), column)
    null = slices.at(value)
    draws = _fit_and_weigh(null, rng)
    start = draws.points[(2 * draws.log_likelihood - null.prior.chi2(draws.points)).argmax()]
    return NullTest(
        name,
        value,
        _evidences(draws, others, null.log_likelihood, line_amplitudes(analysis), rng),
        _whole_profile(slices, best, result.chain.positions.std(axis=(0, 1)), bounds, value, start, own),
    )


def _whole_profile(
    slices: Slices,
    best: Array,
    widths: Array,
    bounds: tuple[float, float],
    null: float,
    null_start: Array,
    own: Prior,
) -> Profile:
    """A log-uniform prior makes the posterior narrower than the profile, which is then followed further."""
    for _ in range(_MOST_DOUBLINGS):
        found = profile(slices, best, widths, bounds, null, null_start)
        is_open = (found.delta_chi2[[0, -1]] < _RISE) & (found.values[[0, -1]] != bounds)
        if not (isinstance(own, Uniform) and is_open.any()):
            break
        widths = widths * np.where(np.arange(widths.size) == slices.column, 2, 1)
    return found


def _reaching(analysis: Posterior, name: str, bounds: tuple[float, float]) -> Posterior:
    """An analysis whose grids hold wherever `name` is within `bounds`."""
    prior = analysis.priors[name]
    low, high = analysis.sky.parameters[name].domain if name in analysis.sky.parameters else bounds
    if bounds == (prior.min, prior.max):
        return analysis
    if bounds[0] < low or bounds[1] > high:
        raise InputError(f"{name} has a meaning only from {low:g} to {high:g}")
    probed = analysis.prior.probes(16)[:, analysis.names.index(name)]
    ends = [end if math.isfinite(end) else x for end, x in zip(bounds, np.sort(probed)[[0, -1]], strict=True)]
    return analysis.with_parameters(**{name: Uniform(*ends)})


def _fit_and_weigh(target: Target, rng: np.random.Generator) -> WeightedDraws:
    if not target.dimensions:
        log_likelihood = target.likelihood_of(np.empty((1, 0)))
        return WeightedDraws(np.empty((1, 0)), log_likelihood, log_likelihood)
    return weigh(target, warm_up(target, 128, rng, silent).proposal, rng)


def _evidences(
    draws: WeightedDraws,
    priors: Mapping[str, Prior],
    log_likelihood: Callable[[Array], Array],
    amplitudes: Collection[str],
    rng: np.random.Generator,
) -> Evidences:
    """An amplitude may be negative in a fit, but a line of negative brightness is no hypothesis."""
    shares = ndtr(-JointPrior(priors).to_normal(np.zeros((1, len(priors))))[0])
    is_cut = np.array([name in amplitudes for name in priors], dtype=bool) & (abs(shares - 0.5) < 0.5 - 1e-6)
    positive = [name for name, cut in zip(priors, is_cut, strict=True) if cut]
    physical = draws.evidence((draws.points[:, is_cut] > 0).all(axis=1), shares[is_cut].prod())
    whole = draws.evidence()
    if physical.error > max(_REFIT_ABOVE, 2 * whole.error):
        cut = {name: replace(priors[name], min=0.0, start=None) for name in positive}
        physical = _fit_and_weigh(Target(JointPrior({**priors, **cut}), log_likelihood), rng).evidence()
    return Evidences(whole, physical, positive)
