"""The line power that `measure_cube` recovers from synthetic cubes, against their noise level.

Each field is 0.12 deg^2. The truth is the power of the lines alone under the same masks, at k = 0.1 to
1/arcmin, summed over every other channel of a band. Each entry is the mean of the fields' ratios to it,
with the standard error from their scatter.

    python benchmarks/noise_transfer.py [FIELDS] [FIGURE.png]
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from faintline.cleaning import Cleaning
from faintline.pipeline import Injection, measure_cube, mock_interlopers
from faintline.plots.style import COLOURS, paper_style, save
from faintline.simulation import Clustering, Geometry, MockSky, SkyModel
from faintline.spectra import FlatGrid, Poker

GEOMETRY = Geometry.regular((256, 256))
GRID = FlatGrid(GEOMETRY.shape, GEOMETRY.pixel_arcsec, [0.1, 0.55, 1.0])
BANDS = {"281-305 GHz": range(156, 181, 2), "237-261 GHz": range(112, 137, 2)}
CHANNELS = sorted(channel for band in BANDS.values() for channel in band)
NOISE = (0, 3e3, 1e4, 3e4, 1e5)  # Jy/sr in a voxel
METHODS = {"arPLS, default": None, "arPLS, lam = 1": Cleaning(lam=1.0), "PCA": Cleaning("pca")}
MEANS = ("means kept", "means removed")


def one_field(seed):
    """Yield each case with the numbers of its row in the table."""
    sky = MockSky.draw(GEOMETRY, SkyModel(clustering=Clustering(velocities=False)), seed)
    sources, beams = mock_interlopers(sky), GEOMETRY.beam_fwhm_arcsec
    mask, cores = (partial(each, periodic=True) for each in (sources.mask, sources.cores))
    truth = {c: Poker(GRID, mask(c), beams[c]).power(sky.map(c, "lines")).sum() for c in CHANNELS}
    clean, rng = sky.cube("sky").data, np.random.default_rng(seed)

    def measured(splits, cleaning=None, amplitude=1.0):
        cleaning = cleaning or Cleaning().chosen_for(splits[0], GEOMETRY.frequencies)
        injection = Injection(4, amplitude=amplitude, seed=seed)
        options = {"mask": mask, "cores": cores, "fit_noise": len(splits) == 1, "injection": injection}
        results = measure_cube(splits, GEOMETRY, CHANNELS, GRID, cleaning, **options).channels
        numbers = []
        for band in BANDS.values():
            kept = [each for each in results if each.channel in band]
            sums = np.sum(
                [(each.raw.value.sum(), each.value.sum(), truth[each.channel]) for each in kept], axis=0
            )
            numbers += [*sums[:2] / sums[2], np.mean([each.transfer for each in kept])]
        return *numbers, results[-1].transfer.mean(), cleaning.lam or 0

    def noise(rms):
        return np.float32(rms) * rng.standard_normal(clean.shape, np.float32)

    for rms in NOISE:
        cube = clean + noise(rms)
        for means, data in zip(MEANS, (cube, cube - cube.mean(axis=(1, 2), keepdims=True)), strict=True):
            for name, cleaning in METHODS.items():
                yield (name, means, rms), measured([data], cleaning)
        if rms == 3e4:
            yield ("arPLS, default", "mock halved", rms), measured([cube], amplitude=0.5)
            yield ("arPLS, lam = 1", "mock halved", rms), measured([cube], Cleaning(lam=1.0), 0.5)
    depth = np.linspace(0.5, 1.5, 256) + 0.15 * np.sin(np.arange(256) / 5)[:, None]
    yield (
        ("arPLS, default", "uneven splits", 1e4),
        measured([clean + depth * noise(1e4 * 2**0.5) for _ in "ab"]),
    )


def plot(results, stem):
    with paper_style():
        figure = Figure((9, 5.6), layout="constrained")
        for row, (band, axes) in enumerate(
            zip(BANDS, figure.subplots(2, 3, sharex=True, sharey="row"), strict=True)
        ):
            for axis, name in zip(axes, METHODS, strict=True):
                for shift, (means, colour) in enumerate(zip(MEANS, COLOURS, strict=False)):
                    mean, error = np.transpose([results[name, means, rms] for rms in NOISE], (1, 2, 0))
                    x, style = np.arange(len(NOISE)) + 0.14 * shift - 0.07, {"ms": 4, "color": colour}
                    corrected = mean[3 * row + 1], error[3 * row + 1]
                    axis.errorbar(x, *corrected, fmt="o-", label=f"Corrected, {means}", **style)
                    axis.plot(x, mean[3 * row], "o:", mfc="w", label=f"As cleaned, {means}", **style)
                axis.axhline(1, color="0.5", lw=0.7)
                axis.set_xticks(range(len(NOISE)), [f"{rms / 1e3:g}" for rms in NOISE])
                axis.set(xlabel="Noise in a voxel [kJy/sr]") if row else axis.set_title(name, loc="left")
            axes[0].set_ylabel(f"Recovered / true, {band}")
        figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        save(figure, stem, synthetic=True)


if __name__ == "__main__":
    cases, results = defaultdict(list), {}
    for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 6):
        for case, numbers in one_field(seed):
            cases[case].append(numbers)
            print(seed, *case, *np.round(numbers, 2), file=sys.stderr)
    print(f"SYNTHETIC DATA. For {' | '.join(BANDS)}: as cleaned, corrected, transfer | the edge's, lam")
    for case, numbers in sorted(cases.items()):
        mean, error = results[case] = np.mean(numbers, 0), np.std(numbers, 0, ddof=1) / len(numbers) ** 0.5
        bands = (
            f"{mean[i]:6.2f} {mean[i + 1]:5.2f} +- {error[i + 1]:4.2f} {mean[i + 2]:5.2f} |" for i in (0, 3)
        )
        print("{:15} {:14} {:6g}".format(*case), *bands, f"{mean[6]:5.2f} {np.median(numbers, 0)[7]:g}")
    plot(results, Path(sys.argv[2] if len(sys.argv) > 2 else "chains/noise_transfer").with_suffix(""))
