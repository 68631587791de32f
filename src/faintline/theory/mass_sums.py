"""Sums over halo mass of fixed blocks times loads, as matrix products."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import TypeAlias

import numpy as np

from faintline.core.arrays import Array, Indices, Values
from faintline.core.errors import InputError
from faintline.physics import haloes
from faintline.theory.engine.batch import shared_loads
from faintline.theory.engine.grids import Grids, MassGrid
from faintline.theory.engine.terms import Evaluator, Loads, names_in, value_of
from faintline.theory.occupation import Occupation
from faintline.theory.profiles import GalaxyProfile, Profile

Integrator: TypeAlias = Callable[[Sequence[Array]], Array]


class Nodes:
    """Points (z, k), each a row of a matrix over halo mass. Many of them share a redshift."""

    def __init__(self, nodes: Array) -> None:
        self.z, self.k = nodes.T[..., None]
        redshifts, self._group = np.unique(nodes[:, 0], return_inverse=True)
        self.redshifts = redshifts[:, None, None]

    def per_redshift(self, function: Callable[[Array], Array]) -> Array:
        """A function of a column of redshifts, evaluated once for each different one."""
        return function(self.redshifts[..., 0])[self._group]

    def of_load(self, load: Array) -> Array:
        """A load at one point of the parameters, shaped (node or 1, mass)."""
        return load[self._group, :, 0] if load.ndim > 2 and len(load) > 1 else load.reshape(1, -1)

    def integrator(self, blocks: list[Array]) -> Integrator:
        """The sum of each (node, mass) block times its load."""
        return grouped_integrator(self._group, blocks)


def grouped_integrator(group: Indices, blocks: list[Array]) -> Integrator:
    """The sum of each (node, mass) block times its load, which can differ between the nodes' groups."""
    first, *others = (_times_load(group, block) for block in blocks)

    def integrate(loads: Sequence[Array]) -> Array:
        total = first(loads[0])
        for times, load in zip(others, loads[1:], strict=True):
            total = total + times(load)
        return total

    return integrate


def _times_load(group: Indices, block: Array) -> Callable[[Array], Array]:
    # Central galaxies are points, so their rows are the same at every wavenumber.
    first = np.unique(group, return_index=True)[1]
    if 2 * first.size <= group.size and (block == block[first][group]).all():
        once = _times_load(np.arange(first.size), block[first])
        return lambda load: once(load)[group]
    # Gas leaves the lightest haloes empty.
    start = int(block.any(axis=0).argmax())
    matrix, whole = np.ascontiguousarray(block[:, start:]), block.sum(axis=1, keepdims=True)

    @cache
    def by_group() -> tuple[Array, Indices]:
        order = np.argsort(group, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(order.size) - np.searchsorted(group[order], group[order])
        stack = np.zeros((group.max() + 1, place.max() + 1, matrix.shape[1]))
        stack[group, place] = matrix
        return stack, place

    def times(load: Array) -> Array:
        if load.ndim > 2 and len(load) > 1:
            stack, place = by_group()
            return (stack @ load[:, start:])[group, place]
        load = load.reshape(load.shape[-2:])
        return whole * load if len(load) == 1 else matrix @ load[start:]

    return times


class MassRange:
    """The haloes that all of some profiles fill, on a `grid` from the lowest mass that any of them can."""

    def __init__(self, grids: Grids, *profiles: Profile) -> None:
        lowest, top = haloes.LOG10_MASS_RANGE
        galaxies = [profile for profile in profiles if isinstance(profile, GalaxyProfile)]
        for profile in galaxies:
            profile.require_ranges(grids.ranges)
        self._lower = [profile.lower_limit for profile in profiles]
        self._upper = [profile.upper_limit for profile in galaxies if profile.upper_limit != top]
        ranges = [grids.ranges[limit] if isinstance(limit, str) else (limit, limit) for limit in self._lower]
        for limit, (low, high) in zip(self._lower, ranges, strict=True):
            if not lowest <= low <= high <= top - 1:
                name = limit if isinstance(limit, str) else "the pressure's log10_M_min"
                raise InputError(f"{name} must stay between {lowest:g} and {top - 1:g}")
        self.grid = MassGrid(min(low for low, _ in ranges), grids.mass)
        fixed = grids.fixed(names_in(*self._lower, *self._upper))
        self._fixed = None if fixed is None else self._between(fixed)
        self._grids = grids

    def weights(self, values: Values) -> Array:
        """In ln M, shaped (mass, point)."""
        return self._between(values) if self._fixed is None else self._fixed

    def loads(self, profile: Profile, z: Array) -> Loads:
        """A profile's, found once for all the integrals of a batch."""
        grid = self.grid
        if isinstance(profile, Occupation):
            # Its other integrals are on a grid that starts lower, and often ends in this one.
            own = MassGrid(profile.lower_limit, grid.nodes_per_dex)
            grid = own if own.ends_in(grid) else grid
        loads = shared_loads(partial(profile.loads, grid), z, self._grids.label(profile, grid))
        start = grid.mass.size - self.grid.mass.size
        return (lambda values: [load[..., start:, :] for load in loads(values)]) if start else loads

    def integrator(self, at: Nodes, blocks: list[Array], loads: Loads) -> Evaluator:
        """The sum over these haloes of each (node, mass) block times its load."""
        if self._fixed is not None:
            weighted = at.integrator([block * self._fixed.T for block in blocks])
            return lambda values: weighted(loads(values))
        integrate = at.integrator(blocks)

        def evaluate(values: Values) -> Array:
            weights = self._between(values)
            return integrate([weights * load for load in loads(values)])

        return evaluate

    def _between(self, values: Values) -> Array:
        low = reduce(np.maximum, [value_of(limit, values) for limit in self._lower])
        if not self._upper:
            return self.grid.weights(low)
        high = reduce(np.minimum, [value_of(limit, values) for limit in self._upper])
        return self.grid.weights(low) - self.grid.weights(np.maximum(low, high))
