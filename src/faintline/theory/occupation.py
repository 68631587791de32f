"""A galaxy sample as a halo occupation, in the form that pyccl's `HaloProfileHOD` documents."""

import copy
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import ClassVar, Literal, Self, get_args

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.core.exponential import erfc, exponentiated
from faintline.core.ranges import FRACTION, require_ranges
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.theory.engine.grids import MassGrid
from faintline.theory.engine.terms import Loads, Setting, names_in, value_of

MassUnit = Literal["Msun", "Msun/h"]


@dataclass(frozen=True)
class Occupation:
    """N_c (f_c + N_s u) galaxies in a halo of mass M, with

        N_c = (1 + erf[ln(M / M_min) / sigma_lnM]) / 2,    N_s = ((M - M0) / M1)^alpha above M0.

    Satellites follow an NFW profile u. The first six keys and their tilts can be the names of parameters.

    log10_M_min [log10 `mass_unit`]: the mass at which half of the haloes have a central galaxy.
    sigma_lnM: the width of that step, in ln M.
    sigma_log10M [dex]: the width in log10 M, in place of `sigma_lnM`.
    log10_M0, log10_M1 [log10 `mass_unit`]: the mass at which satellites begin, and the further mass that
        holds one.
    alpha: the power of mass with which satellites grow in number.
    f_c: the share of central galaxies that the sample has.
    log10_M_min_tilt, sigma_lnM_tilt, log10_M0_tilt, log10_M1_tilt, alpha_tilt, f_c_tilt: at the scale factor
        a, each key above gains (a - `a_pivot`) times its tilt.
    a_pivot: the scale factor at which the tilts vanish.
    beta_g, beta_max: factors on the scale radius and on the outer radius of the satellites' NFW profile.
    needs_central: whether only haloes with a central galaxy have satellites.
    mass_definition: the definition of a halo's mass and outer radius. "vir" is that of Bryan & Norman 1998.
    mass_unit: the unit of all three masses.
    """

    log10_M_min: Setting = 12.0
    sigma_lnM: Setting = 0.4
    log10_M0: Setting = 7.0
    log10_M1: Setting = 13.3
    alpha: Setting = 1.0
    f_c: Setting = 1.0
    log10_M_min_tilt: Setting = 0.0
    sigma_lnM_tilt: Setting = 0.0
    log10_M0_tilt: Setting = 0.0
    log10_M1_tilt: Setting = 0.0
    alpha_tilt: Setting = 0.0
    f_c_tilt: Setting = 0.0
    a_pivot: float = 1.0
    beta_g: float = 1.0
    beta_max: float = 1.0
    needs_central: bool = True
    sigma_log10M: Setting | None = field(default=None, kw_only=True)
    mass_definition: haloes.MassDefinition = field(default="200m", kw_only=True)
    mass_unit: MassUnit = field(default="Msun", kw_only=True)

    has_centrals: ClassVar[bool] = True
    lower_limit: ClassVar[float] = 8.0
    _cosmology: ClassVar[Cosmology | None] = None  # a sky gives its own to a copy

    __repr__ = short_repr

    def __post_init__(self) -> None:
        for name in ("sigma_lnM", "sigma_log10M", "beta_g", "beta_max"):
            if not isinstance(value := getattr(self, name), str | None) and not value > 0:
                raise InputError(f"{name} must be positive, not {value:g}")
        if not isinstance(self.f_c, str):
            require_ranges(self, f_c=FRACTION)
        if self.sigma_log10M is not None and self.sigma_lnM != Occupation.sigma_lnM:
            raise InputError("sigma_lnM and sigma_log10M are one width; give one")
        for name, kind in (("mass_definition", haloes.MassDefinition), ("mass_unit", MassUnit)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"unknown {name} '{value}'; {suggest(str(value), get_args(kind))}")
        for name in ("log10_M_min", "log10_M0", "log10_M1"):
            if not isinstance(value := getattr(self, name), str) and value > 30:
                raise InputError(f"{name} is the logarithm of a mass, and cannot be {value:g}")

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those that its settings name."""
        settings = (entry.name for entry in fields(self) if not entry.name.startswith("mass_"))
        return names_in(*(getattr(self, name) for name in settings))

    def in_cosmology(self, cosmology: Cosmology) -> Self:
        """The same occupation, with the `cosmology` that converts its masses. A `Sky` asks for this."""
        bound = copy.copy(self)
        object.__setattr__(bound, "_cosmology", cosmology)
        return bound

    @property
    def converts_masses(self) -> bool:
        """Whether they are other than M200m in Msun."""
        return (self.mass_definition, self.mass_unit) != ("200m", "Msun")

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        """The haloes' density at `z`, over the mean density of matter in `cosmology`."""
        return np.full_like(z, 200.0)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        """Both parts' transforms in `cosmology`, at `k` (1/Mpc), `mass` (Msun) and `z`."""
        edge: Array | float = self.beta_max
        if self.mass_definition != "200m":
            overdensity = haloes.overdensity_of(cosmology, self.mass_definition, z)
            edge = edge * np.cbrt(
                haloes.convert_mass(cosmology, mass, z, overdensity) / mass * 200 / overdensity
            )
        satellites = haloes.nfw_transform(cosmology, k, mass, z, ringing=False, core=self.beta_g, edge=edge)
        return [np.ones(1), satellites]

    def loads(self, grid: MassGrid, z: Array) -> Loads:
        """The observed centrals and the satellites in each halo of the mass `grid`, at `z`."""
        mass = self._own_mass(grid, z)

        def evaluate(values: Values) -> list[Array]:
            centrals = self.centrals(grid, z, values)
            excess = np.maximum(mass - 10 ** self._at("log10_M0", z, values), 0)
            ln_scaled = np.log(np.where(excess > 0, excess, 1)) - np.log(10) * self._at("log10_M1", z, values)
            satellites = exponentiated(ln_scaled * self._at("alpha", z, values))
            if not excess.all():
                satellites = np.where(excess > 0, satellites, 0)
            return [
                centrals * self._at("f_c", z, values),
                centrals * satellites if self.needs_central else satellites,
            ]

        return evaluate

    def centrals(self, grid: MassGrid, z: Array, values: Values) -> Array:
        """N_c on the mass `grid`, at `z` and the parameters' `values`, kept positive so as to divide."""
        width = self._at("sigma_lnM", z, values)
        below = np.log(10) * self._at("log10_M_min", z, values) - np.log(self._own_mass(grid, z))
        return np.maximum(erfc(below / np.where(width > 0, width, np.nan)) / 2, 1e-100)

    def centrals_behind(self, loads: list[Array], grid: MassGrid, z: Array, values: Values) -> Array:
        """`centrals` at the same `grid`, `z` and `values`, taken from the `loads` if any are observed."""
        observed = self._at("f_c", z, values)
        return loads[0] / observed if (abs(observed) > 1e-100).all() else self.centrals(grid, z, values)

    def _own_mass(self, grid: MassGrid, z: Array) -> Array:
        """The `grid`'s masses in its own definition and unit, shaped (mass, 1) or (z, mass, 1)."""
        if not self.converts_masses:
            return grid.mass[:, None]
        if (cosmology := self._cosmology) is None:
            raise InputError("this occupation converts its masses, and so must be that of a field in a Sky")
        mass = _converted(cosmology, self.mass_definition, grid, tuple(z.flat))
        return mass * cosmology.h if self.mass_unit == "Msun/h" else mass

    def _at(self, name: str, z: Array, values: Values) -> Array:
        value, tilt = value_of(getattr(self, name), values), getattr(self, f"{name}_tilt")
        if name == "sigma_lnM" and self.sigma_log10M is not None:
            value = np.log(10) * value_of(self.sigma_log10M, values)
        return value + value_of(tilt, values) * (1 / (1 + z) - self.a_pivot) if tilt else value


@lru_cache(maxsize=64)
def _converted(
    cosmology: Cosmology, definition: haloes.MassDefinition, grid: MassGrid, redshifts: tuple[float, ...]
) -> Array:
    if definition == "200m":
        return grid.mass[:, None]
    z = np.reshape(redshifts, (-1, 1, 1))
    overdensity = haloes.overdensity_of(cosmology, definition, z)
    return haloes.convert_mass(cosmology, grid.mass[:, None], z, overdensity)
