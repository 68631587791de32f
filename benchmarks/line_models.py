"""Theory against SYNTHETIC skies that follow the same line model, and the coverage of fits with that model.

    python benchmarks/line_models.py FOLDER means [--skies 30] [--seed 1] [--workers 1]
    python benchmarks/line_models.py FOLDER cubes [--skies 500] [--seed 1] [--workers 1] [--sampled 0]

"means" has SIDES's [CII] in thin slices of large fields. "cubes" are small, and each has its own drawn
normalisation; one is fitted with a prior from nine tenths of them, which leave it out. FOLDER keeps them.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from faintline import Analysis, Band, Gaussian, Intensity, LineModel, Uniform
from faintline.calibration import Estimator, Recipe
from faintline.calibration.ensemble import Ensemble
from faintline.calibration.fields import run_field
from faintline.calibration.fitting import fit_prior
from faintline.calibration.observing import Variant
from faintline.calibration.planning import plan_for
from faintline.calibration.predicted import predicted_powers, with_theory
from faintline.calibration.runner import run_missing
from faintline.cleaning import Cleaning
from faintline.core.progress import silent
from faintline.likelihoods import MaskedLineLikelihood
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline import Effects
from faintline.simulation import Clustering, Geometry, MockSky, SkyModel
from faintline.spectra import ELL_PER_K
from faintline.theory import Sky
from faintline.theory.observables.channels import channel_band

CII = LineModel("delooze14", star_formation="sides", scatter=0.2)
NO_DUST = {"log10_L0": -30.0}

# The centres of the first and last channels and their width, in GHz; the pixels of 20 arcsec on a side; and a
# factor on the number of skies, since fewer galaxies hold the light of a distant one.
SLICES = {
    "1": ((905, 995), 5, 360, 1),
    "3": ((456, 494), 2, 252, 1),
    "5.3": ((290, 312), 1, 252, 2),
    "6.5": ((246, 262), 1, 252, 10),
}
K_EDGES = (0.04, 0.1, 0.25)  # 1/arcmin; on smaller scales the density field's cells smooth the clustering
MEANS = ("intensity", "shot noise", *(f"clustering to k = {k:g}" for k in K_EDGES[1:]))

CHANNELS = [300, 299, 298, 272, 271, 270]
NOISES = {"1_kJy": 1e3, "10_kJy": 1e4}
NORM, FOLDS = Uniform(-0.5, 0.5), 10
WIDE_NORM = np.linspace(-1.5, 1.5, 601)
DRAWS = {
    "lines.CII.log10_norm": NORM,
    "co.log10_norm": Gaussian(0.54, 0.15),
    "widths.fwhm_km_s": Uniform(200, 400),
}
FITS = {"apart": None, "joined": [5, 5.7, 6.2]}


def slice_geometry(name):
    band, width, side, _ = SLICES[name]
    return Geometry.regular((side, side), pixel_arcsec=20, band_GHz=band, channel_GHz=width)


def modes_in_bins(geometry):
    """Each mode's k in 1/arcmin, and which of them each bin holds."""
    along = np.fft.fftfreq(geometry.shape[0], geometry.pixel_arcsec / 60)
    k = np.hypot(along[:, None], along)
    return k, [(k >= low) & (k < high) for low, high in pairwise(K_EDGES)]


def slice_means(name, seed, number):
    """`MEANS` over the channels of one sky, with its lensing and without."""
    geometry = slice_geometry(name)
    low, high = geometry.channel_edges
    z_range = tuple(LINES_GHZ["CII"] / np.array([high[-1], low[0]]) - 1)
    model = SkyModel(z_range=z_range, clustering=Clustering(velocities=False), lines={"CII": CII})
    sky = MockSky.draw(geometry, model, (seed, number, 7), threads=1)
    mu, bins = np.asarray(sky.catalogue["mu"]), modes_in_bins(geometry)[1]
    found = np.zeros((2, len(MEANS)))
    for channel in range(low.size):
        rows, lensed = sky.sources(channel, "CII")
        for sums, flux in zip(found, (lensed, lensed / mu[rows]), strict=True):
            image = np.bincount(sky.pixel[rows], flux, np.prod(geometry.shape)).reshape(geometry.shape)
            power, shot = np.abs(np.fft.fft2(image)) ** 2, flux @ flux
            sums += [flux.sum(), shot, *(power[modes].mean() - shot for modes in bins)]
    return {"means": found / geometry.area_sr / low.size}


