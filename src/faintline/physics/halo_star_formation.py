"""Star formation in a halo or subhalo. Masses are M200m in Msun, and rates are in Msun/yr."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import ClassVar, TypeAlias

import numpy as np
from scipy.interpolate import RegularGridInterpolator, make_smoothing_spline
from scipy.special import erfc, log_ndtr, ndtr

from faintline.core.arrays import Array, Indices
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre
from faintline.physics.accretion import Accretion
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.star_formation import StarFormationLaw
from faintline.physics.stellar_masses import LOG10_M, StellarMasses, match_haloes

# Rows: z, the amplitude, the slope at low mass, and then each break's mass and change of slope.
_SILVA = np.array(
    [
        [0, 2.75, 3, 4, 5, 6, 7, 8.25, 10, 12],
        [7.99834e-10, 1.71396e-8, 3.3e-8, 1.7e-7, 9e-7, 3.6e-6, 6.6e-6, 1e-5, 3.7e-5, 5e-5],
        [2.7, 2.7, 2.7, 2.6, 2.4, 2.25, 2.25, 2.25, 2.1, 2.1],
        [8e11, 8e11, 4e11, 3e11, 3e11, 2e11, 1.6e11, 1.7e11, 1.7e11, 1.5e11],
        [-4, -4, -3.4, -3.1, -2.3, -2.3, -2.3, -2.4, -2.2, -2.2],
    ]
)
_FONSECA = np.array(
    [
        [0, 1, 2, 3, 4, 5],
        [3e-10, 1.7e-9, 4e-9, 1.1e-8, 6.6e-8, 7e-7],
        [3.15, 2.9, 3.1, 3.1, 2.9, 2.5],
        [6e10, 9e10, 7e10, 5e10, 5e10, 6e10],
        [-1.7, -1.4, -2, -2.1, -2, -1.6],
        [1e12, 2e12, 2e12, 3e12, 2e12, 2e12],
        [-1.7, -2.1, -1.5, -1.5, -1, -1],
    ]
)
_LOG10_FAINTEST_RATE = -7.0
_EDGE_DEX = 0.05  # the spacing of Behroozi's table
_SMOOTHING = _EDGE_DEX**3  # of a spline, which then averages over about one such spacing
_LEAST_SCATTER = 0.05  # dex


def _broken_power_law(table: Array, mass: Array, z: Array) -> Array:
    redshifts, amplitude, slope, *breaks = table
    rate = np.exp(np.interp(z, redshifts, np.log(amplitude))) * (mass / 1e8) ** np.interp(z, redshifts, slope)
    for knee, change in zip(breaks[::2], breaks[1::2], strict=True):
        bend = 1 + mass / np.exp(np.interp(z, redshifts, np.log(knee)))
        rate = rate * bend ** np.interp(z, redshifts, change)
    return rate


def silva15(mass: Array, z: Array) -> Array:
    """Silva et al. 2015. It stays as it is beyond z = 12."""
    return _broken_power_law(_SILVA, mass, z)


def fonseca17(mass: Array, z: Array) -> Array:
    """Fonseca et al. 2017. It stays as it is beyond z = 5."""
    return _broken_power_law(_FONSECA, mass, z)


def behroozi19(mass: Array, z: Array) -> Array:
    """The UniverseMachine's fit (Behroozi et al. 2019), times its share of star-forming galaxies."""
    u, ln_a, scaled = z / (1 + z), np.log1p(z), 0.378 * (1 + z)
    log10_v = np.log10(200 * np.cbrt(mass * (scaled**0.142 + scaled**1.79) / 1.64e12))
    x = log10_v - (2.151 - 1.658 * u + 1.680 * ln_a - 0.233 * z)
    alpha = -5.598 - 20.731 * u + 13.455 * ln_a - 1.321 * z
    beta = -1.911 + 0.395 * u + 0.747 * z
    bump = 10 ** (-1.699 + 4.206 * u - 0.809 * z) * np.exp(-((x / 0.055) ** 2) / 2)
    shape = 1 / (10 ** (alpha * x) + 10 ** (beta * x)) + bump
    width = np.maximum(0.227 + 0.037 * u - 0.107 * ln_a, 0.01)
    forming = erfc((log10_v - (2.248 - 0.018 * u + 0.124 * z)) / (np.sqrt(2) * width)) / 2
    return 10 ** (0.109 - 3.441 * u + 5.079 * ln_a - 0.781 * z) * shape * forming


