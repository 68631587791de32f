"""Halo abundance, bias and structure. Masses are in Msun and lengths in comoving Mpc.

Arguments broadcast against each other. `overdensity` is relative to the mean matter density.
"""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import RectBivariateSpline
from scipy.special import sici

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.beams import FWHM_PER_SIGMA
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.units import G_MPC_KM2_S2_PER_MSUN

LOG10_MASS_RANGE = (6.0, 16.0)
COLLAPSE_THRESHOLD = 1.68647

MassDefinition = Literal["200m", "200c", "500c", "vir"]

# Tinker et al. 2008, Table 2: overdensity, then A, a, b and c at z = 0.
_TINKER = np.array(
    [
        [200, 300, 400, 600, 800, 1200, 1600, 2400, 3200],
        [0.186, 0.200, 0.212, 0.218, 0.248, 0.255, 0.260, 0.260, 0.260],
        [1.47, 1.52, 1.56, 1.61, 1.87, 2.13, 2.30, 2.53, 2.66],
        [2.57, 2.25, 2.05, 1.87, 1.59, 1.51, 1.46, 1.44, 1.41],
        [1.19, 1.27, 1.34, 1.45, 1.58, 1.80, 1.97, 2.24, 2.44],
    ]
)


def overdensity_of(cosmology: Cosmology, definition: MassDefinition, z: ArrayLike) -> Array:
    """That of haloes in a `definition` of mass. The virial one is from Bryan & Norman 1998."""
    matter = cosmology.matter_fraction(z)
    virial = 18 * np.pi**2 + 82 * (matter - 1) - 39 * (matter - 1) ** 2
    return {"200m": 200 * matter, "200c": 200, "500c": 500, "vir": virial}[definition] / matter


def halo_radius(cosmology: Cosmology, mass: ArrayLike, overdensity: ArrayLike = 200.0) -> Array:
    """The radius within which `mass` has the given overdensity."""
    return np.cbrt(np.divide(mass, overdensity) * 3 / (4 * np.pi * cosmology.matter_density))


@lru_cache(maxsize=8)
def _ln_sigma_table(cosmology: Cosmology) -> RectBivariateSpline:
    ln_a = np.linspace(0, np.log1p(Z_MAX), 24)
    ln_mass = np.log(10) * np.linspace(LOG10_MASS_RANGE[0] - 0.5, LOG10_MASS_RANGE[1] + 0.5, 56)
    ln_k, step = np.linspace(np.log(1e-4), np.log(2e4), 1000, retstep=True)
    k = np.exp(ln_k)
    x = k[:, None] * halo_radius(cosmology, np.exp(ln_mass), 1.0)
    top_hat = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    top_hat[x < 1e-2] = 1.0  # where the difference above has lost its digits
    variance = (k**3 * cosmology.linear_power(k, np.expm1(ln_a)[:, None])) @ top_hat**2
    return RectBivariateSpline(ln_a, ln_mass, np.log(variance * step / (2 * np.pi**2)) / 2)


def _ln_sigma(cosmology: Cosmology, mass: ArrayLike, z: ArrayLike, derivative: int = 0) -> Array:
    low, high = LOG10_MASS_RANGE
    if np.min(mass) < 10 ** (low - 0.5) or np.max(mass) > 10 ** (high + 0.5):
        raise InputError(f"halo masses must lie between 1e{low:g} and 1e{high:g} Msun")
    if np.max(z) > Z_MAX + 1e-6:
        raise InputError(f"haloes are tabulated up to z = {Z_MAX:g}, not {np.max(z):g}")
    return _ln_sigma_table(cosmology).ev(np.log1p(z), np.log(mass), dy=derivative)


def sigma(cosmology: Cosmology, mass: ArrayLike, z: ArrayLike) -> Array:
    """The rms linear density contrast in spheres that hold `mass` on average."""
    return np.exp(_ln_sigma(cosmology, mass, z))


def mass_function(
    cosmology: Cosmology, mass: ArrayLike, z: ArrayLike, overdensity: ArrayLike = 200.0
) -> Array:
    """dn/dlnM in 1/Mpc^3 (Tinker et al. 2008), with its redshift scaling applied at every z."""
    log_overdensity = np.log10(overdensity)
    amplitude, slope, pivot, cutoff = (
        np.interp(log_overdensity, np.log10(_TINKER[0]), row) for row in _TINKER[1:]
    )
    growth = np.add(1.0, z)
    pivot_evolution = 10 ** -((0.75 / (log_overdensity - np.log10(75))) ** 1.2)
    rms = sigma(cosmology, mass, z)
    power_law = (rms / (pivot * growth**-pivot_evolution)) ** (-slope * growth**-0.06)
    multiplicity = amplitude * growth**-0.14 * (power_law + 1) * np.exp(-cutoff / rms**2)
    return multiplicity * np.divide(cosmology.matter_density, mass) * -_ln_sigma(cosmology, mass, z, 1)


