"""Whether injection restores what each cleaning takes from a line of a few bright galaxies. SYNTHETIC.

python benchmarks/transfer_3d.py [--count 6] [--first 100] [--noise 500 6000] [--cleanings ...]

Each mock sky has [CII], dust and noise. It is compared with itself without the dust and with no cleaning, in
the same modes, so that sample variance cancels.
"""

import argparse
import time
import warnings
from collections import defaultdict
from dataclasses import replace

import numpy as np

from faintline.calibration import Estimator3D, Recipe, measure
from faintline.cleaning import Cleaning, pca
from faintline.pipeline import Injection
from faintline.simulation import Geometry, MockSky, SkyModel

GEOMETRY = Geometry.regular((64, 64), pixel_arcsec=12, band_GHz=(215, 305))
ESTIMATOR = Estimator3D((260, 305), [0.1, 3], k_perp_edges=[0.1, 0.8, 3], k_par_edges=[0.005, 0.08, 0.31])
CLEANINGS = {
    "auto": Cleaning("auto"),
    "polynomial": Cleaning("polynomial"),
    "lam=100": Cleaning(lam=100),
}


def measured(line, added, galaxies, cleaning, seed, k_par_min=0.0):
    splits = [replace(line, data=line.data + each) for each in added]
    estimator, cleaning = replace(ESTIMATOR, k_par_min=k_par_min), replace(cleaning, source_mJy=0, threads=1)
    recipe = Recipe(GEOMETRY, cleaning, None, power_3d=estimator)
    return measure(splits, recipe, galaxies=galaxies, injection=Injection(2, seed=seed)).power_3d


def by_cell(spectra):
    cells = spectra.cells.select(spectra.cells.field1 == "map")
    return dict(
        zip(zip(cells.field2, cells.k_perp_min, cells.k_par_min, strict=True), cells.value, strict=True)
    )


def kept_by_pca(signal, rest):
    """The share of `signal` that two components leave, as a cross with it finds."""
    change = signal - pca(signal + rest) + pca(rest)
    return np.vdot(change, signal) / np.vdot(signal, signal)


def main(options):
    pairs, by_pca = defaultdict(list), []
    for seed in range(options.first, options.first + options.count):
        sky, rng = MockSky.draw(GEOMETRY, SkyModel(), seed, threads=1), np.random.default_rng(seed)
        line, dust, table = sky.cube("CII"), sky.cube("continuum").data, sky.catalogue
        listed = (table["redshift"] > 5) & (table["redshift"] < 6.5) & (table["Mstar"] > 3e8)
        galaxies = table["ra", "dec", "redshift"][listed]
        white = rng.standard_normal((2, *GEOMETRY.cube_shape), np.float32)
        for noise in options.noise:
            truths = {}
            for name in options.cleanings:
                found = measured(line, dust + noise * white, galaxies, CLEANINGS[name], seed)
                if (cut := 0.99 * found.boxes[0].summary["lowest_k_par"]) not in truths:
                    truths[cut] = by_cell(
                        measured(line, noise * white, galaxies, Cleaning("none"), seed, cut)
                    )
                for cell, value in by_cell(found).items():
                    pairs[noise, name, *cell].append((value, truths[cut][cell]))
        signal = line.data - line.data.mean(axis=(1, 2), keepdims=True)
        mock = 0.3 * np.roll(signal[::-1], GEOMETRY.shape[0] // 2, axis=1)
        by_pca.append([kept_by_pca(signal, dust), kept_by_pca(mock, dust + signal)])
    print(f"{options.count} SYNTHETIC skies, {time.process_time():.0f} CPU s. Corrected over true power:")
    print("noise  cleaning    map x     k_perp from  k_par from  skies")
    for (noise, name, field, k_perp, k_par), values in sorted(pairs.items()):
        found, true = np.transpose(values)
        ratio = found.sum() / true.sum()
        error = np.sqrt(np.sum((found - ratio * true) ** 2)) / true.sum()
        cell = f"{noise:<7g}{name:<12}{field:<10}{k_perp:<13g}{k_par:<12g}"
        print(f"{cell}{true.size:<7}{ratio:.3f} +- {error:.3f}")
    print(
        "PCA keeps {:.2f} of the sky's line, and {:.2f} of an injected one".format(*np.mean(by_pca, axis=0))
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the field is too small for a stack
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=6)
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--noise", type=float, nargs="+", default=[500.0, 6000.0], help="Jy/sr in a split")
    parser.add_argument("--cleanings", nargs="+", choices=CLEANINGS, default=list(CLEANINGS))
    main(parser.parse_args())
