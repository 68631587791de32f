"""What each fine cell of a box's cross-power holds of the true P(k_perp, k_par)."""

import math
from itertools import product
from typing import Any

import numpy as np
from scipy import fft
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre, lagrange_basis
from faintline.spectra.box import BoxField
from faintline.spectra.box_coupling import Coupling, couplings, folded
from faintline.spectra.box_grid import BoxGrid

_KNEE, _STEP = 0.02, 0.15
NODES = _KNEE * np.sinh(_STEP * (np.arange(74) + 0.5))
"""The wavenumbers in 1/Mpc, across and along, between which the true spectrum is taken as cubic."""

_ALIASES_ALONG, _ALIASES_ACROSS = 4, 2  # the rest are given the power at the last of these
_SAMPLES_OF_Q = 256  # at least, on each axis, so that a narrow field's largest scales are resolved
_RADIAL_STEP = 0.01
_SLABS = 6  # each has its own beam and distance
_SHARPEST_BEAM = 12**-0.5  # in pixels: the rms of a pixel itself


def _interpolation(k: Array) -> csr_array:
    """The (k, node) matrix that takes a function from `NODES` to `k`. It is flat beyond them."""
    place = np.minimum(np.arcsinh(k.ravel() / _KNEE) / _STEP - 0.5, NODES.size - 1)
    first = np.clip(place.astype(np.intp) - 1, 0, NODES.size - 4)
    shares = lagrange_basis(np.arange(4.0), place - first).T
    columns = first[:, None] + np.arange(4)
    return csr_array((shares.ravel(), columns.ravel(), 4 * np.arange(k.size + 1)), (k.size, NODES.size))


