"""A mock sky, observed and cleaned as the data were, with its line and its residual kept apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from faintline.calibration.conditions import kept_variance
from faintline.calibration.noise import Noise
from faintline.core.arrays import Array
from faintline.core.work import stream
from faintline.pipeline import Recipe
from faintline.pipeline.injection import Sum
from faintline.pipeline.steps import Cleaned, Steps
from faintline.simulation import MockSky
from faintline.simulation.components import others_than


@dataclass(frozen=True)
class Variant:
    """One way of observing a sky: with this `noise`, and with factors on the brightness of its lines."""

    noise: Noise
    interlopers: float = 1.0
    line: float = 1.0


class Parts(NamedTuple):
    """Cleaned maps of `everything`, and `without` the line. `residual` and `signal` have no noise."""

    everything: Cleaned
    without: Any
    residual: Cleaned
    signal: Any


class MockObservation:
    """A `sky`, as the instrument of a `recipe` sees it and as its `steps` clean it.

    With `whole_cubes`, even a linear cleaning is given the cubes that a telescope would record.
    """

    def __init__(self, sky: MockSky, recipe: Recipe, steps: Steps, *, whole_cubes: bool = False) -> None:
        self._sky = sky
        self._recipe = recipe
        self._steps = steps
        self._spare: Any = None
        self._by_parts = steps.cleaning.is_linear and not whole_cubes
        draws = stream(sky.seed, "gains", 0).standard_normal(recipe.geometry.frequencies.size)
        self._gains = (1 + recipe.effects.gain_error * draws).astype(np.float32)
        line = self._cube(recipe.line)
        self.true = line[steps.channels]
        """The line's maps in the measured channels, in Jy/sr, before the filter and the gains."""
        self._line = self._recorded(line)
        if self._by_parts:
            self._spare, self._line = self._line, steps.clean([self._line])
        self._made: dict[float, Any] = {}

    def parts(self, variant: Variant) -> Parts:
        """What the cleaning leaves of this `variant`."""
        return self._summed(variant) if self._by_parts else self._differenced(variant)

    def _summed(self, variant: Variant) -> Parts:
        """A linear cleaning treats each part alone, so the noise is needed only in the measured channels."""
        steps, geometry, seed = self._steps, self._recipe.geometry, self._sky.seed
        residual, signal = self._foregrounds(variant.interlopers), np.float32(variant.line) * self._line.maps
        noise = [
            variant.noise.maps(geometry, seed, channel) * self._kept[channel] for channel in steps.channels
        ]
        without = residual.maps + np.array(noise, np.float32)
        stacks = residual.stacks + variant.line * self._line.stacks
        if variant.noise.of_stacks is not None:
            stacks = (
                stacks
                + stream(seed, "stack", 0).choice([-1, 1]) * variant.noise.rms * variant.noise.of_stacks
            )
        elif steps.stacked:
            pixels = np.array([max(each.size, 1) for each in steps.stacked_pixels])
            stacks = stacks + stream(seed, "stack", 0).normal(0, variant.noise.rms / np.sqrt(pixels))
        return Parts(Cleaned(without + signal, stacks), without, residual, signal)

    def _differenced(self, variant: Variant) -> Parts:
        """What a part adds to the cleaned maps depends on the noise, and on the parts already there."""
        steps, geometry = self._steps, self._recipe.geometry
        splits = np.empty((variant.noise.splits, *geometry.cube_shape), np.float32)
        for channel in range(splits.shape[1]):
            splits[:, channel] = variant.noise.maps(geometry, self._sky.seed, channel)
        noise = steps.clean(list(splits)) if variant.noise.rms.any() else Cleaned(np.float32(0), np.zeros(1))
        splits += self._foregrounds(variant.interlopers)
        without = steps.clean(list(splits))
        everything = steps.clean([Sum([split, self._line], [1, variant.line]) for split in splits])
        residual = Cleaned(without.maps - noise.maps, without.stacks - noise.stacks)
        return Parts(everything, without.maps, residual, everything.maps - without.maps)

    @cached_property
    def _kept(self) -> Array:
        """The share of each channel's rms that the cleaning leaves. With gaps, it fits fewer channels."""
        steps = self._steps
        unmasked = np.mean(
            [np.asarray(steps.mask(channel), dtype=float).mean() for channel in steps.channels]
        )
        kept = kept_variance(steps)
        return np.sqrt(unmasked * kept / (1 - kept + unmasked * kept))

    def _foregrounds(self, factor: float) -> Any:
        # A cache of the bound method would keep the whole sky alive until the next garbage collection.
        if factor not in self._made:
            self._made[factor] = self._foregrounds_times(factor)
        return self._made[factor]

    def _foregrounds_times(self, factor: float) -> Any:
        """The cube of the continuum and `factor` times the other lines, or what a linear cleaning leaves."""
        lines = others_than(self._recipe.line)
        cube = self._cube(f"continuum + {lines}")
        if factor != 1:
            cube += np.float32(factor - 1) * self._cube(lines)
        cube = self._recorded(cube)
        return self._steps.clean([cube]) if self._by_parts else cube

    def _cube(self, component: str) -> Any:
        # Fresh memory for a cube takes as long as filling it.
        cube, self._spare = self._sky.cube(component, out=self._spare).data, None
        self._recipe.effects.spread(cube)
        return cube

    def _recorded(self, cube: Any) -> Any:
        self._recipe.effects.filter(cube, self._recipe.geometry.pixel_arcsec)
        if self._recipe.effects.gain_error:
            cube *= self._gains[:, None, None]
        return cube
