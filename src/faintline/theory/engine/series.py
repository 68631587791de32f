"""A costly factor of one or two free parameters, as a Chebyshev series in them."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from faintline.core.arrays import Array, Indices, Values
from faintline.theory.engine.batch import Batch, Evaluator, Shortcut, kept_in
from faintline.theory.engine.summation import Block

_DEGREES = {1: 32, 2: 18}  # along each parameter, by their number
_LENGTHS = (4, 6, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192)
_ALWAYS_CHEAP, _CHEAP_ENTRIES = 32, 8000  # terms, and terms times nodes; gauges beat a longer series


def series_fits(block: Block, batch: Batch, box: Values, error: float) -> Iterator[Shortcut]:
    """Ever longer series within the `box`. The `batch` gives the fixed values."""
    if not (degrees := _DEGREES.get(len(box))):
        return
    angles = np.pi * (np.arange(degrees) + 0.5) / degrees
    grid = np.indices([degrees] * len(box)).reshape(len(box), -1)
    points = {
        name: low + (high - low) * (1 + np.cos(angles[index])) / 2
        for (name, (low, high)), index in zip(box.items(), grid, strict=True)
    }
    exact = block.evaluate(Batch({**{name: x[:1] for name, x in batch.items()}, **points}))
    # A factor that is the same at every node or point needs no series.
    if exact.shape != (block.size, grid.shape[1]) or not np.isfinite(exact).all():
        return
    basis = _basis(box, grid)(points)
    coefficients = exact @ basis.T / (basis**2).sum(axis=1)
    sizes = abs(coefficients) / (abs(exact).mean(axis=1, keepdims=True) + 1e-300)
    order = np.argsort(-sizes.mean(axis=0), kind="stable")
    for length in _LENGTHS:
        if length > min(order.size, max(_ALWAYS_CHEAP, _CHEAP_ENTRIES / len(exact))):
            return
        # A row averages over many nodes, but no trial is worth its time before they are nearly right.
        if np.median(sizes[:, order[length:]].max(axis=1, initial=0)) < 10 * error:
            yield _series(coefficients[:, order[:length]], _basis(box, grid[:, order[:length]]))


def _series(coefficients: Array, basis: Evaluator) -> Shortcut:
    coefficients = np.ascontiguousarray(coefficients)
    return lambda values, out: np.matmul(coefficients, basis(values), out=out)


def _basis(box: Values, terms: Indices) -> Evaluator:
    """The products of polynomials whose degrees are in `terms`, shaped (term, point)."""
    factors = [_polynomials(name, box[name], each) for name, each in zip(box, terms, strict=True)]
    return lambda values: reduce(np.multiply, [factor(values) for factor in factors])


def _polynomials(name: str, ends: Array, degrees: Indices) -> Evaluator:
    """Those of one parameter. All the series of a batch take theirs from one table."""
    low, high = ends
    label, count = ("polynomials", name), 1 + 2 ** int(max(degrees.max() - 1, 0)).bit_length()

    def evaluate(values: Values) -> Array:
        kept = kept_in(values)
        if len(kept.get(label, ())) < count:
            kept[label] = _chebyshev((2 * values[name] - low - high) / (high - low), count)
        return kept[label].take(degrees, axis=0)

    return evaluate


def _chebyshev(x: Array, count: int) -> Array:
    """T(n + m) = 2 T(n) T(m) - T(n - m) doubles the degree at each step, so `count` is 2^n + 1."""
    table = np.ones((count, x.size))
    table[1], known = x, 1
    while known < count - 1:
        table[known + 1 : 2 * known + 1] = 2 * table[known] * table[1 : known + 1] - table[known - 1 :: -1]
        known *= 2
    return table
