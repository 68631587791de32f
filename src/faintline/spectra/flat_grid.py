"""The Fourier modes of a flat map and their bins: all that an estimator needs and no mask changes.

k is in 1/arcmin, without 2 pi. Whatever depends on |k| alone is even along both axes, so it is kept on one
quarter of the plane, and so is its transform.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Indices
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.physics.beams import ARCSEC
from faintline.records.measurements import MAX_MULTIPOLE
from faintline.spectra.flat_bins import ELL_PER_K, beam_power
from faintline.spectra.flat_cells import Cells
from faintline.spectra.flat_fourier import Pair, cosine_sum, folded_product, multiplicity

MAX_TABLE_BYTES = 2e9
_GUARD_STEP = 1.25
_GUARD_BEAM = 1e-8
_NODE_STEP = 0.01
_LARGE = 200**2


@dataclass(frozen=True, eq=False)
class FlatGrid:
    """A grid of square pixels with bins [low, high) in k. Build it once for many masks and beams.

    It has `shape` (y, x) pixels of `pixel_arcsec`, and `k_edges` in 1/arcmin, without 2 pi.
    `padding` widens the grid with zeros by at least that factor, for maps that are not periodic.
    `apodisation` tapers the map's edges over that many pixels. The spectrum is taken to fall as k^-`beta`
    within each bin. Guard bins cover the modes outside `k_edges`, so that their power does not leak in.
    """

    shape: tuple[int, int]
    pixel_arcsec: float
    k_edges: Any
    padding: float = 1.0
    apodisation: float = 0.0
    beta: float = 0.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        edges = np.array(self.k_edges, dtype=float)
        object.__setattr__(self, "k_edges", edges)
        if len(self.shape) != 2 or min(self.shape) < 2 or not 0 < self.pixel_arcsec < np.inf:
            raise InputError(f"there is no map of {self.shape} pixels of {self.pixel_arcsec:g} arcsec")
        if edges.ndim != 1 or edges.size < 2 or not (edges[0] >= 0 and (np.diff(edges) > 0).all()):
            raise InputError("k_edges must be two or more ascending numbers, none negative, in 1/arcmin")
        if not 1 <= self.padding <= 4:
            raise InputError(f"padding is a factor between 1 and 4, not {self.padding:g}")
        if not 0 <= self.apodisation <= min(self.shape) / 2:
            raise InputError(
                f"apodisation must lie between 0 and {min(self.shape) / 2:g} pixels, half the map"
            )
        if not abs(self.beta) <= 6:
            raise InputError(f"beta must lie between -6 and 6, not {self.beta:g}")
        if (needed := 2 * np.prod(self.padded, dtype=float) * (edges.size + 10)) > MAX_TABLE_BYTES:
            raise InputError(
                f"{edges.size - 1} bins on a grid of {self.padded[1]} x {self.padded[0]} need tables of "
                f"{needed / 1e9:.1f} GB, over the limit of {MAX_TABLE_BYTES / 1e9:g} GB; use fewer bins"
            )
        if ELL_PER_K * self.k.max() > MAX_MULTIPOLE:
            raise InputError(
                f"pixels of {self.pixel_arcsec:g} arcsec pass the highest multipole, {MAX_MULTIPOLE:,}; "
                "average them into pixels of 1 arcsec or more"
            )
        if not (counts := self._mode_counts(edges)).all():
            empty = counts.argmin()
            raise InputError(
                f"the bin from k = {edges[empty]:.4g} to {edges[empty + 1]:.4g}/arcmin holds no mode: this "
                f"map's run from {self.k[self.k > 0].min():.4g} to {self.k.max():.4g}, "
                f"and bins should be at least {self.resolution:.3g} wide"
            )

    @cached_property
    def padded(self) -> tuple[int, int]:
        """The shape of the grid that is transformed."""
        if self.padding == 1:
            return self.shape
        rows, columns = (fft.next_fast_len(int(np.ceil(self.padding * n)), real=True) for n in self.shape)
        return rows, columns

    @property
    def size(self) -> int:
        """The number of pixels, with the padding."""
        return self.padded[0] * self.padded[1]

    @property
    def large(self) -> bool:
        """Whether the grid is worth short cuts. Without them, all is exact to rounding."""
        return self.size > _LARGE

    @property
    def resolution(self) -> float:
        """The spacing of independent modes along the map's shorter side."""
        return 60 / (min(self.shape) * self.pixel_arcsec)

    @cached_property
    def taper(self) -> Array:
        """The weight that apodisation gives each pixel."""
        sides = []
        for n in self.shape:
            depth = np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5
            phase = depth / np.maximum(depth, self.apodisation)
            sides.append(phase - np.sin(2 * np.pi * phase) / (2 * np.pi))
        return np.outer(*sides)

    @cached_property
    def k(self) -> Array:
        """|k| on the quarter plane."""
        ky, kx = (fft.rfftfreq(n, self.pixel_arcsec / 60) for n in self.padded)
        return np.hypot(ky[:, None], kx)

    @cached_property
    def multiplicity(self) -> Array:
        """How many points of the whole plane each point of the quarter stands for."""
        return np.outer(*map(multiplicity, self.padded))

    @cached_property
    def edges(self) -> Array:
        """`k_edges` with the guard bins' on both sides."""
        top = self.k.max() * (1 + 1e-9)
        step = 2 * self.resolution
        edges = list(self.k_edges)
        while edges[0] > 0:
            lower = min(edges[0] / _GUARD_STEP, edges[0] - step)
            edges.insert(0, lower if lower > 0.75 * step else 0.0)
        while edges[-1] < top:
            upper = max(edges[-1] * _GUARD_STEP, edges[-1] + step)
            edges.append(upper if upper + step < top else top)
        filled = np.flatnonzero(self._mode_counts(np.array(edges)))
        return np.array(edges)[np.append(filled, filled[-1] + 1)]

    @cached_property
    def reported(self) -> slice:
        """The bins that are not guards."""
        first = int(np.searchsorted(self.edges, self.k_edges[0]))
        return slice(first, first + self.k_edges.size - 1)

    @cached_property
    def ring(self) -> Indices:
        """The bin of each mode, or -1."""
        return self._bin_of(self.edges)

    @cached_property
    def counts(self) -> Array:
        """The number of modes in each bin."""
        return self._mode_counts(self.edges)

    @cached_property
    def centres(self) -> Array:
        """The mean k of each bin."""
        return self.average(self.k)

    @cached_property
    def tilt(self) -> Array:
        """(k / the mean k of its bin)^beta."""
        return np.where(self.ring < 0, 1.0, self.k / self.centres[self.ring]) ** self.beta

    @cached_property
    def plain_rings(self) -> Array:
        """The transform of each bin's plain mean."""
        return self._ring_transforms(tilted=False)

    @cached_property
    def tilted_rings(self) -> Array:
        """The transform of each bin's mean with weights k^beta."""
        return self._ring_transforms(tilted=True) if self.beta else self.plain_rings

    @cached_property
    def interpolation(self) -> tuple[Array, csr_array]:
        """Nodes in k, and the matrix that takes a spectrum there to every mode of the quarter plane.

        The nodes are modes themselves: all of the lowest, and then 1% apart, with cubics in ln k between.
        """
        log_k = np.log(self.k.ravel()[1:])
        distinct = np.unique(log_k.round(11))
        nodes = distinct[np.unique((distinct - distinct[-1]) // _NODE_STEP, return_index=True)[1]]
        order = min(4, nodes.size)
        first = np.clip(np.searchsorted(nodes, log_k) - 2, 0, nodes.size - order)
        columns = first + np.arange(order)[:, None]
        near = nodes[columns]
        weights = np.ones(columns.shape)
        for i, j in zip(*np.nonzero(~np.eye(order, dtype=bool)), strict=True):
            weights[i] *= (log_k - near[j]) / (near[i] - near[j])
        starts = np.append(0, order * np.arange(log_k.size + 1))
        return np.exp(nodes), csr_array((weights.T.ravel(), columns.T.ravel(), starts))

    @cached_property
    def cells(self) -> Cells:
        """Cells of a few modes."""
        return Cells.of_modes(self.multiplicity, self.ring, self.interpolation[1])

    def extent(self, index: int) -> Pair:
        """The corner of the quarter plane that holds bin `index`."""
        return tuple(int(np.searchsorted(axis, self.edges[index + 1])) for axis in (self.k[:, 0], self.k[0]))

    def ring_weights(self, index: int, *, tilted: bool = True) -> Array:
        """Each mode's weight in the mean of bin `index`, on its `extent`; `tilted` by k^beta, or plain."""
        corner = tuple(map(slice, self.extent(index)))
        weights = (self.ring[corner] == index) / self.counts[index]
        return weights * self.tilt[corner] if tilted and self.beta else weights

    def sky_shape(self, fwhm_arcsec: float) -> Array:
        """The power in each mode under a beam of `fwhm_arcsec`, for unit power at every bin's centre."""
        # The last guard bins only absorb what the map holds there, and their beam could underflow.
        floor = np.where(self.ring < self.reported.stop, 0.0, _GUARD_BEAM)
        return np.maximum(beam_power(self.k, fwhm_arcsec), floor) / self.tilt

    def pseudo_power(self, first: Any, second: Any) -> Array:
        """The cross-power of the amplitudes `first` and `second` in each bin, in Jy^2/sr, uncorrected."""
        area = self.size * (self.pixel_arcsec * ARCSEC) ** 2
        return area * self.average(self.product(first, second) * self.tilt)

    def average(self, quarter: Array) -> Array:
        """The mean over each bin's modes of a function on the `quarter` plane."""
        return np.bincount(self.ring.ravel() + 1, (quarter * self.multiplicity).ravel())[1:] / self.counts

    def transform(self, image: ArrayLike) -> Any:
        """The Fourier amplitudes of `image` on the padded grid, on the half plane kx >= 0."""
        rows = fft.rfft(image, self.padded[1], norm="forward")  # the padding's rows need no transform
        return fft.fft(rows, self.padded[0], axis=0, norm="forward", overwrite_x=True)

    def product(self, first: Any, second: Any) -> Array:
        """Re(`first` x conj(`second`)) of two half planes, folded on to the quarter."""
        return folded_product(first, second, self.k.shape)

    def unfold(self, quarter: Any) -> Any:
        """The half plane of a function on the `quarter` plane that is even in ky."""
        rows = np.arange(self.padded[0])
        return quarter[np.minimum(rows, self.padded[0] - rows)]

    def correlation(self, first: Any, second: Any) -> Array:
        """The correlation of weight maps with amplitudes `first` and `second`, over the pixel count."""
        return cosine_sum(self.product(first, second), self.padded) / self.size

    def couple(self, rows: Array, correlation: Array, columns: Array) -> Array:
        """Sum row(k) Re(w1 w2*)(k - k') column(k') over pairs of modes.

        `rows` and `columns` are ring transforms, and `correlation` is that of the weights w1 and w2.
        """
        weights = (correlation * self.multiplicity).ravel()
        parts = (slice(start, start + 4096) for start in range(0, weights.size, 4096))  # to stay in cache
        return np.sum([(rows[:, part] * weights[part]) @ columns[:, part].T for part in parts], axis=0)

    def _ring_transforms(self, *, tilted: bool) -> Array:
        transforms = np.empty((self.counts.size, self.k.size))
        for index in range(self.counts.size):
            transforms[index] = cosine_sum(self.ring_weights(index, tilted=tilted), self.padded).ravel()
        return transforms

    def _bin_of(self, edges: Array) -> Indices:
        # A mode on an edge belongs above it, however the two were rounded.
        ring = np.searchsorted(edges, self.k * (1 + 1e-12), side="right") - 1
        return np.where((self.k > 0) & (ring < edges.size - 1), ring, -1)

    def _mode_counts(self, edges: Array) -> Any:
        return np.bincount(self._bin_of(edges).ravel() + 1, self.multiplicity.ravel(), edges.size)[1:]
