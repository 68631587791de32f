"""Fourier sums of even functions, and of maps that hold only low frequencies, on a flat grid."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from faintline.core.arrays import Array

Pair = tuple[int, ...]


def multiplicity(period: int) -> Array:
    """How many points of an axis of `period` points each one of its first half stands for."""
    return np.where(2 * np.arange(period // 2 + 1) % period == 0, 1.0, 2.0)


@lru_cache(maxsize=16)
def cosines(period: int) -> Array:
    """The matrix that takes half of an even function of `period` points to half of its Fourier sum."""
    index = np.arange(period // 2 + 1)
    wave = np.cos(2 * np.pi * np.arange(period) / period)
    return wave[np.outer(index, index) % period] * multiplicity(period)


def cosine_sum(corner: Array, periods: Pair, wanted: Pair | None = None) -> Array:
    """The Fourier sum of an even function that is zero outside a `corner` of its quarter plane.

    The plane has `periods` points. Matrix products beat an FFT here, as they can stop at the `wanted` corner.
    """
    down, across = (
        cosines(period)[:rows, :columns]
        for period, rows, columns in zip(periods, wanted or periods, corner.shape, strict=True)
    )
    return down @ corner @ across.T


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
