"""How a proposal is improved from weighted draws."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from faintline.core.arrays import Array, Flags
from faintline.inference.cube import log_slopes, to_cube
from faintline.inference.draws import Draws, effective_count, weighted_choice, weighted_median
from faintline.inference.matching import matched
from faintline.inference.mixture import Mixture
from faintline.inference.optimise import Mode
from faintline.inference.proposal import Proposal
from faintline.inference.shear import Shear
from faintline.inference.shear_fit import THIN, fit_shear

_DOF, _TAIL_DOF = 20.0, 8.0
_MANY = 20  # parameters, beyond which those degrees of freedom grow
_MAX_COMPONENTS, _PATCHES, _SPOTS = 14, 4, 6
_TAIL_SHARES = 6, 2, 3, 1  # longer copies, thicker copies, patches and spots
_LEAST_INSIDE = 0.02
_FITTED_POINTS = 10_000
_LEAN = 0.5  # the power of posterior over proposal that multiplies the weights
_SCOUTED_SHARE = 0.25  # the weight of what scouts found, beside that of the draws


@dataclass(frozen=True, eq=False)
class Approximation:
    """A `core` that is fitted to the posterior, and `tails` that cover what the fit may have missed."""

    shear: Shear
    core: Mixture
    tails: Mixture

    @classmethod
    def about(cls, modes: list[Mode], in_cube: Flags) -> Self:
        centres = np.array([mode.centre for mode in modes])
        factors = np.linalg.cholesky([mode.covariance for mode in modes])
        factors = np.exp(log_slopes(centres, in_cube))[..., None] * factors
        even = np.ones(len(modes))
        core = Mixture(even / len(modes), to_cube(centres, in_cube), factors, _dof(len(in_cube)) * even)
        first = cls(Shear.identity(in_cube), core, replace(core, factors=1.2 * factors, dof=4 * even))
        return cls.about(modes, np.zeros_like(in_cube)) if first._spills() else first

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        return cls(proposal.shear, proposal.mixture.heaviest(_MAX_COMPONENTS), proposal.mixture)

    def proposal(self, tail_share: float) -> Proposal:
        return Proposal(self.shear, Mixture.of([self.core, self.tails], [1 - tail_share, tail_share]))

    def improved(self, draws: Draws, scouted: Draws, is_flat: Flags, rng: np.random.Generator) -> Self:
        """Fitted afresh to the `draws` and the points `scouted`. `is_flat` marks the uniform priors."""
        points, log_target, weights = _training_set(draws, scouted, rng)
        size = points.shape[1]
        before, log_jacobian = self.shear.straighten(points)
        # The fit leans toward where the proposal is too thin, since walkers stick there.
        missed = log_target - self.proposal(0.2).mixture.log_density(before) - log_jacobian
        usual = weighted_median(missed, weights)
        weights = weights * np.exp(_LEAN * np.clip(missed - usual, 0, 5))
        in_cube = is_flat & self._is_tied(points[rng.choice(len(points), 64, p=weights / weights.sum())])
        shear = fit_shear(points, weights, in_cube)
        straight, _ = shear.straighten(points)
        shares = self.core.memberships(before) * weights
        affordable = int(effective_count(weights) / (2 * (size + 1) * (size + 2)))
        while len(shares) < min(_MAX_COMPONENTS, affordable, 2 * len(self.core.weights) + 1):
            shares = _split_heaviest(straight, shares, rng)
        core = Mixture.fit(straight, shares, _dof(size), iterations=4)
        shear, core = matched(shear, core, points, log_target, weights)
        fitted = type(self)(shear, core, _tails(shear, core, Draws(points, log_target, np.log(weights)), rng))
        return self.improved(draws, scouted, np.zeros_like(is_flat), rng) if fitted._spills() else fitted

    def _spills(self) -> bool:
        """Whether nearly every draw leaves the cube, as happens when dozens of parameters reach a bound."""
        return bool(self.shear.in_cube.any()) and self.proposal(0.5).share_inside < _LEAST_INSIDE

    def _is_tied(self, samples: Array) -> Flags:
        """Which parameters cannot be swapped between samples without leaving the posterior.

        The others are better off outside the cube, where what is left of a flat prior is a Gaussian.
        """
        size = samples.shape[1]
        is_swapped = np.eye(size + 1, size, -1, dtype=bool)[:, None]
        swapped = np.where(is_swapped, np.roll(samples, 1, axis=0), samples)
        log_density = self.proposal(0.2).log_density(swapped.reshape(-1, size)).reshape(size + 1, -1)
        return (log_density[0] - log_density[1:]).mean(axis=1) > 0.7


def _dof(size: int) -> float:
    """The core's. With many parameters, heavy tails put most draws at radii that the posterior lacks."""
    return _DOF * max(1, size / _MANY) ** 2


