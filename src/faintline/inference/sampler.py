"""Sampling with emcee: draws from a fitted proposal, mixed with local moves.

Only this module and that of its moves import emcee. Convergence is checked at steps that depend on nothing
but the step count, so a run that stops and resumes ends exactly where an uninterrupted one does.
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
from faintline.inference.moves import JumpOrStroll, StraightDE
from faintline.inference.proposal import Proposal
from faintline.inference.settings import SamplerSettings
from faintline.inference.shear import Shear, monomials
from faintline.inference.target import Target
from faintline.inference.warmup import Fitted, refit, warm_up

_BURN_IN_MOVES = 8  # accepted moves of an average walker before the chain is kept
_MAX_STORED = 16_000_000  # numbers; a longer chain is thinned by two
_SLOW_MIXING = 12  # steps for each effective sample, beyond which the proposal is fitted again
_FIRST_REFIT = 256  # steps
_REFIT_SAMPLES = 40_000


@dataclass(frozen=True, eq=False)
class Chain:
    """All that is needed to go on with a run. The walkers are where the prior is a unit Gaussian."""

    proposal: Proposal
    de_share: float
    usual_log_weight: float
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
        """An estimate of the steps that convergence takes, if there is a basis for one.

        A short chain has yet to meet the places where walkers stick, so the plain ratio runs low, and
        the more so the shorter the chain. benchmarks/hard_posteriors.py measures the allowance for that.
        """
        shortfall = max(
            settings.ess / self.diagnostics.ess.min(), (self.diagnostics.r_hat.max() - 1) / 0.01, 1
        )
        if not np.isfinite(shortfall):
            return None
        return math.ceil(self.steps * 1.1 * shortfall**1.2) if shortfall > 1 else self.steps

    def to_arrays(self) -> dict[str, Any]:
        arrays = _attributes(self, "")
        proposal = arrays.pop("proposal")
        return arrays | _attributes(proposal.shear, "shear_") | _attributes(proposal.mixture, "mixture_")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        if "shear_terms" not in arrays:
            arrays = _from_first_format(arrays)
        own = (arrays[entry.name] for entry in fields(cls)[1:])
        return cls(_proposal_in(arrays), *(array if array.ndim else array.item() for array in own))


def _attributes(record: Any, prefix: str) -> dict[str, Any]:
    return {prefix + entry.name: getattr(record, entry.name) for entry in fields(record)}


def _proposal_in(arrays: Mapping[str, Any]) -> Proposal:
    shear = Shear(*(arrays[f"shear_{entry.name}"] for entry in fields(Shear)))
    return Proposal(shear, Mixture(*(arrays[f"mixture_{entry.name}"] for entry in fields(Mixture))))


def _from_first_format(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Its shear had fixed terms, no cube and no stretches, and its walkers were in straight coordinates."""
    size = len(arrays["shear_origin"])
    whole = dict(arrays) | {
        "shear_in_cube": np.zeros(size, dtype=bool),
        "shear_terms": monomials(size, (20, 5, 2)),
        "shear_stretches": np.zeros_like(arrays["shear_coefficients"]),
    }
    proposal = _proposal_in(whole)
    walkers, _ = proposal.shear.bend(arrays["walkers"])
    usual = np.median(arrays["walker_density"] - proposal.log_density(walkers))
    return whole | {"walkers": walkers, "usual_log_weight": usual}


def begin(target: Target, settings: SamplerSettings, report: Report) -> Chain:
    """Warm up and burn in. The chain has no steps yet."""
    rng = np.random.default_rng(settings.seed)
    warm = warm_up(target, settings.walker_count(target.dimensions), rng, report)
    empty = Chain(
        **_moves_of(warm),
        walkers=warm.walkers,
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


def _moves_of(fitted: Fitted) -> dict[str, Any]:
    # The worse the proposal, the more the moves that do not depend on it are worth.
    de_share = float(np.clip(0.5 - 2 * fitted.acceptance, 0.05, 0.5))
    return {"proposal": fitted.proposal, "de_share": de_share, "usual_log_weight": fitted.usual_log_weight}


def extend(target: Target, chain: Chain, settings: SamplerSettings) -> Iterator[Chain]:
    """Yield the chain after each block of steps, until it has converged or reached `max_steps`."""
    last = 0
    check = 64
    while not chain.finished(settings):
        before = last
        while check <= chain.steps:
            before, last, check = last, check, check + check // 8
        # Refits come once in each doubling of the chain, so that their trace in it fades.
        has_doubled = chain.steps == last >= _FIRST_REFIT and last.bit_length() > before.bit_length()
        if has_doubled and _mixes_slowly(chain):
            chain = _refitted(target, chain)
        chain = _advance(target, chain, min(check, settings.max_steps) - chain.steps)
        yield chain


def _mixes_slowly(chain: Chain) -> bool:
    """Whether a better proposal would pay: a chain that is about to converge is left alone."""
    by_ess = chain.steps * len(chain.walkers) / chain.diagnostics.ess.min()
    by_r_hat = chain.steps * (chain.diagnostics.r_hat.max() - 1)
    return bool(max(by_ess, by_r_hat) > max(_SLOW_MIXING, chain.steps / 70))


def _refitted(target: Target, chain: Chain) -> Chain:
    """The chain with a proposal that also covers where its walkers have stuck."""
    rng = np.random.default_rng([chain.steps, int(chain.random_state[0])])
    chosen = rng.permutation(chain.log_likelihood.size)[:_REFIT_SAMPLES]
    points = target.prior.to_normal(chain.positions.reshape(-1, target.dimensions)[chosen])
    log_target = chain.log_likelihood.ravel()[chosen] - (points**2).sum(axis=1) / 2
    calls = target.calls
    with suppress(np.linalg.LinAlgError):  # walkers that hardly move give too few points to fit
        chain = replace(chain, **_moves_of(refit(target, chain.proposal, points, log_target, rng)))
    return replace(chain, calls=chain.calls + target.calls - calls)


def _advance(target: Target, chain: Chain, steps: int) -> Chain:
    # emcee's released snooker move samples the wrong distribution, so it is not among these.
    moves = [
        (JumpOrStroll(chain.proposal, chain.usual_log_weight), 1 - chain.de_share),
        (StraightDE(chain.proposal.shear), chain.de_share),
    ]
    sampler = emcee.EnsembleSampler(*chain.walkers.shape, None, moves=moves, vectorize=True)
    # Set directly, since emcee's wrapper would print every walker and a traceback on any error or Ctrl-C.
    sampler.log_prob_fn = target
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
    normal = np.reshape(kept, shape)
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
