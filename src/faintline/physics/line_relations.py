"""Published relations between a line's luminosity, in Lsun, and star formation or halo mass.

Constants are arrays with one value for each point of a batch, and broadcast against masses and redshifts.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from faintline.core.arrays import Array
from faintline.core.quadrature import gauss_legendre
from faintline.core.settings import Setting
from faintline.physics import yang22
from faintline.physics.cosmology import Z_MAX
from faintline.physics.lines import CO_RUNGS

CO10_L_PER_BRIGHTNESS = 4.9e-5  # Lsun for each K km/s pc^2; it goes as J^3
LN10 = math.log(10)
ANY_LINE = "*"

Keeps: TypeAlias = Literal["mean", "median"]


@dataclass(frozen=True, eq=False)
class Relation:
    """One line's relation, with the `constants` and the other settings that its authors gave it.

    `of_sfr(z, **constants)` gives a and b of log L = a log SFR + b, and `of_mass(M, z, **constants)` gives L.
    A relation with neither has no haloes. `scatter` is in dex, and can be a function of z.
    `jumps` are the redshifts at which any of it is discontinuous.
    """

    constants: Mapping[str, Setting] = field(default_factory=dict)
    of_sfr: Callable[..., tuple[Array, Array]] | None = None
    of_mass: Callable[..., Array] | None = None
    scatter: float | Callable[[Array], Array] = 0.0
    scatter_keeps: Keeps = "median"
    star_formation: str = "sides"
    sfr_scatter: float = 0.0
    duty: Callable[[Array, Array], Array] | None = None
    z_range: tuple[float, float] = (0.0, Z_MAX)
    jumps: tuple[float, ...] = ()


def _power_law(z: Array, a: Array, b: Array, a_z: Array, b_z: Array) -> tuple[Array, Array]:
    return a + a_z * z, b + b_z * z


def _fine_structure(a: float, b: float, scatter: float = 0.0, drift: float = 0.0) -> Relation:
    return Relation({"a": a, "b": b, "a_z": drift, "b_z": drift}, of_sfr=_power_law, scatter=scatter)


def _silva(a: float, b: float) -> dict[str, Relation]:
    return {"CII": replace(_fine_structure(a, b), star_formation="silva15", scatter_keeps="mean")}


def _carbon_monoxide(j: int, alpha: float, beta: float, keeps: Keeps) -> Relation:
    """log L_IR = alpha log L' + beta, with L_IR = 1e10 SFR."""

    def of_sfr(z: Array, alpha: Array, beta: Array) -> tuple[Array, Array]:
        return 1 / alpha, (10 - beta) / alpha + math.log10(CO10_L_PER_BRIGHTNESS * j**3)

    constants = {"alpha": alpha, "beta": beta}
    return Relation(constants, of_sfr, None, 0.3, keeps, star_formation="behroozi13", sfr_scatter=0.3)


def _two_slopes(mass: Array, log10_knee: Array, first: Array, second: Array) -> Array:
    """1 / (x^first + x^second), where x is the mass over the knee's."""
    ln_x = np.log(mass) - LN10 * log10_knee
    return 1 / (np.exp(first * ln_x) + np.exp(second * ln_x))


def _chung(mass: Array, z: Array, A: Array, B: Array, log10_C: Array, log10_Ms: Array) -> Array:
    return CO10_L_PER_BRIGHTNESS * np.exp(LN10 * log10_C) * _two_slopes(mass, log10_Ms, A, B)


def _padmanabhan18(mass: Array, z: Array, **constants: Array) -> Array:
    log10_M1, N, b, y = (
        constants[name] + constants[f"{name}_z"] * z / (1 + z) for name in ("log10_M1", "N", "b", "y")
    )
    return CO10_L_PER_BRIGHTNESS * 2 * N * mass * _two_slopes(mass, log10_M1, -b, y)


def _padmanabhan19(
    mass: Array, z: Array, log10_M1: Array, log10_N1: Array, alpha: Array, beta: Array
) -> Array:
    history = (1 + z) ** 2.7 / (1 + ((1 + z) / 2.9) ** 5.6)
    return (mass / 10**log10_M1) ** beta * np.exp(-(10**log10_N1) / mass) * history**alpha


def _yang(line: str) -> Relation:
    fitted = partial(yang22.fitted, line)

    def of_mass(mass: Array, z: Array, d_log10_M1: Array, d_alpha: Array, d_beta: Array) -> Array:
        slopes = -fitted("alpha", z) - d_alpha, fitted("beta", z) + d_beta
        shape = _two_slopes(mass, fitted("log10_M1", z) + d_log10_M1, *slopes)
        return 2 * 10 ** fitted("log10_N", z) * mass * shape

    return Relation(
        dict.fromkeys(("d_log10_M1", "d_alpha", "d_beta"), 0.0),
        of_mass=of_mass,
        scatter=partial(fitted, "scatter"),
        duty=yang22.duty,
        z_range=(0.0, yang22.Z_MAX),
        jumps=yang22.JOINS,
    )


