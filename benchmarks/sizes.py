"""CPU time of every command and function on fits of three sizes, with synthetic data. Unix only.

Narrow channels are crossed with two galaxy samples in 12 bins. Each 6 channels share a free gain.
The largest size takes about five minutes; give others as numbers of channels.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import faintline

TRACERS = {"near": 0.55, "far": 3.0}
TAIL = """[likelihoods.cross]
kind = "bandpowers"
data = "blank.csv"
[parameters]
T_d = { min = 10, max = 60, start = 25 }
delta = { min = 0, max = 7 }
log10_L0 = { min = -9, max = -5 }
A_tSZ = { min = 0, max = 3 }
r_CII = { min = -0.03, max = 0.03, start = 0.004 }
r_CO = { min = -3e-5, max = 3e-5 }
share_CII_near = 0
share_CII_far = 0
share_CO_near = 0
share_CO_far = 0
"""
COMMANDS = {
    "mock": "mock blank.toml --output .",
    "run --no-plots": "run blank_mock.toml --output run --no-plots",
    "plot": "plot run",
    "compare": "compare run --output compared",
    "forecast": "forecast blank_mock.toml --output forecast",
    "sed": "sed blank_mock.toml --output sed",
}


def write_inputs(folder, channels):
    """A config whose data have errors of 20% of the model, for `mock` to draw from."""
    width = 120 / channels
    fields = [
        f'c{i} = {{ kind = "intensity", nu_GHz = {420 + width * (i + 0.5)}, '
        f'bandpass = {{ width_GHz = {width} }}, calibration = "gain_{i // 6}" }}'
        for i in range(channels)
    ] + [
        f'{name} = {{ kind = "galaxies", bias = 2, '
        f'nz = {{ form = "gaussian", z_mean = {z}, z_sigma = {z / 7} }} }}'
        for name, z in TRACERS.items()
    ]
    gains = [f"gain_{i} = {{ mean = 1, sigma = 0.05 }}" for i in range((channels + 5) // 6)]
    (folder / "blank.toml").write_text("\n".join(["[fields]", *fields, TAIL, *gains]))
    rows = [
        f"c{i},{name},{ell},{ell + 99}"
        for i in range(channels)
        for name in TRACERS
        for ell in range(100, 1300, 100)
    ]

    def write_data(errors):
        lines = (f"{row},0,{error}" for row, error in zip(rows, errors, strict=True))
        (folder / "blank.csv").write_text("\n".join(["field1,field2,ell_min,ell_max,value,sigma", *lines]))

    write_data(np.ones(len(rows)))
    write_data(0.2 * np.abs(faintline.load(folder / "blank.toml").predict()["cross"]))


def command_seconds(folder, line):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "faintline", *line.split()]
    subprocess.run(
        command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, capture_output=True, check=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def timed(function):
    start = time.process_time()
    return function(), time.process_time() - start


def function_seconds(config):
    analysis, seconds = timed(lambda: faintline.load(config))
    print(f"  {analysis.likelihoods['cross'].data.value.size} rows, {len(analysis.names)} parameters")
    points = analysis.prior_transform(np.random.default_rng(0).random((1000, len(analysis.names))))
    analysis.log_prob(points[:2])
    calls = {
        "log_prob, 1000 points": lambda: analysis.log_prob(points),
        "derived, 1000 points": lambda: analysis.derived(points),
        "components": analysis.components,
        "predict, at another fixed value": lambda: analysis.predict(beta=1.5),
    }
    return {"load": seconds} | {name: timed(call)[1] for name, call in calls.items()}


for channels in map(int, sys.argv[1:] or (2, 20, 200)):
    print(f"{channels} channels")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        write_inputs(Path(scratch), channels)
        for name, line in COMMANDS.items():
            print(f"  faintline {name:<24}{command_seconds(scratch, line):8.1f} s", flush=True)
        for name, seconds in function_seconds(Path(scratch, "blank_mock.toml")).items():
            print(f"  {name:<34}{seconds:8.3f} s", flush=True)
