"""The mean spectrum of the galaxies in a mock sky, which is that of the dust "maniyar21"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.physics.star_formation import StarFormationLaw
from faintline.physics.units import C_KM_S

LAST_WARMING_Z = 4.0
_U_STARBURST = 31.0

# Chebyshev series in ln(wavelength) for ln T at each median U, fitted by tools/fit_sides_tables.py to the
# templates of Magdis et al. 2012 and Bethermin et al. 2017, averaged over a scatter of 0.2 dex in U.
_MEAN_MAIN_SEQUENCE: dict[float, tuple[float, ...]] = {
    4: (-6.6137, -6.6153, -1.4320, 1.8559, 0.3056, -0.5968, 0.0361, 0.0443, -0.0374,
        0.0900, -0.0140, -0.0069, -0.0338, 0.0363, -0.0138, 0.0410, -0.0138, 0.0228),
    7: (-6.6885, -6.7101, -1.1967, 1.9147, 0.1282, -0.5765, 0.0605, 0.0382, -0.0035,
        0.0685, -0.0317, 0.0022, -0.0384, 0.0460, -0.0182, 0.0322, -0.0178, 0.0176),
    12: (-6.7850, -6.7597, -0.9869, 1.9776, -0.0629, -0.5497, 0.0973, 0.0296, 0.0261,
         0.0411, -0.0486, 0.0172, -0.0436, 0.0575, -0.0296, 0.0257, -0.0236, 0.0152),
    20: (-6.8750, -6.7800, -0.8169, 2.0200, -0.2259, -0.5214, 0.1365, 0.0215, 0.0447,
         0.0148, -0.0585, 0.0343, -0.0495, 0.0681, -0.0448, 0.0255, -0.0281, 0.0170),
    35: (-6.9474, -6.8058, -0.6544, 2.0342, -0.3595, -0.4900, 0.1697, 0.0140, 0.0583,
         -0.0094, -0.0625, 0.0510, -0.0566, 0.0776, -0.0596, 0.0300, -0.0306, 0.0207),
    64: (-7.0131, -6.8335, -0.4968, 2.0407, -0.4836, -0.4563, 0.1989, 0.0055, 0.0724,
         -0.0331, -0.0649, 0.0674, -0.0648, 0.0873, -0.0740, 0.0354, -0.0326, 0.0246),
}  # fmt: skip
_MEAN_STARBURST: dict[float, tuple[float, ...]] = {
    31: (-6.8975, -6.8112, -0.7368, 2.0499, -0.3343, -0.4514, 0.1009, 0.0544, 0.0373,
         -0.0015, -0.0435, 0.0220, -0.0337, 0.0595, -0.0440, 0.0264, -0.0276, 0.0205),
    64: (-6.9339, -7.0309, -0.2490, 1.8622, -0.4698, -0.3408, 0.0595, 0.1179, 0.0184,
         -0.0453, -0.0042, 0.0089, -0.0149, 0.0514, -0.0520, 0.0412, -0.0241, 0.0317),
}  # fmt: skip


@cache
def _templates() -> list[Callable[[Array, Array], Array]]:
    from faintline.simulation.dust import DustTemplates  # most fits need not wait for the mock skies' imports

    return [DustTemplates.from_series(each, feature=True) for each in (_MEAN_MAIN_SEQUENCE, _MEAN_STARBURST)]


@dataclass(frozen=True)
class TemplateSpectrum:
    """L_nu / L_IR in 1/GHz, with the interface of `DustSpectrum`, at a column of redshifts `z`.

    It mixes the main sequence, whose radiation field is `U_0` 10^(`evolution` z), with the starbursts.
    """

    z: Array
    U_0: Array
    evolution: Array

    def __call__(self, nu: Array, stretch: Array | float = 1.0, rows: Indices | slice = slice(None)) -> Array:
        law, (calm, bursting) = StarFormationLaw(), _templates()
        rest, z = nu * np.broadcast_to(stretch, self.z.shape)[rows], self.z[rows]
        chance = law.starburst_probability(z)
        burst, steady = law.starburst_boost * chance, law.main_sequence_boost * (1 - chance)
        U = self.U_0 * 10 ** (self.evolution * np.minimum(z, LAST_WARMING_Z))
        micron, scale = C_KM_S / rest, rest * (burst + steady)
        return calm(micron, U) * (steady / scale) + bursting(micron, np.maximum(U, _U_STARBURST)) * (
            burst / scale
        )

    def infrared(self, order: int) -> Array:
        """Its integral from 8 to 1000 micron, by definition."""
        return np.ones_like(self.z)
