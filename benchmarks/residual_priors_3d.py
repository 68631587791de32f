"""How often the intervals of a masked 3D fit hold the truth, on SYNTHETIC skies.

    python benchmarks/residual_priors_3d.py FOLDER [--skies 150] [--fields 120] [--seed 21]

Each sky is observed by tests/real_cubes.py, with every flaw of real data, and goes through `measure`. The
priors are calibrated on the measurement of another sky. FOLDER keeps the fields and the spectra.
"""

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.stats import chi2

from faintline import Gaussian
from faintline.calibration import Estimator3D, Recipe, boxes, calibrate, measure, measuring
from faintline.calibration.runner import run_missing
from faintline.calibration.validation import place_truths
from faintline.cleaning import Cleaning
from faintline.core.progress import silent
from faintline.io.measurements import read_power_spectra, write_measurement
from faintline.likelihoods import MaskedLineLikelihood
from faintline.pipeline import Effects
from faintline.simulation import Clustering, Geometry, MockSky, SkyModel

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import real_cubes

GEOMETRY = Geometry.regular((81, 81), band_GHz=(254, 306))
MODEL = SkyModel(z_range=(0, 6.6), clustering=Clustering(velocities=False))
DRAWS = {"co.log10_norm": Gaussian(0.54, 0.15), "cii.dl14_log10_norm": Gaussian(7.06, 0.15)}
# Each row's prior, its noise in Jy/sr a voxel, and a factor on its line.
ROWS = {
    "1_kJy": ("main", 1e3, 1.0),
    "1_kJy_no_line": ("main", 1e3, 0.0),
    "10_kJy": ("middle", 1e4, 1.0),
    "8_MJy": ("concerto", 8e6, 1.0),
}
NORMS = np.linspace(-1.5, 1.5, 601)


def measured_rows(seed, number, completeness, rows):
    """For each of `rows`, one sky's measurement, the line's true power in each bin, and its log10_norm."""
    rng = np.random.default_rng([seed, number])
    values = {name: rng.normal(prior.mean, prior.sigma) for name, prior in DRAWS.items()}
    drawn = {"faint": 10 ** rng.normal(0, 0.05), "line_width_km_s": rng.uniform(200, 400)}
    galaxies = MockSky.draw(GEOMETRY, MODEL.changed(values), (seed, number, 6), threads=1).catalogue
    for row in rows:
        _, noise, line = ROWS[row]
        flaws = real_cubes.Effects(noise, missing=1 - completeness, cii=line, flagged_GHz=(280,), **drawn)
        seen = real_cubes.observe(
            galaxies, GEOMETRY, MODEL.dust, rng, flaws, channels_GHz=GEOMETRY.frequencies
        )
        effects = Effects(flaws.response, flaws.gain_error, *flaws.transfer_table(GEOMETRY))
        recipe = Recipe(GEOMETRY, Cleaning("polynomial"), effects=effects, power_3d=Estimator3D())
        with mock.patch.object(measuring, "with_recipe", wraps=measuring.with_recipe) as spy:
            measured = measure(
                list(seen.splits), recipe, seen.catalogue, weights=seen.weights, injection=None
            )
        (volume,) = spy.call_args.args[3]  # the truth is taken through the data's own mask
        (modes,) = boxes.modes_of(volume, seen.cii[:, None])
        true = np.zeros(len(volume.shells.k_edges) - 1)
        bins = boxes.bins_of(volume, measured.power_3d.multipoles)
        true[bins] = volume.estimator.values(modes, modes, volume.shells, volume.cut())
        yield row, measured, true, values["cii.dl14_log10_norm"] - DRAWS["cii.dl14_log10_norm"].mean


def saved_sky(folder, options, number):
    arrays = {}
    for row, measured, true, norm in measured_rows(options.seed, number, options.completeness, options.rows):
        write_measurement(measured.power_3d.multipoles, folder / f"{row}_{number}.csv", [])
        arrays |= {row: true, "norm": np.array(norm)}
    return arrays


