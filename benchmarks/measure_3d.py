"""3D spectra through the whole of `measure`, on SYNTHETIC cubes.

python benchmarks/measure_3d.py mocks [polynomial|pca|arpls] [--count 200] [--first 0] [--splits 2] [--gain 1]
python benchmarks/measure_3d.py concerto [FOLDER]

The first compares many small cubes from tests/line_skies.py with their true spectra. The second times the
command on two splits of a full CONCERTO field, which it makes in FOLDER unless they are there. Unix only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.stats import kstest

from faintline.calibration import measure
from faintline.cleaning import Cleaning
from faintline.io.catalogues import write_catalogue
from faintline.io.cube_writer import cube_writer
from faintline.pipeline import Injection, survey_catalogue
from faintline.simulation import Geometry, MockSky, SkyModel

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import line_skies

CLEANINGS = {
    "polynomial": Cleaning("polynomial", threads=1),
    "pca": Cleaning("pca", components=3, threads=1),
    "arpls": Cleaning(lam=1000, threads=1),
}
CONCERTO = """[cube]
data = ["a.fits", "b.fits"]
[mask]
catalogue = "survey.fits"
[power_3d]
line = "CII"
band_GHz = [260, 305]
"""


def mocks(options):
    recipe, gains = line_skies.recipe(CLEANINGS[options.name or "polynomial"]), [1] * options.splits
    gains[0] = options.gain
    rows, ptes, failed, start = defaultdict(list), defaultdict(list), 0, time.process_time()
    for seed in range(options.first, options.first + options.count):
        seen = line_skies.observe(seed, splits=options.splits, noise=options.noise, gains=gains)
        keys = {"galaxies": seen.galaxies, "weights": seen.weights, "injection": Injection(seed=seed)}
        found = measure(seen.splits, recipe, seen.interlopers, **keys).power_3d
        data, truth = found.multipoles, line_skies.expected(found.multipoles)
        for row, label in enumerate(zip(data.field1, data.field2, data.k_min, data.k_max, strict=True)):
            rows[label].append((data.value[row] / truth[row] - 1, np.sqrt(data.variance[row]) / truth[row]))
        for test in found.nulls:
            ptes[test.name].append(test.pte)
        failed += bool(data.failed_checks)
    print(f"{options.count} SYNTHETIC cubes, {recipe.cleaning}: {time.process_time() - start:.0f} CPU s")
    print(f"{'':<22}{'k [1/Mpc]':<14}{'bias':>16}{'error':>8}{'scatter/error':>15}")
    pulls = defaultdict(list)
    for (a, b, low, high), values in rows.items():
        offset, error = np.transpose(values)
        pulls[f"{a} x {b}"].append(ratio := offset.std(ddof=1) / np.sqrt(np.mean(error**2)))
        bias = f"{offset.mean():+.1%} +- {offset.std(ddof=1) / np.sqrt(offset.size):.1%}"
        print(f"{f'{a} x {b}':<22}{f'{low:g} to {high:g}':<14}{bias:>16}{error.mean():>8.1%}{ratio:>15.2f}")
    for pair, ratios in pulls.items():
        print(f"{pair}: scatter over error {np.sqrt(np.mean(np.square(ratios))):.2f} in all bins")
    for name, values in ptes.items():
        print(
            f"{name}: mean PTE {np.mean(values):.2f}, uniform with p = {kstest(values, 'uniform').pvalue:.2g}"
        )
    print(f"{failed} of {options.count} failed a null test")


def make_concerto(folder):
    """Each split has 14 kJy/sr of noise. The galaxies are those at z = 5 to 6.5 above 3e9 Msun."""
    geometry, rng = Geometry.regular(), np.random.default_rng(1)
    sky = MockSky.draw(geometry, SkyModel(), 1)
    cube, table = sky.cube(), sky.catalogue
    for name in "ab":
        with cube_writer(folder / f"{name}.fits", geometry, synthetic=True, facts=cube.facts) as write:
            for image in cube.data:
                write(image + np.float32(1.4e4) * rng.standard_normal(image.shape, np.float32))
    write_catalogue(folder / "survey.fits", survey_catalogue(sky))
    chosen = (table["redshift"] > 5) & (table["redshift"] < 6.5) & (table["Mstar"] > 3e9)
    write_catalogue(folder / "galaxies.fits", table["ra", "dec", "redshift"][chosen])


def concerto(options):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(options.name or scratch)
        if not (folder / "galaxies.fits").exists():  # in a process of its own, whose memory then goes
            subprocess.run([sys.executable, __file__, "make", str(folder)], check=True)
        for title, more in {"the cube alone": "", "with galaxies": 'galaxies = "galaxies.fits"\n'}.items():
            (folder / "measure.toml").write_text(CONCERTO + more)
            command = [sys.executable, "-m", "faintline", "measure", "measure.toml", "--force"]
            one_thread = os.environ | {"NUMBA_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            process = subprocess.Popen(command, cwd=folder, env=one_thread, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            print(f"{title}: {usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["mocks", "concerto", "make"])
    parser.add_argument("name", nargs="?")
    for flag, default in {"count": 200, "first": 0, "splits": 2, "gain": 1.0, "noise": 300.0}.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    given = parser.parse_args()
    if given.part == "make":
        make_concerto(Path(given.name))
    else:
        {"mocks": mocks, "concerto": concerto}[given.part](given)
