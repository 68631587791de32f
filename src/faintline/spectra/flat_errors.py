"""The covariance of the pseudo-powers of masked Gaussian maps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import digamma, polygamma

from faintline.core.arrays import Array
from faintline.spectra.flat_weights import Weights


@dataclass(frozen=True, eq=False)
class GaussianErrors:
    """The narrow-kernel approximation, scaled by the pseudo-power. It is exact for white spectra.

    The two matrices are the covariance of unit pseudo-powers, from the maps' own power and their shared one.
    """

    k: Array
    of_squares: Array
    of_product: Array

    @classmethod
    def of_masks(cls, first: Weights, second: Weights) -> Self:
        """For the weights `first` and `second`."""
        grid = first.grid

        def kernel(left: Any, right: Any) -> Array:
            correlation = grid.correlation(left, right) / (left[0, 0] * right[0, 0]).real
            return grid.couple(grid.plain_rings, correlation, grid.plain_rings)

        both = first.joint(second)
        product = kernel(both, both)
        squares = product if first is second else kernel(first.joint(first), second.joint(second))
        return cls(grid.centres, squares, product)

    def of_cross(self, auto1: Array, auto2: Array, cross: Array) -> Array:
        """The covariance of a cross pseudo-power, given it and the two maps' own."""
        both = np.sqrt(self._expected(auto1)) * np.sqrt(self._expected(auto2))
        coherence = cross / np.maximum(np.sqrt(auto1) * np.sqrt(auto2), np.finfo(float).tiny)
        shared = both * coherence
        return np.outer(both, both) * self.of_squares + np.outer(shared, shared) * self.of_product

    def of_splits(self, total: Array, noise: Array, count: int) -> Array:
        """The same for the mean cross-power of `count` splits, given the power and noise of their mean."""
        noise = self._expected(noise)
        total = np.maximum(self._expected(total), noise)
        return 2 * self.of_product * (np.outer(total, total) + np.outer(noise, noise) / (count - 1))

    def _expected(self, pseudo: Array) -> Array:
        return expected_power(self.k, pseudo, 1 / np.diag(self.of_product))


def expected_power(k: Array, power: Array, modes: Array) -> Array:
    """Smooth positive bandpowers, each the mean of `modes` squares, where they have too few of them.

    Errors taken from the raw values would be smallest in the bins that fluctuate low, and a fit would
    follow those. Here the slope in log-log may change by about one in an e-fold of k, unless the data insist.
    """
    if power.size < 3 or not (power > 0).all():
        return power
    measured = np.log(power) - digamma(modes / 2) + np.log(modes / 2)
    variance = polygamma(1, modes / 2)
    steps = np.diff(np.log(k))
    slopes = np.diff(np.eye(k.size), axis=0) / steps[:, None]
    bends = np.diff(slopes, axis=0) / np.sqrt((steps[1:] + steps[:-1]) / 2)[:, None]
    smooth = np.linalg.solve(np.diag(1 / variance) + bends.T @ bends, measured / variance)
    return np.exp(np.clip(smooth, measured - 3 * np.sqrt(variance), measured + 3 * np.sqrt(variance)))
