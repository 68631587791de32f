"""A catalogue's columns as its file has them, whether that is FITS, ECSV or other text."""

import codecs
import gzip
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from astropy.io import ascii
from astropy.table import Table

from faintline.core.errors import CUT_SHORT, InputError, located
from faintline.io import tables
from faintline.io.cells import ENDS_IN_A_ROW, is_number, lost_its_end, split
from faintline.io.fits_files import open_fits, reading
from faintline.io.fits_tables import FitsTable, fits_tables
from faintline.io.selection import Selection
from faintline.io.table_headers import SEARCHED_LINES, find_header, is_rule, name_and_unit, units_row

MAX_LOOSE_BYTES = tables.MAX_TABLE_BYTES
"""Larger text is a program's output, and goes to a quicker reader that needs every row to be whole."""

POSITIONS = {
    "ra": (r"_?(ra|alpha)_?(j2000|icrs)", r"ra_?deg(rees)?|right_ascension"),
    "dec": (r"_?(dec?|delta)_?(j2000|icrs)", r"dec?_?deg(rees)?|declination|decl"),
}
"""The other names that they go by, best first."""

_LAYOUT_CARDS = re.compile(
    r"XTENSION|BITPIX|NAXIS\d*|[PG]COUNT|TFIELDS|THEAP|T[A-Z]+\d+|CHECKSUM|DATASUM|SIMPLE|EXTEND"
)
_KEPT_CARDS = ("FLFORMAT", "SYNTHET")


@dataclass(frozen=True, eq=False)
class StoredColumns:
    """Columns under keys of no meaning. `numbered` has the keys of columns by their numbers, from 1.

    `values` gives a column, and `unit` its unit's text. `lines` has each row's line in a text file.
    """

    headings: Mapping[str, str]
    numbered: Mapping[int, str]
    size: int
    values: Callable[[str], Any]
    unit: Callable[[str], str]
    meta: Mapping[str, Any] = field(default_factory=dict)
    lines: Sequence[int] | None = None
    decimal_comma: bool | None = None


