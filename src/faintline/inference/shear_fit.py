"""Fitting a shear to weighted points, by least squares."""

import math

import numpy as np
from scipy.linalg import qr, solve_triangular

from faintline.core.arrays import Array, Flags, Indices
from faintline.inference.cube import to_cube
from faintline.inference.shear import MAX_STRETCH, REACH, Shear, degrees, features_of, monomials, usable

# For terms of degree 2, 3 and 4: the most leading axes that they are made of, and the points that each needs.
_MOST_AXES, _POINTS_A_TERM = (20, 6, 2), (3, 15, 40)
_TRIAL_POINTS = 2000
THIN = 0.7  # an axis that the polynomial leaves more of than this has no terms beyond the quadratic


def fit_shear(normal: Array, weights: Array, in_cube: Flags) -> Shear:
    """The better of two orders of axes: the parameters themselves, or those mixtures that bend the rest."""
    points, weights = to_cube(normal, in_cube), weights / weights.sum()
    origin = weights @ points
    offsets = (points - origin).T
    variance, directions = np.linalg.eigh((offsets * weights) @ offsets.T)
    spread = directions * np.sqrt(np.maximum(variance, 1e-15 * variance[-1]))
    leading = _affordable(1 / (weights @ weights))

    def regress(axes: Array, leading: tuple[int, ...], stride: int) -> tuple[float, Shear]:
        terms, shares = monomials(len(origin), leading), weights[::stride] / weights[::stride].sum()
        turned = axes @ offsets[:, ::stride]
        coefficients, residuals = _polynomials(turned, shares, terms)
        widths = np.sqrt(residuals**2 @ shares)
        stretches = np.zeros_like(coefficients)
        stretches[:, degrees(terms) < 2], cost = _log_widths(turned, residuals / widths[:, None], shares)
        return cost + np.log(widths).sum(), Shear(
            in_cube, origin, axes, terms, coefficients, stretches, widths
        )

    def best(orders: list[Array], leading: tuple[int, ...]) -> Shear:
        trials = (regress(axes, leading, math.ceil(len(points) / _TRIAL_POINTS)) for axes in orders)
        return min(trials, key=lambda trial: trial[0])[1]

    # The widest principal axes go first, since it is the narrow ones that they bend.
    orders = [np.linalg.inv(spread)[::-1].astype(float)]
    is_early = np.zeros_like(in_cube)
    if len(origin) > _MOST_AXES[0] + 1:
        # The direction that bends could lie partly beyond the axes that have quadratic terms,
        # or behind dozens of nuisances with Gaussian priors.
        orders.append(_most_skewed_first(orders[0] @ offsets, weights) @ orders[0])
        is_early = in_cube
    shear = best([_bending_first(best(orders, leading[:1])), _freest_first(spread, is_early)], leading)
    return shear if len(points) <= _TRIAL_POINTS else regress(shear.axes, leading, 1)[1]


def _affordable(points: float) -> tuple[int, ...]:
    """The leading axes of each degree that this many effective points can fit."""
    return tuple(
        sum(math.comb(axes + degree, degree) * cost <= points for axes in range(most))
        for degree, (most, cost) in enumerate(zip(_MOST_AXES, _POINTS_A_TERM, strict=True), start=2)
    )


def _freest_first(spread: Array, is_early: Flags) -> Array:
    """Axes that take the parameters one at a time, each the one that the earlier ones leave freest.

    Those marked `is_early` come before the rest.
    """
    return qr(spread.T * np.where(is_early, 1e8, 1), pivoting=True)[0].T @ np.linalg.inv(spread)


def _most_skewed_first(white: Array, weights: Array) -> Array:
    """A rotation of uncorrelated coordinates, shaped (axis, point), by their share in the third moments.

    If y follows x^2, x has twice the share of y, and so comes before it.
    """
    moments = np.hstack([(white * (weights * axis)) @ white.T for axis in white])
    return np.linalg.eigh(moments @ moments.T)[1].T[::-1]


def _bending_first(shear: Shear) -> Array:
    """The shear's axes, with the straight ones turned so that those that bend the rest come first."""
    size, terms = len(shear.origin), shear.terms
    straight = int(np.argmax(np.append(shear.widths < 0.9, True)))
    quadratic = degrees(terms) == 2
    curvature = np.zeros((size, size, size))
    curvature[:, terms[2, quadratic] - 1, terms[3, quadratic] - 1] = shear.coefficients[:, quadratic]
    curvature = (curvature + curvature.mT)[:, :straight] / shear.widths[:, None, None]
    turn = np.linalg.eigh((curvature @ curvature.mT).sum(axis=0))[1].T[::-1]
    return np.vstack([turn @ shear.axes[:straight], shear.axes[straight:]])


def _polynomials(turned: Array, weights: Array, terms: Indices) -> tuple[Array, Array]:
    """The polynomial that predicts each axis best, and what it leaves."""
    features, roots = features_of(turned, terms), np.sqrt(weights)
    features *= roots
    products = features @ features.T + 1e-6 * np.eye(len(features))
    projections = features @ (turned * roots).T

    def solved(chosen: Flags) -> tuple[Array, Array]:
        # The terms are so ordered that one factorisation serves every axis.
        root = np.linalg.cholesky(products[np.ix_(chosen, chosen)])
        effects = solve_triangular(root, projections[chosen], lower=True)
        effects *= usable(terms[:, chosen], len(turned)).T
        left = np.maximum(turned**2 @ weights - (effects**2).sum(axis=0), 0)
        # Only terms that stand out from the sampling noise are kept.
        effects *= np.maximum(0, 1 - 3 * left * (weights @ weights) / (effects**2 + 1e-100))
        coefficients = np.zeros((len(turned), len(chosen)))
        coefficients[:, chosen] = solve_triangular(root, effects, lower=True, trans="T").T
        return coefficients, left

    every, left = solved(degrees(terms) >= 0)
    coefficients = np.where(left[:, None] < THIN**2, every, solved(degrees(terms) <= 2)[0])
    return coefficients, turned - coefficients @ features / roots


def _log_widths(turned: Array, residuals: Array, weights: Array) -> tuple[Array, float]:
    """The log of each axis's scatter, linear in the earlier axes, and the negative log likelihood left.

    This is Fisher's scoring for a Student-t. The axes are white, so no system has to be solved.
    """
    features = np.vstack([np.ones(len(weights)), turned[:-1].clip(-REACH, REACH)])
    slopes = np.zeros((len(turned), len(turned)))
    for _ in range(6):
        stretch = (slopes @ features).clip(-MAX_STRETCH, MAX_STRETCH)
        squares = residuals**2 * np.exp(-2 * stretch)
        slopes += np.tril((weights * (10 * squares / (9 + squares) - 0.85)) @ features.T) / 1.3
    slopes[:, 1:] *= np.maximum(0, 1 - 4 * (weights @ weights) / (slopes[:, 1:] ** 2 + 1e-100))
    return slopes, (0.85 * stretch + 5 * np.log(1 + squares / 9)).sum(axis=0) @ weights
