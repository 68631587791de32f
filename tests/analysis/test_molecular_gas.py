"""The joint fit of COPSS II, mmIME and COLDz, and the manual's page on it."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, ROOT
from test_manual import blocks

import faintline
from faintline.analysis.predictive import predictive_checks
from faintline.plots.fit import fit_page

PAGE = "docs/luminosity_functions.md"


def test_the_shipped_fit_is_the_manuals(command, monkeypatch):
    monkeypatch.delenv("FAINTLINE_DATA", raising=False)
    assert command("run", CONFIGS / "molecular_gas.toml", "--no-plots")[0] == 0
    result = faintline.load_run("chains/molecular_gas")
    assert result.converged
    assert not result.analysis.synthetic
    assert result.summary["parameters"]["rho_H2"]["median"] == pytest.approx(8.9e7, rel=0.03)  # sampling
    assert (result.summary["chi2"], result.summary["dof"]) == (pytest.approx(29.5, abs=0.1), 16)


def test_the_shipped_ranges_are_the_published_ones(public_data):
    published = np.loadtxt(public_data / "sides" / "observed" / "COLDz_CO10_LF.txt")
    assert np.array_equal(
        np.loadtxt(CONFIGS / "data" / "coldz.csv", delimiter=",", skiprows=5)[:, 2:6], published
    )


def test_the_page_from_mock_to_figure(command):
    Path("counts.csv").write_text(blocks(PAGE, "csv")[0])
    shutil.copy(CONFIGS / "data" / "mmime.csv", ".")
    Path("counts.toml").write_text("\n".join([*blocks(PAGE, "toml"), "[sampler]\ness = 1000"]))
    status, _, errors = command("forecast", "counts.toml", "--no-plots")
    assert status != 0
    assert "is a limit" in errors
    assert command("mock", "counts.toml", "--at", "a_CO=-0.2")[0] == 0
    assert command("run", "chains/counts/counts_mock.toml", "--no-plots")[0] == 0
    result = faintline.load_run("chains/counts_mock")
    assert result.samples.mean("a_CO") == pytest.approx(-0.2, abs=3 * result.samples.std("a_CO"))
    overall, checks = predictive_checks(result, np.random.default_rng(0))
    assert [(check.likelihood, check.rows) for check in checks] == [("counts", 5), ("mmime", 1)]
    assert min(overall, result.summary["pte"], *(check.p for check in checks)) > 0.003

    fits = json.loads(Path("chains/counts_mock/fit.json").read_text())["likelihoods"]
    assert np.sum(np.square(fits["counts"]["pulls"])) == pytest.approx(
        result.summary["likelihoods"]["counts"]["chi2"]
    )
    figure = fit_page(fits["counts"])
    assert figure.axes[1].get_yscale() == "log"
    assert {"lower limit", "empty bin"} <= {text.get_text() for text in figure.legends[0].texts}


def test_the_page_in_python():
    names = {}
    exec("\n".join(blocks(PAGE, "python")), names)
    assert names["phi"].shape == (3,)
    assert names["analysis"].predict(a_CO=0.0)["counts"] == pytest.approx(names["phi"], rel=0.1)  # z is a bin


@pytest.mark.slow
def test_the_example_gives_the_pages_table(public_data, capsys):
    runpy.run_path(str(ROOT / "examples" / "molecular_gas.py"))
    medians = [float(line.split("=")[1].split()[0]) for line in capsys.readouterr().out.splitlines()]
    assert medians == pytest.approx([8.9, 8.2, 12.4, 8.9, 9.9, 8.9, 6.9, 5.9, 9.1, 6.1], rel=0.06)  # sampling
