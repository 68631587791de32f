"""How emission is spread over halo mass and within haloes.

A profile is a sum of parts. Each part is a shape in (k, mass, z) that no parameter changes, times a load on
each mass that parameters do. So a mass integral is a matrix product, however many halo parameters are free.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol, Self, TypeAlias

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.exponential import exponentiated
from faintline.core.functions import UserFunction
from faintline.core.quadrature import chebyshev_nodes, gauss_legendre, lagrange_basis
from faintline.physics import haloes
from faintline.physics.accretion import Accretion
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_light import Light, ModelledLine, joint_moment, satellite_moment
from faintline.physics.line_relations import LN10
from faintline.physics.star_formation import StarFormationLaw
from faintline.physics.units import RHO_CRITICAL_H2
from faintline.theory.engine.grids import MassGrid
from faintline.theory.engine.terms import Loads, Setting, names_in, value_of
from faintline.theory.lensing import Matter
from faintline.theory.occupation import Occupation

MASS_BIASES = (0.1, 2.0)
_LN_MASS_BIAS_NODES = chebyshev_nodes(np.log(MASS_BIASES[0]), np.log(MASS_BIASES[1]), 5)
_NARROWEST_DEX = 0.005


class Cut(Protocol):
    """What masks the galaxies whose dust is bright."""

    @property
    def parameters(self) -> tuple[str, ...]: ...

    def headroom(self, grid: MassGrid, z: Array) -> Callable[[Values], Array]:
        """ln of the cut over the mean flux of the galaxy in each halo."""


def subhalo_count(grid: MassGrid) -> int:
    """The masses at which each halo's own satellites are taken, so that they are refined with the `grid`."""
    return min(4 + round(grid.nodes_per_dex / 2), 32)


