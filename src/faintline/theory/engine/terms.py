"""Every prediction is a sum of products, weight x factor x factor x factor, held as one flat table.

A factor is a function of the parameters, such as a band's SED or a halo integral, needed at a few nodes.
Geometry, windows, bandpasses and P(k) are all in the weights, and so is any factor that no free parameter
touches. A batch of points then costs one evaluation of each remaining factor and one pass over the table.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Indices, Values
from faintline.core.jit import bare_loop
from faintline.core.settings import Setting as Setting
from faintline.core.settings import names_in as names_in
from faintline.core.settings import value_of as value_of
from faintline.theory.engine.batch import Evaluator as Evaluator
from faintline.theory.engine.batch import Loads as Loads
from faintline.theory.engine.batch import kept_in
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.summation import Block, Costly, TermSum

_FACTORS_IN_TERM = 3
_SCALES_IN_ROW = 3
_MOST_KEPT = 1000  # nodes; larger results would fill the memory
_COSTLY_NODES = 400  # smaller factors cost less than a shortcut would, unless they say `is_costly`


class Factor(Hashable, Protocol):
    """A function of the parameters and of some coordinates. Equal factors are evaluated once."""

    @property
    def parameters(self) -> Sequence[str]:
        """Every parameter that the factor can read."""

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        """Prepare for `nodes`, shaped (node, coordinate). The evaluator returns (node, point)."""


@dataclass(frozen=True)
class Linear:
    """intercept + slope x, where x is the one coordinate."""

    intercept: Setting
    slope: Setting = 0.0

    @property
    def parameters(self) -> tuple[str, ...]:
        return names_in(self.intercept, self.slope)

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        if not self.slope:
            return lambda values: value_of(self.intercept, values)[None]
        return lambda values: value_of(self.intercept, values) + value_of(self.slope, values) * nodes


def _stacked(coordinates: Sequence[ArrayLike]) -> Array:
    """The coordinates, broadcast. Large tables ask so often that `np.broadcast_arrays` would show."""
    grid = np.empty((len(coordinates), *np.broadcast(*coordinates).shape))
    for index, coordinate in enumerate(coordinates):
        grid[index] = coordinate
    return grid


class Projection:
    """Fixed weighted sums, over nodes, of a product of factors. Its one coordinate numbers the sums,
    and all of them are asked for.

    Many terms can share a sum, as all pairs of bands share the halo model's passage through a window.
    """

    def __init__(self, factors: Sequence[Factor]) -> None:
        self._factors = factors
        self._nodes: list[Array] = []
        self._sums: list[tuple[Array, Indices, Indices]] = []
        self._node_count = self._sum_count = 0

    @property
    def parameters(self) -> list[str]:
        return [name for factor in self._factors for name in factor.parameters]

    def add(self, weights: Array, *coordinates: Array) -> Indices:
        """Define sums over the last axis of `weights`, and number them. The coordinates broadcast to it."""
        grid = _stacked(coordinates)
        nodes = self._node_count + np.arange(grid[0].size).reshape(grid.shape[1:])
        sums = self._sum_count + np.arange(weights[..., 0].size).reshape(weights.shape[:-1])
        self._nodes.append(grid.reshape(len(grid), -1).T)
        columns = nodes.reshape(1, -1).repeat(weights.size // nodes.size, axis=0).ravel()
        self._sums.append((weights.ravel(), sums.repeat(weights.shape[-1]), columns))
        self._node_count, self._sum_count = self._node_count + nodes.size, self._sum_count + sums.size
        return sums

    @cached_property
    def inner_nodes(self) -> tuple[Array, Indices]:
        """The different nodes that the sums are over, and the place among them of each that was given."""
        return _distinct_rows(np.concatenate(self._nodes))

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        inner, index = self.inner_nodes
        weights, sums, columns = map(np.concatenate, zip(*self._sums, strict=True))
        columns = index[columns]
        for factor, count in Counter(self._factors).items():
            if (fixed := grids.fixed(factor.parameters)) is not None:
                weights = (
                    weights
                    * np.broadcast_to(factor.on(inner, grids)(fixed), (len(inner), 1))[columns, 0] ** count
                )
        multiply = self.product_on(inner, grids)

        def evaluate(values: Values) -> Array:
            product = multiply(values)
            total = np.zeros((self._sum_count, product.shape[1]))
            _project(total, product, sums, weights, columns)
            return total

        return evaluate

    def product_on(self, nodes: Array, grids: Grids) -> Evaluator:
        """The product of the factors that are not fixed, at `nodes` in their own coordinates."""
        free = [factor for factor in self._factors if grids.fixed(factor.parameters) is None]
        evaluators = [(_shared(factor, nodes, grids), power) for factor, power in Counter(free).items()]
        ones = [np.ones((len(nodes), 1))]
        return lambda values: reduce(
            np.multiply, [x for at, n in evaluators for x in [at(values)] * n] or ones
        )


def _shared(factor: Factor, nodes: Array, grids: Grids) -> Evaluator:
    """Its evaluator, which works once in a batch however many projections ask for these nodes."""
    evaluate, label = factor.on(nodes, grids), grids.label(factor, nodes.tobytes())
    if len(nodes) > _MOST_KEPT:
        return evaluate

    def once(values: Values) -> Array:
        kept = kept_in(values)
        if label not in kept:
            kept[label] = evaluate(values)
        return kept[label]

    return once


class TermTable:
    """Collects the terms of `size` rows. Slot 0 stands for the number 1."""

    def __init__(self, size: int, grids: Grids) -> None:
        self.size = size
        self.grids = grids
        self.components: dict[str, int] = {}
        self._requests: dict[Factor, dict[bytes, tuple[Indices, Array]]] = {}
        self._products: list[Indices] = []
        self._slot_count = 1
        self._weights: list[Array] = [np.empty(0)]
        self._columns: list[Indices] = [np.empty((2 + _FACTORS_IN_TERM, 0), dtype=np.intp)]
        self._scales = np.zeros((_SCALES_IN_ROW, size), dtype=np.intp)

    def slots(self, factor: Factor, *coordinates: ArrayLike) -> Indices:
        """Ask for a factor at some coordinates, which broadcast. The result has their shape."""
        grid = _stacked(coordinates)
        requests = self._requests.setdefault(factor, {})
        if (key := grid.tobytes()) not in requests:
            nodes = grid.reshape(len(coordinates), -1).T
            requests[key] = (self._slot_count + np.arange(len(nodes)), nodes)
            self._slot_count += len(nodes)
        return requests[key][0].reshape(grid.shape[1:])

    def product(self, first: Indices, second: Indices) -> Indices:
        """The slots of the products of others, which broadcast. So a term can have a further factor."""
        first, second = np.broadcast_arrays(first, second)
        slots = self._slot_count + np.arange(first.size)
        self._slot_count += first.size
        self._products.append(np.array([slots, first.ravel(), second.ravel()]))
        return slots.reshape(first.shape)

    def add(self, component: str, rows: ArrayLike, weights: ArrayLike, *slots: Indices) -> None:
        """Add weights x the product of `slots` to `rows`. All of them broadcast."""
        shape = np.broadcast(rows, weights, *slots).shape
        columns = np.zeros((2 + _FACTORS_IN_TERM, *shape), dtype=np.intp)
        columns[0] = self.components.setdefault(component, len(self.components))
        for index, column in enumerate((rows, *slots), start=1):
            columns[index] = column
        self._columns.append(columns.reshape(len(columns), -1))
        self._weights.append(np.full(shape, weights, dtype=float).ravel())

    def scale(self, rows: ArrayLike, *settings: Setting) -> None:
        """Multiply everything in `rows` by these settings."""
        for place, setting in enumerate(settings):
            self._scales[place, np.asarray(rows)] = self.slots(Linear(setting), 0.0)

    def finish(self, grids: Grids, fixed: Values, free: Collection[str]) -> TermSum:
        """Fold every factor that no `free` parameter touches into the weights. The table is left as it is."""
        constants = np.ones(self._slot_count)
        places = np.zeros(self._slot_count, dtype=np.intp)
        blocks, count = [], 1
        for factor, requests in self._requests.items():
            slots, nodes = map(np.concatenate, zip(*requests.values(), strict=True))
            nodes, index = _distinct_rows(nodes)
            evaluate = factor.on(nodes, grids)
            if read := [name for name in set(factor.parameters) if name in free]:
                places[slots] = count + index
                costly = _costly(factor, nodes, grids, tuple(sorted(read)))
                blocks.append(Block(slice(count, count + len(nodes)), evaluate, costly))
                count += len(nodes)
            else:
                constants[slots] = np.broadcast_to(evaluate(fixed), (len(nodes), 1))[index, 0]
        products = [np.empty((0, 3), dtype=np.intp)]
        for slots, first, second in self._products:
            constants[slots] = constants[first] * constants[second]
            a, b = places[first], places[second]
            both = np.flatnonzero(a * b)
            places[slots] = a + b
            places[slots[both]] = count + np.arange(both.size)
            count += both.size
            products.append(np.column_stack([places[slots], a, b])[both])
        columns = np.concatenate(self._columns, axis=1)
        weights = np.concatenate(self._weights) * constants[self._scales].prod(axis=0)[columns[1]]
        for column in columns[2:]:
            weights *= constants[column]
            column[:] = places[column]
        return TermSum(
            component_names=tuple(self.components),
            fixed=fixed,
            blocks=blocks,
            products=np.concatenate(products).astype(np.uint32),
            factor_count=count,
            weights=weights,
            components=columns[0],
            rows=columns[1],
            factors=np.ascontiguousarray(columns[2:].T, dtype=np.uint32),
            scales=np.ascontiguousarray(places[self._scales].T, dtype=np.uint32),
        )


def _costly(factor: Factor, nodes: Array, grids: Grids, free: tuple[str, ...]) -> Costly | None:
    if isinstance(factor, Projection):
        return Costly(free, factor.inner_nodes[0], lambda few: factor.product_on(few, grids))
    if len(nodes) >= _COSTLY_NODES or getattr(factor, "is_costly", False):
        return Costly(free, nodes, lambda few: factor.on(few, grids))
    return None


def _distinct_rows(rows: Array) -> tuple[Array, Indices]:
    """As `np.unique` along the first axis, with its inverse. That sorts records, which is far slower."""
    order = np.lexsort(rows.T[::-1])
    rows = rows[order]
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    index = np.empty(len(rows), dtype=np.intp)
    index[order] = np.cumsum(is_new) - 1
    return rows[is_new], index


@bare_loop
def _project(total: Array, table: Array, sums: Indices, weights: Array, nodes: Indices) -> None:
    """A sparse matrix product. Unlike scipy's, it uses the processor's widest vectors."""
    for term in range(weights.size):
        row, node, weight = np.uint64(sums[term]), np.uint64(nodes[term]), weights[term]
        for point in range(total.shape[1]):
            total[row, point] += weight * table[node, point]
