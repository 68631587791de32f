"""Wall time of calibration fields on one and on two workers, and the memory against the number of fields."""

import resource
import tempfile
import time
from functools import partial
from pathlib import Path

from faintline.calibration.fields import Variant, run_field
from faintline.calibration.runner import run_missing
from faintline.config.calibration import CalibrationConfig
from faintline.config.schema import read_config

CONFIG, FIELDS = Path(__file__).parents[1] / "configs" / "concerto_validation.toml", 20


def seconds(plan, workers, report):
    with tempfile.TemporaryDirectory() as folder:
        variants = {"main": Variant(plan.instruments["main"])}
        jobs = {f"{n}.npz": partial(run_field, plan, 2, n, variants) for n in range(FIELDS)}
        start = time.perf_counter()
        run_missing(jobs, Path(folder), workers, report, "Fields")
        return time.perf_counter() - start


if __name__ == "__main__":
    plan, peaks = read_config(CONFIG, CalibrationConfig).plan(CONFIG.parent), []
    run_field(plan, 2, 0, {"main": Variant(plan.instruments["main"])})  # CAMB and compilation are not timed
    one = seconds(plan, 1, lambda *_: peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))
    two = seconds(plan, 2, lambda *_: None)
    print(
        f"{FIELDS} fields of 0.25 deg^2: {one:.0f} s on one worker, {two:.0f} s on two, {one / two:.2f} times"
    )
    print("Peak MB after " + ", ".join(f"{n} fields: {peaks[n]:.0f}" for n in (2, 5, 10, FIELDS)))
