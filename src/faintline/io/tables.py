"""Text tables as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError, located, suggest
from faintline.core.files import replacing, write_text
from faintline.io.cells import has_decimal_commas, is_missing, to_numbers, why_not_a_number
from faintline.io.formats import check_format
from faintline.io.selection import WHOLE, Selection
from faintline.io.table_headers import Form, ecsv_header, find_header, folded, name_and_unit, place_of
from faintline.io.table_rows import read_rows

FORMAT_VERSION = 1
MAX_TABLE_BYTES = 50_000_000

_FORMAT_LINE = re.compile(r"^[^\w\n]*faintline table, format (\d+)", re.MULTILINE)
_SYNTHETIC = "SYNTHETIC DATA"


@dataclass(frozen=True)
class Table:
    """The cells of a text file under lower-case column names, with the line that each row came from.

    `units` and `headings` are as the file has them, and `notes` are its title and comments above the rows.
    `all_lines` has those of the rows that were cut, too. `doubts` says why a column cannot be used.
    """

    path: Path
    cells: Mapping[str, Sequence[str]]
    lines: Sequence[int]
    decimal_comma: bool
    synthetic: bool
    units: Mapping[str, str] = field(default_factory=dict)
    headings: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    all_lines: Sequence[int] = ()
    doubts: Mapping[str, tuple[int | None, str]] = field(default_factory=dict)

    def __contains__(self, column: str) -> bool:
        return folded(column) in self.cells or folded(column) in self.doubts

    def raw(self, column: str) -> Sequence[str]:
        """A column, whose cells can be empty."""
        if doubt := self.doubts.get(folded(column)):
            line, cause = doubt
            if line is None:
                raise InputError(f"{self.path}: {cause}")
            if line == self.lines[-1]:
                raise self.error(-1, cause)
        if column not in self:
            found = ", ".join(self.cells)
            raise InputError(f"{self.path}: there is no column '{column}'; the columns are {found}")
        return self.cells[folded(column)]

    def text(self, column: str) -> list[str]:
        """A column in which every cell is filled."""
        cells = list(self.raw(column))
        if "" in cells:
            raise self.error(cells.index(""), f"the cell in column '{column}' is empty")
        return cells

    def numbers(self, column: str) -> Array:
        """A column of finite numbers."""
        cells = self.text(column)
        numbers = to_numbers(cells, self.decimal_comma)
        if not (finite := np.isfinite(numbers)).all():
            row = int(finite.argmin())
            raise self.error(row, f"column '{column}': {why_not_a_number(cells[row])}")
        return numbers

    def numbers_or_nan(self, column: str) -> Array:
        """A column, with NaN for each cell that holds no number."""
        return to_numbers(self.raw(column), self.decimal_comma)

    def positive(self, column: str) -> Array:
        """A column of numbers above zero."""
        numbers = self.numbers(column)
        if (numbers <= 0).any():
            row = int((numbers <= 0).argmax())
            raise self.error(row, f"column '{column}' must be positive, not {numbers[row]:g}")
        return numbers

    def select(self, kept: ArrayLike) -> Self:
        """The rows that a mask picks."""
        rows = np.flatnonzero(kept).tolist()
        if len(rows) == len(self.lines):
            return self
        cells = {name: [column[row] for row in rows] for name, column in self.cells.items()}
        return replace(self, cells=cells, lines=[self.lines[row] for row in rows])

    def given_unit(self, column: str, selection: Selection) -> str | None:
        """The unit that `selection` gives a column, under our name for it or the file's."""
        heading = self.headings.get(folded(column), "")
        names = {folded(column), folded(heading), name_and_unit(heading)[0]}
        return next((unit for name, unit in selection.units.items() if folded(name) in names), None)

    def error(self, row: int, cause: str) -> InputError:
        """An error that names the file and the line of `row`."""
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}")