def rank_of_norm(data, prior, norm):
    """That of the true log10_norm in a fit with a line model, whose power goes as the square of the norm.

    The first is for a flat prior, and the second for the one that the truths are drawn from.
    """
    likelihood = MaskedLineLikelihood(data, prior, line_model=True)
    rows = likelihood.channel_rows
    powers = np.outer(np.full(len(rows.residual), prior.tables["theory"][0]), 100**NORMS)
    model = rows.line(powers) + rows.residual
    density = likelihood.log_likelihood(likelihood.chi2(model)) + likelihood.log_stretch(model)
    weights = np.exp(density - density.max())
    drawn = np.exp(-((NORMS / DRAWS["cii.dl14_log10_norm"].sigma) ** 2) / 2)
    return [np.average(norm > NORMS, weights=weights * shape) for shape in (1, drawn)]


def pte(likelihood):
    """Of the bins about the best smooth spectrum."""
    (spectrum,) = likelihood._spectra(MODEL.cosmology)
    pulls = likelihood.pulls(spectrum.residuals({"interlopers": np.zeros(1)})["residual"])[:, 0]
    misfit = np.linalg.lstsq(likelihood._whiten(spectrum.templates), pulls)[1].item()
    return chi2.sf(misfit, pulls.size - 2)


def covering(ranks):
    return " / ".join(f"{100 * np.mean(abs(ranks - 0.5) <= level / 2):.1f}" for level in (0.68, 0.95))


def print_row(row, spectra, truths, norms, prior):
    print(f"{row}, {len(spectra)} skies; the median true power is {np.median(truths):.2g} (Jy/sr)^2 Mpc^3")
    for label, residuals in (("with the prior", True), ("ignoring residuals", False)):
        fits = [MaskedLineLikelihood(data, prior, residuals) for data in spectra]
        low, median, high, ranks = np.transpose(
            [
                place_truths(fit, MODEL.cosmology, {"P_CII_seen_3d": true}, np.random.default_rng(number))[0]
                for number, (fit, true) in enumerate(zip(fits, truths, strict=True))
            ]
        )
        errors, misses = (high - low) / 2, median - truths
        print(
            f"  {label}: {covering(ranks)}; half-width {np.median(errors):.2g}; "
            f"fit - truth {np.median(misses):+.2g}, or {np.median(misses / errors):+.2f} errors"
        )
        if residuals:
            print(f"  PTE below 0.01 in {np.mean([pte(fit) < 0.01 for fit in fits]):.1%}")
    if ROWS[row][2]:
        ranks = [rank_of_norm(data, prior, norm) for data, norm in zip(spectra, norms, strict=True)]
        flat, drawn = map(covering, np.transpose(ranks))
        print(f"  a line model's log10_norm: {flat}; with the truths' own prior {drawn}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for option, default in (("skies", 150), ("fields", 120), ("seed", 21)):
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--completeness", type=float, default=1.0)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--first", type=int, default=0, help="the number of the first sky")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = options.folder / f"{options.seed}_{100 * options.completeness:g}"
    folder.mkdir(parents=True, exist_ok=True)
    _, first, *_ = next(measured_rows(options.seed + 1, 0, options.completeness, ["1_kJy"]))
    rms = first.conditions().noise.rms / ROWS["1_kJy"][1]
    priors = calibrate(
        first,
        MODEL,
        completeness=options.completeness,
        variants={name: noise * rms for name, noise, _ in ROWS.values() if name != "main"},
        fields=options.fields,
        seed=options.seed,
        draws=DRAWS,
        folder=folder / "prior",
    ).priors
    numbers = range(options.first, options.first + options.skies)
    jobs = {f"{n}.npz": partial(saved_sky, folder, options, n) for n in numbers}
    records = run_missing(jobs, folder, 1, silent, "")
    for row in options.rows:
        name = ROWS[row][0]
        spectra = [read_power_spectra(folder / f"{row}_{n}.csv") for n in numbers]
        truths = np.array([record[row] for record in records]) @ priors[name].bin_weights
        print_row(row, spectra, truths, [record["norm"] for record in records], priors[name])
