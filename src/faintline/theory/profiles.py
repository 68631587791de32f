"""How emission is spread over halo mass and within haloes.

A profile is a sum of parts. Each part is a shape in (k, mass, z) that no parameter changes, times a load on
each mass that parameters do. So a mass integral is a matrix product, however many halo parameters are free.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.core.functions import UserFunction
from faintline.core.quadrature import gauss_legendre
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.physics.units import RHO_CRITICAL_H2
from faintline.theory.engine.grids import MassGrid
from faintline.theory.engine.terms import Loads
from faintline.theory.lensing import Matter
from faintline.theory.occupation import Occupation


@dataclass(frozen=True)
class GalaxyProfile:
    """Central and satellite galaxies whose light per unit mass is lognormal in (sub)halo mass, M200m.

    The attributes name the parameters that give the peak, its width in dex and the lowest mass.
    A `relation` of mass and redshift takes the lognormal's place.
    """

    log10_M_eff: str = "log10_M_eff"
    sigma_M: str = "sigma_M"
    lower_limit: str = "log10_M_min"
    relation: UserFunction | None = None
    has_satellites: bool = True

    has_centrals: ClassVar[bool] = True

    @property
    def parameters(self) -> tuple[str, ...]:
        light = self.relation.parameters if self.relation else (self.log10_M_eff, self.sigma_M)
        return *light, self.lower_limit

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        return np.full_like(z, 200.0)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        return [np.ones(1), haloes.nfw_transform(cosmology, k, mass, z, ringing=False)]

    def loads(self, grid: MassGrid, z: Array) -> Loads:
        """The light of the central and of the satellites in each halo: in Msun, or a relation's Lsun."""
        subhaloes = self.has_satellites * haloes.subhalo_function(grid.mass / grid.mass[:, None])
        mass, log10_mass = grid.mass[:, None], grid.log10_mass[:, None]
        scaled_mass = mass / np.sqrt(2 * np.pi)

        def lognormal(values: Values) -> Array:
            width = np.where(values[self.sigma_M] > 0, values[self.sigma_M], np.nan)
            return (
                scaled_mass / width * np.exp((log10_mass - values[self.log10_M_eff]) ** 2 * (-0.5 / width**2))
            )

        def evaluate(values: Values) -> list[Array]:
            central = self.relation(values, mass, z) if self.relation else lognormal(values)
            return [central, subhaloes @ (grid.weights(values[self.lower_limit]) * central)]

        return evaluate


@dataclass(frozen=True)
class Pressure:
    """The generalised NFW electron pressure of Arnaud et al. 2010, with Planck 2013's numbers.

    Masses are M500c. `mass_bias` is 1 - b, and `x_out` cuts the profile, in units of R500.
    """

    mass_bias: float = 0.8
    P0: float = 6.41
    c500: float = 1.81
    alpha: float = 1.33
    beta: float = 4.13
    gamma: float = 0.31
    alpha_P: float = 0.12
    P0_hexp: float = -1.0
    x_out: float = 5.0
    log10_M_min: float = 11.0

    has_centrals: ClassVar[bool] = False
    parameters: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name in ("mass_bias", "P0", "c500", "alpha"):
            if not getattr(self, name) > 0:
                raise InputError(f"{name} must be positive, not {getattr(self, name):g}")
        if not (self.gamma < 2 and 0.1 <= self.x_out <= 20):
            raise InputError("gamma must be below 2, and x_out between 0.1 and 20")

    @property
    def lower_limit(self) -> float:
        return self.log10_M_min

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        return 500 / cosmology.matter_fraction(z)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        """The Fourier transform of the physical pressure over comoving space, in Mpc^3 eV/cm^3."""
        biased = self.mass_bias * mass
        h70 = cosmology.h / 0.7
        expansion = cosmology.hubble(z) / (100 * cosmology.h)
        critical = RHO_CRITICAL_H2 * (cosmology.h * expansion) ** 2
        radius = (1 + z) * np.cbrt(3 * biased / (4 * np.pi * 500 * critical))
        pressure = 1.65 * h70 ** (2 + self.P0_hexp) * self.P0 * expansion ** (8 / 3)
        pressure = pressure * (h70 * biased / 3e14) ** (2 / 3 + self.alpha_P)
        q, transform = self._transform
        scaled_k = k * radius
        # Past the table only the central cusp is left, whose transform is a power law.
        shape = np.interp(scaled_k, q, transform) * np.maximum(scaled_k / q[-1], 1) ** (self.gamma - 3)
        return [4 * np.pi * radius**3 * pressure * shape]

    def loads(self, grid: MassGrid, z: Array) -> Loads:
        return lambda _: [np.ones((grid.mass.size, 1))]

    @cached_property
    def _transform(self) -> tuple[Array, Array]:
        q = 0.5 * np.sinh(np.linspace(0, np.arcsinh(200), 400))
        x, step = gauss_legendre(self.x_out * np.linspace(0, 1, int(24 * self.x_out) + 24) ** 2, 5)
        transform = np.sinc(np.outer(q, x / np.pi)) @ (step * x**2 * self._profile(x))
        # The cut's oscillations, to second order in 1 / q. They fade unless their square would be missed.
        ends = self.x_out * np.array([0.999, 1.001])
        height = np.mean(ends * self._profile(ends))
        slope = np.diff(ends * self._profile(ends)) / np.diff(ends)
        phase, high = self.x_out * q[1:], q[1:]
        edge = (slope * np.sin(phase) / high - height * np.cos(phase)) / high**2
        faint = height / high**2 < 0.05 * (transform[1:] - edge)
        transform[1:] -= edge * faint * (1 - haloes.edge_fading(phase))
        return q, transform

    def _profile(self, x: Array) -> Array:
        scaled = self.c500 * x
        return scaled**-self.gamma * (1 + scaled**self.alpha) ** ((self.gamma - self.beta) / self.alpha)


Profile: TypeAlias = GalaxyProfile | Occupation | Matter | Pressure
