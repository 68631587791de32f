"""A galaxy sample whose n(z) parameters shift and widen, in a table whose weights are fixed.

Its kernel is an envelope of all the n(z) that it can have. A factor then gives each redshift node the weight
that it would have had under the true n(z), so the model stays a linear sum.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Indices, Values
from faintline.core.quadrature import chebyshev_nodes, gauss_legendre, lagrange_basis
from faintline.core.settings import Setting, names_in, value_of
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.theory.engine.grids import Grids, Overlap
from faintline.theory.engine.terms import Evaluator, TermTable
from faintline.theory.fields import RedshiftDistribution

Span = tuple[float, float]

_ENVELOPE_KNOTS = 512
_CELLS = 8  # across a sample, for each node in an e-fold of 1 + z
_SKIRT = 1e-4  # of the envelope's peak
_NARROWEST = 0.05  # the width down to which the envelope reaches


def spans_of(values: Mapping[str, ArrayLike]) -> dict[str, Span]:
    """The lowest and the highest of each parameter's `values`."""
    return {name: (float(np.min(each)), float(np.max(each))) for name, each in values.items()}


def _edges(low: float, high: float, count: int) -> Array:
    """Of cells that are narrower toward z = 0, where nearby clusters count for much."""
    offset = 0.1 * high
    return np.clip(np.geomspace(low + offset, high + offset, count + 1) - offset, low, high)


def _running_integral(nz: RedshiftDistribution, power: int) -> Callable[[Array], Array]:
    """That of n(z) to a `power`. A table that starts at z = 0 keeps its first value below it."""
    z = np.union1d(nz.z, np.linspace(nz.z[0], nz.z[-1], 4096))
    points, step = gauss_legendre(z, 2)
    total = np.append(0, np.cumsum(step * nz(points) ** power)[1::2])
    z, total = np.append(z[0] - 1e3, z), np.append(-1e3 * nz.below_zero**power, total)
    return lambda x: np.interp(x, z, total)


@dataclass(frozen=True, eq=False)
class MovingSample:
    """`nz` with a `shift` and a `width`, of which `shifts` and `widths` are the likely ranges."""

    nz: RedshiftDistribution
    shift: Setting
    width: Setting
    shifts: Span
    widths: Span

    @property
    def parameters(self) -> tuple[str, ...]:
        return names_in(self.shift, self.width)

    @cached_property
    def envelope(self) -> RedshiftDistribution:
        """The mean n(z) over the ranges. A faint skirt reaches twice as far, for a Gaussian prior's tails."""
        steps = np.linspace(-1, 1, 65)[:, None], np.linspace(-1, 1, 9)
        shift, width, is_likely = np.broadcast_arrays(
            np.mean(self.shifts) + np.ptp(self.shifts) * steps[0],
            np.maximum(np.mean(self.widths) + np.ptp(self.widths) * steps[1], _NARROWEST),
            (abs(steps[0]) <= 0.5) & (abs(steps[1]) <= 0.5),
        )
        ends = self.nz.mean + shift[..., None] + width[..., None] * (self.nz.z[[0, -1]] - self.nz.mean)
        low = 0.0 if self.nz.below_zero else max(ends.min(), 0.0)
        z = _edges(low, min(ends.max(), Z_MAX), _ENVELOPE_KNOTS)
        with np.errstate(all="ignore"):  # far out, a sample can leave the sky
            shares = np.nan_to_num(self._in_cells(z, shift[is_likely], width[is_likely], 1))
        cells = np.abs(shares).sum(axis=1) / np.diff(z)
        likely = np.append(cells, cells[-1]) + np.append(cells[0], cells)
        # It fades toward z = 0, where a term can grow as 1 / distance^2.
        return RedshiftDistribution(z, likely + _SKIRT * likely.max() * np.minimum(z / self.nz.mean, 1) ** 2)

    def in_cells(self, edges: Array, values: Values, power: int = 1) -> Array:
        """The integrals of its n(z) to a `power` between `edges`, shaped (cell, point)."""
        return self._in_cells(edges, value_of(self.shift, values), value_of(self.width, values), power)

    def ratios(self, edges: Array, power: int = 1) -> Evaluator:
        """`in_cells`, over the same of the envelope."""
        whole = np.diff(_running_integral(self.envelope, power)(edges))[:, None]
        return lambda values: self.in_cells(edges, values, power) / np.where(whole > 0, whole, np.inf)

    @cached_property
    def _integrals(self) -> dict[int, Callable[[Array], Array]]:
        return {power: _running_integral(self.nz, power) for power in (1, 2)}

    def _in_cells(self, edges: Array, shift: Array, width: Array, power: int) -> Array:
        def up_to(z: Array, power: int) -> Array:
            return self._integrals[power](self.nz.mean + (z - self.nz.mean - shift[:, None]) / width[:, None])

        kept = width * np.diff(up_to(np.array([0, Z_MAX]), 1))[:, 0]
        return np.diff(up_to(edges, power)).T * (width / kept**power)


