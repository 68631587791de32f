"""Line luminosities (Bethermin et al. 2022). Fluxes are in Jy km/s, L in Lsun and L' in K km/s pc^2."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.polynomial.polynomial import polyval

from faintline.core.arrays import Array, Flags, Values
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.ranges import EXPONENT, SCATTER, require_ranges
from faintline.core.settings import Setting
from faintline.physics.cosmology import Z_MAX
from faintline.physics.line_models import LineModel
from faintline.physics.lines import CO_CLUMP, CO_DIFFUSE

_SLOPE = (0.0, 3.0)
# log10 of SIDES's star-formation-rate density over that of its "high SFRD" variant, at z > 4.
_SFRD_SHORTFALL = (19.7889313, -13.1490389, 3.21803207, -0.344720436, 0.0132063242)


def luminosity_per_flux(rest_GHz: float, z: Array, distance: Array) -> Array:
    """L / I of a line, with the luminosity distance in Mpc."""
    return 1.04e-3 * rest_GHz * distance**2 / (1 + z)


def brightness_per_flux(rest_GHz: float, z: Array, distance: Array) -> Array:
    """L' / I of a line."""
    return 3.25e7 / rest_GHz**2 * distance**2 / (1 + z)


@dataclass(frozen=True)
class CO:
    """The luminosity of CO(1-0), and ladders of flux ratios for J = 1 to 8.

    log10_norm, slope: L'(1-0) = 10^`log10_norm` L_IR^`slope`, with L' in K km/s pc^2 and L_IR in Lsun.
    starburst_offset, scatter [dex]: the offset of a starburst's L', and the scatter of every galaxy's.
    log10_R52, R52_slope: the main sequence mixes the diffuse and clump ladders so that I_5 / I_2 =
        10^`log10_R52` U^`R52_slope`.
    diffuse_ladder, clump_ladder, starburst_ladder: the flux ratios I_J / I_1, for J = 1 to 8.
    """

    log10_norm: float = 0.54
    slope: float = 0.81
    starburst_offset: float = -0.46
    scatter: float = 0.2
    log10_R52: float = -0.38
    R52_slope: float = 0.6
    diffuse_ladder: tuple[float, ...] = CO_DIFFUSE
    clump_ladder: tuple[float, ...] = CO_CLUMP
    starburst_ladder: tuple[float, ...] = (1.0, 3.6, 5.4, 5.12, 8.75, 10.8, 10.78, 10.78)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        ladders = dict.fromkeys(("diffuse_ladder", "clump_ladder", "starburst_ladder"), (0.0, 1e3))
        exponents = dict.fromkeys(("log10_norm", "starburst_offset", "log10_R52", "R52_slope"), EXPONENT)
        require_ranges(self, slope=_SLOPE, scatter=SCATTER, **exponents, **ladders)
        for name in ladders:
            if len(ladder := getattr(self, name)) != 8 or ladder[0] != 1:
                raise InputError(f"{name} must hold I_J / I_1 for J = 1 to 8, so it starts with 1")
        if self.clump_ladder[4] * self.diffuse_ladder[1] <= self.diffuse_ladder[4] * self.clump_ladder[1]:
            raise InputError("clump_ladder must have a higher I_5 / I_2 than diffuse_ladder")

    def median_brightness(self, infrared: Array, starburst: Flags) -> Array:
        """L' of CO(1-0) in K km/s pc^2, from L_IR (`infrared`, Lsun) and whether each is a `starburst`."""
        return (
            10**self.log10_norm * np.where(starburst, 10**self.starburst_offset, 1.0) * infrared**self.slope
        )

    def clump_fraction(self, U: Array) -> Array:
        """The share of CO(1-0) that clumps emit, in a mean radiation field `U` times the Milky Way's."""
        d2, d5 = self.diffuse_ladder[1], self.diffuse_ladder[4]
        c2, c5 = self.clump_ladder[1], self.clump_ladder[4]
        ratio = 10**self.log10_R52 * U**self.R52_slope
        diffuse_excess, clump_excess = np.maximum(ratio * d2 - d5, 0), np.maximum(c5 - ratio * c2, 0)
        return diffuse_excess / (diffuse_excess + clump_excess)

    def ladder(self, U: Array, starburst: Flags) -> Array:
        """I_J / I_1, with a row for each J, from each galaxy's `U` and whether it is a `starburst`."""
        diffuse, clump = np.array(self.diffuse_ladder)[:, None], np.array(self.clump_ladder)[:, None]
        ratios = diffuse + (clump - diffuse) * self.clump_fraction(U)
        ratios[:, starburst] = np.array(self.starburst_ladder)[:, None]
        return ratios


