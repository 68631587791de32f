"""How two cubes of weights couple modes, in parts that separate across and along the line of sight."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from faintline.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Coupling:
    """Channels c and c' have `along[c, c']` times the cross-correlation `across` of their maps of weights.

    `across` is summed over the signs of each lag, in y and in x, and is 1 at no lag.
    """

    across: Array
    along: Array


def folded(values: Array, axes: tuple[int, ...] = (0, 1)) -> Array:
    """A periodic array, summed over both signs of its index on each of `axes`."""
    for axis in axes:
        values = np.moveaxis(values, axis, 0)
        half = values[: len(values) // 2 + 1].copy()
        mirrored = values[: len(values) // 2 : -1]
        half[1 : 1 + len(mirrored)] += mirrored
        values = np.moveaxis(half, 0, axis)
    return values


def _cross_power(first: Any, second: Any, period: tuple[int, ...]) -> Any:
    modes = fft.rfft2(first, period)
    return (modes * (modes if second is first else fft.rfft2(second, period)).conj()).real


def _correlation(power: Any, period: tuple[int, ...]) -> Array:
    lags = folded(fft.irfft2(power.astype(float), period))
    return lags / lags[0, 0]


def couplings(
    first: Any, second: Any, shared: Array, period: tuple[int, ...], *, samples: int, least: float
) -> tuple[list[Coupling], tuple[Array, Array]]:
    """The parts of two cubes of weights, and the footprints of the first part. Maps repeat after `period`.

    The first part is of a footprint times a weight for each channel, and is exact where that is all. The
    rest, such as masks of single voxels, is one more part if it is over `least` of the whole. Its shape is
    the mean of `samples` channels' maps. `shared` says how much each pair of channels has in common.
    """
    shape, is_auto = first.shape[1:], second is first
    a = np.ascontiguousarray(first).reshape(len(first), -1)
    b = a if is_auto else np.ascontiguousarray(second).reshape(len(second), -1)
    sum_a, sum_b = a.sum(axis=1, dtype=float), b.sum(axis=1, dtype=float)
    if not (common := sum_a @ shared @ sum_b) > 0:
        return [], (np.zeros(shape), np.zeros(shape))
    # With these footprints, neither's remainder correlates with the other's first part.
    map_a = np.einsum("c,cp->p", shared @ sum_b / common, a)
    map_b = map_a if is_auto else np.einsum("c,cp->p", sum_a @ shared / common, b)
    footprints = (image := map_a.reshape(shape)), image if is_auto else map_b.reshape(shape)
    if not (area := map_a @ map_b) > 0:
        return [], footprints
    main = np.outer(sum_a, sum_b) * area
    rest = a @ b.T + main
    rest -= np.outer(sum_a, b @ map_a.astype(b.dtype)) + np.outer(a @ map_b.astype(a.dtype), sum_b)
    parts = [Coupling(_correlation(_cross_power(*footprints, period), period), main)]
    strength = (shared * rest).ravel()
    if abs(strength.sum()) <= least * (shared * main).sum():
        return parts, footprints

    # Pairs of channels are picked in proportion to their part in the remainder.
    running = np.cumsum(np.maximum(strength * np.sign(strength.sum()), 0))
    picks = np.searchsorted(running, (np.arange(samples) + 0.5) / samples * running[-1])
    power: Any = 0.0
    for pick, count in zip(*np.unique(picks, return_counts=True), strict=True):
        i, j = divmod(pick, len(b))
        left = (a[i] - sum_a[i] * map_a).astype(np.float32).reshape(shape)
        right = left if is_auto and i == j else (b[j] - sum_b[j] * map_b).astype(np.float32).reshape(shape)
        power += _cross_power(left, right, period) * np.float32(count / rest[i, j])
    return [*parts, Coupling(_correlation(power, period), rest)], footprints
