"""Running a chain to its end through checkpoints, and refusing to resume one that was for something else."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.analysis.posterior import Posterior
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.identity import START_AFRESH, Identity, Option, in_words, options_of
from faintline.core.progress import Report
from faintline.inference.sampler import Chain, begin, extend
from faintline.inference.settings import SamplerSettings
from faintline.inference.target import Target
from faintline.io.stored import read_arrays, write_arrays

CHECKPOINT_FORMAT = 2
_SECONDS_BETWEEN_SAVES = 1.0


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A chain, and the identity of its posterior as that was stated when the chain began."""

    chain: Chain
    identity: Mapping[str, str]

    __repr__ = short_repr

    def write(self, path: Path) -> None:
        header = {"format": CHECKPOINT_FORMAT, "identity": json.dumps(self.identity)}
        write_arrays(path, header | self.chain.to_arrays())

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        arrays = read_arrays(path, CHECKPOINT_FORMAT)
        try:
            return cls(Chain.from_arrays(arrays), dict(json.loads(str(arrays["identity"]))))
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path}: this is not the checkpoint of a run") from None

    def changes(self, analysis: Posterior, settings: SamplerSettings) -> dict[str, str]:
        """What differs between the chain's posterior and this one, and how."""
        if changes := identify(analysis, settings).changes_since(self.identity):
            return changes
        chain, target = self.chain, Target(analysis.prior, analysis.log_likelihood)
        if not np.allclose(target(chain.walkers), chain.walker_density, atol=0.05):
            return {"the model": "no longer gives the stored likelihoods"}
        return {}


def successor_of(checkpoint: Path) -> Path:
    """Where a forced run is saved until it is complete, so that the one before stays whole."""
    return checkpoint.with_suffix(f".new{checkpoint.suffix}")


def starting_point(
    path: Path, analysis: Posterior, settings: SamplerSettings, *, force: bool
) -> tuple[Checkpoint | None, Path]:
    """The checkpoint to go on from, if any, and where to save: at `path`, or at its successor."""
    if not path.exists():
        return None, path
    refusal = None
    if not force:
        try:
            return _matching(path, analysis, settings), path
        except InputError as error:
            refusal = InputError(f"{error}; {START_AFRESH}")
    with suppress(InputError, FileNotFoundError):
        return _matching(successor_of(path), analysis, settings), successor_of(path)
    if refusal:
        raise refusal
    return None, successor_of(path)


def _matching(path: Path, analysis: Posterior, settings: SamplerSettings) -> Checkpoint:
    stored = Checkpoint.read(path)
    if changes := stored.changes(analysis, settings):
        raise InputError(f"{path} holds a different run ({in_words(changes)})")
    return stored


def run_chain(
    analysis: Posterior,
    settings: SamplerSettings,
    start: Checkpoint | None,
    path: Path | None,
    report: Report,
) -> Checkpoint:
    """The finished chain. Whatever stops it early, `path` holds the last whole block of steps."""
    if not analysis.names:
        raise InputError("parameters: none is free, so there is nothing to sample")
    if start and start.chain.finished(settings):
        report(f"The run is complete, at {start.chain.steps:,} steps", 1.0)
        return start
    target = Target(analysis.prior, analysis.log_likelihood)

    def save(state: Checkpoint) -> float:
        if path:
            state.write(path)
        return time.monotonic()

    # One thread is the fastest for these small products, and gives the same sums on any number of cores.
    with threadpool_limits(1):
        if start:
            report(f"Resuming from step {start.chain.steps:,}", None)
        else:
            start = Checkpoint(begin(target, settings, report), identify(analysis, settings).entries)
            save(start)
        state = saved = start
        saved_at = time.monotonic()
        try:
            for chain in extend(target, start.chain, settings):
                state = replace(start, chain=chain)
                if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                    saved_at = save(state)
                    saved = state
                ess, r_hat = chain.diagnostics.ess.min(), chain.diagnostics.r_hat.max()
                message = f"Step {chain.steps:,}: {ess:,.0f} effective samples, R-hat {r_hat:.3f}"
                report(message, chain.steps / (chain.steps_needed(settings) or settings.max_steps))
        finally:
            if state is not saved:
                save(state)
    return state


def identify(analysis: Posterior, settings: SamplerSettings) -> Identity:
    """Everything that decides the chain, by name. Labels and the stopping rule do not."""
    sky = analysis.sky
    fixed = {
        name: Option(value, sky.parameters[name].default if name in sky.parameters else None)
        for name, value in analysis.fixed.items()
    }
    elsewhere = ("fields", "cosmology", "z_range", "z_pivot")
    model = {name: option for name, option in options_of(sky).items() if name not in elsewhere}
    return Identity(
        {
            "sampler": {"seed": settings.seed, "walkers": settings.walker_count(len(analysis.names))},
            "parameters": fixed | analysis.priors,
            "the order of the free parameters": ", ".join(analysis.names),
            "cosmology": sky.cosmology,
            "fields": sky.fields,
            "model": {"z_limits": sky.z_limits} | model,
            "likelihoods": analysis.likelihoods,
            "own likelihoods": {name: own.function for name, own in analysis.own_likelihoods.items()},
            "tolerance": analysis.tolerance,
        }
    )
