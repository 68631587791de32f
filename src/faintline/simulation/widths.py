"""The widths of lines, and the share of each galaxy's line that falls in a channel."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.jit import compiled
from faintline.core.ranges import require_ranges
from faintline.physics.beams import FWHM_PER_SIGMA
from faintline.physics.units import C_KM_S

_PIVOT_MSUN = 10**10.5
_WIDEST_KM_S = 5000.0
_REACH = 5.0  # sigmas; the 6e-7 of the flux that lies beyond is shared out within


@dataclass(frozen=True)
class LineWidths:
    """Gaussian lines. All those of a galaxy have one width, of at most 5000 km/s.

    fwhm_km_s [km/s]: the FWHM at a stellar mass of 10^10.5 Msun. At 0, a line falls in one channel.
    slope: the power of the stellar mass with which the width grows.
    """

    fwhm_km_s: float = 0.0
    slope: float = 0.25

    def __post_init__(self) -> None:
        require_ranges(self, fwhm_km_s=(0, _WIDEST_KM_S), slope=(0, 1))

    def fwhm(self, stellar_mass: Array) -> Array:
        """In km/s, for each `stellar_mass` in Msun."""
        return np.minimum(self.fwhm_km_s * (stellar_mass / _PIVOT_MSUN) ** self.slope, _WIDEST_KM_S)


@dataclass(frozen=True, eq=False)
class Emitters:
    """Galaxies in order of redshift. A channel's are then neighbours, so every line shares one index.

    `sigma` is each one's width as a fraction of the frequency, and `reach` the farthest that any line goes.
    """

    rows: Indices
    z: Array
    sigma: Array
    reach: float

    @classmethod
    def of(cls, rows: Indices, z: Array, stellar_mass: Array, widths: LineWidths) -> Self:
        """Those in some `rows` of a catalogue's columns of redshift and of stellar mass (Msun)."""
        rows = rows[np.argsort(z[rows])]
        sigma = np.empty(0)
        if widths.fwhm_km_s:
            sigma = widths.fwhm(stellar_mass[rows].astype(float)) / (FWHM_PER_SIGMA * C_KM_S)
        return cls(rows, z[rows].astype(float), sigma, _REACH * float(sigma.max(initial=0)))

    def between(self, rest_GHz: float, low_GHz: float, high_GHz: float) -> tuple[Indices, Array]:
        """The rows with some of a line between two observed frequencies, and that share of its flux."""
        nearest = rest_GHz * (1 - self.reach) / high_GHz - 1
        farthest = rest_GHz * (1 + self.reach) / low_GHz - 1
        near = slice(*self.z.searchsorted((nearest, farthest), "right"))
        if not self.reach:
            rows = np.sort(self.rows[near])
            return rows, np.ones(rows.size)
        return _shares(
            self.rows[near], self.z[near], self.sigma[near], low_GHz / rest_GHz, high_GHz / rest_GHz
        )


@compiled(nogil=True)
def _shares(rows: Indices, z: Array, sigma: Array, low: float, high: float) -> tuple[Indices, Array]:
    """The integral of each profile between two frequencies, which are in units of the rest frequency."""
    kept, shares, count = np.empty_like(rows), np.empty(rows.size), 0
    for galaxy in range(rows.size):
        start, end = low * (1 + z[galaxy]) - 1, high * (1 + z[galaxy]) - 1
        if start < _REACH * sigma[galaxy] and end > -_REACH * sigma[galaxy]:
            kept[count] = rows[galaxy]
            shares[count] = _below(end, sigma[galaxy]) - _below(start, sigma[galaxy])
            count += 1
    return kept[:count], shares[:count]


@compiled(nogil=True)
def _below(offset: float, sigma: float) -> float:
    """The share of a line between its centre and an offset from it, with the offset's sign."""
    if abs(offset) >= _REACH * sigma:
        return math.copysign(0.5, offset)
    return math.erf(offset / (sigma * math.sqrt(2))) / (2 * math.erf(_REACH / math.sqrt(2)))