def schechter_moment(
    power: int,
    log10_phi_star: Array,
    log10_L_star: Array,
    alpha: Array,
    log10_L_min: Array,
    log10_L_max: Array,
) -> Array:
    """The integral of L^`power` dn between the two limits, in Lsun^power / Mpc^3."""
    nodes, weights = gauss_legendre(np.linspace(0, 1, 9), 8)
    low = LN10 * (log10_L_min - log10_L_star)
    # Nothing is left 50 e-folds into the exponential, and the nodes are better spent below that.
    span = np.minimum(LN10 * (log10_L_max - log10_L_star), np.logaddexp(low, np.log(50))) - low
    ln_x = low + span * nodes[:, None]
    integral = np.where(span > 0, span, np.nan) * (
        weights @ np.exp((1 + alpha + power) * ln_x - np.exp(ln_x))
    )
    return 10 ** (log10_phi_star + power * log10_L_star) * integral


# Kamenetzky et al. 2016, for J = 1 to 8.
_KAMENETZKY_ALPHA = (1.27, 1.11, 1.18, 1.09, 1.05, 1.04, 0.98, 1.00)
_KAMENETZKY_BETA = (-1.0, 0.6, 0.1, 1.2, 1.8, 2.2, 2.9, 3.0)
_PADMANABHAN18 = {"log10_M1": math.log10(4.17e12), "N": 0.0033, "b": 0.95, "y": 0.66} | {
    "log10_M1_z": -1.17,
    "N_z": 0.04,
    "b_z": 0.48,
    "y_z": -0.33,
}
_PADMANABHAN19 = {
    "log10_M1": math.log10(2.39e-5),
    "log10_N1": math.log10(4.19e11),
    "alpha": 1.79,
    "beta": 0.49,
}
_CHUNG = {"A": -2.85, "B": -0.42, "log10_C": 10.63, "log10_Ms": 12.3}
_SCHECHTER_LIMITS: dict[str, Setting] = {"log10_L_min": 0.0, "log10_L_max": 14.0}


def _parameters(*names: str) -> dict[str, Setting]:
    """Constants that have no published value are parameters of their own names."""
    return {name: name for name in names}


RELATIONS: dict[str, dict[str, Relation]] = {
    "delooze14": {"CII": _fine_structure(1.0, 7.06, 0.27)},
    "delooze14_all": {"CII": _fine_structure(1 / 1.01, 6.99 / 1.01, 0.42)},
    "delooze14_highz": {"CII": _fine_structure(1 / 1.18, 8.52 / 1.18, 0.40)},
    "silva15_m1": _silva(0.8475, 7.2203),
    "silva15_m2": _silva(1.0, 6.9647),
    "silva15_m3": _silva(0.8727, 6.7250),
    "silva15_m4": _silva(0.9231, 6.5234),
    "lagache18": {"CII": replace(_fine_structure(1.4, 7.1, 0.5, -0.07), z_range=(0.0, 10.0))},
    "schaerer20": {"CII": _fine_structure(1.17, 6.61)},
    "harikane20": {"OIII88": _fine_structure(0.97, 7.4)},
    "delooze14_oiii": {"OIII88": _fine_structure(1 / 1.12, 7.48 / 1.12, 0.66)},
    "li16": {"CO10": _carbon_monoxide(1, 1.37, -1.74, "mean")},
    "keating20": {
        CO_RUNGS[j - 1]: _carbon_monoxide(j, alpha, beta, "median")
        for j, (alpha, beta) in enumerate(zip(_KAMENETZKY_ALPHA, _KAMENETZKY_BETA, strict=True), start=1)
    },
    "chung22": {"CO10": Relation(_CHUNG, None, _chung, 0.42, "mean", z_range=(2.4, 3.4))},
    "padmanabhan18": {"CO10": Relation(_PADMANABHAN18, of_mass=_padmanabhan18, scatter_keeps="mean")},
    "padmanabhan19": {"CII": Relation(_PADMANABHAN19, of_mass=_padmanabhan19, scatter_keeps="mean")},
    "yang22": {line: _yang(line) for line in yang22.FITS},
    "schechter": {
        ANY_LINE: Relation(_parameters("log10_phi_star", "log10_L_star", "alpha", "bias") | _SCHECHTER_LIMITS)
    },
    "amplitudes": {ANY_LINE: Relation(_parameters("A_clust", "P_shot"))},
}
"""Each relation by name, and then by the lines that it describes."""
