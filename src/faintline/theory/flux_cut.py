"""A mask on the galaxies whose dust is brighter than some flux in a band."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.physics.cosmology import Cosmology
from faintline.theory.emitters import Source
from faintline.theory.engine.grids import Grids, MassGrid
from faintline.theory.profiles import GalaxyProfile

_BAND_NODES = 12  # they give a flux to 0.1%, and what the cut leaves depends on it only weakly


@dataclass(frozen=True, eq=False)
class FluxCut:
    """`dust` is the whole continuum of a field, and `mJy` the flux above which its galaxies are masked."""

    cosmology: Cosmology
    dust: Source
    mJy: float

    @property
    def _galaxies(self) -> GalaxyProfile:
        assert isinstance(self.dust.profile, GalaxyProfile)
        return self.dust.profile

    @property
    def parameters(self) -> tuple[str, ...]:
        return *self.dust.amplitude.parameters, *self._galaxies.parameters

    def headroom(self, grid: MassGrid, z: Array) -> Callable[[Values], Array]:
        """ln of the cut over the mean flux of the galaxy in each halo, shaped (z, mass, point)."""
        nodes = np.column_stack([z.ravel(), np.full(z.size, self.dust.channel[0])])
        amplitude = self.dust.amplitude.on(nodes, Grids({}, 0, _BAND_NODES, 0, 0))
        light = self._galaxies.light(grid, z)
        limit = 1e-3 * self.mJy * 4 * np.pi * self.cosmology.comoving_distance(z) ** 2 * (1 + z)
        return lambda values: (
            np.log(limit / amplitude(values)[:, None]) - np.log(light(values).scale + 1e-300)
        )
