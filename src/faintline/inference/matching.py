"""Matching a shear and a mixture to the values of the posterior, and not only to where its draws lie.

A fit to the draws' positions has their sampling noise, and takes a bound for the posterior's own fall.
The values have neither fault: if the density can match them, a few points for each coefficient fix it.
So the cost is the draws' negative log likelihood plus a multiple of the scatter of ln(posterior / density).
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from faintline.core.arrays import Array, Flags
from faintline.inference.cube import log_slopes
from faintline.inference.mixture import Mixture
from faintline.inference.shear import MAX_STRETCH, Shear, degrees, features_of, usable
from faintline.inference.shear_fit import THIN

_VALUES_WEIGHT = 6.0
_TRIALS = 20  # more only fit the noise
_STRETCHING_AXES = 8  # leading axes whose squares and products can change a width
_SQUARED_UP_TO = 4.0  # ln(posterior / density), beyond which a shortfall counts only in proportion


def matched(
    shear: Shear, mixture: Mixture, normal: Array, log_target: Array, weights: Array
) -> tuple[Shear, Mixture]:
    """Both, improved. The first sixth of the points is not fitted, and judges which trial is the best."""
    cost = _Cost(shear, mixture, normal, log_target, weights, len(normal) // 6)
    start = np.zeros(cost.ends[-1])
    history = [(np.inf, start)]

    def judged(changes: Array) -> tuple[float, Array]:
        fitted, held_out, gradient = cost(changes)
        history.append((held_out, changes.copy()))
        return fitted, gradient

    with np.errstate(all="ignore"):
        minimize(judged, start, jac=True, method="L-BFGS-B", options={"maxfun": _TRIALS})
    return cost.applied(min(history, key=lambda entry: entry[0])[1])


class _Cost:
    """The cost of changes to a shear and a mixture, each in units that give it a curvature near 1.

    The sums are in single precision, which is twice as fast: they only choose a proposal.
    """

    def __init__(
        self, shear: Shear, mixture: Mixture, normal: Array, log_target: Array, weights: Array, judges: int
    ) -> None:
        self.shear, self.mixture, self.judges = shear, mixture, judges
        count, size = mixture.centres.shape
        terms = shear.terms
        degree = degrees(terms)
        self.stretching = (degree < 2) | ((degree == 2) & (terms[3] <= _STRETCHING_AXES))
        turned = shear.turn(normal)
        features = features_of(turned, terms)
        self.stretch = _single(shear.stretches @ features)
        residuals = (turned - shear.coefficients @ features) / shear.widths[:, None]
        self.residuals = _single(residuals)
        values = log_target - log_slopes(normal, shear.in_cube).sum(axis=1)
        self.values = _single(values - np.average(values, weights=weights))
        single = _single(features)
        self.features = single, single[self.stretching]
        rooted = single * _single(np.sqrt(weights / weights.sum()))
        products = (rooted @ rooted.T).astype(float)
        # Terms of high degree move reluctantly, since they rule the tails, where the points are few.
        products += np.diag(1e-3 + np.diag(products) * (4.0 ** np.maximum(degree - 1, 0) - 1))
        self.every, self.low = _orthonormal(products, degree >= 0), _orthonormal(products, degree <= 2)
        self.widening = _orthonormal(products, self.stretching)[np.ix_(self.stretching, self.stretching)]
        self.is_thin = shear.widths[:, None] < THIN
        self.weights = _single(np.concatenate([w / w.sum() for w in np.split(weights, [judges])]))
        inverse = np.linalg.inv(mixture.factors)
        # Each component's map from [1, point] to [1, its own unit coordinates].
        self.whitening = np.zeros((count, size + 1, size + 1))
        self.whitening[:, 0, 0] = 1
        self.whitening[:, 1:] = np.concatenate([-inverse @ mixture.centres[..., None], inverse], axis=2)
        allowed = usable(terms, size)
        rarity = (mixture.weights + 0.05) ** -0.5
        self.units = [
            1.0 * allowed,
            0.7 * allowed[:, self.stretching],
            0.7 * np.tri(size, size + 1, 1) * rarity[:, None, None],
            rarity,
        ]
        self.ends = np.cumsum([np.count_nonzero(unit) for unit in self.units])

    def _unpacked(self, changes: Array) -> tuple[Any, ...]:
        """Changes to the two polynomials, each component's further map, and the logs of the weights."""
        shifts, stretches, maps, logits = parts = [unit.copy() for unit in self.units]
        for part, values in zip(parts, np.split(changes, self.ends[:-1]), strict=True):
            part[part != 0] *= values
        axis = np.arange(len(shifts))
        maps[:, axis, axis + 1] = np.exp(maps[:, axis, axis + 1])
        logits += np.log(self.mixture.weights)
        shifts = np.where(self.is_thin, shifts @ self.every, shifts @ self.low)
        return shifts, stretches @ self.widening, maps, logits - np.logaddexp.reduce(logits)

    def applied(self, changes: Array) -> tuple[Shear, Mixture]:
        shifts, more, maps, log_weights = self._unpacked(changes)
        stretches = self.shear.stretches.copy()
        stretches[:, self.stretching] += more
        coefficients = self.shear.coefficients + self.shear.widths[:, None] * shifts
        whitening = maps @ self.whitening
        factors = np.tril(np.linalg.inv(whitening[..., 1:]))
        centres = -(factors @ whitening[..., :1])[..., 0]
        return (
            replace(self.shear, coefficients=coefficients, stretches=stretches),
            replace(self.mixture, weights=np.exp(log_weights), centres=centres, factors=factors),
        )

    def __call__(self, changes: Array) -> tuple[float, float, Array]:
        """The cost of the fitted points, that of the judges, and the gradient of the first."""
        shifts, stretches, maps, log_weights = self._unpacked(changes)
        count, size = self.mixture.centres.shape
        dof = float(self.mixture.dof[0])
        stretch = self.stretch + _single(stretches) @ self.features[1]
        is_free = abs(stretch) < MAX_STRETCH
        stretch = stretch.clip(-MAX_STRETCH, MAX_STRETCH)
        shrink = np.exp(-stretch)
        points = np.ones((size + 1, len(self.values)), np.float32)
        points[1:] = (self.residuals - _single(shifts) @ self.features[0]) * shrink
        whitening = maps @ self.whitening
        log_peaks = log_weights + np.log(np.diagonal(whitening, 1, 1, 2)).sum(axis=1)
        whitening = _single(whitening).reshape(count * size, -1)
        pulls = (whitening @ points).reshape(count, size, -1)
        spread = 1 + np.einsum("cdp,cdp->cp", pulls, pulls) / dof
        log_parts = _single(log_peaks)[:, None] - (dof + size) / 2 * np.log(spread)
        top = log_parts.max(axis=0)
        shares = np.exp(np.maximum(log_parts - top, -30))
        total = shares.sum(axis=0)
        log_density = top + np.log(total) - stretch.sum(axis=0)

        judges, fitted = slice(self.judges), slice(self.judges, None)
        held_out, _ = _misfit(log_density[judges], self.values[judges], self.weights[judges])
        slope = np.zeros_like(total)
        cost, slope[fitted] = _misfit(log_density[fitted], self.values[fitted], self.weights[fitted])
        if not np.isfinite(cost + held_out):
            return 1e30, np.inf, 0 * changes

        # The chain rule, backwards from the cost's slope in each log density.
        shares *= slope / total
        pulls *= (-(dof + size) / dof * shares / spread)[:, None]
        by_pulls = pulls.reshape(count * size, -1)
        by_maps = (by_pulls @ points.T).reshape(count, size, -1) @ self.whitening.mT
        by_weights, axis = shares.sum(axis=1), np.arange(size)
        by_maps[:, axis, axis + 1] = (
            by_maps[:, axis, axis + 1] * maps[:, axis, axis + 1] + by_weights[:, None]
        )
        by_points = whitening[:, 1:].T @ by_pulls
        by_shifts = -(self.features[0] @ (by_points * shrink).T).T
        gradients = [
            np.where(self.is_thin, by_shifts @ self.every.T, by_shifts @ self.low.T),
            -(self.features[1] @ ((by_points * points[1:] + slope) * is_free).T).T @ self.widening.T,
            by_maps,
            by_weights - np.exp(log_weights) * by_weights.sum(),
        ]
        scaled = [(g * unit)[unit != 0] for g, unit in zip(gradients, self.units, strict=True)]
        return cost, held_out, np.concatenate(scaled)


def _single(values: Array) -> Any:
    return values.astype(np.float32)


def _orthonormal(products: Array, chosen: Flags) -> Array:
    """Sums of the `chosen` terms, each of earlier ones only, whose `products` are the identity."""
    basis, block = np.zeros_like(products), np.ix_(chosen, chosen)
    basis[block] = solve_triangular(np.linalg.cholesky(products[block]), np.eye(chosen.sum()), lower=True)
    return basis


def _misfit(log_density: Array, values: Array, weights: Array) -> tuple[float, Array]:
    """The cost, and its slope in each log density. Beyond 1 an error counts in proportion, not squared."""
    errors = values - log_density
    errors -= weights @ errors
    size = np.sqrt(1 + errors**2)
    slope = errors / size
    # Too little density makes walkers stick, while too much only wastes draws.
    over = np.maximum(errors, 0)
    capped = np.minimum(over, _SQUARED_UP_TO)
    size += capped * (over - capped / 2)
    slope += capped
    cost = weights @ (_VALUES_WEIGHT * size - log_density)
    return float(cost), -weights * (1 + _VALUES_WEIGHT * (slope - weights @ slope))
