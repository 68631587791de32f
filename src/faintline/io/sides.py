"""The dust templates and lensing table of the SIDES release (Bethermin et al. 2017, 2022; MIT licence)."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.datasets import RemoteFile
from faintline.io.matrices import read_matrix

_RELEASE = (
    "https://raw.githubusercontent.com/Yogesh3/sides/8be4913f3705f1fe2bb96efb39dfdda6eb05c4e8/PYSIDES/pysides"
)


def _released(path: str, sha256: str) -> RemoteFile:
    return RemoteFile(f"sides/{Path(path).name}", f"{_RELEASE}/{path}", sha256)


MAIN_SEQUENCE = _released(
    "SEDfiles/SEDs_MS.txt", "4230ef7addae52ceaca20685861a4c61a292e4fca6eeb0e6746b00adf65f68c8"
)
STARBURST = _released(
    "SEDfiles/SEDs_SB.txt", "3ef19dfbb78796e26f7a175e018c51bdede6b51146498d5a1852b0053087d259"
)
LENSING = _released(
    "Psupmu_table_Bethermin17.txt", "d2c626315c649cf955a1c40d867a35faa4580b9b355601c1ac4f16d51e5247c5"
)

DUST_TEMPLATES: Mapping[str, Callable[[], Path]] = {
    "sides_main_sequence": MAIN_SEQUENCE.fetch,
    "sides_starburst": STARBURST.fetch,
}
LENSING_TABLES: Mapping[str, Callable[[], Path]] = {"sides_lensing": LENSING.fetch}


def read_grid(path: Path, rows: str, columns: str) -> tuple[Array, Array, Array]:
    """The row labels, column labels and values of a matrix with labels on its edges and 0 in the corner.

    `rows` and `columns` say what the labels are, for messages.
    """
    matrix = read_matrix(path, square=False)
    if matrix.ndim != 2 or matrix.shape[0] < 3 or matrix.shape[1] < 2 or matrix[0, 0] != 0:
        raise InputError(
            f"{path}: the first row must hold 0 and then the {columns}, and two or more rows must follow, "
            f"starting with the {rows}"
        )
    for labels, meaning in ((matrix[1:, 0], rows), (matrix[0, 1:], columns)):
        if labels[0] < 0 or (np.diff(labels) <= 0).any():
            raise InputError(f"{path}: the {meaning} must ascend, and not be negative")
    return matrix[1:, 0], matrix[0, 1:], matrix[1:, 1:]
