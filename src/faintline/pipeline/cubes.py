"""Clean a cube, mask it, measure each channel, and correct for the signal that the cleaning took."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faintline.cleaning import Cleaning
from faintline.cleaning.continuum import Sliceable
from faintline.cleaning.offsets import without_pattern
from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError, located
from faintline.core.progress import Report, silent
from faintline.pipeline.injection import Injection, Sum
from faintline.pipeline.results import ChannelResult, CubeSpectra, joined, sample_modes, stacked, transfer_of
from faintline.records.cubes import Geometry
from faintline.records.measurements import Bandpowers
from faintline.spectra import FlatGrid, Poker
from faintline.spectra.flat import check_beam
from faintline.spectra.flat_weights import Weights, as_weights

MAX_ROWS = 8000
MIN_AREA = 0.01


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
    fit_noise: bool = False,
    injection: Injection | None = Injection(),  # noqa: B008 (it is frozen)
    crosses: Sequence[Sequence[int]] = (),
    synthetic: bool = False,
    report: Report = silent,
) -> CubeSpectra:
    """The steps of `measure` on bare arrays: the power that `cleaning` and `mask(channel)` leave.

    `splits` are (frequency, y, x) cubes in Jy/sr on `geometry`, `channels` the indices to measure, and
    `grid` the bins. `synthetic` labels the result, and `report` is told of the progress.
    `weights` are the (y, x) pixels' depths, such as inverse variances. They multiply every mask and weigh
    the pixels in the cleaning, so that what lies in a pixel of no weight changes nothing.
    Several `splits` of one sky are cleaned apart and crossed, which leaves no noise bias. A single cube has
    its white noise taken out if `fit_noise`. Without `injection` there is no correction for the cleaning.
    `crosses` are pairs of channels whose cross-spectra are wanted too; they cannot be corrected.
    `cores(channel)` is False for the pixels to flag before a cleaning that bridges gaps.
    """
    if (rows := (len(channels) + len(crosses)) * (grid.k_edges.size - 1)) > MAX_ROWS:
        raise InputError(f"{rows} bandpowers are over the limit of {MAX_ROWS}; use fewer channels or bins")
    for channel in channels:
        check_beam(grid, geometry.beam_fwhm_arcsec[channel], fit_noise=fit_noise)
    injection = None if cleaning.method == "none" else injection
    if injection and crosses:
        raise InputError("cross-spectra cannot be corrected by injection; set transfer.injections = 0")
    if injection:
        injection.check(geometry.frequencies[list(channels)])
    used = list(dict.fromkeys([*channels, *(channel for pair in crosses for channel in pair)]))
    depth = None if weights is None else as_weights(weights, geometry.shape)
    steps = Steps(geometry, used, grid, cleaning, mask, cores, depth)
    maps = steps.clean(splits, report)
    measured, skipped = steps.measure(maps[: len(channels)], fit_noise, report)
    trials = []
    if injection and measured:
        for number, signal in enumerate(injection.signals(geometry)):
            task = partial(_report_trial, report, number, injection.skies(geometry))
            changes = steps.clean([Sum([split, signal], [1, 1]) for split in splits], task)
            changes -= maps
            trials.append([steps.trial(each, signal, changes[each.place]) for each in measured])
    results, modes = [], []
    for index, each in enumerate(measured):
        try:
            transfer = transfer_of(np.array([trial[index] for trial in trials]), each.raw.value.size)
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
    parts = [joined(results, np.array(modes), synthetic), *(steps.cross(maps, *pair) for pair in crosses)]
    return CubeSpectra(stacked(parts), results, dict(sorted(skipped.items())))


def noise_level(image: Any, kept: Any) -> float:
    """The rms of a map's white noise in Jy/sr, from second differences, which a beam leaves little of."""
    usable = kept[:, 2:] & kept[:, 1:-1] & kept[:, :-2]
    return float(np.median(np.abs(np.diff(image, 2)[usable])) / (0.6745 * 6**0.5)) if usable.any() else 0.0


def _report_trial(report: Report, number: int, count: int, _: str, fraction: float | None) -> None:
    report(f"Cleaning again with each of {count} mock skies added", (number + (fraction or 0)) / count)


@dataclass(frozen=True, eq=False)
class _Flagged:
    cube: Sliceable
    keep: Flags

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cube.shape

    def __getitem__(self, index: Any) -> Any:
        return np.where(self.keep[index], self.cube[index], np.nan)


@dataclass(frozen=True, eq=False)
class _RawChannel:
    """What is kept of a channel's estimator, which is too large to keep for every channel."""

    place: int
    raw: Bandpowers
    decoupling: Array
    modes: Array


