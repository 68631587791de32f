"""The cost of P_0(k) for a new L(M), against a stated baseline, on one thread.

The baseline is not run here: it is lim (pcbreysse/lim cc88ae4) on one core of an AMD EPYC, with its cache
edited by hand so that only L(M) is computed anew. Our time is the whole log posterior's, and our error is
the largest over 200 points of the prior, against grids 100 times as strict. The data are synthetic.
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from faintline import Analysis, LineCube, LineModel, Multipoles, Power3DLikelihood, Sky, Uniform

LIM_SECONDS = 2.6e-3
WALKERS = 128  # the sampler's batch; its differential-evolution steps take half as many at a time
EDGES = np.geomspace(0.02, 1.5, 15)  # 1/Mpc
PRIORS = {"A": Uniform(-5, -1), "B": Uniform(-1, 1), "log10_C": Uniform(9, 12), "log10_Ms": Uniform(11.5, 13)}


def build(widths, **options):
    line = LineModel("chung22", widths=widths, **{name: name for name in PRIORS})
    sky = Sky({"map": LineCube("CO10", 2.8)}, lines={"CO10": line})
    names, ones = ["map"] * 14, np.ones(14)
    bins = {"k_min": EDGES[:-1], "k_max": EDGES[1:]}
    data = Multipoles(
        field1=names, field2=names, **bins, value=ones, covariance=1e6 * ones, unit="uK", synthetic=True
    )
    return Analysis(sky, {"power": Power3DLikelihood(data)}, PRIORS, **options)


def seconds_a_point(analysis, batches):
    """CPU time: the best of five passes."""
    passes = []
    for _ in range(5):
        start = time.process_time()
        for batch in batches:
            analysis.log_prob(batch)
        passes.append(time.process_time() - start)
    return min(passes) / batches[..., 0].size


with threadpool_limits(1):
    print(f"lim, a stated baseline   {LIM_SECONDS * 1e6:7.0f} us a point")
    for title, widths in (("narrow lines, as lim's", False), ("with line widths", True)):
        analysis = build(widths)
        points = analysis.prior_transform(np.random.default_rng(1).random((200 * WALKERS, len(PRIORS))))
        exact = build(widths, tolerance=analysis.tolerance / 100).models(points[:200])["power"]
        error = np.abs(analysis.models(points[:200])["power"] / exact - 1).max()
        for size in (WALKERS, WALKERS // 2):
            ours = seconds_a_point(analysis, points.reshape(-1, size, len(PRIORS)))
            print(
                f"{title:24} {ours * 1e6:7.2f} us a point, error {error:.2%}, "
                f"in batches of {size}: {LIM_SECONDS / ours:,.0f} times"
            )
