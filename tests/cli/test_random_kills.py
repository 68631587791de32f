"""Every command that writes is killed at random, and must lose nothing."""

import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from fitting import ROOT
from threadpoolctl import threadpool_limits

from faintline.cli import main
from faintline.core.output import writing
from faintline.io.sacc import read_sacc

pytestmark = pytest.mark.slow

KILLS = 20
FIELD = """
[cosmology]
m_nu = 0.0
[field]
size_deg = 0.11
[instrument]
band_GHz = [286, 306]
noise_Jy_sr = 1000
[sky]
z_range = [0, 6]
clustering.enabled = false
masses.log10_M_min = 8.5
"""
SPECTRA = "[cleaning]\nlam = 1000\n[spectra]\nk_edges = [0.3, 0.6, 0.9, 1.2]\n"
CONFIGS = {
    "sky.toml": FIELD,
    "fields.toml": f"fields = 20\n{FIELD}{SPECTRA}channels_GHz = [300]\n",
    "cube.toml": f'[cube]\ndata = "cube.fits"\nchannels_GHz = [300]\nnoise = "white"\n{SPECTRA}'
    "[transfer]\ninjections = 2\n",
    "sphere.toml": """[cosmology]
m_nu = 0.0
[fields]
p545 = { kind = "intensity", nu_GHz = 545, bandpass = "planck" }
qso = { kind = "galaxies", bias = 3.5, nz = { form = "tophat", z_min = 2.0, z_max = 3.2 } }
[mock]
nside = 32
cmb = false
point_sources = 10
maps.p545 = {}
catalogues.qso = { objects = 20000, area_deg2 = 10000 }
""",
}
# Each command, then what makes its later results differ from its earlier ones.
JOBS = {
    "run": ("run in/tiny_mock.toml", "--seed 2"),
    "mock": ("mock in/tiny_mock.toml", "--seed 2"),
    "mock of maps": ("mock in/sphere.toml", "--seed 2"),
    "forecast": ("forecast in/tiny_mock.toml --no-plots", "--at r_CII=0.003"),
    "sed": ("sed in/tiny_mock.toml", "--no-plots"),
    "compare": ("compare in/run --no-plots", "--seed 2"),
    "plot": ("plot in/run", "--params r_CII"),
    "simulate": ("simulate in/sky.toml --no-plots --save-cube total --save-catalogue", "--seed 2"),
    "clean": ("clean in/cube.fits --lam 100 --save-continuum", "--lam 10"),
    "measure": ("measure in/cube.toml --no-plots", "--seed 2"),
    "calibrate": ("calibrate in/fields.toml --no-plots --workers 1", "--seed 2"),
}
WORK_IN_PROGRESS = ("checkpoint", "fields")
FORK = multiprocessing.get_context("fork")


def child(arguments, step, stop, changes):
    """A command that sends itself `stop` as it makes its `step`th change to the files."""

    def count(event, details):
        writes = event == "open" and isinstance(details[1], str) and "w" in details[1]
        if writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir"):
            changes.value += 1
            if changes.value == step:
                os.kill(os.getpid(), stop)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threadpool_limits(1)  # OpenMP would wait for ever on the parent's threads, which a fork lacks
    sys.addaudithook(count)
    main(arguments)


def attempt(line, *, seconds=None, step=None, stop=signal.SIGKILL):
    """The exit status, the time taken and the number of changes made."""
    changes, began = FORK.Value("i", 0, lock=False), time.monotonic()
    process = FORK.Process(target=child, args=(line.split(), step, stop, changes))
    process.start()
    process.join(seconds)
    if process.is_alive():
        os.kill(process.pid, stop)
        process.join()
    return process.exitcode, time.monotonic() - began, changes.value


def content(path):
    """What a file holds, without the dates and addresses that differ from one writing to the next."""
    if path.suffix == ".npz":
        return {name: array.tobytes() for name, array in np.load(path).items()}
    if path.suffix == ".pdf":
        return path.read_bytes().rstrip().endswith(b"%%EOF")
    if path.suffix == ".fits" and b"SACCTYPE" in path.read_bytes():
        return read_sacc(path).value.tobytes()
    return path.read_bytes()


def results(folder, without=()):
    names = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    shown = (name for name in names if not any(part.startswith((".", *without)) for part in name.parts))
    return {name: content(folder / name) for name in shown}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("job", JOBS)
def test_random_kills_lose_nothing(job, command, record_property):
    shutil.copytree(ROOT / "tests/stored/format1", "in")
    for name, text in CONFIGS.items():
        Path("in", name).write_text(text)
    command("simulate", "in/sky.toml", "--no-plots", "--save-cube", "total", "-o", "sky")
    shutil.copy("sky/cube_total.fits", "in/cube.fits")
    earlier, change = JOBS[job]
    later, out, inputs = f"{earlier} {change} -o out", Path("out"), results(Path("in"))
    assert command(*earlier.split(), "-o", "old")[0] in (0, 3)
    usual, rng, tally = {}, np.random.default_rng(list(JOBS).index(job)), {}

    def prepare(force):
        shutil.rmtree(out, ignore_errors=True)
        if force:
            shutil.copytree("old", out)
        return f"{later} --force" if force else later

    for force in (False, True):
        status, *usual[force] = attempt(prepare(force))
    old, new = results(Path("old")), results(out)
    assert old != new

    # A random moment seldom falls among the writes, so half of the kills are aimed at one of those.
    plans = itertools.product((False, True), (False, True), (signal.SIGKILL, signal.SIGINT, signal.SIGKILL))
    for force, aimed, stop in itertools.islice(itertools.cycle(plans), KILLS):
        while True:
            seconds, steps = usual[force]
            when = {"step": rng.integers(1, steps + 1)} if aimed else {"seconds": rng.uniform(0, seconds)}
            if attempt(line := prepare(force), stop=stop, **when)[0] != status:
                break
        # The next command to write there finishes a move that was cut short, as those that read do.
        with writing(out, force=False, share="cube_lines" if job == "clean" else ""):
            pass
        if force:
            found = results(out, ("checkpoint.new", "fields.new"))
            outcome = {True: "new", False: "old"}[found == new]
            assert found in (old, new)
        else:
            found, whole = (results(out, WORK_IN_PROGRESS), new.keys())
            outcome = "new" if found else "none"
            assert found in (
                {},
                {name: new[name] for name in whole if not name.parts[0].startswith(WORK_IN_PROGRESS)},
            )
        if outcome != "new":
            assert (attempt(line)[0], results(out)) == (status, new)
        tally[outcome] = tally.get(outcome, 0) + 1
    assert results(Path("in")) == inputs
    record_property("outcomes", tally)
