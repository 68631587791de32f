"""Errors with a width for each side. The upper one applies where the model lies above the measurement.

An `asymmetry` is (upper error - lower error) over their sum. Pulls and noise are in units of their mean.
"""

from typing import TypeVar

import numpy as np

from faintline.core.arrays import Array
from faintline.likelihoods.base import HaloModelLikelihood
from faintline.records.measurements import AsymmetricMeasurement

_Data = TypeVar("_Data", bound=AsymmetricMeasurement)


def sided_pulls(pulls: Array, asymmetry: Array) -> Array:
    """`pulls` of the data from the model, each in the error of its own side."""
    return pulls / (1 - asymmetry * np.sign(pulls))


def sided_noise(noise: Array, asymmetry: Array, rng: np.random.Generator) -> Array:
    """Gaussian `noise`, shared out between the sides. Each holds probability in proportion to its width."""
    below = rng.random(noise.shape) < (1 + asymmetry) / 2
    return np.abs(noise) * np.where(below, -1 - asymmetry, 1 - asymmetry)


class HalfGaussianLikelihood(HaloModelLikelihood[_Data]):
    """Data whose errors can be two half Gaussians."""

    def error_bars(self) -> Array:
        return super().error_bars() * (1 + np.outer([-1, 1], self.data.asymmetry))

    def pulls(self, model: Array) -> Array:
        return sided_pulls(super().pulls(model), self.data.asymmetry[:, None])

    def draw(self, model: Array, rng: np.random.Generator) -> Array:
        noise = super().draw(model, rng) - model
        asymmetry = self.data.asymmetry
        return model + (sided_noise(noise, asymmetry, rng) if asymmetry.any() else noise)
