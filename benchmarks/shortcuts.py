"""The shortcuts of some models: their largest error across the prior, and the calls that repay finding them.

An error is against the same grids without shortcuts, at fresh points: a third in the prior's corners, a third
on its faces and edges, and a third within. Arguments name the configs.
"""

import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from faintline import Uniform, load
from faintline.theory.engine import resolution
from faintline.theory.engine.shortcuts import rows_and_sizes, shortened

CONFIGS = Path(__file__).parents[1] / "configs"
BATCHES, WALKERS = 24, 128
HALOES = {"log10_M_eff": Uniform(11, 14), "sigma_M": Uniform(0.4, 1.2), "log10_M_min": Uniform(10, 11.5)}
GAS = {"r_CO": Uniform(0, 3e-5), "A_tSZ": Uniform(0, 3)}
CASES = [(name, {}) for name in ("planck_boss", "planck_sdss", "planck_cib", "planck_unwise", "copss")]
CASES += [("planck_sdss", HALOES), ("planck_cib", HALOES | GAS)]
found = []


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def recorded(exact, *arguments):
    quick, seconds = timed(shortened, exact, *arguments)
    if quick is not exact:
        found.append((exact, quick, seconds))
    return quick


def judge(title, build):
    found.clear()
    analysis, building = timed(build)
    rng, error, saved = np.random.default_rng(1), 0.0, 0.0
    for batch in range(BATCHES):
        cube = rng.random((WALKERS, len(analysis.names)))
        edge = np.where(analysis.prior.is_gaussian, 0.00135, 1e-9)  # a Gaussian is probed to 3 sigma
        is_at_end = rng.random(cube.shape) < batch % 3 / 2
        points = analysis.prior_transform(np.where(is_at_end, abs(cube.round() - edge), cube))
        values = dict(zip(analysis.names, points.T.copy(), strict=True))
        for exact, quick, _ in found:
            if set(exact.fixed).isdisjoint(values):
                _, size = rows_and_sizes(exact.by_component(values), len(exact.scales))
                (rows, fast), (truth, slow) = timed(quick, values), timed(exact, values)
                error = max(error, (abs(rows - truth) / size).max(initial=0))
                saved += (slow - fast) / (BATCHES * WALKERS)
    finding = sum(seconds for *_, seconds in found)
    print(f"{title:<45}{error:8.3%}{building:10.2f}{finding:10.2f}{saved * 1e6:10.1f}", flush=True)


resolution.shortened = recorded
if __name__ == "__main__":
    print(f"{'':<45}{'error':>8}{'build [s]':>10}{'find [s]':>10}{'gain [us]':>10}")
    with threadpool_limits(1), np.errstate(all="ignore"):
        for name, more in CASES:
            if name in (sys.argv[1:] or [name]):
                plain = more and load(CONFIGS / f"{name}.toml")
                judge(
                    name + f", {len(more)} more free" * bool(more),
                    lambda: plain.with_parameters(**more) if more else load(CONFIGS / f"{name}.toml"),  # noqa: B023
                )
