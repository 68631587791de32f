"""The convergence of CMB lensing, as pyccl's `CMBLensingTracer` documents it, for a source at z = 1100."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from faintline.core.arrays import Array
from faintline.core.quadrature import gauss_legendre
from faintline.physics import haloes
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.units import C_KM_S
from faintline.theory.engine.grids import Kernel, MassGrid
from faintline.theory.engine.terms import Loads


@dataclass(frozen=True)
class Matter:
    """All mass, in NFW haloes, over its mean density."""

    density: float  # Msun/Mpc^3

    has_centrals: ClassVar[bool] = False
    lower_limit: ClassVar[float] = 10.0  # lighter haloes are points at every scale that matters
    parameters: ClassVar[tuple[str, ...]] = ()

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        return np.full_like(z, 200.0)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        return [haloes.nfw_transform(cosmology, k, mass, z, ringing=False)]

    def loads(self, grid: MassGrid, z: Array) -> Loads:
        return lambda _: [grid.mass[:, None] / self.density]


def convergence_kernel(cosmology: Cosmology) -> Kernel:
    """The convergence that a unit overdensity makes in unit redshift."""

    def kernel(z: Array) -> Array:
        distance = cosmology.comoving_distance(z)
        return _efficiency(cosmology, distance) * distance * (1 + z) * C_KM_S / cosmology.hubble(z)

    return Kernel(kernel, np.array([0.0, Z_MAX]))


def deflection_factor(ell: Array) -> Array:
    """The sphere's angular Laplacian over Limber's, which multiplies a spectrum once for each convergence."""
    return ell * (ell + 1) / (ell + 0.5) ** 2


def early_power(cosmology: Cosmology, ell: Array) -> Array:
    """What lenses beyond the tables' last redshift add to the convergence's own spectrum: a few per cent.

    The potential is constant there, since matter dominates until the lenses are too near the source to count.
    """
    ends = np.array([cosmology.comoving_distance(Z_MAX), cosmology.last_scattering_distance])
    distance, step = gauss_legendre(ends, 8)
    power = cosmology.linear_power((ell[:, None] + 0.5) / distance, Z_MAX) * (1 + Z_MAX) ** 2
    return power @ (step * _efficiency(cosmology, distance) ** 2)


def _efficiency(cosmology: Cosmology, distance: Array) -> Array:
    """In 1/Mpc^2."""
    strength = 1.5 * cosmology.Omega_m * (100 * cosmology.h / C_KM_S) ** 2
    return strength * (1 - distance / cosmology.last_scattering_distance)
