"""The record of a measured luminosity function."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, ndtr

from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError, suggest
from faintline.physics.cosmology import Z_MAX
from faintline.physics.luminosity_units import LOG10_L_RANGE, MAX_BINS, check_luminosity_unit
from faintline.records.measurements import Measurement

LIMITS = {"no": 0, "upper": 1, "lower": -1}
_ROUNDING = 1e-6  # bins that share less than this only touch


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class LuminosityFunction(Measurement):
    """Each `value` is the number of galaxies of a `line` per dex and Mpc^3: phi, and not its logarithm.

    A bin runs from `log10_L_min` to `log10_L_max` in `unit`, "Lsun" or "K km/s pc^2", and from `z_min` to
    `z_max`, which can be equal. A row has either an effective `volume` in Mpc^3, and is then a Poisson count
    of value x volume x dex, or the errors `sigma_low` and `sigma_high` in dex; the others are 0.
    Its `limit` is "no", "upper" or "lower". One number stands for all rows.
    `synthetic` marks data that a model gave.
    """

    line: str
    unit: str
    z_min: Any
    z_max: Any
    log10_L_min: Any
    log10_L_max: Any
    volume: Any = 0.0
    sigma_low: Any = 0.0
    sigma_high: Any = 0.0
    limit: Any = "no"
    covariance: Array = field(init=False, compare=False)

    per_row: ClassVar[Mapping[str, type]] = {
        **dict.fromkeys(["z_min", "z_max", "log10_L_min", "log10_L_max"], float),
        **dict.fromkeys(["volume", "sigma_low", "sigma_high"], float),
        "limit": str,
    }

    def __post_init__(self) -> None:
        size = np.size(self.value)
        if size > MAX_BINS:
            raise InputError(f"there are {size:,} bins, and the limit is {MAX_BINS}")
        check_luminosity_unit(self.unit)
        for name in self.per_row:
            if not np.ndim(given := getattr(self, name)):
                object.__setattr__(self, name, np.full(size, given))
        object.__setattr__(self, "covariance", np.ones(size))
        super().__post_init__()
        self._check_rows()
        self._refuse_overlaps()
        object.__setattr__(self, "covariance", self.error_bars.mean(axis=0) ** 2)

    def _check_rows(self) -> None:
        for limit in set(self.limit.tolist()) - LIMITS.keys():
            raise InputError(f"unknown limit '{limit}'; {suggest(limit, LIMITS)}")
        faintest, brightest = LOG10_L_RANGE
        errors = np.array([self.sigma_low, self.sigma_high])
        has_errors = ((errors > 0) & (errors <= 10)).all(axis=0)
        rules = {
            f"a bin needs 0 <= z_min <= z_max <= {Z_MAX:g}": (self.z_min >= 0)
            & (self.z_min <= self.z_max)
            & (self.z_max <= Z_MAX),
            f"a bin needs {faintest:g} <= log10_L_min < log10_L_max <= {brightest:g}": (self.dex > _ROUNDING)
            & (self.log10_L_min >= faintest)
            & (self.log10_L_max <= brightest),
            "give a positive volume, or else both errors, positive and up to 10 dex": np.where(
                self.volume == 0, has_errors, self.is_count & ~errors.any(axis=0)
            ),
            "phi must be positive, unless it is a count of 0": (self.value > 0)
            | (self.is_count & (self.value == 0)),
        }
        for rule, is_kept in rules.items():
            if not is_kept.all():
                raise InputError(f"{self.labels[is_kept.argmin()]}: {rule}")

    def _refuse_overlaps(self) -> None:
        def shared(low: Array, high: Array) -> Flags:
            inside = (low < high[:, None] - _ROUNDING) & (high > low[:, None] + _ROUNDING)
            return inside | (low == low[:, None])

        both = shared(self.log10_L_min, self.log10_L_max) & shared(self.z_min, self.z_max)
        if (pairs := np.argwhere(np.triu(both, 1))).size:
            first, second = (self.labels[row] for row in pairs[0])
            raise InputError(
                f"the bins {first} and {second} overlap. Sliding bins count the same galaxies again; "
                "keep one set of bins that only touch"
            )

    @property
    def labels(self) -> list[str]:
        rows = zip(self.log10_L_min, self.log10_L_max, self.redshift_labels, strict=True)
        return [f"{self.line} at {low:.9g} < log10 L < {high:.9g}, {z}" for low, high, z in rows]

    @property
    def redshift_labels(self) -> list[str]:
        """Each row's redshifts, in words."""
        bins = zip(self.z_min, self.z_max, strict=True)
        return [f"z = {low:.9g}" if low == high else f"{low:.9g} < z < {high:.9g}" for low, high in bins]

    @property
    def dex(self) -> Array:
        """Each bin's width in log10 L."""
        return self.log10_L_max - self.log10_L_min

    @property
    def is_count(self) -> Flags:
        """Which rows are Poisson counts."""
        return self.volume > 0

    @property
    def exposure(self) -> Array:
        """What takes phi to a count, in Mpc^3 dex. It is 1 in rows that are no counts."""
        return np.where(self.is_count, self.volume * self.dex, 1.0)

    @property
    def error_bars(self) -> Array:
        """The distances from phi to the ends of its 68% range, shaped (2, row). Counts have Garwood's."""
        count, tail = self.value * self.exposure, ndtr(-1)
        ends = [gammaincinv(np.maximum(count, 1e-9), tail), gammaincinv(count + 1, 1 - tail)] / self.exposure
        ranges = self.value * 10 ** np.array([-self.sigma_low, self.sigma_high])
        return np.abs(np.where(self.is_count, ends, ranges) - self.value)

    def select(self, rows: ArrayLike) -> Self:
        """The `rows` that an index array or a mask picks."""
        return replace(self, **{name: getattr(self, name)[rows] for name in ("value", *self.per_row)})
