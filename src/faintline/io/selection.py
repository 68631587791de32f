"""What a user says of someone else's table: which columns to take, their units, and the rows to keep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintline.core.errors import InputError
from faintline.io.cells import TRUTH

Condition: TypeAlias = float | str | Sequence[float]


@dataclass(frozen=True)
class Selection:
    """The keys `columns`, `units` and `rows` of a table.

    `columns` gives, for a name of ours, the file's column: its header, or its number counted from 1.
    `units` gives a column's unit. `rows` gives a column's value, or closed range, in the rows to keep.
    The last two name a column as we do or as the file does.
    """

    columns: Mapping[str, str | int] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    rows: Mapping[str, Condition] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, column in self.columns.items():
            if not isinstance(column, str) and column < 1:
                raise InputError(f"columns.{name}: columns are counted from 1")
        for name, wanted in self.rows.items():
            if np.ndim(wanted) and (np.shape(wanted) != (2,) or not np.diff(wanted)[0] >= 0):
                raise InputError(f"rows.{name}: give one value, or a range as [low, high]")

    def kept(
        self, size: int, numbers: Callable[[str], ArrayLike], text: Callable[[str], ArrayLike]
    ) -> NDArray[np.bool_]:
        """Which of `size` rows pass every cut. `numbers` gives a column with NaN for cells that hold none."""
        kept = np.ones(size, dtype=bool)
        for name, wanted in self.rows.items():
            if isinstance(wanted, str | bool):
                cells = np.char.lower(np.char.strip(np.asarray(text(name), dtype=str)))
                kept &= np.isin(cells, _spellings(wanted))
            else:
                values, limits = np.asarray(numbers(name)), np.atleast_1d(wanted).tolist()
                kept &= (values >= limits[0]) & (values <= limits[-1])
            if not kept.any():
                raise InputError(f"rows: no row is left by {name} = {wanted!r}")
        return kept


def _spellings(wanted: str | bool) -> list[str]:
    if isinstance(wanted, str):
        return [wanted.strip().lower()]
    return [word for word, meaning in TRUTH.items() if meaning == wanted]


WHOLE = Selection()
"""A table as it is."""
