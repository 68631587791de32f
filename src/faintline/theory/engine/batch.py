"""A batch of points, and the work that its factors share."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from faintline.core.arrays import Array, Values

Evaluator: TypeAlias = Callable[[Values], Array]
Shortcut: TypeAlias = Callable[[Values, Array], object]
"""It writes a factor straight into its (node, point) part of a table, which spares a large copy."""
Loads: TypeAlias = Callable[[Values], list[Array]]
"""What each part of a profile holds in a halo, shaped (mass, point), or (z, mass, point) if it evolves."""


class Batch(dict[str, Array]):
    """The parameters' values at some points. `kept` holds what has been worked out from them."""

    def __init__(self, values: Values) -> None:
        super().__init__(values)
        self.kept: dict[object, Any] = {}


def kept_in(values: Values) -> dict[object, Any]:
    """Where to keep a result that other factors may want at these `values`."""
    return values.kept if isinstance(values, Batch) else {}


def shared_loads(prepare: Callable[[Array], Loads], z: Array, label: object) -> Loads:
    """`prepare(z)`, but only for the redshifts at which the batch keeps no loads under this `label`."""
    redshifts = tuple(z.ravel().tolist())
    prepared = cache(lambda few: prepare(np.reshape(few, (-1, 1, 1))))

    def evaluate(values: Values) -> list[Array]:
        found: dict[object, list[Array]] = kept_in(values).setdefault(label, {})
        if loads := found.get(None) or found.get(redshifts):
            return loads
        if missing := tuple(each for each in redshifts if each not in found):
            loads = found[missing] = prepared(missing)(values)
            if all(load.ndim < 3 for load in loads):
                return found.setdefault(None, loads)
            parts = [np.broadcast_to(load, (len(missing), *load.shape[-2:])) for load in loads]
            found.update(zip(missing, map(list, zip(*parts, strict=True)), strict=True))
        if missing != redshifts:
            found[redshifts] = [
                np.array(part) for part in zip(*(found[each] for each in redshifts), strict=True)
            ]
        return found[redshifts]

    return evaluate
