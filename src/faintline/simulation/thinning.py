"""Drawing a few dwarf galaxies in the place of many.

Dwarfs give up to half of the faint lines' clustering power, so they cannot be left out. They give almost none
of the Poisson power, so a fraction p of them, each 1 / p times as bright, does as well as all.
"""

from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array
from faintline.core.ranges import require_ranges
from faintline.records.catalogues import MassLimits

_HEAVIEST_LIMIT = 10.0  # near the knee of the mass function, whose galaxies make the Poisson power


@dataclass(frozen=True)
class Thinning:
    """Galaxies more than `dex` below a survey's mass limit are drawn with a chance proportional to mass."""

    dex: float = 2.0

    def __post_init__(self) -> None:
        require_ranges(self, dex=(1, 10))

    def chance(self, log10_M: Array, z: float, limits: MassLimits) -> Array:
        """That of being drawn, for each stellar mass `log10_M` (Msun) at `z`, given these `limits`."""
        limit = np.append(limits.log10_M, np.inf)[np.searchsorted(limits.z_max, z)]
        return 10 ** np.minimum(log10_M - min(limit, _HEAVIEST_LIMIT) + self.dex, 0)
