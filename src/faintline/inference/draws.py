"""Weighted draws of a posterior, and their pooling over the rounds of a warm-up."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.errors import InputError
from faintline.inference.mixture import log_sum
from faintline.inference.proposal import Proposal
from faintline.inference.target import Target

_ROUNDS_KEPT = 10


@dataclass(frozen=True, eq=False)
class Draws:
    """Points, with the log of the posterior and of their importance weight."""

    points: Array
    log_target: Array
    log_weight: Array

    @classmethod
    def of(cls, target: Target, proposal: Proposal, count: int, rng: np.random.Generator) -> Self:
        """From about `count` calls. Those of zero likelihood are left out."""
        points, log_proposal = proposal.attempt(math.ceil(count / proposal.share_inside), rng)
        log_target = target(points)
        if (kept := log_target > -np.inf).sum() < count // 20:
            raise InputError(
                "the likelihood is zero nearly everywhere about the best fit, so it cannot be sampled"
            )
        return cls(points, log_target, log_target - log_proposal)[kept]

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Flags | Indices | slice) -> Self:
        return type(self)(self.points[rows], self.log_target[rows], self.log_weight[rows])

    def joined(self, other: Self) -> Self:
        return type(self)(
            np.vstack([self.points, other.points]),
            np.append(self.log_target, other.log_target),
            np.append(self.log_weight, other.log_weight),
        )

    def capped(self) -> Array:
        """Log weights up to 0. While the proposal is poor a few draws would hold them all."""
        cap = np.sort(self.log_weight)[-min(len(self), 5 * self.points.shape[1] + 10)]
        return np.minimum(self.log_weight - cap, 0)


class Pool:
    """The latest rounds' draws, each weighted against all of their proposals (Cornuet et al. 2012).

    So a region has its full weight as soon as one round covers it.
    """

    def __init__(self, size: int) -> None:
        self._rounds: list[tuple[Proposal, float]] = []
        self._log_densities = np.empty((0, 0))  # (round, draw), times the round's attempts
        self._ages = np.empty(0, dtype=int)
        self.draws = Draws(np.empty((0, size)), np.empty(0), np.empty(0))

    def add(self, proposal: Proposal, count: int, new: Draws) -> None:
        """Take in the draws that `Draws.of` gave for this `proposal` and `count`."""
        # Draws of no weight are dropped, but never so many that the fit runs short.
        log_weights = new.capped()
        new = new[log_weights >= min(-7, np.quantile(log_weights, 0.7))]
        log_attempts = math.log(count / proposal.share_inside)
        rounds, is_kept = self._rounds[1 - _ROUNDS_KEPT :], self._ages < _ROUNDS_KEPT - 1
        old = self.draws[is_kept]
        of_new = [earlier.log_density(new.points) + log_count for earlier, log_count in rounds]
        earlier = np.hstack(
            [self._log_densities[1 - _ROUNDS_KEPT :, is_kept], np.reshape(of_new, (-1, len(new)))]
        )
        latest = np.append(proposal.log_density(old.points), new.log_target - new.log_weight)
        self._log_densities = np.vstack([earlier, latest + log_attempts])
        self._rounds = [*rounds, (proposal, log_attempts)]
        self._ages = np.append(self._ages[is_kept] + 1, np.zeros(len(new), dtype=int))
        every = old.joined(new)
        self.draws = Draws(every.points, every.log_target, every.log_target - log_sum(self._log_densities))


def effective_count(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def weighted_choice(log_weights: Array, count: int, rng: np.random.Generator) -> Indices:
    """Indices drawn by weight without replacement, for weights that may be too uneven to exponentiate."""
    return np.argsort(-(log_weights + rng.gumbel(size=len(log_weights))))[:count]


def weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
