"""One mock signal added to the data and cleaned with them: its 3D power before and after."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from faintline.core.arrays import Array
from faintline.core.work import stream
from faintline.pipeline.cleaned import CleanedData
from faintline.pipeline.injection import Injection, Sum
from faintline.pipeline.injection_3d import SAMPLED_VOXELS, MockLine, mock_cube
from faintline.pipeline.steps import Steps
from faintline.pipeline.volumes import LineBox, Pair, Volume
from faintline.spectra import BoxModes

_LEAST_ROWS = 64
_WHOLE = slice(None)


class Powers(NamedTuple):
    """The power that a mock had in each (ring, k_par) cell, and what came back of it."""

    true: Array
    found: Array


Trial = dict[Pair, Powers]
"""Those of each pair of a volume's fields. The mock as it went in stands for galaxies, even with none."""


def run_trial(
    data: CleanedData,
    volumes: Sequence[Volume],
    mocks: Sequence[MockLine],
    injection: Injection,
    number: int,
    count: int,
) -> list[Trial]:
    """Each volume's trial with its own of the `mocks`. This is the `number`th of `count`, from 1.

    Number 0 is the rough one before them, which takes one split and no galaxies' weights.
    """
    is_rough = number == 0
    rows = _strip(data, volumes[0].first, 0.5 if is_rough else (number - 0.5) / count)
    steps, rng = data.steps.part(rows), stream(injection.seed, "3D injections", number)
    signal = mock_cube(steps.geometry, volumes, mocks, injection.line_width_km_s, rng)
    signal *= injection.amplitude
    true = signal[steps.channels]
    data.effects.spread(signal)
    data.effects.filter(signal, steps.geometry.pixel_arcsec)
    changes = _changes(data, steps, rows, signal, splits=1 if is_rough else 2)
    del signal
    return [_powers(volume, rows, true, changes, is_rough=is_rough) for volume in volumes]


def _strip(data: CleanedData, line: LineBox, share: float) -> slice:
    """The range of y for one mock, about the row that has this `share` of the weight below it.

    Each pixel is cleaned alone, so a strip of a large map serves for all of it.
    """
    count, height, width = data.steps.geometry.cube_shape
    size = max(SAMPLED_VOXELS // (count * width), _LEAST_ROWS)
    if 2 * size > height or data.effects.filter_k:
        return _WHOLE
    below = np.cumsum(line.weights.sum(axis=(0, 2), dtype=float))
    start = int(np.clip(below.searchsorted(share * below[-1]) - size // 2, 0, height - size))
    return slice(start, start + size)


def _changes(data: CleanedData, steps: Steps, rows: slice, signal: Any, splits: int) -> Any:
    """What `signal` adds to these `rows` of the first few cleaned `splits`, shaped (place, split, y, x)."""
    if steps.cleaning.method != "arpls":  # the others treat the signal alone as they do in the data
        return steps.clean([signal]).maps
    cubes = [split if rows == _WHOLE else split[:, rows] for split in data.splits[:splits]]
    changes = steps.clean([Sum([cube, signal], [1, 1]) for cube in cubes]).maps
    changes -= data.maps[:, :splits] if rows == _WHOLE else steps.clean(cubes).maps
    return changes


def _powers(volume: Volume, rows: slice, true: Any, changes: Any, *, is_rough: bool) -> Trial:
    usable = np.isfinite(changes).all(axis=1)  # a mock can lift a source over the limit of its mask

    def transform(name: str, line: LineBox, maps: Any) -> BoxModes:
        """With the weights of the field `name`, and nothing outside the strip."""
        cube = np.zeros(line.weights.shape, np.float32)
        for image, weights, place in zip(cube[:, rows], line.weights[:, rows], line.places, strict=True):
            np.copyto(image, maps[place], where=usable[place])
            if rows != _WHOLE and (total := weights.sum()):
                image -= np.vdot(image, weights) / total
        return volume.estimator.transform(name, cube)

    went_in = {name: transform(name, line, true) for name, line in volume.lines.items()}
    came_back = {
        name: [transform(name, line, split) for split in changes.swapaxes(0, 1)]
        for name, line in volume.lines.items()
    }
    galaxies = transform(volume.tracer, volume.first, true) if volume.galaxies and not is_rough else None
    power, trial = volume.estimator.power, {}
    for name, splits in came_back.items():
        tracer = galaxies or went_in[name]
        found = np.mean([power(split, tracer) for split in splits], axis=0)
        trial[name, volume.tracer] = Powers(power(went_in[name], tracer), found)
    for a, b in volume.line_pairs:
        trial[a, b] = Powers(power(went_in[a], went_in[b]), power(came_back[a][0], came_back[b][-1]))
    return trial
