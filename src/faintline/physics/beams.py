"""Gaussian beams."""

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.physics.units import C_KM_S

ELL_PER_K = 21600.0  # for k in 1/arcmin, without 2 pi
ARCSEC = np.pi / 648_000  # radians
FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))


def diffraction_fwhm(nu_GHz: ArrayLike, dish_m: float) -> Array:
    """The beam width 1.22 c / (nu D) of a dish, in arcsec."""
    return 1.22 * C_KM_S * 1e-6 / np.multiply(nu_GHz, dish_m) / ARCSEC


def ln_beam(fwhm_arcmin: float, ell: Array) -> Array:
    """ln B_ell. B_ell multiplies a map's coefficients, so a spectrum has the product of two."""
    return -ell * (ell + 1) * (np.radians(fwhm_arcmin / 60) / FWHM_PER_SIGMA) ** 2 / 2
