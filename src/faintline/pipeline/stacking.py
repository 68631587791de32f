"""The mean cleaned intensity of each channel at some of its pixels, over that of the empty sky."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Flags, Indices

_SAMPLED = np.s_[:, ::3, ::3]  # enough of the empty sky to give its level


class Stacking:
    """Sums that grow slab by slab. `pixels` are each channel's indices in a flattened map.

    The pixels count by their (y, x) `weights`. The empty sky is where `shown` is True, or else everywhere.
    Its level is not zero, since arPLS fits below the noise, and a channel can have an offset of its own.
    """

    def __init__(self, pixels: Sequence[Indices], weights: Array, shown: Flags | None) -> None:
        self._pixels = pixels
        self._weights = weights
        self._shown = shown
        self._sums, self._totals = np.zeros((2, 2, len(pixels)))

    def add(self, rows: slice, data: Any, continuum: Any) -> None:
        """Take in a range of y."""
        weights = self._weights[rows]
        first = rows.start * weights.shape[1]
        for channel, pixels in enumerate(self._pixels):
            inside = pixels[slice(*pixels.searchsorted([first, first + weights.size]))] - first
            lines = data[channel].take(inside) - continuum[channel].take(inside)
            seen = np.isfinite(lines)
            own = weights.take(inside[seen])
            self._sums[0, channel] += own @ lines[seen]
            self._totals[0, channel] += own.sum()
        lines, weights = data[_SAMPLED] - continuum[_SAMPLED], weights[_SAMPLED[1:]]
        empty = np.isfinite(lines)
        if self._shown is not None:
            empty &= self._shown[:, rows][_SAMPLED]
        self._sums[1] += np.tensordot(np.where(empty, lines, 0), weights)
        self._totals[1] += np.tensordot(empty, weights)

    def means(self) -> Array:
        """For each channel, in the cube's unit. It is NaN where nothing was stacked."""
        with np.errstate(invalid="ignore"):
            stacked, empty = self._sums / self._totals
        return stacked - empty
