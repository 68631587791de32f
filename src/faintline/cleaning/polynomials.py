"""The continuum as a polynomial in frequency, fitted to each spectrum by least squares.

The fit is linear in the data, so it takes the same share of a line however bright that and the noise are.
"""

import numpy as np
from numpy.polynomial.chebyshev import Chebyshev, chebvander
from numpy.typing import ArrayLike

from faintline.cleaning._spectra import Floats, as_spectra, runs
from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError

MAX_DEGREE = 12
_DUST_INDEX, _DUST_LEFT = 3.5, 1e-4
_OUTLIER_MADS, _OUTLIER_SHARE = 6.0, 2e-4  # 4 sigma, in several times more voxels than noise reaches it
_SPARE_CHANNELS = 2  # with fewer beyond the coefficients, the fit would take nearly all of a line
_LEAST_PIVOT = 1e-11
_CACHED_VOXELS = 50_000


def polynomial(
    cube: ArrayLike,
    nu_GHz: ArrayLike,
    degree: int | None = None,
    *,
    channel_weights: ArrayLike | None = None,
    shown: Flags | None = None,
) -> Floats:
    """The continuum under each spectrum of `cube`, in its unit. Frequency is axis 0.

    The channels lie at `nu_GHz`, and count by their `channel_weights`, such as inverse variances.
    The default `degree` is that of `degree_for`.
    Voxels that are not finite, or where `shown` is False, are left out of the fit, which bridges
    them. A spectrum with fewer than `degree` + 3 channels left has a continuum of NaN.
    """
    check_degree(degree := degree_for(nu_GHz) if degree is None else degree)
    spectra = as_spectra(cube, degree + 1 + _SPARE_CHANNELS)
    terms, weights = _terms(len(spectra), nu_GHz, 2 * degree, channel_weights)
    used = None if shown is None else shown.reshape(spectra.shape)
    coefficients = _fit(spectra, used, terms * weights[:, None], degree + 1)
    continuum = terms[:, : degree + 1].astype(spectra.dtype) @ coefficients.astype(spectra.dtype)
    return continuum.reshape(np.shape(cube))


def degree_for(nu_GHz: ArrayLike) -> int:
    """The lowest degree that follows dust to 1e-4 over channels at `nu_GHz`: 4 for 125 to 305 GHz."""
    nu = np.linspace(np.min(nu_GHz), np.max(nu_GHz), 50)
    dust = (nu / nu.mean()) ** _DUST_INDEX
    for degree in range(MAX_DEGREE):
        if not np.ptp(nu) or np.abs(Chebyshev.fit(nu, dust, degree)(nu) - dust).max() < _DUST_LEFT:
            return degree
    return MAX_DEGREE


def lines_stand_out(spectra: Floats, nu_GHz: Array) -> bool:
    """Whether (channel, spectrum) `spectra` have more high outliers than noise explains.

    A polynomial spreads such lines over the other channels, which arPLS does not.
    """
    residual = np.ma.masked_invalid(spectra - polynomial(spectra, nu_GHz))
    residual -= np.ma.median(residual, axis=1, keepdims=True)
    limit = _OUTLIER_MADS * np.ma.median(np.abs(residual), axis=1, keepdims=True)
    high, low = (np.count_nonzero((sign * residual > limit).filled(False)) for sign in (1, -1))
    return bool(high - low > max(_OUTLIER_SHARE * residual.count(), 4 * np.sqrt(high + low)))


def leverage(nu_GHz: Array, degree: int, channel_weights: ArrayLike | None = None) -> Array:
    """The share of each channel's value that a fit with no gaps takes for continuum."""
    terms, weights = _terms(len(nu_GHz), nu_GHz, degree, channel_weights)
    return np.square(np.linalg.qr(terms * np.sqrt(weights)[:, None])[0]).sum(axis=1)


def check_degree(degree: int) -> None:
    if degree not in range(MAX_DEGREE + 1):
        raise InputError(f"the polynomial's degree is a whole number from 0 to {MAX_DEGREE}, not {degree}")


def _terms(
    channels: int, nu_GHz: ArrayLike, degree: int, channel_weights: ArrayLike | None
) -> tuple[Array, Array]:
    """Chebyshev polynomials over the band, shaped (channel, order), and weights that add up to 1."""
    nu = np.asarray(nu_GHz, dtype=float)
    weights = np.ones(channels) if channel_weights is None else np.asarray(channel_weights, dtype=float)
    if nu.shape != (channels,) or weights.shape != (channels,):
        raise InputError(f"there must be a frequency and a weight for each of the {channels} channels")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("the channels' weights must be finite and not negative, and some must be positive")
    return chebvander(2 * (nu - nu.min()) / np.ptp(nu) - 1, degree), weights / weights.sum()


def _fit(spectra: Floats, shown: Flags | None, weighted: Array, size: int) -> Array:
    """Coefficients shaped (order, pixel), from the `weighted` polynomials up to twice the fit's degree."""
    # The last row counts the channels that are used.
    rows = np.vstack([weighted.T, weighted[:, 0] > 0])
    sums, moments = np.empty((len(rows), spectra.shape[1])), np.empty((size, spectra.shape[1]))
    for pixels in runs(spectra, _CACHED_VOXELS):
        used = np.isfinite(spectra[:, pixels])
        if shown is not None:
            used &= shown[:, pixels]
        sums[:, pixels] = rows @ used.astype(float)
        moments[:, pixels] = rows[:size] @ np.where(used, spectra[:, pixels], 0).astype(float)
    moments[:, sums[-1] < size + _SPARE_CHANNELS] = np.nan
    # T_i T_j is the mean of T_(i+j) and T_(i-j), so the sums of single polynomials fill the normal matrix.
    normal = {(i, j): (sums[i + j] + sums[j - i]) / 2 for i in range(size) for j in range(i, size)}
    return _solved(normal, moments, _LEAST_PIVOT * sums[0])


def _solved(normal: dict[tuple[int, int], Array], moments: Array, least_pivot: Array) -> Array:
    """Gaussian elimination of symmetric systems, for all pixels at once. It is NaN where one is singular."""
    size = len(moments)
    for i in range(size):
        normal[i, i][normal[i, i] <= least_pivot] = np.nan
        for j in range(i + 1, size):
            factor = normal[i, j] / normal[i, i]
            moments[j] -= factor * moments[i]
            for k in range(j, size):
                normal[j, k] -= factor * normal[i, k]
    for i in reversed(range(size)):
        for j in range(i + 1, size):
            moments[i] -= normal[i, j] * moments[j]
        moments[i] /= normal[i, i]
    return moments
