"""How emission is spread over halo mass and within haloes, and the mass integrals that follow.

A profile is a sum of parts. Each part is a shape in (k, mass, z) that no parameter changes, times a load on
each mass that parameters do. So a mass integral is a matrix product, however many halo parameters are free.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import ClassVar, TypeAlias

import numpy as np

from faintline.core import haloes
from faintline.core.arrays import Array, Values
from faintline.core.cosmology import Cosmology
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre
from faintline.core.units import RHO_CRITICAL_H2
from faintline.theory.grids import Grids, MassGrid
from faintline.theory.terms import Evaluator, Setting, value_of

Loads: TypeAlias = Callable[[Values], list[Array]]


@dataclass(frozen=True)
class GalaxyProfile:
    """Central and satellite galaxies whose light per unit mass is lognormal in (sub)halo mass, M200m.

    The attributes name the parameters that give the peak, its width in dex and the lowest mass.
    """

    log10_M_eff: str = "log10_M_eff"
    sigma_M: str = "sigma_M"
    log10_M_min: str = "log10_M_min"

    has_centrals: ClassVar[bool] = True

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.log10_M_eff, self.sigma_M, self.log10_M_min

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        return np.full_like(z, 200.0)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        return [np.ones(1), haloes.nfw_transform(cosmology, k, mass, z)]

    def loads(self, grid: MassGrid) -> Loads:
        """The light of the central and of the satellites in each halo, in Msun, shaped (mass, point)."""
        subhaloes = haloes.subhalo_function(grid.mass / grid.mass[:, None])
        log10_mass, scaled_mass = grid.log10_mass[:, None], grid.mass[:, None] / np.sqrt(2 * np.pi)

        def evaluate(values: Values) -> list[Array]:
            width = np.where(values[self.sigma_M] > 0, values[self.sigma_M], np.nan)
            central = (
                scaled_mass / width * np.exp((log10_mass - values[self.log10_M_eff]) ** 2 * (-0.5 / width**2))
            )
            return [central, subhaloes @ (grid.weights(values[self.log10_M_min]) * central)]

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

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        return 500 / cosmology.matter_fraction(z)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        """The Fourier transform of the physical pressure over comoving space, in Mpc^3 eV/cm^3."""
        biased, h70 = self.mass_bias * mass, cosmology.h / 0.7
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

    def loads(self, grid: MassGrid) -> Loads:
        return lambda _: [np.ones((grid.mass.size, 1))]

    @cached_property
    def _transform(self) -> tuple[Array, Array]:
        q = 0.5 * np.sinh(np.linspace(0, np.arcsinh(200), 400))
        x, step = gauss_legendre(self.x_out * np.linspace(0, 1, int(24 * self.x_out) + 24) ** 2, 5)
        scaled = self.c500 * x
        profile = scaled**-self.gamma * (1 + scaled**self.alpha) ** ((self.gamma - self.beta) / self.alpha)
        return q, np.sinc(np.outer(q, x / np.pi)) @ (step * x**2 * profile)


Profile: TypeAlias = GalaxyProfile | Pressure


def _mass_grid(grids: Grids, *limits: Setting) -> MassGrid:
    """A grid that starts at the lowest mass that any of the limits can take."""
    lowest, top = haloes.LOG10_MASS_RANGE
    ranges = [grids.ranges[limit] if isinstance(limit, str) else (limit, limit) for limit in limits]
    for limit, (low, high) in zip(limits, ranges, strict=True):
        if not lowest <= low <= high <= top - 1:
            name = limit if isinstance(limit, str) else "the pressure's log10_M_min"
            raise InputError(f"{name} must stay between {lowest:g} and {top - 1:g}")
    return MassGrid(min(low for low, _ in ranges), grids.mass)


def _per_redshift(function: Callable[[Array], Array], z: Array) -> Array:
    """A function of a column of redshifts, evaluated once for each different one."""
    unique, index = np.unique(z[:, 0], return_inverse=True)
    return function(unique[:, None])[index]


@dataclass(frozen=True)
class HaloMean:
    """A profile's transform summed over haloes in each Mpc^3, weighted by their bias if `biased`.

    The coordinates are z and k, in 1/Mpc.
    """

    cosmology: Cosmology
    profile: Profile
    biased: bool

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.profile.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        cosmology, profile = self.cosmology, self.profile
        grid = _mass_grid(grids, profile.log10_M_min)
        z, k = nodes.T[..., None]

        def abundance(z: Array) -> Array:
            arguments = cosmology, grid.mass, z, profile.overdensity(cosmology, z)
            return haloes.mass_function(*arguments) * (haloes.halo_bias(*arguments) if self.biased else 1)

        density = _per_redshift(abundance, z)
        matrix = np.hstack([density * shape for shape in profile.shapes(cosmology, k, grid.mass, z)])
        loads = profile.loads(grid)

        def evaluate(values: Values) -> Array:
            weights = grid.weights(value_of(profile.log10_M_min, values))
            return matrix @ np.concatenate([weights * load for load in loads(values)])

        return evaluate


@dataclass(frozen=True)
class OneHalo:
    """The product of two profiles' transforms, summed over haloes in each Mpc^3, at (z, k).

    A central galaxy paired with itself is shot noise, and is left out.
    """

    cosmology: Cosmology
    first: Profile
    second: Profile

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.first.parameters + self.second.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        cosmology = self.cosmology
        # The galaxies' mass definition leads, if there are any.
        host, guest = sorted((self.first, self.second), key=lambda profile: not profile.has_centrals)
        alike = type(host) is type(guest)
        limits = [host.log10_M_min, guest.log10_M_min] if alike else [host.log10_M_min]
        grid = _mass_grid(grids, *limits)
        z, k = nodes.T[..., None]
        density = _per_redshift(
            lambda z: haloes.mass_function(cosmology, grid.mass, z, host.overdensity(cosmology, z)), z
        )
        host_shapes = host.shapes(cosmology, k, grid.mass, z)
        guest_shapes = host_shapes
        if isinstance(guest, Pressure) and not alike:
            guest_shapes = _shapes_in_galaxy_haloes(guest, cosmology, k, grid, z)
        pairs = list(product(range(len(host_shapes)), range(len(guest_shapes))))[int(guest.has_centrals) :]
        # Within one profile, central x satellite and satellite x central are the same term.
        counts = Counter(tuple(sorted(pair)) if guest == host else pair for pair in pairs)
        matrix = np.hstack([n * density * host_shapes[i] * guest_shapes[j] for (i, j), n in counts.items()])
        host_loads, guest_loads = host.loads(grid), guest.loads(grid)

        def evaluate(values: Values) -> Array:
            weights = grid.weights(np.maximum(value_of(limits[0], values), value_of(limits[-1], values)))
            a = host_loads(values)
            b = a if guest == host else guest_loads(values)
            return matrix @ np.concatenate(np.broadcast_arrays(*(weights * a[i] * b[j] for i, j in counts)))

        return evaluate


def _shapes_in_galaxy_haloes(
    gas: Pressure, cosmology: Cosmology, k: Array, grid: MassGrid, z: Array
) -> list[Array]:
    """The gas's shapes against M200m, converting masses through the NFW profile."""
    mass = _per_redshift(
        lambda z: haloes.convert_mass(cosmology, grid.mass, z, gas.overdensity(cosmology, z)), z
    )
    limit = np.array([np.interp(gas.log10_M_min, row, grid.log10_mass, left=0) for row in np.log10(mass)])
    above_limit = (grid.weights(limit) / grid.weights(np.array([grid.log10_floor]))).T
    return [above_limit * shape for shape in gas.shapes(cosmology, k, mass, z)]
