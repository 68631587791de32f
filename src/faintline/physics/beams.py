"""Gaussian beams."""

import numpy as np

from faintline.core.arrays import Array

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))


def ln_beam(fwhm_arcmin: float, ell: Array) -> Array:
    """ln B_ell. B_ell multiplies a map's coefficients, so a spectrum has the product of two."""
    return -ell * (ell + 1) * (np.radians(fwhm_arcmin / 60) / FWHM_PER_SIGMA) ** 2 / 2
