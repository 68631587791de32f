"""Tables of a round beam's transfer function."""

import re
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.selection import WHOLE, Selection
from faintline.io.tables import Table, read_table_as, refuse_unknown_columns

_COLUMNS = {"ell": ("l|multipoles?",), "beam": (r"b_?\(?(l|ell)\)?(\^2|\*\*2|\N{SUPERSCRIPT TWO})?",)}
_SQUARED = re.compile(r"\^2|\*\*2|\N{SUPERSCRIPT TWO}|squared", re.IGNORECASE)
_SCALES = {"ell": {"": 1.0, "1": 1.0}, "beam": {"": 1.0, "1": 1.0, "%": 0.01, "percent": 0.01}}
_LOWEST, _HIGHEST = -0.2, 1.2  # the first sidelobe of a disc's transform is -0.13


def read_beam(path: Path, ell_max: int, selection: Selection = WHOLE) -> Array:
    """B_ell from 0 to `ell_max`, or as far as the table goes. A heading such as B_l^2 gives its square."""
    refuse_unknown_columns(selection, _COLUMNS)
    table = read_table_as(path, [_COLUMNS], headerless=True, selection=selection)
    ell = table.numbers("ell") * _scale(table, "ell", selection)
    table = table.select(used := ell <= np.min(ell, where=ell >= ell_max, initial=ell.max()))
    ell, beam = ell[used], table.numbers("beam") * _scale(table, "beam", selection)
    order = np.argsort(ell)
    if np.unique(ell).size < max(ell.size, 2) or not 0 <= ell.min() <= 10 or not 0.8 < beam[order[0]] < 1.2:
        raise InputError(f"{path}: a beam has one value a multipole, and starts near 1 by ell = 10")
    squared = _SQUARED.search(table.headings["beam"])
    if (bad := (beam < (0 if squared else _LOWEST)) | (beam > _HIGHEST)).any():
        raise table.error(
            int(bad.argmax()), f"no beam is {beam[bad.argmax()]:g}; the key `rows` can cut rows"
        )
    # Straight lines between the rows of a sparse table would cut the beam's curve.
    curve = PchipInterpolator(ell[order], np.sqrt(beam[order]) if squared else beam[order])
    return curve(np.maximum(np.arange(int(min(ell.max(), ell_max)) + 1.0), ell.min()))


def _scale(table: Table, column: str, selection: Selection) -> float:
    units = [
        unit for unit in (table.units.get(column), table.given_unit(column, selection)) if unit is not None
    ]
    scales = {_SCALES[column].get(unit.strip().lower()) for unit in units} or {1.0}
    if len(scales) > 1:
        raise InputError(f"{table.path}: {column} is in '{units[0]}', but `units` says '{units[1]}'")
    if (scale := scales.pop()) is None:
        raise InputError(f"{table.path}: {column} must be a pure number, but it is in '{units[0]}'")
    return scale
