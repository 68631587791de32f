"""The dust continuum: a galaxy's mean radiation field U picks its spectrum from a family of templates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.polynomial import Chebyshev

from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.ranges import POSITIVE, SCATTER, require_ranges
from faintline.io.sides import read_grid
from faintline.physics.units import C_KM_S, JY_MPC2_GHZ_IN_L_SUN

FITTED_MICRON = (15.0, 20_000.0)

# Chebyshev series in ln(wavelength) for ln T at three values of U, fitted by tools/fit_sides_tables.py
# to the templates of Magdis et al. 2012 and Bethermin et al. 2017.
_MAIN_SEQUENCE = {
    4.0: (-6.6266, -6.6126, -1.3966, 1.8668, 0.3095, -0.6115, 0.0556, 0.0595, -0.0309, 0.1162, 0.0168),
    16.0: (-6.8498, -6.8011, -0.8154, 2.0261, -0.1753, -0.5515, 0.1438, 0.0273, 0.0685, 0.0338, -0.0047),
    64.0: (-7.0088, -6.8538, -0.4614, 2.0255, -0.4685, -0.4828, 0.2276, -0.0110, 0.1052, -0.0595, -0.0093),
}
_STARBURST = {
    16.0: (-6.9526, -6.4839, -1.1881, 2.1983, -0.1646, -0.6074, 0.2349, -0.0847, 0.1400, -0.0008, 0.0129),
    48.0: (-6.9305, -6.9521, -0.4071, 1.9556, -0.4423, -0.3858, 0.0865, 0.1042, 0.0337, -0.0134, -0.0069),
    96.0: (-7.0097, -7.0698, 0.0000, 1.7534, -0.5531, -0.2860, 0.0698, 0.1389, 0.0018, -0.0548, 0.0104),
}

_LN_MICRON, _STEP = np.linspace(0, np.log(1e6), 2**14, retstep=True)


@dataclass(frozen=True, eq=False)
class DustTemplates:
    """T = nu L_nu / L_IR at a few values of U. ln T is linear in ln U between and beyond them.

    `ln_T` has a row for each of `ln_U`, on a fixed grid of wavelengths from 1 micron to 1 m.
    `roughness` is the relative size of the kinks that interpolation leaves in a spectrum.
    """

    ln_U: Array
    ln_T: Array  # (U, wavelength)
    roughness: float

    __repr__ = short_repr

    @classmethod
    def read(cls, path: Path | str) -> "DustTemplates":
        """Read the table at `path`: like SIDES's, a row for each wavelength in micron, a column a U."""
        micron, U, T = read_grid(Path(path), "wavelengths", "values of U")
        if U.size < 2 or min(micron[0], U[0], T.min()) <= 0:
            raise InputError(
                f"{path}: there must be two or more templates, and every number must be positive"
            )
        if micron[0] > 40 or micron[-1] < 1000:
            raise InputError(
                f"{path}: wavelengths must span 40 to 1000 micron, not {micron[0]:g} to {micron[-1]:g}"
            )
        ln_T = [
            _continued(np.log(np.interp(np.exp(_LN_MICRON), micron, column)), micron[0], micron[-1])
            for column in T.T
        ]
        return cls(np.log(U), np.array(ln_T), roughness=3e-4)

    @classmethod
    def from_series(
        cls, series: Mapping[float, Sequence[float]], *, feature: bool = False
    ) -> "DustTemplates":
        """From a Chebyshev `series` for ln T over `FITTED_MICRON` at each U, and any narrow `feature`."""
        curves = (Chebyshev(terms, np.log(FITTED_MICRON))(_LN_MICRON) for terms in series.values())
        bump = ln_feature(np.exp(_LN_MICRON)) if feature else 0.0
        ln_T = [_continued(curve + bump, *FITTED_MICRON) for curve in curves]
        return cls(np.log(list(series)), np.array(ln_T), roughness=1e-6)

    def __call__(self, micron: Array, U: Array) -> Array:
        """T at rest wavelengths that broadcast against `U`."""
        ln_U = np.log(U)
        knot = np.clip(np.searchsorted(self.ln_U, ln_U) - 1, 0, self.ln_U.size - 2)
        up = (ln_U - self.ln_U[knot]) / np.diff(self.ln_U)[knot]
        position = np.clip(np.log(micron) / _STEP, 0, _LN_MICRON.size - 1.001)
        cell = position.astype(np.intp)
        along = position - cell
        cell = cell + knot * _LN_MICRON.size

        def template(offset: int) -> Array:
            left = self.ln_T.ravel()[offset:].take(cell)
            return left + along * (self.ln_T.ravel()[offset + 1 :].take(cell) - left)

        cooler = template(0)
        return np.exp(cooler + up * (template(_LN_MICRON.size) - cooler))


