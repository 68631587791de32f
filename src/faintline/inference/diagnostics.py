"""Effective sample size and split R-hat, after Vehtari et al. 2021. Chains are (step, walker, parameter)."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from faintline.core.arrays import Array

MAX_R_HAT = 1.01


@dataclass(frozen=True)
class Diagnostics:
    """`ess` and `r_hat` have one entry a parameter. `stuck` counts walkers that never moved."""

    ess: Array
    r_hat: Array
    stuck: int

    def converged(self, ess: float) -> bool:
        """False wherever a diagnostic is NaN."""
        return bool((self.ess >= ess).all() and (self.r_hat < MAX_R_HAT).all() and not self.stuck)


def diagnose(chain: Array) -> Diagnostics:
    """Each walker is split in two, and the halves compared in their location and in their spread."""
    half = len(chain) // 2
    ess, r_hat = np.empty((2, chain.shape[2]))
    with np.errstate(all="ignore"):
        for index in range(chain.shape[2]):
            halves = np.vstack([chain[:half, :, index].T, chain[-half:, :, index].T])
            ess[index] = _effective_size(halves)
            r_hat[index] = np.maximum(_r_hat(halves), _r_hat(np.abs(halves - halves.mean())))
    return Diagnostics(ess, r_hat, int((chain == chain[0]).all(axis=(0, 2)).sum()))


def _variances(series: Array) -> tuple[float, float]:
    """The variance within a series, and that of the whole posterior."""
    steps = series.shape[1]
    within = series.var(axis=1, ddof=1).mean()
    return within, within * (steps - 1) / steps + series.mean(axis=1).var(ddof=1)


def _r_hat(series: Array) -> float:
    within, total = _variances(series)
    return np.sqrt(total / within)


def _effective_size(series: Array) -> float:
    steps = series.shape[1]
    within, total = _variances(series)
    length = fft.next_fast_len(2 * steps, real=True)
    power = (np.abs(fft.rfft(series - series.mean(axis=1, keepdims=True), length)) ** 2).mean(axis=0)
    correlation = 1 - (within - fft.irfft(power, length)[:steps] / steps) / total
    # Geyer's estimate: sums of neighbouring lags are positive and fall, until noise takes over.
    pairs = correlation[: steps // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.minimum.accumulate(np.maximum(pairs, 0)).sum() - 1
    return series.size / np.maximum(time, 1.0)
