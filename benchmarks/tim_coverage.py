"""How often cube x galaxies gives intervals of I_CII that hold the truth, on SYNTHETIC TIM-like skies.

python benchmarks/tim_coverage.py RESULTS.jsonl [--first SEED] [--skies COUNT] [--others COUNT]

Each sky is that of configs/tim_sky.toml, with its dust, velocities and line widths. Its splits and
survey go through `faintline measure`, and the config that `measure` writes gives the posterior. Each sky's
results are added to RESULTS.jsonl as they come, and a run that was stopped goes on from there.
"""

import argparse
import json
import shutil
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from astropy.table import Table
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
NORMS = np.r_[0, np.geomspace(0.01, 100, 240)]  # I_CII, over that of the sky's model
SHARES = (np.arange(12) + 0.5) / 12
LEVELS = (0.025, 0.16, 0.5, 0.84, 0.95, 0.975)


class Case(NamedTuple):
    """It takes one sky in `every`, scales its `line` and `noise`, and draws a log10 mass from `limits`."""

    every: int
    limits: tuple[float, float]
    line: float = 1.0
    noise: float = 1.0


# The data say little of the share of the line's light that a survey lists. Intervals can then cover at their
# stated rate only over surveys whose shares span the prior, as those of the first case do.
CASES = {
    "surveys of many depths": Case(1, (9.4, 10.9)),
    "the tutorial's survey": Case(5, (10.2, 10.2)),
    "many depths, 25 times the hours": Case(8, (9.4, 10.9), noise=0.2),
    "the tutorial's survey, with no line": Case(5, (10.2, 10.2), line=0.0),
}


def posterior_on_a_grid(analysis):
    """The chance that norm_CII lies below each of NORMS, and the least chi^2 at each of them.

    The model is linear in the norm and in the norm times the share, so three models an occupation give all.
    """
    (likelihood,) = analysis.likelihoods.values()
    names = [name for name in analysis.names if name.startswith("log10_M")]
    low, high = np.transpose([(analysis.priors[name].min, analysis.priors[name].max) for name in names])

    def pulls(occupations, norm, share):
        values = dict(zip(names, occupations.T, strict=True))
        model = analysis.predict(**values, norm_CII=norm, share_CII_galaxies=share)
        return likelihood.pulls(model["galaxies"].T)

    occupations = qmc.scale(qmc.Sobol(2, seed=0).random(4096), low, high)
    dark = pulls(occupations, 0.0, 0.0)
    dark_chi2 = np.sum(dark**2, axis=0)
    kept = dark_chi2 < dark_chi2.min() + 25  # the galaxies' own spectrum rules the rest out
    occupations, dark = occupations[kept], dark[:, kept]
    clustered, whole = (pulls(occupations, 1.0, share) - dark for share in (0.0, 1.0))
    line = clustered[..., None] + (whole - clustered)[..., None] * SHARES
    cross, square = np.sum(dark[..., None] * line, axis=0), np.sum(line**2, axis=0)
    chi2 = dark_chi2[kept, None, None] + 2 * cross[..., None] * NORMS + square[..., None] * NORMS**2
    log_density = logsumexp(-chi2 / 2, axis=(0, 1))
    density = np.exp(log_density - log_density.max())
    below = np.r_[0, np.cumsum((density[1:] + density[:-1]) * np.diff(NORMS))]
    return below / below[-1], chi2.min(axis=(0, 1))


