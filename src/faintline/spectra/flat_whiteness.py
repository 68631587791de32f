"""Whether the noise of flat maps is white, judged at the k that the beam does not pass.

A sharp mask spreads a bright sky to every k. So each map is first differenced, where all the pixels that
this takes are kept, and what the sky may still add is allowed for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.spectra.flat_bins import NOISE_BEAM, beam_power
from faintline.spectra.flat_fourier import cosine_sum
from faintline.spectra.flat_grid import FlatGrid
from faintline.spectra.flat_weights import as_map

_MAX_CHANNELS = 4
_ENOUGH_PIXELS = 400_000
_MIN_PIXELS = 400
_MIN_MODES = 20
_DIRECTIONS = 180
_FANS = (1, 3, 7, 15)
_RINGS = 3
_SIGMAS = 5.0
_TOLERANCE = 0.04
_LOCAL_PIXELS = 17
_SKY_MARGIN = 5.0
_FAINT_NOISE = 1e-3


@dataclass(frozen=True, eq=False)
class _Channel:
    """A differenced `image`, and sums over its blind modes, by ring and then by direction."""

    image: Array
    modes: Array
    """The number of independent squares."""
    power: Array
    """The sum of their power, over what white noise of the map's level gives."""
    sky: Array
    """The most of that sum that the sky may have given."""


