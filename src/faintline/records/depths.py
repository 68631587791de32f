"""The weights of a cube's voxels, such as inverse variances."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Depth:
    """The mean weight of each of the (y, x) `pixels` and, if they differ, of each of the `channels`.

    `images` are the own weights of the channels that are measured, by index.
    """

    pixels: Array
    channels: Array | None = None
    images: Mapping[int, Any] = field(default_factory=dict)

    __repr__ = short_repr

    @classmethod
    def of(cls, weights: Any, shape: tuple[int, ...], measured: Iterable[int]) -> Self:
        """From an image or a cube of `weights`, for a cube of this `shape`. NaN is no weight."""
        if np.shape(weights) not in (shape, shape[1:]):
            raise InputError(
                f"the weights must have the shape of the maps, {shape[1:]}, or of the cube, {shape}, "
                f"not {np.shape(weights)}"
            )
        if np.ndim(weights) == 2:
            depth = cls(_checked(weights))
        else:
            pixels, channels = np.zeros(shape[1:]), np.zeros(shape[0])
            for channel, image in enumerate(map(_checked, weights)):
                pixels += image / shape[0]
                channels[channel] = image.sum() / max(np.count_nonzero(image), 1)
            scale = channels.max() or 1.0  # so that single precision holds any unit
            images = {c: (_checked(weights[c]) / scale).astype(np.float32) for c in measured}
            depth = cls(pixels, channels, images)
        if np.count_nonzero(depth.pixels) < 2:
            raise InputError("the weights leave no pixels to measure")
        return depth

    def image(self, channel: int) -> Any:
        """The weights of the channel with this index."""
        return self.images.get(channel, self.pixels)


def _checked(image: Any) -> Array:
    values: Any = np.ma.filled(np.ma.asarray(image, dtype=float), np.nan)
    values = np.where(np.isnan(values), 0.0, values)
    if not (values.min() >= 0 and values.max() < np.inf):
        raise InputError("weights must be finite, and not negative")
    return values