def fits_of(seed, names, folder):
    """For each named case that takes this sky: the analysis that `measure` writes, and its data's facts."""
    sky = load_sky(CONFIGS / "tim_sky.toml", seed=seed, threads=1)
    line, rest, noise = (sky.cube(name) for name in ("CII", "continuum + interlopers", "noise"))
    noises = np.stack([sky.split_maps(*each, 4) for each in enumerate(noise.data)], axis=1)
    depth = np.random.default_rng(seed).random()
    inputs, output = folder / "chains" / "tim_sky", folder / "measured"
    inputs.mkdir(parents=True, exist_ok=True)
    config = shutil.copy(CONFIGS / "tim_measure.toml", folder)
    for name in names:
        case = CASES[name]
        if seed % case.every:
            continue
        for number, split in enumerate(rest.data + case.line * line.data + case.noise * noises, 1):
            write_cube(inputs / f"split_{number}.fits", replace(rest, data=split))
        limit = np.interp(depth, (0, 1), case.limits)
        surveyed = replace(sky, model=sky.model.changed({"bright.log10_M": [limit]}))
        write_catalogue(inputs / "survey.fits", survey_catalogue(surveyed, Masking(redshift_error=0.001)))
        try:
            summary = measure(config, output, seed=seed, plots=False, force=True)
        except faintline.InputError as error:  # clustering can, rarely, look like an uneven survey
            print(f"seed {seed}, {name}: {error}")
            continue
        galaxies = summary["power_3d"]["boxes"][0]["galaxies"]
        z, light = sky.catalogue["redshift"], sky.catalogue["ICII_model"]
        in_band = (z > galaxies["z_range"][0]) & (z < galaxies["z_range"][1])
        stack = Table.read(output / "stack_spectrum.csv", comment="#")
        facts = {
            "case": name,
            "log10_M": limit,
            "galaxies": galaxies["count"],
            "share": float(light[in_band & surveyed.bright].sum() / light[in_band].sum()),
            "field_Jy_sr": float(line.data.mean()),
            "failed_a_null_test": bool(summary["power_3d"]["failed_checks"]),
            "stack_pulls": (stack["value [Jy]"] / stack["sigma [Jy]"]).tolist(),
        }
        yield faintline.load(output / summary["fit"]), facts


def results_of(seed, names, folder):
    for analysis, facts in fits_of(seed, names, folder):
        below, chi2 = posterior_on_a_grid(analysis)
        yield facts | {
            "quantiles": np.interp(LEVELS, below, NORMS).tolist(),
            "chi2": chi2.min(),
            "significance": np.sqrt(chi2[0] - chi2.min()),
        }


def report(name, fits):
    """Intervals have equal tails. Widths and limits are in units of the intensity of the sky's model."""
    column = {key: np.array([fit[key] for fit in fits]) for key in fits[0]}
    low95, low, median, high, limit, high95 = column["quantiles"].T
    significance = column["significance"]
    print(f"{name}: {len(fits)} skies, of which {column['failed_a_null_test'].sum()} failed a null test")
    print(f"  the line's significance has a median of {np.median(significance):.1f} sigma")
    if not CASES[name].line:
        pulls = column["stack_pulls"]
        print(f"  {np.sum(significance > 2)} are above 2 sigma, and the highest is {significance.max():.1f}")
        print(f"  median 95% upper limit {np.median(limit):.2f}")
        print(f"  stacked spectra over their errors: rms {np.sqrt(np.mean(pulls**2)):.2f}")
        print(f"  and a mean of {pulls[:, pulls.shape[1] // 2].mean():+.2f} in the line's channel")
        return
    for level, lower, upper in (0.68, low, high), (0.95, low95, high95):
        held = np.mean((lower < 1) & (upper > 1))
        pull = (held - level) / np.sqrt(level * (1 - level) / len(fits))
        width = np.median(upper - lower)
        print(f"  {level:.0%} intervals hold it in {held:.1%} ({pull:+.1f} sigma); median width {width:.2f}")
    print(f"  median estimate {np.median(median):.2f}; the 95% upper limit holds in {np.mean(limit > 1):.1%}")
    print(f"  the surveys list {column['share'].min():.0%} to {column['share'].max():.0%} of the light")
    intensity = column["field_Jy_sr"]
    print(f"  the fields' own mean intensities scatter by {intensity.std() / intensity.mean():.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--first", type=int, default=20000, help="the first sky's seed")
    parser.add_argument("--skies", type=int, default=200)
    parser.add_argument("--others", type=int, default=110, help="skies that go on to the other cases")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "The data failed the null test")
    seeds = range(arguments.first, arguments.first + arguments.skies)
    with arguments.results.open("a+", buffering=1) as file, tempfile.TemporaryDirectory() as scratch:
        file.seek(0)
        skies = {sky["seed"]: sky for sky in map(json.loads, file)}
        for seed in seeds:
            if seed not in skies:
                start = time.process_time()
                names = list(CASES) if seed in seeds[: arguments.others] else list(CASES)[:1]
                fits = list(results_of(seed, names, Path(scratch)))
                skies[seed] = {"seed": seed, "fits": fits, "seconds": time.process_time() - start}
                print(json.dumps(skies[seed]), file=file)
    print("SYNTHETIC DATA. The prior of I_CII is flat from 0 to 100 times the truth.")
    for name in CASES:
        if fits := [fit for seed in seeds for fit in skies[seed]["fits"] if fit["case"] == name]:
            report(name, fits)
    print(f"{sum(skies[seed]['seconds'] for seed in seeds):.0f} CPU s")


if __name__ == "__main__":
    main()
