"""The estimator of 3D spectra: its speed beside powerbox's, on one core, and its accuracy on mock skies.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/power_3d.py [speed] [scaling] [mocks]
"""

import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
from scipy import fft, stats

from faintline import Analysis, Power3DLikelihood, Uniform
from faintline.spectra import BoxEstimator, BoxField, Shells

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from box_mocks import Survey, periodic_box, powerbox_power

FIRST_SEED = 10_000


def timed(function, repeats=1):
    """The result, and the least CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return result, min(times)


def case(shape):
    """A cube of noise in single precision, and a function that measures it in 20 bins up to Nyquist's k."""
    cube = np.random.default_rng(0).standard_normal(shape, "f4")
    bins = Shells(np.geomspace(0.03, 3.1, 21))
    estimator = BoxEstimator({"map": BoxField(periodic_box(shape))}, [bins])

    def measure():
        modes = estimator.transform("map", cube)
        return estimator.values(modes, modes, bins)

    return cube, bins, estimator, measure


def speed():
    from powerbox import get_power

    cube, bins, _, measure = case((64, 512, 512))
    first = timed(measure)[1]
    ours, further = timed(measure, 5)
    peer = timed(lambda: get_power(cube, cube.shape, bins=bins.k_edges, nthreads=1), 2)[1]
    apart = np.abs(ours / powerbox_power(cube, cube.shape, bins.k_edges) - 1).max()
    print(
        f"64 x 512 x 512: the first cube {first:.2f} s, a further one {further:.3f} s, powerbox {peer:.2f} s"
    )
    print(f"  {peer / further:.1f} times as fast; the FFT alone {timed(lambda: fft.rfftn(cube), 3)[1]:.3f} s")
    print(f"  the largest relative difference, in single precision: {apart:.1e}")


def scaling():
    print("shape: seconds and MB of the FFT, of a further cube, and of the first with windows and covariance")
    for shape in ((30, 240, 240), (64, 512, 540)):
        cube, bins, _, measure = case(shape)
        measure()

        def whole(shape=shape, cube=cube, bins=bins):
            estimator = BoxEstimator({"map": BoxField(periodic_box(shape))}, [bins])
            return estimator.spectra([estimator.transform("map", cube)], bins)

        figures = []
        for task, repeats in ((lambda cube=cube: fft.rfftn(cube), 5), (measure, 5), (whole, 2)):
            seconds = timed(task, repeats)[1]
            tracemalloc.start()
            task()
            figures.append(f"{seconds:.4f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
            tracemalloc.stop()
        print(f"  {shape}: {'; '.join(figures)}")


def mocks():
    for number, (label, noise) in enumerate((("signal above noise", 1), ("noise above signal", 100))):
        survey, start = Survey(noise), FIRST_SEED + 1000 * number
        found = survey.judge(range(start, start + 200))
        print(f"SYNTHETIC, {label}: 200 skies, chi-squared a row {found['chi2']:.3f}")
        off = np.abs(found["mean"] - found["truth"])
        allowed = np.maximum(0.02 * np.abs(found["truth"]), 3 * found["error"])
        print(f"  rows off by over 2% and 3 errors of their mean: {(off > allowed).sum()} of {off.size}")
        for kind, (mean, error, pulls) in found["amplitudes"].items():
            scatter = found["scatter"][found["kinds"] == kind]
            print(
                f"  {kind}: amplitude {mean:.3f} +- {error:.3f}, its pulls' rms {pulls:.2f}; scatter over "
                f"stated error {scatter.mean():.2f}, from {scatter.min():.2f} to {scatter.max():.2f}"
            )
        print("  Kaiser's part of the quadrupole: {:.3f} +- {:.3f}".format(*found["kaiser"]))
        for other, ptes in zip(("third split", "galaxies"), found["nulls"], strict=True):
            uniform = stats.kstest(ptes, "uniform").pvalue
            print(f"  null with the {other}: {np.mean(ptes < 0.05):.1%} below 0.05, KS p = {uniform:.2f}")
    likelihood = Power3DLikelihood(found["data"].of_fields(["map"]))
    analysis = Analysis(survey.sky, {"pk": likelihood}, {"r": Uniform(0, 2)})
    points = np.random.default_rng(0).uniform(0, 2, (10_000, 1))
    seconds = timed(lambda: analysis.log_prob(points), 3)[1]
    print(f"the likelihood of {likelihood.data.value.size} rows: {100 * seconds:.1f} microseconds a point")


if __name__ == "__main__":
    for part in (speed, scaling, mocks):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
