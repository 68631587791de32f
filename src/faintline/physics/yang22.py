"""The fit of Yang et al. 2022 (arXiv:2108.07716) to a semi-analytic model, as functions of redshift."""

import numpy as np

from faintline.core.arrays import Array

Z_MAX = 9.0
JOINS = (4.0, 5.0)  # the pieces do not meet there

_FORMS = {
    "poly": lambda z, c0, c1, c2=0.0: c0 + c1 * z + c2 * z**2,
    "exp": lambda z, c0, c1, c2: c0 * np.exp(-z / c1) + c2,
    "power": lambda z, c0, c1: c0 * np.where(z > 0, z, 1.0) ** c1,
}

# For each line and quantity, its form and coefficients in each range of redshift, or in all of them.
FITS: dict[str, dict[str, list[tuple[str, *tuple[float, ...]]]]] = {
    "CII": {
        "log10_M1": [("power", 12.11, -0.04105), ("poly", 8.69, 1.26, -0.143), ("poly", 11.92, -0.1068)],
        "log10_N": [("exp", -0.907, 0.867, -3.04), ("poly", -5.467, 1.056, -0.1133), ("poly", -2.37, -0.13)],
        "alpha": [
            ("poly", 1.35, 0.45, -0.0805),
            ("poly", 6.135, -1.786, 0.1837),
            ("poly", 2.82, -0.298, 0.0196),
        ],
        "beta": [("exp", 2.57, 1.55, 0.0575), ("poly", 0.443, -0.0521), ("exp", 1760, 0.52, 0.0782)],
        "scatter": [("exp", 0.32, 1.5, 0.18)],
    },
    "CO10": {
        "log10_M1": [("poly", 12.13, -0.1678), ("poly", 11.75, -0.06833), ("poly", 11.63, -0.04943)],
        "log10_N": [
            ("poly", -6.855, 0.2366, -0.05013),
            ("poly", -6.554, -0.03725),
            ("poly", -6.274, -0.09087),
        ],
        "alpha": [
            ("poly", 1.642, 0.1663, -0.03238),
            ("poly", 3.73, -0.833, 0.0884),
            ("poly", 2.56, -0.223, 0.0142),
        ],
        "beta": [("exp", 1.77, 2.72, -0.0827), ("poly", 0.598, -0.071), ("exp", 33.4, 0.846, 0.16)],
        "scatter": [("poly", 0.357, -0.0701, 0.00621)],
    },
    "CO21": {
        "log10_M1": [("poly", 12.12, -0.1704), ("poly", 11.74, -0.0705), ("poly", 11.63, -0.05266)],
        "log10_N": [("poly", -5.95, 0.278, -0.0521), ("poly", -5.57, -0.025), ("poly", -5.26, -0.0849)],
        "alpha": [
            ("poly", 1.69, 0.126, -0.028),
            ("poly", 4.557, -1.215, 0.13),
            ("poly", 2.47, -0.21, 0.0132),
        ],
        "beta": [("exp", 1.8, 2.76, -0.0678), ("poly", 0.657, -0.0794), ("exp", 38.3, 0.841, 0.169)],
        "scatter": [("poly", 0.36, -0.072, 0.0064)],
    },
    "CO32": {
        "log10_M1": [("poly", 12.1, -0.171), ("poly", 11.74, -0.07228), ("poly", 11.62, -0.055)],
        "log10_N": [("poly", -5.53, 0.329, -0.057), ("poly", -5.06, -0.015), ("poly", -4.72, -0.0808)],
        "alpha": [
            ("poly", 1.843, 0.08405, -0.02485),
            ("poly", 5.253, -1.502, 0.1609),
            ("poly", 2.53, -0.22, 0.0139),
        ],
        "beta": [("exp", 1.88, 2.74, -0.0623), ("poly", 0.707, -0.0879), ("exp", 31.5, 0.879, 0.17)],
        "scatter": [("poly", 0.4, -0.083, 0.007)],
    },
    "CO43": {
        "log10_M1": [("poly", 12.09, -0.1662), ("poly", 11.73, -0.07457), ("poly", 11.6, -0.0529)],
        "log10_N": [("poly", -5.35, 0.404, -0.0657), ("poly", -4.784, 0), ("poly", -4.4, -0.0744)],
        "alpha": [("poly", 2.24, -0.0891), ("poly", 5.74, -1.67, 0.178), ("poly", 2.59, -0.206, 0.012)],
        "beta": [("exp", 2.017, 2.87, -0.1127), ("poly", 0.762, -0.0984), ("exp", 41.6, 0.843, 0.172)],
        "scatter": [("poly", 0.42, -0.091, 0.0079)],
    },
    "CO54": {
        "log10_M1": [("poly", 12.12, -0.1796), ("poly", 11.73, -0.07789), ("poly", 11.58, -0.05359)],
        "log10_N": [
            ("poly", -5.37, 0.515, -0.0802),
            ("poly", -3.81, -0.359, 0.0419),
            ("poly", -4.21, -0.0674),
        ],
        "alpha": [
            ("poly", 2.14, 0.11, -0.0371),
            ("poly", 6.12, -1.77, 0.188),
            ("poly", 2.87, -0.257, 0.0157),
        ],
        "beta": [("exp", 2.39, 2.55, -0.089), ("poly", 0.846, -0.115), ("exp", 21.8, 0.957, 0.168)],
        "scatter": [("poly", 0.44, -0.085, 0.0063)],
    },
}


def fitted(line: str, quantity: str, z: Array) -> Array:
    """One of a line's quantities at the redshifts `z`."""
    pieces = [_FORMS[form](z, *coefficients) for form, *coefficients in FITS[line][quantity]]  # type: ignore[operator]
    return np.choose(np.searchsorted(JOINS, z, "right"), pieces, mode="clip")


def duty(mass: Array, z: Array) -> Array:
    """The share of haloes whose galaxy has not been quenched."""
    steepness = 1.37 - 0.190 * z + 0.0215 * z**2
    return np.where(z < JOINS[0], 1 / (1 + (mass / 10 ** (11.73 + 0.6634 * z)) ** steepness), 1.0)
