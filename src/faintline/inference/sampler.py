"""Sampling with emcee: draws from a fitted proposal, mixed with differential evolution.

This module alone imports emcee. Convergence is checked at steps that depend on nothing but the step count,
so a run that stops and resumes ends exactly where an uninterrupted one does.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import emcee
import numpy as np

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.core.progress import Report
from faintline.inference.diagnostics import Diagnostics, diagnose
from faintline.inference.mixture import Mixture
from faintline.inference.proposal import Proposal
from faintline.inference.settings import SamplerSettings
from faintline.inference.shear import Shear
from faintline.inference.target import Target
from faintline.inference.warmup import warm_up

_BURN_IN_MOVES = 8  # accepted moves of an average walker before the chain is kept
_MAX_STORED = 16_000_000  # numbers; a longer chain is thinned by two
_SLOW_MIXING = 12  # steps for each effective sample, beyond which the proposal is patched
_PATCH_SAMPLES = 40_000


@dataclass(frozen=True, eq=False)
class Chain:
    """All that is needed to go on with a run. The walkers move in the proposal's straight coordinates."""

    proposal: Proposal
    de_share: float
    walkers: Array  # (walker, parameter), now
    walker_density: Array
    random_state: Array
    positions: Array  # (stored step, walker, parameter), in the parameters' own units
    log_likelihood: Array  # (stored step, walker)
    steps: int
    thin: int
    accepted: int
    calls: int

    def __repr__(self) -> str:
        return described(self, walkers=len(self.walkers), steps=self.steps, thin=self.thin)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self.positions)

    def converged(self, settings: SamplerSettings) -> bool:
        return self.steps > 0 and self.diagnostics.converged(settings.ess)

    def finished(self, settings: SamplerSettings) -> bool:
        return self.steps >= settings.max_steps or self.converged(settings)

    def steps_needed(self, settings: SamplerSettings) -> int | None:
        """An estimate of the steps that convergence takes, if there is a basis for one."""
        shortfall = max(
            settings.ess / self.diagnostics.ess.min(), (self.diagnostics.r_hat.max() - 1) / 0.01, 1
        )
        return math.ceil(self.steps * shortfall) if np.isfinite(shortfall) else None

    def to_arrays(self) -> dict[str, Any]:
        arrays = _attributes(self, "")
        proposal = arrays.pop("proposal")
        return arrays | _attributes(proposal.shear, "shear_") | _attributes(proposal.mixture, "mixture_")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        shear = Shear(*(arrays[f"shear_{entry.name}"] for entry in fields(Shear)))
        mixture = Mixture(*(arrays[f"mixture_{entry.name}"] for entry in fields(Mixture)))
        own = (arrays[entry.name] for entry in fields(cls)[1:])
        return cls(Proposal(shear, mixture), *(array if array.ndim else array.item() for array in own))


def _attributes(record: Any, prefix: str) -> dict[str, Any]:
    return {prefix + entry.name: getattr(record, entry.name) for entry in fields(record)}


def begin(target: Target, settings: SamplerSettings, report: Report) -> Chain:
    """Warm up and burn in. The chain has no steps yet."""
    rng = np.random.default_rng(settings.seed)
    warm = warm_up(target, settings.walker_count(target.dimensions), rng, report)
    empty = Chain(
        proposal=warm.proposal,
        # The worse the proposal, the more the moves that do not depend on it are worth.
        de_share=float(np.clip(0.7 - 1.5 * warm.acceptance, 0.15, 0.7)),
        walkers=warm.proposal.shear.straighten(warm.walkers),
        walker_density=target(warm.walkers),
        random_state=_pack(np.random.RandomState(rng.integers(2**32)).get_state()),
        positions=np.empty((0, *warm.walkers.shape)),
        log_likelihood=np.empty((0, len(warm.walkers))),
        steps=0,
        thin=1,
        accepted=0,
        calls=target.calls,
    )
    burnt = _advance(target, empty, math.ceil(_BURN_IN_MOVES / max(warm.acceptance, 0.02)))
    return replace(
        burnt, positions=empty.positions, log_likelihood=empty.log_likelihood, steps=0, thin=1, accepted=0
    )