def read_text(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> str:
    """The text of a user's file."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: the file is larger than the limit of {max_bytes / 1e6:g} MB")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise missing_file(path) from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it again as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def missing_file(path: Path) -> InputError:
    """The error for a file that is not there, with the nearest name in its folder."""
    hint = suggest(path.name, sorted(entry.name for entry in path.parent.glob("*")))
    return InputError(f"{path}: no such file" + (f"; {hint}" if hint.startswith("did") else ""))


def read_table(
    path: Path, required: Sequence[str], *, headerless: bool = False, selection: Selection = WHOLE
) -> Table:
    """Read the table whose header is the last line, above the data, that names every `required` column.

    With `headerless`, a file that has just those columns, in that order, may go without a header.
    The columns that `selection` names take our names, and its rows are kept. Its units are the caller's job.
    """
    return read_table_as(path, [dict.fromkeys(required, ())], headerless=headerless, selection=selection)


def read_table_as(
    path: Path, forms: Sequence[Form], *, headerless: bool = False, selection: Selection = WHOLE
) -> Table:
    """Read a table that has the columns of any one of `forms`."""
    text = read_text(path)
    if stated := _FORMAT_LINE.search(text):
        check_format(f"{path}: the table", stated[1], FORMAT_VERSION)
    lines = text.split("\n")
    spelt = {folded(name): name for form in forms for name in form}
    chosen = {spelt.get(folded(name), name): column for name, column in selection.columns.items()}
    with located(path):
        header = find_header(lines, forms, chosen, headerless)
        ecsv_units, ecsv_notes = ecsv_header(lines) if text.startswith("# %ECSV") else ({}, None)
        ours = dict(header.places) | {
            name: _place(f"columns.{name}", column, header.headings) for name, column in chosen.items()
        }
        names, doubts = _names(header.headings, ours)
        for name in selection.rows.keys() | selection.units.keys():
            if folded(name) not in names:
                names[folded(name)] = _place("rows or units", name, header.headings)
    rows = read_rows(path, lines, header)
    units = [
        in_row or unit or ecsv_units.get(folded(heading), "")
        for heading, in_row in zip(header.headings, rows.units, strict=True)
        for unit in [name_and_unit(heading)[1]]
    ]
    for name, place in names.items():
        if place in rows.cut_columns:
            doubts[name] = (rows.lines[-1], rows.cut_columns[place])
    above = lines[: rows.lines[0] - 1]
    notes = [line for index, line in enumerate(above, 1) if index != header.start or not any(header.headings)]
    table = Table(
        path,
        {name: [cells[place] for cells in rows.cells] for name, place in names.items()},
        rows.lines,
        "," in text and has_decimal_commas([cell for cells in rows.cells for cell in cells]),
        synthetic=any(_SYNTHETIC in line.upper() for line in above),
        units={name: units[place] for name, place in names.items() if units[place]},
        headings={name: header.headings[place] for name, place in names.items()},
        notes=notes if ecsv_notes is None else ecsv_notes,
        all_lines=rows.lines,
        doubts=doubts,
    )
    return _cut(table, selection)


def _cut(table: Table, selection: Selection) -> Table:
    """The rows that `selection` keeps. A range drops missing values, but a slip in a number is refused."""
    for name in selection.rows:
        table.raw(name)  # its errors name the file themselves
    size = len(table.lines)
    with located(table.path):
        kept = selection.kept(size, table.numbers_or_nan, table.raw)
    ranges = [name for name, wanted in selection.rows.items() if np.ndim(wanted)]
    for name in ranges:
        others = Selection(rows={key: wanted for key, wanted in selection.rows.items() if key != name})
        unread = others.kept(size, table.numbers_or_nan, table.raw) & np.isnan(table.numbers_or_nan(name))
        if slips := [row for row in np.flatnonzero(unread).tolist() if not is_missing(table.raw(name)[row])]:
            raise table.error(slips[0], f"column '{name}': {why_not_a_number(table.raw(name)[slips[0]])}")
    return table.select(kept)


def refuse_unknown_columns(selection: Selection, known: Collection[str]) -> None:
    """A misspelt key of `columns` would leave the file's column of the right spelling in use."""
    for name in selection.columns:
        if folded(name) not in map(folded, known):
            raise InputError(f"columns: unknown key '{name}'; {suggest(name, known)}")


def _place(key: str, column: str | int, headings: Sequence[str]) -> int:
    if (place := place_of(column, headings)) is None:
        hint = suggest(str(column), filter(None, headings)) if any(headings) else f"it has {len(headings)}"
        raise InputError(f"{key}: there is no column '{column}'; {hint}")
    return place


def _names(
    headings: Sequence[str], ours: Mapping[str, int]
) -> tuple[dict[str, int], dict[str, tuple[int | None, str]]]:
    """The index of the column of each name, and the names that several columns share."""
    own = [name_and_unit(heading)[0] for heading in headings]
    counts = Counter(own)
    taken = {folded(name): place for name, place in ours.items()}
    names: dict[str, int] = {}
    doubts: dict[str, tuple[int | None, str]] = {}
    for place, name in enumerate(own):
        if place in taken.values():
            names |= {our: place for our, taken_place in taken.items() if taken_place == place}
        elif name in taken or (name and counts[name] > 1):
            names[f"{name}_{place + 1}"] = place
            if name not in taken:
                doubts[name] = (None, f"two columns are named '{name}'")
        elif name:
            names[name] = place
    return names, doubts


def write_table(path: Path, columns: Mapping[str, Any], notes: Sequence[str], *, synthetic: bool) -> None:
    """Write a comma-separated table that `read_table` reads back exactly."""
    text = io.StringIO()
    text.writelines(f"# {line}\n" for line in _preamble(notes, synthetic))
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True))
    write_text(path, text.getvalue())


def write_matrix(path: Path, matrix: Array, notes: Sequence[str], *, synthetic: bool) -> None:
    """Write a matrix as text, to 12 digits."""
    with replacing(path) as stream:
        np.savetxt(
            stream, matrix, fmt="%.12g", header="\n".join(_preamble(notes, synthetic)), encoding="utf-8"
        )


def _preamble(notes: Sequence[str], synthetic: bool) -> list[str]:
    marker = [f"{_SYNTHETIC}: drawn from a model, not measured."] if synthetic else []
    return [f"faintline table, format {FORMAT_VERSION}", *marker, *"\n".join(notes).splitlines()]
