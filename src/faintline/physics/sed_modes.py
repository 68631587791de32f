"""Modified blackbodies and their derivatives, as spectral templates that need no halo model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError, suggest
from faintline.physics.bands import Band
from faintline.physics.units import H_OVER_K

MODES = ("amplitude", "temperature", "beta", "curvature")
_BAND_NODES = 8


def greybody_mode(nu_GHz: ArrayLike, T_d: float, beta: float, mode: str = "amplitude") -> Array:
    """x^(3 + beta) / (e^x - 1) for x = h nu / k T_d in the emitter's frame, or a change in its shape.

    The modes `temperature` and `beta` span the derivatives by those, and `curvature` the second by beta.
    """
    if mode not in MODES:
        raise InputError(f"unknown continuum mode '{mode}'; {suggest(mode, MODES)}")
    if not T_d > 0:
        raise InputError(f"T_d must be positive, not {T_d:g}")
    x = H_OVER_K * np.asarray(nu_GHz, dtype=float) / T_d
    thermal = -np.expm1(-x)
    factors = (1.0, x / thermal, np.log(x), np.log(x) ** 2)
    return x ** (3 + beta) * np.exp(-x) / thermal * factors[MODES.index(mode)]


def band_mode(band: Band, z: ArrayLike, T_d: float, beta: float, mode: str = "amplitude") -> Array:
    """What `band` reads of a `greybody_mode` at each redshift."""
    nu, weights = band.quadrature(_BAND_NODES)
    return greybody_mode(np.multiply.outer(np.add(1, z), nu), T_d, beta, mode) @ weights


def dust_modes(
    bands: Sequence[Band | float], z: float, T_d: float, beta: float, modes: Sequence[str] = MODES[:2]
) -> dict[str, Array]:
    """The spectrum of each of `modes` over `bands`, or single frequencies in GHz, with a largest value of 1.

    They are those of a greybody at redshift `z`, with temperature `T_d` in K and emissivity index `beta`.
    """
    chosen = [band if isinstance(band, Band) else Band(band) for band in bands]
    spectra = {mode: np.array([band_mode(band, z, T_d, beta, mode) for band in chosen]) for mode in modes}
    return {mode: spectrum / np.abs(spectrum).max() for mode, spectrum in spectra.items()}
