"""Scales on a flat map: the beam's reach, POKER's bins, and the power in one ring."""

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.beams import ARCSEC, FWHM_PER_SIGMA
from faintline.physics.beams import ELL_PER_K as ELL_PER_K

NOISE_BEAM = 1e-3
"""White noise is measured where the beam passes less than this share of the power."""


def beam_power(k: ArrayLike, fwhm_arcsec: float | tuple[float, float]) -> Array:
    """The factor by which a Gaussian beam of `fwhm_arcsec`, or two, multiply the power at `k` (1/arcmin)."""
    sigma = np.divide(fwhm_arcsec, 60 * FWHM_PER_SIGMA)
    return np.exp(-4 * np.pi**2 * np.mean(sigma**2) * np.square(k))


def beam_limit(fwhm_arcsec: float, passed: float = 0.05) -> float:
    """The k (1/arcmin) at which a beam of `fwhm_arcsec` has `passed` this share of the power.

    Beyond, masked point sources are biased.
    """
    return (
        60 * FWHM_PER_SIGMA * np.sqrt(-np.log(passed)) / (2 * np.pi * fwhm_arcsec) if fwhm_arcsec else np.inf
    )


def poker_edges(shape: tuple[int, int], pixel_arcsec: float, k_max: float = np.inf) -> Array:
    """POKER's own bin edges: steps of 10%, or of two modes if that is more, up to the Nyquist frequency.

    The map has `shape` (y, x) pixels of `pixel_arcsec`. Edges are in 1/arcmin, and none is above `k_max`.
    """
    nyquist = 30 / pixel_arcsec
    longest, shortest = max(shape) * pixel_arcsec, min(shape) * pixel_arcsec
    edges = [60 / longest]
    step = 0.0
    while len(edges) < 2 or edges[-1] + step < nyquist:
        step = max(0.1 * edges[-1], 120 / shortest)
        edges.append(edges[-1] + step)
    edges[0], edges[-1] = 0.99 * edges[0], nyquist
    if not edges[0] < edges[1] <= k_max:
        raise InputError(
            f"a map of {shape[1]} x {shape[0]} pixels of {pixel_arcsec:g} arcsec is too small "
            f"for a bin below k = {min(k_max, nyquist):.3g}/arcmin"
        )
    return np.array([edge for edge in edges if edge <= k_max])


class Ring:
    """The mean power of unmasked, periodic maps in one range of low k.

    Its few modes come from two thin matrix products, in a tenth of the time of an FFT.
    """

    def __init__(self, shape: tuple[int, int], pixel_arcsec: float, k_low: float, k_high: float) -> None:
        ky, kx = (np.fft.fftfreq(n, pixel_arcsec / 60) for n in shape)
        ky, kx = ky[np.abs(ky) < k_high], kx[np.abs(kx) < k_high]
        k = np.hypot(ky[:, None], kx)
        self._inside = (k >= k_low) & (k < k_high) & (k > 0)
        self._k = k[self._inside]
        if not self._k.size:
            raise InputError(f"the map has no mode between k = {k_low:g} and {k_high:g}/arcmin")
        self._down, across = (
            np.exp(-2j * np.pi * np.outer(axis, np.arange(n) * pixel_arcsec / 60))
            for axis, n in zip((ky, kx), shape, strict=True)
        )
        self._across = np.ascontiguousarray(across.T).view(float)
        self._scale = (pixel_arcsec * ARCSEC) ** 2 / (shape[0] * shape[1])

    def power(self, image: ArrayLike, beam_fwhm_arcsec: float = 0.0) -> float:
        """In Jy^2/sr for a map in Jy/sr, with the beam divided out."""
        modes = (self._down @ (np.asarray(image, dtype=float) @ self._across).view(complex))[self._inside]
        return self._scale * np.mean(np.abs(modes) ** 2) / np.mean(beam_power(self._k, beam_fwhm_arcsec))
