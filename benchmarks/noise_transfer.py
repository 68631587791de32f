"""The line power that `measure_cube` recovers from synthetic cubes, against their noise level.

Each field is 0.12 deg^2. The truth is the power of the lines alone under the same masks, summed over the top
25 channels and over k = 0.1 to 1/arcmin. Errors are those that the measurement itself reports.

    python benchmarks/noise_transfer.py [FIELDS] [FIGURE.png]
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from faintline.cleaning import Cleaning
from faintline.pipeline import Injection, Separation, measure_cube
from faintline.plots.style import COLOURS, paper_style, save
from faintline.simulation import Geometry, Sky, SkyModel
from faintline.spectra import FlatGrid, Poker

GEOMETRY = Geometry.regular((256, 256))
GRID = FlatGrid(GEOMETRY.shape, GEOMETRY.pixel_arcsec, [0.1, 0.55, 1.0])
CHANNELS = range(156, 181)
NOISE = (0, 3e3, 1e4, 3e4, 1e5)  # Jy/sr in a voxel
METHODS = {"arPLS": Cleaning(lam=1.0), "PCA": Cleaning("pca")}
MEANS = ("means kept", "means removed")


def one_field(seed):
    """Yield each case: true, uncorrected and corrected power, the variance, two transfers, and skips."""
    sky = Sky.draw(GEOMETRY, SkyModel(), seed)
    mask = partial(Separation().interlopers(sky).mask, periodic=True)
    beams = GEOMETRY.beam_fwhm_arcsec
    truth = {c: Poker(GRID, mask(c), beams[c]).power(sky.map(c, "lines")).sum() for c in CHANNELS}
    clean, rng = sky.cube("sky").data, np.random.default_rng(seed)

    def measured(splits, cleaning, amplitude=1.0):
        injection = Injection(4, amplitude=amplitude, seed=seed)
        options = {"mask": mask, "fit_noise": len(splits) == 1, "injection": injection}
        result = measure_cube(splits, GEOMETRY, CHANNELS, GRID, cleaning, **options)
        raw = sum(channel.raw.value.sum() for channel in result.channels)
        transfers = [channel.transfer.mean() for channel in result.channels]
        data = result.bandpowers
        true = sum(truth[channel.channel] for channel in result.channels)
        inner, edge = np.mean(transfers[:-3]), transfers[-1]
        return true, raw, data.value.sum(), data.covariance.sum(), inner, edge, len(result.skipped)

    def noise(rms):
        return np.float32(rms) * rng.standard_normal(clean.shape, np.float32)

    for rms in NOISE:
        cube = clean + noise(rms)
        for means, data in zip(MEANS, (cube, cube - cube.mean(axis=(1, 2), keepdims=True)), strict=True):
            for name, cleaning in METHODS.items():
                yield (name, means, rms), measured([data], cleaning)
    cube, arpls = clean + noise(3e4), METHODS["arPLS"]
    for amplitude in (0.5, 2):
        yield ("arPLS", f"mock times {amplitude}", 3e4), measured([cube], arpls, amplitude)
    yield ("arPLS", "lam = 1e4", 3e4), measured([cube], Cleaning(lam=1e4))
    depth = (
        np.linspace(0.5, 1.5, 256, dtype=np.float32)
        + 0.15 * np.sin(np.arange(256, dtype=np.float32) / 5)[:, None]
    )
    yield (
        ("arPLS", "uneven, 2 splits", 3e4),
        measured([clean + depth * noise(3e4 * 2**0.5) for _ in "ab"], arpls),
    )


def plot(results, stem):
    with paper_style():
        figure = Figure((8, 3.4), layout="constrained")
        for axis, name in zip(figure.subplots(1, 2, sharey=True), METHODS, strict=True):
            for shift, (means, colour) in enumerate(zip(MEANS, COLOURS, strict=False)):
                raw, corrected, error = np.transpose([results[name, means, rms][:3] for rms in NOISE])
                x = np.arange(len(NOISE)) + 0.12 * shift - 0.06
                axis.errorbar(x, corrected, error, fmt="o-", ms=4, color=colour, label=f"Corrected, {means}")
                axis.plot(x, raw, "o:", ms=4, mfc="w", color=colour, label=f"As cleaned, {means}")
            axis.axhline(1, color="0.5", lw=0.7)
            axis.set_xticks(range(len(NOISE)), [f"{rms / 1e3:g}" for rms in NOISE])
            axis.set(xlabel="Noise in a voxel [kJy/sr]")
            axis.set_title(str(METHODS[name]), loc="left")
        figure.axes[0].set_ylabel("Recovered / true line power")
        figure.legend(*axis.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        save(figure, stem, synthetic=True)


if __name__ == "__main__":
    cases, results = defaultdict(list), {}
    for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 8):
        for case, numbers in one_field(seed):
            cases[case].append(numbers)
            print(seed, *case, *np.round(numbers, 3), file=sys.stderr)
    print(
        "SYNTHETIC DATA\nmethod case               noise  as cleaned  corrected       transfer  at edge  left out"
    )
    for (name, case, rms), numbers in sorted(cases.items()):
        truth, raw, corrected, variance, inner, edge, skipped = np.sum(numbers, axis=0)
        row = raw / truth, corrected / truth, variance**0.5 / truth, inner / len(numbers), edge / len(numbers)
        results[name, case, rms] = row
        print(
            "{:6} {:16} {:7g} {:11.3f} {:6.3f} +- {:.3f} {:9.2f} {:9.2f}".format(name, case, rms, *row),
            f"{skipped:9.0f}",
        )
    plot(results, Path(sys.argv[2] if len(sys.argv) > 2 else "chains/noise_transfer").with_suffix(""))
