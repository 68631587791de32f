"""Finding the posterior's peaks. Each gradient and curvature is one batch of points."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.inference.cube import from_cube, is_inside, log_slopes, to_cube
from faintline.inference.target import Target

_PRIOR_DRAWS = 512
_CANDIDATES, _CLIMBS = 64, 8
_RUGGED, _RUGGED_CLIMBS = 3, 16  # once there are this many peaks, others are likely, and worth more climbs
_MAX_RESTARTS = 3
_NEAR_PEAK = 0.3  # the squared distance, in standard deviations, at which a climb ends
_STEP = 3e-8
_IMPOSSIBLE = 1e100  # a finite cost, so that a line search can step back from it


@dataclass(frozen=True)
class Mode:
    """A peak of a target, with the covariance that its curvature gives."""

    centre: Array
    covariance: Array
    log_density: float

    @property
    def log_mass(self) -> float:
        return self.log_density + np.linalg.slogdet(self.covariance)[1] / 2


def find_modes(target: Target, rng: np.random.Generator) -> list[Mode]:
    """Climb from the start, and from the best draws of the prior that seem to be on other hills."""
    draws = rng.standard_normal((_PRIOR_DRAWS, target.dimensions))
    draws[0] = np.clip(target.prior.to_normal(target.prior.start[None]), -3, 3)
    density = target(draws)
    order = [0, *(1 + np.argsort(-density[1:]))]
    starts = [index for index in order if density[index] > -np.inf][:_CANDIDATES]
    if not starts:
        raise InputError("the likelihood is zero at the start and across the prior; give a better start")
    modes: list[Mode] = []
    climbs = 0
    for index in starts:
        if climbs >= (_RUGGED_CLIMBS if len(modes) >= _RUGGED else _CLIMBS) or any(
            _same_hill(target, draws[index], density[index], m.centre) for m in modes
        ):
            continue
        climbs += 1
        peak = _peak_above(target, draws[index])
        offsets = [(peak.centre - mode.centre, mode.covariance) for mode in modes]
        if all(offset @ np.linalg.solve(covariance, offset) > 1 for offset, covariance in offsets):
            modes.append(peak)
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - 12]


def _peak_above(target: Target, point: Array) -> Mode:
    """Climb, and again with the true curvature for as long as that promises more."""
    covariance = np.eye(point.size)
    for _ in range(_MAX_RESTARTS):
        point, cost, gradient = _climb(target, point, covariance)
        covariance = _covariance_at(target, point)
        if gradient @ covariance @ gradient < _NEAR_PEAK:
            break
    return Mode(point, covariance, -cost)


def _climb(target: Target, point: Array, covariance: Array) -> tuple[Array, float, Array]:
    """BFGS whose steps are straight in the prior's cube. Returns the point, its cost and the gradient.

    scipy's takes several times the calls here, since its line search cannot cope with the bounds.
    """
    is_flat, cost_of = ~target.prior.is_gaussian, _with_gradient(target)
    cost, gradient = cost_of(point)
    slopes = np.exp(log_slopes(point, is_flat))
    inverse = slopes * covariance * slopes[:, None]
    for _ in range(100 * point.size):
        downhill = -gradient / slopes
        direction = inverse @ downhill
        if not (promise := downhill @ direction) > _NEAR_PEAK / 10:
            break
        lengths = min(1, 1 / abs(direction).max()) * 0.4 ** np.arange(25)
        trials = from_cube(to_cube(point, is_flat) + lengths[:, None] * direction, is_flat)
        inside = is_inside(trials)
        for length, trial in zip(lengths[inside], trials[inside], strict=True):
            if (found := cost_of(trial))[0] < cost - 1e-4 * length * promise:
                break
        else:
            break
        point, (cost, gradient), slopes = trial, found, np.exp(log_slopes(trial, is_flat))
        step, change = length * direction, gradient / slopes + downhill
        # Powell's damping: where the cost hardly curves upward, the next step is five times as long.
        expected, seen = length**2 * promise, step @ change
        if seen < expected / 5:
            change += (expected / 5 - seen) / (expected - seen) * (length * downhill - change)
        mix = np.eye(point.size) - np.outer(step, change) / (step @ change)
        inverse = mix @ inverse @ mix.T + np.outer(step, step) / (step @ change)
    return point, cost, gradient


def _same_hill(target: Target, point: Array, density: float, peak: Array) -> bool:
    """Whether the straight way from `point` to `peak` only rises."""
    way = target(point + np.linspace(0, 1, 7)[1:-1, None] * (peak - point))
    return bool((way >= np.append(density, way[:-1])).all())


def best_fit(target: Target, start: Array, scale: Array) -> Array:
    """The highest point of the posterior in the parameters' own units, near `start`. `scale` is its width."""
    prior = target.prior

    def log_posterior(steps: Array) -> Array:
        points = np.clip(start + steps * scale, prior.lower, prior.upper)
        return target.likelihood_of(points) - prior.chi2(points) / 2

    lower, upper = (prior.lower - start) / scale, (prior.upper - start) / scale
    peak = minimize(
        _with_gradient(log_posterior, upper),
        np.zeros(start.size),
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([lower, upper]),
        options={"maxcor": 30, "ftol": 1e-13, "gtol": 1e-3, "maxiter": 100 + 20 * start.size},
    )
    return np.clip(start + peak.x * scale, prior.lower, prior.upper)


def _with_gradient(
    log_density: Callable[[Array], Array], upper: Array | float = np.inf
) -> Callable[[Array], tuple[float, Array]]:
    def cost(x: Array) -> tuple[float, Array]:
        steps = np.where(x + _STEP > upper, -_STEP, _STEP)
        costs = np.minimum(-log_density(np.vstack([x, x + np.diag(steps)])), _IMPOSSIBLE)
        return costs[0], np.where(costs[1:] < _IMPOSSIBLE, (costs[1:] - costs[0]) / steps, 0.0)

    return cost


def _covariance_at(target: Target, centre: Array, step: float = 1e-4) -> Array:
    size = centre.size
    i, j = np.triu_indices(size)
    offsets = step * (np.eye(size)[i] + np.eye(size)[j])
    density = np.maximum(target(centre + np.vstack([np.zeros(size), offsets, -offsets])), -_IMPOSSIBLE)
    along = np.zeros((size, size))  # the curvature along each sum of two axes
    along[i, j] = along[j, i] = (2 * density[0] - density[1:].reshape(2, -1).sum(axis=0)) / step**2
    diagonal = np.diag(along) / 4
    precision, axes = np.linalg.eigh((along - diagonal - diagonal[:, None]) / 2)
    # No direction starts wider than the prior, or so narrow that the factorisation fails.
    return (axes / np.clip(precision, 1, 1e13)) @ axes.T
