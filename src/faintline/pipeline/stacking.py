"""Stacks: the mean cleaned intensity at galaxies, over that of the empty sky."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.files import FilePath
from faintline.io.tables import write_table
from faintline.physics.units import C_KM_S
from faintline.pipeline.galaxy_grids import GriddedGalaxies

HOLDS = (
    "A stack holds the galaxies' own line and their neighbours' clustered light, less what the cleaning took"
)
_LINE_KM_S = 300.0  # half the span of a line, with the motions of its neighbours
_SIDE_CHANNELS = 8  # shown on each side of the line
_IMAGE_APERTURES = 3  # the image's half width
_LEAST_OVERLAP = 0.25  # of the stack's weight, for a shuffled stack to count
_LEAST_SHUFFLES = 30  # that do not overlap; the errors are then good to 13%
_SAMPLED = np.s_[:, ::3, ::3]  # enough of the empty sky to give its level


class Stacking:
    """Each channel's own stack, in sums that grow slab by slab. `pixels` index a flattened map.

    The pixels count by their (y, x) `weights`. The empty sky is where `shown` is True, or else everywhere.
    Its level is not zero, since arPLS fits below the noise, and a channel can have an offset of its own.
    """

    def __init__(self, pixels: Sequence[Indices], weights: Array, shown: Flags | None) -> None:
        self._pixels = pixels
        self._weights = weights
        self._shown = shown
        self._sums, self._totals = np.zeros((2, 2, len(pixels)))

    def add(self, rows: slice, data: Any, continuum: Any) -> None:
        """Take in a range of y."""
        weights = self._weights[rows]
        first = rows.start * weights.shape[1]
        for channel, pixels in enumerate(self._pixels):
            inside = pixels[slice(*pixels.searchsorted([first, first + weights.size]))] - first
            lines = data[channel].take(inside) - continuum[channel].take(inside)
            seen = np.isfinite(lines)
            own = weights.take(inside[seen])
            self._sums[0, channel] += own @ lines[seen]
            self._totals[0, channel] += own.sum()
        lines, weights = data[_SAMPLED] - continuum[_SAMPLED], weights[_SAMPLED[1:]]
        empty = np.isfinite(lines)
        if self._shown is not None:
            empty &= self._shown[:, rows][_SAMPLED]
        self._sums[1] += np.tensordot(np.where(empty, lines, 0), weights)
        self._totals[1] += np.tensordot(empty, weights)

    def means(self) -> Array:
        """For each channel, in the cube's unit. It is NaN where nothing was stacked."""
        with np.errstate(invalid="ignore"):
            stacked, empty = self._sums / self._totals
        return stacked - empty


