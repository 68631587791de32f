"""The Gaussian covariance of a box's spectra, with the coupling of modes by the weights.

Spectra are taken as smooth across that coupling. Signal and noise each have their own, since signal is spread
as the square of the weights, and noise as that times its variance. Noise that neighbouring channels share is
not smooth across a mask's coupling in k_par, so what that adds is measured from the data.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from faintline.core.arrays import Array, Flags
from faintline.spectra.box import BoxField
from faintline.spectra.box_coupling import couplings
from faintline.spectra.box_grid import BoxGrid, BoxModes
from faintline.spectra.box_levels import Level, PairLevels
from faintline.spectra.box_products import LocalProducts, channels_share_noise
from faintline.spectra.box_rows import Rows

_Spread = tuple[tuple[str, ...], bool]  # a level's fields, and whether it is noise
_LEAST_EIGENVALUE = 0.01  # of the correlation matrix, whose entries are no more accurate than this
_SMOOTHING = 1.5  # steps in k_par
_LEAST_COUPLED = 0.02  # of a k_par to all others, over that to itself; below it there is no mask


class Kernel(NamedTuple):
    """The mean coupling of the modes of two rings, and that of two k_par. `lags` is the first, in pixels."""

    across: Array
    along: Array
    lags: Array


def _strength(kernels: Sequence[Kernel]) -> float:
    """It grows as the variance lies in less of the box."""
    return sum(kernel.along[0, 0] for kernel in kernels)


def _contracted(first: Array, second: Array) -> Array:
    """The sum over cells, for each pair of two stacks of (ring, k_par) arrays."""
    return np.tensordot(first, second, ([1, 2], [1, 2]))


class GaussianErrors:
    """Those of the `fields` on a `grid`."""

    def __init__(self, grid: BoxGrid, fields: Mapping[str, BoxField]) -> None:
        self._grid, self._fields = grid, fields
        self._known: dict[frozenset[_Spread], list[Kernel]] = {}

    def covariance(
        self, rows: Sequence[Rows], levels: PairLevels, further: Mapping[frozenset[str], Kernel | None]
    ) -> Array:
        """That of all `rows`, by Wick's theorem: <ab cd> - <ab><cd> = <ac><bd> + <ad><bc>.

        `further` has the `further_coupling` of the own levels of each pair of fields.
        """

        def term(first: Rows, second: Rows, one: frozenset[str], other: frozenset[str]) -> Array:
            measured = further.get(one | other) if len(one) == len(other) == 1 else None
            return self.term(first, second, levels[one], levels[other], measured)

        blocks: dict[tuple[int, int], Array] = {}
        for (i, first), (j, second) in combinations_with_replacement(enumerate(rows), 2):
            ac, ad, bc, bd = map(frozenset, product(first.pair, second.pair))
            blocks[i, j] = term(first, second, ac, bd) + term(first, second, ad, bc)
            blocks[j, i] = blocks[i, j].T
        return np.block([[blocks[i, j] for j in range(len(rows))] for i in range(len(rows))])

    def term(
        self, first: Rows, second: Rows, one: Sequence[Level], other: Sequence[Level], further: Kernel | None
    ) -> Array:
        """One of Wick's two terms, in which the rows' fields are paired with the levels `one` and `other`."""
        total = np.zeros((len(first.columns), len(second.columns)))
        for a, b in product(one, other):
            both = a.power * b.power
            if not (both.any() and (kernels := self._kernels(a, b))):
                continue
            if further:
                kernels = [*kernels, further._replace(along=further.along * _strength(kernels))]
            left, right = (rows.cells * np.sqrt(np.abs(both)) for rows in (first, second))
            part = sum(_contracted(kernel.across @ left @ kernel.along, right) for kernel in kernels)
            part += self._within_cells(first, second, np.abs(both), kernels[0])
            total += part * np.sign(both.sum()) * (a.excess if a is b else 1.0)
        return total

    def further_coupling(
        self, noise: BoxModes, other: BoxModes, levels: Sequence[Sequence[Level]], used: Flags
    ) -> Kernel | None:
        """What the weights do not tell of the coupling of the `used` k_par, if channels share their `noise`.

        It is measured with an `other` cube, which is independent. `levels` are those of the two.
        """
        if noise is other or not channels_share_noise(noise):
            return None
        own = self._kernels(levels[0][-1], levels[0][-1])
        if len(own) == 1 and own[0].along[0, 1:] @ self._grid.signs[1:] < _LEAST_COUPLED * _strength(own):
            return None
        found, both = LocalProducts(self._grid, noise, other, used), np.ix_(used, used)
        shares = []
        for gain, each in zip(found.gains, levels, strict=True):
            powers = np.array([gain * self._grid.ring_size @ level.power[:, used] for level in each])
            shares.append(zip(each, powers / powers.sum(axis=0), strict=True))
        lacking, per_unit = found.covariance.copy(), np.zeros_like(found.covariance)
        for (a, share_a), (b, share_b) in product(*shares):
            share = np.sqrt(np.outer(share_a * share_b, share_a * share_b))
            kernels = self._kernels(a, b) if share.any() else []
            lacking -= share * sum(found.seen(kernel.lags) * kernel.along[both] for kernel in kernels)
            per_unit += share * _strength(kernels) * found.seen(own[-1].lags)
        if abs(total := found.total @ lacking @ found.total) <= found.error:
            return None
        # It fades as it nears its own error, and so adds little scatter where the weights tell enough.
        along = np.zeros_like(own[-1].along)
        along[both] = gaussian_filter(lacking / np.where(per_unit > 0, per_unit, np.inf), _SMOOTHING)
        along *= 1 - (found.error / total) ** 4
        return own[-1]._replace(along=along)

    def _within_cells(self, first: Rows, second: Rows, variance: Array, kernel: Kernel) -> Array:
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

    def _kernels(self, a: Level, b: Level) -> list[Kernel]:
        """One for each part of the two levels' weights."""
        key = frozenset((tuple(sorted(each.fields)), each.noise) for each in (a, b))
        if key not in self._known:
            maps = [self._spread(*each) for each in key]
            self._known[key] = self._new_kernels(maps[0], maps[-1])
        return self._known[key]

    def _new_kernels(self, first: Any, second: Any) -> list[Kernel]:
        box, steps = self._grid.box, np.arange(self._grid.k_par.size)
        parts, _ = couplings(first, second, np.eye(box.position.size), box.shape, samples=4, least=0.01)
        total = first.sum(dtype=float) * second.sum(dtype=float)
        waves = np.exp(2j * np.pi / box.length * np.outer(np.arange(2 * steps.size), box.position))
        kernels = []
        for part in parts:
            by_shift = np.sum(waves @ part.along * waves.conj(), axis=1).real / total
            along = (by_shift[abs(steps[:, None] - steps)] + by_shift[steps[:, None] + steps]) / 2
            kernels.append(Kernel(self._rings * part.across.ravel() @ self._rings.T, along, part.across))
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
