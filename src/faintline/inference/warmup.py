"""Warm-up: fit a proposal to the posterior by adaptive importance sampling, starting from its peaks."""

from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array
from faintline.core.progress import Report
from faintline.inference.approximation import Approximation
from faintline.inference.draws import Draws, Pool, effective_count, weighted_choice
from faintline.inference.optimise import find_modes
from faintline.inference.proposal import Proposal
from faintline.inference.scouts import scouted
from faintline.inference.target import Target

_TAIL_SHARE_EXPLORING, _TAIL_SHARE_FROZEN = 0.5, 0.3
_LEAST_ROUNDS, _LEAST_SCOUTED_ROUNDS, _REFIT_ROUNDS = 3, 5, 3
_LONGEST = 55  # times the first round's calls
_CALLS_A_COST = 8000  # what the warm-up may spend for each call that an effective draw wastes
_SCOUTED_COST = 4  # calls for each effective draw, beyond which scouts are sent
_SCOUTED_SIZE = 8  # parameters, from which they are always sent, since good draws can hide a thin tail
_COST_OF_MISSING = 30  # what is added to those calls if every scout ends where the proposal is far too thin


@dataclass(frozen=True)
class Fitted:
    """A proposal, the share of its draws that a chain would accept, and walkers to start from.

    `usual_log_weight` is the median over the posterior of ln(posterior / proposal).
    """

    proposal: Proposal
    acceptance: float
    usual_log_weight: float
    walkers: Array


def warm_up(target: Target, walkers: int, rng: np.random.Generator, report: Report) -> Fitted:
    """Rounds of drawing and fitting, until they have cost a fair part of what the sampling would."""
    report("Finding the best fit", None)
    is_flat = ~target.prior.is_gaussian
    approximation = Approximation.about(find_modes(target, rng), is_flat)
    report("Fitting the proposal", None)
    least, start = max(2000, 150 * target.dimensions), target.calls
    pool = Pool(target.dimensions)
    found = pool.draws
    costs: list[float] = []
    while len(costs) < (_LEAST_SCOUTED_ROUNDS if len(found) else _LEAST_ROUNDS) or target.calls - start < min(
        _CALLS_A_COST * (np.mean(costs[-2:]) - 1), _LONGEST * least
    ):
        proposal = approximation.proposal(_TAIL_SHARE_EXPLORING)
        count = max(least, (target.calls - start) // 10)
        draws = Draws.of(target, proposal, count, rng)
        pool.add(proposal, count, draws)
        costs.append(count / effective_count(np.exp(draws.log_weight - draws.log_weight.max())))
        is_doubtful = costs[-1] > _SCOUTED_COST or target.dimensions >= _SCOUTED_SIZE
        if len(found) or (len(costs) >= _LEAST_ROUNDS and is_doubtful):
            found, missed = scouted(
                target, approximation.proposal(_TAIL_SHARE_FROZEN), pool.draws, found, rng
            )
            costs[-1] += _COST_OF_MISSING * missed
        approximation = approximation.improved(pool.draws, found, is_flat, rng)
    return _frozen(target, approximation, walkers, rng)


def refit(
    target: Target, proposal: Proposal, samples: Array, log_target: Array, rng: np.random.Generator
) -> Fitted:
    """A new proposal, fitted to a chain's `samples` and to what scouts find beyond them."""
    approximation = Approximation.of(proposal)
    draws = Draws(samples, log_target, np.zeros(len(samples)))
    found = draws[:0]
    for _ in range(_REFIT_ROUNDS):
        found, _ = scouted(target, approximation.proposal(_TAIL_SHARE_FROZEN), draws, found, rng)
        approximation = approximation.improved(draws, found, ~target.prior.is_gaussian, rng)
    return _frozen(target, approximation, 128, rng)


def _frozen(target: Target, approximation: Approximation, walkers: int, rng: np.random.Generator) -> Fitted:
    proposal = approximation.proposal(_TAIL_SHARE_FROZEN)
    draws = Draws.of(target, proposal, max(1000, 8 * walkers), rng)
    chosen = draws[np.resize(weighted_choice(draws.log_weight, walkers, rng), walkers)]
    acceptance = np.exp(np.minimum(0, draws.log_weight[:512, None] - chosen.log_weight)).mean()
    return Fitted(proposal, float(acceptance), float(np.median(chosen.log_weight)), chosen.points)
