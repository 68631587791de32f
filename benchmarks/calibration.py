"""The cost of a calibration's fields and of `measure`, for SYNTHETIC CONCERTO cubes with 10 kJy/sr of noise.

python benchmarks/calibration.py [field] [measure] [workers]
"""

import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from faintline.calibration import Estimator, Recipe
from faintline.calibration.fields import RANGE_FIELDS, run_field
from faintline.calibration.observing import Variant
from faintline.calibration.planning import plan_for
from faintline.calibration.runner import run_missing
from faintline.cleaning import Cleaning
from faintline.core.progress import silent
from faintline.io.catalogues import write_catalogue
from faintline.io.cube_writer import write_cube
from faintline.pipeline import survey_catalogue
from faintline.simulation import Geometry, MockSky, SkyModel

SPECTRA = Estimator([305, 287, 253, 237], k_edges=[0.05, 0.12, 0.24, 0.36, 0.5, 0.68, 0.86, 1.06, 1.3])
RECIPE, NOISE, FIELDS = Recipe(Geometry.regular(), estimator=SPECTRA), 1e4, 20
MEASURE = '[cube]\ndata = "cube.fits"\n{}\n[mask]\ncatalogue = "survey.fits"\n{}'


def field_job(recipe, number):
    plan = plan_for(recipe, SkyModel(), {}, None, NOISE)
    return partial(run_field, plan, 2, RANGE_FIELDS + number, {"main": Variant(plan.noises["main"])})


def field():
    field_job(RECIPE, 0)()  # CAMB, compilation and the tables that fields share are not timed
    for cleaning in (Cleaning("polynomial"), Cleaning(lam=1e4)):
        job, start = field_job(replace(RECIPE, cleaning=cleaning), 1), time.process_time()
        job()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"A field of 1.96 deg^2, {cleaning}: {time.process_time() - start:.1f} CPU s, {peak:.1f} GB")


def measure():
    three, uncorrected = "channels_GHz = [305, 253, 237]", "[transfer]\ninjections = 0"
    with tempfile.TemporaryDirectory() as folder:
        sky = MockSky.draw(RECIPE.geometry, SkyModel(), 1, noise_Jy_sr=NOISE)
        write_cube(Path(folder, "cube.fits"), sky.cube())
        write_catalogue(Path(folder, "survey.fits"), survey_catalogue(sky))
        del sky
        for title, keys in {
            "3 channels, for a prior": (three, uncorrected),
            "3 channels, with injections": (three, ""),
            "69 channels, for a prior": ("", uncorrected),
        }.items():
            Path(folder, "m.toml").write_text(MEASURE.format(*keys))
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            command = [sys.executable, "-m", "faintline", "measure", "m.toml", "--no-plots", "--force"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            print(f"measure, {title}: {sum(after[:2]) - sum(before[:2]):.1f} CPU s")


def workers():
    recipe, seconds = replace(RECIPE, geometry=Geometry.regular((360, 360))), {}
    field_job(recipe, 0)()
    for count in (1, 2):
        start = time.perf_counter()
        run_missing({str(n): field_job(recipe, n) for n in range(FIELDS)}, None, count, silent, "")
        seconds[count] = time.perf_counter() - start
    print(f"{FIELDS} fields of 0.25 deg^2: {seconds[1]:.0f} s on one worker, {seconds[2]:.0f} s on two")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (field, measure, workers)}
    for name in sys.argv[1:] or parts:
        parts[name]()
