"""The walkers' moves, for emcee. They are made in the coordinates that the proposal has straightened."""

import math
from typing import Any

import emcee
import numpy as np
from scipy.special import expit

from faintline.core.arrays import Array, Flags
from faintline.inference.cube import is_inside
from faintline.inference.mixture import Random
from faintline.inference.proposal import Proposal
from faintline.inference.shear import Shear

_STUCK = math.log(5)  # a walker with this much more than the usual weight strolls nearly half of the time
_MOST_STROLLS = 0.9
_STROLL_LENGTHS = 1.2, 3.0  # in the proposal's widths


class JumpOrStroll(emcee.moves.Move):  # type: ignore[misc]
    """Each walker jumps to a new draw of the proposal, or strolls: takes a short step from where it is.

    Where the proposal is too thin, a walker's weight (posterior over proposal) is high and it refuses nearly
    every jump. So the higher its weight is above `usual_log_weight`, the more often it strolls. The chances
    of that choice at both ends enter the acceptance, which keeps detailed balance.
    """

    def __init__(self, proposal: Proposal, usual_log_weight: float) -> None:
        self.proposal, self.usual_log_weight = proposal, usual_log_weight

    def propose(self, model: Any, state: emcee.State) -> tuple[emcee.State, Flags]:
        mixture, random = self.proposal.mixture, model.random
        count, size = state.coords.shape
        straight, log_jacobian = self.proposal.shear.straighten(state.coords)
        log_weight = state.log_prob - log_jacobian - mixture.log_density(straight)
        chance = self._chance_of_stroll(log_weight)
        strolls = random.rand(count) < chance
        strollers = int(strolls.sum())
        # Along one axis, since a step along all of them nearly always meets some bound.
        axes = np.eye(size)[random.randint(size, size=strollers)]
        lengths = random.uniform(*_STROLL_LENGTHS, (strollers, 1))
        strolled = straight[strolls] + lengths * axes * mixture.steps(strollers, random)
        moved, points, new_jacobian = self._destinations(strolls, strolled, random)
        log_prob, _ = model.compute_log_prob_fn(points)
        new_weight = log_prob - new_jacobian - mixture.log_density(moved)
        new_chance = self._chance_of_stroll(new_weight)
        odds = np.where(
            strolls,
            log_prob - new_jacobian - state.log_prob + log_jacobian + np.log(new_chance / chance),
            new_weight - log_weight + np.log((1 - new_chance) / (1 - chance)),
        )
        accepted = np.log(random.rand(count)) < odds
        return self.update(state, emcee.State(points, log_prob=log_prob), accepted), accepted

    def _destinations(self, strolls: Flags, strolled: Array, random: Random) -> list[Array]:
        """Each walker's new point, straight and bent, and the log Jacobian. No jump leaves the prior."""
        proposal, jumps = self.proposal, len(strolls) - len(strolled)
        attempts = proposal.attempts_for(jumps)
        while True:  # all are bent at once, since that costs little more than bending one
            straight = np.vstack([strolled, proposal.mixture.draw(attempts, random)])
            points, log_jacobian = proposal.shear.bend(straight)
            inside = len(strolled) + np.flatnonzero(is_inside(points[len(strolled) :]))
            if len(inside) >= jumps:
                rows = np.empty(len(strolls), dtype=int)
                rows[strolls], rows[~strolls] = np.arange(len(strolled)), inside[:jumps]
                return [straight[rows], points[rows], log_jacobian[rows]]
            attempts *= 2

    def _chance_of_stroll(self, log_weight: Array) -> Array:
        return _MOST_STROLLS * expit(1.5 * np.maximum(log_weight - self.usual_log_weight - _STUCK, -30))


class StraightDE(emcee.moves.DEMove):  # type: ignore[misc]
    """Differential evolution in the coordinates that a shear has straightened."""

    def __init__(self, shear: Shear) -> None:
        super().__init__()
        self.shear = shear

    def get_proposal(self, s: Array, c: list[Array], random: np.random.RandomState) -> tuple[Array, Array]:
        straight, log_jacobian = self.shear.straighten(np.vstack([s, *c]))
        moved, _ = super().get_proposal(straight[: len(s)], [straight[len(s) :]], random)
        normal, log_moved = self.shear.bend(moved)
        return normal, log_jacobian[: len(s)] - log_moved
