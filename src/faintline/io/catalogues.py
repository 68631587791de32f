"""Galaxy catalogues as astropy tables with SIDES's column names, in FITS, ECSV or other text files."""

import math
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.table import Column, MaskedColumn, Table

from faintline.core.errors import InputError
from faintline.core.files import FilePath, replacing
from faintline.io.catalogue_files import open_source, source_of
from faintline.io.catalogue_reader import KNOWN, Catalogue
from faintline.io.cells import to_numbers
from faintline.io.formats import check_format
from faintline.io.selection import Condition, Selection
from faintline.io.table_headers import folded, name_and_unit
from faintline.io.tables import refuse_unknown_columns
from faintline.records.catalogues import COLUMN_UNITS

FORMAT_VERSION = 1
REQUIRED = ("redshift", "ra", "dec", "Mstar")


@contextmanager
def open_catalogue(
    path: FilePath,
    known: Collection[str] = KNOWN,
    *,
    columns: Mapping[str, str | int] | None = None,
    units: Mapping[str, str] | None = None,
    rows: Mapping[str, Condition] | None = None,
    hdu: int | str | None = None,
) -> Iterator[Catalogue]:
    """A file's catalogue. The keys are those of `Selection`, and `columns` may give any `known` name."""
    refuse_unknown_columns(Selection(columns or {}), known)
    ours = {folded(name): name for name in known}
    chosen = {ours[folded(name)]: column for name, column in (columns or {}).items()}
    selection = Selection(chosen, units or {}, rows or {})
    with open_source(Path(path), selection, hdu) as source:
        check_format("the catalogue", source.meta.get("FLFORMAT", 1), FORMAT_VERSION)
        yield Catalogue(source, selection)


def read_catalogue(
    path: FilePath, required: Sequence[str] = REQUIRED, z_range: Sequence[float] | None = None, **keys: Any
) -> Table:
    """Read and check the catalogue at `path`, with SIDES's columns in its units and others as they are.

    `keys` are `columns`, `units`, `rows` and `hdu`, as in a config. If a redshift is `required`, rows
    with none are left out with a warning, and those outside `z_range`, which is (low, high], without one.
    """
    with open_catalogue(path, **keys) as catalogue:
        if "redshift" in required:
            catalogue.keep_those_with_redshifts()
        if z_range is not None:
            z = catalogue.checked("redshift")
            if not (inside := (z > z_range[0]) & (z <= z_range[1])).any():
                raise InputError(f"no galaxy lies in z_range; redshifts run from {z.min():g} to {z.max():g}")
            catalogue.keep(inside)
        table = _as_table(catalogue, required)
        catalogue.positions(np.asarray(table["Mstar"]) if "Mstar" in table.columns else None)
        return table


def check_catalogue(table: Table, required: Sequence[str] = REQUIRED) -> Table:
    """The table with SIDES's columns under their usual names and units, each value checked."""
    return _as_table(Catalogue(source_of(table)), required)


def write_catalogue(path: FilePath, catalogue: Table) -> None:
    """Write `catalogue` to `path` as a FITS table. `meta["SYNTHET"]` marks one drawn from a model."""
    meta = _header_of(catalogue.meta) | {"FLFORMAT": FORMAT_VERSION}
    marked = Table(catalogue, names=list(map(_ascii, catalogue.colnames)), meta=meta, copy=False)
    for name in marked.colnames:
        if isinstance(marked[name], np.ndarray) and marked[name].dtype.kind in "UO":
            marked[name] = np.char.encode(np.array(list(map(str, marked[name]))), "ascii", "backslashreplace")
    with replacing(Path(path)) as stream:
        marked.write(stream, format="fits")


def _header_of(meta: Mapping[str, Any]) -> dict[str, Any]:
    """FITS has no card for a number that is not finite."""
    return {
        _ascii(key): _ascii(str(value) if isinstance(value, float) and not math.isfinite(value) else value)
        for key, value in meta.items()
    }


def _ascii(value: Any) -> Any:
    """FITS holds only ASCII, so other characters are written as escapes."""
    if isinstance(value, list):
        return [_ascii(entry) for entry in value]
    return value.encode("unicode_escape").decode() if isinstance(value, str) else value


def _as_table(catalogue: Catalogue, required: Sequence[str]) -> Table:
    for name in required:
        catalogue.heading(name)  # it refuses a column that is missing
    ours = {key: name for name in KNOWN if (key := catalogue.key(name)) is not None}
    table, reserved = Table(meta=dict(catalogue.source.meta)), {folded(name) for name in KNOWN}
    for key, heading in catalogue.source.headings.items():
        if key in ours:
            name = ours[key]
            column = Column(catalogue.checked(name), unit=COLUMN_UNITS.get(name) or None, copy=False)
        else:
            try:
                column, name = _own_column(catalogue, key), heading or "column"
            except InputError as error:
                warnings.warn(f"the column '{heading}' is left out: {error}", stacklevel=2)
                continue
            # A column that `columns` has set aside must not pass for ours later.
            while name_and_unit(name)[0] in reserved or name in table.columns:
                name = f"file_{name}"
        table.add_column(column, name=name, copy=False)
    return table


def _own_column(catalogue: Catalogue, key: str) -> Any:
    """A column that nothing here uses. Text becomes whole numbers or numbers, if that loses nothing."""
    values, source = catalogue.values(key), catalogue.source
    if source.lines:
        cells = values.tolist()
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})", cell) for cell in cells):
            values = np.array(cells).astype(np.int64)
        else:
            values = to_numbers(cells, bool(source.decimal_comma))
            if not np.isfinite(values).all() or any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in cells):
                values = np.array(cells)
    if not isinstance(values, np.ndarray) or isinstance(values, Column):
        return values
    unit = units.Unit(text, parse_strict="silent") if (text := source.unit(key)) else None
    return (MaskedColumn if np.ma.is_masked(values) else Column)(values, unit=unit, copy=False)
