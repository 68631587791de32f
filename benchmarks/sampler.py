"""Likelihood calls for 10,000 effective samples of the slowest parameter, against emcee's stretch move.

Our count is everything that a run makes: best fit, warm-up, burn-in and sampling. The stretch move is given
walkers that already follow the posterior, and its count is 10,000 times its autocorrelation time.
"""

from pathlib import Path

import emcee
import numpy as np
from threadpoolctl import threadpool_limits

import faintline
from faintline.inference.diagnostics import diagnose

SEEDS, THIN = range(20), 10

for name in ("planck_boss", "planck_sdss"):
    analysis = faintline.load(Path(__file__).parents[1] / "configs" / f"{name}.toml")
    results = [analysis.sample(seed=seed, ess=10_000) for seed in SEEDS]
    assert all(result.converged for result in results)
    ours = np.array([result.summary["n_calls"] for result in results])
    start = emcee.State(results[0].chain.positions[-1], random_state=np.random.RandomState(0).get_state())
    stretch = emcee.EnsembleSampler(*start.coords.shape, analysis.log_prob, vectorize=True)
    with threadpool_limits(1):
        stretch.run_mcmc(start, 2000, thin_by=THIN)
    chain = stretch.get_chain()
    theirs = 10_000 * THIN * chain[..., 0].size / diagnose(chain).ess.min()
    print(f"{name}: stretch move {theirs:,.0f} calls")
    for label, calls in (("median", np.median(ours)), ("worst", ours.max())):
        print(f"  faintline, {label} of {len(SEEDS)} seeds: {calls:,.0f}, {theirs / calls:.1f} times fewer")
