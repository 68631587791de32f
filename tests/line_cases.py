"""The cases of the line-power reference tables, as line models."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
from fitting import COSMOLOGY

from faintline import LineModel, Sky
from faintline.physics.lines import LINES_GHZ
from faintline.physics.units import line_unit_in_jy_sr

TOLERANCE = 5e-3  # the tables' two programs agree to 0.23%, and our grids are good to 0.3%

_KEATING = LineModel("keating20", star_formation="fonseca17")
_SCHECHTER = {"log10_phi_star": -2.2, "log10_L_star": 7.81, "alpha": -1.52, "bias": 2.5}
CASES = {
    "co10_chung": ("CO10", 2.8, LineModel("chung22")),
    "co10_li": ("CO10", 2.8, LineModel("li16", star_formation="behroozi19")),
    "co10_padmanabhan": ("CO10", 2.8, LineModel("padmanabhan18", duty=0.1)),
    "co43_keating": ("CO43", 0.6982509307880918, _KEATING),
    "cii_silva": ("CII", 6.0, LineModel("silva15_m1", scatter=0.3, log10_M_min=9)),
    "cii_delooze": ("CII", 1.0, LineModel("delooze14", star_formation="fonseca17", sfr_scatter=0.3)),
    "co43_z1": ("CO43", 1.0, _KEATING),
    "cii_yang": ("CII", 3.0, LineModel("yang22")),
    "cii_schechter": ("CII", 2.0, LineModel("schechter", log10_L_min=4, log10_L_max=11, **_SCHECHTER)),
}


def table(name, **where):
    """The columns of the rows that match. Those of numbers are arrays, with NaN for a blank."""
    with (Path(__file__).parent / "reference" / "line_power" / f"{name}.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if all(row[key] == where[key] for key in where)]
    text = ("case", "model", "variant", "pair", "sample", "J")
    return {
        key: np.array([row[key] if key in text else float(row[key] or "nan") for row in rows])
        for key in rows[0]
    }


def sky_for(case, fields=None, **changes):
    """The case's sky, its line, its redshift and the size in Jy/sr of the tables' unit."""
    line, z, model = CASES[case]
    sky = Sky(fields or {}, COSMOLOGY, lines={line: replace(model, **changes)})
    return sky, line, z, line_unit_in_jy_sr("uK" if line == "CO10" else "Jy/sr", LINES_GHZ[line] / (1 + z))