@dataclass(frozen=True, eq=False)
class Steps:
    """What the data, and the data with mock signal, both go through. `place` counts along `channels`.

    In noise, a bright line lifts the continuum in the channels beside it, where no mask hides it. So a
    cleaning that bridges gaps is not shown the voxels where `cores(channel)` is False. `depth` holds the
    weights that the pixels have in every channel.
    """

    geometry: Geometry
    channels: list[int]
    grid: FlatGrid
    cleaning: Cleaning
    mask: Callable[[int], ArrayLike]
    cores: Callable[[int], Flags] | None = None
    depth: Array | None = None

    @cached_property
    def _shown(self) -> Flags | None:
        if self.cores is None or not self.cleaning.bridges_gaps:
            return None
        return np.array([self.cores(channel) for channel in range(self.geometry.frequencies.size)])

    def weights(self, place: int, maps: Any) -> Array:
        kept = np.isfinite(maps).all(axis=0) * np.asarray(self.mask(self.channels[place]), dtype=float)
        return kept if self.depth is None else kept * self.depth

    def clean(self, splits: Sequence[Sliceable], report: Report) -> Any:
        """Maps shaped (channel, split, y, x)."""
        maps = np.empty((len(self.channels), len(splits), *self.geometry.shape), np.float32)
        sigma_pixels = 60 / (np.pi * self.grid.centres[self.grid.reported][-1] * self.grid.pixel_arcsec)
        for number, split in enumerate(splits):
            shown = split if self._shown is None else _Flagged(split, self._shown)
            maps[:, number], pattern = self.cleaning.lines(shown, self.channels, report, self.depth)
            if self.cleaning.method == "arpls":
                for place, image in enumerate(maps[:, number]):
                    weights = self.weights(place, image[None])
                    image[...] = without_pattern(image, pattern, weights, sigma_pixels)
        return maps

    def estimator(self, maps: Any, first: int, second: int, fit_noise: bool) -> Poker:
        """For one channel, or for the cross-spectrum of two, which has no noise to fit."""
        beams = self.geometry.beam_fwhm_arcsec[[self.channels[first], self.channels[second]]]
        mask = self.weights(first, maps[first])
        if first == second:
            return Poker(self.grid, mask, beams[0], fit_noise=fit_noise)
        return Poker(self.grid, mask, (beams[0], beams[1]), self.weights(second, maps[second]))

    def measure(self, maps: Any, fit_noise: bool, report: Report) -> tuple[list[_RawChannel], dict[int, str]]:
        """The channels that can be measured, and why each other cannot."""
        measured, skipped = [], {}
        for place, channel in enumerate(self.channels[: len(maps)]):
            report("Measuring the channels", place / len(maps))
            if reason := _why_unusable(maps[place], self.weights(place, maps[place])):
                skipped[channel] = reason
                continue
            with located(name := field_name(self.geometry.frequencies[channel])):
                estimator = self.estimator(maps, place, place, fit_noise)
            if maps.shape[1] > 1:
                raw = estimator.split_bandpowers(maps[place], field=name)
            else:
                raw = estimator.bandpowers(maps[place, 0], fields=(name, name))
            modes = sample_modes(estimator, maps[place].mean(axis=0))
            measured.append(_RawChannel(place, raw, estimator.decoupling, modes))
        return measured, skipped

    def cross(self, maps: Any, first: int, second: int) -> Bandpowers:
        """The cross-spectrum of two channels."""
        a, b = map(self.channels.index, (first, second))
        names = field_name(self.geometry.frequencies[first]), field_name(self.geometry.frequencies[second])
        for place, name in zip((a, b), names, strict=True):
            if reason := _why_unusable(maps[place], self.weights(place, maps[place])):
                raise InputError(f"{name} cannot be crossed: {reason}")
        return self.estimator(maps, a, b, False).bandpowers(*maps[[a, b]].mean(axis=1), fields=names)

    def trial(self, measured: _RawChannel, signal: Any, changes: Any) -> list[Array]:
        """The power of a mock signal, and of the change that it made to the cleaned maps, under one mask."""
        weights = Weights(self.grid, self.weights(measured.place, changes))
        sets = [signal[self.channels[measured.place]]], changes
        return [measured.decoupling @ np.subtract(*weights.total_and_noise(maps)) for maps in sets]


def _why_unusable(maps: Any, weights: Array) -> str | None:
    if not np.isfinite(maps).all(axis=0).any():
        return "every pixel is flagged"
    if (area := np.mean(weights > 0)) < MIN_AREA:
        return f"the mask leaves {area:.2%} of the map, and {MIN_AREA:.0%} is needed"
    if not np.ptp(maps[:, weights > 0], axis=1).all():
        return "the cleaned map is constant"
    return None
