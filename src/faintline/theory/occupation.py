"""A galaxy sample as a halo occupation, in the form that pyccl's `HaloProfileHOD` documents."""

from dataclasses import dataclass, fields
from typing import ClassVar

import numpy as np
from scipy.special import erfc

from faintline.core.arrays import Array, Values
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.theory.engine.grids import MassGrid
from faintline.theory.engine.terms import Loads, Setting, names_in, value_of


@dataclass(frozen=True)
class Occupation:
    """N_c (f_c + N_s u) galaxies in a halo of mass M (M200m, in Msun), with

        N_c = (1 + erf[ln(M / M_min) / sigma_lnM]) / 2,    N_s = ((M - M0) / M1)^alpha above M0.

    The settings are `log10_M_min`, `sigma_lnM`, `log10_M0`, `log10_M1`, `alpha` and `f_c`. Each is a number
    or a parameter's name. At scale factor a, each gains (a - `a_pivot`) times its tilt: `log10_M_min_tilt`,
    `sigma_lnM_tilt`, `log10_M0_tilt`, `log10_M1_tilt`, `alpha_tilt` or `f_c_tilt`.

    Satellites follow an NFW profile u whose scale radius is `beta_g` times the halo's, out to `beta_max`
    R200m. Without `needs_central`, their number is N_s alone.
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

    has_centrals: ClassVar[bool] = True
    lower_limit: ClassVar[float] = 8.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        for name in ("sigma_lnM", "beta_g", "beta_max"):
            if not isinstance(value := getattr(self, name), str) and not value > 0:
                raise InputError(f"{name} must be positive, not {value:g}")

    @property
    def parameters(self) -> tuple[str, ...]:
        """Those that its settings name."""
        return names_in(*(getattr(self, entry.name) for entry in fields(self)))

    def overdensity(self, cosmology: Cosmology, z: Array) -> Array:
        """The haloes' density at `z`, over the mean density of matter in `cosmology`."""
        return np.full_like(z, 200.0)

    def shapes(self, cosmology: Cosmology, k: Array, mass: Array, z: Array) -> list[Array]:
        """Both parts' transforms in `cosmology`, at `k` (1/Mpc), `mass` (Msun) and `z`."""
        stretch = {"core": self.beta_g, "edge": self.beta_max}
        return [np.ones(1), haloes.nfw_transform(cosmology, k, mass, z, ringing=False, **stretch)]

    def loads(self, grid: MassGrid, z: Array) -> Loads:
        """The observed centrals and the satellites in each halo of the mass `grid`, at `z`."""

        def evaluate(values: Values) -> list[Array]:
            centrals = self.centrals(grid, z, values)
            excess = np.maximum(grid.mass[:, None] - 10 ** self._at("log10_M0", z, values), 0)
            scaled = excess / 10 ** self._at("log10_M1", z, values)
            satellites = np.where(excess > 0, scaled ** self._at("alpha", z, values), 0)
            return [
                centrals * self._at("f_c", z, values),
                centrals * satellites if self.needs_central else satellites,
            ]

        return evaluate

    def centrals(self, grid: MassGrid, z: Array, values: Values) -> Array:
        """N_c on the mass `grid`, at `z` and the parameters' `values`, kept positive so as to divide."""
        width = self._at("sigma_lnM", z, values)
        below = np.log(10) * (self._at("log10_M_min", z, values) - grid.log10_mass[:, None])
        return np.maximum(erfc(below / np.where(width > 0, width, np.nan)) / 2, 1e-100)

    def _at(self, name: str, z: Array, values: Values) -> Array:
        value, tilt = value_of(getattr(self, name), values), getattr(self, f"{name}_tilt")
        return value + value_of(tilt, values) * (1 / (1 + z) - self.a_pivot) if tilt else value
