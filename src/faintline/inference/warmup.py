"""Warm-up: fit a proposal to the posterior by adaptive importance sampling, starting from its peaks.

Every draw keeps its use in later rounds, weighted against the sum of all the rounds' proposals
(Cornuet et al. 2012), so a tail that one draw has found is not forgotten.
"""

from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.progress import Report
from faintline.inference.optimise import find_modes
from faintline.inference.proposal import Approximation, Draws, Proposal, weighted_choice
from faintline.inference.target import Target

_MAX_ROUNDS = 30
_TAIL_SHARE_EXPLORING, _TAIL_SHARE_FROZEN = 0.4, 0.25


@dataclass(frozen=True)
class WarmUp:
    """The frozen proposal, the share of its draws that a chain would accept, and walkers to start from."""

    proposal: Proposal
    acceptance: float
    walkers: Array


def warm_up(target: Target, walkers: int, rng: np.random.Generator, report: Report) -> WarmUp:
    report("Finding the best fit", None)
    approximation = Approximation.about(find_modes(target, rng))
    report("Fitting the proposal", None)
    count = max(2000, 200 * target.dimensions, 4 * walkers)
    proposals: list[Proposal] = []
    efficiencies: list[float] = []
    points, log_target, log_all = np.empty((0, target.dimensions)), np.empty(0), np.empty(0)
    while not _has_settled(efficiencies):
        proposal = approximation.proposal(_TAIL_SHARE_EXPLORING)
        new = proposal.draw(count, rng)
        log_new, log_own = target(new), proposal.log_density(new)
        log_ratio = log_new - log_own
        # Draws of no weight are dropped, but never so many that the fit or the walkers run short.
        ranked = np.sort(log_ratio)
        useful = log_ratio > min(ranked[-count // 20] - 12, ranked[-count // 4])
        if useful.sum() < count // 20:
            raise InputError(
                "the likelihood is zero nearly everywhere about the best fit, so it cannot be sampled"
            )
        weights = np.exp(log_ratio - ranked[-1])
        efficiencies.append(weights.sum() ** 2 / (weights @ weights) / count)

        new = new[useful]
        log_earlier = np.logaddexp.reduce(
            [np.full(len(new), -np.inf), *(p.log_density(new) for p in proposals)]
        )
        log_latest = np.concatenate([proposal.log_density(points), log_own[useful]])
        log_all = np.logaddexp(np.concatenate([log_all, log_earlier]), log_latest)
        points, log_target = np.vstack([points, new]), np.concatenate([log_target, log_new[useful]])
        proposals.append(proposal)
        approximation = approximation.improved(
            Draws(points, log_target, log_target - log_all, log_latest), rng
        )

    chosen = weighted_choice(log_target - log_all, walkers, rng)
    log_current = log_target[chosen] - log_latest[chosen]
    acceptance = np.exp(np.minimum(0, log_ratio[:512, None] - log_current)).mean()
    return WarmUp(approximation.proposal(_TAIL_SHARE_FROZEN), float(acceptance), points[chosen])


def _has_settled(efficiencies: list[float]) -> bool:
    """A posterior whose bulk took long to learn has tails that take longer still."""
    if not efficiencies or max(efficiencies) < 0.1:
        return len(efficiencies) >= _MAX_ROUNDS
    learnt = int(np.argmax(np.array(efficiencies) > 0.7 * max(efficiencies)))
    return len(efficiencies) >= min(5 + 3 * learnt, _MAX_ROUNDS)
