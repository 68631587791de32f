"""A map that straightens curved degeneracies and evens out funnels, so that a few ellipses cover a posterior.

Points are turned onto uncorrelated axes. Each coordinate loses a polynomial in the earlier ones, and is
divided by the exponential of another. The map is triangular, so its inverse and its Jacobian are exact.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from faintline.core.arrays import Array, Flags, Indices
from faintline.inference.cube import from_cube, log_slopes, to_cube

REACH = 6.0  # standard deviations; further out the polynomials stop growing
MAX_STRETCH = 5.0  # the log of the most that a width grows or shrinks by


@cache
def monomials(size: int, leading: tuple[int, ...]) -> Indices:
    """Each term's four axes, counted from 1 with 0 for none. Terms of degree 2, 3, 4 have `leading` axes."""
    terms: list[tuple[int, ...]] = [(0, 0, 0, axis) for axis in range(size)]
    for degree, count in enumerate(leading, start=2):
        factors = combinations_with_replacement(range(1, min(count, size - 1) + 1), degree)
        terms += [(0, 0, *axes)[-4:] for axes in factors]
    return np.array(sorted(terms, key=lambda term: (term[3], term))).T


def degrees(terms: Indices) -> Indices:
    return np.count_nonzero(terms, axis=0)


def usable(terms: Indices, size: int) -> Flags:
    """Which terms may predict each axis, shaped (axis, term)."""
    return terms[3] <= np.arange(size)[:, None]


def features_of(turned: Array, terms: Indices) -> Array:
    """The monomials of coordinates shaped (axis, point)."""
    padded = np.vstack([np.ones(turned.shape[1], turned.dtype), np.clip(turned, -REACH, REACH)])
    if turned.shape[1] <= 256:
        return padded[terms[0]] * padded[terms[1]] * padded[terms[2]] * padded[terms[3]]
    features = np.empty((terms.shape[1], turned.shape[1]), turned.dtype)
    for row, (first, second, third, fourth) in zip(features, terms.T.tolist(), strict=True):
        np.multiply(padded[third], padded[fourth], out=row)
        for axis in filter(None, (first, second)):
            row *= padded[axis]
    return features


@dataclass(frozen=True, eq=False)
class Shear:
    """x goes to (y - `coefficients` @ m) / (`widths` exp(`stretches` @ m)).

    Here y = `axes` @ (x - `origin`), with the coordinates `in_cube` taken to the prior's cube first,
    and m holds the monomials `terms` of y.
    """

    in_cube: Flags
    origin: Array
    axes: Array
    terms: Indices
    coefficients: Array
    stretches: Array
    widths: Array

    @classmethod
    def identity(cls, in_cube: Flags) -> Self:
        size = len(in_cube)
        none = np.zeros((size, size))
        return cls(in_cube, np.zeros(size), np.eye(size), monomials(size, ()), none, none, np.ones(size))

    def turn(self, normal: Array) -> Array:
        """y, shaped (axis, point)."""
        return self.axes @ (to_cube(normal, self.in_cube) - self.origin).T

    def straighten(self, normal: Array) -> tuple[Array, Array]:
        """The points' straight coordinates, and the log of the map's Jacobian there."""
        turned = self.turn(normal)
        stretch = np.empty(turned.shape)
        for start in range(0, len(normal), 2048):
            piece = slice(start, start + 2048)
            features = features_of(turned[:, piece], self.terms)
            turned[:, piece] -= self.coefficients @ features
            stretch[:, piece] = self.stretches @ features
        stretch = stretch.clip(-MAX_STRETCH, MAX_STRETCH)
        return (turned * np.exp(-stretch)).T / self.widths, self._log_jacobian(normal, stretch)

    def bend(self, straight: Array) -> tuple[Array, Array]:
        """The inverse of `straighten`, with the same Jacobian. Some points may be outside the cube."""
        turned = np.ascontiguousarray((straight * self.widths).T)
        stretch, padded = np.empty(turned.shape), np.ones((len(turned) + 1, len(straight)))
        features = np.empty((self.terms.shape[1], len(straight)))
        for axis, (new, factors, polynomials) in enumerate(self._stages):
            padded[factors].prod(axis=0, out=features[new])
            shift, log_width = polynomials @ features[: new.stop]
            stretch[axis] = np.minimum(np.maximum(log_width, -MAX_STRETCH), MAX_STRETCH)
            turned[axis] = turned[axis] * np.exp(stretch[axis]) + shift
            padded[axis + 1] = np.minimum(np.maximum(turned[axis], -REACH), REACH)
        normal = from_cube(self.origin + (self._inverse_axes @ turned).T, self.in_cube)
        return normal, self._log_jacobian(normal, stretch)

    def _log_jacobian(self, normal: Array, stretch: Array) -> Array:
        return log_slopes(normal, self.in_cube).sum(axis=1) - stretch.sum(axis=0) + self._log_scale

    @cached_property
    def _log_scale(self) -> float:
        return np.linalg.slogdet(self.axes)[1] - np.log(self.widths).sum()

    @cached_property
    def _inverse_axes(self) -> Array:
        return np.linalg.inv(self.axes).astype(float)

    @cached_property
    def _stages(self) -> list[tuple[slice, Indices, Array]]:
        """For each axis: the terms that it is the first to use, their factors, and its two polynomials."""
        ends = np.searchsorted(self.terms[3], np.arange(-1, len(self.origin)), side="right")
        both = np.stack([self.coefficients, self.stretches], axis=1)
        stages = []
        for axis, new in enumerate(map(slice, ends[:-1], ends[1:])):
            factors = self.terms[:, new]
            stages.append((new, factors[factors.any(axis=1)], both[axis, :, : new.stop].copy()))
        return stages
