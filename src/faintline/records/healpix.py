"""HEALPix pixels, frames and transforms, for RING maps. This module alone imports healpy.

Nothing here downloads anything.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.physics.instruments import Instrument

Frame: TypeAlias = Literal["galactic", "equatorial", "ecliptic"]
Pixels: TypeAlias = NDArray[np.floating[Any]]
"""A RING map, in single or double precision."""
Harmonics: TypeAlias = NDArray[np.complex128]

MAX_NSIDE = 8192
FRAME_LETTERS: dict[Frame, str] = {"galactic": "G", "equatorial": "C", "ecliptic": "E"}
UNSEEN = -1.6375e30
_BELOW_ANY_DATUM = -1e23  # UNSEEN is still below this after a change from uK to K
_WINDOW_PIXELS = 509  # a prime, so that they fall at all longitudes
_WINDOW_TERMS = 24
_SAMPLED_PIXELS = 1000


def _healpy() -> Any:
    try:
        import healpy
    except ModuleNotFoundError:
        raise InputError("HEALPix maps need healpy, which has no build for Windows") from None
    return healpy


@dataclass(frozen=True, eq=False)
class SkyMap:
    """The `values` of a RING map, NaN where it has no data.

    `frame` is "galactic", "equatorial" or "ecliptic". It is None, and `unit` empty, where they are not known.
    `synthetic` labels the results, and `source` names the map in messages.
    """

    values: Pixels
    frame: Frame | None = None
    unit: str = ""
    synthetic: bool = False
    source: str = ""

    __repr__ = short_repr

    @property
    def nside(self) -> int:
        """Its resolution."""
        return nside_of(self.values)


def nside_of(values: NDArray[Any]) -> int:
    nside = math.isqrt(values.size // 12)
    if values.ndim != 1 or values.size != 12 * nside**2 or not nside:
        raise InputError(f"a HEALPix map is one row of 12 nside^2 values, not of shape {values.shape}")
    return nside


def check_nside(nside: int) -> None:
    if not 1 <= nside <= MAX_NSIDE or nside & (nside - 1):
        raise InputError(f"nside must be a power of two up to {MAX_NSIDE}, not {nside}")


def check_frame(frame: str | None) -> None:
    if frame is not None and frame not in FRAME_LETTERS:
        raise InputError(f"unknown frame '{frame}'; {suggest(frame, FRAME_LETTERS)}")


def as_pixels(values: ArrayLike) -> Pixels:
    """Floating-point values, with NaN for the masked entries of a masked array."""
    array = np.asanyarray(values)
    return np.ma.filled(array if array.dtype.kind == "f" else array.astype(float), np.nan)


def bad_pixels(values: Pixels) -> Flags:
    """Where a map is NaN, infinite or UNSEEN."""
    return ~((values > _BELOW_ANY_DATUM) & (values < np.inf))


def to_ring(nested: Pixels) -> Pixels:
    return _healpy().reorder(nested, n2r=True)


def to_nested(ring: Pixels) -> Pixels:
    return _healpy().reorder(ring, r2n=True)


def resized(values: Pixels, nside: int) -> Pixels:
    """The map at another resolution. A larger pixel is the mean of its parts, so one NaN makes it NaN.

    That suits masks and pictures. It aliases a sky's power, so no spectrum is taken of the result.
    """
    if (old := nside_of(values)) == nside:
        return values
    nested = to_nested(values)
    if nside > old:
        return to_ring(np.repeat(nested, (nside // old) ** 2))
    return to_ring(nested.reshape(12 * nside**2, -1).mean(axis=1, dtype=float).astype(values.dtype))


def without_repeats(values: Pixels, least_nside: int) -> Pixels:
    """A map whose pixels were merely split from larger ones, in those pixels, down to `least_nside`."""
    while (nside := nside_of(values)) > least_nside:
        first = np.linspace(0, values.size // 4 - 1, _SAMPLED_PIXELS).astype(np.intp) * 4
        parts = values[_healpy().nest2ring(nside, first[:, None] + np.arange(4))]
        if (np.ptp(parts, axis=1) > 0).any():  # this spares nearly every map the whole comparison
            break
        larger = resized(values, nside // 2)
        if not np.array_equal(resized(larger, nside), values, equal_nan=True):
            break
        values = larger
    return values


def centres(nside: int, pixels: Indices | None = None, *, nested: bool = False) -> Array:
    """Unit vectors to the centres of some pixels, or of all, shaped (3, pixel)."""
    pixels = np.arange(12 * nside**2) if pixels is None else pixels
    return np.array(_healpy().pix2vec(nside, pixels, nest=nested))


def pixels_at(nside: int, vectors: Array, *, nested: bool = False) -> Indices:
    """The pixels that hold the directions `vectors`, shaped (3, ...)."""
    return _healpy().vec2pix(nside, *vectors, nest=nested)


def nested_index(nside: int, pixels: Indices) -> Indices:
    return _healpy().ring2nest(nside, pixels)


def disc(nside: int, vector: Array, radius: float) -> Indices:
    """The pixels that a disc of `radius` radians touches."""
    return _healpy().query_disc(nside, vector, radius, inclusive=True)


def unit_vectors(longitude: Array, latitude: Array) -> Array:
    """Directions given in degrees, shaped (3, ...)."""
    phi, height = np.radians(longitude), np.radians(latitude)
    across = np.cos(height)
    return np.array([across * np.cos(phi), across * np.sin(phi), np.sin(height)])


def rotation(source: Frame, target: Frame) -> Array:
    """The matrix that takes unit vectors from one frame to another."""
    if source == target:
        return np.eye(3)
    return _healpy().Rotator(coord=[FRAME_LETTERS[source], FRAME_LETTERS[target]]).mat


def rings(nside: int) -> tuple[Indices, Indices, Array, Array]:
    """Each ring's first pixel, its number of pixels, its colatitude and the longitude of its first pixel."""
    first, count, cosine, sine, shifted = _healpy().ringinfo(nside, np.arange(1, 4 * nside))
    return first, count, np.arctan2(sine, cosine), shifted * np.pi / count


