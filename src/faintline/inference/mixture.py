"""A mixture of Student-t densities, to be fitted to a posterior and proposed from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from faintline.core.arrays import Array, Indices

Random: TypeAlias = np.random.Generator | np.random.RandomState  # emcee has the older kind


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components with `weights`, `centres`, Cholesky `factors` of their scale matrices and `dof`."""

    weights: Array
    centres: Array
    factors: Array
    dof: Array

    def draw(self, count: int, rng: Random) -> Array:
        chosen, offsets = self._offsets(count, rng)
        dof = self.dof[chosen]
        return self.centres[chosen] + offsets * np.sqrt(dof / rng.chisquare(dof))[:, None]

    def steps(self, count: int, rng: Random) -> Array:
        """Gaussian offsets with the shapes of the components. Each is as likely as its reverse."""
        return self._offsets(count, rng)[1]

    def _offsets(self, count: int, rng: Random) -> tuple[Indices, Array]:
        chosen = np.searchsorted(np.cumsum(self.weights)[:-1], rng.random(count))
        noise = rng.standard_normal((count, self.centres.shape[1]))
        return chosen, np.einsum("pij,pj->pi", self.factors[chosen], noise)

    def log_density(self, points: Array) -> Array:
        return log_sum(self._log_components(points)[0])

    def memberships(self, points: Array) -> Array:
        """The probability that each component drew each point, shaped (component, point)."""
        log_parts, _ = self._log_components(points)
        return np.exp(log_parts - log_sum(log_parts))

    @classmethod
    def fit(cls, points: Array, shares: Array, dof: float, iterations: int) -> Self:
        """Expectation-maximisation, from each point's weight `shares`d out as (component, point)."""
        size = points.shape[1]
        weights = shares.sum(axis=0)
        pull = shares
        for _ in range(iterations):
            alive = shares.sum(axis=1) > 1e-5 * weights.sum()
            shares, pull = shares[alive], pull[alive]
            total = shares.sum(axis=1)
            centres = pull @ points / pull.sum(axis=1)[:, None]
            offsets = (points - centre for centre in centres)
            scatter = np.array([(offset.T * p) @ offset for offset, p in zip(offsets, pull, strict=True)])
            # A component with few effective points leans on the average shape, and cannot collapse.
            trust = (total**2 / (shares**2).sum(axis=1))[:, None, None]
            average = scatter.sum(axis=0) / total.sum()
            scales = (trust * scatter / total[:, None, None] + size * average) / (trust + size)
            mixture = cls(total / total.sum(), centres, np.linalg.cholesky(scales), np.full(len(total), dof))
            log_parts, distance = mixture._log_components(points)
            shares = np.exp(log_parts - log_sum(log_parts)) * weights
            pull = shares * (dof + size) / (dof + distance)
        return mixture

    @classmethod
    def of(cls, parts: Sequence[Self], shares: Sequence[float]) -> Self:
        """Several mixtures as one, in proportion to their `shares`."""
        weights = np.concatenate([share * part.weights for part, share in zip(parts, shares, strict=True)])
        rest = zip(*((part.centres, part.factors, part.dof) for part in parts), strict=True)
        return cls(weights / weights.sum(), *map(np.concatenate, rest))

    def heaviest(self, count: int) -> Self:
        """The mixture of as many components as `count`, or of all."""
        kept = np.argsort(-self.weights)[:count]
        weights = self.weights[kept] / self.weights[kept].sum()
        return type(self)(weights, self.centres[kept], self.factors[kept], self.dof[kept])

    @cached_property
    def _whitening(self) -> tuple[Array, Array, Array]:
        count, size = self.centres.shape
        inverse: Array = np.linalg.inv(self.factors).astype(float)
        gammas = [math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) for dof in self.dof]
        volume = np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1) + size / 2 * np.log(
            np.pi * self.dof
        )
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
