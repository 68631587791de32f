"""What each fine cell of a box's cross-power holds of the true P(k_perp, k_par)."""

import math

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre, gauss_nodes, lagrange_basis
from faintline.records.modes import PowerWindows
from faintline.spectra.box import Box, BoxField
from faintline.spectra.box_across import Leakage, Pixels, padded_shape
from faintline.spectra.box_coupling import couplings
from faintline.spectra.box_grid import BoxGrid
from faintline.spectra.box_nodes import NODES, from_nodes

_ALIASES = 4  # along the line of sight; the rest are given the power at the last of these
_SLABS = 6  # each has its own beam and distance
_SLICE_SPAN = 0.14  # in ln(1 + z), for each further redshift at which a model is taken
_NEGLIGIBLE = 1e-13  # in a window


class Response:
    """The raw cross-power of the fields `a` and `b` in the cells of `grid`, for each node of the true one.

    For each part of the weights and each slice in redshift, it is a (ring, node) matrix across the line of
    sight times a (k_par, node) one along it. `flat` is that of a true spectrum of 1, and `kept` is the share
    of white noise that each ring keeps when the channels' means are taken out.
    """

    def __init__(self, grid: BoxGrid, a: BoxField, b: BoxField) -> None:
        self._grid, self._fields = grid, (a, b)
        period = grid.box.shape if a.box.periodic or b.box.periodic else padded_shape(grid.box.shape)
        # For each pair of channels: their correlation in 1/Mpc if the spectrum is flat, and a pixel's area.
        self._shared = a.box.overlap(b.box) / np.outer(a.box.depth, b.box.depth)
        self._areas = np.outer(a.box.pixel, b.box.pixel)
        parts, footprints = couplings(
            a.weights, b.weights, self._shared / self._areas, period, samples=24, least=1e-4
        )
        if not parts:
            raise InputError("the two fields have no volume in common where both have weight")
        self._weights = np.array([part.along for part in parts]) / self._areas
        self._along = self._through_channels()
        leakage = Leakage(grid, parts, footprints, period)
        pixels = Pixels((a, b), leakage.q)
        self._distances = self._slices()
        seen = [self._through_beams(pixels, weights) for weights in self._weights]
        self._across = leakage.shares[:, None] @ seen
        self.kept = leakage.kept
        self.flat = self.of(np.ones((NODES.size, NODES.size)))

    def of(self, power: Array) -> Array:
        """The (ring, k_par) cells' raw power, for a true `power` at the nodes."""
        return np.sum(self._across.sum(axis=1) @ power @ self._along.transpose(0, 2, 1), axis=0)

    def windows(self, cells: Array) -> PowerWindows:
        """Those of rows that weight the raw power by (row, ring, k_par) `cells`."""
        parts = zip(self._across.swapaxes(2, 3), self._along, strict=True)
        sliced = np.sum([across @ cells[:, None] @ along for across, along in parts], axis=0)
        sliced[np.abs(sliced) < _NEGLIGIBLE] = 0
        has_perp, has_par = sliced.any(axis=(0, 1, 3)), sliced.any(axis=(0, 1, 2))
        box, rows = self._grid.box, len(cells)
        return PowerWindows(
            NODES[has_perp],
            NODES[has_par],
            np.full(rows, box.z),
            np.tile(box.cosmology.redshift_at(self._distances), (rows, 1)),
            sliced[:, :, has_perp][..., has_par],
        )

    def _slices(self) -> Array:
        """Distances from which P is interpolated along the box: Gauss's points for the channels' weights."""
        box = self._fields[0].box
        weight = np.maximum(np.sum(self._shared * self._weights, axis=(0, 2)), 0)
        span = np.ptp(np.log1p(box.cosmology.redshift_at(box.position[weight > 0])))
        return gauss_nodes(box.position, weight, math.ceil(0.9 + span / _SLICE_SPAN))

    def _through_channels(self) -> Array:
        """The (part, k_par, node) matrices.

        Channels are top hats at their own distances, so their aliases need no term of their own.
        """
        boxes = [field.box for field in self._fields]
        top = _ALIASES * 2 * np.pi / min(np.median(box.depth) for box in boxes)
        panels = np.linspace(0, top, 2 + int(top * max(box.length for box in boxes) / np.pi))
        q, weight = gauss_legendre(np.union1d(panels, NODES[top > NODES]), 3)
        shares = (from_nodes(q) * (weight / np.pi)[:, None]).tocsc()
        waves = [self._grid.waves(box) for box in boxes]

        def raw_power(correlation: Array) -> Array:
            cosines_and_sines = np.sum(waves[0] @ (self._weights * correlation) * waves[1], axis=2)
            return cosines_and_sines.reshape(len(self._weights), 2, -1).sum(axis=1)

        first = _seen_by_channels(boxes[0], q)
        second = first if boxes[1] is boxes[0] else _seen_by_channels(boxes[1], q)
        along = np.zeros((len(self._weights), self._grid.k_par.size, NODES.size))
        for node in np.flatnonzero(np.diff(shares.indptr)):
            near = slice(*shares.indptr[node : node + 2])
            rows, share = shares.indices[near], shares.data[near, None]
            cosines, sines = ((a[rows] * share).T @ b[rows] for a, b in zip(first, second, strict=True))
            along[..., node] = raw_power(cosines + sines)
        # A flat spectrum correlates channels only by what they share, which gives the aliases above `top`.
        beyond = raw_power(self._shared) - along.sum(axis=2)
        return along + beyond[..., None] * from_nodes(np.array([top])).toarray()

    def _through_beams(self, pixels: Pixels, weights: Array) -> Array:
        """The (slice, q, node) sum of `pixels.seen` over slabs, which have equal shares of the `weights`."""
        pairs = np.nonzero(self._shared)
        weight = np.abs(self._shared * weights)[pairs]
        weight /= weight.sum()
        slab = ((np.cumsum(weight) - weight / 2) * _SLABS).astype(int)
        in_slices = lagrange_basis(self._distances, self._fields[0].box.position[pairs[0]])
        seen = []
        for number in np.unique(slab[weight > 0]):
            share = weight * (slab == number)
            variances = [
                np.average(field.beam[channels] ** 2, weights=share)
                for field, channels in zip(self._fields, pairs, strict=True)
            ]
            side = math.sqrt(np.average(self._areas[pairs], weights=share))
            seen.append(np.multiply.outer(in_slices @ share, pixels.seen(variances, side)))
        return np.sum(seen, axis=0)


def _seen_by_channels(box: Box, q: Array) -> list[Array]:
    """The (q, channel) means of cos(q r) and of sin(q r) over each channel."""
    window, phase = np.sinc(np.outer(q, box.depth / (2 * np.pi))), np.outer(q, box.position)
    return [window * np.cos(phase), window * np.sin(phase)]
