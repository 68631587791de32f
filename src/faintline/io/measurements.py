"""Measurements as text tables, with an optional covariance file in the order of their rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from faintline.core.arrays import Array, Names
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath
from faintline.io.matrices import read_matrix_and_notes
from faintline.io.measurement_units import Unit, check_covariance_unit, field_units
from faintline.io.power_units import power_unit
from faintline.io.power_windows import COLUMN, named_windows, windows_path, with_windows, write_windows
from faintline.io.row_cuts import NO_CUTS, Cuts
from faintline.io.selection import WHOLE, Selection
from faintline.io.stated_units import DEFAULT_UNIT, quantities_in, reconciled_quantity, unit_for
from faintline.io.tables import Table, read_table_as, refuse_unknown_columns, write_matrix, write_table
from faintline.records.measurements import (
    MAX_MULTIPOLE,
    MAX_ROWS,
    AsymmetricMeasurement,
    Bandpowers,
    DuplicateRows,
    FieldMeasurement,
    MeanLevels,
    Measurement,
    StarFormation,
    Tomography,
    Windows,
)
from faintline.records.power_spectra import Multipoles, PowerCells, PowerSpectra, bin_columns

_Record = TypeVar("_Record", bound=Measurement)
_MULTIPOLES = ("ell", "ell_min", "ell_max")
_NO_COVARIANCE = re.compile(
    r"inverse[\s_-]+(of\s+(the\s+)?)?cov\w*|(precision|correlation|fisher)[\s_-]+matrix", re.IGNORECASE
)


def read_bandpowers(
    path: FilePath,
    covariance: FilePath | None = None,
    unit: Unit | None = None,
    *,
    quantity: str | None = None,
    selection: Selection = WHOLE,
    cuts: Cuts = NO_CUTS,
) -> Bandpowers:
    """Read the table at `path`, of field1, field2, value, sigma, and either ell or ell_min and ell_max.

    `covariance` is the file of a matrix in the rows' order, in place of sigma. `unit` is that of all the maps
    or of each, and `quantity` is "C_ell" or "D_ell"; unless they or the table say otherwise, it holds C_ell
    in Jy/sr. `selection` names columns and units and cuts rows, and `cuts` keeps some fields and multipoles.
    """
    form = {"field1": (), "field2": (), "value": (r"[cd]_?(ell|l)",)}
    every = _read(path, form, [*_MULTIPOLES, "quantity"], selection)
    kept = _rows_of_fields(every, ["field1", "field2"], _MULTIPOLES, cuts)
    edges = ["ell_min", "ell_max"] if "ell_min" in every or "ell_max" in every else ["ell"]
    low, high = every.numbers_or_nan(edges[0]), every.numbers_or_nan(edges[-1])
    if len(edges) == 2:
        low, high = np.ceil(low), np.floor(high)
    centres = every.numbers_or_nan("ell") if "ell" in every else (low + high) / 2
    kept = cuts.of_multipoles(kept, centres)
    table = _limited(every.select(kept))
    checked = {name: table.numbers(name) for name in _MULTIPOLES if name in table}
    # The windows lie on the multipoles of all the rows, so that a cut changes nothing in those it keeps.
    usable = kept | ((low >= 0) & (low <= high) & (high <= MAX_MULTIPOLE))
    said = quantities_in([table.headings["value"], *(table.raw("quantity") if "quantity" in table else [])])
    with located(path):
        low, high, rows = low[usable], high[usable], kept[usable]
        windows = Windows.top_hats(low, high, rows) if len(edges) == 2 else Windows.at(low)[rows]
        is_d_ell = reconciled_quantity(said or quantities_in(table.notes), quantity) == "D_ell"
    names = _names(table, ["field1", "field2"])
    labels: dict[str, Any] = {
        "field1": names[:, 0],
        "field2": names[:, 1],
        "ell": checked.get("ell"),
        "windows": windows,
    }
    data = _record(
        Bandpowers, table, every, covariance, **labels, unit=field_units(table, names, selection, unit)
    )
    return data.as_d_ell() if is_d_ell else data


def read_tomography(
    path: FilePath,
    covariance: FilePath | None = None,
    unit: Unit | None = None,
    *,
    selection: Selection = WHOLE,
    cuts: Cuts = NO_CUTS,
) -> Tomography:
    """Read the table at `path`, of field, z_min, z_max, value (b dI/dz) and sigma.

    `covariance`, `unit` (Jy/sr by default), `selection` and `cuts` are as in `read_bandpowers`.
    """
    every = _read(path, dict.fromkeys(["field", "z_min", "z_max", "value"], ()), [], selection)
    table = _limited(every.select(_rows_of_fields(every, ["field"], ["z_min", "z_max"], cuts)))
    edges = {name: table.numbers(name) for name in ("z_min", "z_max")}
    unit = field_units(table, _names(table, ["field"]), selection, unit)
    return _record(Tomography, table, every, covariance, field=table.text("field"), **edges, unit=unit)


def read_mean_levels(
    path: FilePath,
    covariance: FilePath | None = None,
    unit: Unit | None = None,
    *,
    selection: Selection = WHOLE,
    cuts: Cuts = NO_CUTS,
) -> MeanLevels:
    """Read the table at `path`, of field, value and sigma.

    `covariance`, `unit` (Jy/sr by default), `selection` and `cuts` are as in `read_bandpowers`.
    """
    every = _read(path, {"field": (), "value": ()}, [], selection)
    table = _limited(every.select(_rows_of_fields(every, ["field"], [], cuts)))
    unit = field_units(table, _names(table, ["field"]), selection, unit)
    return _record(MeanLevels, table, every, covariance, field=table.text("field"), unit=unit)


def read_star_formation(
    path: FilePath,
    covariance: FilePath | None = None,
    *,
    selection: Selection = WHOLE,
    imf: str | None = None,
) -> StarFormation:
    """Read the table at `path`, of z, value (log10 of Msun/yr/Mpc^3), and sigma or sigma_low and sigma_high.

    Errors are in dex. `covariance` and `selection` are as in `read_bandpowers`. Comments that name another
    initial mass function than `imf` are refused.
    """
    table = _limited(_read(path, {"z": (), "value": ()}, ["sigma_low", "sigma_high"], selection))
    if (table.numbers("value") > 0).all():
        raise InputError(f"{path}: every value is positive, but they should be log10 of Msun/yr/Mpc^3")
    for column in ("value", "sigma", "sigma_low", "sigma_high"):
        stated = table.units.get(column) or table.given_unit(column, selection) or ""
        if re.search(r"%|percent|Gyr|Gpc|erg|L_?sun|solLum|\bln\b|(?<![a-zA-Z])h(?![a-zA-Z])", stated):
            raise InputError(f"{path}: column '{column}' is in {stated}; give log10 of Msun/yr/Mpc^3, in dex")
    named = set(re.findall("salpeter|chabrier|kroupa", " ".join(table.notes).lower()))
    if imf and named and imf.lower() not in named:
        raise InputError(f"{path}: imf is {imf}, but the file's comments say {' or '.join(sorted(named))}")
    return asymmetric_record(StarFormation, table, covariance, z=table.numbers("z"))


def asymmetric_record(
    kind: type[_Record], table: Table, covariance: FilePath | None, **labels: Any
) -> _Record:
    """The rows of `table`, with sigma, with sigma_low and sigma_high, or with a `covariance`."""
    if "sigma_low" not in table and "sigma_high" not in table:
        return _record(kind, table, table, covariance, **labels)
    if covariance or "sigma" in table:
        raise InputError(
            f"{table.path}: give sigma_low and sigma_high, or sigma, or a covariance, but only one"
        )
    low, high = table.positive("sigma_low"), table.positive("sigma_high")
    labels["asymmetry"] = (high - low) / (high + low)
    return _record(kind, table, table, None, (low + high) / 2, **labels)


def read_power_spectra(
    path: FilePath,
    covariance: FilePath | None = None,
    unit: Unit | None = None,
    *,
    h: float | None = None,
    quantity: str = "P",
    field: str | None = None,
    selection: Selection = WHOLE,
    cuts: Cuts = NO_CUTS,
) -> PowerSpectra:
    """Read the table at `path`, of field1, field2, value, sigma, and k with multipole or k_perp with k_par.

    A wavenumber can be a bin, as in k_min and k_max. A table that names no fields is the auto-spectrum of
    `field`. `unit`, `h` and `quantity` are those of `PowerSpectra`, and must fit what the table says.
    `covariance`, `selection` and `cuts` are as in `read_bandpowers`. A table that names a file of windows
    takes its covariance from there too, unless another is given.
    """
    bins = [*bin_columns("k", "k_perp", "k_par"), "multipole"]
    refuse_unknown_columns(selection, ["field1", "field2", *bins, "value", "sigma", "unit"])
    forms = [
        {axis: (), "value": (r"p(_?k)?|p\(k\)|power",)} for axis in ("k_perp_min", "k_perp", "k_min", "k")
    ]
    every = read_table_as(Path(path), forms, selection=selection)
    if field and "field1" not in every and "field2" not in every:
        own = [field] * len(every.lines)
        every = replace(every, cells={**every.cells, "field1": own, "field2": own})
    table = _limited(every.select(_rows_of_fields(every, ["field1", "field2"], bins, cuts)))
    kind = PowerCells if any(name in table for name in bin_columns(*PowerCells.axes)) else Multipoles
    if kind is PowerCells and "multipole" in table:
        raise InputError(f"{path}: a table has multipoles in k, or cells in k_perp and k_par, but not both")
    if stray := [name for name in ("ell", "l", "mu") if name in table and "multipole" not in table]:
        raise InputError(
            f"{path}: column '{stray[0]}' is not used; if it holds multipoles, name it multipole"
        )
    names = _names(table, ["field1", "field2"])
    labels: dict[str, Any] = {
        name: table.numbers(name) for name in bins if name in kind.per_row and name in table
    }
    labels |= {"field1": names[:, 0], "field2": names[:, 1], "h": h, "quantity": quantity}
    labels["unit"] = power_unit(table, bin_columns(*kind.axes), selection, unit, h, quantity)
    data = _record(kind, table, every, covariance, **labels)
    windows = named_windows(table)
    return with_windows(data, windows, unit, keep_covariance=bool(covariance)) if windows else data


def read_covariance(path: FilePath, unit: Unit | None) -> Array:
    """A matrix whose comments do not say that it is something else, or in another unit than `unit`."""
    matrix, notes = read_matrix_and_notes(Path(path))
    with located(path):
        text = " ".join(notes)
        if (other := _NO_COVARIANCE.search(text)) and "covariance" not in _NO_COVARIANCE.sub(
            "", text
        ).lower():
            raise InputError(f"its comments say '{other[0]}'; give the covariance itself")
        if unit:
            check_covariance_unit(notes, unit)
    return matrix


def covariance_path(table: Path) -> Path:
    """Where `write_measurement` puts the covariance of `table`."""
    return table.with_name(f"{table.stem}_covariance.txt")


def write_measurement(data: Measurement, table: Path, notes: Sequence[str]) -> None:
    """Write the table, and the covariance if it is a matrix. Bandpowers' windows need SACC instead.

    3D spectra with windows have those and their covariance in the file at `windows_path(table)`.
    """
    columns = {name: getattr(data, name) for name in data.per_row if name != "asymmetry"} | {
        "value": data.value
    }
    errors = np.sqrt(data.variance)
    if isinstance(data, AsymmetricMeasurement) and data.asymmetry.any():
        columns |= {"sigma_low": errors * (1 - data.asymmetry), "sigma_high": errors * (1 + data.asymmetry)}
    else:
        columns["sigma"] = errors
    if isinstance(data, FieldMeasurement) and data.unit != DEFAULT_UNIT and data.row_fields.shape[1] == 1:
        columns["unit"] = [unit_for(name, data.unit) or "" for name in data.row_fields[:, 0].tolist()]
    has_windows = isinstance(data, PowerSpectra) and data.windows is not None
    if isinstance(data, PowerSpectra) and has_windows:
        notes = [*notes, *write_windows(data, table)]
        columns[COLUMN] = [windows_path(table).name] * data.value.size
    write_table(table, columns, notes, synthetic=data.synthetic)
    if data.covariance.ndim == 2 and not has_windows:
        note = f"Covariance of the rows of {table.name}."
        write_matrix(covariance_path(table), data.covariance, [note], synthetic=data.synthetic)


def _read(
    path: FilePath, form: Mapping[str, Sequence[str]], optional: list[str], selection: Selection
) -> Table:
    refuse_unknown_columns(selection, [*form, *optional, "sigma", "unit"])
    return read_table_as(Path(path), [form], selection=selection)


def _limited(table: Table) -> Table:
    if len(table.lines) > MAX_ROWS:
        raise InputError(f"{table.path}: {len(table.lines):,} rows, and the limit is {MAX_ROWS:,}")
    return table


def _names(table: Table, columns: Sequence[str]) -> Names:
    return np.array([table.text(column) for column in columns]).T


def _rows_of_fields(table: Table, columns: Sequence[str], bins: Sequence[str], cuts: Cuts) -> Any:
    """A mask of the rows that `fields` keeps. The columns `bins` tell apart the rows of one field."""
    names = _names(table, columns)
    with located(table.path):
        kept = cuts.of_fields(names)
    if not kept.all():
        edges = [table.numbers_or_nan(column).tolist() for column in bins if column in table]
        if slip := cuts.misspelt(names, list(zip(*edges, strict=True)) or [()] * len(names)):
            row, name, meant = slip
            raise table.error(
                row,
                f"`fields` would drop the rows of '{name}', which look like those that '{meant}' lacks; "
                f"correct the name, or define [fields.{name}] to show that it is another field",
            )
    return kept


def _record(
    kind: type[_Record],
    table: Table,
    uncut: Table,
    covariance: FilePath | None,
    errors: Array | None = None,
    **labels: Any,
) -> _Record:
    """`uncut` has the rows that the key `rows` leaves. The covariance is of those, or of the whole file."""
    value = table.numbers("value")
    if errors is None and "sigma" in table:
        errors = table.positive("sigma")
    if errors is None and covariance is None:
        raise InputError(f"{table.path}: there is no column 'sigma', and no covariance is given")
    with located(table.path):
        variance = np.ones(value.size) if errors is None else errors**2
        try:
            data = kind(value=value, covariance=variance, synthetic=table.synthetic, **labels)
        except DuplicateRows as error:  # count the file's rows, not those that are kept
            first, second = (table.all_lines.index(table.lines[row]) for row in error.args[:2])
            raise DuplicateRows(first, second, error.args[2]) from None
    if covariance is None:
        return data
    matrix = read_covariance(covariance, labels.get("unit"))
    lines = next((each for each in (table.all_lines, uncut.lines) if matrix.shape == (len(each),) * 2), None)
    if lines is None:
        size = " x ".join(map(str, matrix.shape))
        raise InputError(f"{covariance}: the covariance is {size}, but the data have {len(uncut.lines)} rows")
    if len(lines) > value.size:
        matrix = matrix[np.ix_(*[np.searchsorted(lines, table.lines)] * 2)]
    with located(covariance):
        data = kind(value=value, covariance=matrix, synthetic=table.synthetic, **labels)
        data.cholesky  # noqa: B018 (its checks should name this file)
    # A table that was sorted without its covariance is otherwise a silent error.
    if errors is not None and (differs := np.abs(np.sqrt(data.variance) / errors - 1) > 0.1).any():
        row = int(differs.argmax())
        raise table.error(
            row,
            f"sigma is {variance[row] ** 0.5:.4g}, but {covariance} gives "
            f"{data.variance[row] ** 0.5:.4g}; the covariance must have the table's row order and unit",
        )
    return data
