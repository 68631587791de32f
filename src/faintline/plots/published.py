"""Published measurements, and the curves of the named line models, in the units of a run's figure."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from faintline.core.arrays import Array

MODEL_TABLE = "line_models.json"  # from tools/tabulate_line_models.py
CONVENTIONS = {"SFRD": 1.7e-10, "rho_H2": 3.6}
"""What the numbers here assume: Salpeter's IMF, as Msun/yr for each Lsun of L_IR, and alpha_CO."""


@dataclass(frozen=True)
class Published:
    """One paper's `points`: z and the value, and then the errors above and below, unless they are limits."""

    source: str
    points: tuple[tuple[float, ...], ...]


def _in_dex(source: str, *points: tuple[float, float, float, float]) -> Published:
    linear = ((z, 10**x, 10 ** (x + up) - 10**x, 10**x - 10 ** (x - down)) for z, x, up, down in points)
    return Published(source, tuple(linear))


def _per_h3(source: str, z: float, *powers: float) -> list[Published]:
    """From (Mpc/h)^3, with these papers' h."""
    return [Published(source, ((z, *(power / 0.7**3 for power in powers)),))]


_MMIME = "mmIME, Keating+20 (a model's share)"  # arXiv:2008.08087
# COMAP's two seasons span z = 2.4 to 3.4.
# fmt: off
MEASUREMENTS: dict[str, list[Published]] = {
    "I_CII": [
        Published("Pullen+18 (95%)", ((2.6, 6.6e4, 5.0e4, 4.8e4),)),  # arXiv:1707.06172, as in the journal
        Published("Agrawal+25", (  # arXiv:2509.24211
            (0.65, 11800, 10200, 10200), (1.3, 11000, 8700, 8700),
            (2.1, 9600, 9800, 9800), (2.6, 9200, 6600, 6600),
        )),
    ],
    "bI_CII": [
        Published("Yang+19 (95%)", ((2.6, 2.0e5, 1.2e5, 1.1e5),)),  # arXiv:1904.01180
        Published("Anderson+22 (95% limits)", ((0.35, 3.1e5), (0.57, 2.8e5))),  # arXiv:2202.00203
    ],
    "T_CO10": [Published("COMAP 2 (95% limit, $b>2$)", ((2.9, 2.4),))],  # arXiv:2406.07512
    "P_shot_CO10": [
        *_per_h3("COPSS II, Keating+16", 2.8, 3000, 1300, 1300),  # arXiv:1605.03971
        Published("COMAP 2 (95% limit)", ((2.9, 4900),)),  # with line widths
    ],
    "P_shot_CO21": _per_h3(_MMIME, 1.3, 120, 80, 40),
    "P_shot_CO32": _per_h3(_MMIME, 2.5, 200, 120, 70),
    "P_shot_CO43": _per_h3(_MMIME, 3.6, 90, 70, 40),
    "rho_H2": [
        Published("COMAP 1 (95% limit)", ((2.9, 2.5e8),)),  # arXiv:2111.05931
        Published("COMAP 2 (95% limit)", ((2.9, 1.6e8),)),
    ],
    "SFRD": [  # Madau & Dickinson 2014, Table 1
        _in_dex(
            "Madau & Dickinson 14, IR",
            (0.03, -1.72, 0.02, 0.03), (0.03, -1.95, 0.2, 0.2), (0.55, -1.34, 0.22, 0.11),
            (0.85, -0.96, 0.15, 0.19), (1.15, -0.89, 0.27, 0.21), (1.55, -0.91, 0.17, 0.21),
            (2.05, -0.89, 0.21, 0.25), (0.55, -1.22, 0.08, 0.11), (0.85, -1.1, 0.1, 0.13),
            (1.15, -0.96, 0.13, 0.2), (1.55, -0.94, 0.13, 0.18), (2.05, -0.8, 0.18, 0.15),
            (0.15, -1.64, 0.09, 0.11), (0.375, -1.42, 0.03, 0.04), (0.525, -1.32, 0.05, 0.05),
            (0.7, -1.14, 0.06, 0.06), (0.9, -0.94, 0.05, 0.06), (1.1, -0.81, 0.04, 0.05),
            (1.45, -0.84, 0.04, 0.04), (1.85, -0.86, 0.02, 0.03), (2.25, -0.91, 0.09, 0.12),
            (2.75, -0.86, 0.15, 0.23), (3.6, -1.36, 0.23, 0.5),
        ),
        _in_dex(
            "Madau & Dickinson 14, UV",
            (0.055, -1.82, 0.09, 0.02), (0.3, -1.5, 0.05, 0.05), (0.5, -1.39, 0.15, 0.08),
            (0.7, -1.2, 0.31, 0.13), (1.0, -1.25, 0.31, 0.13), (0.05, -1.77, 0.08, 0.09),
            (0.125, -1.75, 0.18, 0.18), (0.3, -1.55, 0.12, 0.12), (0.5, -1.44, 0.1, 0.1),
            (0.7, -1.24, 0.1, 0.1), (0.9, -0.99, 0.09, 0.08), (1.1, -0.94, 0.09, 0.09),
            (1.45, -0.95, 0.15, 0.08), (2.1, -0.75, 0.49, 0.09), (3.0, -1.04, 0.26, 0.15),
            (4.0, -1.69, 0.22, 0.32), (1.125, -1.02, 0.08, 0.08), (1.75, -0.75, 0.12, 0.12),
            (2.225, -0.87, 0.09, 0.09), (2.3, -0.75, 0.09, 0.11), (3.05, -0.97, 0.11, 0.15),
            (3.8, -1.29, 0.05, 0.05), (4.9, -1.42, 0.06, 0.06), (5.9, -1.65, 0.08, 0.08),
            (7.0, -1.79, 0.1, 0.1), (7.9, -2.09, 0.11, 0.11), (7.0, -2.0, 0.1, 0.11),
            (8.0, -2.21, 0.14, 0.14),
        ),
    ],
}
# fmt: on


@cache
def line_models() -> dict[str, dict[str, tuple[Array, Array]]]:
    """For each curve, the redshifts and values of each named model."""
    table = json.loads(files(__package__).joinpath(MODEL_TABLE).read_text(encoding="utf-8"))
    return {
        curve: {model: (np.array(z), np.array(values)) for model, (z, values) in models.items()}
        for curve, models in table.items()
    }
