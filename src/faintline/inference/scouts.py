"""Scouts: random walks that seek out the parts of a posterior that a proposal misses.

Draws from a proposal seldom land far along a thin valley that it has not learnt, but a walk follows it.
Each scout is pulled toward one end of one parameter, and toward where the proposal is too thin. They only
show the next fit where to look, and nothing of theirs is kept as a sample.
"""

import math

import numpy as np

from faintline.core.arrays import Array
from faintline.inference.cube import to_cube
from faintline.inference.draws import Draws, weighted_choice, weighted_median
from faintline.inference.proposal import Proposal
from faintline.inference.target import Target

_SCOUTS, _STEPS, _KEPT_EVERY = 128, 32, 8
_MOST_PULL = 4.0  # ln(posterior / proposal) above the usual, beyond which a place draws scouts no harder
_TILT, _FURTHEST = 2.0, 4.0  # the pull along a parameter, and where it ends, in standard deviations
_FADING = 0.15  # ln of the factor by which each round lessens the weight of earlier finds
_HANDICAP = 2.0  # of an earlier find as a starting point, since it was pulled there


def scouted(
    target: Target, proposal: Proposal, draws: Draws, earlier: Draws, rng: np.random.Generator
) -> tuple[Draws, float]:
    """The `earlier` finds with new ones, and the share of those that the proposal misses badly."""
    shear, mixture, size = proposal.shear, proposal.mixture, target.dimensions
    is_flat = ~target.prior.is_gaussian
    typical = draws[weighted_choice(draws.capped(), 500, rng)]
    weights = np.exp(np.minimum(typical.log_weight - np.median(typical.log_weight), 0))
    spread = to_cube(typical.points, is_flat)
    signs, axes = np.divmod(rng.permutation(2 * size * _SCOUTS)[:_SCOUTS] % (2 * size), size)
    centres, scales = spread.mean(axis=0)[axes], (2 * signs - 1) * spread.std(axis=0)[axes]
    usual = weighted_median(typical.log_target - proposal.log_density(typical.points), weights)

    def pull(along: Array, missed: Array) -> Array:
        return _TILT * np.minimum((along - centres) / scales, _FURTHEST) + np.clip(missed, 0, _MOST_PULL)

    def rows(straight: Array, points: Array, log_target: Array, log_jacobian: Array) -> Array:
        missed = log_target - log_jacobian - mixture.log_density(straight) - usual
        along = to_cube(points, is_flat)[np.arange(_SCOUTS), axes]
        height = log_target - log_jacobian + pull(along, missed)
        return np.column_stack([straight, points, log_target, missed, height])

    # Each starts from a point that its own pull favours.
    near = typical.joined(earlier[-4 * _SCOUTS :])
    missed = near.log_target - proposal.log_density(near.points) - usual
    pulls = pull(to_cube(near.points, is_flat)[:, axes], missed[:, None])
    pulls[len(typical) :] -= _HANDICAP
    start = near[(pulls + rng.gumbel(size=pulls.shape)).argmax(axis=0)]
    straight, log_jacobian = shear.straighten(start.points)
    now = rows(straight, start.points, start.log_target, log_jacobian)
    lengths = np.full((_SCOUTS, 1), 1.2 / math.sqrt(size))
    kept = []
    for step in range(1, _STEPS + 1):
        straight = now[:, :size] + lengths * mixture.steps(_SCOUTS, rng)
        points, log_jacobian = shear.bend(straight)
        new = rows(straight, points, target(points), log_jacobian)
        moves = (np.log(rng.random(_SCOUTS)) < new[:, -1] - now[:, -1])[:, None]
        now, lengths = np.where(moves, new, now), lengths * np.where(moves, 1.2, 0.94)
        if step % _KEPT_EVERY == 0:
            kept.append(now)
    found = np.vstack(kept)
    faded = Draws(earlier.points, earlier.log_target, earlier.log_weight - _FADING)
    finds = Draws(found[:, size:-3], found[:, -3], np.zeros(len(found)))
    return faded.joined(finds), float((found[:, -2] > _MOST_PULL).mean())
