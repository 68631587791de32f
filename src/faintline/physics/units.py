"""Constants. Inside the package everything is in Mpc, Msun, GHz and Jy/sr, with no factors of h."""

import re
from collections.abc import Iterable

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, suggest

C_KM_S = 299792.458
H_OVER_K = 0.0479924307  # K/GHz
T_CMB = 2.7255  # K
RHO_CRITICAL_H2 = 2.77536627e11  # Msun/Mpc^3, to be multiplied by h^2
THOMSON_OVER_REST_ENERGY = 4.01710e-6  # cm^3/eV/Mpc
MPC_M = 3.085677581e22
SR_PER_DEG2 = float(np.radians(1) ** 2)
SKY_DEG2 = 4 * np.pi / SR_PER_DEG2
L_SUN_W = 3.828e26
G_MPC_KM2_S2_PER_MSUN = 4.300917e-9
JY_MPC2_GHZ_IN_L_SUN = 1e-26 * MPC_M**2 * 1e9 / L_SUN_W
INFRARED_GHZ = (C_KM_S / 1000, C_KM_S / 8)  # 1000 and 8 micron

_TWO_K_OVER_C2 = 2 * 1.380649e-23 / (C_KM_S * 1e3) ** 2 * 1e18 * 1e26  # Jy/sr/K/GHz^2

INTENSITY_UNITS = {"Jy/sr": 1.0, "kJy/sr": 1e3, "MJy/sr": 1e6}
CMB_TEMPERATURE_UNITS = {"K_CMB": 1.0, "mK_CMB": 1e-3, "uK_CMB": 1e-6}
RAYLEIGH_JEANS_UNITS = {"K": 1.0, "mK": 1e-3, "uK": 1e-6}
LINE_UNITS = (*INTENSITY_UNITS, *RAYLEIGH_JEANS_UNITS, *CMB_TEMPERATURE_UNITS)


def line_unit_in_jy_sr(unit: str, nu: float) -> float:
    """The size of one of `LINE_UNITS` at the observed frequency `nu` (GHz)."""
    if unit in RAYLEIGH_JEANS_UNITS:
        return RAYLEIGH_JEANS_UNITS[unit] * _TWO_K_OVER_C2 * nu**2
    return INTENSITY_UNITS.get(unit) or CMB_TEMPERATURE_UNITS[unit] * float(cmb_derivative(np.array(nu)))


def cmb_derivative(nu: Array) -> Array:
    """dB/dT of the CMB at `nu` (GHz), in Jy/sr/K."""
    x = H_OVER_K * nu / T_CMB
    return _TWO_K_OVER_C2 * nu**2 * x**2 * np.exp(-x) / np.expm1(-x) ** 2


def tsz_spectrum(nu: Array) -> Array:
    """The non-relativistic thermal SZ distortion at `nu` (GHz), in Jy/sr per unit Compton y."""
    x = H_OVER_K * nu / T_CMB
    return T_CMB * cmb_derivative(nu) * (x / np.tanh(x / 2) - 4)


def unknown_unit(unit: str, known: Iterable[str]) -> InputError:
    """The error for a `unit` that is not `known`. By its letters, a microkelvin is nearest the kelvin."""
    plain = re.sub("^(mu|micro|\N{MICRO SIGN}|\N{GREEK SMALL LETTER MU})(?=k)", "u", unit.lower())
    return InputError(f"unknown unit '{unit}'; {suggest(plain, known)}")
