"""The rows of a chain's tables: weight, minus log posterior, then the parameters."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.tables import read_text

# Fortran writes 0.1D+01, and leaves out the letter before an exponent of three digits.
_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[-+]\d{3}\b))")


@dataclass(frozen=True, eq=False)
class Rows:
    """One file's whole rows."""

    path: Path
    header: list[str]  # the parameters, if a comment above the rows names them
    values: Array  # (row, column)
    lines: list[int]
    cut_short: bool


def chain_files(root: Path) -> list[Path]:
    """ROOT.txt with CosmoMC's ROOT_1.txt and so on, or else Cobaya's ROOT.1.txt and so on."""
    if not root.parent.is_dir():
        return []
    files = sorted(
        path for path in root.parent.iterdir() if path.name.startswith(root.name) and path.is_file()
    )
    for ending in (r"(_\d+)?\.txt", r"\.\d+\.txt"):
        if found := [path for path in files if re.fullmatch(re.escape(root.name) + ending, path.name)]:
            return found
    return []


def read_rows(path: Path) -> Rows:
    """Read a table. A last row that is unfinished, or has no line end and so may be, is left out."""
    # Its size is no reason to refuse a chain that memory holds, or that grows as it is read.
    *ended, rest = read_text(path, 2**62).split("\n")
    header: list[str] = []
    rows: list[str] = []
    lines: list[int] = []
    for number, line in enumerate(ended, start=1):
        row = line.partition("#")[0].strip()
        if not rows and (words := line.lstrip("# \t").split()) and words[0].lower() == "weight":
            header = [word.rstrip("*") for word in words[2:]]
        elif row:
            rows.append(row)
            lines.append(number)
    cut_short = bool(rest.partition("#")[0].strip())
    if len(rows) > 1 and len(rows[-1].split()) < len(rows[0].split()):
        del rows[-1], lines[-1]
        cut_short = True
    try:
        values = np.loadtxt(rows, ndmin=2) if rows else np.empty((0, 0))
    except ValueError:
        values = _row_by_row(path, rows, lines)
    return Rows(path, header, values, lines, cut_short)


def _row_by_row(path: Path, rows: list[str], lines: list[int]) -> Array:
    """The slow way, which knows Fortran's numbers and can name a line at fault."""
    values = np.empty((len(rows), len(rows[0].split())))
    for index, (row, line) in enumerate(zip(rows, lines, strict=True)):
        try:
            numbers = [float(cell) for cell in _FORTRAN_EXPONENT.sub("e", row).split()]
        except ValueError:
            raise InputError(
                f"{path}, line {line}: a chain holds numbers with decimal points and spaces between them, "
                f"and comments after a #, not {row[:60]!r}"
            ) from None
        if len(numbers) != values.shape[1]:
            raise InputError(
                f"{path}, line {line}: there are {len(numbers)} numbers, "
                f"but {values.shape[1]} on line {lines[0]}"
            )
        values[index] = numbers
    return values