def ln_feature(micron: Array) -> Array:
    """What the templates' bump at 140 micron adds to ln T. It is too narrow for a series to follow."""
    return 0.072 / (1 + (np.log(micron / 140.6) / 0.0925) ** 2)


def _continued(ln_T: Array, shortest: float, longest: float) -> Array:
    """A template that goes on as a power law outside the wavelengths where it is known, and never rises."""
    first, last = np.flatnonzero((np.log(shortest) <= _LN_MICRON) & (np.log(longest) >= _LN_MICRON))[[0, -1]]
    index = np.arange(ln_T.size)
    blue = max(ln_T[first + 1] - ln_T[first], 0) * np.minimum(index - first, 0)
    red = min(ln_T[last] - ln_T[last - 1], 0) * np.maximum(index - last, 0)
    return ln_T[np.clip(index, first, last)] + blue + red


@cache
def _built_in() -> tuple[DustTemplates, DustTemplates]:
    return DustTemplates.from_series(_MAIN_SEQUENCE), DustTemplates.from_series(_STARBURST)


@dataclass(frozen=True)
class GalaxyDust:
    """Each galaxy's mean radiation field U, over the Milky Way's, which picks its dust template.

    `main_sequence_templates` and `starburst_templates` take the place of the built-in ones.

    U_0, evolution, z_max: on the main sequence, the radiation field is U = `U_0` 10^(`evolution` min(z,
        `z_max`)) times the Milky Way's.
    U_starburst: the lowest U of a starburst.
    scatter [dex]: the scatter of U.
    """

    U_0: float = 5.0
    evolution: float = 0.25
    z_max: float = 4.0
    U_starburst: float = 31.0
    scatter: float = 0.2
    main_sequence_templates: DustTemplates | None = None
    starburst_templates: DustTemplates | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_ranges(
            self, U_0=POSITIVE, evolution=(-1, 1), z_max=(0, 20), U_starburst=(0, 1e6), scatter=SCATTER
        )

    @property
    def templates(self) -> tuple[DustTemplates, DustTemplates]:
        """Those of the main sequence and of starbursts; the built-in ones unless others are given."""
        return self.main_sequence_templates or _built_in()[0], self.starburst_templates or _built_in()[1]

    def median_U(self, z: Array, starburst: Flags) -> Array:
        """U of galaxies at the redshifts `z`, by whether each is a `starburst`."""
        U = self.U_0 * 10 ** (self.evolution * np.minimum(z, self.z_max))
        return np.where(starburst, np.maximum(U, self.U_starburst), U)

    def spectrum(self, nu_GHz: Array, z: Array, U: Array, starburst: Flags) -> Array:
        """Flux densities (frequency, galaxy) in Jy, for a lensed L_IR / D_L^2 of 1 Lsun/Mpc^2.

        `nu_GHz` are observed. Each galaxy has a redshift `z` and a `U`, and is a `starburst` or not.
        """
        micron = (C_KM_S / nu_GHz)[:, None] / (1 + z)
        U = np.clip(np.round(U, 1), 0.1, 300.1)  # SIDES's grid
        calm, bursting = self.templates
        T = calm(micron, U)
        T[:, starburst] = bursting(micron[:, starburst], U[starburst])
        return T / (4 * np.pi * JY_MPC2_GHZ_IN_L_SUN * nu_GHz[:, None])