@contextmanager
def open_source(path: Path, selection: Selection, hdu: int | str | None = None) -> Iterator[StoredColumns]:
    """Errors and warnings from inside name the file."""
    if not path.exists():
        raise tables.missing_file(path)
    with _as_format(path, "text, FITS or gzip"):
        with path.open("rb") as stream:
            opener: Any = gzip.open if stream.read(2) == b"\x1f\x8b" else open
        with opener(path, "rb") as stream:
            start = stream.read(16).removeprefix(codecs.BOM_UTF8)
    positions = {name: selection.columns[name] for name in POSITIONS if name in selection.columns}
    if start.startswith(b"SIMPLE") or path.suffix.lower() == ".fits":
        with open_fits(path) as hdus, reading(path):
            yield _of_fits(_with_positions(fits_tables(hdus, hdu), positions))
    elif start.startswith(b"# %ECSV") or opener is not open or path.stat().st_size > MAX_LOOSE_BYTES:
        with _as_format(path, "UTF-8 text"), opener(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read()
        with reading(path):
            source = _of_ecsv(text) if text.startswith("# %ECSV") else _of_plain_text(text, positions)
            del text
            yield source
    else:
        source = _of_loose_text(path, selection, positions)
        with reading(path):
            yield source


def source_of(table: Table, meta: Mapping[str, Any] | None = None) -> StoredColumns:
    table = Table(table, copy=False)
    return StoredColumns(
        {name: name for name in table.colnames},
        dict(enumerate(table.colnames, 1)),
        len(table),
        table.columns.__getitem__,
        lambda key: str(getattr(table[key], "unit", None) or ""),
        table.meta if meta is None else meta,
    )


@contextmanager
def _as_format(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a damaged file raises into one message."""
    with located(path):
        try:
            yield
        except EOFError:
            raise InputError(CUT_SHORT) from None
        except (OSError, UnicodeDecodeError, zlib.error) as error:
            raise InputError(f"this cannot be read as {kind}: {error}") from None


def _with_positions(found: Sequence[FitsTable], positions: Mapping[str, str | int]) -> FitsTable:
    """Of a file's tables, the one that has the objects."""
    if not found:
        raise InputError("there is no table here; a catalogue is a FITS table, not an image")
    named = positions.get("ra")
    pattern = re.escape(named) if isinstance(named, str) else "|".join(("ra", *POSITIONS["ra"]))
    having = [each for each in found if any(re.fullmatch(pattern, name, re.I) for name in each.names)]
    if len(having) > 1:
        listed = ", ".join(repr(each.hdu.name) for each in having)
        raise InputError(f"the extensions {listed} all have positions; give one's name or number as `hdu`")
    return having[0] if having else found[0]


def _of_fits(table: FitsTable) -> StoredColumns:
    cards, meta = table.cards, {}
    for key in cards:
        try:
            if not _LAYOUT_CARDS.fullmatch(key):
                meta[key] = cards[key]
        except InputError:
            if key in _KEPT_CARDS:
                raise
    if comments := list(table.hdu.header.get("COMMENT", ())):
        meta["comments"] = comments
    headings = {str(place): name for place, name in enumerate(table.names)}
    return StoredColumns(
        headings,
        dict(enumerate(headings, 1)),
        cards["NAXIS2"],
        lambda key: table.column(int(key)),
        lambda key: table.unit(int(key)),
        meta,
    )


def _of_loose_text(path: Path, selection: Selection, positions: Mapping[str, str | int]) -> StoredColumns:
    mentioned = (*selection.columns.values(), *selection.rows, *selection.units)
    numbers = {int(each) for each in mentioned if str(each).isdecimal()} - set(positions.values())
    chosen = {**positions, **{f"column_{number}": number for number in numbers}}
    text = tables.read_table_as(path, [POSITIONS], selection=Selection(chosen))

    def cells(key: str) -> Sequence[str]:
        try:
            return text.raw(key)
        except InputError as error:  # `open_source` names the file
            raise InputError(str(error).removeprefix(str(path)).lstrip(":, ")) from None

    return StoredColumns(
        {key: text.headings[key] or key for key in text.cells},
        {column: key for key, column in chosen.items() if isinstance(column, int)},
        len(text.lines),
        cells,
        lambda key: text.units.get(key, ""),
        {"SYNTHET": True} if text.synthetic else {},
        text.lines,
        text.decimal_comma,
    )


def _of_ecsv(text: str) -> StoredColumns:
    if not (names := re.search(r"^[^#\s].*\n", text, re.MULTILINE)):
        raise InputError("the file ends before its rows, so it seems to be cut short")
    above = text[: names.end()]
    separator = "," if re.search(r"^# delimiter: *['\"]?,", above, re.MULTILINE) else " "
    rows = _whole_rows(text[names.end() :], separator, len(split(names[0], separator)))
    return source_of(_parsed(above + rows, format="ecsv"))


def _of_plain_text(text: str, positions: Mapping[str, str | int]) -> StoredColumns:
    lines = text[:10_000_000].split("\n")[:SEARCHED_LINES]
    header = find_header(lines, [POSITIONS], positions, False)
    start, separator, width = header.start, header.separator, len(header.headings)
    units = [name_and_unit(heading)[1] for heading in header.headings]
    for line in lines[start : start + 3]:
        if not ((stated := units_row(line, separator, width)) or is_rule(line)):
            break
        start, units = start + 1, stated or units
    rows = text[sum(len(line) + 1 for line in lines[:start]) :]
    rows = _whole_rows(rows.replace("\t", " ") if separator == " " else rows, separator, width)
    table = _parsed(rows, format="no_header", delimiter=separator, comment=None)
    if len(table.colnames) != width:
        raise InputError(f"the rows have {len(table.colnames)} cells under {width} columns")
    keys, synthetic = table.colnames, "SYNTHETIC DATA" in "".join(lines[:start]).upper()
    return StoredColumns(
        {key: heading or key for key, heading in zip(keys, header.headings, strict=True)},
        dict(enumerate(keys, 1)),
        len(table),
        table.columns.__getitem__,
        dict(zip(keys, units, strict=True)).__getitem__,
        {"SYNTHET": True} if synthetic else {},
    )


def _whole_rows(rows: str, separator: str, width: int) -> str:
    """The text below a header, without its comments. A label such as #12 is quoted, so that its row stays."""
    *above, last = (split(line, separator) for line in rows[-100_000:].split("\n")[-100:])
    ends = [cells[-1] for cells in above[1:] if len(cells) == width]
    if any(last) and last[0][:1] != "#":  # programs end their last row with a newline
        is_shorter = len(last[-1]) < min(map(len, ends), default=0)
        if len(last) < width or is_shorter or lost_its_end(last[-1], ends):
            raise InputError(f"{ENDS_IN_A_ROW}; if it is whole, end it with a newline")
    if "#" in rows:
        plain = re.findall(r"^[^#\n].*", rows[:100_000], re.MULTILINE)[:SEARCHED_LINES]
        labelled = not plain or not all(is_number(split(line, separator)[0]) for line in plain)

        def kept(line: re.Match[str]) -> str:
            cells = split(line[0], separator)
            is_row = len(cells) == width and cells[0][1:2].strip(" #") and any(map(is_number, cells[1:]))
            return line[0].strip().replace(cells[0], f'"{cells[0]}"', 1) if labelled and is_row else ""

        rows = re.sub(r"^ *#.*", kept, rows, flags=re.MULTILINE)
    if separator * (width - 1) + "\n" in rows:  # a spreadsheet's empty rows
        rows = re.sub(rf"^{re.escape(separator)}+$", "", rows, flags=re.MULTILINE)
    if not rows or rows.isspace():
        raise InputError("the catalogue has no rows")
    return rows


def _parsed(text: str, **options: Any) -> Table:
    try:
        return ascii.read(text + "\n", guess=False, **options)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"this cannot be read as a table: {str(error)[:300]}") from None
