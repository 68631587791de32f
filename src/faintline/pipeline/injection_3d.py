"""A mock signal with the data's own 3D spectrum: what a cleaning keeps of a mode depends on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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

_LEAST_SHOT = 0.3  # of the clustering in the last bin; with none, the finest modes would hold only leakage
_NARROW_LINES = 0.05  # the share of the power that no width damps, so that every mode gets some
_SKEWNESS = (0.1, 600.0)


@dataclass(frozen=True)
class MockLine:
    """A field with the spectrum `clustering` P_m(k) + `shot`, in (Jy/sr)^2 and (Jy/sr)^2 Mpc^3.

    Its maps have at least the `variance`, and the `third` moment if that is positive, in powers of Jy/sr.
    """

    clustering: float = 0.0
    shot: float = 0.0
    variance: float = 0.0
    third: float = 0.0


def spectrum_like(rough: Multipoles, line: LineBox) -> Array:
    """The `clustering` and `shot` of a `MockLine` that best fit a `rough` measurement of `line`."""
    rough = rough.select(rough.multipole == 0)
    matter, sigma = line.box.cosmology.linear_power(rough.k, line.box.z), np.sqrt(rough.variance)
    shapes = np.column_stack([matter, np.ones_like(matter)]) / sigma[:, None]
    sizes = np.linalg.norm(shapes, axis=0)
    clustering, shot = nnls(shapes / sizes, rough.value / sigma)[0] / sizes
    return np.array([clustering, max(shot, _LEAST_SHOT * clustering * matter[-1])])


def mock_cube(
    geometry: Geometry,
    volumes: Sequence[Volume],
    mocks: Sequence[MockLine],
    line_width_km_s: float,
    rng: np.random.Generator,
) -> Any:
    """A cube in Jy/sr on `geometry`, with its beams. Each channel follows the mock of the nearest volume."""
    count, (height, width) = geometry.frequencies.size, geometry.shape
    length = fft.next_fast_len(count + count // 4, real=True)  # the sky does not wrap round the band
    per_pixel = np.hypot(fft.fftfreq(height)[:, None], fft.rfftfreq(width)).astype(np.float32) * 2 * np.pi
    sigmas = geometry.beam_sigma_arcsec / geometry.pixel_arcsec
    starts = sorted(volume.first.channels.start for volume in volumes)
    modes = np.empty((count, *per_pixel.shape), np.complex64)
    for volume, mock in zip(volumes, mocks, strict=True):
        line = volume.first
        later = [start for start in starts if start > line.channels.start]
        own = slice(line.channels.start if line.channels.start > starts[0] else 0, min(later, default=count))
        channel_km_s = C_KM_S * np.median((geometry.channel_widths / geometry.frequencies)[line.channels])
        amplitude = _amplitudes(
            mock, line, per_pixel, length, line_width_km_s / FWHM_PER_SIGMA / channel_km_s
        )
        beam = _beam(per_pixel, np.median(sigmas[line.channels]))
        # The response to one voxel gives the maps' moments.
        spike = fft.irfftn(amplitude * beam, (length, height, width))
        variance = float(np.vdot(spike, spike))
        scale = np.sqrt(max(mock.variance / variance, 1 if mock.shot else 0))
        skewness = mock.third / (scale**3 * float(np.vdot(spike, spike * spike)))
        del spike
        sources = fft.rfftn(_sources((length, height, width), skewness, rng))
        sources *= amplitude * np.float32(scale)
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


def _amplitudes(mock: MockLine, line: LineBox, per_pixel: Any, length: int, sigma_channels: float) -> Any:
    """What multiplies the modes of a cube of unit variance. `per_pixel` is k_perp in radians a pixel."""
    box, per_channel = line.box, 2 * np.pi * fft.fftfreq(length)
    pixel, depth = float(np.median(box.pixel)), float(np.median(box.depth))
    k_perp = np.geomspace(1e-4, 5, 200)
    k = np.hypot(k_perp / pixel, per_channel[:, None] / depth)
    power = mock.clustering * box.cosmology.linear_power(k, box.z) + (mock.shot or 1.0)
    power *= _NARROW_LINES + (1 - _NARROW_LINES) * np.exp(-np.square(per_channel * sigma_channels))[:, None]
    table = np.sqrt(power / (pixel**2 * depth)).astype(np.float32)
    return table[:, np.searchsorted(k_perp, per_pixel)] * (per_pixel > 0)


def _sources(shape: tuple[int, ...], skewness: float, rng: np.random.Generator) -> Any:
    """Independent voxels of unit variance. A Schechter function of slope -1 makes them gamma variates."""
    if not skewness > _SKEWNESS[0]:
        return rng.standard_normal(shape, np.float32)
    form = 4 / min(skewness, _SKEWNESS[1], np.sqrt(np.prod(shape) / 10)) ** 2  # a few sources at the least
    voxels = rng.standard_gamma(form, shape).astype(np.float32)
    voxels[voxels < 1e-12] = 0
    return voxels / np.float32(np.sqrt(form))


def _overlap(geometry: Geometry, line: LineBox, other: LineBox) -> Array:
    """The share of each channel of `line` that lies at the redshifts of each channel of the `other`."""
    (low, high), (other_low, other_high) = (
        [edge[each.channels] / LINES_GHZ[each.line] for edge in geometry.channel_edges]
        for each in (line, other)
    )
    shared = np.minimum.outer(high, other_high) - np.maximum.outer(low, other_low)
    return shared.clip(0) / (high - low)[:, None]
