"""The two units in which line luminosities are published, and the limits on bins of them."""

import math

from faintline.core.errors import InputError, suggest
from faintline.physics.line_relations import CO10_L_PER_BRIGHTNESS
from faintline.physics.lines import CO_10_GHZ

SOLAR, PRIME = LUMINOSITY_UNITS = ("Lsun", "K km/s pc^2")
LOG10_L_RANGE = (-5.0, 20.0)
MAX_BINS = 500


def check_luminosity_unit(unit: str) -> None:
    if unit not in LUMINOSITY_UNITS:
        raise InputError(f"unknown unit of luminosity '{unit}'; {suggest(str(unit), LUMINOSITY_UNITS)}")


def log10_in_L_sun(unit: str, nu_GHz: float) -> float:
    """log10 of the size of `unit` in Lsun, for a line of this rest frequency."""
    check_luminosity_unit(unit)
    return math.log10(CO10_L_PER_BRIGHTNESS * (nu_GHz / CO_10_GHZ) ** 3) if unit == PRIME else 0.0