def why_not_white(
    maps: Sequence[ArrayLike] | Array,
    weights: Sequence[ArrayLike] | Array,
    grid: FlatGrid,
    beam_fwhm_arcsec: ArrayLike,
) -> str | None:
    """A phrase that says how the noise of `maps` differs from white, or None if it is not seen to.

    `maps` are (y, x) maps on `grid`, in any unit. Each has its `weights`, zero where it is masked, and its
    `beam_fwhm_arcsec`. Up to four are pooled. Noise that the beam has smoothed, or that lies only at
    the k that the beam passes, cannot be told from the sky.
    """
    beams = np.atleast_1d(np.asarray(beam_fwhm_arcsec, dtype=float))
    if not len(maps) == len(weights) == len(beams) > 0:
        raise InputError("the test of white noise takes one or more maps, each with its weights and its beam")
    count = min(len(maps), _MAX_CHANNELS, -(-_ENOUGH_PIXELS // (grid.shape[0] * grid.shape[1])))
    chosen = ((np.arange(count) + 0.5) * len(maps) / count).astype(int)
    found = (_measure(maps[index], weights[index], grid, beams[index]) for index in chosen)
    if not (channels := [each for each in found if each is not None]):
        return None
    # Neighbouring channels may share their noise, and then count for less.
    copies = np.sum(np.corrcoef([each.image.ravel() for each in channels]) ** 2) / len(channels)
    sums = np.sum([(each.modes, each.power, each.sky) for each in channels], axis=0) / copies
    rings, directions = sums[:, :_RINGS], sums[:, _RINGS:]
    for width in _FANS:
        fans = ndimage.convolve1d(directions, np.ones(width), mode="wrap")
        index = np.argmax((fans[1] - fans[2] - fans[0]) / np.sqrt(fans[0] + _MIN_MODES))
        if ratio := _excess(fans[:, index], directions.sum(axis=1) - fans[:, index]):
            angle = (index * 180 / _DIRECTIONS + 90) % 180
            return (
                f"the power beyond the beam is {ratio:.2g} times higher in one direction, "
                f"as from stripes at about {5 * round(angle / 5) % 180} degrees to the x axis"
            )
    for inner in rings.T[:-1]:
        if ratio := _excess(inner, rings[:, -1]):
            return f"the power beyond the beam falls with k, by {1 - 1 / ratio:.0%}"
        if ratio := _excess(rings[:, -1], inner):
            return f"the power beyond the beam rises with k, by {ratio - 1:.0%}"
    return None


def _excess(high: Array, low: Array) -> float | None:
    """The ratio of two bands' powers, if neither chance nor the sky explains it."""
    (modes, power, sky), (other_modes, other_power, _) = high, low
    if min(modes, other_modes) < _MIN_MODES:
        return None
    level = modes * other_power / other_modes
    limit = np.exp(_TOLERANCE + _SIGMAS * np.sqrt(2 / modes + 2 / other_modes))
    return power / level if power - sky > limit * level else None


def _differenced(image: ArrayLike, weights: ArrayLike, shape: tuple[int, int]) -> tuple[Array, Array] | None:
    """The map's Laplacian taken twice, at an even level, and the factor that evened it."""
    values = as_map(image, shape)
    values = np.where((as_map(weights, shape) > 0) & np.isfinite(values), values, np.nan)
    for _ in range(2):
        values = ndimage.laplace(values, mode="constant", cval=np.nan)
    values = np.where(kept := np.isfinite(values), values, 0.0)
    if kept.sum() < _MIN_PIXELS or not values.any():
        return None
    values /= np.abs(values).max()

    def local(field: Array) -> Array:
        box = np.convolve(*np.ones((2, _LOCAL_PIXELS)))
        return ndimage.convolve1d(ndimage.convolve1d(field, box, 0), box, 1)

    # Otherwise a shallow edge or one bright source would hold all the variance.
    variance = local(values**2)
    factor = (
        np.sqrt(np.divide(local(1.0 * kept), variance, out=np.zeros(shape), where=variance > 1e-60)) * kept
    )
    return values * factor, factor


def _measure(image: ArrayLike, weights: ArrayLike, grid: FlatGrid, fwhm_arcsec: float) -> _Channel | None:
    beam = beam_power(grid.k, fwhm_arcsec)
    blind, edge = beam < NOISE_BEAM, (beam >= NOISE_BEAM) & (beam < 30 * NOISE_BEAM)
    if not (blind.any() and edge.any()) or (found := _differenced(image, weights, grid.shape)) is None:
        return None
    values, factor = found
    # Around a bright source the factor is small, and hides the noise as a mask would.
    seen = np.minimum(factor / np.median(factor[factor > 0]), 1.0)
    amplitudes = grid.transform(seen)
    correlation = grid.correlation(amplitudes, amplitudes)

    def masked(spectrum: Array) -> Array:
        return cosine_sum(cosine_sum(spectrum, grid.padded) * correlation, grid.padded) / kernel

    def mean(quarter: Array, where: Any) -> float:
        return float(np.average(quarter[where], weights=grid.multiplicity[where]))

    kernel = grid.size * correlation[0, 0]
    down, across = (4 * np.sin(np.pi * np.arange(n // 2 + 1) / n) ** 2 for n in grid.padded)
    gain = (down[:, None] + across) ** 4
    white = masked(gain)
    half = np.abs(modes := grid.transform(values)) ** 2
    power = grid.product(modes, modes)
    level = mean(power / white, blind)
    # A sky that is flat before the beam reaches furthest past it.
    tail = max(mean(power / white, edge) - level, 0.0) / mean(beam, edge)
    if not level > _FAINT_NOISE * tail:
        return None
    passed = np.where(blind, 0.0, power - level * white)
    sky = _SKY_MARGIN * (np.maximum(masked(passed), 0.0) / white + tail * beam)

    inside = grid.unfold(blind)
    rings = np.searchsorted(
        np.quantile(grid.k[blind], np.arange(1, _RINGS) / _RINGS), grid.unfold(grid.k)[inside]
    )
    angles = np.arctan2(np.fft.fftfreq(grid.padded[0])[:, None], np.fft.rfftfreq(grid.padded[1]))[inside]
    directions = np.round(angles * _DIRECTIONS / np.pi).astype(int) % _DIRECTIONS
    independent = np.sum(seen**2) ** 2 / np.sum(seen**4) / grid.size
    share = independent * np.broadcast_to(grid.multiplicity[0], inside.shape)[inside]

    def sums(terms: Any) -> Array:
        terms = share * terms
        return np.append(np.bincount(rings, terms, _RINGS), np.bincount(directions, terms, _DIRECTIONS))

    measured = (half / grid.unfold(white))[inside]
    return _Channel(values, sums(1.0), sums(measured / level), sums(grid.unfold(sky)[inside] / level))
