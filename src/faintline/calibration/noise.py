"""The noise of mock fields: stated as white, or measured from a cube's own splits."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter

from faintline.core.arrays import MAD_PER_SIGMA, Array
from faintline.core.display import short_repr
from faintline.core.work import Seed
from faintline.records.cubes import Geometry
from faintline.records.recipes import Stack
from faintline.simulation.sky import Map, white_noise

_OUTLIER = 10.0  # sigmas; a glitch or a bright line says nothing of a pixel's depth
_COLOUR_CHANNELS = 64
_SHIFTS = range(-8, 9, 2)  # channels; each gives another draw of the stacks' noise, of about the same size


@dataclass(frozen=True, eq=False)
class Noise:
    """Gaussian noise that is independent between channels, and between so many `splits`.

    In the mean of the splits, a voxel has the `rms` of its channel (Jy/sr) times the `pattern` of its pixel.
    `colour` is the amplitude of each Fourier mode of a map, over that of white noise. It holds any stripes.
    `of_stacks` is a draw of the noise in each channel's stack, over its `rms`.
    """

    rms: Array
    splits: int = 1
    # The rms tells one cube from another, and it is rounded, so that every processor finds the same.
    pattern: Any = field(default=None, compare=False)
    colour: Any = field(default=None, compare=False)
    of_stacks: Any = field(default=None, compare=False)

    __repr__ = short_repr

    @classmethod
    def like(cls, sample: Any, kept: Array, splits: int, *, white: bool) -> Self:
        """Noise like the (frequency, y, x) `sample`, which has NaN where flagged and is overwritten.

        Each channel of the sample has `kept` that share of the noise's variance.
        """
        rms = np.array([_sigma(image) for image in sample])
        squares, counts = np.zeros((2, *sample.shape[1:]), np.float32)
        for image, level in zip(sample, rms, strict=True):
            image /= level or np.nan
            squares += np.fmin(np.nan_to_num(image**2), _OUTLIER**2)
            counts += np.isfinite(image)
        if not counts.any():
            return cls(rms, splits)
        pattern = np.sqrt(uniform_filter(squares, 3).clip(0) / uniform_filter(counts, 3).clip(1e-3))
        pattern[counts == 0] = 0
        sample /= np.where(pattern > 0, pattern, np.nan)
        evened = np.array([_sigma(image) for image in sample])
        rms = np.array([float(f"{level:.3g}") for level in rms * evened / np.sqrt(kept)])
        live = np.flatnonzero(evened)
        chosen = live[:: 1 + live.size // _COLOUR_CHANNELS]
        return cls(
            rms, splits, pattern, None if white else _colour(sample[chosen] / evened[chosen, None, None])
        )

    def maps(self, geometry: Geometry, seed: Seed, channel: int) -> Map:
        """One `channel` of each split, shaped (split, y, x), in Jy/sr."""
        seeds = [seed, *((*np.ravel(seed).tolist(), split) for split in range(1, self.splits))]
        maps = np.array(
            [white_noise(geometry, self.rms * np.sqrt(self.splits), each, channel) for each in seeds]
        )
        if self.colour is not None:
            maps = fft.irfft2(fft.rfft2(maps) * self.colour, geometry.shape)
        return maps if self.pattern is None else maps * self.pattern

    def usual_stack(self, by_channel: Array) -> Stack | None:
        """The mean `Stack` that channels with these noiseless means give in this noise.

        The stack is a median, which moves if the noisiest channels are all faint ones, or all bright.
        """
        if self.of_stacks is None:
            return Stack.of(by_channel)
        places = np.arange(self.rms.size)
        draws = [
            sign * self.of_stacks.take(places + shift, mode="clip") for shift in _SHIFTS for sign in (1, -1)
        ]
        stacks = [stack for draw in draws if (stack := Stack.of(by_channel + self.rms * draw))]
        return Stack(*np.mean(stacks, axis=0)) if stacks else None


def _sigma(image: Any) -> float:
    """A map's rms from a sample of its pixels, which outliers do not move. It is 0 for a flagged map."""
    values = image.ravel()[:: 1 + 2 * (image.size // 200_000)]
    values = values[np.isfinite(values)]
    return float(np.median(np.abs(values - np.median(values)))) / MAD_PER_SIGMA if values.size else 0.0


def _colour(maps: Any) -> Any:
    power = sum(np.abs(fft.rfft2(np.nan_to_num(image))) ** 2 for image in maps.astype(np.float32))
    return np.sqrt(power / np.isfinite(maps).sum()).astype(np.float32)
