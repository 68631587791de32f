"""Distances and the matter power spectrum. This module alone calls CAMB, and caches its tables."""

import hashlib
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from importlib.metadata import version
from typing import Any, Literal, Self, TypeAlias
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline, RectBivariateSpline
from scipy.special import spherical_jn

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.files import cache_folder, replacing
from faintline.physics.units import RHO_CRITICAL_H2, T_CMB

Z_MAX = 20.0
Z_NEAREST = 1e-3  # integrals that weigh by 1 / distance^2 start here
Z_LOCAL = 0.05  # a small field holds few of the nearer galaxies, though they can rule a mean over many fields
K_MAX = 200.0  # 1/Mpc
Z_LAST_SCATTERING = 1100.0

_Arrays: TypeAlias = dict[str, Array]

_CACHE_FORMAT = 3
_CMB_ELL_MAX = 8000
_CMB_ELL_MARGIN = 2000  # lensing draws on higher multipoles
_OPTICAL_DEPTH = 0.056
_CMB_TAIL_SLOPE = -3.9  # CAMB's, from ell = 8000 to 11,000
_LN_A_BACKGROUND = np.linspace(0, np.log1p(Z_MAX), 256)
_LN_A_POWER = np.linspace(0, np.log1p(Z_MAX), 32)
# CAMB's halofit drops to the linear spectrum at once, near z = 8.5. A spline would ring about that step.
_HALOFIT_STEPS = 8
_LN_A_HALOFIT = np.linspace(0, np.log1p(Z_MAX), _HALOFIT_STEPS * (_LN_A_POWER.size - 1) + 1)
_LN_K = np.linspace(np.log(1e-4), np.log(K_MAX), 726)
_K_PIVOT = 0.05  # 1/Mpc
ACCEPTED = {
    "h": (0.3, 1.2),
    "Omega_c": (0.02, 0.9),
    "Omega_b": (0.01, 0.15),
    "n_s": (0.5, 1.5),
    "A_s": (1e-10, 2e-8),
    "m_nu": (0.0, 2.0),
    "sigma_8": (0.1, 3.0),
}


class _FromSigma8(float):
    """An A_s that `sigma_8` gave, and that a copy with other parameters works out anew."""


