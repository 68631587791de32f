"""Likelihood calls to converge on ten hard posteriors, warm-up counted, and how well the steps are foreseen.

A name that is not in the suite is a shipped config. To measure another release, put its source on PYTHONPATH.
`--save` keeps each chain's moments, and `--against` compares with those that were kept.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import hard_suite
import numpy as np
from threadpoolctl import threadpool_limits

from faintline import SamplerSettings
from faintline.core.progress import silent
from faintline.inference.diagnostics import diagnose
from faintline.inference.sampler import begin, extend
from faintline.inference.target import Target

SUITE = {member.__name__: member for member in hard_suite.SUITE}


def moments(chain):
    """Each parameter's mean and variance, and their squared Monte Carlo errors."""
    squares = (chain.positions - chain.positions.mean(axis=(0, 1))) ** 2
    both = np.concatenate([chain.positions, squares], axis=2)
    return np.array([both.mean(axis=(0, 1)), both.var(axis=(0, 1)) / diagnose(both).ess])


def measure(name, target, settings, options):
    start = time.process_time()
    warm = chain = begin(target, settings, silent)
    warm_seconds, estimates = time.process_time() - start, []
    for chain in extend(target, warm, settings):
        estimates.append(chain.steps_needed(settings))
        if chain.calls > options.max_calls:
            break
    seconds = time.process_time() - start
    line = f"{name}, seed {settings.seed}: {chain.calls:,} calls ({warm.calls:,} of warm-up)"
    line += f", {seconds:.1f} s ({warm_seconds:.1f})"
    if not chain.converged(settings):
        more = (estimates[-1] - chain.steps) * (chain.calls - warm.calls) / chain.steps
        line += f"; NOT converged, and expects {chain.calls + more:,.0f}"
    elif len(estimates) > 1:
        line += f"; steps foreseen / taken {np.median(estimates[:-1]) / chain.steps:.2f}"
    ours = moments(chain)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
        np.save(options.save / f"{name}.npy", ours)
    if options.against and (kept := options.against / f"{name}.npy").exists():
        theirs = np.load(kept)
        pulls = (ours[0] - theirs[0]) / np.sqrt(ours[1] + theirs[1])
        line += (
            f"; moments differ by {np.sqrt(np.mean(pulls**2)):.1f} errors rms, {abs(pulls).max():.1f} at most"
        )
    print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUITE))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--max-calls", type=float, default=3e6)
    parser.add_argument("--save", type=Path)
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()
    for name in options.names:
        prior, log_likelihood = SUITE.get(name, partial(hard_suite.config, name))()
        for seed in options.seeds:
            with threadpool_limits(1):
                measure(name, Target(prior, log_likelihood), SamplerSettings(seed=seed), options)