def slice_theory(name):
    """The same, from the line model. Mock galaxies have no widths and no velocities."""
    geometry = slice_geometry(name)
    nu, width = geometry.frequencies, SLICES[name][1]
    fields = {f"{each:g}": Intensity(Band.top_hat(each, width)) for each in nu}
    sky, pairs = Sky(fields, lines={"CII": replace(CII, widths=False)}), [(each, each) for each in fields]
    nodes = np.geomspace(*np.take(K_EDGES, [0, -1]), 12)
    spectra = partial(sky.spectra, pairs, ELL_PER_K * nodes, limber=False, rsd=False, **NO_DUST)
    clustering = spectra(line_shot_noise=False).mean(axis=0)
    shot = spectra().mean(axis=0) - clustering
    k, bins = modes_in_bins(geometry)
    in_bins = [
        np.exp(np.interp(np.log(k[modes]), np.log(nodes), np.log(clustering))).mean() for modes in bins
    ]
    return np.array([sky.intensity("CII", LINES_GHZ["CII"] / nu - 1).mean(), shot.mean(), *in_bins])


def mean_ratios(name, skies, seed, folder=None, workers=1):
    """The mocks' `MEANS` over the theory's, and their errors; each shaped (lensed or not, mean)."""
    jobs = {f"z{name}_{n}.npz": partial(slice_means, name, seed, n) for n in range(skies)}
    ratios = np.array([each["means"] for each in run_missing(jobs, folder, workers, silent, "")])
    ratios /= slice_theory(name)
    return ratios.mean(axis=0), ratios.std(axis=0, ddof=1) / np.sqrt(skies)


def print_means(folder, options):
    for name in SLICES:
        skies = options.skies * SLICES[name][3]
        means, errors = mean_ratios(name, skies, options.seed, folder, options.workers)
        print(f"z = {name}, {skies} fields of {slice_geometry(name).area_deg2:.3g} deg^2, over theory")
        for label, (lensed, plain), error in zip(MEANS, means.T, errors.T, strict=True):
            print(
                f"  {label}: {plain:.3f} +- {error[1]:.3f}; lensed {lensed:.3f} +- {error[0]:.3f}", flush=True
            )


def cube_plan(seed):
    spectra = Estimator(CHANNELS, k_edges=[0.12, 0.3, 0.5, 0.75, 1.0, 1.3])
    geometry = Geometry.regular((180, 180), band_GHz=(262, 305))
    recipe = Recipe(geometry, Cleaning("polynomial"), estimator=spectra, effects=Effects((0.15, 0.7, 0.15)))
    model = SkyModel(z_range=(0, 6.4), clustering=Clustering(velocities=False), lines={"CII": CII})
    return plan_for(recipe, model, DRAWS, 1.0, 0.0, variants=NOISES, seed=seed)


def norm_analysis(data, prior, z_edges):
    sky = Sky(lines={"CII": replace(CII, log10_norm="a_CII")})
    return Analysis(sky, {"cube": MaskedLineLikelihood(data, prior, z_edges=z_edges)}, {"a_CII": NORM})


def channel_theory(plan, records):
    """Each channel's spectrum at the multipoles of the cubes' windows, by frequency, for log10_norm = 0."""
    fields = {str(nu): Intensity(channel_band(nu, 1, plan.recipe.effects.response)) for nu in CHANNELS}
    pairs = [(name, name) for name in fields]
    spectra = Sky(fields, lines={"CII": CII}).spectra(pairs, records[0]["1_kJy.ell"], limber=False, **NO_DUST)
    return dict(zip(CHANNELS, spectra, strict=True))


