"""The estimator of 3D spectra: its speed beside powerbox's, on one core, and its accuracy on mock skies.

OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/power_3d.py [PART...]

The parts are speed, scaling, mocks, shot, fits and smoothed.
"""

import sys
import time
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import fft, stats

from faintline import Analysis, Power3DLikelihood, Uniform
from faintline.spectra import Box, BoxEstimator, BoxField, Cells, Shells

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from box_mocks import CII, LightCone, depth_and_mask, periodic_box, powerbox_power, small_geometry
from box_surveys import CELLS, PAIRS, SHELLS, WRONG_COSMOLOGY, Skies, SmoothedSurvey, Survey

SKIES = 200
BINS = Shells(np.geomspace(0.03, 3.1, 21))  # up to the Nyquist wavenumber of voxels of 1 Mpc


def timed(function, repeats=1):
    """The result, and the least CPU time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return result, min(times)


def megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


class Case:
    """A cube of noise. If it is `masked`, each voxel has its own weight, and a tenth have none."""

    def __init__(self, shape, precision="f4", masked=False):
        rng = np.random.default_rng(0)
        self.cube, self.weights = rng.standard_normal(shape, precision), None
        if masked:
            self.weights = np.maximum(rng.random(shape, "f4") - 0.1, 0)
            self.cube[self.weights == 0] = np.nan
        self.estimator = self.new_estimator()

    def new_estimator(self):
        return BoxEstimator({"map": BoxField(periodic_box(self.cube.shape), self.weights)}, [BINS])

    def fft(self):
        return fft.rfftn(self.cube)

    def further(self):
        modes = self.estimator.transform("map", self.cube)
        return self.estimator.values(modes, modes, BINS)

    def first(self):
        """With the windows and the covariance."""
        estimator = self.new_estimator()
        return estimator.spectra([estimator.transform("map", self.cube)], BINS)


def speed():
    from powerbox import get_power

    shape = 64, 512, 512
    for precision, masked in (("f4", False), ("f8", False), ("f4", True)):
        case = Case(shape, precision, masked)
        ours, further = timed(case.further, 6)
        filled = np.nan_to_num(case.cube)
        peer = timed(partial(get_power, filled, shape, bins=BINS.k_edges, nthreads=1), 2)[1]
        print(
            f"{case.cube.dtype}{', masked' if masked else ''}: a further cube {further:.3f} s, powerbox "
            f"{peer:.2f} s, ratio {peer / further:.1f}; the FFT alone {timed(case.fft, 3)[1]:.3f} s; "
            f"the first, with windows and covariance, {timed(case.first)[1]:.1f} s"
        )
        if not masked:
            apart = np.abs(ours / powerbox_power(case.cube, shape, BINS.k_edges) - 1).max()
            print(f"  the largest relative difference from powerbox: {apart:.1e}")


def scaling():
    """Ten times the voxels: on all axes, and then in channels alone, which are transformed by a matrix."""
    for shapes in (((30, 240, 240), (64, 500, 540)), ((25, 240, 240), (250, 240, 240))):
        print("from {} to {}".format(*shapes))
        cases = [Case(shape) for shape in shapes]
        for task, repeats in ((Case.fft, 9), (Case.further, 9), (Case.first, 2)):
            small, large = (timed(partial(task, case), repeats)[1] for case in cases)
            less, more = (megabytes(partial(task, case)) for case in cases)
            print(
                f"  {task.__name__}: {small:.4f} to {large:.4f} s (x{large / small:.1f}), "
                f"{less:.1f} to {more:.1f} MB (x{more / less:.1f})"
            )


def describe(label, skies, truth):
    found, scatter = skies.amplitude(truth), skies.scatter
    print(
        f"  {label}: amplitude {found.mean:.3f} +- {found.error:.3f}, its pulls' rms {found.pulls:.2f}; "
        f"scatter over stated error {scatter.mean():.2f}, from {scatter.min():.2f} to {scatter.max():.2f}; "
        f"{skies.biased(truth, errors=3).sum()} of {truth.size} rows are off by 2% and 3 errors"
    )


def mocks():
    for label, noise, start in (("signal above noise", 1, 30_000), ("noise above signal", 100, 31_000)):
        survey = Survey(noise)
        observed = [survey.observe(start + number) for number in range(SKIES)]
        skies = Skies.of([survey.estimator.spectra(modes, SHELLS) for modes in observed])
        print(f"SYNTHETIC, {label}: chi-squared a row {skies.chi2(survey.truth(skies)):.3f}")
        for pair in PAIRS:
            own = skies.of_pair(*pair)
            describe(" x ".join(pair), own, survey.truth(own))
        print("  Kaiser's part of the quadrupole: {:.3f} +- {:.3f}".format(*survey.kaiser(skies)))
        nulls = np.transpose([survey.nulls(modes) for modes in observed])
        for other, ptes in zip(("third split", "galaxies"), nulls, strict=True):
            uniform = stats.kstest(ptes, "uniform").pvalue
            print(f"  null with the {other}: {np.mean(ptes < 0.05):.1%} below 0.05, KS p = {uniform:.2f}")


def shot():
    """Poisson sources alone, up to the channels' Nyquist wavenumber, where most of the power is aliased."""
    geometry, bins = small_geometry(), Cells([0, 0.4], np.linspace(0, 0.2, 6))
    box = Box.of(geometry, CII)
    cone = LightCone(geometry, box.z, intensity=0, bias=0, shot=500.0)
    estimator, values = BoxEstimator({"map": BoxField(box, depth_and_mask(geometry))}, [bins]), []
    for number in range(SKIES):
        modes = estimator.transform("map", cone.draw(np.random.default_rng(32_000 + number))[0])
        values.append(estimator.values(modes, modes, bins) / cone.shot)
    print(f"SYNTHETIC, shot noise over the truth; Nyquist's k_par is {np.pi / box.depth.mean():.2f}/Mpc")
    for top, mean, error in zip(bins.k_par_edges[1:], np.mean(values, 0), stats.sem(values), strict=True):
        print(f"  k_par up to {top:.2f}: {mean:.3f} +- {error:.3f}")


