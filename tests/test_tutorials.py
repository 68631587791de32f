"""The three notebooks of the manual run, and give what their text says."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from fitting import ROOT

from faintline.spectra import Poker


@pytest.fixture
def run_notebook(command):
    """Run a page's cells, without Jupyter. Returns the names that they define."""

    def run(page):
        text, names = (ROOT / "docs" / page).read_text(encoding="utf-8"), {}
        for cell in re.findall(r"```{code-cell}.*?\n(.*?)```", text, flags=re.DOTALL):
            first, _, rest = cell.partition("\n")
            if first.startswith("!faintline"):
                assert command(*shlex.split(first)[1:])[0] == 0
            elif first.startswith("%%writefile"):
                Path(first.split()[1]).write_text(rest)
            else:
                exec(cell, names)
        return names

    return run


@pytest.mark.slow
def test_a_first_fit(run_notebook):
    names = run_notebook("fitting.md")
    real, null = names["result"].samples, names["null"].samples
    assert (round(names["result"].summary["chi2"]), names["result"].summary["dof"]) == (61, 55)
    assert (real.mean("I_CII"), real.std("I_CII")) == pytest.approx((4000, 1100), abs=100)  # as rounded there
    assert abs(null.mean("I_CII")) < 2 * null.std("I_CII")
    assert names["mine"].summary["synthetic"] and not names["mine"].summary["poor_fit"]


def test_a_first_forecast(run_notebook):
    names = run_notebook("first_forecast.md")
    totals, samples = names["totals"], names["result"].samples
    assert 1 < totals[20_000] / totals[2000] < totals[2000] / totals[200] < np.sqrt(10)
    assert names["forecast"].errors["a_CII"] > np.log10(np.e) / names["detection"].total
    assert abs(samples.mean("a_CII") - names["truth"]["a_CII"]) < samples.std("a_CII") / 2
    assert samples.std("a_CII") == pytest.approx(names["forecast"].errors["a_CII"], rel=0.2)  # it is curved


@pytest.mark.slow
def test_from_a_cube_to_a_posterior(run_notebook):
    names = run_notebook("first_cube.md")
    geometry, weights = names["geometry"], names["calibration"].prior.bin_weights
    assert names["result"].converged
    fitted, truths = names["result"].summary["parameters"], {}
    for found in names["measured"].spectra.channels:
        estimator = Poker(names["recipe"].grid, found.mask, geometry.beam_fwhm_arcsec[found.channel])
        true = {part: estimator.power(names["sky"].map(found.channel, part)) for part in ("lines", "CII")}
        assert (np.abs(found.value - true["lines"]) < 3 * np.sqrt(np.diag(found.covariance))).all()
        truths[geometry.frequencies[found.channel]] = {part: weights @ power for part, power in true.items()}
    for nu, truth in truths.items():
        line = fitted[f"P_CII_seen_{nu:.0f}"]
        low, high = (line["intervals"]["95"][end] - line["median"] for end in ("lower", "upper"))
        # Each kind of processor draws its own sky, so 95% intervals would sometimes miss. These are 3 sigma.
        assert 1.5 * low < truth["CII"] - line["median"] < 1.5 * high
