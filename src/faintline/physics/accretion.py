"""Star formation as a share of the baryons that a halo accretes (Maniyar, Bethermin & Lagache 2021).

Masses are M200m in Msun, which become the model's M200c. Rates are in Msun/yr, for Chabrier's IMF.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.core.exponential import exponentiated
from faintline.core.quadrature import gauss_legendre, product_rule
from faintline.core.settings import Setting, names_in, value_of
from faintline.physics.cosmology import Cosmology
from faintline.physics.haloes import convert_mass, subhalo_function

# tools/fit_maniyar.py gives the first four. With Tinker's haloes, the authors' values give too little power.
DEFAULTS = {"log10_M_eta": 12.45, "eta_max": 0.47, "sigma_eta": 2.03, "narrowing": 0.9}
DEFAULTS |= {"z_c": 1.5, "f_sub": 0.134 * math.log(10)}
DOMAINS = {"log10_M_eta": (8.0, 16.0), "eta_max": (0.0, math.inf), "sigma_eta": (0.1, math.inf)}
DOMAINS |= {"narrowing": (-math.inf, 1.0), "z_c": (0.1, math.inf), "f_sub": (0.0, 0.9)}

TYPICAL_SUBHALO = 0.25  # of its host's mass, among the satellites that give most of the shot noise
_EXTRA_SLOPE = 0.1  # accretion goes as mass to the power of 1 plus this


@dataclass(frozen=True)
class Accretion:
    """A share eta of the accreted baryons forms stars. It is lognormal in mass, and `eta_max` at its peak.

    The peak is at 10^`log10_M_eta` Msun, and `sigma_eta` wide in ln M. Below the redshift `z_c` its heavy
    side narrows, by the share `narrowing` at z = 0: that is their z_c tau / sigma, and cannot pass 1.
    Subhaloes hold `f_sub` of a halo's mass. Each is by default the parameter of its own name.
    """

    log10_M_eta: Setting = "log10_M_eta"
    eta_max: Setting = "eta_max"
    sigma_eta: Setting = "sigma_eta"
    narrowing: Setting = "narrowing"
    z_c: Setting = "z_c"
    f_sub: Setting = "f_sub"

    @property
    def parameters(self) -> tuple[str, ...]:
        return names_in(*astuple(self))

    @property
    def kinks(self) -> tuple[float, ...]:
        """The redshift at which the rates most likely bend."""
        return (DEFAULTS["z_c"] if isinstance(self.z_c, str) else self.z_c,)

    def require_ranges(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        """Refuse parameters whose `ranges` reach values that mean nothing."""
        for key, (low, high) in DOMAINS.items():
            name = getattr(self, key)
            if name in ranges and not low <= min(ranges[name]) <= max(ranges[name]) <= high:
                raise InputError(f"{name} must stay between {low:g} and {high:g}")

    def in_haloes(self, cosmology: Cosmology, mass: Array, z: Array) -> Callable[[Values], "Family"]:
        """Prepare for host haloes of this `mass`, at `z`. The two broadcast."""
        ln_mass = np.log(convert_mass(cosmology, mass, z, 200 / cosmology.matter_fraction(z)))
        baryons = cosmology.Omega_b / cosmology.Omega_m
        # The mean accretion of Fakhouri, Ma & Boylan-Kolchin 2010, onto a halo of 1e12 Msun.
        inflow = baryons * 46.1 * (1 + 1.11 * z) * cosmology.hubble(z) / (100 * cosmology.h)
        inflow = inflow * np.exp((1 + _EXTRA_SLOPE) * (ln_mass - math.log(1e12)))

        def family(values: Values) -> Family:
            log10_peak, eta_max, sigma, narrowing, z_c, f_sub = (value_of(each, values) for each in settings)
            height = ln_mass + (np.log1p(-f_sub) - math.log(10) * log10_peak)
            heavy = sigma * (1 - narrowing * np.maximum(1 - z / z_c, 0))
            widths = np.sqrt(0.5) / sigma, np.sqrt(0.5) / np.maximum(heavy, 1e-9)
            loss = _loss(height, *widths)
            central = inflow * (eta_max * (1 - f_sub) ** (1 + _EXTRA_SLOPE)) * exponentiated(-loss)
            return Family(self, central, height, widths, loss, f_sub)

        settings = astuple(self)
        return family


def _loss(height: Array, light: Array, heavy: Array) -> Array:
    """-ln(eta / eta_max) at `height` in ln M above the peak, with these inverse widths on either side."""
    scaled = np.where(height > 0, heavy, light)
    scaled *= height
    return np.square(scaled, out=scaled)


@dataclass(frozen=True, eq=False)
class Family:
    """The galaxies of some haloes: the `central` one's rate, and what gives those of its satellites."""

    model: Accretion
    central: Array
    height: Array
    widths: tuple[Array, Array]
    loss: Array
    f_sub: Array

    def dimming(self, ln_ratio: Array | float) -> Array:
        """ln of a satellite's rate over its central's, given that of their masses.

        It forms stars as a central of its mass would, but no faster for its mass than its own central does.
        """
        gain = self.loss - _loss(self.height + ln_ratio, *self.widths)
        gain += (1 + _EXTRA_SLOPE) * ln_ratio
        return np.minimum(gain, ln_ratio, out=gain)

    def subhaloes(self, count: int) -> Iterator[tuple[float, Array]]:
        """`count` values of ln(mass over the central's), each with the subhaloes that it stands for."""
        ratios, steps = _subhalo_rule(count)
        numbers = steps[:, None] * subhalo_function(ratios[:, None] * (1 - self.f_sub))
        return zip(np.log(ratios).tolist(), numbers, strict=True)


@cache
def _subhalo_rule(count: int) -> tuple[Array, Array]:
    """Mass ratios below 1 and their steps in ln(ratio). Subhaloes' mass is spread evenly in ratio^0.3."""
    u, du = gauss_legendre(np.linspace(0, 1, 65), 4)

    def mass_per_ln(u: Array) -> Array:
        return u ** (1 / 0.3) * subhalo_function(u ** (1 / 0.3) * (1 - DEFAULTS["f_sub"]))

    nodes, weights = product_rule(u, mass_per_ln(u) * du / (0.3 * u), count)
    return nodes ** (1 / 0.3), weights / mass_per_ln(nodes)