def fits():
    """The likelihood's model against skies that were placed with another cosmology's distances."""
    survey = Survey(fiducial=WRONG_COSMOLOGY)
    observed = [survey.observe(33_000 + number)[:3] for number in range(SKIES)]
    print("SYNTHETIC, measured with a wrong fiducial cosmology")
    for label, bins in (("multipoles", SHELLS), ("cells", CELLS)):
        skies = Skies.of([survey.estimator.spectra(modes, bins) for modes in observed])
        describe(label, skies, survey.modelled(skies.rows))
        ignored = skies.amplitude(survey.modelled(replace(skies.rows, fiducial=None)))
        print(f"    if the fit ignored the fiducial: {ignored.mean:.3f}")
        analysis = Analysis(survey.sky, {"pk": Power3DLikelihood(skies.rows)}, {"r": Uniform(0, 2)})
        points = np.random.default_rng(0).uniform(0, 2, (2000, 1))
        seconds = timed(partial(analysis.log_prob, points), 3)[1]
        print(f"    its likelihood takes {1e6 * seconds / len(points):.0f} microseconds a point")


def smoothed():
    print(f"{SKIES} SYNTHETIC cubes with Hann smoothing and the polynomial: scatter over stated error")
    for number, (masked, signal) in enumerate([(0.2, 0), (0.75, 0), (0.2, 5), (0.75, 5)], 1):
        seeds = range(1000 * number, 1000 * number + SKIES)
        skies, ptes = SmoothedSurvey(masked, signal, degree=3).measure(seeds)
        line = f"  {masked:.0%} masked, {'signal' if signal else 'noise'} rules:"
        for pair in PAIRS[:2]:
            scatter = skies.of_pair(*pair).scatter
            line += f" {' x '.join(pair)} {scatter.mean():.2f} ({scatter.min():.2f}-{scatter.max():.2f});"
        uniform = ", ".join(f"{stats.kstest(each, 'uniform').pvalue:.2g}" for each in ptes)
        print(
            f"{line} null PTEs uniform at p = {uniform}, and under 0.01 in {np.mean(ptes < 0.01):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    for part in (speed, scaling, mocks, shot, fits, smoothed):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