def extend(target: Target, chain: Chain, settings: SamplerSettings) -> Iterator[Chain]:
    """Yield the chain after each block of steps, until it has converged or reached `max_steps`."""
    last = 0
    check = 64
    while not chain.finished(settings):
        before = last
        while check <= chain.steps:
            before, last, check = last, check, check + check // 8
        # Patches come once in each doubling of the chain, so that their trace in it fades.
        if chain.steps == last >= 256 and last.bit_length() > before.bit_length() and _mixes_slowly(chain):
            chain = _patched(target, chain)
        chain = _advance(target, chain, min(check, settings.max_steps) - chain.steps)
        yield chain


def _mixes_slowly(chain: Chain) -> bool:
    return bool(chain.steps * len(chain.walkers) > _SLOW_MIXING * chain.diagnostics.ess.min())


def _patched(target: Target, chain: Chain) -> Chain:
    """The chain with a proposal that also covers where its walkers have stuck. No likelihood is called."""
    rng = np.random.default_rng([chain.steps, int(chain.random_state[0])])
    chosen = rng.permutation(chain.log_likelihood.size)[:_PATCH_SAMPLES]
    points = target.prior.to_normal(chain.positions.reshape(-1, target.dimensions)[chosen])
    log_target = chain.log_likelihood.ravel()[chosen] - (points**2).sum(axis=1) / 2
    with suppress(np.linalg.LinAlgError):  # walkers that hardly move give too few points to fit
        return replace(chain, proposal=chain.proposal.patched(points, log_target, rng))
    return chain


def _advance(target: Target, chain: Chain, steps: int) -> Chain:
    mixture = chain.proposal.mixture
    bend = chain.proposal.shear.bend

    def propose(walkers: Array, random: np.random.RandomState) -> tuple[Array, Array]:
        draws = mixture.draw(len(walkers), random)
        log_density = mixture.log_density(np.vstack([walkers, draws]))
        return draws, log_density[: len(walkers)] - log_density[len(walkers) :]

    # emcee's released snooker move samples the wrong distribution, so it is not among these.
    moves = [(emcee.moves.MHMove(propose), 1 - chain.de_share), (emcee.moves.DEMove(), chain.de_share)]
    sampler = emcee.EnsembleSampler(*chain.walkers.shape, None, moves=moves, vectorize=True)
    # Set directly, since emcee's wrapper would print every walker and a traceback on any error or Ctrl-C.
    sampler.log_prob_fn = lambda straight: target(bend(straight))
    start = emcee.State(
        chain.walkers, log_prob=chain.walker_density, random_state=_unpack(chain.random_state)
    )
    accepted = chain.accepted
    calls = target.calls
    walkers = chain.walkers
    kept, densities = [], []
    states = sampler.sample(start, iterations=steps, store=False, skip_initial_state_check=True)
    for step, state in enumerate(states, start=chain.steps + 1):
        accepted += int((state.coords[:, 0] != walkers[:, 0]).sum())
        walkers = state.coords.copy()
        if step % chain.thin == 0:
            kept.append(walkers)
            densities.append(state.log_prob.copy())
    shape = (-1, *walkers.shape)
    normal = np.reshape([bend(x) for x in kept], shape)
    positions = np.concatenate(
        [chain.positions, target.prior.from_normal(normal.reshape(-1, shape[2])).reshape(shape)]
    )
    log_likelihood = np.concatenate(
        [chain.log_likelihood, np.reshape(densities, shape[:2]) + (normal**2).sum(axis=2) / 2]
    )
    thinning = 2 if positions.size > _MAX_STORED else 1
    return replace(
        chain,
        walkers=walkers,
        walker_density=state.log_prob,
        random_state=_pack(state.random_state),
        positions=positions[thinning - 1 :: thinning],
        log_likelihood=log_likelihood[thinning - 1 :: thinning],
        steps=chain.steps + steps,
        thin=chain.thin * thinning,
        accepted=accepted,
        calls=chain.calls + target.calls - calls,
    )


def _pack(state: Any) -> Array:
    """A legacy generator's state as floats, which hold its 32-bit words exactly."""
    return np.append(state[1], state[2:])


def _unpack(packed: Array) -> tuple[Any, ...]:
    return "MT19937", packed[:-3].astype(np.uint32), int(packed[-3]), int(packed[-2]), float(packed[-1])
