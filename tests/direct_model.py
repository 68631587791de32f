"""The model of docs/model.md, written out directly on fine, even grids, to check the fast one against.

It shares only distances, P(k) and the haloes' ingredients and pressure scale,
which are checked against pyccl separately.
"""

from dataclasses import asdict
from functools import cached_property

import numpy as np
from scipy.integrate import quad, simpson
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

from faintline.physics import haloes
from faintline.theory import ComptonY, Galaxies, Pressure

C, H_OVER_K = 299792.458, 0.04799243
DEFAULTS = {
    "log10_L0": np.log10(6.4e-8),
    "T_d": 24.4,
    "alpha_T": 0.36,
    "beta": 1.75,
    "gamma": 1.7,
    "delta": 3.6,
}
DEFAULTS |= {"log10_M_eff": 12.6, "sigma_M": 0.707, "log10_M_min": 10.0}
LADDER = [1, 4.8125, 9.1125, 17.025, 25.40625, 19.0125, 13.125, 7.95]
LINES = {
    "CII": [(1900.54, 1)],
    "NII205": [(1461.13, 1)],
    "CO": [(115.271936 * j - 7.3402e-4 * j**3, x) for j, x in enumerate(LADDER, 1)],  # 2 B J - 4 D J^3
}


class RingingPressure(Pressure):
    """With the plain transform of the profile, whose oscillations the package lets fade."""

    @cached_property
    def _transform(self):
        q, root_x = np.append(0, np.geomspace(0.01, 100, 1500)), np.linspace(1e-4, self.x_out**0.5, 4001)
        scaled = self.c500 * root_x**2
        profile = scaled**-self.gamma * (1 + scaled**self.alpha) ** ((self.gamma - self.beta) / self.alpha)
        return q, simpson(2 * root_x**5 * profile * np.sinc(np.outer(q, root_x**2 / np.pi)), x=root_x)


