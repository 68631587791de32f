"""Likelihood calls to converge on ten hard posteriors, warm-up counted, and how well the steps are foreseen.

A name that is not in the suite is a shipped config. To measure another release, put its source on PYTHONPATH.
`--long CALLS` compares each chain's moments with those of a long one of emcee's own differential evolution.
"""

import argparse
import time
from functools import partial

import emcee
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


def long_moments(target, chain, calls, walkers=512):
    """The same, from walkers that start at the chain's samples, so that any fault in those fades."""
    prior, rng = target.prior, np.random.default_rng(0)
    samples = chain.positions.reshape(-1, target.dimensions)
    start = prior.to_normal(rng.choice(np.unique(samples, axis=0), walkers, replace=False))
    moves = [(emcee.moves.DEMove(gamma0=step), 1) for step in (0.03, 0.1, 0.3)]  # valleys need short steps
    sampler = emcee.EnsembleSampler(walkers, target.dimensions, target, moves=moves, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(start, int(calls / walkers / 10), thin_by=10, skip_initial_state_check=True)
    kept = sampler.get_chain(discard=sampler.iteration // 3)
    points = prior.from_normal(kept.reshape(-1, target.dimensions)).reshape(kept.shape)
    by_walker = np.concatenate([points, (points - points.mean(axis=(0, 1))) ** 2], axis=2).mean(axis=0)
    return np.array([by_walker.mean(axis=0), by_walker.var(axis=0) / walkers])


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
    if options.long:
        ours, theirs = moments(chain), long_moments(target, chain, options.long)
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
    parser.add_argument("--long", type=float)
    options = parser.parse_args()
    for name in options.names:
        prior, log_likelihood = SUITE.get(name, partial(hard_suite.config, name))()
        for seed in options.seeds:
            with threadpool_limits(1):
                measure(name, Target(prior, log_likelihood), SamplerSettings(seed=seed), options)
