"""Asymmetrically reweighted penalised least squares (arPLS; Baek et al. 2015)."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import ArrayLike

from faintline.cleaning import _lanes
from faintline.cleaning._spectra import Floats, as_spectra, runs
from faintline.core.arrays import Array
from faintline.core.cores import default_threads
from faintline.core.errors import InputError

# Beyond this, the weights are lost in the rounding of the penalty.
MAX_LAM = 1e12
MIN_LAM = 1e-6
_DUST_INDEX = 3.5
_TOLERATED = 5.0


def arpls(
    cube: ArrayLike, lam: float, *, max_solves: int = 51, tolerance: float = 1e-3, threads: int | None = None
) -> Floats:
    """The continuum under the emission lines of each spectrum of `cube`, in its unit. Frequency is axis 0.

    `lam` weighs the squared second differences, so the continuum bends over about lam^(1/4) channels.
    Voxels that are not finite are flagged: the continuum bridges them, and is NaN where fewer than three
    channels remain. A spectrum is done when its weights change by less than `tolerance`, or after
    `max_solves`. `threads` defaults to NUMBA_NUM_THREADS or else every core, and does not affect the result.
    """
    check_lam(lam)
    if max_solves < 1 or not tolerance >= 0 or (threads is not None and threads < 1):
        raise InputError("max_solves and threads must be at least 1, and tolerance at least 0")
    spectra = as_spectra(cube, _lanes.MIN_CHANNELS)
    penalty = lam * _second_difference_bands(len(spectra))
    continuum = np.empty_like(spectra, order="C")

    def fit(pixels: slice) -> None:
        rows = np.array(spectra[:, pixels].T, dtype=float, order="C")
        _lanes.fit(rows, penalty, int(max_solves), float(tolerance))
        continuum[:, pixels] = rows.T

    pool = ThreadPoolExecutor(threads or default_threads())
    with pool:
        list(pool.map(fit, runs(spectra)))
    return continuum.reshape(np.shape(cube))


def check_lam(lam: float) -> None:
    """Refuse a stiffness that the solver cannot honour."""
    if not MIN_LAM <= lam <= MAX_LAM:
        raise InputError(f"lam must lie between {MIN_LAM:g} and {MAX_LAM:g}, not {lam:g}")


def choose_lam(cube: ArrayLike, nu_GHz: ArrayLike, max_spectra: int = 2000) -> float:
    """The power of ten, from 1 up, whose continuum best predicts channels that were hidden from it.

    `cube` has its channels, at `nu_GHz`, on axis 0. About `max_spectra` of its spectra are used at most.
    Channels are hidden three in a row and the middle one is scored, so that noise shared by neighbours is
    not taken for continuum. The score is the median error, which lines do not move. The continuum stays
    free to bend over 5% of the frequency, and to follow dust as bright as the cube's brightest spectrum.
    """
    spectra = as_spectra(cube, _lanes.MIN_CHANNELS)
    if np.shape(nu_GHz) != (channels := len(spectra),):
        raise InputError(f"there are {np.size(nu_GHz)} frequencies for {channels} channels")
    live = np.flatnonzero(np.isfinite(spectra).sum(axis=0) >= 8)
    sample = spectra[:, live[:: 1 + live.size // max_spectra]].astype(float)
    sample = sample[:, np.nanmax(sample, axis=0) > np.nanmin(sample, axis=0)]
    phase = (np.arange(channels)[:, None] + np.arange(sample.shape[1])) % 16
    scored = (phase == 1) & np.isfinite(sample)
    if not scored.any():
        raise InputError("lam cannot be chosen without spectra of 8 or more channels that vary; state it")
    shown = np.where(phase < 3, np.nan, sample)
    longest = min(0.05 * np.median(np.asarray(nu_GHz)) * (channels - 1) / np.ptp(nu_GHz), channels)
    candidates = 10.0 ** np.arange(int(np.clip(4 * np.log10(longest), 0, np.log10(MAX_LAM) - 2)) + 1)
    dust = np.divide(nu_GHz, np.max(nu_GHz))[:, None] ** _DUST_INDEX
    dust *= np.ptp(np.nanmean(spectra[:, live], axis=0, dtype=float)) / dust.mean()
    errors: list[float] = []
    for lam in candidates:
        continuum = arpls(shown, lam)
        error = np.nanmedian(np.abs(sample - continuum)[scored])
        # arPLS takes curvature that stands out of the noise for a line, and then loses the end of the band.
        missed = np.nanmedian(np.abs(arpls(shown + dust, lam) - dust - continuum), axis=1).max()
        if errors and missed > _TOLERATED * error:
            break
        errors.append(error)
    return float(candidates[np.argmin(errors)])


def _second_difference_bands(channels: int) -> Array:
    """D^T D at (i, i), (i, i - 1) and (i, i - 2), with two zeros after the last channel."""
    starts = np.ones(channels - 2)
    return np.array([np.convolve(starts, [*band, 0, 0]) for band in ((1, 4, 1), (0, -2, -2), (0, 0, 1))])
