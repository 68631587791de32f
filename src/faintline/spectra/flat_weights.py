"""A mask on a flat grid, and the pseudo-power of maps seen through it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.kept import kept
from faintline.spectra.flat_grid import FlatGrid


def as_map(image: Any, shape: tuple[int, ...] | None = None) -> Any:
    """A (y, x) array of floats, with NaN for a masked array's masked entries."""
    values: Any = np.ma.filled(np.ma.asarray(image, dtype=float), np.nan)
    if values.ndim != 2 or shape not in (None, values.shape):
        raise InputError(
            f"maps and masks must share one (y, x) shape, {shape or 'of two axes'}, not {values.shape}"
        )
    return values


def as_weights(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A (y, x) map of weights that leaves something to measure."""
    image = as_map(mask, shape)
    if not (np.isfinite(image) & (image >= 0)).all():
        raise InputError("a mask's weights must be finite, and not negative")
    if np.count_nonzero(image) < 2:
        raise InputError("the mask leaves no pixels to measure; it is 1 where the map is kept")
    return image


class Weights:
    """A mask with the grid's taper (`image`), and its Fourier amplitudes (`amplitudes`)."""

    def __init__(self, grid: FlatGrid, mask: ArrayLike) -> None:
        image = as_weights(mask, grid.shape)
        self.grid = grid
        self.image = image / image.max() * grid.taper

    @kept
    def amplitudes(self) -> Any:
        """Those of `image`, on the half plane."""
        return self.grid.transform(self.image)

    @property
    def mean(self) -> float:
        """That of `image`, over the padded grid."""
        return self.amplitudes[0, 0].real

    def modes(self, image: ArrayLike) -> Any:
        """The Fourier amplitudes of a map, less its weighted mean and times the weights."""
        values = np.where(self.image > 0, as_map(image, self.grid.shape), 0.0)
        if not np.isfinite(mean := np.vdot(values, self.image) / self.image.sum()):
            raise InputError("the map has pixels that are not finite outside the mask; mask them too")
        return self.grid.transform((values - mean) * self.image)

    def shared_power(self, splits: Sequence[ArrayLike]) -> Array:
        """The pseudo-power that `splits` have in common, or that of a single map."""
        total, noise = self.total_and_noise(splits)
        return total - noise

    def total_and_noise(self, splits: Sequence[ArrayLike]) -> tuple[Array, Array]:
        """The pseudo-power of the mean of maps of one sky, and the noise in it, from their scatter.

        The difference is the mean cross-power of all pairs of maps. One map shows no noise.
        """
        modes = [self.modes(split) for split in splits]
        mean = modes[0] if len(modes) == 1 else sum(modes) / len(modes)
        total = self.grid.pseudo_power(mean, mean)
        if len(modes) == 1:
            return total, np.zeros_like(total)
        scatter = sum(self.grid.pseudo_power(part, part) for part in (each - mean for each in modes))
        return total, np.divide(scatter, len(modes) * (len(modes) - 1))

    @kept
    def power(self) -> Array:
        """The power of the weights, on the quarter plane."""
        return self.grid.product(self.amplitudes, self.amplitudes)

    def joint(self, other: "Weights") -> Any:
        """The Fourier amplitudes of these weights times the `other`."""
        return self._squared if other is self else self.grid.transform(self.image * other.image)

    def white_noise(self, other: "Weights") -> Array:
        """The expected pseudo-power of white noise of unit power, under these weights and the `other`."""
        grid, joint = self.grid, self.joint(other)
        shared = grid.product(self.amplitudes, joint) / self.mean
        shared += shared if other is self else grid.product(other.amplitudes, joint) / other.mean
        power = self.power if other is self else grid.product(self.amplitudes, other.amplitudes)
        return grid.average((joint[0, 0].real * (1 + power / (self.mean * other.mean)) - shared) * grid.tilt)

    @kept
    def _squared(self) -> Any:
        if np.array_equal(squared := self.image**2, self.image):
            return self.amplitudes
        return self.grid.transform(squared)
