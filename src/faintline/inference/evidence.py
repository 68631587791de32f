"""The evidence, by importance sampling from the proposal that the warm-up fitted."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.inference.proposal import Proposal
from faintline.inference.target import Target

_BLOCK, _MAX_DRAWS = 20_000, 400_000
_WANTED_ERROR, _FAIR_ERROR = 0.01, 0.05


@dataclass(frozen=True)
class Evidence:
    """ln Z, or the log of a ratio of two, with its Monte Carlo standard error."""

    value: float
    error: float

    def over(self, other: "Evidence") -> "Evidence":
        """The log Bayes factor against an independent estimate."""
        return Evidence(self.value - other.value, math.hypot(self.error, other.error))


@dataclass(frozen=True, eq=False)
class WeightedDraws:
    """Independent `points`, in the parameters' own units. The mean of their weights is the evidence.

    That mean counts the draws that fell `outside` the prior, which have no weight and are not kept.
    """

    points: Array
    log_weights: Array
    log_likelihood: Array
    outside: int = 0

    def evidence(self, inside: ArrayLike = True, prior_share: float = 1.0) -> Evidence:
        """That of the prior cut to a region, which holds the draws `inside` and `prior_share` of it."""
        return _mean_weight(np.where(inside, self.log_weights - math.log(prior_share), -np.inf), self.outside)


def weigh(target: Target, proposal: Proposal, rng: np.random.Generator) -> WeightedDraws:
    """Draw until ln Z is known to 0.01. Each further block settles for more, up to 0.05."""
    points, log_weights, log_likelihood = np.empty((0, target.dimensions)), np.empty(0), np.empty(0)
    outside = 0
    while len(points) < _MAX_DRAWS:
        attempts = math.ceil(_BLOCK / proposal.share_inside)
        normal, log_proposal = proposal.attempt(attempts, rng)
        outside += attempts - len(normal)
        new = target.prior.from_normal(normal)
        log_new = target.likelihood_of(new)
        log_prior = -(normal**2 + math.log(2 * math.pi)).sum(axis=1) / 2
        points, log_likelihood = np.vstack([points, new]), np.append(log_likelihood, log_new)
        log_weights = np.append(log_weights, log_new + log_prior - log_proposal)
        if _mean_weight(log_weights, outside).error < min(_WANTED_ERROR * len(points) / _BLOCK, _FAIR_ERROR):
            break
    return WeightedDraws(points, log_weights, log_likelihood, outside)


def _mean_weight(log_weights: Array, zeros: int) -> Evidence:
    if (top := log_weights.max()) == -np.inf:
        return Evidence(-math.inf, math.inf)
    weights = np.append(np.exp(log_weights - top), np.zeros(zeros))
    mean = weights.mean()
    return Evidence(float(top + math.log(mean)), float(weights.std() / mean / math.sqrt(weights.size)))
