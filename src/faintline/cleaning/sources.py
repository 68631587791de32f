"""Bright continuum sources. A cleaning leaves more of them than of a whole map's faint ones."""

import numpy as np
from scipy import fft
from scipy.ndimage import distance_transform_edt, fourier_gaussian

from faintline.core.arrays import MAD_PER_SIGMA, Array, Flags
from faintline.records.cubes import Geometry

_LEAST_SIGNIFICANCE = 6.0
_MARGIN_SIGMA = 2.0


def bright_sources(level: Array, geometry: Geometry, limit_mJy: float, weights: Array | None = None) -> Flags:
    """The pixels about the point sources above `limit_mJy` in `level`, a band-averaged map in Jy/sr.

    A source must also stand out of the noise and the confusion, which vary as the pixels' `weights` say.
    """
    seen = np.isfinite(level)
    if not (seen.any() and geometry.has_beam):
        return np.zeros(level.shape, bool)
    sigmas = geometry.beam_sigma_arcsec / geometry.pixel_arcsec
    sigma = np.median(sigmas)
    modes = fft.rfft2(np.where(seen, level - np.median(level[seen]), 0).astype(np.float32))
    smoothed = fft.irfft2(fourier_gaussian(modes, sigma, level.shape[1]), level.shape)
    # Smoothing with the beam again halves a source's peak.
    flux_mJy = 2e3 * smoothed * (2 * np.pi * sigma**2 * geometry.pixel_sr)
    evened = flux_mJy if weights is None else flux_mJy * np.sqrt(weights)
    scatter = np.median(np.abs(evened[seen])) / MAD_PER_SIGMA
    peaks = (flux_mJy > limit_mJy) & (evened > _LEAST_SIGNIFICANCE * scatter)
    if not peaks.any():
        return peaks
    return distance_transform_edt(~peaks) <= _MARGIN_SIGMA * sigmas.max()
