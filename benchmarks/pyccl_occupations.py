"""A galaxy occupation with itself, Compton y and dust, from pyccl and tuned for speed.

All that no free parameter changes is found once: mass functions, biases, the profiles of dust and matter,
and the gas's too while its mass bias stays the same. The occupation is evaluated once for all the spectra.
"""

from functools import lru_cache

import numpy as np
import pyccl as ccl
from pyccl_peer import COSMOLOGY, Splines
from scipy.integrate import simpson

SAMPLE = (0.6, 0.1, 0.3, 0.9)  # mean, width and limits in z
_Z_FAR = 1.15  # past the sample, however it moves
_HALOES = {"mass_def": "200m", "concentration": ccl.halos.ConcentrationDuffy08(mass_def="200m")}


class OccupationPeer:
    """Spectra at `ell` of `pairs`, each "g", "y" or a frequency in GHz with the sample, "g"."""

    def __init__(self, pairs, ell, accuracy):
        ccl.gsl_params.INTEGRATION_LIMBER_EPSREL = accuracy.limber_tolerance
        halofit = {"camb": {"halofit_version": "takahashi", "kmax": 20}}
        cosmo = ccl.Cosmology(**COSMOLOGY, Neff=3.044, matter_power_spectrum="camb", extra_parameters=halofit)
        self.cosmo, self.others, self.ell = cosmo, [first for first, _ in pairs], ell
        self.tables = tables = Splines(cosmo, ell, (0.1, _Z_FAR), accuracy, a_max=1.0)
        self.k, self.kernel_points = np.exp(tables.coarse_ln_k), 4 * accuracy.table_z
        self.tracers = {"y": ccl.tSZTracer(cosmo, z_max=_Z_FAR), "dust": ccl.CIBTracer(cosmo, z_max=_Z_FAR)}
        self.mass = np.logspace(10, 16, accuracy.halo_mass)
        self.number, self.biased = self._abundances(self.mass, "200m")
        self.gas_mass = np.logspace(11, 16, accuracy.halo_mass)
        self.gas_biased = self._abundances(self.gas_mass, "500c")[1]
        to_500c = ccl.halos.mass_translator(
            mass_in="200m", mass_out="500c", concentration=_HALOES["concentration"]
        )
        self.converted = [to_500c(cosmo, self.mass, a) for a in tables.coarse_a]
        self.hod = ccl.halos.HaloProfileHOD(**_HALOES)
        self.pressure = ccl.halos.HaloProfilePressureGNFW(mass_def="500c", x_out=5.0)
        self.sed = ccl.halos.HaloProfileCIBShang12(**_HALOES, nu_GHz=353, s_z=0, L0=1)
        dust = (
            self._fourier(self.sed)
            / self.sed._spectrum(353 / tables.coarse_a, tables.coarse_a)[:, None, None]
        )
        nfw, density = ccl.halos.HaloProfileNFW(**_HALOES), ccl.rho_x(cosmo, 1, "matter", is_comoving=True)
        matter = self._fourier(nfw) / density
        self.dust = dust, _summed(self.biased, dust)
        self.matter = matter, 1 + _summed(self.biased, matter - self.mass[:, None] / density)
        self.excess = tables.power * (self._halofit_ratio(nfw) - 1)
        self.gas, self.galaxies, self.lens = (
            lru_cache(1)(f) for f in (self._gas, self._galaxies, self._lens)
        )
        self.lensed = lru_cache(1)(lambda mass_bias: self._terms(self.matter, self.gas(mass_bias)))
        self.lensed_dust = self._terms(self.matter, self.dust)

    def __call__(
        self,
        *,
        log10_L0,
        T_d,
        delta,
        log10_M_cen,
        sigma_cen,
        log10_M_sat,
        alpha_sat,
        transition=0.0,
        slope=0.4,
        z_shift=0.0,
        z_width=1.0,
        mass_bias=0.8,
        rho_gy=0.0,
    ):
        cosmo, a = self.cosmo, self.tables.a
        self.hod.update_parameters(
            log10Mmin_0=log10_M_cen, siglnM_0=sigma_cen, log10M1_0=log10_M_sat, alpha_0=alpha_sat
        )
        self.sed.update_parameters(T0=T_d)
        counts = self.hod._Nc(self.mass, 1.0) * (1 + self.hod._Ns(self.mass, 1.0))
        density = (self.number @ counts)[:, None, None]
        profile = self._fourier(self.hod) / density
        pairs = [self.hod._fourier_variance(cosmo, self.k, self.mass, x) for x in self.tables.coarse_a]
        sample = profile, _summed(self.biased, profile)
        linear = self.tables.power + transition * self.excess

        def power(terms, correlation=0.0):
            return terms[0] * linear + (1 + correlation) * terms[1]

        def spectrum(first, second, table):
            pk = ccl.Pk2D(a_arr=a, lk_arr=self.tables.ln_k, pk_arr=np.log(table), is_logp=True)
            return ccl.angular_cl(cosmo, first, second, self.ell, p_of_k_a=pk)

        galaxies, magnified = self.galaxies(z_shift, z_width), 5 * slope - 2
        lens = self.lens(z_shift, z_width) if magnified else None
        with_dust, spectra = power(self._terms(sample, self.dust)), []
        for other in self.others:
            if other == "g":
                own = map(self.tables.splined, (sample[1] ** 2, _summed(self.number, pairs / density**2)))
                found = spectrum(galaxies, galaxies, power(tuple(own)))
                if lens:
                    found += 2 * magnified * spectrum(lens, galaxies, power(self._terms(sample, self.matter)))
                    found += magnified**2 * spectrum(lens, lens, self.tables.power)
            elif other == "y":
                with_gas = self._terms(sample, self.gas(mass_bias))
                found = spectrum(galaxies, self.tracers["y"], power(with_gas, rho_gy))
                if lens:
                    found += magnified * spectrum(lens, self.tracers["y"], power(self.lensed(mass_bias)))
            else:
                amplitude = (10**log10_L0 * a**-delta * self.sed._spectrum(other / a, a))[:, None]
                found = spectrum(galaxies, self.tracers["dust"], amplitude * with_dust)
                if lens:
                    found += magnified * spectrum(
                        lens, self.tracers["dust"], amplitude * power(self.lensed_dust)
                    )
            spectra.append(found)
        return np.concatenate(spectra)

    def _terms(self, first, second):
        """The two-halo term over P(k), and the one-halo term. Each argument is a profile and its biased sum."""
        coarse = first[1] * second[1], _summed(self.number, first[0] * second[0])
        return [self.tables.splined(each) for each in coarse]

    def _fourier(self, profile, masses=None):
        """Shaped (a, mass, k)."""
        pairs = zip(self.tables.coarse_a, masses or [self.mass] * self.tables.coarse_a.size, strict=True)
        return np.array([profile.fourier(self.cosmo, self.k, mass, a) for a, mass in pairs])

    def _abundances(self, mass, definition):
        """Weights for sums over haloes, without their bias and with it, each shaped (a, mass)."""
        fits = (
            ccl.halos.MassFuncTinker08(mass_def=definition),
            ccl.halos.HaloBiasTinker10(mass_def=definition),
        )
        number, bias = (np.array([fit(self.cosmo, mass, a) for a in self.tables.coarse_a]) for fit in fits)
        number *= simpson(np.eye(mass.size), x=np.log10(mass))
        return number, number * bias

    def _gas(self, mass_bias):
        self.pressure.update_parameters(mass_bias=mass_bias)
        own = self._fourier(self.pressure, [self.gas_mass] * len(self.converted))
        return self._fourier(self.pressure, self.converted), _summed(self.gas_biased, own)

    def _halofit_ratio(self, nfw):
        haloes = ccl.halos.HMCalculator(mass_function="Tinker08", halo_bias="Tinker10", mass_def="200m")
        k, a = np.exp(self.tables.ln_k).clip(1e-3, 10), self.tables.a
        return self.cosmo.nonlin_matter_power(k, a) / ccl.halos.halomod_power_spectrum(
            self.cosmo, haloes, k, a, nfw
        )

    def _nz(self, shift, width):
        mean, sigma, low, high = SAMPLE
        z = np.linspace(low, high, self.kernel_points)
        return mean + shift + width * (z - mean), np.exp(-(((z - mean) / sigma) ** 2) / 2)

    def _galaxies(self, shift, width):
        z, nz = self._nz(shift, width)
        return ccl.NumberCountsTracer(self.cosmo, has_rsd=False, dndz=(z, nz), bias=(z, np.ones_like(z)))

    def _lens(self, shift, width):
        """The convergence of the sample's own galaxies."""
        lens = ccl.Tracer()
        kernel = ccl.get_lensing_kernel(self.cosmo, dndz=self._nz(shift, width), n_chi=self.kernel_points)
        lens.add_tracer(self.cosmo, kernel=kernel, der_bessel=-1, der_angles=1)
        return lens


def _summed(weights, profile):
    return np.einsum("am,amk->ak", weights, profile)
