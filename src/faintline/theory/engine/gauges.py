"""A costly factor at all of its nodes, from its exact values at a few of them: its gauges.

A few parameters can change a smooth factor in only a few ways. So its logarithm at each node is a fixed sum
of its logarithms at the gauges. The sums are fitted at some points of the prior, and are used only if the
model's rows hold at others.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy.linalg import qr, solve_triangular

from faintline.core.arrays import Array, Indices, Values
from faintline.theory.engine.batch import Batch, Evaluator, kept_in
from faintline.theory.engine.summation import Block, Gauges, TermSum

_COUNTS = (4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 40, 48)
_NODES_PER_GAUGE = 8  # with fewer, nothing would be saved
_FITTED, _TRIED = 320, 256  # points
_CANDIDATES, _REDSHIFTS = 128, 12  # the least of each that gauges are chosen from
_MARGIN = 0.01  # of the probes' span; those of a uniform prior stop just short of its bounds


def gauged(
    exact: TermSum, probes: Values, ranges: Mapping[str, tuple[float, float]], tolerance: float
) -> TermSum:
    """The same sum, with gauges wherever they change no row by `tolerance`. Past the `probes` it is exact."""
    if not any(block.gauges for block in exact.blocks):
        return exact
    box = {
        name: np.clip([x.min() - _MARGIN * np.ptp(x), x.max() + _MARGIN * np.ptp(x)], *ranges[name])
        for name, x in probes.items()
    }
    rng = np.random.default_rng(0)
    fitted, tried = (
        Batch({**exact.fixed, **{name: _draw(x, *box[name], count, rng) for name, x in probes.items()}})
        for count in (_FITTED, _TRIED)
    )
    # While one block is on trial, the others give back what they have already found.
    blocks = [_answered(block, block.evaluate(tried)) for block in exact.blocks]
    predictor, chosen = replace(exact, blocks=blocks), list(exact.blocks)
    truth, size = rows_and_sizes(predictor.by_component(tried), len(exact.scales))
    latest = truth
    for index, block in enumerate(exact.blocks):
        before = blocks[index]
        for evaluate in _shortcuts(block, block.gauges, fitted, box, tolerance) if block.gauges else ():
            blocks[index] = _answered(block, evaluate(tried))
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


def _shortcuts(block: Block, gauges: Gauges, batch: Batch, box: Values, error: float) -> Iterator[Evaluator]:
    """Evaluators with ever more gauges, fitted to the `batch`."""
    exact = block.evaluate(batch)
    if exact.shape != (block.places.stop - block.places.start, _FITTED) or not _are_steady(exact):
        return
    logs, limits = np.log(abs(exact)), {name: box[name] for name in gauges.parameters}
    candidates = _candidates(gauges.nodes)
    readings = gauges.on(candidates)(batch)
    if readings.shape != (len(candidates), _FITTED) or not _are_steady(readings):
        return
    for chosen in _choices(logs[_spread(len(logs), _CANDIDATES)], np.log(abs(readings)), error):
        if chosen.size > len(gauges.nodes) / _NODES_PER_GAUGE:
            return
        read = gauges.on(candidates[chosen])
        found = read(batch)
        signs = np.sign(exact * np.sign(found[0]))
        if not (_are_steady(found) and (signs == signs[:, :1]).all()):
            return
        weights = _fit(logs, np.log(abs(found)))
        are_positive = exact.min() > 0 and found.min() > 0
        yield _from_gauges(block.evaluate, read, weights, None if are_positive else signs[:, :1], limits)


def _are_steady(table: Array) -> bool:
    """Whether it has logarithms, and its rows change sign only together, as with a line's amplitude."""
    signs = np.sign(table) * np.sign(table[0])
    return bool(np.isfinite(table).all() and signs.all() and (signs == signs[:, :1]).all())


def _candidates(nodes: Array) -> Array:
    """Those at a few redshifts, since loads that evolve cost as much again at each."""
    z, group = np.unique(nodes[:, 0], return_inverse=True)
    count = max(_REDSHIFTS, math.ceil(_CANDIDATES * z.size / len(nodes)))
    # Half follow the nodes' own density, and half are spread evenly, to reach where those are sparse.
    progress = np.linspace(0, 1, z.size) + (z - z[0]) / (np.ptp(z) or 1)
    picked = np.interp(np.linspace(0, progress[-1], count), progress, np.arange(z.size)).round()
    shared = nodes[np.isin(group, picked) | (count >= z.size)]
    return shared[_spread(len(shared), 3 * _CANDIDATES)]


def _spread(size: int, count: int) -> Indices:
    return np.unique(np.linspace(0, size - 1, count).round().astype(np.intp))


def _choices(logs: Array, readings: Array, error: float) -> Iterator[Indices]:
    """Ever more of the `readings`, each the one that explains most of what is left of the `logs`."""
    left, free = (table - table.mean(axis=1, keepdims=True) for table in (logs, readings))
    chosen: list[int] = []
    while len(chosen) < _COUNTS[-1]:
        norms = np.einsum("ij,ij->i", free, free)
        if is_last := norms.max() < 1e-16:
            break
        overlaps = free @ left.T
        chosen.append(int((np.einsum("ij,ij->i", overlaps, overlaps) / (norms + 1e-16)).argmax()))
        direction = free[chosen[-1]] / math.sqrt(norms[chosen[-1]])
        for table in (left, free):
            table -= np.outer(table @ direction, direction)
        # A row averages over many nodes, but no trial is worth its time before they are nearly right.
        if len(chosen) in _COUNTS and np.median(abs(left).max(axis=1)) < 30 * error:
            yield np.unique(chosen)
    if is_last and chosen and len(chosen) not in _COUNTS:
        yield np.unique(chosen)


def _fit(logs: Array, readings: Array) -> Array:
    """Each node's least-squares weights on the `readings`, and then on a constant."""
    q, r = qr(np.vstack([readings, np.ones(readings.shape[1])]).T, mode="economic")
    return np.ascontiguousarray(solve_triangular(r, (logs @ q).T).T)


def _from_gauges(
    exact: Evaluator, read: Evaluator, weights: Array, signs: Array | None, box: Values
) -> Evaluator:
    names, (low, high) = tuple(box), np.array(list(box.values())).T[..., None]

    def evaluate(values: Values) -> Array:
        readings = read(values)
        logs = np.empty((len(readings) + 1, readings.shape[1]))
        logs[-1] = 1
        np.log(readings if signs is None else abs(readings), out=logs[:-1])
        result = weights @ logs
        np.exp(result, out=result)
        if signs is not None:
            result *= signs * np.sign(readings[0])
        if names not in (kept := kept_in(values)):
            x = np.array([values[name] for name in names])
            kept[names] = ((x >= low) & (x <= high)).all(axis=0)
        if not (held := kept[names] & np.isfinite(logs.sum(axis=0))).all():
            result[:, ~held] = exact({name: x[~held] if x.size > 1 else x for name, x in values.items()})
        return result

    return evaluate
