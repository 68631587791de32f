"""The CIB spectra of faintline's default model, from pyccl and tuned for speed.

One halo integral serves all bands, with the SED factored out, and it is kept while the halo parameters stay
the same. It is taken on a coarse grid and splined. Each spectrum is then a `Pk2D` and a call of `angular_cl`.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyccl as ccl
from scipy.interpolate import CubicSpline

COSMOLOGY = {"h": 0.6766, "Omega_c": 0.2607, "Omega_b": 0.0490, "n_s": 0.9665, "A_s": 2.105e-9, "m_nu": 0.0}
TRACERS = {"qso": (2.4, 0.35, 2.0, 3.2), "lrg": (0.55, 0.07, 0.43, 0.7)}  # mean, width and limits in z
Z_RANGE = (0.05, 6.0)


@dataclass(frozen=True)
class Accuracy:
    """Points in the halo integral and in the table of P(k, a), and the settings of the Limber integral."""

    halo_z: int
    halo_k: int
    halo_mass: int
    table_z: int
    table_k: int
    limber_tolerance: float


class PlainIntegrals(ccl.halos.HMCalculator):
    """Mass integrals without pyccl's term for haloes below the lower limit."""

    def start_at(self, log10_M_min):
        if log10_M_min != self._lmass[0]:
            self._lmass = np.linspace(log10_M_min, self._lmass[-1], self._lmass.size)
            self._mass = 10**self._lmass
            self._a_mf = self._a_bf = -1  # its cached mass function and bias are for other masses

    def _integrate_over_mf(self, array):
        return self._integrator(self._mf * array, self._lmass)

    def _integrate_over_mbf(self, array):
        return self._integrator(self._mf * self._bf * array, self._lmass)


class Splines:
    """The grids in a and ln k that `ell` needs within `z_range`, and the linear `power` on the finer one."""

    def __init__(self, cosmo, ell, z_range, accuracy, a_max=None):
        near, far = ccl.comoving_radial_distance(cosmo, 1 / (1 + np.array(z_range)))
        ln_k = np.log([0.95 * ell.min() / far, 1.05 * ell.max() / near])
        a_range = 1 / (1 + np.array(z_range[::-1])) * [0.99, 1.01]
        a_range[1] = a_max or a_range[1]
        self.coarse_a, self.a = (np.geomspace(*a_range, n) for n in (accuracy.halo_z, accuracy.table_z))
        self.coarse_ln_k, self.ln_k = (np.linspace(*ln_k, n) for n in (accuracy.halo_k, accuracy.table_k))
        self.power = ccl.linear_matter_power(cosmo, np.exp(self.ln_k), self.a)
        self.spread_a = CubicSpline(np.log(self.coarse_a), np.eye(accuracy.halo_z))(np.log(self.a))
        self.spread_k = CubicSpline(self.coarse_ln_k, np.eye(accuracy.halo_k))(self.ln_k).T

    def splined(self, coarse):
        return np.exp(self.spread_a @ np.log(coarse) @ self.spread_k)


class Peer:
    """Spectra of `pairs`, each two frequencies in GHz or a frequency and a tracer's name, at `ell`."""

    def __init__(self, pairs, ell, accuracy):
        ccl.gsl_params.INTEGRATION_LIMBER_EPSREL = accuracy.limber_tolerance
        self.pairs, self.ell = pairs, ell
        self.cosmo = ccl.Cosmology(**COSMOLOGY, Neff=3.044, matter_power_spectrum="linear")
        self.has_tracers = isinstance(pairs[0][1], str)
        z_range = (0.43, 3.2) if self.has_tracers else Z_RANGE
        self.tracers = {name: self._number_counts(*shape) for name, shape in TRACERS.items()}
        self.cib = ccl.CIBTracer(self.cosmo, z_min=Z_RANGE[0], z_max=Z_RANGE[1])
        self.haloes = PlainIntegrals(
            mass_function=ccl.halos.MassFuncTinker08(mass_def="200m"),
            halo_bias=ccl.halos.HaloBiasTinker10(mass_def="200m"),
            mass_def="200m",
            log10M_min=10,
            log10M_max=16,
            nM=accuracy.halo_mass,
        )
        concentration = ccl.halos.ConcentrationDuffy08(mass_def="200m")
        self.profile = ccl.halos.HaloProfileCIBShang12(
            mass_def="200m", concentration=concentration, nu_GHz=353
        )
        self.halo_profile = ccl.halos.HaloProfileCIBShang12(
            mass_def="200m", concentration=concentration, nu_GHz=353, s_z=0, L0=1
        )
        self.tables = Splines(self.cosmo, ell, z_range, accuracy)
        self.halo_power = lru_cache(maxsize=1)(self._halo_power)

    def __call__(
        self,
        log10_L0,
        T_d,
        delta,
        alpha_T=0.36,
        beta=1.75,
        log10_M_eff=12.6,
        sigma_M=0.707,
        log10_M_min=10,
        b_qso=3.5,
    ):
        self.profile.update_parameters(T0=T_d, alpha=alpha_T, beta=beta)
        bands = {nu for pair in self.pairs for nu in pair if not isinstance(nu, str)}
        evolution = 10**log10_L0 * self.tables.a**-delta
        amplitude = {
            nu: evolution * self.profile._spectrum(nu / self.tables.a, self.tables.a) for nu in bands
        }
        amplitude |= {"qso": b_qso, "lrg": 2.1}
        halo_power, spectra = self.halo_power(log10_M_eff, sigma_M, log10_M_min), []
        for first, second in self.pairs:
            table = np.log(halo_power * (amplitude[first] * amplitude[second])[:, None])
            power = ccl.Pk2D(a_arr=self.tables.a, lk_arr=self.tables.ln_k, pk_arr=table, is_logp=True)
            other = self.tracers.get(second, self.cib)
            spectra.append(ccl.angular_cl(self.cosmo, self.cib, other, self.ell, p_of_k_a=power))
        return np.concatenate(spectra)

    def _number_counts(self, mean, width, low, high):
        z = np.linspace(low, high, 200)
        nz = np.exp(-(((z - mean) / width) ** 2) / 2)
        return ccl.NumberCountsTracer(self.cosmo, has_rsd=False, dndz=(z, nz), bias=(z, np.ones_like(z)))

    def _halo_power(self, log10_M_eff, sigma_M, log10_M_min):
        """The three-dimensional spectrum for unit SED and evolution."""
        profile, k = self.halo_profile, np.exp(self.tables.coarse_ln_k)
        profile.update_parameters(log10Meff=log10_M_eff, siglog10M=sigma_M, Mmin=10**log10_M_min)
        self.haloes.start_at(log10_M_min)
        biased, within = [], []
        for a in self.tables.coarse_a:
            sed = profile._spectrum(353 / a, a)
            biased.append(self.haloes.I_1_1(self.cosmo, k, a, profile) / sed)
            if not self.has_tracers:
                pairs = ccl.halos.Profile2ptCIB()
                within.append(self.haloes.I_0_2(self.cosmo, k, a, profile, prof_2pt=pairs) / sed**2)
        if self.has_tracers:
            return self.tables.splined(biased) * self.tables.power
        return self.tables.splined(biased) ** 2 * self.tables.power + self.tables.splined(within)
