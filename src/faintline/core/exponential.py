"""exp and erfc of large tables. SciPy takes one number at a time, and so does NumPy without AVX-512."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from faintline.core.arrays import Array
from faintline.core.jit import bare_loop

_LOWEST, _HIGHEST = -708.0, 709.0  # the powers of two between these are normal numbers
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number in the last bits, with an exponent's bias
_LN2_HEAD = math.floor(math.log(2) * 2**32) / 2**32  # short enough that its multiples are exact
_LN2_TAIL, _PER_LN2 = 1.9082149292705877e-10, 1 / math.log(2)
_TAYLOR = np.array([1 / math.factorial(n) for n in range(13, -1, -1)])
_PIVOT, _DEGREE = 4.0, 18
# (x + 4) exp(x^2) erfc(x) is nearly a polynomial in t = (x - 4) / (x + 4), for every positive x.
_TAIL = (
    Chebyshev.interpolate(lambda t: 2 * _PIVOT / (1 - t) * erfcx(_PIVOT * (1 + t) / (1 - t)), _DEGREE)
    .convert(kind=Polynomial)
    .coef[::-1]
    .copy()
)


def exponentiated(x: Array) -> Array:
    """exp(x) to 1e-15, which overwrites `x`. It is zero below -708, and infinite above 709."""
    x = np.asarray(x, dtype=float, order="C")
    _exponentiate(x.reshape(-1))
    return x


def erfc(x: Array) -> Array:
    """The complementary error function, to 1e-12 of itself. It is zero above 26.6."""
    x = np.asarray(x, dtype=float, order="C")
    result = exponentiated(-x * x)
    _times_tail(result.reshape(-1), x.reshape(-1))
    return result


@bare_loop
def _times_tail(gaussian: Array, values: Array) -> None:
    for index in range(values.size):
        scale = 1 / (abs(values[index]) + _PIVOT)
        t, tail = 1 - 2 * _PIVOT * scale, _TAIL[0]
        for term in range(1, _DEGREE + 1):
            tail = tail * t + _TAIL[term]
        tail *= scale * gaussian[index]
        gaussian[index] = 2 - tail if values[index] < 0 else tail


@bare_loop
def _exponentiate(values: Array) -> None:
    """exp(x) = 2^n exp(r), where r is at most ln(2) / 2."""
    for index in range(values.size):
        x = values[index]
        rounded = np.float64(x * _PER_LN2 + _ROUNDER)
        n = rounded - _ROUNDER
        r = x - n * _LN2_HEAD - n * _LN2_TAIL
        odd, even = _TAYLOR[0], _TAYLOR[1]  # two short chains of steps run side by side
        for term in range(2, 14, 2):
            odd, even = odd * (r * r) + _TAYLOR[term], even * (r * r) + _TAYLOR[term + 1]
        result = (even + r * odd) * np.int64(rounded.view(np.int64) << 52).view(np.float64)
        values[index] = 0.0 if x < _LOWEST else math.inf if x > _HIGHEST else result
