"""3D spectra through the whole of `measure`, on SYNTHETIC cubes.

python benchmarks/measure_3d.py mocks [polynomial|arpls|two_lines] [--count 200] [--first 1000]
                                      [--splits 2] [--noise 300] [--gain 1] [--line 1]
python benchmarks/measure_3d.py concerto [FOLDER]

The first compares many small cubes from tests/line_skies.py with their true spectra. `--gain` is that of the
first split, and `--line 0` leaves the line out. The second times the command on two splits of a full CONCERTO
field, which it makes in FOLDER unless they are there. Unix only.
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

CLEANINGS = {"polynomial": Cleaning("polynomial", threads=1), "arpls": Cleaning(lam=1000, threads=1)}
CONCERTO = """[cube]
data = ["a.fits", "b.fits"]
[mask]
catalogue = "survey.fits"
[power_3d]
line = "CII"
band_GHz = [260, 305]
galaxies = "galaxies.fits"
"""
# The main thread waits while the others work, so its own time is the part that more cores cannot shorten.
TIMED = """import atexit, runpy, time
atexit.register(lambda: print(time.thread_time()))
runpy.run_module("faintline", run_name="__main__")
"""


def one_mock(options, seed):
    """Its spectra, and the true value of each row if the line is there."""
    injection = Injection(seed=seed)
    if options.name == "two_lines":
        found = measure(*line_skies.observe_two_lines(seed, options.noise), injection=injection).power_3d
        return found, line_skies.expected(found.multipoles, line_skies.true_power_of_lines)
    gains = [options.gain] + [1] * (options.splits - 1)
    seen = line_skies.observe(
        seed, splits=options.splits, noise=options.noise, gains=gains, line=options.line
    )
    recipe = line_skies.recipe(CLEANINGS[options.name or "polynomial"])
    keys = {"galaxies": seen.galaxies, "weights": seen.weights, "injection": injection}
    found = measure(seen.splits, recipe, seen.interlopers, **keys).power_3d
    return found, line_skies.expected(found.multipoles)


def amplitude(data, truth):
    """The multiple of `truth` that fits `data` best, and its error."""
    weights = np.linalg.solve(data.matrix, truth)
    return weights @ data.value / (weights @ truth), (weights @ truth) ** -0.5


def mocks(options):
    rows, ptes, failed = defaultdict(list), defaultdict(list), 0
    for seed in range(options.first, options.first + options.count):
        found, truth = one_mock(options, seed)
        data = found.multipoles
        for a, b in dict.fromkeys(zip(data.field1, data.field2, strict=True)):
            own = (data.field1 == a) & (data.field2 == b)
            for row in np.flatnonzero(own):
                ratio = np.array([data.value[row], np.sqrt(data.variance[row])]) / truth[row]
                rows[f"{a} x {b}", f"{data.k_min[row]:g} to {data.k_max[row]:g}"].append(ratio)
            rows[f"{a} x {b}", "one amplitude"].append(amplitude(data.select(own), truth[own]))
        for test in found.nulls:
            ptes[test.name].append(test.pte)
        failed += bool(data.failed_checks)
    print(f"{options.count} SYNTHETIC cubes in {time.process_time():.0f} CPU s")
    print(
        f"{'':<22}{'k [1/Mpc]':<14}{'measured/true':>17}{'error':>8}{'scatter/error':>15}{'over 3 sigma':>14}"
    )
    for (pair, k), values in rows.items():
        ratio, error = np.transpose(values)
        mean = f"{ratio.mean():.3f} +- {ratio.std(ddof=1) / np.sqrt(ratio.size):.3f}"
        scatter, detected = ratio.std(ddof=1) / np.sqrt(np.mean(error**2)), np.sum(ratio > 3 * error)
        print(f"{pair:<22}{k:<14}{mean:>17}{error.mean():>8.3f}{scatter:>15.2f}{detected:>14}")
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
        (folder / "measure.toml").write_text(CONCERTO)
        command = [sys.executable, "-c", TIMED, "measure", "measure.toml", "--force"]
        threads = os.environ | {"NUMBA_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}  # idle BLAS spins
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=threads, stdout=subprocess.PIPE, text=True)
        *printed, serial = process.stdout.readlines()
        _, status, usage = os.wait4(process.pid, 0)
        wall, total, serial = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, float(serial)
        assert status == 0
        print("".join(printed))
        print(f"{wall:.0f} s of wall time, and {usage.ru_maxrss * 1024 / 1e9:.1f} GB")
        print(f"{total:.0f} CPU s, of which {total - serial:.0f} are in threads")
        print(f"That is {(total + serial) / 2:.0f} s on two free cores")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["mocks", "concerto", "make"])
    parser.add_argument("name", nargs="?")
    defaults = {"count": 200, "first": 1000, "splits": 2, "noise": 300.0, "gain": 1.0, "line": 1.0}
    for flag, default in defaults.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    given = parser.parse_args()
    if given.part == "make":
        make_concerto(Path(given.name))
    else:
        {"mocks": mocks, "concerto": concerto}[given.part](given)