def norm_density(data, prior, z_edges, theory):
    """The likelihood at each of `WIDE_NORM`. The line's spectra go as the square of its amplitude."""
    likelihood = MaskedLineLikelihood(data, prior, z_edges=z_edges, line_model=True)
    rows = likelihood.channel_rows
    powers = np.sum(rows.windows.weights.toarray() * [theory[band.nu_GHz] for band in rows.bands], axis=1)
    models = rows.line(powers[:, None] * 100**WIDE_NORM) + rows.residual
    log_density = likelihood.log_stretch(models) - likelihood.chi2(models) / 2
    return np.exp(log_density - log_density.max())


def placed(density, truth, low, high):
    """With a flat prior from `low` to `high`: the truth's rank, and the 16, 50 and 84% points."""
    inside = (WIDE_NORM[1:] > low + 1e-9) & (WIDE_NORM[1:] < high + 1e-9)
    below = np.append(0, np.cumsum((density[1:] + density[:-1]) * inside))
    below /= below[-1]
    return np.interp(truth, WIDE_NORM, below), *np.interp([0.16, 0.5, 0.84], below, WIDE_NORM)


def covering(ranks):
    """The share in the central 68% and 95%, each with its distance from that in binomial sigmas."""
    shares = {level: np.mean(abs(ranks - 0.5) <= level / 2) for level in (0.68, 0.95)}
    return " / ".join(
        f"{100 * share:.1f} ({(share - p) / np.sqrt(p * (1 - p) / ranks.size):+.1f} sigma)"
        for p, share in shares.items()
    )


def unseen_cubes(plan, records, noise, own_mean=False):
    """Each cube's spectra and normalisation, with a prior that leaves it out."""
    for fold in range(FOLDS):
        others = Ensemble(plan, [each for n, each in enumerate(records) if n % FOLDS != fold], noise)
        prior = with_theory(fit_prior(others), None if own_mean else predicted_powers(others))
        unseen = Ensemble(plan, records[fold::FOLDS], noise)
        yield from (
            (data, prior, norm) for data, norm in zip(unseen.bandpowers(), unseen["draws"][:, 0], strict=True)
        )


def cube_records(plan, skies, folder=None, workers=1):
    variants = {noise: Variant(plan.noises[noise]) for noise in NOISES}
    jobs = {f"{n}.npz": partial(run_field, plan, 5, n, variants, to_fit=True) for n in range(skies)}
    return run_missing(jobs, folder, workers, silent, "")


def print_cubes(folder, options):
    plan = cube_plan(options.seed)
    records = cube_records(plan, options.skies, folder, options.workers)
    theory = channel_theory(plan, records)
    for noise in NOISES:
        cubes = list(unseen_cubes(plan, records, noise, options.own_mean))
        truths = np.array([norm for _, _, norm in cubes])
        for name, z_edges in FITS.items():
            densities = [norm_density(data, prior, z_edges, theory) for data, prior, _ in cubes]
            print(f"{noise}, channels {name}, {len(cubes)} cubes")
            for ends in (NORM.min, NORM.max), WIDE_NORM[[0, -1]]:
                ranks, low, median, high = np.transpose(
                    [placed(*each, *ends) for each in zip(densities, truths, strict=True)]
                )
                print(
                    f"  prior to +-{ends[1]:g}: {covering(ranks)}, mean rank {ranks.mean():.3f}, half-width "
                    f"{np.median(high - low) / 2:.3f} dex, offset {np.median(median - truths):+.3f}",
                    flush=True,
                )
            for (data, prior, truth), density in zip(cubes[: options.sampled], densities, strict=False):
                samples = norm_analysis(data, prior, z_edges).sample(ess=2000).samples
                sampled = np.average(samples["a_CII"] < truth, weights=samples.weights)
                gridded = placed(density, truth, NORM.min, NORM.max)[0]
                print(f"  the sampler's rank is {sampled:.3f}, and the grid's {gridded:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("check", choices=["means", "cubes"])
    for option, default in (("skies", 0), ("seed", 1), ("workers", 1), ("sampled", 0)):
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--own-mean", action="store_true", help="for priors that hold no theory")
    options = parser.parse_args()
    options.skies = options.skies or {"means": 30, "cubes": 500}[options.check]
    folder = options.folder / f"{options.check}_{options.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        (print_means if options.check == "means" else print_cubes)(folder, options)
