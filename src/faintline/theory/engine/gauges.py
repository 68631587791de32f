"""A costly factor at all of its nodes, from its exact values at a few of them: its gauges.

A few parameters can change a smooth factor in only a few ways. So its logarithm at each node is nearly a
fixed sum of its logarithms at the gauges.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import qr, solve_triangular

from faintline.core.arrays import Array, Indices, Values
from faintline.core.exponential import exponentiated
from faintline.theory.engine.batch import Batch, Evaluator, Shortcut
from faintline.theory.engine.summation import Block

_COUNTS = (4, 6, 8, 10, 12, 14, 16, 20, 24, 32, 40, 48)
_FEWEST_WORTH_SEEKING = 8
_CANDIDATES, _REDSHIFTS = 128, 12  # the least of each that gauges are chosen from


def gauge_fits(block: Block, batch: Batch, error: float) -> Iterator[Shortcut]:
    """Shortcuts with ever more gauges, fitted to the `batch`, that may be within `error`."""
    if not (factor := block.costly) or (most := _most(block.size, len(factor.nodes))) < _FEWEST_WORTH_SEEKING:
        return
    candidates = _candidates(factor.nodes)
    exact, readings = block.evaluate(batch), factor.on(candidates)(batch)
    # A factor that gives all of its nodes, whichever are asked for, has no gauges.
    if (len(exact), len(readings)) != (block.size, len(candidates)):
        return
    if not (_are_steady(exact) and _are_steady(readings)):
        return
    logs = np.log(abs(exact))
    for chosen in _choices(logs[_spread(len(logs), _CANDIDATES)], np.log(abs(readings)), error):
        if chosen.size > most:
            return
        read = factor.on(candidates[chosen])
        if not _are_steady(found := read(batch)):
            return
        signs = None if exact.min() > 0 and found.min() > 0 else np.sign(exact[:, :1]) * np.sign(found[0, 0])
        yield _from_gauges(read, _fit(logs, np.log(abs(found))), signs)


def _most(places: int, nodes: int) -> float:
    """More gauges would save nothing. Each place costs an exponential, so many places allow fewer."""
    return nodes / (3 if places < 1.5 * nodes else 8)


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
        if norms.max() < 1e-16:
            if chosen and len(chosen) not in _COUNTS:
                yield np.unique(chosen)
            return
        overlaps = free @ left.T
        chosen.append(int((np.einsum("ij,ij->i", overlaps, overlaps) / (norms + 1e-16)).argmax()))
        direction = free[chosen[-1]] / math.sqrt(norms[chosen[-1]])
        for table in (left, free):
            table -= np.outer(table @ direction, direction)
        # A row averages over many nodes, but no trial is worth its time before they are nearly right.
        if len(chosen) in _COUNTS and np.median(abs(left).max(axis=1)) < 30 * error:
            yield np.unique(chosen)


def _fit(logs: Array, readings: Array) -> Array:
    """Each node's least-squares weights on the `readings`, and then on a constant."""
    q, r = qr(np.vstack([readings, np.ones(readings.shape[1])]).T, mode="economic")
    return np.ascontiguousarray(solve_triangular(r, (logs @ q).T).T)


def _from_gauges(read: Evaluator, weights: Array, signs: Array | None) -> Shortcut:
    def fill(values: Values, out: Array) -> None:
        readings = read(values)
        logs = np.empty((len(readings) + 1, readings.shape[1]))
        np.log(readings if signs is None else abs(readings), out=logs[:-1])
        logs[-1] = 1 + 0 * logs[:-1].sum(axis=0)  # a gauge that reads zero makes every node NaN
        out[:] = exponentiated(np.matmul(weights, logs, out=out))
        if signs is not None:
            out *= signs * np.sign(readings[0])

    return fill