@dataclass(frozen=True, eq=False)
class RateTable:
    """`log10_SFR` on a grid of `z` and `log10_M`, smooth in mass and linear in z.

    NaN marks the heaviest haloes at each z, which have no value and so give no light.
    """

    z: Array
    log10_M: Array
    log10_SFR: Array

    __repr__ = short_repr

    def __call__(self, mass: Array, z: Array) -> Array:
        """The rate, which stays as it is beyond the heaviest halo that has one."""
        return np.nan_to_num(10 ** self._interpolate((z, np.log10(mass))))

    def presence(self, mass: Array, z: Array) -> Array:
        """1 where there are values and 0 beyond. A sharp edge would keep a mass integral from converging."""
        edge = np.interp(z, self.z, self.log10_M[self._last])
        return ndtr((edge - np.log10(mass)) / _EDGE_DEX)

    @cached_property
    def _last(self) -> Indices:
        return np.isfinite(self.log10_SFR).sum(axis=1) - 1

    @cached_property
    def _interpolate(self) -> RegularGridInterpolator:
        # The table is noisy from one mass to the next, by about 1%, which no grid could follow.
        fine = np.linspace(self.log10_M[0], self.log10_M[-1], 5 * self.log10_M.size)
        rows = [
            make_smoothing_spline(self.log10_M[: last + 1], row[: last + 1], lam=_SMOOTHING)(
                np.minimum(fine, self.log10_M[last])
            )
            for row, last in zip(self.log10_SFR, self._last, strict=True)
        ]
        return RegularGridInterpolator((self.z, fine), np.array(rows), bounds_error=False)


@dataclass(frozen=True)
class GalaxyRates:
    """The mock skies' rates: stellar `masses` matched to haloes and subhaloes, forming stars by `law`."""

    masses: StellarMasses = field(default_factory=StellarMasses)
    law: StarFormationLaw = field(default_factory=StarFormationLaw)

    z_max: ClassVar[float] = 15.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if min(self.masses.scatter, self.law.scatter) < _LEAST_SCATTER:
            raise InputError(f"the scatters of stellar mass and of rate must be {_LEAST_SCATTER} dex or more")

    @cached_property
    def _rule(self) -> tuple[Array, Array]:
        top = np.log10(self.law.SFR_max)
        panels = int(0.6 * (top - _LOG10_FAINTEST_RATE) / self.law.scatter)
        return gauss_legendre(np.linspace(_LOG10_FAINTEST_RATE, top, panels + 1), 4)

    @property
    def log10_rates(self) -> Array:
        """The nodes of the distribution that `chances` gives."""
        return self._rule[0]

    @property
    def rate_widths(self) -> Array:
        """The dex that each of `log10_rates` stands for."""
        return self._rule[1]

    def chances(self, cosmology: Cosmology, mass: Array, z: float) -> Array:
        """(mass, rate): the chance of each of `log10_rates`. What is missing from 1 is dark."""
        matching = match_haloes(cosmology, self.masses, z)
        cells, rates = _rates_of_stellar_masses(self, cosmology, z)
        log10_mass = np.log10(mass)
        median = np.interp(log10_mass, matching.log10_M_halo, matching.median, left=-np.inf)
        return np.diff(ndtr((cells - median[:, None]) / matching.scatter)) @ rates


@lru_cache(maxsize=256)
def _rates_of_stellar_masses(model: GalaxyRates, cosmology: Cosmology, z: float) -> tuple[Array, Array]:
    """The edges of cells of scattered stellar mass, and the chance of each rate in each cell."""
    law, corrected = model.law, match_haloes(cosmology, model.masses, z).corrected
    edges = np.linspace(np.interp(model.masses.log10_M_min, corrected, LOG10_M), 13.5, 200)
    log10_M = np.interp((edges[1:] + edges[:-1]) / 2, LOG10_M, corrected)[:, None]
    log10_rates, widths = model._rule
    at = np.array(z)
    burst = law.starburst_probability(at)
    density = np.zeros((log10_M.size, widths.size))
    for share, boost in ((1 - burst, law.main_sequence_boost), (burst, law.starburst_boost)):
        centre = law.main_sequence(at, log10_M) + np.log10(boost)
        below_ceiling = log_ndtr((np.log10(law.SFR_max) - centre) / law.scatter)
        density += share * np.exp(-(((log10_rates - centre) / law.scatter) ** 2) / 2 - below_ceiling)
    forming = law.star_forming_fraction(at, log10_M)
    return edges, forming * density * widths / (np.sqrt(2 * np.pi) * law.scatter)


HaloRates: TypeAlias = Callable[[Array, Array], Array] | GalaxyRates | Accretion
"""The mean rate at each mass and z, a whole distribution, or a model with parameters of its own."""

STAR_FORMATION: dict[str, HaloRates | None] = {
    "silva15": silva15,
    "fonseca17": fonseca17,
    "behroozi13": None,  # a table, which a caller must read
    "behroozi19": behroozi19,
    "maniyar21": Accretion(),
    "sides": GalaxyRates(),
}


def highest_redshift(rates: HaloRates) -> float:
    """Where a model of star formation ends."""
    if isinstance(rates, RateTable):
        return float(rates.z[-1])
    return rates.z_max if isinstance(rates, GalaxyRates) else Z_MAX
