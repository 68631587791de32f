"""The Fourier modes of a box, sorted into rings of k_perp, and the transform of a cube onto them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import fft

from faintline.core.arrays import Array, Indices
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.spectra.box import Box, BoxField
from faintline.spectra.box_bins import Bins, Cells, Shells

_RING_RATIO = 1.1


def _modes_of_maps(box: Box, highest: float) -> tuple[Array, Indices, Indices]:
    """The k, y and x of those below the wavenumber `highest`, by rising k."""
    ny, nx = box.shape
    y, x = np.meshgrid(np.fft.fftfreq(ny, 1 / ny).round().astype(int), np.arange(nx // 2 + 1), indexing="ij")
    cycles = np.hypot(y / ny, x / nx)
    k = 2 * np.pi / box.scale * cycles
    kept = ((x > 0) | (y > 0)) & (cycles < 0.5) & (k < highest)
    if not kept.any():
        lowest = 2 * np.pi / box.scale / max(ny, nx)
        raise InputError(f"the bins end at {highest:g}/Mpc, and the box's modes start at {lowest:.3g}/Mpc")
    order = np.argsort(k[kept], kind="stable")
    return k[kept][order], y[kept][order], x[kept][order]


class BoxGrid:
    """The modes of `box` that `binnings` reach, one of each conjugate pair, in the order of k_perp.

    A *cell* is a ring at one k_par. The shells' edges cut cells into *pieces*, each of which lies in one bin.
    There are none at k_perp = 0, which holds the channels' means, or from the pixels' Nyquist wavenumber on.

    Each mode of a map has its `k` in 1/Mpc, and turns `y` and `x` times across it. Each ring has a mean
    `k_perp` and a `ring_size`. Each of `k_par` has 1 or 2 distinct `signs`, and each cell `counts` modes.
    """

    def __init__(self, box: Box, binnings: Sequence[Bins]) -> None:
        self.box = box
        across, along = np.max([each.reach for each in binnings], axis=0)
        self.k, self.y, self.x = _modes_of_maps(box, across)
        self._columns = int(self.x.max()) + 1
        self._places = self.y % box.shape[0] * self._columns + self.x

        channels = box.position.size
        steps = np.arange(channels // 2 + 1)
        steps = steps[2 * np.pi / box.length * steps < along]
        self.k_par = 2 * np.pi / box.length * steps
        self.signs = np.where((steps == 0) | (2 * steps == channels), 1, 2)

        widest = np.log(self.k[-1] / self.k[0]) / np.log(_RING_RATIO)
        edges = [self.k[0] * _RING_RATIO ** np.arange(widest + 1e-9) * (1 - 1e-9)]
        edges += [each.k_perp_edges for each in binnings if isinstance(each, Cells)]
        self._bounds = np.union1d(np.searchsorted(self.k, np.concatenate(edges)), self.k.size)
        self.ring_size = np.diff(self._bounds)
        self.k_perp = self.in_rings(self.k)
        self.counts = np.outer(self.ring_size, self.signs)
        self._cut(np.concatenate([[], *(each.k_edges for each in binnings if isinstance(each, Shells))]))

    def _cut(self, radii: Array) -> None:
        """Make the pieces. Each has a size, a mean and a first k_perp, and its places in the grid."""
        self._starts = [  # the first mode of each piece, at each k_par
            np.union1d(self._bounds, np.searchsorted(np.hypot(self.k, k_par), radii))[:-1]
            for k_par in self.k_par
        ]
        self.piece_size = np.concatenate([np.diff(each, append=self.k.size) for each in self._starts])
        sums = np.concatenate([np.add.reduceat(self.k, each) for each in self._starts])
        self.piece_k, self.piece_first = sums / self.piece_size, self.k[np.concatenate(self._starts)]
        self.piece_step = np.repeat(np.arange(self.k_par.size), [each.size for each in self._starts])
        self.piece_ring = np.searchsorted(self._bounds, np.concatenate(self._starts), side="right") - 1
        self.piece_cell = self.piece_ring * self.k_par.size + self.piece_step
        self.piece_share = self.piece_size / self.ring_size[self.piece_ring]

    def rings(self) -> list[slice]:
        """The modes of each."""
        return [slice(*ends) for ends in zip(self._bounds[:-1], self._bounds[1:], strict=True)]

    def in_rings(self, values: Array) -> Array:
        """Each ring's mean of `values`, of which each mode has one."""
        return np.add.reduceat(values, self._bounds[:-1]) / self.ring_size

    def waves(self, box: Box) -> Array:
        """Cosines and then sines of each k_par at the true distances of the channels of `box`."""
        phase = np.outer(self.k_par, box.position)
        return np.concatenate([np.cos(phase), np.sin(phase)])

    def ring_at_lags(self, ring: slice, lags: tuple[int, ...]) -> Array:
        """The mean of cos(k . lag) over a ring, for the first few `lags` in y and in x."""
        y, x = np.abs(self.y[ring]), self.x[ring]
        present = np.zeros((y.max() + 1, x.max() + 1))
        np.add.at(present, (y, x), 1 / y.size)
        down, across = (
            np.cos(2 * np.pi / side * np.outer(np.arange(count), np.arange(reach)))
            for side, count, reach in zip(self.box.shape, lags, present.shape, strict=True)
        )
        return down @ present @ across.T

    def of_map(self, image: Any, out: Any = None) -> Any:
        """The modes of one map."""
        rows = fft.rfft(image, axis=1)[:, : self._columns]
        return fft.fft(rows, axis=0).take(self._places, out=out, mode="clip")

    def to_map(self, modes: Any, shape: tuple[int, ...], which: slice = slice(None)) -> Any:
        """The sum of some modes and their conjugates, at `shape` even points across the box."""
        plane = np.zeros((shape[0], self._columns), modes.dtype)
        y, x = self.y[which], self.x[which]
        plane[y, x] = modes
        plane[-y[x == 0], 0] = modes[x == 0].conj()
        return fft.irfft(fft.ifft(plane, axis=0, norm="forward"), shape[1], axis=1, norm="forward")

    def transform(self, field: BoxField, data: Any) -> Any:
        """The (channel, mode) transforms of the weighted `data`, less each channel's weighted mean."""
        if np.shape(data) != field.box.cube_shape:
            raise InputError(f"the data have shape {np.shape(data)}, not {field.box.cube_shape}")
        real = np.result_type(np.asarray(data[0]).dtype, np.float32)
        modes = np.zeros((len(data), self.k.size), np.result_type(real, np.complex64))
        image = np.empty(field.box.shape, real)
        for channel in np.flatnonzero(field.channel_weights):  # one map at a time stays in the cache
            weights, values = field.weights[channel], np.ma.filled(data[channel], np.nan)
            with np.errstate(invalid="ignore"):
                total = np.vdot(values, weights)
            if not np.isfinite(total):  # flagged voxels may hold anything
                values = np.where(weights > 0, values, 0)
                if not np.isfinite(total := np.vdot(values, weights)):
                    raise InputError(f"channel {channel} is not finite in a voxel whose weight is above 0")
            np.subtract(values, real.type(total / field.channel_weights[channel]), out=image)
            image *= weights
            self.of_map(image, modes[channel])
        return modes

    def products(self, first: "BoxModes", second: "BoxModes") -> Array:
        """The mean cross-power in each piece, over both signs of k_par."""
        sums = []
        for step, starts in enumerate(self._starts):
            both = slice(step, None, self.k_par.size)  # its cosine and its sine
            product = np.einsum("wm,wm->m", first.along[both], second.along[both])
            sums.append(np.add.reduceat(product, 2 * starts))
        return np.concatenate(sums) / self.piece_size

    def in_cells(self, pieces: Array) -> Array:
        """The (ring, k_par) means of a value that each piece has."""
        return (
            np.bincount(self.piece_cell, pieces * self.piece_share).astype(float).reshape(self.counts.shape)
        )

    def in_pieces(self, cells: Array) -> Array:
        """Each piece's value, where each of the (ring, k_par) `cells` has one."""
        return cells.ravel()[self.piece_cell]


@dataclass(frozen=True, eq=False)
class BoxModes:
    """A weighted cube of the field named `field`, as the (channel, mode) transforms `across` its maps.

    `grid` has the modes, and `box` the channels. Those of one field can be added, subtracted and scaled.
    """

    field: str
    across: Any
    grid: BoxGrid
    box: Box

    __repr__ = short_repr

    @cached_property
    def along(self) -> Any:
        """Its cosine and sine transforms along the line of sight, with real and imaginary parts in turn."""
        parts = self.across.view(self.across.real.dtype)
        return self.grid.waves(self.box).astype(parts.dtype) @ parts

    def _like(self, other: "BoxModes") -> Any:
        if other.field != self.field or other.grid is not self.grid:
            raise InputError("only modes of one field, from one estimator, can be combined")
        return other.across

    def __add__(self, other: "BoxModes") -> Self:
        return replace(self, across=self.across + self._like(other))

    def __sub__(self, other: "BoxModes") -> Self:
        return replace(self, across=self.across - self._like(other))

    def __mul__(self, factor: float) -> Self:
        return replace(self, across=self.across * float(factor))
