"""The record of a band's total shot noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.units import LINE_UNITS, unknown_unit
from faintline.records.measurements import AsymmetricMeasurement


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SpectralShotPower(AsymmetricMeasurement):
    """Each `value` is the shot noise C_ell of a narrow channel, times its width, summed over lines.

    It is in `unit`^2 Hz sr, where "uK" is Rayleigh-Jeans, and is a mean from `nu_min_GHz` to `nu_max_GHz`.
    `covariance` is a matrix, or one variance a row. With an `asymmetry`, (upper error - lower error) over
    their sum, the variance is their mean, squared. `synthetic` marks data that a model gave.
    """

    nu_min_GHz: Array
    nu_max_GHz: Array
    unit: str = "uK"

    per_row: ClassVar[Mapping[str, type]] = {"nu_min_GHz": float, "nu_max_GHz": float, "asymmetry": float}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unit not in LINE_UNITS:
            raise unknown_unit(str(self.unit), LINE_UNITS)
        if not (ordered := (self.nu_min_GHz > 0) & (self.nu_min_GHz < self.nu_max_GHz)).all():
            raise InputError(f"{self.labels[ordered.argmin()]}: a band needs 0 < nu_min_GHz < nu_max_GHz")

    @property
    def labels(self) -> list[str]:
        bands = zip(self.nu_min_GHz, self.nu_max_GHz, strict=True)
        return [f"the shot power at {low:.9g} to {high:.9g} GHz" for low, high in bands]
