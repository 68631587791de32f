"""A survey's galaxies on the voxels of a cube, with the number that its selection expects in each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.display import short_repr
from faintline.records.cubes import Geometry


@dataclass(frozen=True, eq=False)
class GriddedGalaxies:
    """Galaxies, each in the voxel of `geometry` that holds its line of rest frequency `rest_GHz`.

    `voxels` index the flattened cube, and `galaxy_weights` go with them. `weights` is the cube of the
    weighted counts that the selection expects, and `origin` says where that selection came from.
    `sigma_z` is the rms of the Gaussian error that damps modes as the redshifts' errors do.
    `synthetic` is a label.
    """

    geometry: Geometry
    rest_GHz: float
    voxels: Indices
    galaxy_weights: Array
    weights: Any
    origin: str
    sigma_z: float
    synthetic: bool

    __repr__ = short_repr

    @property
    def count(self) -> int:
        """The number of galaxies."""
        return self.voxels.size

    @cached_property
    def counts(self) -> Any:
        """The cube of their weighted number."""
        counts = np.zeros(self.weights.size, np.float32)
        np.add.at(counts, self.voxels, self.galaxy_weights.astype(np.float32))
        return counts.reshape(self.weights.shape)

    @property
    def overdensity(self) -> Any:
        """The cube of counts over expected counts, less 1. It is 0 where none are expected."""
        return (
            np.divide(self.counts, self.weights, out=np.ones_like(self.weights), where=self.weights > 0) - 1
        )

    @cached_property
    def variance(self) -> float:
        """Poisson's, of a voxel's overdensity. Times a voxel's volume, it is the shot noise."""
        squares = sum(np.sum(np.square(image, dtype=float)) for image in self.weights)
        return float(np.sum(self.galaxy_weights**2) / squares)

    @property
    def z_range(self) -> tuple[float, float]:
        """The redshifts of the band's edges."""
        low, high = self.geometry.channel_edges
        return float(self.rest_GHz / high[-1] - 1), float(self.rest_GHz / low[0] - 1)

    @property
    def density_per_deg2(self) -> float:
        """That of an even, unweighted sample across `z_range` with the same shot noise."""
        return self.weights.size / self.variance / self.geometry.area_deg2

    def shuffled(self, rng: np.random.Generator) -> Self:
        """The same galaxies, at places that `rng` draws from the selection. They do not cluster."""
        in_channels = self.weights.sum(axis=(1, 2), dtype=float)
        numbers, voxels = rng.multinomial(self.count, in_channels / in_channels.sum()), []
        for channel in np.flatnonzero(numbers):
            below = np.cumsum(self.weights[channel], dtype=float)
            pixels = below.searchsorted(rng.uniform(0, below[-1], numbers[channel]), side="right")
            voxels.append(channel * below.size + pixels)
        return replace(self, voxels=rng.permutation(np.concatenate(voxels)))