@dataclass(frozen=True)
class Cosmology:
    """Flat LCDM, by default Planck 2018.

    h [100 km/s/Mpc]: the Hubble constant.
    Omega_c, Omega_b: today's densities of cold dark matter and of baryons.
    n_s, A_s: the slope and the amplitude of the primordial spectrum at k = 0.05/Mpc.
    sigma_8: today's linear rms of all matter, neutrinos included, in spheres of 8 Mpc/h. It takes the place
        of `A_s`.
    m_nu [eV]: the mass of the one massive neutrino.
    power: the matter spectrum in two-halo terms. Haloes always form from the linear one. "halofit" suits
        galaxy cross-powers at small scales, but beside a one-halo term it counts those scales twice.
    """

    h: float = 0.6766
    Omega_c: float = 0.2607
    Omega_b: float = 0.0490
    n_s: float = 0.9665
    A_s: float = 2.105e-9
    m_nu: float = 0.06
    power: Literal["linear", "halofit"] = "linear"
    sigma_8: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name, (low, high) in ACCEPTED.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"{name} = {value:g} is outside the accepted range, {low:g} to {high:g}")
        if self.power not in ("linear", "halofit"):
            raise InputError(f"power must be 'linear' or 'halofit', not {self.power!r}")
        if self.sigma_8 is not None:
            if self.A_s != Cosmology.A_s and not isinstance(self.A_s, _FromSigma8):
                raise InputError("A_s and sigma_8 both set the amplitude; give one")
            unscaled = replace(self, A_s=Cosmology.A_s, sigma_8=None, power="linear")
            amplitude = unscaled.A_s * (self.sigma_8 / unscaled.rms_8) ** 2
            if not ACCEPTED["A_s"][0] <= amplitude <= ACCEPTED["A_s"][1]:
                raise InputError(
                    f"sigma_8 = {self.sigma_8:g} needs A_s = {amplitude:.3g}, which is not accepted"
                )
            object.__setattr__(self, "A_s", _FromSigma8(amplitude))

    def changed(self, **values: Any) -> Self:
        """With other `values` of some parameters. Either of `A_s` and `sigma_8` takes the other's place."""
        if "A_s" in values or "sigma_8" in values:
            values = {"A_s": Cosmology.A_s, "sigma_8": None} | values
        return replace(self, **values)

    @property
    def rms_8(self) -> float:
        """The sigma_8 that it has, whether that or `A_s` was given."""
        ln_k, step = np.linspace(_LN_K[0], _LN_K[-1], 4000, retstep=True)
        k = np.exp(ln_k)
        top_hat = 3 * spherical_jn(1, k * 8 / self.h) / (k * 8 / self.h)
        return math.sqrt(step * (k**3 * self.linear_power(k, 0.0)) @ top_hat**2 / (2 * np.pi**2))

    @property
    def Omega_m(self) -> float:
        """The matter density today, massive neutrinos included."""
        return self.Omega_c + self.Omega_b + self.m_nu / (93.14 * self.h**2)

    @property
    def matter_density(self) -> float:
        """The comoving mean density of matter, in Msun/Mpc^3."""
        return self.Omega_m * RHO_CRITICAL_H2 * self.h**2

    @property
    def last_scattering_distance(self) -> float:
        """The comoving distance to z = 1100, in Mpc."""
        return _tables(self).last_scattering

    def comoving_distance(self, z: ArrayLike) -> Array:
        """To the redshifts `z`, in Mpc."""
        return _tables(self).distance(_ln_a(z))

    def redshift_at(self, distance: ArrayLike) -> Array:
        """The redshift at a comoving `distance` in Mpc."""
        return np.expm1(_tables(self).inverse_distance(distance))

    def hubble(self, z: ArrayLike) -> Array:
        """H at `z`, in km/s/Mpc."""
        return np.exp(_tables(self).ln_hubble(_ln_a(z)))

    def matter_fraction(self, z: ArrayLike) -> Array:
        """Omega_m at `z`."""
        return self.Omega_m * np.add(1, z) ** 3 * (100 * self.h / self.hubble(z)) ** 2

    def linear_power(self, k: ArrayLike, z: ArrayLike) -> Array:
        """The linear total-matter spectrum in Mpc^3, at `k` (1/Mpc) and `z`, which broadcast."""
        return _power(_tables(self).ln_linear, k, z)

    def matter_power(self, k: ArrayLike, z: ArrayLike) -> Array:
        """The spectrum that `power` chooses in Mpc^3, at `k` (1/Mpc) and `z`, which broadcast."""
        return _power(_tables(self).ln_chosen, k, z)

    def growth_rate(self, z: ArrayLike) -> Array:
        """f = d ln D / d ln a at `z`. Massive neutrinos make it depend on scale; this is at k = 0.05/Mpc."""
        return -_tables(self).ln_linear.ev(_ln_a(z), np.log(0.05), dx=1) / 2

    def cmb_power(self, ell: ArrayLike) -> Array:
        """The lensed CMB's temperature spectrum at `ell`, in K^2 sr. Past 8000 it is a power law."""
        spectrum = _cached("cmb", self, _run_camb_for_cmb)["temperature"]
        ell = np.asarray(ell, dtype=float)
        tail = np.maximum(ell / _CMB_ELL_MAX, 1) ** _CMB_TAIL_SLOPE
        return np.interp(ell, np.arange(spectrum.size), spectrum) * tail


def _ln_a(z: ArrayLike) -> Array:
    """ln(1 + z), refusing redshifts that the tables do not reach."""
    z = np.asarray(z, dtype=float)
    if z.size and not (z.min() >= -1e-9 and z.max() <= Z_MAX + 1e-6):
        raise InputError(f"redshifts must lie between 0 and {Z_MAX:g}, not {z.min():g} to {z.max():g}")
    return np.log1p(z)


def _power(spline: RectBivariateSpline, k: ArrayLike, z: ArrayLike) -> Array:
    """Evaluate a table of ln P, continuing it as a power law past either end in k."""
    ln_k, ln_a = np.broadcast_arrays(np.log(k), _ln_a(z))
    inside = np.clip(ln_k, _LN_K[0], _LN_K[-1])
    ln_power = spline.ev(ln_a, inside)
    if (beyond := ln_k != inside).any():
        ln_power[beyond] += (ln_k - inside)[beyond] * spline.ev(ln_a[beyond], inside[beyond], dy=1)
    return np.exp(ln_power)


