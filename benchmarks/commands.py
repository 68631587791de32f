"""Wall time, CPU time and peak memory of whole commands. Unix only.

Cold means empty CAMB, numba and font caches. Arguments name the configs to run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONFIGS = Path(__file__).parents[1] / "configs"


def measure(cache, *arguments):
    """Seconds of wall and CPU time, and megabytes as Linux counts them."""
    folders = dict.fromkeys(("FAINTLINE_CACHE", "NUMBA_CACHE_DIR", "MPLCONFIGDIR"), cache)
    command = [sys.executable, "-m", "faintline", *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | folders, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{wall:5.1f} s ({cpu:4.1f}) {usage.ru_maxrss / 1024:4.0f} MB"


print(f"{'':<13}{'cold, --no-plots':<26}{'warm, --no-plots':<26}warm, with plots")
for name in sys.argv[1:] or ("planck_boss", "planck_sdss", "planck_cib"):
    with tempfile.TemporaryDirectory() as cache:
        run = (cache, "run", CONFIGS / f"{name}.toml", "--force", "--output", f"{cache}/run")
        cold, warm = measure(*run, "--no-plots"), measure(*run, "--no-plots")
        measure(cache, "plot", f"{cache}/run")
        print(f"{name:<13}{cold:<26}{warm:<26}{measure(*run)}")
