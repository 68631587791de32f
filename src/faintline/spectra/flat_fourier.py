"""Fourier sums of even functions, and of maps that hold only low frequencies, on a flat grid."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from faintline.core.arrays import Array

Pair = tuple[int, ...]
_LONGEST_MATRIX = 1600


def multiplicity(period: int) -> Array:
    """How many points of an axis of `period` points each one of its first half stands for."""
    return np.where(2 * np.arange(period // 2 + 1) % period == 0, 1.0, 2.0)


def cosines(period: int, points: int) -> Array:
    """The matrix from the first `points` of an even function with this `period` to half its Fourier sum."""
    wave = np.cos(2 * np.pi * np.arange(period) / period)
    return (
        wave[np.outer(np.arange(period // 2 + 1), np.arange(points)) % period] * multiplicity(period)[:points]
    )


def cosine_sum(corner: Array, periods: Pair, wanted: Pair | None = None) -> Array:
    """The Fourier sum of an even function that is zero outside a `corner` of its quarter plane.

    The plane has `periods` points, and the result stops at the `wanted` corner.
    """
    for period, rows in zip(periods, wanted or periods, strict=True):
        if period > _LONGEST_MATRIX:
            corner = fft.irfft(corner.T, period, norm="forward")[:, : min(rows, period // 2 + 1)]
        else:  # a matrix product beats an FFT here, as it skips the zeros and what is not wanted
            corner = corner.T @ _all_cosines(period)[:rows, : len(corner)].T
    return corner


@lru_cache(maxsize=24)
def _all_cosines(period: int) -> Array:
    return cosines(period, period // 2 + 1)


def smaller_periods(periods: Pair, highest: Pair) -> Pair:
    """The fewest points, `periods` at most, that hold the modes up to `highest` along each axis."""
    needed = (fft.next_fast_len(2 * mode + 1, real=True) for mode in highest)
    return tuple(min(pair) for pair in zip(periods, needed, strict=True))


def low_modes(half: Any, periods: Pair) -> Any:
    """The amplitudes of a `half` plane that a grid of `periods` points holds."""
    rows, columns = periods[0], periods[1] // 2 + 1
    if rows == len(half):
        return half[:, :columns]
    return np.concatenate([half[: (rows + 1) // 2, :columns], half[len(half) - rows // 2 :, :columns]])


def folded_product(first: Any, second: Any, corner: Pair) -> Array:
    """Re(`first` x conj(`second`)) of two half planes, averaged over ky and -ky, on a `corner`."""
    rows, columns = corner

    def product(part: slice) -> Array:
        left, right = first[part, :columns], second[part, :columns]
        result = left.real * right.real
        result += left.imag * right.imag
        return result

    folded = product(np.s_[:rows])
    folded[1:] += product(np.s_[:-rows:-1])
    folded[1:] /= 2
    return folded