@dataclass(frozen=True)
class CI:
    """The two [CI] lines, which follow the CO ladder.

    log10_norm, slope: L(1-0) / L_IR = 10^`log10_norm` (L_CO43 / L_IR)^`slope`.
    log10_ratio, ratio_slope: L(2-1) / L(1-0) = 10^`log10_ratio` (L_CO76 / L_CO43)^`ratio_slope`.
    scatter, ratio_scatter [dex]: the scatters of those two relations.
    """

    log10_norm: float = 0.14
    slope: float = 1.07
    scatter: float = 0.2
    log10_ratio: float = 0.17
    ratio_slope: float = 0.63
    ratio_scatter: float = 0.19

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_ranges(self, log10_norm=EXPONENT, slope=_SLOPE, scatter=SCATTER)
        require_ranges(self, log10_ratio=EXPONENT, ratio_slope=_SLOPE, ratio_scatter=SCATTER)

    def median_lower(self, infrared: Array, co43: Array) -> Array:
        """L of [CI](1-0) from L_IR (`infrared`) and CO(4-3)'s, all in Lsun. It is lensed if `co43` is."""
        return 10**self.log10_norm * infrared * _ratio(co43, infrared) ** self.slope

    def median_upper(self, lower: Array, co43: Array, co76: Array) -> Array:
        """L of [CI](2-1) from those of [CI](1-0) (`lower`), `co43` and `co76`, all in Lsun."""
        return 10**self.log10_ratio * lower * _ratio(co76, co43) ** self.ratio_slope


def _ratio(top: Array, bottom: Array) -> Array:
    """A ratio of luminosities that is 0 for galaxies that emit nothing."""
    return top / np.where(bottom > 0, bottom, np.inf)


@dataclass(frozen=True)
class CII:
    """[CII] by De Looze et al. 2014 (DL14) and by Lagache et al. 2018 (L18).

    model: the relation whose line is in the cubes.
    dl14_log10_norm, dl14_slope: log10 L = norm + slope log10 SFR, with L in Lsun and SFR in Msun/yr.
    l18_log10_norm, l18_slope: the same for L18, as polynomials in z from the constant term up.
    dl14_scatter, l18_scatter [dex]: the scatters of the two relations.
    high_sfrd: raises DL14 at z > 4, as if the star-formation-rate density stayed flat.
    """

    model: Literal["DL14", "L18"] = "DL14"
    dl14_log10_norm: float = 7.06
    dl14_slope: float = 1.0
    dl14_scatter: float = 0.2
    high_sfrd: bool = False
    l18_log10_norm: tuple[float, ...] = (7.1, -0.07)
    l18_slope: tuple[float, ...] = (1.4, -0.07)
    l18_scatter: float = 0.2

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if self.model not in ("DL14", "L18"):
            raise InputError(f"model must be 'DL14' or 'L18', not {self.model!r}")
        require_ranges(self, dl14_log10_norm=(0, 12), dl14_slope=_SLOPE, dl14_scatter=SCATTER)
        require_ranges(self, l18_log10_norm=(-12, 12), l18_slope=(-3, 3), l18_scatter=SCATTER)

    @cached_property
    def relations(self) -> dict[str, LineModel]:
        """DL14 and L18 as line models. What is not linear in z is a parameter, which `values` gives."""
        boost = "sfrd_boost" if self.high_sfrd else 0.0
        de_looze = {"a": self.dl14_slope, "b": self.dl14_log10_norm, "log10_norm": boost}
        lagache = _linear("a", self.l18_slope) | _linear("b", self.l18_log10_norm)
        return {
            "DL14": LineModel("delooze14", scatter=self.dl14_scatter, **de_looze),
            "L18": LineModel("lagache18", scatter=self.l18_scatter, z_range=(0, Z_MAX), **lagache),
        }

    def values(self, z: Array) -> Values:
        """Those of the parameters that `relations` can name, at each redshift `z`."""
        boost = np.where(z > 4, -polyval(z, _SFRD_SHORTFALL), 0.0)
        return {"sfrd_boost": boost, "a": polyval(z, self.l18_slope), "b": polyval(z, self.l18_log10_norm)}


def _linear(name: str, polynomial: tuple[float, ...]) -> dict[str, Setting]:
    """A polynomial in z as a constant of a relation, and its change with z."""
    constant, drift, *higher = np.append(polynomial, 0.0)
    return {name: name, f"{name}_z": 0.0} if any(higher) else {name: constant, f"{name}_z": drift}
