"""What the cleaning and the instrument keep of each (k_perp, k_par), from mock signal added to the data."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError
from faintline.core.progress import Report
from faintline.core.work import stream
from faintline.pipeline.cleaned import CleanedData
from faintline.pipeline.injection import Injection, Sum
from faintline.pipeline.injection_3d import MockLine, mock_cube, spectrum_like
from faintline.pipeline.volumes import FieldModes, LineBox, Pair, Volume
from faintline.spectra import BoxModes, Transfer

_SAMPLED_VOXELS = 10_000_000  # a cleaning that treats each pixel alone is tried on no more than this
_LEAST_ROWS, _WHOLE = 64, slice(None)
# A mock has sources as bright as the sky's, but this share of them. One as strong as the sky would draw PCA's
# components towards itself, and lose more than the sky does.
_THINNED = 0.1
_FAINTEST = 0.002  # of the cleaned maps' variance: a far fainter mock would be lost in the rounding
_POOLED_MODES = 200
_LEAST_RESPONSE = 0.4  # of a mode's amplitude; below, its power is mostly what leaks from others
_LEAST_SEEN = 0.02  # of a mode's power, after the cleaning, the response and the filter
# What a line is crossed with, besides another: the mock as it went in, and the same with PCA's basis fixed.
_CROSS, _FIXED = "truth", "truth, with a fixed basis"


class _Powers(NamedTuple):
    """The power that one mock had in each fine cell, and what came back of it."""

    true: Array
    found: Array


def transfers_of(
    data: CleanedData,
    volumes: Sequence[Volume],
    modes: Sequence[FieldModes],
    injection: Injection,
    min_transfer: float,
    report: Report,
) -> list[dict[Pair, Transfer]]:
    """For each of the `volumes`, whose data have these `modes`, the transfer of each pair that has a line.

    A first, white mock shows which modes survive. The data's spectrum in those gives the others their shape.
    """
    count = injection.fields(data.steps.geometry.select(volumes[0].first.channels))
    steps, bases = data.steps, []
    if steps.cleaning.method == "pca":
        pixels = steps.depth.pixels if steps.depth else None
        bases = [steps.cleaning.basis_of(steps.flagged(split), pixels) for split in data.splits[:2]]
    trial = partial(_trial, data, volumes, bases, injection, count, report)
    moments = [_moments(data.maps, volume.first) for volume in volumes]
    first, mocks = trial(0, [MockLine(variance=_FAINTEST * variance) for variance, _ in moments]), []
    for volume, own, powers, (variance, third) in zip(volumes, modes, first, moments, strict=True):
        name, line = next(iter(volume.lines.items()))
        kept = _pooled(volume, [powers[name, _CROSS]])[0]
        kept *= _response(data, volume, line) * _surviving(data, volume, line, kept, min_transfer)
        rough = volume.monopole(own[name][0], own[name][-1], Transfer(kept[None]))
        clustering, shot = _THINNED * spectrum_like(rough, line)
        # Only arPLS tells a few bright sources from many faint ones.
        third *= _THINNED * (data.steps.cleaning.method == "arpls")
        mocks.append(MockLine(clustering, shot, _FAINTEST * variance, third))
    trials = [trial(number + 1, mocks) for number in range(count)]
    return [
        _transfers(data, volume, [each[place] for each in trials], min_transfer)
        for place, volume in enumerate(volumes)
    ]


def _transfers(
    data: CleanedData, volume: Volume, trials: Sequence[Mapping[Pair, _Powers]], min_transfer: float
) -> dict[Pair, Transfer]:
    draws = {pair: _pooled(volume, [trial[pair] for trial in trials]) for pair in trials[0]}
    kept, transfers = {}, {}
    for name, line in volume.lines.items():
        kept[name] = _surviving(data, volume, line, draws[name, _CROSS].mean(axis=0), min_transfer)
        transfers[name, volume.tracer] = draws[name, _CROSS] * kept[name]
    for a, b in (pair for pair in volume.pairs() if volume.tracer not in pair):
        transfers[a, b] = draws[a, b] * (kept[a] & kept[b])
        if (a, _FIXED) in draws:
            # A mock turns PCA's basis, which adds power that the sky's own turning did not. But a projection
            # takes as much from a field's power as from its cross with the truth, so that loss is used.
            lost = (
                _ratio(draws[name, _CROSS] - draws[name, _FIXED], draws[name, _FIXED].mean(axis=0))
                for name in (a, b)
            )
            transfers[a, b] = transfers[a, b] * (1 + sum(lost) / 2)
    return {pair: Transfer(each, floor=_LEAST_SEEN) for pair, each in transfers.items()}


def _response(data: CleanedData, volume: Volume, line: LineBox) -> Array:
    return data.effects.kept(volume.estimator.k_par * np.median(line.box.depth))


def _surviving(data: CleanedData, volume: Volume, line: LineBox, amplitude: Array, least: float) -> Flags:
    """The fine cells of which the cleaning, and the spectral response, each keep enough `amplitude`."""
    response = _response(data, volume, line)
    kept = volume.kept & (response > _LEAST_RESPONSE) & (amplitude > least * response)
    if not (kept & (volume.estimator.counts > 0)).any():
        raise InputError(
            f"the cleaning and k_par_min leave no mode of {line.line} at z = {line.box.z:.3g}; "
            "use a wider band, a larger lam, a lower degree or fewer PCA components"
        )
    return kept


def _moments(maps: Any, line: LineBox) -> tuple[float, float]:
    """The variance of a split's cleaned maps, and the third moment of what the splits share."""
    sums, step = np.zeros(3), 1 + line.weights.size // _SAMPLED_VOXELS
    for place, weights in zip(line.places, line.weights[:, ::step], strict=True):
        if (kept := weights > 0).any():
            own, pair = weights[kept].astype(float), maps[place, [0, -1], ::step][:, kept].astype(float)
            a, b = pair - (pair @ own)[:, None] / own.sum()
            sums += own.sum(), own @ (a * a), own @ (a * b * (a + b)) / 2
    return sums[1] / sums[0], sums[2] / sums[0]


