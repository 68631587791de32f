"""Matrices of numbers, as text or as .npy files."""

import math
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.memory import require_memory
from faintline.io import cells
from faintline.io.table_headers import SEARCHED_LINES
from faintline.io.tables import missing_file, read_text
from faintline.records.measurements import MAX_ROWS


def read_matrix(path: Path, *, square: bool = True) -> Array:
    """Read a matrix from text, without row or column names, or from a .npy file."""
    return read_matrix_and_notes(path, square=square)[0]


def read_matrix_and_notes(path: Path, *, square: bool = True) -> tuple[Array, list[str]]:
    """A matrix, and the title and comments above it."""
    if path.suffix.lower() == ".npy":
        return _read_npy(path), []
    lines = read_text(path, max_bytes=25 * MAX_ROWS**2 // 8).split("\n")
    separators = enumerate(map(cells.numeric_separator, lines[:SEARCHED_LINES]))
    start, separator = next(((index, found) for index, found in separators if found), (len(lines), " "))
    decimal_comma = separator != "," and any("," in cells.without_comment(line) for line in lines[start:])
    rows: list[Array] = []
    diagonal: list[str] = []
    for number, line in enumerate(lines[start:], start=start + 1):
        line = cells.without_comment(line)
        # A matrix has no empty cells, so tabs can only align it.
        row = cells.split(line, " " if separator == "\t" else separator)
        while row and not row[-1]:
            row.pop()
        if not row:
            continue
        if (
            number == len(lines)
            and rows
            and (len(row) < rows[0].size or cells.lost_its_end(row[-1], diagonal))
        ):
            raise InputError(
                f"{path}, line {number}: {cells.ENDS_IN_A_ROW}; if it is whole, end it with a newline"
            )
        values = cells.to_numbers(row, decimal_comma)
        if not (finite := np.isfinite(values)).all():
            column = int(finite.argmin())
            cause = cells.why_not_a_number(row[column])
            raise InputError(f"{path}, line {number}, column {column + 1}: {cause}")
        if rows and values.size != rows[0].size:
            raise InputError(
                f"{path}, line {number}: {values.size} numbers, but the first row has {rows[0].size}"
            )
        if square and not rows:
            _require_room(path, (len(row), len(row)))
        diagonal.append(row[min(len(rows), len(row) - 1)])
        rows.append(values)
    if not rows:
        raise InputError(f"{path}: there is no row of numbers; a matrix has no row or column names")
    if square and len(rows) != rows[0].size:
        title = [n for n, line in enumerate(lines[:start], start=1) if cells.without_comment(line).strip()]
        hint = "; the file may be cut short" if len(rows) < rows[0].size else ""
        if title:
            hint = f"; line {title[-1]} is not all numbers, so it was taken for a title"
        raise InputError(f"{path}: the matrix is {len(rows)} x {rows[0].size}, not square{hint}")
    return np.array(rows), lines[:start]


def _require_room(path: Path, shape: tuple[int, ...]) -> None:
    size = " x ".join(f"{length:,}" for length in shape)
    if len(shape) > 2 or max(shape, default=0) > MAX_ROWS:
        raise InputError(f"{path}: the array is {size}, and the limit is {MAX_ROWS:,} x {MAX_ROWS:,}")
    # Checking and factoring a covariance takes five copies of it.
    require_memory(40.0 * math.prod(shape), f"{path}: a matrix of {size}", "use fewer rows")


def _read_npy(path: Path) -> Array:
    try:
        with path.open("rb") as stream:
            is_first_version = npy.read_magic(stream) == (1, 0)
            shape, *_ = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)
        _require_room(path, shape)
        return np.atleast_2d(np.load(path, allow_pickle=False).astype(float, casting="same_kind", copy=False))
    except FileNotFoundError:
        raise missing_file(path) from None
    except InputError:
        raise
    except (OSError, ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path}: this is not a NumPy array of numbers, or is cut short ({error})") from None