@dataclass(frozen=True, eq=False)
class GalaxyStack:
    """A cube's mean about `count` galaxies. Its errors are the scatter of stacks on shuffled positions.

    `spectrum` and `spectrum_error` are in Jy, within `aperture_arcsec` of a galaxy. They are at `offsets`
    channels above its line, and each channel spans `channel_km_s`. `image` and `image_error` are the mean
    Jy/sr of the channels that are `in_line`, on pixels of `pixel_arcsec` about the galaxy. `flux` and
    `flux_error` are in Jy km/s, within the aperture and those channels. `synthetic` is a label.
    """

    offsets: Indices
    in_line: Flags
    channel_km_s: float
    spectrum: Array
    spectrum_error: Array
    image: Array
    image_error: Array
    pixel_arcsec: float
    aperture_arcsec: float
    flux: float
    flux_error: float
    count: int
    synthetic: bool

    __repr__ = short_repr

    @property
    def velocity_km_s(self) -> Array:
        """Of each offset, positive away from us."""
        return -self.channel_km_s * self.offsets.astype(float)

    def summary(self) -> str:
        """One sentence."""
        return (
            f"The stack of {self.count:,} galaxies has {self.flux:.3g} ± {self.flux_error:.2g} Jy km/s, "
            f"within {self.aperture_arcsec:.0f} arcsec and {self.in_line.sum()} channels."
        )

    def write(self, folder: FilePath) -> list[Path]:
        """Write stack_spectrum.csv and stack_image.csv in `folder`, and return their paths."""
        y, x = (np.indices(self.image.shape).reshape(2, -1) - len(self.image) // 2) * self.pixel_arcsec
        spectrum = {"offset": self.offsets, "velocity [km/s]": self.velocity_km_s}
        spectrum |= {"value [Jy]": self.spectrum, "sigma [Jy]": self.spectrum_error}
        image = {"x [arcsec]": x, "y [arcsec]": y}
        image |= {"value [Jy/sr]": self.image.ravel(), "sigma [Jy/sr]": self.image_error.ravel()}
        paths = [Path(folder, f"stack_{name}.csv") for name in ("spectrum", "image")]
        for path, columns in zip(paths, (spectrum, image), strict=True):
            write_table(path, columns, [self.summary(), f"{HOLDS}."], synthetic=self.synthetic)
        return paths


def stack_cube(
    cleaned: ArrayLike, galaxies: GriddedGalaxies, weights: ArrayLike | None = None
) -> GalaxyStack:
    """Stack a `cleaned` cube, in Jy/sr and NaN where it is flagged, on the `galaxies` of the same voxels.

    `weights` are an image or a cube of inverse variances. The shuffled positions are every shift of the whole
    catalogue across the map, so that they cluster as the galaxies do.
    """
    geometry, cleaned = galaxies.geometry, np.asarray(cleaned)
    if cleaned.shape != geometry.cube_shape:
        raise InputError(f"the cube has shape {cleaned.shape}, but the galaxies have {geometry.cube_shape}")
    in_channels = galaxies.counts.sum(axis=(1, 2), dtype=float)
    channel_km_s = C_KM_S * np.average(geometry.channel_widths / geometry.frequencies, weights=in_channels)
    offsets, in_line = _channels_about_a_line(galaxies, channel_km_s)
    radius = (
        np.average(geometry.beam_fwhm_arcsec, weights=in_channels) / geometry.pixel_arcsec + 0.5
    )  # pixels
    half = int(np.ceil(_IMAGE_APERTURES * radius))
    # The margin keeps the light of one edge from being stacked on galaxies at the other.
    shape = [fft.next_fast_len(max(side + half, 2 * half + 1), real=True) for side in geometry.shape]
    means, totals = _at_every_shift(cleaned, weights, galaxies.counts, offsets, shape)

    # The shifts near zero are the stack's image, and those far from it are the shuffled stacks.
    steps = np.arange(-half, half + 1)
    near, unshifted = np.ix_(steps, steps), (0, 0)
    aperture = np.zeros(shape, np.float32)
    aperture[near] = np.hypot(*near) <= radius
    overlap = totals[offsets.size // 2]
    if not overlap[unshifted]:
        raise InputError("no galaxy lies on a voxel that has data, so there is nothing to stack")
    far = overlap > _LEAST_OVERLAP * overlap[unshifted]
    far[near] = False
    if far.sum() < _LEAST_SHUFFLES * aperture.sum():
        raise InputError(f"a stack's errors need a map of well over {_LEAST_SHUFFLES} beams beyond its image")

    fluxes = fft.irfft2(fft.rfft2(means) * fft.rfft2(aperture), shape) * geometry.pixel_sr
    spectrum = np.array([_with_error(*each, unshifted, far) for each in zip(fluxes, totals, strict=True)])
    line_totals = totals[in_line].mean(axis=0)
    flux, flux_error = _with_error(fluxes[in_line].sum(axis=0) * channel_km_s, line_totals, unshifted, far)
    image, image_error = _with_error(means[in_line].mean(axis=0), line_totals, near, far)
    return GalaxyStack(
        offsets,
        in_line,
        float(channel_km_s),
        spectrum[:, 0],
        spectrum[:, 1],
        image,
        image_error,
        pixel_arcsec=geometry.pixel_arcsec,
        aperture_arcsec=radius * geometry.pixel_arcsec,
        flux=float(flux),
        flux_error=float(flux_error),
        count=galaxies.count,
        synthetic=galaxies.synthetic,
    )


def _channels_about_a_line(galaxies: GriddedGalaxies, channel_km_s: float) -> tuple[Indices, Flags]:
    """The offsets of a stack's spectrum, and which of them hold the line."""
    error_km_s = C_KM_S * galaxies.sigma_z / (1 + np.mean(galaxies.z_range))
    # A line that spreads by under a quarter of a channel seldom leaves its own.
    line = int(np.ceil(np.hypot(_LINE_KM_S, 2 * error_km_s) / channel_km_s - 0.25))
    reach = min(line + _SIDE_CHANNELS, len(galaxies.weights) // 2)
    offsets = np.arange(-reach, reach + 1)
    return offsets, np.abs(offsets) <= line


def _with_error(stacks: Any, totals: Any, wanted: Any, shuffled: Flags) -> Any:
    """The `stacks` at the `wanted` shifts, and their errors from the scatter of those that are `shuffled`.

    Each shift has its own total weight, so its variance is scaled to that of the wanted ones.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.mean(stacks[shuffled] ** 2 * totals[shuffled], dtype=float) / totals[wanted]
    return np.where(totals[wanted] > 0, (stacks[wanted], np.sqrt(variance)), np.nan)


def _at_every_shift(
    cleaned: Any, weights: ArrayLike | None, counts: Any, offsets: Indices, shape: Sequence[int]
) -> tuple[Any, Any]:
    """The weighted mean and the total weight at each (offset, y, x) from the galaxies, wrapped on `shape`."""
    depth = np.asarray(1.0 if weights is None else weights)
    depth = np.broadcast_to(depth / depth.max(), cleaned.shape)
    galaxies = fft.rfft2(counts, shape).conj()
    sums = np.zeros((2, offsets.size, *galaxies.shape[1:]), galaxies.dtype)
    for channel, image in enumerate(cleaned):
        own = np.where(np.isfinite(image), depth[channel], 0)
        if own.any():
            image = np.where(own > 0, image, 0)
            planes = np.array([own * (image - np.average(image, weights=own)), own], np.float32)
            planes = fft.rfft2(planes, shape)
            for place, theirs in enumerate(channel - offsets):
                if 0 <= theirs < len(counts):
                    sums[:, place] += planes * galaxies[theirs]
    sums, totals = fft.irfft2(sums, shape)
    totals[totals < 1e-5 * totals.max()] = 0  # the transforms' rounding
    return np.divide(sums, totals, out=np.zeros_like(sums), where=totals > 0), totals
