"""The LaTeX table of a run."""

import json
import shutil
import subprocess

import pytest
from fitting import ROOT

from faintline import InputError
from faintline.plots.latex import latex_table

PLAIN = [r"T_\mathrm{d}\,[\mathrm{K}]", r"\log_{10} M_\mathrm{eff}^\mathrm{CII}", r"\bar P_{305}", r"L'"]
PLAIN += [r"\frac{L_{\mathrm{CII}}}{\sqrt{N}}"]
ODD = [r"50% of $\oops{ #1", r"\input{other}", "a_b_c", "{a", "a & b", r"x^^5c", r"\mathrm", r"[1] a\\b"]
ODD += [r"\frac{a}", r"x^\sqrt{2}", r"\frac{\input{a}}{b}"]


def entry(label, median=4.0e3, kind="two-sided", derived=False):
    intervals = {
        level: {"lower": median * low, "upper": median * high, "kind": kind}
        for level, low, high in (("68", 0.8, 1.3), ("95", 0.5, 1.6))
    }
    return {
        "label": label,
        "median": median,
        "best": median,
        "sd": median / 4,
        "derived": derived,
        "intervals": intervals,
    }


@pytest.fixture
def summary():
    stored = json.loads((ROOT / "tests/stored/format1/run/summary.json").read_text())
    parameters = {f"p{index}": entry(label) for index, label in enumerate(PLAIN + ODD)}
    parameters |= {"limit": entry("I", 20, "upper", True), "hidden": entry("u") | {"nuisance": True}}
    return stored | {"parameters": parameters, "quantities": {}, "warnings": ["5% of a_b & {c"]}


def test_numbers_limits_and_marks(summary):
    table = latex_table(summary)
    assert r"$L'$ & $(4.0^{+1.2}_{-0.8}) \times 10^{3}$ & $[2.0, 6.4] \times 10^{3}$ & $4.0 \times" in table
    assert r"$I$ & $< 26.0$ & $< 32.0$ & $20.0$ \\" in table
    assert all(mark in table for mark in ("SYNTHETIC DATA", "NOT CONVERGED", r"5\% of a\_b \& \{c"))
    assert "$u$" not in table and "$u$" in latex_table(summary, ["hidden"])
    assert "NOT CONVERGED" not in latex_table(summary | {"converged": True})
    with pytest.raises(InputError, match="did you mean 'limit'"):
        latex_table(summary, ["limits"])


def test_only_plain_mathematics_is_left_as_it_is(summary):
    table = latex_table(summary)
    assert all(f"\n${label}$ &" in table for label in PLAIN)
    assert not any(f"${label}$" in table for label in ODD)
    assert r"$L_\mathrm{IR}$" in latex_table(summary | {"parameters": {"L": entry(r"L_\text{IR}")}})
    assert r"\textbackslash{}input\{other\}" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_it_compiles(summary, tmp_path):
    document = rf"\documentclass{{article}}\begin{{document}}{latex_table(summary)}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
