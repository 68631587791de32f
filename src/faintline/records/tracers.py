"""What a data file says of the maps that it correlates, so that a config need not repeat it."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.curves import as_curve
from faintline.core.display import short_repr
from faintline.physics.bands import Band


@dataclass(frozen=True, eq=False)
class Tracer:
    """A field's kind, with its `curve`: (GHz, transmission) for an intensity, or (z, n) for galaxies.

    Galaxies can state their number, `density_per_deg2`, and the `sample` of which they are a slice.
    """

    kind: Literal["intensity", "galaxies", "compton_y", "cmb_lensing"]
    curve: tuple[Array, Array] | None = None
    nu_GHz: float | None = None
    density_per_deg2: float | None = None
    sample: str | None = None

    __repr__ = short_repr

    @classmethod
    def of_band(cls, band: Band) -> Self:
        """An intensity map in this band."""
        if band.frequencies is None or band.transmission is None:
            return cls("intensity", None, band.nu_GHz)
        return cls("intensity", (band.frequencies, band.transmission), band.nu_GHz)

    @classmethod
    def of_galaxies(
        cls, z: ArrayLike, nz: ArrayLike, density_per_deg2: float | None = None, sample: str | None = None
    ) -> Self:
        """A galaxy sample whose n(z) is linear between these points."""
        return cls("galaxies", as_curve(z, nz, "n(z)"), None, density_per_deg2, sample)

    def matches(self, other: "Tracer") -> bool:
        """Whether two files describe a field alike."""
        alike = (self.kind, self.nu_GHz) == (other.kind, other.nu_GHz)
        return alike and np.array_equal(self.curve or (), other.curve or ())
