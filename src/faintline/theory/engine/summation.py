"""Summing a table of terms for a batch of points, which run along the processor's vector lanes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from faintline.core.arrays import Array, Indices, Values
from faintline.core.jit import bare_loop
from faintline.theory.engine.batch import Batch, Evaluator, Shortcut

_LANES = 8  # numbers in a cache line


@dataclass(frozen=True)
class Costly:
    """A factor of these free `parameters` that deserves a shortcut. `on` prepares it at any of `nodes`."""

    parameters: tuple[str, ...]
    nodes: Array
    on: Callable[[Array], Evaluator]


@dataclass(frozen=True)
class Block:
    """The `places` in the table of factors that one evaluator fills, or else its `shortcut`."""

    places: slice
    evaluate: Evaluator
    costly: Costly | None = None
    shortcut: Shortcut | None = None

    @property
    def size(self) -> int:
        return self.places.stop - self.places.start


class _Terms(NamedTuple):
    """Each of `pairs` adds a place at the table's end, which holds the sum of those two."""

    rows: Indices
    weights: Array
    factors: np.ndarray
    scales: np.ndarray
    pairs: np.ndarray


@dataclass(frozen=True, eq=False)
class TermSum:
    """Predicts all rows for a batch of points. A term is its weight times the three places in `factors`.

    Each row of `products` is a place, and the two earlier ones whose product it holds.
    """

    component_names: tuple[str, ...]
    fixed: Values
    blocks: Sequence[Block]
    products: np.ndarray
    factor_count: int
    weights: Array
    components: Indices
    rows: Indices
    factors: np.ndarray
    scales: np.ndarray

    def __call__(self, free: Values) -> Array:
        """The model, shaped (row, point)."""
        return self._sum(free, self._merged)

    def by_component(self, free: Values) -> Mapping[str, Array]:
        """The parts that add up to the model, each shaped (row, point)."""
        count, size = len(self.component_names), len(self.scales)
        rows, scales = self.components * size + self.rows, np.tile(self.scales, (count, 1))
        parts = self._sum(free, _Terms(rows, self.weights, self.factors, scales, np.empty((0, 2), np.uint32)))
        return dict(zip(self.component_names, parts.reshape(count, size, parts.shape[1]), strict=True))

    @cached_property
    def _has_scales(self) -> bool:
        return bool(self.scales.any())

    @cached_property
    def _merged(self) -> _Terms:
        """As few terms as give the same totals."""
        keys = np.column_stack([self.rows, np.sort(self.factors[:, :2], axis=1), self.factors[:, 2]])
        order = np.lexsort(keys.T[::-1])
        keys = keys[order]
        first = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1))
        keys, weights = keys[first], np.add.reduceat(self.weights[order], first)
        # One- and two-halo terms differ only in their last factor, and many rows share the sum of the two.
        twins = np.flatnonzero((keys[1:, :3] == keys[:-1, :3]).all(axis=1) & (weights[1:] == weights[:-1]))
        twins = twins[np.diff(twins, prepend=-2) > 1]
        pairs, index = np.unique(
            np.column_stack([keys[twins, 3], keys[twins + 1, 3]]), axis=0, return_inverse=True
        )
        keys[twins, 3] = self.factor_count + index
        keys, weights = np.delete(keys, twins + 1, axis=0), np.delete(weights, twins + 1)
        # The rows of one spectrum share their first two factors, which stay in the cache if taken together.
        _, first, index = np.unique(keys[:, 1] << 32 | keys[:, 2], return_index=True, return_inverse=True)
        order = np.argsort(first[index], kind="stable")
        rows, factors = keys[order, 0], keys[order, 1:].astype(np.uint32)
        return _Terms(rows, weights[order], factors, self.scales, pairs.astype(np.uint32))

    @np.errstate(all="ignore")  # a shortcut can overflow at points that it then finds in full
    def _sum(self, free: Values, terms: _Terms) -> Array:
        points = max(map(len, free.values()), default=1)
        whole = {name: x if len(x) == points else np.broadcast_to(x, points) for name, x in free.items()}
        values = Batch({**self.fixed, **whole})
        places = self.factor_count + len(terms.pairs)
        memory = _aligned(places + len(terms.scales), points)
        table, total = memory[:places], memory[places:]
        table[0], table[:, points:], total[:] = 1, 1, 0
        for block in self.blocks:
            if block.shortcut:
                block.shortcut(values, table[block.places, :points])
            else:
                table[block.places, :points] = block.evaluate(values)
        # A loop that a model does not need is never compiled.
        if self.products.size:
            _multiply(table, self.products)
        if terms.pairs.size:
            _add_pairs(table[self.factor_count :], table, terms.pairs)
        _accumulate(total, table, terms.rows, terms.weights, terms.factors)
        if self._has_scales:
            _scale(total, table, terms.scales)
        return total[:, :points]


def _aligned(rows: int, points: int) -> Array:
    """An empty table whose rows fill whole cache lines. Vectors that straddle two take twice as long."""
    width = points + (-points % _LANES if points > _LANES else 0)
    memory = np.empty(rows * width + _LANES)
    start = -memory.ctypes.data // memory.itemsize % _LANES
    return memory[start : start + rows * width].reshape(rows, width)


@bare_loop
def _multiply(table: Array, products: np.ndarray) -> None:
    for product in range(len(products)):
        place, a, b = products[product, 0], products[product, 1], products[product, 2]
        for point in range(table.shape[1]):
            table[place, point] = table[a, point] * table[b, point]


@bare_loop
def _add_pairs(sums: Array, table: Array, pairs: np.ndarray) -> None:
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        for point in range(table.shape[1]):
            sums[pair, point] = table[a, point] + table[b, point]


@bare_loop
def _accumulate(total: Array, table: Array, rows: Indices, weights: Array, factors: np.ndarray) -> None:
    for term in range(weights.size):
        row, weight = np.uint64(rows[term]), weights[term]
        a, b, c = factors[term, 0], factors[term, 1], factors[term, 2]
        for point in range(total.shape[1]):
            total[row, point] += weight * table[a, point] * table[b, point] * table[c, point]


@bare_loop
def _scale(total: Array, table: Array, scales: np.ndarray) -> None:
    for row in range(len(scales)):
        a, b, c = scales[row, 0], scales[row, 1], scales[row, 2]
        for point in range(total.shape[1]):
            total[row, point] *= table[a, point] * table[b, point] * table[c, point]