@dataclass(frozen=True, eq=False)
class MovingLens:
    """The magnification of a moving `sample`."""

    cosmology: Cosmology
    sample: MovingSample

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.sample.parameters

    @property
    def envelope(self) -> RedshiftDistribution:
        return self.sample.envelope

    def ratios(self, edges: Array) -> Evaluator:
        """The efficiency of lenses between `edges`, over that for the envelope."""
        behind = _edges(self.envelope.z[0], self.envelope.z[-1], max(edges.size, 32))
        lens, source = (self.cosmology.comoving_distance((z[1:] + z[:-1]) / 2) for z in (edges, behind))
        efficiency = np.maximum(1 - lens[:, None] / source, 0)
        whole = efficiency @ np.diff(_running_integral(self.envelope, 1)(behind))
        efficiency /= np.where(whole > 0, whole, 1)[:, None]
        return lambda values: efficiency @ self.sample.in_cells(behind, values)


Motion = MovingSample | MovingLens


def reweighted(table: TermTable, slots: Indices, overlap: Overlap | None, *motions: Motion | None) -> Indices:
    """`slots` at the nodes of two kernels' `overlap`, times what any `motions` of the kernels do there."""
    if not (overlap and any(motions)):
        return slots
    factor = _Reweighting(overlap, tuple(filter(None, motions)))
    return table.product(slots, table.slots(factor, np.arange(slots.size)))


@dataclass(frozen=True)
class _Reweighting:
    """What the `motions` of two kernels, or of one, do to the weights of the nodes of their `overlap`.

    The coordinate numbers those nodes, and all are asked for.
    """

    overlap: Overlap
    motions: tuple[Motion, ...]

    is_costly: ClassVar[bool] = True

    @property
    def parameters(self) -> list[str]:
        return [name for motion in self.motions for name in motion.parameters]

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        first, *others = self.motions
        fine = self.overlap.edges
        depth = min(np.ptp(fine) / min(np.ptp(motion.envelope.z) for motion in self.motions), 1)
        wanted = _edges(fine[0], fine[-1], math.ceil(_CELLS * grids.redshift * depth) + 1)
        edges = np.unique(fine[np.searchsorted(fine, wanted)])
        _, basis = self.overlap.nodes(grids)
        shares = np.add.reduceat(basis, np.searchsorted(self.overlap.z, edges[:-1]), axis=1)
        shares /= shares.sum(axis=1, keepdims=True)
        # Averaging n(z) over a cell before squaring it would lose what a sharp edge gives.
        if isinstance(first, MovingSample) and others == [first]:
            ratios = [first.ratios(edges, 2)]
        else:
            ratios = [motion.ratios(edges) for motion in self.motions]
        return lambda values: shares @ math.prod(ratio(values) for ratio in ratios)


@dataclass(frozen=True)
class StandIns:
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
