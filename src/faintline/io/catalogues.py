"""Galaxy catalogues as astropy tables with SIDES's column names, in FITS, ECSV or CSV files."""

import codecs
import gzip
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import ascii
from astropy.io.fits import VerifyError
from astropy.table import Column, Table
from astropy.utils.exceptions import AstropyWarning

from faintline.core.catalogues import COLUMN_UNITS, FLAG_COLUMNS
from faintline.core.cosmology import Z_MAX
from faintline.core.errors import InputError, located
from faintline.core.files import replacing
from faintline.io import tables

FORMAT_VERSION = 1
REQUIRED = ("redshift", "ra", "dec", "Mstar")
MAX_LOOSE_BYTES = tables.MAX_TABLE_BYTES
"""Larger text is a program's output, and must be plain comma-separated values under one header."""

_KNOWN = {name.lower(): name for name in (*COLUMN_UNITS, *FLAG_COLUMNS)}
_MASSES = ("Mstar", "Mhalo", "Mhost")
_LEAST_MASS = 1e3  # Msun; no galaxy is lighter, and no logarithm of a mass is larger
_RANGES = {
    "redshift": (1e-6, Z_MAX),
    "ra": (-360.0, 360.0),
    "dec": (-90.0, 90.0),
    "Mstar": (_LEAST_MASS, 1e14),
    "SFR": (0.0, 1e6),
    "mu": (1e-3, 1e6),
    "Dlum": (1e-3, 1e6),
}
_LUMINOSITIES = ("LIR", "LprimCO10", "LCII_de_Looze", "LCII_Lagache")
_TRUTH = {"true": 1, "t": 1, "yes": 1, "1": 1, "1.0": 1, "false": 0, "f": 0, "no": 0, "0": 0, "0.0": 0}


def read_catalogue(path: Path | str, required: Sequence[str] = REQUIRED) -> Table:
    """Read and check a catalogue. Columns that SIDES does not have are kept as they are."""
    path = Path(path)
    if not path.exists():
        raise tables.missing_file(path)
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with _as_format(path, "text, FITS or gzip"), opener(path, "rb") as stream:
        start = stream.read(16).removeprefix(codecs.BOM_UTF8)
    if start.startswith(b"SIMPLE") or path.suffix.lower() == ".fits":
        with _as_format(path, "FITS"):
            table = Table.read(path, format="fits", character_as_bytes=False)
    elif (
        (ecsv := start.startswith(b"# %ECSV")) or opener is not open or path.stat().st_size > MAX_LOOSE_BYTES
    ):
        with _as_format(path, "ECSV" if ecsv else "CSV"), opener(path, "rt", encoding="utf-8-sig") as stream:
            options = {"format": "ecsv"} if ecsv else {"format": "csv", "comment": "#"}
            table = ascii.read(stream.read() + "\n", guess=False, **options)
        if len(table.colnames) == 1:
            raise InputError(f"{path}: large or compressed text must have commas between its columns")
    else:
        text = tables.read_table(path, required)
        table = _from_text(text)
        with located(path):
            return check_catalogue(table, required, lambda row: f"line {text.lines[row]}")
    with located(path):
        if str(table.meta.get("FLFORMAT", 1)) not in map(str, range(1, FORMAT_VERSION + 1)):
            raise InputError(
                f"the catalogue has format {table.meta['FLFORMAT']}; upgrade faintline to read it"
            )
        return check_catalogue(table, required)


def write_catalogue(path: Path | str, catalogue: Table) -> None:
    """Write a FITS table, all or nothing. `meta["SYNTHET"]` marks a catalogue drawn from a model."""
    meta = {_ascii(key): _ascii(value) for key, value in catalogue.meta.items()} | {
        "FLFORMAT": FORMAT_VERSION
    }
    marked = Table(catalogue, names=list(map(_ascii, catalogue.colnames)), meta=meta, copy=False)
    for name in marked.colnames:
        if marked[name].dtype.kind in "UO":
            marked[name] = np.char.encode(np.array(list(map(str, marked[name]))), "ascii", "backslashreplace")
    with replacing(Path(path)) as stream:
        marked.write(stream, format="fits")


def _ascii(value: Any) -> Any:
    """FITS holds only ASCII, so other characters are written as escapes."""
    if isinstance(value, list):
        return [_ascii(entry) for entry in value]
    return value.encode("unicode_escape").decode() if isinstance(value, str) else value


