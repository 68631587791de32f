"""Quicker ways to costly factors. Each is fitted to the factor, and used only if the model's rows hold."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.theory.engine.batch import Batch, Evaluator, Shortcut, kept_in
from faintline.theory.engine.gauges import gauge_fits
from faintline.theory.engine.series import series_fits
from faintline.theory.engine.summation import Block, TermSum

_FITTED, _TRIED = 320, 256  # points
_MARGIN = 0.01  # of the probes' span; those of a uniform prior stop just short of its bounds


def shortened(
    exact: TermSum, probes: Values, ranges: Mapping[str, tuple[float, float]], tolerance: float
) -> TermSum:
    """The same sum, with shortcuts that change no row by `tolerance`. Beyond the `probes` it is exact."""
    if not any(block.costly for block in exact.blocks):
        return exact
    box = {
        name: np.clip([x.min() - _MARGIN * np.ptp(x), x.max() + _MARGIN * np.ptp(x)], *ranges[name])
        for name, x in probes.items()
    }
    rng = np.random.default_rng(0)
    fitted, tried = (
        {**exact.fixed, **{name: _draw(x, box[name], count, rng) for name, x in probes.items()}}
        for count in (_FITTED, _TRIED)
    )
    # While one block is on trial, the others give back what they have already found.
    batch = Batch(tried)
    blocks = [_answered(block, block.evaluate(batch)) for block in exact.blocks]
    predictor, chosen = replace(exact, blocks=blocks), list(exact.blocks)
    box = {name: box[name] for block in exact.blocks if block.costly for name in block.costly.parameters}
    truth, size = rows_and_sizes(predictor.by_component(tried), len(exact.scales))
    latest = truth
    for index, block in enumerate(exact.blocks):
        before = blocks[index]
        for shortcut in _shortcuts(block, Batch(fitted), box, tolerance):
            shortcut(batch, answer := np.empty((block.size, _TRIED)))
            blocks[index] = _answered(block, answer)
            rows = predictor(tried)
            # No block may use up what the later ones need.
            if (np.maximum(3 * abs(rows - latest), abs(rows - truth)) <= tolerance * size).all():
                chosen[index], latest = replace(block, shortcut=shortcut), rows
                break
        else:
            blocks[index] = before
    blocks[:] = chosen
    return predictor


def rows_and_sizes(components: Mapping[str, Array], count: int) -> tuple[Array, Array]:
    """The sum of the `components` of `count` rows, and the size that an error of it is measured against."""
    zero = np.zeros((count, 1))
    size = sum(map(np.abs, components.values()), zero)
    # A row that has fallen to a billionth of its usual size is zero for every purpose.
    return sum(components.values(), zero), size + 1e-9 * np.median(size, axis=1, keepdims=True) + 1e-300


def _draw(probes: Array, ends: Array, count: int, rng: np.random.Generator) -> Array:
    """Half of a prior's probes are at its ends, so these reach its faces, edges and corners too."""
    x = np.sort(probes)
    # An amplitude has no logarithm at a bound of zero, so they stop just short.
    x = x + 0.999 * np.where(x == x[0], ends[0] - x, np.where(x == x[-1], ends[1] - x, 0))
    return np.interp(rng.uniform(0, x.size - 1, count), np.arange(x.size), x)


def _answered(block: Block, answer: Array) -> Block:
    return Block(block.places, lambda _: answer)


def _shortcuts(block: Block, batch: Batch, box: Values, error: float) -> Iterator[Shortcut]:
    """Those that may be within `error`, the cheapest first."""
    if block.costly:
        limits = {name: box[name] for name in block.costly.parameters}
        for fit in chain(series_fits(block, batch, limits, error), gauge_fits(block, batch, error)):
            yield _within(box, block.costly.parameters, fit, block.evaluate)


def _within(box: Values, own: Sequence[str], fit: Shortcut, exact: Evaluator) -> Shortcut:
    """The `fit` where it is finite and its `own` parameters are in the `box`. Elsewhere it is `exact`."""
    low, high = np.array(list(box.values())).T[..., None]
    rows = [list(box).index(name) for name in own]

    def fill(values: Values, out: Array) -> None:
        fit(values, out)
        if "in the box" not in (kept := kept_in(values)):
            x = np.array([values[name] for name in box])
            kept["in the box"] = (inside := (x >= low) & (x <= high)), inside.all()
        inside, all_inside = kept["in the box"]
        if all_inside and math.isfinite(out[0] @ out[0]):
            return
        if not (held := inside[rows].all(axis=0) & np.isfinite(out[0])).all():
            out[:, ~held] = exact(Batch({name: x[~held] if x.size > 1 else x for name, x in values.items()}))

    return fill
