"""Magnification by lensing, which is independent of position."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.ranges import require_ranges
from faintline.io.sides import read_grid

_LEAST = 0.05


@dataclass(frozen=True)
class Lensing:
    """Magnifications with a Gaussian core and a mu^-3 tail, fitted to the SIDES table.

    With `width` and `strong_fraction` at 0 there is no lensing.

    width, width_half_z, width_power: the core's width is `width` / (1 + (`width_half_z` / z)^`width_power`).
    median_shift: the core lies this many widths below 1.
    strong_fraction, strong_half_z, strong_power: the probability of the tail, in the same form as the width.
    strong_mu: the lowest and highest magnification in the tail.
    """

    width: float = 0.2334
    width_half_z: float = 2.777
    width_power: float = 1.66
    median_shift: float = 0.499
    strong_fraction: float = 0.00699
    strong_half_z: float = 3.065
    strong_power: float = 2.512
    strong_mu: tuple[float, float] = (2.0, 60.0)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        rising = dict.fromkeys(("width_half_z", "width_power", "strong_half_z", "strong_power"), (0.0, 10.0))
        require_ranges(
            self, width=(0, 0.5), median_shift=(-1, 1), strong_fraction=(0, 0.5), strong_mu=(1, 1e4), **rising
        )

    def magnification(self, z: Array, exceeded: Array) -> Array:
        """The magnification that a fraction `exceeded` of the galaxies at `z` exceed."""
        width = self.width / (1 + (self.width_half_z / z) ** self.width_power)
        strong = self.strong_fraction / (1 + (self.strong_half_z / z) ** self.strong_power)
        weak = np.clip((exceeded - strong) / (1 - strong), 1e-12, 1 - 1e-12)
        mu = np.maximum(1 - width * (self.median_shift + ndtri(weak)), _LEAST)
        tail = np.flatnonzero(exceeded < strong)
        share = exceeded[tail] / strong[tail]
        low, high = self.strong_mu
        mu[tail] = (share / low**2 + (1 - share) / high**2) ** -0.5
        return mu


@dataclass(frozen=True, eq=False)
class MagnificationTable:
    """The `exceedance` P(> mu), with a row for each `mu` and a column for each of the `redshifts`."""

    mu: Array
    redshifts: Array
    exceedance: Array

    __repr__ = short_repr

    @classmethod
    def read(cls, path: Path | str) -> "MagnificationTable":
        """Read the table at `path`, which is laid out like SIDES's."""
        mu, redshifts, exceedance = read_grid(Path(path), "magnifications", "redshifts")
        if (
            (np.diff(exceedance, axis=0) > 0).any()
            or exceedance.min() < 0
            or np.ptp([1, *exceedance[0]]) > 1e-3
        ):
            raise InputError(f"{path}: each column must hold P(> mu), which starts at 1 and never rises")
        return cls(mu, redshifts, exceedance)

    def magnification(self, z: Array, exceeded: Array) -> Array:
        """The magnification that a fraction `exceeded` of galaxies exceed, in the column nearest `z`."""
        nearest = np.searchsorted((self.redshifts[1:] + self.redshifts[:-1]) / 2, z)
        mu = np.empty(z.size)
        for column in np.flatnonzero(np.bincount(nearest)):
            rows = nearest == column
            mu[rows] = np.interp(-exceeded[rows], -self.exceedance[:, column], self.mu)
        return np.maximum(mu, _LEAST)