class Response:
    """The raw cross-power of the fields `a` and `b` in the cells of `grid`, for each node of the true one.

    It is a sum over the weights' parts of (ring, node) `across` times (k_par, node) `along`.
    """

    def __init__(self, grid: BoxGrid, a: BoxField, b: BoxField) -> None:
        self._grid, self._fields = grid, (a, b)
        shape = grid.box.shape
        side = fft.next_fast_len(max(2 * max(shape), _SAMPLES_OF_Q), real=True)
        sides = [min(side, fft.next_fast_len(max(16 * n, _SAMPLES_OF_Q), real=True)) for n in shape]
        self._period = shape if a.box.periodic or b.box.periodic else tuple(sides)
        self._shared = a.box.overlap(b.box) / np.outer(a.box.depth, b.box.depth)
        self._areas = np.outer(a.box.pixel, b.box.pixel)
        parts, footprints = couplings(
            a.weights, b.weights, self._shared / self._areas, self._period, samples=24, least=1e-4
        )
        if not parts:
            raise InputError("the two fields have no volume in common where both have weight")
        self.along = self._along(parts)
        self.across = self._across(parts, footprints)
        self.flat = self.of(np.ones((NODES.size, NODES.size)))

    def of(self, power: Array) -> Array:
        """The (ring, k_par) cells' raw power, for a true `power` at the nodes."""
        return np.sum(self.across @ power @ self.along.transpose(0, 2, 1), axis=0)

    def windows(self, weights: Array) -> Array:
        """The (row, node, node) windows of rows with these (row, ring, k_par) `weights` on the raw power."""
        return np.sum([x.T @ weights @ z for x, z in zip(self.across, self.along, strict=True)], axis=0)

    def _along(self, parts: list[Coupling]) -> Array:
        """Channels are top hats at their own distances, so their aliases need no term of their own."""
        boxes = [field.box for field in self._fields]
        top = _ALIASES_ALONG * 2 * np.pi / min(np.median(box.depth) for box in boxes)
        panels = np.linspace(0, top, 2 + int(top * max(box.length for box in boxes) / np.pi))
        q, weight = gauss_legendre(np.union1d(panels, NODES[top > NODES]), 3)
        shares = (_interpolation(q) * (weight / np.pi)[:, None]).tocsc()
        waves = [self._grid.waves(box) for box in boxes]
        sums = np.array([part.along for part in parts]) / self._areas

        def in_cells(correlation: Array) -> Array:
            both = np.sum(waves[0] @ (sums * correlation) * waves[1], axis=2)
            return both.reshape(len(parts), 2, -1).sum(axis=1)

        along = np.zeros((len(parts), self._grid.k_par.size, NODES.size))
        for node in np.flatnonzero(np.diff(shares.indptr)):
            near = slice(*shares.indptr[node : node + 2])
            k = q[shares.indices[near], None]
            first, second = (
                np.sinc(k * box.depth / (2 * np.pi)) * [np.cos(k * box.position), np.sin(k * box.position)]
                for box in boxes
            )
            along[..., node] = in_cells(
                np.tensordot(first * shares.data[near, None], second, ([0, 1], [0, 1]))
            )
        # A constant spectrum correlates channels only by what they share.
        beyond = in_cells(self._shared) - along.sum(axis=2)
        return along + beyond[..., None] * _interpolation(np.array([top])).toarray()

    def _across(self, parts: list[Coupling], footprints: tuple[Array, Array]) -> Array:
        grid, period = self._grid, self._period
        q = 2 * np.pi * np.hypot(*np.meshgrid(*map(np.fft.rfftfreq, period), indexing="ij"))
        place = np.rint(np.log1p(q * 10 * max(period)) / _RADIAL_STEP).astype(np.intp).ravel()
        signs = np.outer(*(folded(np.ones(n), (0,)) for n in period))
        counts = np.bincount(place, signs.ravel())
        used = counts > 0

        def radial(plane: Array) -> Array:
            return np.bincount(place, (plane * signs).ravel())[used] / signs.sum()

        def evened(plane: Array) -> Array:
            return folded(plane, (0,)) / signs[:, :1]

        # Taking each channel's mean from the data takes the footprint's own transform from each wave.
        a, b = footprints
        padded = [fft.rfft2(each / each.sum(), period).conj() for each in ((a,) if b is a else (a, b))]
        own = [grid.of_map(each) for each in (a, b)]
        of_mean = radial(evened((padded[0] * padded[-1].conj()).real))
        on_mean = (own[0] * own[1].conj()).real / np.vdot(a, b)
        lost = np.add.reduceat(on_mean, grid.bounds[:-1]) / grid.ring_size
        self.kept = 1 - lost * np.vdot(a, b) / (a.sum() * b.sum())

        lags = tuple(min(n, most) for n, most in zip(grid.box.shape, parts[0].across.shape, strict=True))
        spectra = np.empty((len(parts), grid.k_perp.size, used.sum()))
        for number, ring in enumerate(grid.rings()):
            waves = grid.ring_at_lags(ring, lags)
            for part, spectrum in zip(parts, spectra, strict=True):
                rows = fft.rfft(waves * part.across[: lags[0], : lags[1]], period[1], axis=1).real
                spectrum[number] = radial(fft.rfft(rows, period[0], axis=0).real)
            if max(np.mean(np.abs(x[ring] / y.sum()) ** 2) for x, y in zip(own, (a, b), strict=True)) > 1e-6:
                for footprint, modes, mean in zip((b, a), own, padded, strict=False):
                    spread = grid.to_map(modes[ring].astype(np.complex64), grid.box.shape, ring)
                    spread *= footprint / footprint.max()
                    crossed = radial(evened((fft.rfft2(spread, period) * mean).real)) * footprint.max()
                    spectra[0, number] -= crossed / (len(padded) * grid.ring_size[number] * np.vdot(a, b))
                spectra[0, number] += lost[number] * of_mean
        spectra[1:] *= self.kept[:, None] * (1 - of_mean / radial(np.ones(q.shape)))
        radii = radial(q) / radial(np.ones(q.shape))
        return np.array([each @ self._seen(part, radii) for part, each in zip(parts, spectra, strict=True)])

    def _seen(self, part: Coupling, q: Array) -> Array:
        """What modes at `q` radians a pixel hold of each node, through beams, pixels and aliases."""
        lowest = np.arccos(np.pi / np.maximum(q, np.pi))[:, None]
        angle = lowest + (np.pi / 4 - lowest) * (np.arange(3) + 0.5) / 3
        shifts = 2 * np.pi * np.array(list(product(range(-_ALIASES_ACROSS, _ALIASES_ACROSS + 1), repeat=2)))
        y, x = (
            q[:, None, None] * f(angle)[..., None] + each
            for f, each in zip((np.sin, np.cos), shifts.T, strict=True)
        )
        true, pixel = np.hypot(y, x), np.sinc(y / (2 * np.pi)) * np.sinc(x / (2 * np.pi))
        # A beam that the pixels resolve is the map's whole response. Otherwise sources were put in pixels.
        gridded = [field.box.periodic or field.beam.mean() < _SHARPEST_BEAM for field in self._fields]
        window = pixel ** sum(gridded)
        if all(gridded):
            true = np.dstack([true, np.full(angle.shape, 2 * np.pi * (_ALIASES_ACROSS + 1))])
            window = np.dstack([window, 1 - window.sum(axis=2)])
        pairs = np.nonzero(self._shared)
        weight = np.abs(self._shared * part.along / self._areas)[pairs]
        slab = ((np.cumsum(weight) - weight / 2) / weight.sum() * _SLABS).astype(int)
        seen: Any = 0.0
        for number in np.unique(slab[weight > 0]):
            share = weight * (slab == number) / weight.sum()
            smoothed = sum(
                (q[:, None, None] if on_grid else true) ** 2
                * np.average(field.beam[channel] ** 2, weights=share)
                for field, channel, on_grid in zip(self._fields, pairs, gridded, strict=True)
            )
            side = math.sqrt(np.average(self._areas[pairs], weights=share))
            values = (window * np.exp(-smoothed / 2)).ravel() * share.sum() / angle.shape[1]
            summing = csr_array((values, np.arange(values.size), np.arange(q.size + 1) * true[0].size))
            seen += (summing @ _interpolation(true / side)).toarray()
        return seen
