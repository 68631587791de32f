"""Where the one field of Van Cuyck et al. 2023 falls among many synthetic ones, and what each costs.

The peers' time is a stated baseline of 3.5 CPU hours, not from this run: pySIDES's catalogue and cubes,
pybaselines on every spectrum, and NaMaster's coupling matrix for three masks, scaled up from smaller maps.
Finished fields are kept in FOLDER, so a second call only adds those that are missing.

    python benchmarks/paper_fields.py [FIELDS] [FOLDER] [--unclustered]
"""

import json
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from faintline.core.files import write_text
from faintline.simulation import SIDES_COSMOLOGY, Clustering, Geometry, MockSky, SkyModel
from faintline.van_cuyck import Separation
from faintline.van_cuyck.tables import PAPER_GHZ

PEERS_S = 3.5 * 3600


def one_field(seed, clustered):
    start = time.process_time()
    model = SkyModel(cosmology=SIDES_COSMOLOGY, clustering=Clustering(enabled=clustered, velocities=False))
    sky = MockSky.draw(Geometry.regular(), model, seed, threads=1)
    result = Separation().analyse(sky, PAPER_GHZ, plots=False).tables()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return result | {"cpu_s": time.process_time() - start, "peak_GB": peak / 1e9}


def rows(field):
    groups = {"masked area": field["table3"]} | field["table4"]
    return {f"{group}: {name}": cells for group, table in groups.items() for name, cells in table.items()}


if __name__ == "__main__":
    clustered = "--unclustered" not in sys.argv
    count, folder = [*(word for word in sys.argv[1:] if word[0] != "-"), None, None][:2]
    fields = []
    for seed in range(1, int(count or 24) + 1):
        path = Path(
            folder or "chains/paper_fields", f"{'clustered' if clustered else 'unclustered'}_{seed}.json"
        )
        if not path.exists():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # to have its own peak memory
                write_text(path, json.dumps(pool.submit(one_field, seed, clustered).result()))
        fields.append(json.loads(path.read_text()))
    print(
        f"SYNTHETIC DATA: {len(fields)} fields\n{'':36} GHz    paper   median   lowest  highest  fields below"
    )
    for name, cells in rows(fields[0]).items():
        for column, (nu, cell) in enumerate(zip(PAPER_GHZ, cells, strict=True)):
            if (paper := cell["paper"]) is not None:
                values = np.array([rows(field)[name][column]["value"] for field in fields])
                median, low, high = np.percentile(values, [50, 0, 100])
                verdict = "" if low <= paper <= high else "outside" if 0.5 <= paper / median <= 2 else "MISS"
                numbers = "".join(f"{number:9.3g}" for number in (paper, median, low, high))
                print(f"{name:36} {nu:g}{numbers} {np.sum(values < paper):6} {verdict}")
    seconds = np.median([field["cpu_s"] for field in fields])
    peak = max(field["peak_GB"] for field in fields)
    print(f"A field: {seconds:.0f} CPU s and {peak:.1f} GB; peers over this: {PEERS_S / seconds:.0f}")
