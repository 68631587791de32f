"""GetDist's search for a 2D bandwidth, which would otherwise take most of a triangle plot's time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from getdist import kde_bandwidth

_Search: Any = kde_bandwidth.KernelOptimizer2D


class _RememberingSearch(_Search):  # type: ignore[misc]
    """Its recursions reach each of their functionals by many routes. The bandwidths are the same."""

    @cached_property
    def _found(self) -> dict[tuple[float, ...], float]:
        return {}

    def func2d(self, s: Sequence[int], t: float) -> float:
        if (key := (0, *s, t)) not in self._found:
            self._found[key] = super().func2d(s, t)
        return self._found[key]

    def func2d_odd(self, s: Sequence[int], t: float) -> float:
        if (key := (1, *s, t)) not in self._found:
            self._found[key] = super().func2d_odd(s, t)
        return self._found[key]


@contextmanager
def quick_bandwidths() -> Iterator[None]:
    """GetDist takes no argument for its search, so this stands in for a while."""
    kde_bandwidth.KernelOptimizer2D = _RememberingSearch
    try:
        yield
    finally:
        kde_bandwidth.KernelOptimizer2D = _Search
