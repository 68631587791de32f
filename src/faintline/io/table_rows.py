"""The rows below a text table's header, told from its comments, units and rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from faintline.core.errors import InputError
from faintline.io.cells import ENDS_IN_A_ROW, is_comment, is_number, lost_its_end, split_row, without_comment
from faintline.io.table_headers import Header, folded, is_rule, units_row


@dataclass(frozen=True)
class TableRows:
    """Each row's line number and cells, the units of a units row, and why the last row's end is in doubt."""

    lines: list[int]
    cells: list[list[str]]
    units: list[str]
    cut_columns: dict[int, str]


def read_rows(path: Path, lines: Sequence[str], header: Header) -> TableRows:
    """Every row, with a cell for each column."""
    separator, width = header.separator, len(header.headings)
    names = list(map(folded, header.headings))
    rows: dict[int, list[str]] = {}
    hashed: dict[int, list[str]] = {}
    units, cut = None, {}
    for number, line in enumerate(lines[header.start :], start=header.start + 1):
        if not rows and not units and (units := units_row(line, separator, width)):
            continue
        cells = split_row(line, separator, width)
        if "#" in line:
            is_whole = len(cells) == width and any(map(is_number, cells[1:]))
            if is_comment(line):
                if is_whole and 0 not in header.places.values() and cells[0][1:2].strip(" #"):
                    (rows if line.startswith('"') else hashed)[number] = cells
                continue
            before = split_row(without_comment(line), separator, width)
            cells = cells if is_whole and len(before) < width else before
        if not any(cells) or is_rule(line):
            continue
        if cells[0][:1].lower() == names[0][:1] and list(map(folded, cells)) == names:
            continue  # where two tables were joined
        if len(cells) != width:
            if number == len(lines) and len(cells) < width:
                cut = dict.fromkeys(range(len(cells), width), ENDS_IN_A_ROW)
                if separator == " " or (rows and all(all(row) for row in rows.values())):
                    raise InputError(f"{path}, line {number}: {ENDS_IN_A_ROW}")
            elif any(cells[width:]) or (separator == " " and len(cells) < width):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells under {width} columns; "
                    "look for an empty cell or a stray separator"
                )
            cells += [""] * (width - len(cells))
        rows[number] = cells
    rows = _with_hashed(path, rows, hashed)
    if not rows:
        raise InputError(f"{path}: the table has no rows")
    found = list(rows.values())
    if len(lines) in rows and not cut and lost_its_end(found[-1][width - 1], _last_cells(found, width)):
        cut = {width - 1: f"{ENDS_IN_A_ROW}; if it is whole, end it with a newline"}
    return TableRows(list(rows), found, units or [""] * width, cut)


def _last_cells(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    return [cells[width - 1] for cells in rows[-100:-1]]


def _with_hashed(
    path: Path, rows: dict[int, list[str]], hashed: dict[int, list[str]]
) -> dict[int, list[str]]:
    """Lines such as "#12,150.1,2.2" can be rows whose first cell is a label, or rows commented out."""
    if not rows:
        return hashed
    if hashed and not all(is_number(cells[0]) for cells in rows.values()):
        number, cells = next(iter(hashed.items()))
        raise InputError(
            f"{path}, line {number}: '{cells[0][:40]}' could be a label, or the start of a comment; "
            "put it in double quotes to keep the row, or put a space after the # to leave the row out"
        )
    return rows
