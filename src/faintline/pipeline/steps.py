"""The steps that data and mock skies both go through: cleaning, stacking, masking and the estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.cleaning import Cleaning
from faintline.cleaning.continuum import Sliceable
from faintline.cleaning.offsets import noise_pattern, without_pattern
from faintline.cleaning.sources import bright_sources
from faintline.core.arrays import Array, Flags, Indices
from faintline.core.progress import Report, silent
from faintline.core.work import ordered_map
from faintline.pipeline.stacking import Stacking
from faintline.records.cubes import Geometry
from faintline.records.depths import Depth
from faintline.records.measurements import Bandpowers
from faintline.spectra import FlatGrid, Poker

MIN_AREA = 0.01
_LEVEL_CHANNELS = 16  # of a smooth continuum, so many give the mean over the band


class Cleaned(NamedTuple):
    """`maps` shaped (place, split, y, x), and the means of `Stacking` in every channel, in Jy/sr.

    `stack_noise` is a draw of the noise in those means, from the difference of two splits.
    """

    maps: Any
    stacks: Array
    stack_noise: Array | None = None


@dataclass(frozen=True, eq=False)
class Steps:
    """`place` counts along `channels`, whose maps are kept.

    In noise, a bright line lifts the continuum in the channels beside it, where no mask hides it. So a
    cleaning that bridges gaps is not shown the voxels where `cores(channel)` is False. The pixels where
    `stacked(channel)` is True are averaged. Voxels that are not `observed` are flagged.
    """

    geometry: Geometry
    channels: list[int]
    grid: FlatGrid
    cleaning: Cleaning
    mask: Callable[[int], ArrayLike]
    cores: Callable[[int], Flags] | None = None
    stacked: Callable[[int], Flags] | None = None
    depth: Depth | None = None
    observed: Flags | None = None

    def weighted(self, weights: ArrayLike | None) -> Self:
        """The same steps for data with an image or a cube of `weights`."""
        if weights is None:
            return self
        shape = self.geometry.cube_shape
        depth, observed = (
            Depth.of(weights, shape, self.channels),
            np.ma.filled(np.ma.asarray(weights) > 0, False),
        )
        return replace(
            self, depth=depth, observed=None if observed.all() else np.broadcast_to(observed, shape)
        )

    def part(self, rows: slice = slice(None), **changes: Any) -> Self:
        """The same steps for a range of y, with any `changes`. They stack nothing, and redraw no flags."""
        height, width = self.geometry.shape
        depth, shown = self.depth, self._shown
        own: dict[str, Any] = {
            "geometry": replace(self.geometry, shape=(len(range(height)[rows]), width)),
            "mask": lambda channel: np.broadcast_to(self.mask(channel), (height, width))[rows],
            "stacked": None,
            "observed": None if self.observed is None else self.observed[:, rows],
        }
        if depth:
            images = {channel: image[rows] for channel, image in depth.images.items()}
            own["depth"] = replace(depth, pixels=depth.pixels[rows], images=images)
        steps = replace(self, **own | changes)
        vars(steps)["_shown"] = None if shown is None else shown[:, rows]
        return steps

    def weights(self, place: int, maps: Any) -> Array:
        """Those of the pixels of one channel's `maps`, which are shaped (split, y, x)."""
        channel = self.channels[place]
        kept = np.isfinite(maps).all(axis=0) * np.asarray(self.mask(channel), dtype=float)
        return kept if self.depth is None else kept * self.depth.image(channel)

    def flagged(self, cube: Sliceable) -> Sliceable:
        """The `cube` with NaN where it was not observed."""
        return cube if self.observed is None else _Flagged(cube, self.observed)

    def clean(
        self,
        splits: Sequence[Sliceable],
        report: Report = silent,
        *,
        stack: bool = True,
        observed: Flags | None = None,
    ) -> Cleaned:
        """The `splits` less their continuum, with NaN about its bright sources.

        A cube of flags, `observed`, is cleared where any split has no data.
        """
        maps = np.empty((len(self.channels), len(splits), *self.geometry.shape), np.float32)
        stacks, levels, patterns = zip(
            *(
                self._clean(split, maps[:, number], stack, observed, report)
                for number, split in enumerate(splits)
            ),
            strict=True,
        )
        if limit := self.cleaning.masked_from_mJy:
            pixels = self.depth.pixels if self.depth else None
            maps[..., bright_sources(np.mean(levels, axis=0), self.geometry, limit, pixels)] = np.nan
        if self.cleaning.method == "arpls":
            self._remove_patterns(maps, patterns)
        noise = (
            (stacks[0] - stacks[1]) / np.sqrt(2 * len(stacks)) if len(stacks) > 1 and self.stacked else None
        )
        return Cleaned(maps, np.mean(stacks, axis=0), noise)

    def estimator(self, maps: Any, first: int, second: int, fit_noise: bool) -> Poker:
        """For one channel, or for the cross-spectrum of two, which has no noise to fit."""
        beams = self.geometry.beam_fwhm_arcsec[[self.channels[first], self.channels[second]]]
        mask = self.weights(first, maps[first])
        if first == second:
            return Poker(self.grid, mask, beams[0], fit_noise=fit_noise)
        return Poker(self.grid, mask, (beams[0], beams[1]), self.weights(second, maps[second]))

    @cached_property
    def stacked_pixels(self) -> list[Indices]:
        """For each channel of the cube, the pixels to stack, as indices of a flattened map."""
        if self.stacked is None:
            return []
        return [np.flatnonzero(self.stacked(channel)) for channel in range(self.geometry.frequencies.size)]

    @cached_property
    def _shown(self) -> Flags | None:
        if self.cores is None or not self.cleaning.bridges_gaps:
            return None
        shown = np.empty(self.geometry.cube_shape, bool)
        for channel, image in enumerate(shown):
            image[...] = self.cores(channel)
        return shown

    def _remove_patterns(self, maps: Any, patterns: Sequence[Array]) -> None:
        """Take from each of the (place, split, y, x) `maps` its multiple of the split's pattern of noise."""
        sigma_pixels = 60 / (np.pi * self.grid.centres[self.grid.reported][-1] * self.grid.pixel_arcsec)

        def remove(place: int) -> None:
            for image, pattern in zip(maps[place], patterns, strict=True):
                image[...] = without_pattern(image, pattern, self.weights(place, image[None]), sigma_pixels)

        list(ordered_map(remove, range(len(maps)), self.cleaning.threads))

    def _clean(
        self, split: Sliceable, maps: Any, stack: bool, observed: Flags | None, report: Report
    ) -> tuple[Array, Array, Array]:
        """Fill one split's `maps`. Returns its stacks, its mean continuum, and arPLS's `noise_pattern`."""
        geometry, depth, shown = self.geometry, self.depth, self._shown
        level, pattern = np.zeros((2, *geometry.shape))
        stacking = Stacking(self.stacked_pixels, depth.pixels if depth else np.ones(geometry.shape), shown)
        sample = slice(None, None, 1 + geometry.frequencies.size // _LEVEL_CHANNELS)
        for rows, data, continuum in self.cleaning.slabs(
            self.flagged(split),
            depth.pixels if depth else None,
            nu_GHz=geometry.frequencies,
            channel_weights=depth.channels if depth else None,
            shown=shown,
        ):
            for image, channel in zip(maps, self.channels, strict=True):
                image[rows] = data[channel] - continuum[channel]
            if observed is not None:
                observed[:, rows] &= np.isfinite(data)
            seen = np.isfinite(data[sample])
            with np.errstate(invalid="ignore"):
                level[rows] = np.where(seen, continuum[sample], 0).sum(axis=0) / seen.sum(axis=0)
            if stack and self.stacked:
                stacking.add(rows, data, continuum)
            if self.cleaning.method == "arpls":
                lines = np.subtract(data, continuum, out=continuum)
                pattern[rows] = noise_pattern(
                    lines if shown is None else np.where(shown[:, rows], lines, np.nan)
                )
            report(f"Cleaning ({self.cleaning})", rows.stop / geometry.shape[0])
        return stacking.means(), level, pattern


@dataclass(frozen=True, eq=False)
class _Flagged:
    cube: Sliceable
    keep: Flags

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cube.shape

    def __getitem__(self, index: Any) -> Any:
        return np.where(self.keep[index], self.cube[index], np.nan)


def spectrum_of(estimator: Poker, maps: Any, places: tuple[int, int], names: tuple[str, str]) -> Bandpowers:
    """One channel's spectrum, across its splits if it has some, or the cross-spectrum of two channels."""
    first, second = places
    if first != second:
        return estimator.bandpowers(*maps[[first, second]].mean(axis=1), fields=names)
    if maps.shape[1] > 1:
        return estimator.split_bandpowers(maps[first], field=names[0])
    return estimator.bandpowers(maps[first, 0], fields=names)


def why_unusable(maps: Any, weights: Array) -> str | None:
    """What keeps one channel's `maps` from being measured with these `weights`, if anything does."""
    if not np.isfinite(maps).all(axis=0).any():
        return "every pixel is flagged"
    if (area := np.mean(kept := weights > 0)) < MIN_AREA:
        return f"the mask leaves {area:.2%} of the map, and {MIN_AREA:.0%} is needed"
    if not all((image != image.flat[kept.argmax()]).any(where=kept) for image in maps):
        return "the cleaned map is constant"
    return None
