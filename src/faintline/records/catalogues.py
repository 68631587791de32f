"""What galaxy catalogues hold: SIDES's column names and units, and which galaxies a survey finds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError
from faintline.physics.lines import LINES

FLUX_COLUMNS = {column: line for line in LINES.values() for column in line.columns}
"""The line whose flux each column holds."""


def flux_columns(species: str) -> dict[str, float]:
    """The flux columns of "CO", "CI" or "CII", each with its line's rest frequency in GHz."""
    return {column: line.nu_GHz for column, line in FLUX_COLUMNS.items() if line.species == species}


FLAG_COLUMNS = ("qflag", "issb")
COLUMN_UNITS = {
    "redshift": "",
    "ra": "deg",
    "dec": "deg",
    "Mstar": "solMass",
    "Mhalo": "solMass",
    "Mhost": "solMass",
    "SFR": "solMass / yr",
    "mu": "",
    "Dlum": "Mpc",
    "Umean": "",
    "LIR": "solLum",
    "LprimCO10": "K km pc2 / s",
    "LCII_de_Looze": "solLum",
    "LCII_Lagache": "solLum",
    "LCII_model": "solLum",
} | dict.fromkeys(FLUX_COLUMNS, "Jy km / s")


@dataclass(frozen=True)
class MassLimits:
    """The stellar mass down to which a survey is complete, in bins of redshift.

    The default is COSMOS2015 (Laigle et al. 2016) as Van Cuyck et al. 2023 use it.

    z_max: the upper edge of each bin of redshift.
    log10_M [log10 Msun]: the lowest stellar mass in each bin.
    """

    z_max: tuple[float, ...] = (0.35, 0.65, 0.95, 1.3, 1.75, 2.25, 2.75, 4.8)
    log10_M: tuple[float, ...] = (8.1, 8.7, 9.1, 9.3, 9.7, 9.9, 10.0, 10.1)

    def __post_init__(self) -> None:
        if not self.z_max or len(self.z_max) != len(self.log10_M):
            raise InputError("z_max and log10_M must have the same number of entries, one or more")
        if not (np.diff(self.z_max, prepend=0) > 0).all():
            raise InputError("z_max must be positive and ascend")
        if not all(0 <= limit <= 15 for limit in self.log10_M):
            raise InputError("log10_M holds logarithms of masses in Msun, between 0 and 15")

    def selects(self, redshift: ArrayLike, stellar_mass: ArrayLike) -> Flags:
        """Which `stellar_mass`, in Msun, reach the limit at their `redshift`. Past the bins none does."""
        limits = np.append(np.power(10.0, self.log10_M), np.inf)
        return np.greater_equal(stellar_mass, limits[np.searchsorted(self.z_max, redshift)])


@dataclass(frozen=True)
class Completeness:
    """The `share` of the galaxies above its mass limits that a survey lists.

    It has a row for each bin of redshift that ends at `z_max`, with a value at each mass of `log10_M` (Msun).
    It is linear between the masses, and keeps its end values beyond them. Past the bins it is 0.
    """

    z_max: tuple[float, ...]
    log10_M: tuple[float, ...]
    share: Sequence[tuple[float, ...]]

    def __post_init__(self) -> None:
        if not (
            len(self.share) == len(self.z_max) > 0 and {*map(len, self.share)} == {len(self.log10_M) or -1}
        ):
            raise InputError("share needs a row for each z_max, with a value for each log10_M")
        if not ((np.diff(self.z_max, prepend=0) > 0).all() and (np.diff(self.log10_M) > 0).all()):
            raise InputError("z_max must be positive, and it and log10_M must ascend")
        if not (np.min(self.share) >= 0 and 0 < np.max(self.share) <= 1):
            raise InputError("each share must lie between 0 and 1, and some must be positive")

    def of(self, redshift: ArrayLike, stellar_mass: ArrayLike) -> Array:
        """The chance that a galaxy of each `stellar_mass`, in Msun, at its `redshift` is listed."""
        rows, log10_M = np.searchsorted(self.z_max, redshift), np.log10(stellar_mass)
        chance = np.zeros(rows.shape)
        for row, shares in enumerate(self.share):
            chance[rows == row] = np.interp(log10_M[rows == row], self.log10_M, shares)
        return chance
