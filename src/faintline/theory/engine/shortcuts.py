"""Quicker ways to costly factors. Each is fitted to the factor, and used only if the model's rows hold."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.theory.engine.batch import Batch, Evaluator, kept_in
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
        {**exact.fixed, **{name: _draw(x, *box[name], count, rng) for name, x in probes.items()}}
        for count in (_FITTED, _TRIED)
    )
    # While one block is on trial, the others give back what they have already found.
    batch = Batch(tried)
    blocks = [_answered(block, block.evaluate(batch)) for block in exact.blocks]
    predictor, chosen = replace(exact, blocks=blocks), list(exact.blocks)
    truth, size = rows_and_sizes(predictor.by_component(tried), len(exact.scales))
    latest = truth
    for index, block in enumerate(exact.blocks):
        before = blocks[index]
        for evaluate in _shortcuts(block, Batch(fitted), box, tolerance):
            blocks[index] = _answered(block, evaluate(batch))
            rows = predictor(tried)
            # No block may use up what the later ones need.
            if (np.maximum(2 * abs(rows - latest), abs(rows - truth)) <= tolerance * size).all():
                chosen[index], latest = replace(block, evaluate=evaluate), rows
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


def _draw(probes: Array, low: float, high: float, count: int, rng: np.random.Generator) -> Array:
    """Half of a prior's probes are at its ends, so these reach its faces, edges and corners too."""
    x = np.sort(probes)
    # An amplitude has no logarithm at a bound of zero, so they stop just short.
    x = x + 0.999 * np.where(x == x[0], low - x, np.where(x == x[-1], high - x, 0))
    return np.interp(rng.uniform(0, x.size - 1, count), np.arange(x.size), x)


def _answered(block: Block, answer: Array) -> Block:
    return Block(block.places, lambda _: answer)


def _shortcuts(block: Block, batch: Batch, box: Values, error: float) -> Iterator[Evaluator]:
    """Those that may be within `error`, the cheapest first."""
    if block.costly:
        limits = {name: box[name] for name in block.costly.parameters}
        for fit in series_fits(block, batch, limits, error):
            yield _within(limits, fit, block.evaluate)
        for fit in gauge_fits(block.evaluate, block.costly, batch, error):
            yield _within(limits, fit, block.evaluate)


def _within(box: Values, fit: Evaluator, exact: Evaluator) -> Evaluator:
    """The `fit` at the points in the `box` where it is finite, and the `exact` factor at the others."""
    names, (low, high) = tuple(box), np.array(list(box.values())).T[..., None]

    def evaluate(values: Values) -> Array:
        result = fit(values)
        if names not in (kept := kept_in(values)):
            x = np.array([values[name] for name in names])
            kept[names] = ((x >= low) & (x <= high)).all(axis=0)
        if not (held := kept[names] & np.isfinite(result[0])).all():
            result[:, ~held] = exact(
                Batch({name: x[~held] if x.size > 1 else x for name, x in values.items()})
            )
        return result

    return evaluate