def _trial(
    data: CleanedData,
    volumes: Sequence[Volume],
    bases: Sequence[Array],
    injection: Injection,
    count: int,
    report: Report,
    number: int,
    mocks: Sequence[MockLine],
) -> list[dict[Pair, _Powers]]:
    """Each volume's powers of one of `count` mocks, or of the first and rough one, whose `number` is 0.

    `bases` are those that PCA found in the splits, if it is the cleaning.
    """
    report(f"Cleaning again with each of {count + 1} mock signals added", number / (count + 1))
    rows = _strip(data, volumes[0].first, (number - 0.5) / count if number else 0.5)
    steps, rng = data.steps.part(rows), stream(injection.seed, "3D injections", number)
    signal = mock_cube(steps.geometry, volumes, mocks, injection.line_width_km_s, rng)
    signal *= injection.amplitude
    true = signal[steps.channels]
    data.effects.spread(signal)
    data.effects.filter(signal, steps.geometry.pixel_arcsec)
    fixed = None
    if steps.cleaning.method in ("polynomial", "none"):  # these treat the signal alone as they do in the data
        changes = steps.clean([signal]).maps
    else:
        used = slice(2 if number and not bases else 1)
        splits = [split if rows == _WHOLE else split[:, rows] for split in data.splits[used]]
        changes = steps.clean([Sum([split, signal], [1, 1]) for split in splits]).maps
        changes -= data.maps[:, used] if rows == _WHOLE else steps.clean(splits).maps
    if bases and number:
        # No part of a split is added, but its flags are.
        flagged = (Sum([split, signal], [0, 1]) for split in data.splits)
        cleaned = (
            steps.part(basis=basis).clean([cube]).maps for basis, cube in zip(bases, flagged, strict=False)
        )
        fixed = np.concatenate(list(cleaned), axis=1)
    del signal
    return [_powers(volume, rows, true, changes, fixed, is_rough=not number) for volume in volumes]


