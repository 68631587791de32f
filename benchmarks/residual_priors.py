"""How often the intervals of a joint masked fit hold the truth, on SYNTHETIC skies.

    python benchmarks/residual_priors.py FOLDER ROWS [--skies 200] [--seed 1] [--workers 2] [--sampled 0]

ROWS is a key of `SETS`, or "real". Each sky gives five channels at three redshifts, and FOLDER keeps it.
A sky of `SETS` is fitted with a prior from nine tenths of the skies, which leave it out. A "real" one comes
from tests/real_cubes.py and goes through `measure`; its prior is calibrated on the first such measurement.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from faintline import Analysis, Gaussian
from faintline.calibration import Estimator, Recipe, calibrate, measure
from faintline.calibration.ensemble import Ensemble
from faintline.calibration.fields import run_field
from faintline.calibration.fitting import fit_prior
from faintline.calibration.observing import Variant
from faintline.calibration.planning import plan_for
from faintline.calibration.runner import run_missing
from faintline.calibration.validation import place_truths
from faintline.cleaning import Cleaning
from faintline.core.progress import silent
from faintline.io.sacc import read_sacc, write_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.likelihoods.masked_bins import groups_of
from faintline.pipeline import Effects
from faintline.simulation import Clustering, Geometry, MockSky, SkyModel
from faintline.spectra import Poker
from faintline.theory import Sky

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import real_cubes

GROUPS = {"5.2": range(305, 296, -2), "6.5": range(257, 248, -2), "7": range(241, 232, -2)}
CHANNELS = [nu for group in GROUPS.values() for nu in group]
SPECTRA = Estimator(CHANNELS, k_edges=[0.05, 0.12, 0.24, 0.36, 0.5, 0.68, 0.86, 1.06, 1.3])
DRAWS = {"co.log10_norm": Gaussian(0.54, 0.15), "cii.dl14_log10_norm": Gaussian(7.06, 0.15)}
MODEL, FOLDS, LINEAR = SkyModel(clustering=Clustering(velocities=False)), 10, Cleaning("polynomial")
NOISY = {"10_kJy": 1e4, "100_kJy": 1e5, "8_MJy": 8e6}
# The pixels on a side, the cleaning, the completeness, and the noise of each row in Jy/sr.
SETS = {
    "polynomial": (360, LINEAR, 1.0, {"no_noise": 0.0, **NOISY}),
    "incomplete": (252, LINEAR, 0.8, {"10_kJy": 1e4}),
    "arpls": (252, Cleaning(lam=1e4), 1.0, NOISY),
    "noiseless_arpls": (252, Cleaning(lam=1), 1.0, {"no_noise": 0.0}),
}


def own_rows(name, folder, options):
    """Rows of skies from the calibration's own code."""
    side, cleaning, completeness, noises = SETS[name]
    recipe = Recipe(Geometry.regular((side, side)), cleaning, estimator=SPECTRA)
    plan = plan_for(recipe, MODEL, DRAWS, completeness, 0.0, variants=noises, seed=options.seed)
    variants = {row: Variant(plan.noises[row]) for row in noises}
    priors = {row: row for row in noises}
    if cleaning.is_linear:
        changes = {"no_line": {"line": 0.0}}
        if name == "polynomial":
            changes |= {"interlopers_x2": {"interlopers": 2.0}, "line_power_x10": {"line": 10**0.5}}
        variants |= {row: Variant(plan.noises["10_kJy"], **change) for row, change in changes.items()}
        priors |= dict.fromkeys(changes, "10_kJy")
    jobs = {f"{n}.npz": partial(run_field, plan, 5, n, variants, to_fit=True) for n in range(options.skies)}
    records = run_missing(jobs, folder, options.workers, silent, "")
    for row, calibrated in priors.items():
        fits = []
        for fold in range(FOLDS):
            others = [record for n, record in enumerate(records) if n % FOLDS != fold]
            prior = fit_prior(Ensemble(plan, others, calibrated))
            unseen = Ensemble(plan, records[fold::FOLDS], row)
            whole = variants[row].line ** 2 * unseen["true"]
            truths = unseen["masked"] @ unseen.weights, whole @ unseen.weights
            fits += [(*each, prior) for each in zip(unseen.bandpowers(calibrated), *truths, strict=True)]
        yield row, fits


def real_sky(options, seed, number):
    """The measurement of one sky with every effect of real data, and the truth. Every fifth has no line."""
    geometry, rng = Geometry.regular((252, 252)), np.random.default_rng([seed, number])
    model = MODEL.changed({name: rng.normal(prior.mean, prior.sigma) for name, prior in DRAWS.items()})
    drawn = {"faint": 10 ** rng.normal(0, 0.05), "line_width_km_s": rng.uniform(200, 400)}
    flaws = real_cubes.Effects(missing=1 - options.completeness, cii=float(number % 5 != 4), **drawn)
    galaxies = MockSky.draw(geometry, model, (seed, number, 6), threads=1).catalogue
    seen = real_cubes.observe(galaxies, geometry, model.dust, rng, flaws, channels_GHz=CHANNELS)
    effects = Effects(flaws.response, flaws.gain_error, *flaws.transfer_table(geometry))
    recipe = Recipe(geometry, SETS[options.cleaning][1], estimator=SPECTRA, effects=effects)
    return measure(list(seen.splits), recipe, seen.catalogue, weights=seen.weights, injection=None), seen


