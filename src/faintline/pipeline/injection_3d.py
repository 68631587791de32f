"""A mock signal with the data's own 3D spectrum: what a cleaning keeps of a mode depends on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, Self

import numpy as np
from scipy import fft
from scipy.optimize import nnls

from faintline.core.arrays import Array
from faintline.physics.beams import FWHM_PER_SIGMA
from faintline.physics.lines import LINES_GHZ
from faintline.physics.units import C_KM_S
from faintline.pipeline.volumes import LineBox, Volume
from faintline.records.cubes import Geometry
from faintline.records.power_spectra import Multipoles
from faintline.spectra import Box

SAMPLED_VOXELS = 10_000_000
"""A sample of so many stands for a larger cube."""

_THINNED = 0.1  # a mock has sources as bright as the sky's, but this share of them, so as not to crowd it
_FAINTEST = 0.002  # of the cleaned maps' variance: a far fainter mock would be lost in the rounding
_LEAST_SHOT = 0.3  # of the clustering in the last bin; with none, the finest modes would hold only leakage
_NARROW_LINES = 0.05  # the share of the power that no width damps, so that every mode gets some
_GAUSSIAN = 0.1  # a skewness that is as good as none
_FEWEST_SOURCES = 100  # a few sources would give the transfer of their own channels, and not the band's
_K_PERP = np.geomspace(1e-3, 5, 120)  # radians a pixel
_PATCH = (32, 32)  # pixels that hold the response to one voxel


@dataclass(frozen=True)
class MockLine:
    """A field with the spectrum `clustering` P_m(k) + `shot`, in (Jy/sr)^2 and (Jy/sr)^2 Mpc^3.

    Its maps have at least the `variance`, and the `third` moment if that is positive, in powers of Jy/sr.
    """

    clustering: float = 0.0
    shot: float = 0.0
    variance: float = 0.0
    third: float = 0.0

    @classmethod
    def faint(cls, variance: float) -> Self:
        """White, and far fainter than cleaned maps of this `variance`."""
        return cls(variance=_FAINTEST * variance)

    @classmethod
    def like(cls, spectrum: Multipoles, box: Box, variance: float, third: float) -> Self:
        """Part of a sky in `box`, whose maps have about this `spectrum`, `variance` and `third` moment."""
        matter, sigma = box.cosmology.linear_power(spectrum.k, box.z), np.sqrt(spectrum.variance)
        shapes = np.column_stack([matter, np.ones_like(matter)]) / sigma[:, None]
        sizes = np.linalg.norm(shapes, axis=0)
        clustering, shot = nnls(shapes / sizes, spectrum.value / sigma)[0] / sizes
        shot = max(shot, _LEAST_SHOT * clustering * matter[-1])
        return cls(_THINNED * clustering, _THINNED * shot, _FAINTEST * variance, _THINNED * third)


def moments_of(maps: Any, line: LineBox) -> tuple[float, float]:
    """The variance of one split of the cleaned `maps` of `line`, and the third moment that splits share."""
    sums, step = np.zeros(3), 1 + line.weights.size // SAMPLED_VOXELS
    for place, image in zip(line.places, line.weights[:, ::step], strict=True):
        if (kept := image > 0).any():
            weights, pair = image[kept].astype(float), maps[place, [0, -1], ::step][:, kept].astype(float)
            a, b = pair - (pair @ weights)[:, None] / weights.sum()
            sums += weights.sum(), weights @ (a * a), weights @ (a * b * (a + b)) / 2
    return sums[1] / sums[0], sums[2] / sums[0]


def mock_cube(
    geometry: Geometry,
    volumes: Sequence[Volume],
    mocks: Sequence[MockLine],
    line_width_km_s: float,
    rng: np.random.Generator,
) -> Any:
    """A cube in Jy/sr on `geometry`, with its beams. Each channel follows the mock of the nearest volume."""
    count, per_pixel = geometry.frequencies.size, _per_pixel(geometry.shape)
    length = fft.next_fast_len(count + count // 4, real=True)  # the sky does not wrap round the band
    sigmas = geometry.beam_sigma_arcsec / geometry.pixel_arcsec
    ends = [0, *(volume.first.channels.start for volume in volumes[1:]), count]
    modes = np.empty((count, *per_pixel.shape), np.complex64)
    for volume, mock, own in zip(volumes, mocks, starmap(slice, pairwise(ends)), strict=True):
        line = volume.first
        channel_km_s = C_KM_S * np.median((geometry.channel_widths / geometry.frequencies)[line.channels])
        table = _amplitudes(mock, line, length, line_width_km_s / FWHM_PER_SIGMA / channel_km_s)
        # The response to one voxel gives the maps' moments.
        patch = _per_pixel(_PATCH)
        spike = _on(table, patch) * _beam(patch, np.median(sigmas[line.channels]))
        spike = fft.irfftn(spike, (length, *_PATCH)).astype(float)
        scale = np.sqrt(max(mock.variance / np.sum(spike**2), 1 if mock.shot else 0))
        skewness = mock.third / np.sum((scale * spike) ** 3)
        sources = fft.rfftn(_sources((length, *geometry.shape), skewness, rng))
        sources *= _on(table * np.float32(scale), per_pixel)
        modes[own] = fft.ifft(sources, axis=0, overwrite_x=True)[own]
    for volume in volumes:
        for second in list(volume.lines.values())[1:]:
            shares = _overlap(geometry, second, volume.first).astype(np.float32)
            modes[second.channels] = np.tensordot(shares, modes[volume.first.channels], 1)
    cube = np.empty(geometry.cube_shape, np.float32)
    for image, plane, sigma in zip(cube, modes, sigmas, strict=True):
        image[...] = fft.irfft2(plane * _beam(per_pixel, sigma), geometry.shape)
    return cube


def _beam(per_pixel: Any, sigma: float) -> Any:
    return np.exp(np.maximum(-0.5 * np.square(per_pixel * np.float32(sigma)), -20))  # subnormals are slow


def _per_pixel(shape: tuple[int, int]) -> Any:
    """The k_perp of a map's modes, in radians a pixel."""
    return 2 * np.pi * np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1])).astype(np.float32)


