"""Fixed n(z) that stand in for moving ones beyond Limber, where weights cannot follow the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.errors import InputError
from faintline.core.quadrature import chebyshev_nodes, lagrange_basis
from faintline.core.settings import value_of
from faintline.theory.emission import Emission
from faintline.theory.emitters import Source
from faintline.theory.engine.grids import Grids, Kernel
from faintline.theory.engine.terms import Evaluator, TermTable
from faintline.theory.fields import RedshiftDistribution
from faintline.theory.observables.shells import MAX_DEPTH, place_of
from faintline.theory.redshift_errors import MovingSample

_LARGEST_ERROR = 0.05  # in n(z) itself, which is what a thin shell beside it feels


@dataclass(frozen=True)
class _Group:
    """A few fixed n(z) for a moving `sample`, `count` along each range, between which a term is interpolated.

    As a factor it gives each one's weight, and its coordinate numbers them. The sample's own spectrum goes
    nearly as 1 / width, which those weights allow for if it is `with_itself`.
    """

    sample: MovingSample
    count: int
    with_itself: bool = False

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.sample.parameters

    @property
    def distributions(self) -> list[RedshiftDistribution]:
        return [self.sample.nz.moved(shift, width) for shift, width in product(*self._nodes)]

    @property
    def error(self) -> float:
        """The largest error in n(z) itself, over its peak, halfway to the ranges' ends."""
        sample = self.sample
        z = sample.envelope.z
        fixed = np.array([nz(z) for nz in self.distributions])
        trials = [
            np.mean(span) + np.ptp(span) * np.array([-0.25, 0.25]) for span in (sample.shifts, sample.widths)
        ]
        true = np.array([sample.nz.moved(shift, width)(z) for shift, width in product(*trials)])
        weights = self._weights(trials[0].repeat(2), np.tile(trials[1], 2))
        return float(np.abs(weights.T @ fixed - true).max() / true.max())

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        sample, asked = self.sample, nodes[:, 0].astype(int)
        return lambda values: self._weights(value_of(sample.shift, values), value_of(sample.width, values))[
            asked
        ]

    @cached_property
    def _nodes(self) -> list[Array]:
        spans = self.sample.shifts, self.sample.widths
        return [chebyshev_nodes(low, high, self.count if low < high else 1) for low, high in spans]

    def _weights(self, shift: Array, width: Array) -> Array:
        shifts, widths = self._nodes
        by_width = lagrange_basis(widths, width) * (widths[:, None] / width if self.with_itself else 1)
        return (lagrange_basis(shifts, shift)[:, None] * by_width).reshape(shifts.size * widths.size, -1)


class StandIns:
    """Those of the moving samples among some `fields`. A `rough` correction has one for each sample.

    Terms are given as the places, `a` and `b`, of their two sources in a list.
    """

    def __init__(self, emission: Emission, fields: Sequence[str], *, rough: bool) -> None:
        self._emission = emission
        self._fields = fields
        self._rough = rough
        self._members: dict[Source, tuple[_Group, int]] = {}

    def of(self, source: Source) -> list[Source]:
        """The source, or if its n(z) moves, some that stand in for it. Its lenses keep their envelope."""
        if not isinstance(source.motion, MovingSample):
            return [source]
        group, ends = _Group(source.motion, self._count), source.kernel.knots[[0, -1]]
        held = [replace(source, kernel=Kernel(nz, np.union1d(nz.z, ends))) for nz in group.distributions]
        self._members |= {each: (group, number) for number, each in enumerate(held)}
        return held

    def counted(self, sources: Sequence[Source], a: Indices, b: Indices, is_thick: Flags) -> Flags:
        """Which terms count: with its own sample, a stand-in meets only itself."""
        if not (self._members and sources):
            return np.ones(a.size, dtype=bool)
        groups = list(dict.fromkeys(group for group, _ in self._members.values()))
        found = map(self._members.get, sources)
        sample, number = np.transpose([(groups.index(x[0]), x[1]) if x else (-1, -1) for x in found])
        apart = sample[a] != sample[b]
        beside_thin = np.union1d(sample[a[apart & ~is_thick[b]]], sample[b[apart & ~is_thick[a]]])
        for group in (groups[index] for index in beside_thin if index >= 0):
            if not self._rough and group.error > _LARGEST_ERROR:
                raise InputError(
                    f"{' and '.join(group.parameters)}: this n(z) is too sharp, or moves too far, to follow "
                    "beside a thin shell beyond the Limber approximation; narrow the priors, smooth the "
                    "n(z), or keep to higher multipoles"
                )
        return np.asarray(apart | (number[a] == number[b]))

    def shares(
        self, table: TermTable, sources: Sequence[Source], a: Indices, b: Indices
    ) -> tuple[Indices, Indices]:
        """The slots of the weights that terms have, and each term's place among those."""
        if not self._members:
            return np.zeros(1, np.intp), np.zeros_like(a)
        slots = np.zeros((2, len(sources)), dtype=np.intp)
        for index, source in enumerate(sources):
            if source in self._members:
                group, number = self._members[source]
                slots[:, index] = [table.slots(replace(group, with_itself=x), number) for x in (False, True)]
        first, second = slots[0, a], slots[0, b]
        both = np.where(first == second, [slots[1, a], 0 * second], [first, second])
        different, place = np.unique(both, axis=1, return_inverse=True)
        return table.product(*different), place.ravel()

    @cached_property
    def _count(self) -> int:
        """Along each range. Among deep sources the correction is small, and fewer will do."""
        if self._rough:
            return 1
        emission = self._emission
        kernels = (source.kernel for name in self._fields for source in emission.sources(name))
        places = (place_of(emission.sky.cosmology, kernel) for kernel in kernels)
        return 2 if all(place.depth >= MAX_DEPTH for place in places if place) else 3
