"""The error of a masked spectrum's mean power.

A map's Gaussian errors hold the sample variance of its own sky. But the line's power in the area that was
seen is one number, not a draw, and the residual's scatter is in its prior. So both are taken out.
"""

import numpy as np

from faintline.core.arrays import Array
from faintline.physics.beams import ARCSEC
from faintline.spectra.flat_bins import beam_power

# The fit weighs the bins a little differently from the mean that it reports, so some variance always stays.
_LEAST_SHARE = 0.01


def smooth_shapes(k: Array, transfer_shape: Array, weights: Array) -> Array:
    """Columns of shot noise with a mean of 1, and of clustering with a mean of 0, after the transfer.

    The mean is over the bins at `k`, with `weights`. Clustering falls about as k^-2.
    """
    falling = k**-2.0
    return transfer_shape[:, None] * np.column_stack(
        [np.ones(k.size), falling - np.average(falling, weights=weights)]
    )


def best_fit(shapes: Array, covariance: Array) -> Array:
    """The matrix that takes bandpowers with this `covariance` to the amplitudes of some `shapes`."""
    errors = np.sqrt(np.diag(covariance))
    weighted = np.linalg.solve(covariance / np.outer(errors, errors), shapes / errors[:, None])
    return np.linalg.pinv((shapes / errors[:, None]).T @ weighted) @ weighted.T / errors


def noise_power(k: Array, rms_Jy_sr: float, pixel_arcsec: float, beam_fwhm_arcsec: float) -> Array:
    """That of white noise at each `k` (1/arcmin), in Jy^2/sr, with the beam divided out."""
    return (rms_Jy_sr * pixel_arcsec * ARCSEC) ** 2 / beam_power(k, beam_fwhm_arcsec)


def noise_share(line: float, residual: float, noise: Array, weights: Array) -> float:
    """The share of a mean power's Gaussian variance that is not the line's or the residual's with itself.

    `noise` is the noise's power in each bin, and `weights` are the bins' shares of the modes.
    """
    total = line + residual + noise
    own = np.divide(line**2 + residual**2, total**2, out=np.zeros(total.size), where=total > 0)
    return max(1 - float(np.average(own, weights=weights)), _LEAST_SHARE)


def steadied(errors: Array, usual: Array, shares: Array, weights: Array) -> Array:
    """The measured `errors` of some bins, with the shape of the `usual` ones as far as noise rules there.

    Measured errors are smallest in the bins that fluctuate low, and a fit that trusts them comes out a
    quarter of an error too low. `shares` are the noise's in each bin's power, and `weights` the bins' own.
    """
    if not shares.any():
        return errors
    excess = np.log(errors / usual)
    return errors * np.exp(shares * (np.average(excess, weights=weights * shares) - excess))
