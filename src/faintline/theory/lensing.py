"""The convergence of the CMB at z = 1100, and of galaxies, as pyccl's tracers document them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from faintline.core.arrays import Array
from faintline.core.quadrature import gauss_legendre
from faintline.core.settings import Setting, names_in, value_of
from faintline.physics import haloes
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.units import C_KM_S
from faintline.theory.engine.grids import Grids, Kernel, MassGrid
from faintline.theory.engine.terms import Evaluator, Loads
from faintline.theory.fields import RedshiftDistribution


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


@dataclass(frozen=True)
class Magnification:
    """5 s - 2, the overdensity that a unit convergence gives galaxies whose counts have this `slope`."""

    slope: Setting

    @property
    def parameters(self) -> tuple[str, ...]:
        return names_in(self.slope)

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        return lambda values: 5 * value_of(self.slope, values)[None] - 2


def convergence_kernel(cosmology: Cosmology, nz: RedshiftDistribution | None = None) -> Kernel:
    """The convergence that a unit overdensity makes in unit redshift, for the CMB or for galaxies at `nz`."""
    # The share of the sources that lie behind each of `edges`, and the sum of their inverse distances.
    if nz is None:
        knots = edges = np.array([0.0, Z_MAX])
        behind = np.outer([1, 1 / cosmology.last_scattering_distance], [1, 1])
    else:
        knots = np.unique([0.0, nz.z[0], nz.z[-1]])
        edges = np.union1d(nz.z, np.geomspace(nz.z[0] + 0.01, nz.z[-1] + 0.01, 2000)[1:-1] - 0.01)
        z, step = gauss_legendre(edges, 2)
        shares = step * nz(z) / cosmology.comoving_distance(z) ** np.arange(2)[:, None]
        behind = np.pad(shares[:, ::-1].cumsum(axis=1)[:, ::-2], ((0, 0), (0, 1)))

    def kernel(z: Array) -> Array:
        distance = cosmology.comoving_distance(z)
        share, nearness = (np.interp(z, edges, each) for each in behind)
        efficiency = _strength(cosmology) * (share - distance * nearness)
        return efficiency * distance * (1 + z) * C_KM_S / cosmology.hubble(z)

    return Kernel(kernel, knots)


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
    return power @ (step * (_strength(cosmology) * (1 - distance / ends[1])) ** 2)


def _strength(cosmology: Cosmology) -> float:
    """In 1/Mpc^2."""
    return 1.5 * cosmology.Omega_m * (100 * cosmology.h / C_KM_S) ** 2