@dataclass(frozen=True)
class GalaxyProfile:
    """Central and satellite galaxies whose light per unit mass is lognormal in (sub)halo mass, M200m.

    The attributes name the parameters that give the peak, its width in dex and the lowest mass.
    A `relation` of mass and redshift takes the lognormal's place, as does a `line` in its `cosmology`,
    or the L_IR of the star formation `rates`. The dust has a `scatter` in dex, and a `cut` on its flux.
    """

    log10_M_eff: str = "log10_M_eff"
    sigma_M: str = "sigma_M"
    lower_limit: Setting = "log10_M_min"
    relation: UserFunction | None = None
    has_satellites: bool = True
    upper_limit: Setting = haloes.LOG10_MASS_RANGE[1]
    line: ModelledLine | None = None
    cosmology: Cosmology | None = None
    rates: Accretion | None = None
    scatter: Setting = 0.0
    cut: Cut | None = None

    has_centrals: ClassVar[bool] = True

    @classmethod
    def of_line(cls, line: ModelledLine, cosmology: Cosmology) -> Self:
        """The galaxies of a line model. Their light is in Lsun."""
        low, high = line.mass_limits
        return cls(
            lower_limit=low,
            has_satellites=line.has_subhaloes,
            upper_limit=high,
            line=line,
            cosmology=cosmology,
        )

    @property
    def parameters(self) -> tuple[str, ...]:
        model = self.line or self.relation or self.rates
        light = model.parameters if model else (self.log10_M_eff, self.sigma_M)
        return *light, *names_in(self.lower_limit, self.scatter), *(self.cut.parameters if self.cut else ())

    @property
    def accretion(self) -> Accretion | None:
        """Its star formation, if that is the one whose satellites depend on their central galaxy."""
        return self.line.accretion if self.line else self.rates

    def require_ranges(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        """Refuse parameters whose `ranges` reach values that mean nothing."""
        if model := self.line or self.rates:
            model.require_ranges(ranges)
        elif not self.relation and 0 < (widest := ranges[self.sigma_M][1]) < _NARROWEST_DEX:
            # So narrow a peak would fall between the nodes of every grid, and they would agree on zero.
            raise InputError(f"{self.sigma_M} = {widest:g} dex is too narrow for the mass integral")

    @property
    def jumps(self) -> tuple[float, ...]:
        """The redshifts at which its light is discontinuous, or bends sharply."""
        if self.accretion:
            return self.accretion.kinks
        return self.line.relation.jumps if self.line else ()

    @property
    def has_widths(self) -> bool:
        return self.line.model.widths if self.line else True

    @property
    def without_haloes(self) -> ModelledLine | None:
        """Its line, if that is a luminosity function and a bias, and so has no loads."""
        return self.line if self.line and not self.line.model.has_haloes else None

    def has_intensity_at(self, z: float) -> bool:
        """Whether its line's relation, if it has one, gives a mean intensity there."""
        if self.line is None:
            return True
        low, high = self.line.z_range
        return low <= z <= high and self.line.model.relation != "amplitudes"

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        return np.full_like(z, 200.0)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        return [np.ones(1), haloes.nfw_transform(cosmology, k, mass, z, ringing=False)]

    def light(self, grid: MassGrid, z: Array) -> Callable[[Values], Light]:
        """That of the one galaxy in each halo or subhalo: in Msun, or a relation's Lsun."""
        mean = self._mean_light(grid, z)
        if not self.scatter:
            return mean
        headroom = self.cut.headroom(grid, z) if self.cut else lambda _: None

        def scattered(values: Values) -> Light:
            light, width = mean(values), LN10 * value_of(self.scatter, values)
            width = np.where(width > 0, width, np.nan)
            shared = light.shared if self.line else width
            return replace(light, shared=shared, headroom=headroom(values), dust_width=width)

        return scattered

    def _mean_light(self, grid: MassGrid, z: Array) -> Callable[[Values], Light]:
        mass, log10_mass = grid.mass[:, None], grid.log10_mass[:, None]
        if self.line and self.cosmology:
            return self.line.in_haloes(self.cosmology, mass, z)
        if relation := self.relation:
            return lambda values: Light(relation(values, mass, z))
        if self.rates and self.cosmology:
            family_at = self.rates.in_haloes(self.cosmology, mass, z)

            def infrared(values: Values) -> Light:
                family = family_at(values)
                return Light(StarFormationLaw.LIR_per_SFR * family.central, slope=1.0, family=family)

            return infrared
        scaled_mass = mass / np.sqrt(2 * np.pi)

        def lognormal(values: Values) -> Light:
            width = np.where(values[self.sigma_M] > 0, values[self.sigma_M], np.nan)
            exponent = (log10_mass - values[self.log10_M_eff]) ** 2 * (-0.5 / width**2)
            return Light(scaled_mass / width * exponentiated(exponent))

        return lognormal

    def loads(self, grid: MassGrid, z: Array) -> Loads:
        """The mean light of the central and of the satellites in each halo."""
        light = self.light(grid, z)

        def evaluate(values: Values) -> list[Array]:
            found = light(values)
            central = joint_moment([found], values)
            if not self.has_satellites:
                return [central, np.zeros((grid.mass.size, 1))]
            if found.family:
                return [central, satellite_moment([found], values, subhalo_count(grid))]
            return [central, grid.subhaloes @ (grid.weights(value_of(self.lower_limit, values)) * central)]

        return evaluate


@dataclass(frozen=True)
class Pressure:
    """The generalised NFW electron pressure of Arnaud et al. 2010, with Planck 2013's numbers.

    P0, gamma, alpha, beta: the profile is `P0` / [y^`gamma` (1 + y^`alpha`)^((`beta` - `gamma`) / `alpha`)].
    c500: the concentration, which gives y = `c500` r / R500.
    x_out [R500]: the radius at which the profile ends.
    alpha_P: the pressure grows as M^(2/3 + `alpha_P`).
    P0_hexp: `P0` is multiplied by (h / 0.7) to this power.
    log10_M_min [log10 Msun]: the lightest halo with gas, as M500c.
    mass_bias: the hydrostatic mass over the true one, which papers call 1 - b. It can be a parameter's name.
    """

    mass_bias: Setting = 0.8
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

    __repr__ = short_repr

    def __post_init__(self) -> None:
        for name in ("mass_bias", "P0", "c500", "alpha"):
            if (value := getattr(self, name)) not in self.parameters and not value > 0:
                raise InputError(f"{name} must be positive, not {value:g}")
        if not (self.gamma < 2 and 0.1 <= self.x_out <= 20):
            raise InputError("gamma must be below 2, and x_out between 0.1 and 20")

    @property
    def parameters(self) -> tuple[str, ...]:
        """That of the mass bias, if it names one."""
        return names_in(self.mass_bias)

    @property
    def lower_limit(self) -> float:
        """log10 of the lightest halo's mass, in Msun."""
        return self.log10_M_min

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        """The haloes' density at `z`, over the mean density of matter in `cosmology`."""
        return haloes.overdensity_of(cosmology, "500c", z)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        """The Fourier transform of the physical pressure over comoving space, in Mpc^3 eV/cm^3.

        It is for `cosmology`, at `k` (1/Mpc), `mass` (Msun) and `z`. A mass bias that is a parameter is
        interpolated between a few shapes.
        """
        biases = np.exp(_LN_MASS_BIAS_NODES) if isinstance(self.mass_bias, str) else [self.mass_bias]
        return [self._shape(cosmology, k, bias * mass, z) for bias in biases]

    def _shape(self, cosmology: Cosmology, k: Array, biased: Array, z: Array) -> Array:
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
        return 4 * np.pi * radius**3 * pressure * shape

    def loads(self, grid: MassGrid, z: Array) -> Loads:
        """The weight of each shape, which is the same in each halo of the mass `grid` and at any `z`."""
        if not isinstance(name := self.mass_bias, str):
            return lambda _: [np.ones((1, 1))]

        def evaluate(values: Values) -> list[Array]:
            # Only the profile's extent is interpolated, since its total goes as a power of the bias.
            ln_bias = np.log(values[name])
            total = np.exp((5 / 3 + self.alpha_P) * (ln_bias - _LN_MASS_BIAS_NODES[:, None]))
            return list((total * lagrange_basis(_LN_MASS_BIAS_NODES, ln_bias))[:, None])

        return evaluate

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
