"""Where the CPU time of `faintline run` goes, with empty CAMB and numba caches and then with full ones.

Arguments name the configs to run. Each stage is counted without the others that it calls.
"""

import importlib._bootstrap as bootstrap
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

CONFIGS = Path(__file__).parents[1] / "configs"
STAGES = ("imports", "CAMB", "numba", "set-up", "sampling", "plots", "rest")
TIMED = {
    "faintline.physics.cosmology": ("CAMB", "_cached"),
    "numba.core.dispatcher": ("numba", "Dispatcher.compile"),
    "faintline.config.fit": ("set-up", "FitConfig.build"),
    "faintline.analysis.run": ("sampling", "run_chain"),
    "faintline.workflows.run": ("plots", "_draw"),
}
spent, stack = Counter(), ["rest"]


def charge():
    spent[stack[-1]] += time.process_time() - spent.total()


def timed(stage, function):
    def call(*arguments, **keywords):
        charge()
        # What CAMB and numba import as they work is theirs.
        stack.append(stack[-1] if stack[-1] in ("CAMB", "numba") else stage)
        try:
            return function(*arguments, **keywords)
        finally:
            charge()
            stack.pop()

    return call


def load_and_time(name, *more, load=bootstrap._find_and_load):
    owner = module = load(name, *more)
    if name in TIMED:
        stage, path = TIMED.pop(name)
        *parents, last = path.split(".")
        for parent in parents:
            owner = getattr(owner, parent)
        setattr(owner, last, timed(stage, getattr(owner, last)))
    return module


def run_here(config, folder):
    bootstrap._find_and_load = timed("imports", load_and_time)
    from faintline.cli import main

    try:
        main(["run", config, "--force", "--output", folder])
    finally:
        charge()
        print("".join(f"{seconds:9.2f}" for seconds in [*(spent[stage] for stage in STAGES), spent.total()]))


if sys.argv[1:2] == ["--here"]:
    run_here(*sys.argv[2:])
print(f"{'':<20}" + "".join(f"{stage:>9}" for stage in (*STAGES, "all")))
for name in sys.argv[1:] or ("planck_boss", "planck_sdss"):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, "--here", CONFIGS / f"{name}.toml", f"{cache}/run"]
        env = os.environ | dict.fromkeys(("FAINTLINE_CACHE", "NUMBA_CACHE_DIR"), cache)
        for title in ("first", "second"):
            output = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
            print(f"{f'{name}, {title}':<20}{output.splitlines()[-1]}", flush=True)