def saved_real_sky(folder, options, number):
    with threadpool_limits(1):
        measured, seen = real_sky(options, options.seed, number)
        grid, beams = measured.recipe.grid, measured.recipe.geometry.beam_fwhm_arcsec
        powers = []
        for found, image in zip(measured.spectra.channels[::-1], seen.cii, strict=True):
            weights = seen.weights[found.channel]
            masks = weights * found.mask, weights
            powers.append([Poker(grid, mask, beams[found.channel]).power(image) for mask in masks])
    write_sacc(folder / f"{number}.fits", measured.bandpowers)
    return {"powers": np.array(powers)}


def real_rows(folder, options):
    first = real_sky(options, options.seed + 1, 0)[0]
    settings = {"fields": options.fields, "seed": options.seed, "workers": options.workers, "draws": DRAWS}
    prior = calibrate(
        first, MODEL, completeness=options.completeness, folder=folder / "prior", **settings
    ).prior
    jobs = {f"{n}.npz": partial(saved_real_sky, folder, options, n) for n in range(options.skies)}
    fits = [
        (read_sacc(folder / f"{number}.fits"), *(record["powers"] @ prior.bin_weights).T, prior)
        for number, record in enumerate(run_missing(jobs, folder, options.workers, silent, ""))
    ]
    print(f"errors scaled by {prior.error_scale:.2f}")
    yield "all_effects", [fit for fit in fits if fit[1].any()]
    if dark := [fit for fit in fits if not fit[1].any()]:
        yield "no_line", dark


def placed(data, seen, whole, prior, number, sampled):
    """Quantiles and the truth's rank, shaped (seen or whole, channel, 4); and each channel's least error."""
    likelihood = MaskedLineLikelihood(data, prior)
    names = [f"P_CII{kind}_{nu}" for kind in ("_seen", "") for nu in CHANNELS]
    truths = dict(zip(names, np.append(seen[: len(CHANNELS)], whole), strict=True))
    found = place_truths(likelihood, MODEL.cosmology, truths, np.random.default_rng(number))
    if sampled:
        samples = Analysis(Sky(), {"line": likelihood}, {}).sample(ess=2000).samples
        ranks = [np.average(samples[name] < truth, weights=samples.weights) for name, truth in truths.items()]
        print(f"  the sampler's ranks differ by {np.std(ranks - found[:, 3]):.3f} rms", flush=True)
    blocks = (data.of_fields([f"{nu}GHz"]).covariance for nu in CHANNELS)
    return found.reshape(2, len(CHANNELS), 4), [np.linalg.inv(block).sum() ** -0.5 for block in blocks]


class DrawnResiduals(MaskedLineLikelihood):
    """It draws the residuals that joined channels integrate out, which gives the same posterior."""

    _held = ()


def joined_ranks(data, seen, prior, number):
    """The truth's rank in each group of channels, joined."""
    likelihood = DrawnResiduals(data, prior, z_edges=[5, 6, 6.8, 7.2])
    truths = {
        f"P_CII_seen_{tag}": prior.shares(names) @ seen for tag, names in groups_of(likelihood.data).items()
    }
    return place_truths(likelihood, MODEL.cosmology, truths, np.random.default_rng(number))[:, 3]


def covering(ranks):
    return " / ".join(f"{100 * np.mean(abs(ranks - 0.5) <= level / 2):.1f}" for level in (0.68, 0.95))


def print_row(row, fits, sampled):
    results = [placed(*fit, number, number < sampled) for number, fit in enumerate(fits)]
    found, errors = (np.array(each) for each in zip(*results, strict=True))
    seen = np.array([fit[1][: len(CHANNELS)] for fit in fits])
    joined = np.transpose([joined_ranks(fit[0], fit[1], fit[3], n) for n, fit in enumerate(fits)])
    print(f"{row}, {seen.size // len(GROUPS)} fits at each z", flush=True)
    for z, columns, ranks in zip(
        GROUPS, np.arange(len(CHANNELS)).reshape(len(GROUPS), -1), joined, strict=True
    ):
        own, whole = found[:, 0, columns], found[:, 1, columns]
        width = (own[..., 2] - own[..., 0]) / 2
        print(
            f"  z = {z}: {covering(own[..., 3])} (whole field {covering(whole[..., 3])}; "
            f"joined {covering(ranks)}), half-width {np.median(width):.2g}, "
            f"{np.median(width / errors[:, columns]):.2f} of the measured; "
            f"offset {np.median((own[..., 1] - seen[:, columns]) / width):+.2f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", choices=[*SETS, "real"])
    for option, default in (("skies", 200), ("fields", 200), ("seed", 1), ("workers", 2), ("sampled", 0)):
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--completeness", type=float, default=0.8, help='of the "real" catalogue')
    parser.add_argument("--cleaning", choices=["polynomial", "arpls"], default="polynomial", help='if "real"')
    options = parser.parse_args()
    folder = options.folder / f"{options.rows}_{options.seed}"
    if options.rows == "real":
        folder = folder.with_name(
            f"{folder.name}_{options.cleaning}_{options.completeness:g}".replace(".", "p")
        )
    folder.mkdir(parents=True, exist_ok=True)
    rows = real_rows(folder, options) if options.rows == "real" else own_rows(options.rows, folder, options)
    with threadpool_limits(1):
        for row, fits in rows:
            print_row(row, fits, options.sampled)