def check_catalogue(
    table: Table,
    required: Sequence[str] = REQUIRED,
    place: Callable[[int], str] = lambda row: f"row {row + 1}",
) -> Table:
    """The table with SIDES's columns under their usual names and units, each value checked."""
    names = [_KNOWN.get(name.strip().lower(), name) for name in table.colnames]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two columns are named '{repeated[0]}', apart from letter case")
    if missing := [name for name in required if name not in names]:
        raise InputError(f"there is no column '{missing[0]}'; the columns are {', '.join(table.colnames)}")
    if not len(table):
        raise InputError("the catalogue has no rows")
    columns = [
        _checked_column(name, column, place) if name in _KNOWN.values() else column
        for name, column in zip(names, Table(table, copy=False).itercols(), strict=True)
    ]
    return Table(columns, names=names, meta=table.meta, copy=False)


@contextmanager
def _as_format(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into one message."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", units.UnitsWarning)  # units are judged column by column
            warnings.filterwarnings("error", "File may have been truncated", AstropyWarning)
            yield
    except (
        OSError,
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        zlib.error,
        VerifyError,
        AstropyWarning,
    ) as error:
        raise InputError(f"{path}: this cannot be read as a table in {kind} format: {error}") from None


def _from_text(text: tables.Table) -> Table:
    above = tables.read_text(text.path).split("\n", text.lines[0] - 1)[:-1]
    table = Table(meta={"SYNTHET": True} if text.synthetic else {})
    for name, cells in text.cells.items():
        if _KNOWN.get(name) in COLUMN_UNITS:
            table[name] = text.numbers(name)
            continue
        # The text reader folds names; the user's own columns get their spelling back.
        pattern = r"(?<!\w)" + r"[\s_-]+".join(map(re.escape, name.split("_"))) + r"(?!\w)"
        spelled = re.search(pattern, "\n".join(reversed(above)), re.IGNORECASE)
        table[spelled[0] if spelled else name] = _own_column(text, name, cells)
    return table


def _own_column(text: tables.Table, name: str, cells: Sequence[str]) -> Any:
    """Whole numbers, numbers or text: the first that loses nothing."""
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})", cell) for cell in cells):
        return np.array(cells).astype(np.int64)
    if any(re.fullmatch(r"0\d+|\d{16,}", cell) for cell in cells):
        return np.array(cells)
    try:
        return text.numbers(name)
    except InputError:
        return np.array(cells)


def _checked_column(name: str, column: Any, place: Callable[[int], str]) -> Column:
    def refuse(bad: Any, cause: str) -> None:
        if np.any(bad):
            row, count = int(np.argmax(bad)), int(np.sum(bad))
            others = f" (and in {count - 1} more rows)" if count > 1 else ""
            raise InputError(f"{place(row)}: {name} {cause.format(values[row])}{others}")

    values = np.asarray(column)
    if values.ndim != 1:
        raise InputError(f"column '{name}' must hold one value a row")
    refuse(np.ma.getmaskarray(column), "is empty or NaN")
    if name in FLAG_COLUMNS:
        if values.dtype.kind in "US":
            spellings, index = np.unique(values.astype(str), return_inverse=True)
            flags = np.array([_TRUTH.get(word.strip().lower(), -1) for word in spellings])[index]
        else:
            flags = values
        refuse((flags != 0) & (flags != 1), "must be true or false, or 1 or 0, not '{}'")
        return Column(flags.astype(bool))
    if values.dtype.kind not in "fiu":
        raise InputError(f"column '{name}' must hold numbers, but it holds text such as '{values[0]}'")
    single = values.dtype.kind == "f" and values.itemsize == 4 and name not in ("redshift", "ra", "dec")
    values = _in_usual_unit(name, values, column.unit).astype(np.float32 if single else float, copy=False)
    refuse(~np.isfinite(values), "is {}, not a finite number")
    typical = np.median(values[values > 0][:100_000]) if (values > 0).any() else np.inf
    if name in _MASSES + _LUMINOSITIES and typical < 20:
        raise InputError(
            f"column '{name}' is typically {typical:.3g}, which looks like a logarithm or another unit; "
            f"give the values themselves, in {COLUMN_UNITS[name]}"
        )
    low, high = _RANGES.get(name, (0.0, 1e30))
    refuse((values < low) | (values > high), f"is {{:g}}, outside the accepted range, {low:g} to {high:g}")
    return Column(values, unit=COLUMN_UNITS[name] or None, copy=False)


def _in_usual_unit(name: str, values: Any, unit: Any) -> Any:
    usual = units.Unit(COLUMN_UNITS[name])
    if isinstance(unit, units.UnrecognizedUnit):
        # FITS knows few spellings; astropy's own parser knows Msun, degree and dex(solMass).
        unit = units.Unit(re.sub(r"^degrees$", "deg", str(unit), flags=re.IGNORECASE), parse_strict="silent")
    if unit is None or unit in (usual, units.dimensionless_unscaled):
        return values
    try:
        return unit.to(usual, values.astype(float))
    except ValueError:
        raise InputError(f"column '{name}' is in '{unit}', which cannot be converted to '{usual}'") from None