def analyse(values: Pixels, ell_max: int, iterations: int = 0) -> Harmonics:
    """The harmonic coefficients of a map with no bad pixels. Without iterations they are a plain sum."""
    return _healpy().map2alm(np.asarray(values, dtype=float), lmax=ell_max, iter=iterations, pol=False)


def synthesise(harmonics: Harmonics, nside: int) -> Array:
    return _healpy().alm2map(np.ascontiguousarray(harmonics), nside, pol=False)


def gaussian_harmonics(roots: Array, rng: np.random.Generator) -> Harmonics:
    """Coefficients of Gaussian maps, one a row, whose matrix of spectra is roots[ell] @ roots[ell].T."""
    count, fields, sources = roots.shape
    m = np.arange(count)
    starts = m * (2 * count - 1 - m) // 2
    harmonics = np.empty((count * (count + 1) // 2, fields), dtype=complex)
    for ell, root in enumerate(roots):
        white = rng.standard_normal((sources, 2 * ell + 2))
        white[:, :2] *= (np.sqrt(2), 0.0)  # that of m = 0 is real
        harmonics[starts[: ell + 1] + ell] = (root / np.sqrt(2) @ white).view(complex).T
    return harmonics.T


def spectral_roots(spectra: Array) -> Array:
    """The roots of spectra shaped (map, map, multipole). Any negative eigenvalues are dropped."""
    matrices = np.moveaxis(spectra, -1, 0)
    size = np.sqrt(np.maximum(np.diagonal(matrices, axis1=1, axis2=2), 0))[..., None]
    scale = np.where(size > 0, size, np.inf)  # maps can differ by many orders of magnitude
    values, vectors = np.linalg.eigh(matrices / scale / scale.mT)
    # The symmetric root, unlike the eigenvectors' signs, is the same on every machine.
    return size * (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.mT


def cross_spectra(harmonics: Sequence[Harmonics]) -> Array:
    """The spectrum of every pair, shaped (map, map, multipole)."""
    pairs = list(combinations_with_replacement(range(len(harmonics)), 2))
    upper = [_healpy().alm2cl(harmonics[a], harmonics[b]) for a, b in pairs]
    spectra = np.empty((len(harmonics), len(harmonics), upper[0].size))
    for (a, b), spectrum in zip(pairs, upper, strict=True):
        spectra[a, b] = spectra[b, a] = spectrum
    return spectra


def gaussian_beam(fwhm_arcmin: float, ell_max: int) -> Array:
    """B_ell, from ell = 0."""
    return Instrument(beam_arcmin=fwhm_arcmin).transfer(ell_max)


def pixel_window(nside: int, ell_max: int) -> Array:
    """What averaging over pixels does to a map's coefficients, for `ell_max` up to 4 `nside`.

    Its square is the mean Legendre polynomial of the angle between two points of one pixel.
    """
    ell = np.arange(ell_max + 1.0)
    square, factor = np.zeros(ell.size), np.ones(ell.size)
    # P_l is a power series in sin^2(angle / 2).
    for k, moment in enumerate(_pixel_moments(nside), start=1):
        square += factor * moment
        factor *= -(ell + k) * (ell - k + 1) / (k * nside) ** 2
    return np.sqrt(square)


@cache
def _pixel_moments(nside: int) -> Array:
    """Means of the powers of (nside sin(angle / 2))^2, over pairs of points in a pixel."""
    count = min(_WINDOW_PIXELS, 12 * nside**2)
    chosen = nested_index(nside, ((np.arange(count) + 0.5) * 12 * nside**2 / count).astype(np.intp))

    def on_grid(side: int) -> Array:
        points = centres(nside * side, chosen[:, None] * side**2 + np.arange(side**2), nested=True)
        first, second = np.triu_indices(side**2, 1)
        spread = ((points[..., first] - points[..., second]) ** 2).sum(axis=0) * nside**2 / 4
        moments, power = np.ones(_WINDOW_TERMS), np.ones_like(spread)
        for k in range(1, _WINDOW_TERMS):
            power *= spread
            moments[k] = power.mean() * (1 - 1 / side**2)  # a point paired with itself adds nothing
        return moments

    # A grid's error falls as its side squared.
    return (4 * on_grid(8) - on_grid(4)) / 3
