"""How each bin's pseudo-power responds to each mode of the sky, through the masks and before any beam.

A bin's response is exact on a corner of the quarter plane that reaches well past the bin. Beyond, it is
smooth, so it is taken in cells of a few modes and scaled to its total, which is known exactly.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from scipy import fft

from faintline.core.arrays import Array
from faintline.core.kept import kept
from faintline.spectra.flat_bins import beam_power
from faintline.spectra.flat_cells import CELL
from faintline.spectra.flat_fourier import (
    Pair,
    cosine_sum,
    cosines,
    folded_product,
    low_modes,
    multiplicity,
    smaller_periods,
)
from faintline.spectra.flat_grid import FlatGrid
from faintline.spectra.flat_weights import Weights

_MIN_CORE = 12 * CELL
_CORE_POWER = 1e-4
_FAR_GUARD = 3.0
_BAND_STEP = 8 * CELL
_SMOOTHING = 8
_LAG_SIGMAS = 4.8


@dataclass(frozen=True, eq=False)
class _Band:
    """Neighbouring `bins`, their modes' `extent`, and the `corner` on which their response is exact."""

    bins: slice
    extent: Pair
    corner: Pair


class Response:
    """The response to the sky under the weights `first` and `second`. Each result has a row for each bin."""

    def __init__(self, first: Weights, second: Weights) -> None:
        self.grid = grid = first.grid
        self._first, self._second = first, second
        self._power = first.power if first is second else grid.product(first.amplitudes, second.amplitudes)
        self._core = tuple(np.minimum(np.maximum(_core(first), _core(second)), grid.k.shape).tolist())
        self._bands = _bands(grid, self._core)
        correlation = cosine_sum(self._power, grid.padded) / grid.size
        self._near = [self._near_response(band, correlation) for band in self._bands]
        inside = np.concatenate([near.sum(axis=(1, 2)) for near in self._near])
        self._total = grid.size * correlation[0, 0] * grid.average(grid.tilt)
        self._far = self._far_response(correlation, self._total - inside)

    def by_bin(self, fwhm_arcsec: float, *, less_mean: bool) -> Array:
        """To unit power in each bin, through the beam; `less_mean` allows for the mean's removal."""
        grid = self.grid
        shape, columns = grid.sky_shape(fwhm_arcsec), grid.counts.size + 1
        labels = grid.ring + 1

        def project(responses: Array) -> Array:
            corner = _part(responses.shape[1:])
            bins, weights = labels[corner].ravel(), shape[corner]
            return np.array([np.bincount(bins, (each * weights).ravel(), columns)[1:] for each in responses])

        result = np.concatenate([project(near) for near in self._near])
        if self._far.any():
            result += self._far @ grid.cells.by_bin(shape)
        return self._less_mean(result, project) if less_mean else result

    def by_node(self, fwhm_arcsec: float) -> Array:
        """To the power at the grid's nodes, through the beam, and with the mean removed."""
        grid = self.grid
        nodes, interpolation = grid.interpolation
        seen, modes = beam_power(grid.k, fwhm_arcsec), np.arange(grid.k.size).reshape(grid.k.shape)

        def project(responses: Array) -> Array:
            corner = _part(shape := responses.shape[1:])
            matrix = interpolation if shape == grid.k.shape else interpolation[modes[corner].ravel()]
            return np.array([matrix.T @ (each * seen[corner]).ravel() for each in responses])

        result = np.concatenate([project(near) for near in self._near])
        if self._far.any():
            result += (self._far @ grid.cells.by_node) * beam_power(nodes, fwhm_arcsec)
        return self._less_mean(result, project)

    def _near_response(self, band: _Band, correlation: Array) -> Array:
        grid = self.grid
        periods = smaller_periods(grid.padded, tuple(np.add(band.extent, band.corner)))
        if smaller := np.prod(periods) < grid.size / 3:
            power = self._power[: periods[0] // 2 + 1, : periods[1] // 2 + 1]
            correlation = cosine_sum(power, periods) / np.prod(periods)
        else:  # the grid's tables save more than a smaller grid would
            periods = grid.padded
        near = np.empty((band.bins.stop - band.bins.start, *band.corner))
        for row, index in enumerate(range(band.bins.start, band.bins.stop)):
            if smaller:
                ring = cosine_sum(grid.ring_weights(index), periods)
            else:
                ring = grid.tilted_rings[index].reshape(grid.k.shape)
            near[row] = cosine_sum(ring * correlation, periods, band.corner)
        near *= grid.multiplicity[_part(band.corner)]
        return near

    def _far_response(self, correlation: Array, totals: Array) -> Array:
        """The response summed over each cell outside the corners, from the correlation at short lags."""
        grid = self.grid
        bands = [band for band in self._bands if band.corner != grid.k.shape]
        if not bands:
            return np.zeros((totals.size, 0))
        down, across = map(_cell_sums, grid.padded, grid.k.shape, self._core)
        lags = _part((down.shape[1], across.shape[1]))
        rings = grid.tilted_rings.reshape(-1, *grid.k.shape)
        far = np.zeros((totals.size, len(down), len(across)))
        for band in bands:
            short = (rings[band.bins, *lags] * correlation[lags]).astype(np.float32)
            far[band.bins] = np.maximum(down @ short @ across.T, 0)
            far[band.bins, *_part(tuple(-(-side // CELL) for side in band.corner))] = 0
        sums = far.sum(axis=(1, 2))
        far *= np.divide(totals, sums, out=np.zeros_like(sums), where=sums > 0)[:, None, None]
        return far.reshape(totals.size, -1)

    def _less_mean(self, projected: Array, project: Any) -> Array:
        change, scale = self._mean_removal
        return scale[:, None] * projected + project(change)

    @kept
    def _mean_removal(self) -> tuple[Array, Array]:
        """What to add on the core to the response, once that is scaled by the second array.

        The mean is made of the modes in the core. What little it takes from the others is known in total,
        and is taken in proportion to the response.
        """
        grid, first, second = self.grid, self._first, self._second
        core = _part(self._core)
        level = grid.average(self._power * grid.tilt) / (first.mean * second.mean)
        overlap = self._overlap(first, second)
        overlap += overlap if first is second else self._overlap(second, first)
        lost = (overlap - level[:, None, None] * self._power[core]) * grid.multiplicity[core]
        if self._core == grid.k.shape:
            return -lost, np.ones(level.size)
        direct = np.concatenate([near[:, *core] for near in self._near])
        outside = self._total - direct.sum(axis=(1, 2))
        left = first.white_noise(second) - (direct - lost).sum(axis=(1, 2))
        scale = np.divide(left, outside, out=np.ones(level.size), where=outside > 1e-9 * self._total)
        return (1 - scale[:, None, None]) * direct - lost, scale

    def _overlap(self, one: Weights, other: Weights) -> Array:
        """For each mode of the core, the cross-power in each bin of `one` map's mean and the `other` map."""
        grid, core = self.grid, self._core
        # Single precision is far finer than what is lost by stopping at the core.
        kind = np.complex128 if core == grid.k.shape else np.complex64
        overlap = np.empty((grid.counts.size, *core))
        for band in self._bands:
            periods = smaller_periods(grid.padded, tuple(np.add(band.extent, core)))
            amplitudes = low_modes(one.amplitudes, periods).astype(kind)
            if periods == grid.padded:
                image = other.image.astype(amplitudes.real.dtype)
            else:
                image = fft.irfft2(low_modes(other.amplitudes, periods).astype(kind), periods, norm="forward")
            for index in range(band.bins.start, band.bins.stop):
                ring = grid.ring_weights(index).astype(image.dtype)
                rows, columns = ring.shape
                modes = np.zeros((periods[0], columns), kind)
                modes[:rows] = amplitudes[:rows, :columns] * ring
                modes[:-rows:-1] = amplitudes[:-rows:-1, :columns] * ring[1:]
                modes = fft.ifft(modes, axis=0, norm="forward", overwrite_x=True)[: len(image)]
                filtered = fft.irfft(modes, periods[1], norm="forward")
                filtered[:, : image.shape[1]] *= image
                filtered[:, image.shape[1] :] = 0
                modes = fft.rfft(filtered, norm="forward")[:, : core[1]]
                modes = fft.fft(modes, periods[0], axis=0, norm="forward")
                overlap[index] = folded_product(modes, one.amplitudes, core)
        return overlap / one.mean


def _part(corner: Pair) -> tuple[slice, ...]:
    return tuple(slice(side) for side in corner)


def _core(weights: Weights) -> Any:
    """The corner, in whole cells, outside which every mode of the `weights` is weak beside their mean."""
    strong = weights.power > _CORE_POWER * weights.mean**2
    last = np.array([np.flatnonzero(strong.any(axis=axis))[-1] for axis in (1, 0)])
    grid = weights.grid
    least = np.maximum(np.array(grid.padded) // 40, _MIN_CORE - 1) if grid.large else grid.k.shape
    return CELL * (np.maximum(last, least) // CELL + 1)


def _bands(grid: FlatGrid, core: Pair) -> list[_Band]:
    def extent(index: int) -> Pair:
        steps = -(-np.array(grid.extent(index)) // _BAND_STEP)
        return tuple(np.minimum(_BAND_STEP * steps, grid.k.shape).tolist())

    bands = []
    for sides, members in groupby(range(grid.counts.size), extent):
        bins = list(members)
        corner = tuple(np.minimum(np.add(sides, core), grid.k.shape).tolist())
        if grid.large and grid.edges[bins[0]] > _FAR_GUARD * grid.k_edges[-1]:
            corner = core  # such guards touch the reported bins mostly through what the lowest modes leak
        bands.append(_Band(slice(bins[0], bins[-1] + 1), sides, corner))
    return bands


@lru_cache(maxsize=8)
def _cell_sums(period: int, modes: int, core: int) -> Any:
    """Along one axis, the matrix from an even function's short lags to its Fourier sum over each cell."""
    # The taper smooths over a tenth of the core, and its flat top keeps that from biasing a curved tail.
    reach = _SMOOTHING * period / core if core < modes else np.inf
    lags = np.arange(int(min(reach, modes)))
    exponent = (_LAG_SIGMAS * lags / reach) ** 2 / 2
    waves = cosines(period, lags.size) * multiplicity(period)[:, None]
    sums = np.add.reduceat(waves, np.arange(0, modes, CELL))
    return (sums * np.exp(-exponent) * (1 + exponent)).astype(np.float32)
