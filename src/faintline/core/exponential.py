"""The exponential of large tables. Without AVX-512, NumPy takes one number at a time."""

import math

import numpy as np

from faintline.core.arrays import Array
from faintline.core.jit import bare_loop

_LOWEST, _HIGHEST = -708.0, 709.0  # the powers of two between these are normal numbers
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number in the last bits, with an exponent's bias
_LN2_HEAD = math.floor(math.log(2) * 2**32) / 2**32  # short enough that its multiples are exact
_LN2_TAIL, _PER_LN2 = 1.9082149292705877e-10, 1 / math.log(2)
_TAYLOR = np.array([1 / math.factorial(n) for n in range(12, -1, -1)])


def exponentiated(x: Array) -> Array:
    """exp(x) to 1e-15, which overwrites `x`. It is zero below -708, and infinite above 709."""
    x = np.asarray(x, dtype=float, order="C")
    _exponentiate(x.reshape(-1))
    return x


@bare_loop
def _exponentiate(values: Array) -> None:
    """exp(x) = 2^n exp(r), where r is at most ln(2) / 2."""
    for index in range(values.size):
        x = values[index]
        rounded = np.float64(x * _PER_LN2 + _ROUNDER)
        n = rounded - _ROUNDER
        r = x - n * _LN2_HEAD - n * _LN2_TAIL
        result = _TAYLOR[0]
        for term in range(1, 13):
            result = result * r + _TAYLOR[term]
        result *= np.int64(rounded.view(np.int64) << 52).view(np.float64)
        values[index] = 0.0 if x < _LOWEST else math.inf if x > _HIGHEST else result
