"""Wall time and peak memory of whole commands. Cold means empty CAMB, numba and font caches. Unix only."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONFIGS = Path(__file__).parents[1] / "configs"


def measure(cache, *arguments):
    """Seconds, and megabytes as Linux counts them."""
    folders = dict.fromkeys(("FAINTLINE_CACHE", "NUMBA_CACHE_DIR", "MPLCONFIGDIR"), cache)
    command = [sys.executable, "-m", "faintline", *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | folders, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return f"{time.perf_counter() - start:5.1f} s {usage.ru_maxrss / 1024:4.0f} MB"


print(f"{'':<13}{'cold, --no-plots':<20}{'warm, --no-plots':<20}warm, with plots")
for name in ("planck_boss", "planck_sdss", "planck_cib"):
    with tempfile.TemporaryDirectory() as cache:
        run = (cache, "run", CONFIGS / f"{name}.toml", "--force", "--output", f"{cache}/run")
        cold, warm = measure(*run, "--no-plots"), measure(*run, "--no-plots")
        measure(cache, "plot", f"{cache}/run")
        print(f"{name:<13}{cold:<20}{warm:<20}{measure(*run)}")
