"""Time and memory of a mock field, beside pySIDES's, and how they grow with the area.

pySIDES cannot be installed from a package index, so its figures are a stated baseline and are not from this
run: 129 s and 7.4 GB for the catalogue of 1.96 deg^2, and 8 minutes for the cubes (scaled up from a sixteenth
of the area), on one core of an AMD EPYC. Its catalogue starts from a finished N-body light cone.

    python benchmarks/simulation.py [AREA_DEG2 ...]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from faintline.simulation import SIDES_COSMOLOGY, Geometry, MockSky, SkyModel
from faintline.simulation.memory import memory_needed

PAPER_DEG2 = 1.96
PYSIDES_CATALOGUE_S, PYSIDES_CUBES_S = 129, 480
MODEL = SkyModel(cosmology=SIDES_COSMOLOGY)


def one_field(area_deg2, threads, clock):
    """Seconds for the catalogue and for all channels of the six cubes, and the peak and predicted GB."""
    side = round(720 * area_deg2**0.5) + 1
    geometry = Geometry.regular((side, side))
    start = clock()
    sky = MockSky.draw(geometry, MODEL, 1, threads=threads)
    middle = clock()
    for _ in sky.maps():
        pass
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return middle - start, clock() - middle, peak / 1e9, memory_needed(geometry, MODEL, threads=threads) / 1e9


def in_new_process(area_deg2, threads=1, clock=time.process_time):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(one_field, area_deg2, threads, clock).result()


if __name__ == "__main__":
    in_new_process(0.001)  # fills the caches of CAMB and numba
    print("deg^2  catalogue [CPU s]  cubes [CPU s]  peak [GB]  predicted [GB]")
    for area in map(float, sys.argv[1:] or (0.196, PAPER_DEG2, 1.5, 15)):
        catalogue, cubes, peak, predicted = in_new_process(area)
        print(f"{area:5g} {catalogue:18.1f} {cubes:14.1f} {peak:10.2f} {predicted:15.2f}")
        if area == PAPER_DEG2:
            ratios = PYSIDES_CATALOGUE_S / catalogue, PYSIDES_CUBES_S / cubes
            print("      pySIDES's stated baseline over this: catalogue {:.0f}, cubes {:.0f}".format(*ratios))
    for threads in (1, 2):
        catalogue, cubes, peak, _ = in_new_process(PAPER_DEG2, threads, time.perf_counter)
        print(f"{threads} thread(s): {catalogue:.1f} + {cubes:.1f} s of wall time, {peak:.2f} GB")
