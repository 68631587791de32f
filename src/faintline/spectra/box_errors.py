"""The Gaussian covariance of a box's spectra, with the coupling of modes by the weights.

Spectra are taken as smooth across that coupling. Signal and noise each have their own, since signal is spread
as the square of the weights, and noise as that times its variance.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from faintline.core.arrays import Array
from faintline.spectra.box import BoxField
from faintline.spectra.box_coupling import couplings
from faintline.spectra.box_grid import BoxGrid
from faintline.spectra.box_levels import Level
from faintline.spectra.box_rows import Rows

_Levels = Mapping[frozenset[str], Sequence[Level]]
_Spread = tuple[tuple[str, ...], bool]
_LEAST_EIGENVALUE = 0.01  # of the correlation matrix, whose entries are no more accurate than this


class GaussianErrors:
    """Those of the `fields` on a `grid`."""

    def __init__(self, grid: BoxGrid, fields: Mapping[str, BoxField]) -> None:
        self._grid, self._fields = grid, fields
        self._known: dict[frozenset[_Spread], list[tuple[Array, Array]]] = {}

    def covariance(self, rows: Sequence[Rows], levels: _Levels) -> Array:
        """That of all `rows`, from the `levels` of each pair of fields."""
        blocks: dict[tuple[int, int], Array] = {}
        for (i, first), (j, second) in product(enumerate(rows), repeat=2):
            (a, b), (c, d) = first.pair, second.pair
            blocks[i, j] = (
                blocks[j, i].T
                if j < i
                else np.sum(
                    [
                        self.term(first, second, levels[frozenset((a, x))], levels[frozenset((b, y))])
                        for x, y in ((c, d), (d, c))
                    ],
                    axis=0,
                )
            )
        return np.block([[blocks[i, j] for j in range(len(rows))] for i in range(len(rows))])

    def term(self, first: Rows, second: Rows, one: Sequence[Level], other: Sequence[Level]) -> Array:
        """One of Wick's two terms, in which the rows' fields are paired with the levels `one` and `other`."""
        grid = self._grid
        total = np.zeros((len(first.columns), len(second.columns)))
        for a, b in product(one, other):
            if not (both := a.power * b.power).any():
                continue
            size, part = np.sqrt(np.abs(both)), np.zeros_like(total)
            for number, (across, along) in enumerate(self._kernels(a, b)):
                part += np.tensordot(
                    across @ (first.cells * size) @ along, second.cells * size, ([1, 2], [1, 2])
                )
                if number == 0:
                    # Rows that divide a cell share less of it than their means over it say, as far as its
                    # pieces are independent. A contrast within a ring is lost as the cube of the ring's own.
                    retained = np.diag(across) * grid.ring_size / (across @ grid.ring_size)
                    own = np.abs(both) * np.outer(
                        np.diag(across) * retained**3, along @ grid.signs / grid.signs
                    )
                    apart = first.even * (own.ravel()[grid.piece_cell] / grid.piece_share) @ second.even.T
                    part += apart.toarray() - np.tensordot(first.cells * own, second.cells, ([1, 2], [1, 2]))
            total += part * np.sign(both.sum()) * (a.excess if a is b else 1.0)
        return total

    @cached_property
    def _rings(self) -> Array:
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

    def _kernels(self, a: Level, b: Level) -> list[tuple[Array, Array]]:
        """The mean coupling of the modes of two rings, and of two k_par, in each part of the weights."""
        key = frozenset((tuple(sorted(each.fields)), each.noise) for each in (a, b))
        if key not in self._known:
            box, steps = self._grid.box, np.arange(self._grid.k_par.size)
            maps = [self._spread(*each) for each in key]
            parts = couplings(maps[0], maps[-1], np.eye(box.position.size), box.shape, samples=4, least=0.01)[
                0
            ]
            sums = maps[0].sum(dtype=float) * maps[-1].sum(dtype=float)
            waves = np.exp(2j * np.pi / box.length * np.outer(np.arange(2 * steps.size), box.position))
            self._known[key] = []
            for part in parts:
                shifts = np.sum(waves @ part.along * waves.conj(), axis=1).real / sums
                along = (shifts[abs(steps[:, None] - steps)] + shifts[steps[:, None] + steps]) / 2
                self._known[key].append((self._rings * part.across.ravel() @ self._rings.T, along))
        return self._known[key]


def transfer_covariance(rows: Sequence[Rows], levels: _Levels) -> Array:
    """What the error of each transfer adds, as it scales the signal."""
    ends = np.cumsum([len(each.columns) for each in rows])
    shifts: dict[int, Array] = {}
    for each, end in zip(rows, ends, strict=True):
        if each.transfer:
            signal = each.transfer.errors * levels[frozenset(each.pair)][0].power
            shift = shifts.setdefault(len(signal), np.zeros((ends[-1], len(signal))))
            shift[end - len(each.columns) : end] = np.tensordot(each.cells, signal, ([1, 2], [1, 2]))
    return sum((shift @ shift.T for shift in shifts.values()), np.zeros((ends[-1], ends[-1])))


def positive_definite(covariance: Array) -> Array:
    """The same, but that no combination of rows is known better than the approximations allow."""
    errors = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
    lacking = vectors * np.sqrt(np.maximum(_LEAST_EIGENVALUE - values, 0)) * errors[:, None]
    return (covariance + covariance.T) / 2 + lacking @ lacking.T