class DirectModel:
    def __init__(self, sky, **values):
        self.sky, self.cosmology, self.p = sky, sky.cosmology, DEFAULTS | values
        self.pressure = RingingPressure(**asdict(sky.pressure))
        slope = 3 + self.p["beta"] + self.p["gamma"]
        self.x0 = brentq(lambda x: x / -np.expm1(-x) - slope, 1e-3, 50)

    def sed(self, rest_nu, z):
        x = H_OVER_K * rest_nu / (self.p["T_d"] * (1 + z) ** self.p["alpha_T"])
        below = np.minimum(x, self.x0)
        thermal = (below / self.x0) ** (3 + self.p["beta"]) * np.expm1(self.x0) / np.expm1(below)
        return np.where(x < self.x0, thermal, (x / self.x0) ** -self.p["gamma"])

    def infrared(self, z):
        ln_nu, few = np.linspace(np.log(C / 1000), np.log(C / 8), 2001), np.linspace(0, 13, 79)
        integral = simpson(self.sed(np.exp(ln_nu), few[:, None]) * np.exp(ln_nu), x=ln_nu)
        return np.exp(CubicSpline(np.log1p(few), np.log(integral))(np.log1p(z)))

    def evolution(self, z):
        p = self.p
        turn = 1 + ((1 + z) / (1 + p["z_turn"])) ** p["delta_turn"] if "z_turn" in p else 1
        return 10 ** p["log10_L0"] * (1 + z) ** p["delta"] / turn

    def line_strength(self, line, z):
        if line == "CII" and "A_CII" in self.p:
            return self.p["A_CII"] / 2.5 * self.sed(1900.54, z) * 1900.54 / (1 + z)
        return self.p.get(f"r_{line}", 0) * self.infrared(z)

    def kernels(self, name, z, cut_dust=False):
        """dX/dz for each weight on halo mass, per unit of its halo integral."""
        field, path = self.sky[name], C / self.cosmology.hubble(z) / (1 + z)
        if isinstance(field, Galaxies):
            return {"matter": field.nz(z) * (field.bias + field.bias_slope * z)}
        if isinstance(field, ComptonY):
            return {"gas": 4.0171e-6 * path}
        band = field.band
        nu = np.linspace(band.frequencies[0], band.frequencies[-1], 401)
        tau = np.interp(nu, band.frequencies, band.transmission)
        width = np.trapezoid(tau * band.nu_GHz / nu, nu)
        few = np.geomspace(1 + z[0], 1 + z[-1], 200)[:, None] - 1
        in_band = np.trapezoid(tau * self.sed(nu * (1 + few), few), nu) / width
        galaxies = path * self.evolution(z) / (4 * np.pi)
        kernels = {"": galaxies * np.exp(CubicSpline(few[:, 0], np.log(in_band))(z))}
        if cut_dust:
            kernels[""] *= (z > self.sky.z_limits[0]) & (z < self.sky.z_limits[1])
        for line, rungs in LINES.items():
            seen = sum(
                x * np.interp(f / (1 + z), band.frequencies, band.transmission, 0, 0) for f, x in rungs
            )
            key = f"_{line}" if f"log10_M_eff_{line}" in self.p else ""
            kernels[key] = kernels.get(key, 0) + galaxies * self.line_strength(line, z) * seen / width / (
                1 + z
            )
        if "A_tSZ" in self.p:
            kernels["gas"] = self.p["A_tSZ"] * band.per_compton_y * 4.0171e-6 * path
        return kernels

    def light(self, key, mass):
        """Of the central and of the satellites."""
        peak, width = self.p[f"log10_M_eff{key}"], self.p["sigma_M"]

        def lognormal(m):
            return m / np.sqrt(2 * np.pi) / width * np.exp(-((np.log10(m) - peak) ** 2) / (2 * width**2))

        ln_m = np.linspace(np.log(mass[0]), np.log(mass), 121, axis=1)
        ratio = np.exp(ln_m) / mass[:, None]
        count = 0.3 * ratio**-0.7 * np.exp(-9.9 * ratio**2.5)
        return lognormal(mass), np.trapezoid(count * lognormal(np.exp(ln_m)), ln_m)

    def masses(self, key):
        return np.logspace(self.sky.pressure.log10_M_min if key == "gas" else self.p["log10_M_min"], 16, 161)

    def overdensity(self, key, z):
        return 500 / self.cosmology.matter_fraction(z) if key == "gas" else 200.0

    def profile(self, key, k, mass, z):
        """The central's light, and everything that is extended."""
        if key == "gas":
            return 0.0, self.pressure.shapes(self.cosmology, k, mass, z)[0]
        central, satellites = self.light(key, mass)
        return central, satellites * haloes.nfw_transform(self.cosmology, k, mass, z)

    def halo_mean(self, key, k, z, biased=True):
        if key == "matter":
            return np.ones(len(z))
        mass = self.masses(key)
        arguments = self.cosmology, mass, z, self.overdensity(key, z)
        weight = haloes.mass_function(*arguments) * (haloes.halo_bias(*arguments) if biased else 1)
        return simpson(weight * sum(self.profile(key, k, mass, z)), x=np.log(mass))

    def one_halo(self, a, b, k, z):
        a, b = sorted((a, b), key=lambda key: key == "gas")
        mass = self.masses(a)
        central_a, rest_a = self.profile(a, k, mass, z)
        if b == "gas" and a != "gas":
            m500 = haloes.convert_mass(self.cosmology, mass, z, self.overdensity(b, z))
            central_b, rest_b = 0.0, self.profile(b, k, m500, z)[1] * (m500 > self.masses(b)[0])
        else:
            central_b, rest_b = self.profile(b, k, mass, z)
        density = haloes.mass_function(self.cosmology, mass, z, self.overdensity(a, z))
        return simpson(density * (central_a * rest_b + rest_a * central_b + rest_a * rest_b), x=np.log(mass))

    def spectrum(self, first, second, ell):
        tracers = [self.sky[name].nz.z for name in (first, second) if isinstance(self.sky[name], Galaxies)]
        low, high = tracers[0][[0, -1]] if tracers else self.sky.z_range or (1e-3, 12)
        z, step = midpoints(low, high)
        few = np.geomspace(low, high, 70)[:, None]
        k = (ell + 0.5) / self.cosmology.comoving_distance(few)

        def spread(values):
            return np.exp(CubicSpline(np.log(few[:, 0]), np.log(values))(np.log(z)))

        distance = self.cosmology.comoving_distance(z)
        power = self.cosmology.matter_power((ell + 0.5) / distance, z)
        total, others = 0, self.kernels(second, z, not tracers)
        for a, kernel_a in self.kernels(first, z, not tracers).items():
            for b, kernel_b in others.items():
                haloes_3d = spread(self.halo_mean(a, k, few) * self.halo_mean(b, k, few)) * power
                haloes_3d += 0 if tracers else spread(self.one_halo(a, b, k, few))
                total += (kernel_a * kernel_b * haloes_3d * self.cosmology.hubble(z) / C / distance**2) @ step
        return total

    def integral(self, name, low, high, biased):
        z, step = midpoints(low, high)
        few = np.geomspace(1 + low, 1 + high, 40) - 1
        return sum(
            kernel
            * np.exp(CubicSpline(few, np.log(self.halo_mean(key, 0.0, few[:, None], biased)))(z))
            @ step
            for key, kernel in self.kernels(name, z, not biased).items()
        )

    def luminosity_density(self, z):
        """In Lsun/Mpc^3."""
        infrared_hz = 1e9 * quad(lambda nu: float(self.sed(nu, z)), C / 1000, C / 8, limit=200)[0]
        jansky_mpc2 = self.evolution(z) * self.halo_mean("", 0.0, np.array([[z]]), biased=False)[0]
        return jansky_mpc2 * infrared_hz * 1e-26 * 3.0856776e22**2 / 3.828e26


def midpoints(low, high, count=160_000):
    edges = np.geomspace(1 + low, 1 + high, count + 1) - 1
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)
