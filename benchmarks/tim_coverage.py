"""How often cube x galaxies gives intervals of I_CII that hold the truth, on SYNTHETIC TIM-like skies.

python benchmarks/tim_coverage.py [FIRST_SEED [SKIES]]

Each sky is that of configs/tim_sky.toml, with its dust, CO, [CI], velocities and line widths. Its splits and
survey go through `faintline measure`, and the config that that writes gives the posterior. Each fit's
chance that I_CII lies below the truth goes to stderr.
"""

import shutil
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp
from scipy.stats import qmc

import faintline
from faintline.cleaning import Masking
from faintline.io.catalogues import write_catalogue
from faintline.io.cube_writer import write_cube
from faintline.pipeline import survey_catalogue
from faintline.workflows.measure import measure
from faintline.workflows.simulate import load_sky

CONFIGS = Path(__file__).parents[1] / "configs"
NORMS = np.r_[0, np.geomspace(0.01, 100, 240)]
SHARES = (np.arange(12) + 0.5) / 12


class Case(NamedTuple):
    """It takes one sky in `every`. Each draws its survey's log10 mass limit from `limits`."""

    every: int
    limits: tuple[float, float]
    line: float = 1.0
    noise: float = 1.0


# Those limits list from 85% down to 10% of the line's light. The fit is not told the share.
CASES = {
    "surveys of many depths": Case(1, (9.4, 10.9)),
    "the tutorial's survey": Case(1, (10.2, 10.2)),
    "many depths, 25 times the hours": Case(5, (9.4, 10.9), noise=0.2),
    "the tutorial's, with no line": Case(5, (10.2, 10.2), line=0.0),
}


def cumulative(analysis):
    """The posterior's chance that norm_CII lies below each of NORMS, summed over the other parameters.

    The model is linear in the norm and in the norm times the share, so three models an occupation give all.
    """
    (likelihood,) = analysis.likelihoods.values()
    names = [name for name in analysis.names if name.startswith("log10_M")]
    low, high = np.transpose([(analysis.priors[name].min, analysis.priors[name].max) for name in names])

    def pulls(points, norm, share):
        values = dict(zip(names, points.T, strict=True)) | {"norm_CII": norm, "share_CII_galaxies": share}
        return likelihood.pulls(analysis.predict(**values)["galaxies"].T)

    points = qmc.scale(qmc.Sobol(2, seed=0).random(4096), low, high)
    dark = pulls(points, 0.0, 0.0)
    chi2 = np.sum(dark**2, axis=0)
    kept = chi2 < chi2.min() + 25  # the galaxies' own spectrum rules the rest out
    points, dark = points[kept], dark[:, kept]
    clustered, whole = (pulls(points, 1.0, share) - dark for share in (0.0, 1.0))
    line = clustered[..., None] + (whole - clustered)[..., None] * SHARES
    cross, square = np.sum(dark[..., None] * line, axis=0), np.sum(line**2, axis=0)
    chi2 = chi2[kept, None, None] + 2 * cross[..., None] * NORMS + square[..., None] * NORMS**2
    density = logsumexp(-chi2 / 2, axis=(0, 1))
    density = np.exp(density - density.max())
    below = np.r_[0, np.cumsum((density[1:] + density[:-1]) * np.diff(NORMS))]
    return below / below[-1]


def fits_of(seed, folder):
    """The name of each case that takes this sky, with the analysis that `measure` writes for it."""
    sky = load_sky(CONFIGS / "tim_sky.toml", seed=seed, threads=1)
    line, rest, noise = (sky.cube(name) for name in ("CII", "continuum + interlopers", "noise"))
    depth, inputs = np.random.default_rng(seed).random(), folder / "chains" / "tim_sky"
    inputs.mkdir(parents=True, exist_ok=True)
    config = shutil.copy(CONFIGS / "tim_measure.toml", folder)
    noises = np.stack([sky.split_maps(*each, 4) for each in enumerate(noise.data)], axis=1)
    for name, case in CASES.items():
        if seed % case.every:
            continue
        for number, split in enumerate(rest.data + case.line * line.data + case.noise * noises, 1):
            write_cube(inputs / f"split_{number}.fits", replace(rest, data=split))
        model = sky.model.changed({"bright.log10_M": [np.interp(depth, (0, 1), case.limits)]})
        survey = survey_catalogue(replace(sky, model=model), Masking(redshift_error=0.001))
        write_catalogue(inputs / "survey.fits", survey)
        summary = measure(config, folder / "measured", seed=seed, plots=False, force=True)
        yield name, faintline.load(folder / "measured" / summary["fit"])


def report(name, curves):
    """Intervals have equal tails. Widths and limits are in units of the intensity of the sky's model."""
    low95, low, median, high, limit, high95 = np.transpose(
        [np.interp([0.025, 0.16, 0.5, 0.84, 0.95, 0.975], curve, NORMS) for curve in curves]
    )
    print(f"{name}, {len(curves)} skies")
    if not CASES[name].line:
        print(f"  median 95% upper limit {np.median(limit):.2f}; below 1 in {np.mean(limit < 1):.0%}")
        return
    for level, lower, upper in (0.68, low, high), (0.95, low95, high95):
        held = np.mean((lower < 1) & (upper > 1))
        pull = (held - level) / np.sqrt(level * (1 - level) / len(curves))
        width = np.median(upper - lower)
        print(f"  {level:.0%} intervals hold it in {held:.1%} ({pull:+.1f} sigma); median width {width:.2f}")
    print(f"  median estimate {np.median(median):.2f}; the 95% upper limit holds in {np.mean(limit > 1):.1%}")


if __name__ == "__main__":
    first, count = (*map(int, sys.argv[1:]), *(5000, 200)[len(sys.argv) - 1 :])
    curves, failed = {name: [] for name in CASES}, dict.fromkeys(CASES, 0)
    warnings.filterwarnings("ignore", "The data failed the null test")
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(first, first + count):
            for name, analysis in fits_of(seed, Path(scratch)):
                curves[name].append(cumulative(analysis))
                failed[name] += any("null test" in warning for warning in analysis.warnings)
                print(seed, name, f"{np.interp(1, NORMS, curves[name][-1]):.4f}", sep="\t", file=sys.stderr)
    print("SYNTHETIC DATA. The prior of I_CII is flat from 0 to 100 times the truth.")
    for name, found in curves.items():
        if found:
            report(name, found)
            print(f"  {failed[name]} failed a null test")
    print(f"{time.process_time():.0f} CPU s")
