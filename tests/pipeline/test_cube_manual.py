"""The examples of the pages on cleaning and measuring run."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest

from faintline.config.keys import Keys
from faintline.io.tables import read_table
from faintline.van_cuyck import Separation

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), flags=re.DOTALL)


def test_cleaning_in_python():
    exec(*blocks("cleaning.md", "python"), names := {})
    assert names["lam"] >= 1e3 and 0.2 < names["keep"].mean() < 0.8
    assert np.std(names["lines"]) == pytest.approx(1e4, rel=0.1)


def test_poker_in_python():
    exec(*blocks("measuring.md", "python"), names := {})
    np.testing.assert_allclose(names["result"].value, 5.9e-10, rtol=0.5)  # unit variance in 5 arcsec pixels


def test_a_stack_in_python():
    exec(*blocks("catalogues.md", "python"), names := {})
    stack, sky = names["stack"], names["sky"]
    listed = sky.bright & (sky.geometry.channel_of(1900.537 / (1 + sky.catalogue["redshift"])) >= 0)
    own = sky.catalogue["ICII_de_Looze"][listed].mean()
    assert stack.count == listed.sum()
    assert own < stack.flux + stack.flux_error < 5 * own  # the neighbours about double it


def test_the_stated_defaults_of_the_analysis():
    table = tomllib.loads(blocks("measuring.md", "toml")[-1])["analysis"]
    assert Keys[Separation](**table).make() == Separation()


@pytest.mark.slow
def test_the_commands_recover_the_lines_that_simulate_put_in(command):
    Path("measure.toml").write_text(blocks("measuring.md", "toml")[0])
    for line in blocks("measuring.md", "bash")[0].splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    measured = json.loads(Path("chains/measure/summary.json").read_text())["channels"][::-1]
    masked = json.loads(Path("chains/concerto_small/summary.json").read_text())["analysis"]["table4"][
        "masked"
    ]
    for ours, cii, residual in zip(measured, masked["CII"], masked["interlopers"], strict=True):
        # The two average different ranges of k, and Table 4's holds few modes in this field.
        assert ours["power_Jy2_sr"] == pytest.approx(cii["value"] + residual["value"], rel=0.5)
    Path("chains/concerto_small/cube_total.fits").rename("cube.fits")
    assert command(*shlex.split(blocks("cleaning.md", "bash")[0])[1:])[0] == 0
    assert Path("chains/cube/cube_lines.fits").exists()


@pytest.mark.slow
def test_the_tutorial_recovers_the_line_that_simulate_put_in(command):
    for block in blocks("masked_cii.md", "toml"):
        Path(block.split()[1]).write_text(block)
    for line in "".join(blocks("masked_cii.md", "bash")).splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    fitted = json.loads(Path("chains/fit/summary.json").read_text())["parameters"]
    table = read_table(Path("chains/concerto_small/power_spectra.csv"), ["k"])
    nu, radius, k, power = map(table.numbers, ("nu_GHz", "radius_sigma", "k", "power"))
    line = (np.array(table.text("component")) == "CII") & (k > 0.12) & (k < 1.3)
    for channel in (305, 253):
        for name, mask in ((f"P_CII_{channel}", 0), (f"P_CII_seen_{channel}", 3)):
            rows, interval = line & (radius == mask) & (nu == channel), fitted[name]["intervals"]["95"]
            truth = np.average(power[rows], weights=k[rows] * np.gradient(k[rows]))
            # Each kind of processor draws its own sky, so 95% intervals would often miss. These are 3 sigma.
            median = fitted[name]["median"]
            assert 1.5 * (interval["lower"] - median) < truth - median < 1.5 * (interval["upper"] - median)
