"""A batch of points, and the work that its factors share."""

from collections.abc import Callable
from typing import Any, TypeAlias

from faintline.core.arrays import Array, Values

Evaluator: TypeAlias = Callable[[Values], Array]


class Batch(dict[str, Array]):
    """The parameters' values at some points. `kept` holds what has been worked out from them."""

    def __init__(self, values: Values) -> None:
        super().__init__(values)
        self.kept: dict[object, Any] = {}


def kept_in(values: Values) -> dict[object, Any]:
    """Where to keep a result that other factors may want at these `values`."""
    return values.kept if isinstance(values, Batch) else {}
