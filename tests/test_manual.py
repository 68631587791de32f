"""The manual's examples run, and files in each released format still open."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, ROOT

import faintline
from faintline.io.priors import read_prior


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.fixture
def in_a_clone(command):
    shutil.copytree(CONFIGS, "configs")


def test_python_page(in_a_clone):
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
        assert names["result"].converged
    assert (names["curve"].shape, names["spectra"].shape) == ((1, 20), (200, 1, 20))
    assert names["models"].shape == (200, names["model"].size)
    # The curve at the pivot is the chain's own I_CII. A quantile of 200 draws is good to 0.11 sd.
    interval = json.loads(Path("chains/from_python/summary.json").read_text())["parameters"]["I_CII"]
    assert (names["low"][1], names["high"][1]) == pytest.approx(
        [interval["intervals"]["68"][end] for end in ("lower", "upper")], abs=0.35 * interval["sd"]
    )
    assert Path("triangle.pdf").read_bytes().startswith(b"%PDF")
    for figure in (names["triangle"], *names["figures"], names["overlay"]):
        assert "SYNTHETIC DATA" in [text.get_text() for text in figure.texts]


def test_own_models_page(in_a_clone):
    names = {}
    exec("\n".join(blocks("docs/own-models.md", "python")), names)
    assert names["result"].converged
    assert names["result"].samples.mean("I_CII") < 3.9e3  # 4.0e3 without the limit


def test_example_script_recovers_its_truth():
    names = runpy.run_path(str(ROOT / "examples" / "fit_in_python.py"))
    samples = names["result"].samples
    for name, truth in names["truth"].items():
        assert samples.mean(name) == pytest.approx(truth, abs=3 * samples.std(name))


@pytest.mark.slow
def test_commands_of_the_outputs_page(command, in_a_clone):
    for name in ("planck_sdss", "planck_boss", "planck_boss_template"):
        command("run", f"configs/{name}.toml", "--no-plots")
    for line in "".join(blocks("docs/outputs.md", "bash")).splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    summary = json.loads(Path("chains/planck_sdss_mock/summary.json").read_text())
    assert abs(summary["parameters"]["I_CII"]["mean"]) < 3 * summary["parameters"]["I_CII"]["sd"]


def test_config_page(command):
    Path("fit.toml").write_text(*blocks("docs/config.md", "toml"))
    Path("hfi_545.csv").write_text("nu_GHz,transmission\n450,0\n480,0.7\n620,1\n650,0\n")
    Path("lrg_nz.csv").write_text("z_min,z_max,count\n0.4,0.55,300\n0.55,0.7,200\n")
    Path("tomography.csv").write_text("field,z_min,z_max,value,sigma\np545,2,3,0.3,0.02\np353,2,3,0.1,0.01\n")
    rows = ["p545,qso,50,1", "p545,qso,300,0.1", "lrg,p353,300,0.01", "y,qso,300,1e-13", "p545,p545,300,1e4"]
    Path("bandpowers.csv").write_text("\n".join(["field1,field2,ell,value", *rows]))
    np.savetxt("cov.txt", np.diag(np.square([0.1, 0.01, 0.001, 1e-13, 1e3])))
    assert faintline.load("fit.toml").predict()["cross"].shape == (4,)
    assert command("mock", "fit.toml")[0] == 0
    assert command("run", "chains/fit/fit_mock.toml", "--no-plots")[0] == 0


def test_a_run_in_format_1_is_drawn_and_resumed(command):
    shutil.copytree(ROOT / "tests" / "stored" / "format1", "old")
    assert command("plot", "old/run")[0] == 0
    with np.load("old/run/checkpoint.npz") as checkpoint:
        before = checkpoint["positions"]
    config = Path("old/tiny_mock.toml")
    config.write_text(config.read_text().replace("max_steps = 64", "max_steps = 80"))
    assert command("run", config, "--output", "old/run", "--no-plots")[0] == 3
    with np.load("old/run/checkpoint.npz") as checkpoint:
        assert np.array_equal(checkpoint["positions"][:-16], before)


def test_a_prior_in_format_1_is_read():
    prior = read_prior(ROOT / "tests" / "stored" / "format1" / "prior.toml")
    interlopers = prior.spectra[3].distributions["interlopers"]
    assert (prior.n_fields, prior.spectra[3].tag, len(prior.spectra)) == (54, "237", 7)
    assert interlopers.value(np.zeros(1)) == pytest.approx(0.015, rel=0.1)  # its fields' median