def halo_bias(cosmology: Cosmology, mass: ArrayLike, z: ArrayLike, overdensity: ArrayLike = 200.0) -> Array:
    """The linear bias of Tinker et al. 2010."""
    peak = COLLAPSE_THRESHOLD / sigma(cosmology, mass, z)
    y = np.log10(overdensity)
    damping = np.exp(-((4 / y) ** 4))
    slope = 0.44 * y - 0.88
    return (
        1
        - (1 + 0.24 * y * damping) * peak**slope / (peak**slope + COLLAPSE_THRESHOLD**slope)
        + 0.183 * peak**1.5
        + (0.019 + 0.107 * y + 0.19 * damping) * peak**2.4
    )


def concentration(cosmology: Cosmology, mass: ArrayLike, z: ArrayLike) -> Array:
    """The NFW concentration of a halo of mass M200m (Duffy et al. 2008)."""
    return 10.14 * np.multiply(mass, cosmology.h / 2e12) ** -0.081 * np.add(1.0, z) ** -1.01


def line_width(cosmology: Cosmology, mass: ArrayLike, z: ArrayLike) -> Array:
    """The rms length in redshift space of a Gaussian line whose FWHM is its halo's circular speed."""
    hubble = cosmology.hubble(z)
    speed = np.cbrt(10 * G_MPC_KM2_S2_PER_MSUN * np.multiply(mass, hubble))
    return np.add(1.0, z) * speed / (FWHM_PER_SIGMA * hubble)


def nfw_enclosed(x: Array) -> Array:
    """The NFW mass within `x` scale radii, in units of 4 pi rho_s r_s^3."""
    return np.log1p(x) - x / (1 + x)


def nfw_transform(
    cosmology: Cosmology,
    k: ArrayLike,
    mass: ArrayLike,
    z: ArrayLike,
    *,
    ringing: bool = True,
    core: float = 1.0,
    edge: Array | float = 1.0,
) -> Array:
    """The Fourier transform of an NFW profile cut at R200m, 1 at k = 0. `k` is in 1/Mpc.

    Without `ringing`, the oscillations that the cut makes fade as `edge_fading` says.
    `core` multiplies the scale radius, and `edge` the radius of the cut.
    """
    c = concentration(cosmology, mass, z) * edge / core
    x = np.maximum(np.multiply(k, edge * halo_radius(cosmology, mass) / c), 1e-12)
    outer, sine, cosine = (1 + c) * x, np.sin(x), np.cos(x)
    (si, ci), (si_outer, ci_outer) = sici(x), sici(outer)
    cut = sine * (si_outer - np.pi / 2) + cosine * ci_outer - np.sin(c * x) / outer
    return (
        sine * (np.pi / 2 - si) - cosine * ci + cut * (1 if ringing else edge_fading(c * x))
    ) / nfw_enclosed(c)


def edge_fading(phase: Array) -> Array:
    """1 while k times a profile's outer radius is small, and 0 once it oscillates many times across a dex.

    By then the oscillations cancel in an integral over mass, where a finite grid would alias them.
    """
    return np.exp(-((phase / 16) ** 8))


def convert_mass(cosmology: Cosmology, mass: ArrayLike, z: ArrayLike, overdensity: ArrayLike) -> Array:
    """The mass at another overdensity of an NFW halo whose M200m is `mass`."""
    c = concentration(cosmology, mass, z)
    ratio = np.divide(overdensity, 200)
    x = c
    for _ in range(24):  # a contraction by 2/3 or better
        x = c * np.cbrt(nfw_enclosed(x) / nfw_enclosed(c) / ratio)
    return np.multiply(mass, ratio * (x / c) ** 3)


def subhalo_function(ratio: Array) -> Array:
    """dN/dln m of subhaloes with `ratio` times their host's mass (Tinker & Wetzel 2010)."""
    return np.where(ratio <= 1, 0.30 * ratio**-0.7 * np.exp(-9.9 * np.minimum(ratio, 1) ** 2.5), 0.0)