class _Tables:
    def __init__(self, arrays: _Arrays) -> None:
        self._arrays = arrays
        self.last_scattering = float(arrays["last_scattering"])
        self.distance = CubicSpline(_LN_A_BACKGROUND, arrays["distance"])
        self.inverse_distance = CubicSpline(arrays["distance"], _LN_A_BACKGROUND)
        self.ln_hubble = CubicSpline(_LN_A_BACKGROUND, np.log(arrays["hubble"]))

    @cached_property
    def ln_linear(self) -> RectBivariateSpline:
        return RectBivariateSpline(_LN_A_POWER, _LN_K, np.log(self._arrays["linear"]))

    @cached_property
    def ln_chosen(self) -> RectBivariateSpline:
        if "halofit" not in self._arrays:
            return self.ln_linear
        return RectBivariateSpline(_LN_A_HALOFIT, _LN_K, np.log(self._arrays["halofit"]), kx=1)


@lru_cache(maxsize=8)
def _tables(cosmology: Cosmology) -> _Tables:
    if cosmology.power == "halofit":
        return _Tables(_cached("camb", cosmology, _run_camb))
    # The linear spectrum is proportional to the primordial one, so one run serves every A_s and n_s.
    run = cosmology.changed(A_s=Cosmology.A_s, n_s=Cosmology.n_s)
    arrays = _cached("camb", run, _run_camb)
    tilt = (np.exp(_LN_K) / _K_PIVOT) ** (cosmology.n_s - run.n_s)
    return _Tables(arrays | {"linear": arrays["linear"] * (cosmology.A_s / run.A_s * tilt)})


def _cached(kind: str, cosmology: Cosmology, run: Callable[[Cosmology], _Arrays]) -> _Arrays:
    numbers = [float(getattr(cosmology, name)) for name in ACCEPTED if name != "sigma_8"]
    key = hashlib.sha256(
        f"{_CACHE_FORMAT} {version('camb')} {numbers} {cosmology.power}".encode()
    ).hexdigest()[:24]
    path = cache_folder() / f"{kind}-{key}.npz"
    # The cache only saves time: one that is missing, damaged or read-only must not stop a run.
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
        return dict(stored)
    import camb

    try:
        arrays = run(cosmology)
    except camb.CAMBError as error:
        raise InputError(f"CAMB cannot compute this cosmology: {error}") from None
    with suppress(OSError), replacing(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)
    return arrays


def camb_settings(cosmology: Cosmology, **more: Any) -> Any:
    """CAMB's parameters for a cosmology."""
    import camb

    h = cosmology.h
    return camb.set_params(
        H0=100 * h,
        ombh2=cosmology.Omega_b * h**2,
        omch2=cosmology.Omega_c * h**2,
        mnu=cosmology.m_nu,
        num_massive_neutrinos=int(cosmology.m_nu > 0),
        nnu=3.044,
        TCMB=T_CMB,
        As=cosmology.A_s,
        ns=cosmology.n_s,
        halofit_version="takahashi",
        **more,
    )


def _run_camb_for_cmb(cosmology: Cosmology) -> _Arrays:
    import camb

    # Past ell = 3000 the spectrum is mostly lensing, by non-linear structure.
    highest = _CMB_ELL_MAX + _CMB_ELL_MARGIN
    settings = camb_settings(cosmology, tau=_OPTICAL_DEPTH, lmax=highest, lens_potential_accuracy=8)
    spectra = camb.get_results(settings).get_total_cls(_CMB_ELL_MAX, CMB_unit="K", raw_cl=True)
    return {"temperature": spectra[:, 0]}


def _run_camb(cosmology: Cosmology) -> _Arrays:
    import camb

    halofit = cosmology.power == "halofit"
    z_power, z_background = np.expm1(_LN_A_HALOFIT if halofit else _LN_A_POWER), np.expm1(_LN_A_BACKGROUND)
    settings = camb_settings(cosmology, WantCls=False)
    settings.set_matter_power(redshifts=z_power[::-1], kmax=K_MAX, nonlinear=halofit, silent=True)
    results = camb.get_results(settings)

    def spectrum(nonlinear: bool) -> Array:
        table = results.get_matter_power_interpolator(nonlinear, hubble_units=False, k_hunit=False)
        return table.P(z_power, np.exp(_LN_K))

    arrays = {
        "distance": results.comoving_radial_distance(z_background),
        "last_scattering": np.array(results.comoving_radial_distance(Z_LAST_SCATTERING)),
        "hubble": results.hubble_parameter(z_background),
        "linear": spectrum(False),
    }
    if halofit:
        arrays |= {"linear": arrays["linear"][::_HALOFIT_STEPS], "halofit": spectrum(True)}
    return arrays
