"""What lines' widths add to the overlap of two kernels, or take from it.

A galaxy's line is a Gaussian, so each kernel is smoothed before the two are multiplied. Kernels are linear
between their knots, which makes the change a closed sum over the pairs of their jumps and kinks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from faintline.core.arrays import Array, Indices
from faintline.core.quadrature import gauss_legendre, lagrange_basis
from faintline.theory.engine.grids import Kernel

_LN_STEP = 0.3  # a cubic through these is good to 1e-3
_LN_WIDTHS = np.log(0.003) + _LN_STEP * np.arange(35)  # in Mpc, for haloes from 1e6 to 1e16 Msun
_STENCIL = np.arange(-1, 3)
_LONGEST_PIECE = 0.02  # in ln(1 + z)
_TAIL = 5.0  # Gaussian widths
_GROUP_MPC = np.array([4.0])  # the width between two lines from a group of galaxies, which few exceed
_NEGLIGIBLE = 3e-4  # of the kernels' own overlaps, at that width
REACH_MPC = 16.0  # the longest gap across which the change can be more
NO_CHANGE = np.zeros(_LN_WIDTHS.size)


@dataclass(frozen=True)
class Corners:
    """The redshifts at which a kernel, or its slope, changes at once, and by how much.

    `norm` is the root of the integral of its square.
    """

    z: Array
    jumps: Array
    kinks: Array
    norm: float

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        low, high = kernel.knots[[0, -1]]
        between = np.geomspace(1 + low, 1 + high, 2 + int(np.log((1 + high) / (1 + low)) / _LONGEST_PIECE))
        z = np.union1d(kernel.knots, between[1:-1] - 1)
        z = z[np.diff(z, append=np.inf) > 1e-9]
        inner, dz = gauss_legendre(z, 2)
        value = kernel.function(inner).reshape(-1, 2)
        slope = np.diff(value)[:, 0] / np.diff(inner)[::2]
        mean, rise = value.mean(axis=1), slope * np.diff(z) / 2
        jumps = np.append(mean - rise, 0) - np.append(0, mean + rise)
        return cls(z, jumps, np.diff(slope, prepend=0, append=0), float(np.sqrt(dz @ value.ravel() ** 2)))


def overlap_change(first: Corners, second: Corners, z_per_mpc: float) -> Array | None:
    """The change in the integral of the kernels' product over z, at each of the tabulated widths.

    The width is the rms by which one kernel is smoothed, or the two in quadrature. Kernels that are too
    smooth or too far apart for widths to matter give None.
    """
    if abs(_change(first, second, z_per_mpc * _GROUP_MPC)[0]) <= _NEGLIGIBLE * first.norm * second.norm:
        return None
    return _change(first, second, z_per_mpc * np.exp(_LN_WIDTHS))


def _change(first: Corners, second: Corners, width: Array) -> Array:
    i, j = _within(first.z, second.z, _TAIL * width[-1])
    gap = first.z[i] - second.z[j]
    # The Gaussian's tail beyond the gap, integrated twice, three times and four times.
    x = np.abs(gap) / width[:, None]
    once = ndtr(-x)
    twice = np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi) - x * once
    thrice = (once - x * twice) / 2
    fourth = (twice - x * thrice) / 3
    jumps, kinks = first.jumps[i] * second.jumps[j], first.kinks[i] * second.kinks[j]
    mixed = first.jumps[i] * second.kinks[j] - first.kinks[i] * second.jumps[j]
    # The parts that do not fall off with the gap add up to the second kernel at the first one's corners.
    passed = np.searchsorted(second.z, first.z, side="right")
    steps = [second.jumps - second.kinks * second.z, second.kinks]
    intercept, slope = np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1)[:, passed]
    curvature = first.kinks @ (intercept + slope * first.z) - first.jumps @ slope
    second_order = curvature / 2 + thrice @ np.where(gap < 0, -mixed, mixed)
    return width * (width * second_order + width**2 * (fourth @ kinks) - twice @ jumps)


def _within(first: Array, second: Array, reach: float) -> tuple[Indices, Indices]:
    """The indices of all pairs of these ascending points that are within `reach` of each other."""
    start, end = np.searchsorted(second, [first - reach, first + reach])
    i = np.repeat(np.arange(first.size), end - start)
    return i, np.arange(i.size) - (np.cumsum(end - start) - end)[i]


class Responses:
    """A damping for sums over galaxies: how much one of some width counts in the term that x numbers.

    That is the term's `narrow` weight, plus its `change` at the tabulated widths. `smoothed` is the number
    of a term's two kernels that are lines.
    """

    def __init__(self, narrow: Array, change: Array, smoothed: int) -> None:
        self._narrow, self._change, self._smoothed = narrow, change, smoothed

    def __call__(self, x: Array, width: Array) -> Array:
        term = x.astype(np.intp)
        ln_width = np.log(np.maximum(width * np.sqrt(self._smoothed), 1e-30)).clip(*_LN_WIDTHS[[1, -3]])
        below, share = np.divmod((ln_width - _LN_WIDTHS[0]) / _LN_STEP, 1)
        basis = lagrange_basis(_STENCIL.astype(float), share.ravel())
        change = sum(
            weight.reshape(share.shape) * self._change[term, below.astype(np.intp) + step]
            for step, weight in zip(_STENCIL, basis, strict=True)
        )
        return self._narrow[term] + change * (width > 0)
