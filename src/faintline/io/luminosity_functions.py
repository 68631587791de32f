"""Luminosity functions as text tables, in the forms that papers give them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath
from faintline.io.cells import is_missing
from faintline.io.selection import WHOLE, Selection
from faintline.io.tables import Table, read_table_as, refuse_unknown_columns, write_table
from faintline.physics.luminosity_units import MAX_BINS, PRIME, SOLAR, check_luminosity_unit
from faintline.records.luminosity_functions import LuminosityFunction

_EDGES = {"log10_L_min": (r"log(10)?_?l'?_(min|low)",), "log10_L_max": (r"log(10)?_?l'?_(max|high)",)}
_FORMS = (
    ("count", "volume"),
    ("log10_phi", "sigma"),
    ("log10_phi", "sigma_low", "sigma_high"),
    ("log10_phi_low", "log10_phi_high", "confidence"),
    ("log10_phi", "log10_phi_low", "log10_phi_high", "confidence"),
    ("log10_phi_high", "confidence"),
)
_NUMBERS = tuple(dict.fromkeys(name for form in _FORMS for name in form))
_POSITIVE = ("volume", "sigma", "sigma_low", "sigma_high", "confidence")
_SPELLINGS = {
    SOLAR: r"l(sun|sol|odot|\N{SUN}|\N{CIRCLED DOT OPERATOR})|sollum",
    PRIME: r"kkms1?pc2|kkmpc2s1?",
}


def read_luminosity_function(
    path: FilePath, line: str, unit: str | None = None, *, selection: Selection = WHOLE
) -> LuminosityFunction:
    """Read the luminosity function of `line` from the table at `path`.

    It has log10_L_min, log10_L_max, and z or z_min and z_max. Each row then has count and volume (Mpc^3); or
    log10_phi with sigma, or with sigma_low and sigma_high; or log10_phi_low, log10_phi_high and their
    confidence. A row with no log10_phi_low is an empty bin. A column limit can hold "upper" or "lower".
    `unit` is "Lsun" or "K km/s pc^2", unless the header says which. `selection` names columns and cuts rows.
    """
    refuse_unknown_columns(selection, [*_EDGES, "z", "z_min", "z_max", *_NUMBERS, "limit"])
    table = read_table_as(Path(path), [_EDGES], selection=selection)
    if len(table.lines) > MAX_BINS:
        raise InputError(f"{path}: {len(table.lines):,} rows, and the limit is {MAX_BINS}")
    _refuse_other_units(table, selection)
    ends = ("z_min", "z_max") if "z_min" in table or "z_max" in table else ("z", "z")
    bins = {name: table.numbers(name) for name in _EDGES}
    bins |= {"z_min": table.numbers(ends[0]), "z_max": table.numbers(ends[1])}
    measured = _measured(table, bins["log10_L_max"] - bins["log10_L_min"])
    limits = table.raw("limit") if "limit" in table else [""] * len(table.lines)
    limit = ["no" if is_missing(cell) else cell.lower() for cell in limits]
    with located(path):
        unit = _unit(table, selection, unit)
        return LuminosityFunction(
            line=line, unit=unit, limit=limit, synthetic=table.synthetic, **bins, **measured
        )


def write_luminosity_function(data: LuminosityFunction, path: Path, notes: Sequence[str]) -> None:
    """Write a table that `read_luminosity_function` reads back."""
    columns = {"z_min": data.z_min, "z_max": data.z_max}
    columns |= {f"{name} [{data.unit}]": getattr(data, name) for name in _EDGES}
    counts = {"count": (data.value * data.exposure).round(9), "volume": data.volume}
    log10_phi = np.log10(np.where(data.is_count, 1.0, data.value))
    ranges = {"log10_phi": log10_phi, "sigma_low": data.sigma_low, "sigma_high": data.sigma_high}
    for rows, form in ((data.is_count, counts), (~data.is_count, ranges)):
        if rows.any():
            columns |= {name: np.where(rows, column.astype(str), "") for name, column in form.items()}
    if (is_limit := data.limit != "no").any():
        columns["limit"] = np.where(is_limit, data.limit, "")
    write_table(path, columns, notes, synthetic=data.synthetic)


def _stated_unit(table: Table, selection: Selection, column: str) -> str:
    return table.given_unit(column, selection) or table.units.get(column.lower(), "")


def _unit(table: Table, selection: Selection, unit: str | None) -> str:
    """The one unit of luminosity that the key and the header agree on."""
    found = set()
    if unit is not None:
        check_luminosity_unit(unit)
        found.add(unit)
    for column in _EDGES:
        if "'" in table.headings[column.lower()]:
            found.add(PRIME)
        if stated := _stated_unit(table, selection, column):
            bare = re.sub(r"^(log(10)?|dex)|[\s_^{}()$\\/.*-]", "", stated.lower())
            named = {name for name, spelling in _SPELLINGS.items() if re.fullmatch(spelling, bare)}
            if bare and not named:
                raise InputError(f"column '{column}' is in {stated}; give log10 of {SOLAR} or of {PRIME}")
            found |= named
    if len(found) > 1:
        raise InputError(f"the luminosities are said to be both in {SOLAR} and in {PRIME}")
    if not found:
        raise InputError(f'say whether the luminosities are L or L\', with unit = "{SOLAR}" or "{PRIME}"')
    return found.pop()


def _refuse_other_units(table: Table, selection: Selection) -> None:
    for column in _NUMBERS:
        stated = _stated_unit(table, selection, column)
        if re.search(r"%|percent|[Gk]pc|mag|\bln\b|(?<![a-zA-Z])h(?![a-zA-Z])|\b1(0\^|e)", stated):
            raise InputError(
                f"{table.path}: column '{column}' is in {stated}; give volumes in Mpc^3 and phi per dex and "
                "Mpc^3, with no h, errors in dex and the confidence as a fraction"
            )


def _filled(table: Table) -> tuple[dict[str, Flags], dict[str, Array]]:
    """Which cells of each column are filled, and their numbers. The rest are NaN."""
    size = len(table.lines)
    filled, numbers = {}, {}
    for name in _NUMBERS:
        cells = table.raw(name) if name in table else [""] * size
        filled[name], numbers[name] = (
            np.array([not is_missing(cell) for cell in cells]),
            np.full(size, np.nan),
        )
        if filled[name].any():
            some = table.select(filled[name])
            numbers[name][filled[name]] = some.positive(name) if name in _POSITIVE else some.numbers(name)
    return filled, numbers


def _measured(table: Table, dex: Array) -> dict[str, Array]:
    """The record's value, volume and errors, from whichever form each row has."""
    filled, cells = _filled(table)
    for row in range(dex.size):
        given = [name for name in _NUMBERS if filled[name][row]]
        # One confidence can be written down a whole column.
        if not any(
            set(given) in ({*form}, {*form, "confidence"} if "count" in form else None) for form in _FORMS
        ):
            forms = "; or ".join(", ".join(form) for form in _FORMS)
            raise table.error(row, f"the row has {', '.join(given) or 'no measurement'}; give {forms}")
    low, high = cells["log10_phi_low"], cells["log10_phi_high"]
    centre = np.where(filled["log10_phi"], cells["log10_phi"], (low + high) / 2)
    faults = {
        "a bin needs log10_L_min < log10_L_max": dex <= 0,
        "a count cannot be negative": cells["count"] < 0,
        "confidence is a fraction below 1, such as 0.68 or 0.9": cells["confidence"] >= 1,
        "the range must ascend, from log10_phi_low to log10_phi_high": (low >= centre) | (centre >= high),
        "log10 of phi is not negative; give the logarithm, per dex and Mpc^3": np.fmax(centre, high) >= 0,
        "log10 of phi is below -250": np.fmin(centre, high) < -250,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise table.error(int(rows.argmax()), fault)
    tail = (1 - cells["confidence"]) / 2
    errors = np.where(filled["log10_phi_low"], [centre - low, high - centre] / -ndtri(tail), np.nan)
    errors = np.fmax(np.fmax(errors, [cells["sigma_low"], cells["sigma_high"]]), cells["sigma"])
    # The top of an empty bin's range is the mean count that gives none with the chance `tail`.
    is_empty = filled["log10_phi_high"] & ~filled["log10_phi_low"]
    volume = np.where(is_empty, -np.log(tail) / (10**high * dex), cells["volume"])
    value = np.where(filled["count"], cells["count"] / (volume * dex), 10**centre)
    columns = {"value": value, "volume": volume, "sigma_low": errors[0], "sigma_high": errors[1]}
    return {name: np.nan_to_num(column) for name, column in columns.items()}
