"""Spectral bands, in the convention that nu I_nu is constant across the band."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.curves import as_curve
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre, product_rule
from faintline.physics.units import (
    CMB_TEMPERATURE_UNITS,
    INTENSITY_UNITS,
    cmb_derivative,
    tsz_spectrum,
    unknown_unit,
)

# Arguments of `smooth_transmission`, fitted by tools/fit_planck_bands.py to the band averages of
# Planck Collaboration 2013 IX.
PLANCK_HFI: dict[int, tuple[float, ...]] = {
    100: (0.8567, 0.011, 1.1744, 0.0205, -0.4122, -0.0638, 0.081, 0.0588, -0.027),
    143: (0.8301, 0.0037, 1.1928, 0.0141, -0.7871, -0.2694, -1.4489, 0.042, -0.9337),
    217: (0.8471, 0.0085, 1.1639, 0.024, -0.3724, 0.5522, -0.6783, 0.3628, -0.2878),
    353: (0.8601, 0.0048, 1.1297, 0.0186, -0.0288, 0.7234, 0.6836, 0.6969, 0.9092),
    545: (0.8636, 0.0205, 1.1801, 0.011, -0.125, -0.0695, 0.1856, -0.3476, 0.1655),
    857: (0.8569, 0.0243, 1.1656, 0.012, -0.1885, -0.194, -0.0719, -0.365, 0.142),
}

_KEPT = (0.4, 2.0)  # times the nominal frequency; further out, measured curves hold only noise
_WIDTH_MATTERS = (
    0.1  # the share by which a usual band may differ from the single frequency that stands for it
)
_TSZ_PEAK = 1.8e9  # Jy/sr per unit y


def smooth_transmission(x: Array, *shape: float) -> Array:
    """Two logistic edges (place and width of each) times exp(polynomial), against x = nu / nu_nominal."""
    low, low_width, high, high_width, *polynomial = shape
    edges = np.logaddexp(0, (low - x) / low_width) + np.logaddexp(0, (x - high) / high_width)
    across = np.tanh((2 * x - low - high) / (high - low))
    return np.exp(np.polynomial.legendre.legval(across, polynomial) - edges)


@dataclass(frozen=True, eq=False)
class Band:
    """A band of nominal frequency `nu_GHz`. `Band(353)` is that single frequency.

    The `transmission` is linear between the tabulated `frequencies` (GHz) and zero outside them.
    """

    nu_GHz: float
    frequencies: Array | None = None
    transmission: Array | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not 1 <= self.nu_GHz <= 1e6:
            raise InputError(f"nu_GHz = {self.nu_GHz:g} is outside 1 to 1e6; frequencies are in GHz")
        if self.frequencies is None and self.transmission is None:
            return
        nu, tau = as_curve(self.frequencies, self.transmission, "a bandpass")
        if not (0 < nu[0] < nu[-1] and (np.diff(nu) >= 0).all() and np.trapezoid(tau, nu) > 0):
            raise InputError("a band needs ascending frequencies and a positive transmission; see from_table")
        object.__setattr__(self, "frequencies", nu)
        object.__setattr__(self, "transmission", tau)

    @classmethod
    def top_hat(cls, nu_GHz: float, width_GHz: float) -> Self:
        """A channel of full width `width_GHz`, centred on `nu_GHz`."""
        if not 1e-6 * nu_GHz <= width_GHz < 2 * nu_GHz:
            raise InputError(f"width_GHz = {width_GHz:g} must be between 1e-6 and 2 times nu_GHz")
        return cls(nu_GHz, nu_GHz + np.array([-0.5, 0.5]) * width_GHz, np.ones(2))

    @classmethod
    def planck(cls, nu_GHz: float) -> Self:
        """A smooth fit to Planck HFI's band at `nu_GHz`: 100, 143, 217, 353, 545 or 857."""
        if nu_GHz not in PLANCK_HFI:
            bands = ", ".join(map(str, PLANCK_HFI))
            raise InputError(f"Planck HFI has no {nu_GHz:g} GHz band; its bands are {bands}")
        x = np.linspace(0.6, 1.5, 451)
        transmission = smooth_transmission(x, *PLANCK_HFI[int(nu_GHz)])
        passed = transmission > 1e-6
        return cls(nu_GHz, nu_GHz * x[passed], transmission[passed])

    @classmethod
    def from_table(cls, nu_GHz: float, frequencies: ArrayLike, transmission: ArrayLike) -> Self:
        """A measured `transmission` at `frequencies` in GHz, in any order and normalisation.

        It is kept from 0.4 to 2 times the nominal frequency, `nu_GHz`.
        """
        nu, tau = as_curve(frequencies, transmission, "a bandpass")
        order = np.argsort(nu, kind="stable")
        nu, tau = nu[order], tau[order]
        if not tau.max() > 0 or tau.min() < -0.2 * tau.max():
            raise InputError("the transmission must be positive; give it as a ratio, not in decibels")
        kept = (nu >= _KEPT[0] * nu_GHz) & (nu <= _KEPT[1] * nu_GHz)
        passed = np.flatnonzero(tau > 0.05 * tau.max())
        low, high = nu[passed[[0, -1]]]
        # A coarse curve goes on to its next point, and a narrow channel's nominal frequency may be rounded.
        reach = nu[np.clip(passed[[0, -1]] + [-1, 1], 0, nu.size - 1)] * [0.98, 1.02]
        if not (kept[passed].all() and reach[0] <= nu_GHz <= reach[1]):
            raise InputError(
                f"the band transmits from {low:g} to {high:g}, far from nu_GHz = {nu_GHz:g}; "
                "it must be this band's curve, and its frequencies must be in GHz"
            )
        if np.unique(nu[kept]).size < 2:
            raise InputError(f"a bandpass needs two or more frequencies near {nu_GHz:g} GHz")
        return cls(nu_GHz, nu[kept], tau[kept])

    def weight(self, nu: Array) -> Array:
        """w at `nu` (GHz), in 1/GHz, such that the band reports the integral of w I_nu over nu."""
        if self.frequencies is None or self.transmission is None:
            raise InputError("a band with no width cannot hold a line; give it a bandpass")
        return np.interp(nu, self.frequencies, self.transmission, left=0, right=0) / self._samples[2]

    def quadrature(self, count: int) -> tuple[Array, Array]:
        """Up to `count` frequencies (GHz) and weights that give the band's reading of a smooth spectrum."""
        nu, weights, _ = self._samples
        ln_nu, node_weights = product_rule(np.log(nu), weights, count)
        return np.exp(ln_nu), node_weights

    @property
    def per_kelvin(self) -> float:
        """Jy/sr per K_CMB."""
        return self._reading(cmb_derivative)

    @property
    def per_compton_y(self) -> float:
        """Jy/sr per unit Compton y."""
        self._require_width(lambda band: band._reading(tsz_spectrum), "the tSZ effect", 0.005 * _TSZ_PEAK)
        return self._reading(tsz_spectrum)

    def unit_in_jy_sr(self, unit: str) -> float:
        """The size of `unit`, an intensity or a CMB temperature, in Jy/sr."""
        if unit in CMB_TEMPERATURE_UNITS:
            # An intensity can be colour-corrected to one frequency, but a CMB temperature is the band's own.
            self._require_width(Band._kelvin_of_dust, f"dust in {unit}")
            return CMB_TEMPERATURE_UNITS[unit] * self.per_kelvin
        if unit not in INTENSITY_UNITS:
            known = [*INTENSITY_UNITS, *CMB_TEMPERATURE_UNITS]
            raise unknown_unit(unit, known)
        return INTENSITY_UNITS[unit]

    def _reading(self, spectrum: Callable[[Array], Array]) -> float:
        nu, weights, _ = self._samples
        return float(weights @ spectrum(nu))

    def _kelvin_of_dust(self) -> float:
        return self._reading(lambda nu: nu**3.5) / max(self.per_kelvin, 1e-200)

    def _require_width(self, measure: Callable[["Band"], float], what: str, negligible: float = 0.0) -> None:
        """Refuse a single frequency if a band 30% wide, centred on it to 2%, would give another `measure`."""
        if self.frequencies is not None:
            return
        usual = [
            Band(self.nu_GHz, self.nu_GHz * centre * np.array([0.85, 1.15]), np.ones(2))
            for centre in (0.98, 1.02)
        ]
        single = measure(self)
        if max(abs(measure(band) - single) for band in usual) > max(_WIDTH_MATTERS * abs(single), negligible):
            raise InputError(
                f"at {self.nu_GHz:g} GHz, {what} depends on the band's width; give the field a bandpass, "
                "which for a narrow channel is { width_GHz = 1 }, or Band.top_hat in Python"
            )

    @cached_property
    def _samples(self) -> tuple[Array, Array, float]:
        """Fine frequencies, w dnu at each, and the integral of transmission times nu_nominal / nu."""
        if self.frequencies is None or self.transmission is None:
            return np.array([float(self.nu_GHz)]), np.ones(1), 0.0
        edges = np.union1d(self.frequencies, np.linspace(self.frequencies[0], self.frequencies[-1], 33))
        nu, step = gauss_legendre(edges, 2)
        passed = step * np.interp(nu, self.frequencies, self.transmission)
        width = float(passed @ (self.nu_GHz / nu))
        return nu, passed / width, width