def _amplitudes(mock: MockLine, line: LineBox, length: int, sigma_channels: float) -> Any:
    """What multiplies the (k_par, `_K_PERP`) modes of a cube of unit variance, `length` channels deep."""
    box, per_channel = line.box, 2 * np.pi * fft.fftfreq(length)[:, None]
    pixel, depth = np.median(box.pixel), np.median(box.depth)
    matter = box.cosmology.linear_power(np.hypot(_K_PERP / pixel, per_channel / depth), box.z)
    widths = _NARROW_LINES + (1 - _NARROW_LINES) * np.exp(-np.square(per_channel * sigma_channels))
    power = (mock.clustering * matter + (mock.shot or 1.0)) * widths
    return np.sqrt(power / (pixel**2 * depth)).astype(np.float32)


def _on(table: Any, per_pixel: Any) -> Any:
    """A `table` by `_K_PERP`, at a map's modes. The map has no mean."""
    return table[:, np.searchsorted(_K_PERP, per_pixel)] * (per_pixel > 0)


def _sources(shape: tuple[int, ...], skewness: float, rng: np.random.Generator) -> Any:
    """Independent voxels of unit variance. A Schechter function of slope -1 makes them gamma variates."""
    if not skewness > _GAUSSIAN:
        return rng.standard_normal(shape, np.float32)
    form = max(4 / skewness**2, _FEWEST_SOURCES / np.prod(shape))
    voxels = rng.standard_gamma(form, shape, np.float32)
    voxels[voxels < 1e-12] = 0  # subnormals are slow
    return np.divide(voxels, np.float32(np.sqrt(form)), out=voxels)


def _overlap(geometry: Geometry, line: LineBox, other: LineBox) -> Array:
    """The share of each channel of `line` that lies at the redshifts of each channel of the `other`."""
    (low, high), (other_low, other_high) = (
        [edge[each.channels] / LINES_GHZ[each.line] for edge in geometry.channel_edges]
        for each in (line, other)
    )
    shared = np.minimum.outer(high, other_high) - np.maximum.outer(low, other_low)
    return shared.clip(0) / (high - low)[:, None]
