"""A mixture of Student-t densities, to be fitted to a posterior and proposed from."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from faintline.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components with `weights`, `centres`, Cholesky `factors` of their scale matrices and `dof`."""

    weights: Array
    centres: Array
    factors: Array
    dof: Array

    def draw(self, count: int, rng: np.random.Generator | np.random.RandomState) -> Array:
        chosen = np.minimum(np.searchsorted(np.cumsum(self.weights), rng.random(count)), len(self.weights) - 1)
        dof = self.dof[chosen]
        noise = rng.standard_normal((count, self.centres.shape[1])) * np.sqrt(dof / rng.chisquare(dof))[:, None]
        return self.centres[chosen] + np.einsum("pij,pj->pi", self.factors[chosen], noise)

    def log_density(self, points: Array) -> Array:
        return log_sum(self._log_components(points)[0])

    def refit(self, points: Array, weights: Array, iterations: int) -> Self:
        """Expectation-maximisation toward weighted points. Components that lose their share are dropped."""
        size = points.shape[1]
        weights = weights / weights.sum()
        mixture = self
        for _ in range(iterations):
            log_parts, distance = mixture._log_components(points)
            shares = np.exp(log_parts - log_sum(log_parts)) * weights
            alive = np.flatnonzero(shares.sum(axis=1) > 1e-4)
            shares, dof, total = shares[alive], mixture.dof[alive], shares[alive].sum(axis=1)
            pull = shares * (dof[:, None] + size) / (dof[:, None] + distance[alive])
            centres = pull @ points / pull.sum(axis=1)[:, None]
            offsets = (points - centre for centre in centres)
            scatter = np.array([(offset.T * p) @ offset for offset, p in zip(offsets, pull, strict=True)])
            # A component with few effective points leans on the shape that it had, and cannot collapse.
            trust = (total**2 / (shares**2).sum(axis=1))[:, None, None]
            before = self.factors[alive] @ self.factors[alive].mT
            scales = (trust * scatter / pull.sum(axis=1)[:, None, None] + 2 * size * before) / (trust + 2 * size)
            mixture = type(self)(total / total.sum(), centres, np.linalg.cholesky(scales), dof)
            self = self._only(alive)
        return mixture

    def split(self, count: int, points: Array, weights: Array, rng: np.random.Generator) -> Self:
        """Up to `count` components, adding copies of the likeliest ones at points that are poorly covered."""
        if (extra := count - len(self.weights)) <= 0:
            return self
        seeds = points[rng.choice(len(points), extra, replace=False, p=weights / weights.sum())]
        parents = self._log_components(seeds)[0].argmax(axis=0)
        shares = np.concatenate([self.weights * len(self.weights), np.full(extra, 0.5)])
        centres = np.vstack([self.centres, (seeds + self.centres[parents]) / 2])
        factors, dof = (np.concatenate([old, old[parents]]) for old in (self.factors, self.dof))
        return type(self)(shares / shares.sum(), centres, factors, dof)

    def with_tails(self, share: float, stretch: float, dof: float) -> Self:
        """The mixture, with `share` of its weight moved to wider, heavier-tailed copies of its components."""
        return type(self)(
            np.concatenate([(1 - share) * self.weights, share * self.weights]),
            np.vstack([self.centres, self.centres]),
            np.concatenate([self.factors, stretch * self.factors]),
            np.concatenate([self.dof, np.full(len(self.dof), dof)]),
        )

    def _only(self, kept: np.ndarray) -> Self:
        return type(self)(self.weights[kept], self.centres[kept], self.factors[kept], self.dof[kept])

    @cached_property
    def _whitening(self) -> tuple[Array, Array, Array]:
        count, size = self.centres.shape
        inverse = np.linalg.inv(self.factors)
        gammas = [math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) for dof in self.dof]
        volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1) + size / 2 * np.log(np.pi * self.dof)
        shift = (inverse @ self.centres[..., None]).reshape(-1, 1)
        return inverse.reshape(count * size, size), shift, np.log(self.weights) + gammas - volume

    def _log_components(self, points: Array) -> tuple[Array, Array]:
        """Each component's weighted log density and squared distance, shaped (component, point)."""
        inverse, shift, log_peak = self._whitening
        count, size = self.centres.shape
        distance = np.empty((count, len(points)))
        for start in range(0, len(points), 512):  # in pieces that stay in the cache
            pulls = inverse @ points[start : start + 512].T
            pulls -= shift
            pulls = pulls.reshape(count, size, -1)
            distance[:, start : start + 512] = np.einsum("cdp,cdp->cp", pulls, pulls)
        dof = self.dof[:, None]
        return log_peak[:, None] - (dof + size) / 2 * np.log(1 + distance / dof), distance


def log_sum(logs: Array) -> Array:
    """ln sum exp over the first axis, without the overhead that scipy's has on small arrays."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))
