"""Clean a cube, mask it, measure each channel, and correct for the signal that the cleaning took."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from faintline.cleaning import Cleaning
from faintline.cleaning.continuum import Sliceable
from faintline.core.arrays import MAD_PER_SIGMA, Array, Flags
from faintline.core.errors import InputError, located
from faintline.core.progress import Report, silent
from faintline.core.work import ordered_map
from faintline.pipeline.cleaned import CleanedData
from faintline.pipeline.effects import Effects
from faintline.pipeline.injection import Injection, Sum
from faintline.pipeline.results import ChannelResult, CubeSpectra, joined, sample_modes, together, transfer_of
from faintline.pipeline.steps import Steps, spectrum_of, why_unusable
from faintline.records.cubes import Geometry
from faintline.records.measurements import Bandpowers
from faintline.spectra import FlatGrid, why_not_white
from faintline.spectra.flat import check_beam
from faintline.spectra.flat_weights import Weights

MAX_ROWS = 8000
_TESTED_FOR_WHITENESS = 8  # channels
_FAINT_NOISE = 0.05  # of the sky's power


def field_name(nu_GHz: float) -> str:
    """What a channel is called in bandpowers."""
    return f"{nu_GHz:.9g}GHz"


def measure_cube(
    splits: Sequence[Sliceable],
    geometry: Geometry,
    channels: Sequence[int],
    grid: FlatGrid,
    cleaning: Cleaning,
    *,
    weights: ArrayLike | None = None,
    mask: Callable[[int], ArrayLike] = lambda _: 1.0,
    cores: Callable[[int], Flags] | None = None,
    stacked: Callable[[int], Flags] | None = None,
    effects: Effects = Effects(),  # noqa: B008 (it is frozen)
    fit_noise: bool = False,
    injection: Injection | None = Injection(),  # noqa: B008 (it is frozen)
    crosses: Sequence[Sequence[int]] = (),
    synthetic: bool = False,
    report: Report = silent,
) -> CubeSpectra:
    """The steps of `measure` on bare arrays: the power that `cleaning` and `mask(channel)` leave.

    `splits` are (frequency, y, x) cubes in Jy/sr on `geometry`, `channels` the indices to measure, and
    `grid` the bins. `synthetic` labels the result, and `report` is told of the progress.
    `weights` are an image or a cube of depths, such as inverse variances. They multiply every mask and weigh
    in the cleaning, so that what lies in a voxel of no weight changes nothing.
    Several `splits` of one sky are cleaned apart and crossed, which leaves no noise bias. A single cube has
    its white noise taken out if `fit_noise`. Without `injection` there is no correction for the cleaning.
    `crosses` are pairs of channels whose cross-spectra are wanted too; they cannot be corrected.
    `cores(channel)` is False for the pixels to flag before a cleaning that bridges gaps, and
    `stacked(channel)` is True for those to stack. The injected signal suffers the instrument's `effects`.
    """
    injection = None if cleaning.method == "none" else injection
    used = list(dict.fromkeys([*channels, *(channel for pair in crosses for channel in pair)]))
    steps = Steps(geometry, used, grid, cleaning, mask, cores, stacked).weighted(weights)
    angular = Angular(channels, crosses, fit_noise, injection)
    angular.check(steps)
    return angular_spectra(CleanedData.of(splits, steps, effects, report), angular, synthetic, report)


@dataclass(frozen=True, eq=False)
class Angular:
    """The angular spectra that are wanted, as `measure_cube` takes them. The steps keep `channels` first."""

    channels: Sequence[int]
    crosses: Sequence[Sequence[int]]
    fit_noise: bool
    injection: Injection | None

    def check(self, steps: Steps) -> None:
        """Refuse what cannot be measured, before any cube is cleaned."""
        geometry, grid = steps.geometry, steps.grid
        if (rows := (len(self.channels) + len(self.crosses)) * (grid.k_edges.size - 1)) > MAX_ROWS:
            raise InputError(
                f"{rows} bandpowers are over the limit of {MAX_ROWS}; use fewer channels or bins"
            )
        for channel in self.channels:
            check_beam(grid, geometry.beam_fwhm_arcsec[channel], fit_noise=self.fit_noise)
        if self.injection and self.crosses:
            raise InputError("cross-spectra cannot be corrected by injection; set transfer.injections = 0")
        if self.injection:
            self.injection.check(geometry.frequencies[list(self.channels)])


def angular_spectra(data: CleanedData, wanted: Angular, synthetic: bool, report: Report) -> CubeSpectra:
    """The `wanted` spectra of the cleaned `data`, corrected for the cleaning."""
    channels, crosses, geometry = wanted.channels, wanted.crosses, data.steps.geometry
    count = len({*channels, *(channel for pair in crosses for channel in pair)})
    steps, maps = data.steps.part(channels=data.steps.channels[:count]), data.maps[:count]
    with threadpool_limits(1, "blas"):  # slabs and channels have a thread each
        measured, skipped = _measure_channels(steps, maps[: len(channels)], wanted.fit_noise, report)
        if wanted.fit_noise:
            _require_white_noise(steps, maps, measured)
        trials = np.empty((0, len(measured)))
        if wanted.injection and measured:
            trials = _trials(steps, data.splits, maps, measured, wanted.injection, data.effects, report)
    results, modes = [], []
    for index, each in enumerate(measured):
        try:
            transfer = transfer_of(trials[:, index], each.raw.value.size)
        except InputError as error:
            skipped[channels[each.place]] = str(error)
            continue
        image = maps[each.place].mean(axis=0)
        kept = steps.weights(each.place, maps[each.place]) > 0
        results.append(ChannelResult(channels[each.place], image, kept, each.raw, *transfer))
        modes.append(each.modes)
    if not results:
        raise InputError(
            f"no channel can be measured; at {geometry.frequencies[channels[0]]:g} GHz {skipped[channels[0]]}"
        )
    footprint = float(np.mean(np.any([np.isfinite(result.image) for result in results], axis=0)))
    parts = [joined(results, np.array(modes), synthetic), *(_cross(steps, maps, *pair) for pair in crosses)]
    left_out = dict(sorted(skipped.items()))
    return CubeSpectra(together(parts), results, left_out, data.stack, footprint)


def noise_level(image: Any, kept: Any) -> float:
    """The rms of a map's white noise in Jy/sr, from second differences, which a beam leaves little of."""
    usable = kept[:, 2:] & kept[:, 1:-1] & kept[:, :-2]
    return (
        float(np.median(np.abs(np.diff(image, 2)[usable])) / (MAD_PER_SIGMA * 6**0.5))
        if usable.any()
        else 0.0
    )