def _strip(data: CleanedData, line: LineBox, share: float) -> slice:
    """The range of y for one mock, about the row that has this `share` of the weight below it."""
    count, height, width = data.steps.geometry.cube_shape
    size = max(_SAMPLED_VOXELS // (count * width), _LEAST_ROWS)
    if 2 * size > height or data.steps.cleaning.method == "pca" or data.effects.filter_k:
        return _WHOLE
    below = np.cumsum(line.weights.sum(axis=(0, 2), dtype=float))
    start = int(np.clip(below.searchsorted(share * below[-1]) - size // 2, 0, height - size))
    return slice(start, start + size)


def _powers(
    volume: Volume, rows: slice, true: Any, changes: Any, fixed: Any, *, is_rough: bool
) -> dict[Pair, _Powers]:
    """`changes` are what the mock added to the cleaned splits, and `fixed` the same with PCA's basis held."""
    usable = np.isfinite(changes).all(axis=1)  # a mock can lift a source over the limit of its mask
    power, transform = volume.estimator.power, partial(_transform, volume, rows, usable)
    went_in = {name: transform(name, line, true) for name, line in volume.lines.items()}
    tracer = transform(volume.tracer, volume.first, true) if volume.galaxies and not is_rough else None
    found, came_back = {}, {}
    for kind, maps in ((_CROSS, changes), (_FIXED, fixed)):
        for name, line in volume.lines.items() if maps is not None else ():
            came_back[name] = own = [transform(name, line, split) for split in maps.swapaxes(0, 1)]
            other = tracer or went_in[name]
            # With one split's changes, that split's fixed basis is the one to compare with.
            mean = own[0] if kind == _FIXED else (own[0] + own[-1]) * 0.5
            found[name, kind] = _Powers(power(went_in[name], other), power(mean, other))
    for a, b in (pair for pair in volume.pairs() if volume.tracer not in pair):
        found[a, b] = _Powers(power(went_in[a], went_in[b]), power(came_back[a][0], came_back[b][-1]))
    return found


def _transform(volume: Volume, rows: slice, usable: Flags, name: str, line: LineBox, maps: Any) -> BoxModes:
    """The modes of the (place, y, x) `maps` of a range of y, with nothing in the rest of the box."""
    cube = np.zeros(line.weights.shape, np.float32)
    for image, weights, place in zip(cube[:, rows], line.weights[:, rows], line.places, strict=True):
        np.copyto(image, maps[place], where=usable[place])
        if rows != _WHOLE and (total := weights.sum()):
            image -= np.vdot(image, weights) / total
    return volume.estimator.transform(name, cube)


def _pooled(volume: Volume, trials: Sequence[_Powers]) -> Array:
    """Each mock's transfer, shaped (mock, ring, k_par). Single cells have too few modes for their own.

    It is a function of k_par for each octave of k_perp, times a factor for each ring.
    """
    counts = volume.estimator.counts * volume.kept
    true, found = np.nan_to_num(np.swapaxes(trials, 0, 1)) * counts
    member = _octaves(volume.estimator.k_perp, counts.max(axis=1) * len(trials))
    level, gained, by_ring = true.mean(axis=0), found.mean(axis=0), np.ones((len(counts), 1))
    for _ in range(3):
        by_k_par = _ratio(member @ gained, member @ (by_ring * level))
        by_ring = _ratio(gained.sum(axis=1), (by_k_par * level).sum(axis=1))[:, None]
    transfer = by_ring * _ratio(member @ gained, member @ (by_ring * level))
    return transfer + by_ring * _ratio(member @ (found - transfer * true), member @ (by_ring * level))


def _octaves(k_perp: Array, modes: Array) -> Array:
    """A matrix that is 1 where two rings share an octave. One with few `modes` runs on into the next."""
    group, start = np.zeros(k_perp.size, int), 0
    for ring in range(1, k_perp.size):
        enough = min(modes[start:ring].sum(), modes[ring:].sum()) >= _POOLED_MODES
        if enough and not k_perp[ring] < 2 * k_perp[start]:
            start = ring
        group[ring] = start
    return np.equal.outer(group, group).astype(float)


def _ratio(part: Array, whole: Array) -> Array:
    return np.divide(part, whole, out=np.zeros(np.broadcast(part, whole).shape), where=whole > 0)
