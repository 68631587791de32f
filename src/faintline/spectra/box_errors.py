"""The Gaussian covariance of a box's spectra, with the coupling of modes by the weights.

Spectra are taken as smooth across that coupling. Signal and noise each have their own, since signal is spread
as the square of the weights, and noise as that times its variance.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from faintline.core.arrays import Array
from faintline.spectra.box import BoxField
from faintline.spectra.box_coupling import couplings
from faintline.spectra.box_grid import BoxGrid
from faintline.spectra.box_levels import Level, PairLevels
from faintline.spectra.box_rows import Rows

_Spread = tuple[tuple[str, ...], bool]  # a level's fields, and whether it is noise
_LEAST_EIGENVALUE = 0.01  # of the correlation matrix, whose entries are no more accurate than this


class _Kernel(NamedTuple):
    """The mean coupling of the modes of two rings, and that of two k_par."""

    across: Array
    along: Array


def _contracted(first: Array, second: Array) -> Array:
    """The sum over cells, for each pair of two stacks of (ring, k_par) arrays."""
    return np.tensordot(first, second, ([1, 2], [1, 2]))


class GaussianErrors:
    """Those of the `fields` on a `grid`."""

    def __init__(self, grid: BoxGrid, fields: Mapping[str, BoxField]) -> None:
        self._grid, self._fields = grid, fields
        self._known: dict[frozenset[_Spread], list[_Kernel]] = {}

    def covariance(self, rows: Sequence[Rows], levels: PairLevels) -> Array:
        """That of all `rows`, by Wick's theorem: <ab cd> - <ab><cd> = <ac><bd> + <ad><bc>."""
        blocks: dict[tuple[int, int], Array] = {}
        for (i, first), (j, second) in combinations_with_replacement(enumerate(rows), 2):
            ac, ad, bc, bd = (levels[frozenset(pair)] for pair in product(first.pair, second.pair))
            blocks[i, j] = self.term(first, second, ac, bd) + self.term(first, second, ad, bc)
            blocks[j, i] = blocks[i, j].T
        return np.block([[blocks[i, j] for j in range(len(rows))] for i in range(len(rows))])

    def term(self, first: Rows, second: Rows, one: Sequence[Level], other: Sequence[Level]) -> Array:
        """One of Wick's two terms, in which the rows' fields are paired with the levels `one` and `other`."""
        total = np.zeros((len(first.columns), len(second.columns)))
        for a, b in product(one, other):
            both = a.power * b.power
            if not (both.any() and (kernels := self._kernels(a, b))):
                continue
            left, right = (rows.cells * np.sqrt(np.abs(both)) for rows in (first, second))
            part = sum(_contracted(kernel.across @ left @ kernel.along, right) for kernel in kernels)
            part += self._within_cells(first, second, np.abs(both), kernels[0])
            total += part * np.sign(both.sum()) * (a.excess if a is b else 1.0)
        return total

    def _within_cells(self, first: Rows, second: Rows, variance: Array, kernel: _Kernel) -> Array:
        """The correction for rows that divide a cell, as far as its pieces are independent."""
        grid, with_itself = self._grid, np.diag(kernel.across)
        # The coupling blurs a contrast within a ring about as the cube of the share that the ring retains.
        retained = with_itself * grid.ring_size / (kernel.across @ grid.ring_size)
        of_cells = variance * np.outer(with_itself * retained**3, kernel.along @ grid.signs / grid.signs)
        of_pieces = grid.in_pieces(of_cells) / grid.piece_share
        apart = (first.untilted * of_pieces @ second.untilted.T).toarray()
        return apart - _contracted(first.cells * of_cells, second.cells)

    @cached_property
    def _rings(self) -> Array:
        """The (ring, lag) means of cos(k . lag)."""
        lags = tuple(side // 2 + 1 for side in self._grid.box.shape)
        return np.array([self._grid.ring_at_lags(ring, lags).ravel() for ring in self._grid.rings()])

    def _spread(self, names: tuple[str, ...], noise: bool) -> Any:
        """Where in the box a level's variance lies."""
        box, (a, b) = self._grid.box, (self._fields[name] for name in names)
        if noise:
            return a.weights_on(box, a.noise_map)
        per_volume = (box.voxel_volume.mean() / box.voxel_volume).astype(np.float32)
        spread = a.weights_on(box) * b.weights_on(box)
        spread *= per_volume[:, None, None]
        return spread

    def _kernels(self, a: Level, b: Level) -> list[_Kernel]:
        """One for each part of the two levels' weights."""
        key = frozenset((tuple(sorted(each.fields)), each.noise) for each in (a, b))
        if key not in self._known:
            maps = [self._spread(*each) for each in key]
            self._known[key] = self._new_kernels(maps[0], maps[-1])
        return self._known[key]

    def _new_kernels(self, first: Any, second: Any) -> list[_Kernel]:
        box, steps = self._grid.box, np.arange(self._grid.k_par.size)
        parts, _ = couplings(first, second, np.eye(box.position.size), box.shape, samples=4, least=0.01)
        total = first.sum(dtype=float) * second.sum(dtype=float)
        waves = np.exp(2j * np.pi / box.length * np.outer(np.arange(2 * steps.size), box.position))
        kernels = []
        for part in parts:
            by_shift = np.sum(waves @ part.along * waves.conj(), axis=1).real / total
            along = (by_shift[abs(steps[:, None] - steps)] + by_shift[steps[:, None] + steps]) / 2
            kernels.append(_Kernel(self._rings * part.across.ravel() @ self._rings.T, along))
        return kernels


def transfer_covariance(rows: Sequence[Rows], levels: PairLevels) -> Array:
    """What the error of each transfer adds, as it scales the signal."""
    ends = np.cumsum([len(each.columns) for each in rows])
    shifts: dict[int, Array] = {}  # (row, draw), for each set of injections
    for each, end in zip(rows, ends, strict=True):
        if each.transfer:
            signal = each.transfer.errors * levels[frozenset(each.pair)][0].power
            shift = shifts.setdefault(len(signal), np.zeros((ends[-1], len(signal))))
            shift[end - len(each.columns) : end] = _contracted(each.cells, signal)
    return sum((shift @ shift.T for shift in shifts.values()), np.zeros((ends[-1], ends[-1])))


def positive_definite(covariance: Array) -> Array:
    """The same, but that no combination of rows is known better than the approximations allow."""
    errors = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
    lacking = vectors * np.sqrt(np.maximum(_LEAST_EIGENVALUE - values, 0)) * errors[:, None]
    return (covariance + covariance.T) / 2 + lacking @ lacking.T