def _report_trial(report: Report, number: int, count: int, _: str, fraction: float | None) -> None:
    report(f"Cleaning again with each of {count} mock skies added", (number + (fraction or 0)) / count)


@dataclass(frozen=True, eq=False)
class _RawChannel:
    """What is kept of a channel's estimator, which is too large to keep for every channel."""

    place: int
    raw: Bandpowers
    decoupling: Array
    modes: Array


def _measure_channels(
    steps: Steps, maps: Any, fit_noise: bool, report: Report
) -> tuple[list[_RawChannel], dict[int, str]]:
    """The channels that can be measured, and why each other cannot."""

    def attempt(place: int) -> _RawChannel | str:
        if reason := why_unusable(maps[place], steps.weights(place, maps[place])):
            return reason
        with located(name := field_name(steps.geometry.frequencies[steps.channels[place]])):
            estimator = steps.estimator(maps, place, place, fit_noise)
        raw = spectrum_of(estimator, maps, (place, place), (name, name))
        return _RawChannel(
            place, raw, estimator.decoupling, sample_modes(estimator, maps[place].mean(axis=0))
        )

    measured, skipped = [], {}
    report("Measuring the channels", 0.0)
    for place, found in enumerate(ordered_map(attempt, range(len(maps)), steps.cleaning.threads)):
        report("Measuring the channels", (place + 1) / len(maps))
        if isinstance(found, str):
            skipped[steps.channels[place]] = found
        else:
            measured.append(found)
    return measured, skipped


def _require_white_noise(steps: Steps, maps: Any, measured: Sequence[_RawChannel]) -> None:
    """In a cube with next to no noise, what lies beyond the beam is the cleaning's, and does no harm."""
    images, weights, beams = [], [], []
    for each in measured[:: 1 + len(measured) // _TESTED_FOR_WHITENESS]:
        image, own = maps[each.place, 0], steps.weights(each.place, maps[each.place])
        if noise_level(image, own > 0) ** 2 * steps.geometry.pixel_sr > _FAINT_NOISE * each.raw.value.mean():
            images.append(image)
            weights.append(own)
            beams.append(steps.geometry.beam_fwhm_arcsec[steps.channels[each.place]])
    if images and (reason := why_not_white(images, weights, steps.grid, beams)):
        raise InputError(
            f"the noise is not white, and its excess would be taken for sky: {reason}. "
            "Give splits as `data`, or a jackknife cube as `noise`"
        )


def _cross(steps: Steps, maps: Any, first: int, second: int) -> Bandpowers:
    """The cross-spectrum of two channels."""
    a, b = map(steps.channels.index, (first, second))
    names = field_name(steps.geometry.frequencies[first]), field_name(steps.geometry.frequencies[second])
    for place, name in zip((a, b), names, strict=True):
        if reason := why_unusable(maps[place], steps.weights(place, maps[place])):
            raise InputError(f"{name} cannot be crossed: {reason}")
    return spectrum_of(steps.estimator(maps, a, b, False), maps, (a, b), names)


def _trials(
    steps: Steps,
    splits: Sequence[Sliceable],
    maps: Any,
    measured: Sequence[_RawChannel],
    injection: Injection,
    effects: Effects,
    report: Report,
) -> Array:
    """The power of each mock signal, and of the change that it makes to the cleaned maps, under one mask.

    They are shaped (sky, channel, 2, bin).
    """
    geometry, trials = steps.geometry, []
    if steps.cleaning.is_linear:  # it cleans the signal alone as it would in the data, given their flags
        splits, maps = [], 0 * maps.mean(axis=1, keepdims=True)
    for number, signal in enumerate(injection.signals(geometry)):
        task = partial(_report_trial, report, number, injection.skies(geometry))
        effects.spread(signal)
        true = signal[steps.channels]
        effects.filter(signal, geometry.pixel_arcsec)
        cubes: list[Sliceable] = [Sum([split, signal], [1, 1]) for split in splits]
        changes = steps.clean(cubes or [signal], task, stack=False).maps - maps
        trials.append(
            list(ordered_map(partial(_powers, steps, true, changes), measured, steps.cleaning.threads))
        )
    return np.array(trials)


def _powers(steps: Steps, true: Any, changes: Any, channel: _RawChannel) -> list[Array]:
    weights = Weights(steps.grid, steps.weights(channel.place, changes[channel.place]))
    sets = [true[channel.place]], changes[channel.place]
    return [channel.decoupling @ weights.shared_power(maps) for maps in sets]
