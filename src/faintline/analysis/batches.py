"""Values of parameters that a user gives by name: one point, or arrays of samples."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError


def as_columns(values: Mapping[str, ArrayLike]) -> tuple[dict[str, Array], int | None]:
    """Arrays of one length; and that length, or None if all the values are single numbers."""
    arrays = {}
    for name, value in values.items():
        try:
            arrays[name] = array = np.asarray(value, dtype=float)
        except (TypeError, ValueError):
            raise InputError(f"parameters.{name}: give a number, or an array of samples") from None
        if array.ndim > 1 or not array.size:
            raise InputError(
                f"parameters.{name}: samples are a list of one or more, not shaped {array.shape}"
            )
        if not np.isfinite(array).all():
            raise InputError(f"parameters.{name}: a value is NaN or infinite")
    lengths = {name: array.size for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise InputError(f"the parameters must have the same number of samples, but {found}")
    count = max(lengths.values(), default=None)
    return {name: np.full(count or 1, array) for name, array in arrays.items()}, count


@dataclass(frozen=True, eq=False)
class Batches:
    """`count` samples of the free parameters, `size` at a time. A `count` of None is one point."""

    columns: Values
    count: int | None
    size: int

    def __iter__(self) -> Iterator[Values]:
        for start in range(0, self.count or 1, self.size):
            yield {name: column[start : start + self.size] for name, column in self.columns.items()}

    def joined(self, models: Iterable[Array]) -> Array:
        """The models of the batches, each shaped (row, point or 1), as (sample, row) or as (row,)."""
        table = np.empty(0)
        for index, model in enumerate(models):
            if not index:
                table = np.empty((self.count or 1, len(model)))
            table[index * self.size : (index + 1) * self.size] = model.T
        return table if self.count else table[0]