def _training_set(draws: Draws, scouted: Draws, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Points to fit, in random order, with their log posterior and their weights."""
    count, size = draws.points.shape
    log_weights = draws.capped()
    # Too few effective points are made more by evening out their weights.
    while effective_count(weights := np.exp(log_weights)) < min(count / 4, 60 * size):
        log_weights *= 0.8
    # The scouts have no true weights. A fixed share makes the fit reach as far as they went.
    found = np.exp(scouted.log_weight)
    weights = np.append(weights, _SCOUTED_SHARE * weights.sum() * found / max(found.sum(), 1))
    draws = draws.joined(scouted)
    # Light points are thinned at random, and the survivors carry their weight.
    floor = max(0.003, weights.sum() / min(_FITTED_POINTS, 800 * size + 500))
    kept = rng.permutation(np.flatnonzero(floor * rng.random(len(weights)) < weights))
    return draws.points[kept], draws.log_target[kept], np.maximum(weights[kept], floor)


def _split_heaviest(points: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Cut one component's points in two, across a direction in which it is likely to be long."""
    heaviest = shares.sum(axis=1).argmax()
    share = shares[heaviest]
    offsets = points - share @ points / share.sum()
    beyond = offsets @ offsets[rng.choice(len(points), p=share / share.sum())] > 0
    return np.vstack([np.delete(shares, heaviest, axis=0), share * beyond, share * ~beyond])


def _tails(shear: Shear, core: Mixture, draws: Draws, rng: np.random.Generator) -> Mixture:
    """Wider copies of the core, patches on the draws that those cover worst, and spots on the very worst."""
    # The far ends of a curved degeneracy lie along the leading axes, and off the fit in the bent ones.
    off_the_fit = shear.widths[:, None] ** -0.5
    across = np.where(shear.widths[:, None] < THIN, 1.3 * off_the_fit, 1)
    along = np.where(np.arange(len(shear.widths)) < 3, 1.7, 1.1)[:, None]
    dof = _TAIL_DOF * max(1, len(along) / _MANY)
    longer = replace(core, factors=along * off_the_fit * core.factors, dof=np.full(len(core.dof), dof))
    thicker = replace(core, factors=across * core.factors)

    straight, log_jacobian = shear.straighten(draws.points)
    missed = draws.log_target - log_jacobian
    missed -= Mixture.of([core, longer, thicker], [8, 1, 1]).log_density(straight)
    missed -= np.average(missed, weights=np.exp(draws.log_weight))
    need = draws.log_weight + np.minimum(missed, 4)
    neediest = np.argsort(-need)[:2000]
    shares = np.exp(np.clip(need[neediest] - need[neediest[len(neediest) // 50 + len(along)]], -30, 0))[None]
    while len(shares) < min(_PATCHES, shares.sum() / 40):
        shares = _split_heaviest(straight[neediest], shares, rng)
    patches = Mixture.fit(straight[neediest], shares, 6.0, iterations=5)

    centres = straight[weighted_choice(missed + draws.log_weight / 2, _SPOTS, rng)]
    factors = 0.7 * across * patches.factors[patches.memberships(centres).argmax(axis=0)]
    even = np.ones(len(centres))
    parts = [longer, thicker, patches, Mixture(even / len(centres), centres, factors, dof * even)]
    # Draws outside the prior cost no call, so the shares are of those inside.
    inside = [max(Proposal(shear, part).share_inside, 0.05) for part in parts]
    return Mixture.of(parts, np.divide(_TAIL_SHARES, inside).tolist())
