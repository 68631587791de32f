"""The cells of a line of text, and the numbers in them, as people and spreadsheets write them."""

import csv
import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from faintline.core.arrays import Array

# Commas come last but one: beside another separator they are decimal marks.
SEPARATORS = (";", "\t", "|", ",", " ")
ENDS_IN_A_ROW = "the file ends in the middle of this row, so it seems to be cut short or still being written"

TRUTH = dict.fromkeys(("true", "t", "yes", "1", "1.0"), True)
TRUTH |= dict.fromkeys(("false", "f", "no", "0", "0.0"), False)

_NUMBER_SPELLING = str.maketrans({"\N{MINUS SIGN}": "-", "D": "e", "d": "e"})
_MISSING = re.compile(r"[-.?*]*|#?n/?a|[+-]?nan|null|none", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_COMMENT = re.compile(r'(^"?|\s)#(?!N/A|[A-Z/0]+[!?]).*')  # but not a spreadsheet's #N/A or #DIV/0!


def without_comment(line: str) -> str:
    return _COMMENT.sub("", line) if "#" in line else line


def is_comment(line: str) -> bool:
    return "#" in line and bool(_COMMENT.match(line.lstrip()))


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return (line.split() or [""]) if separator == " " else list(map(str.strip, line.split(separator)))
    if separator == " ":
        line = " ".join(line.split())
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def split_row(line: str, separator: str, width: int) -> list[str]:
    """The cells of a row that should have `width`. Tabs that only align the columns count as spaces."""
    cells = split(line, separator)
    if separator == "\t" and (len(cells) != width or not cells[-1]):
        words = split(line, " ")
        if len(words) == width and (len(cells) != width or all(map(is_number, words))):
            return words
    return cells


def numeric_separator(line: str) -> str | None:
    """The separator under which a line holds only numbers, if there is one."""
    for separator in SEPARATORS:
        cells = [cell for cell in split(without_comment(line), separator) if cell]
        if len(cells) > (separator != " ") and all(map(is_number, cells)):
            return separator
    return None


def lost_its_end(cell: str, others: Sequence[str]) -> bool:
    """Whether the last cell of a file with no final newline lacks digits that all above it have."""
    if len(others) < 3 or not all(map(is_number, others)):
        return False
    if not is_number(cell):
        return True
    if re.search(r"[eE][+-]\d$", cell) and any(re.search(r"[eE][+-]0\d", other) for other in others):
        return True
    if all("e" in other.lower() for other in others) and not re.search(r"[eE][+-]?\d\d", cell):
        return all(re.search(r"\..*[eE][+-]\d\d", other) for other in others)
    decimals = {len(other.partition(".")[2]) for other in others}
    # Shortest forms of full-precision numbers differ by a few digits.
    least = min(decimals) if len(decimals) == 1 else min(decimals) - 4
    return least >= 3 and len(cell.partition(".")[2]) < least


def is_missing(cell: str) -> bool:
    """Whether a cell says that it has no value."""
    return bool(_MISSING.fullmatch(cell))


def is_number(cell: str) -> bool:
    return cell.lower() == "nan" or not math.isnan(_number(cell, "," in cell))


def has_decimal_commas(cells: Sequence[str]) -> bool:
    """Whether some cell, such as 0,25 and unlike 1,250, can only be read with a decimal comma."""
    return any("," in cell and not _THOUSANDS.fullmatch(cell) and is_number(cell) for cell in cells)


def to_numbers(cells: Sequence[str], decimal_comma: bool) -> Array:
    """Each cell's number, or NaN."""
    with suppress(ValueError):
        if not decimal_comma:
            return np.fromiter(map(float, cells), float, len(cells))
    return np.array([_number(cell, decimal_comma) for cell in cells])


def _number(cell: str, decimal_comma: bool) -> float:
    if decimal_comma:
        if _THOUSANDS.fullmatch(cell) and "." in cell:
            return math.nan
        cell = cell.replace(",", ".")
    try:
        return float(cell)
    except ValueError:
        try:
            return float(cell.translate(_NUMBER_SPELLING))
        except ValueError:
            return math.nan


def why_not_a_number(cell: str) -> str:
    if not cell:
        return "the cell is empty"
    if _THOUSANDS.fullmatch(cell):
        return f"'{cell}' could hold a decimal mark or a thousands separator; use decimal points only"
    return f"'{cell[:40]}' is not a finite number"
