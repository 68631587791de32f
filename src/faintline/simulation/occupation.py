"""The haloes of one shell, and the central and satellite galaxies in them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintline.core.arrays import Array, Indices
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.physics.stellar_masses import (
    GAP,
    HALO_CENTRES,
    HALO_EDGES,
    SUBHALOES,
    Matching,
    StellarMasses,
    host_abundance,
    match_haloes,
)
from faintline.physics.units import G_MPC_KM2_S2_PER_MSUN

_NFW_RADII = np.r_[0, np.geomspace(1e-3, 100, 400)]  # in scale radii


@dataclass(frozen=True, eq=False)
class ShellHaloes:
    """Host haloes in bins between the masses of `matching`: their number per Mpc^3, and their bias."""

    z: float
    abundance: Array
    bias: Array
    matching: Matching
    log10_M_star_min: float

    def draw_masses(self, abundance: Array, count: int, rng: np.random.Generator) -> Array:
        """log10 masses, ascending, for some share of each bin's abundance."""
        cumulative = np.r_[0, np.cumsum(abundance)]
        return np.interp(np.sort(rng.random(count)) * cumulative[-1], cumulative, self.matching.log10_M_halo)


@lru_cache(maxsize=512)
def shell_haloes(cosmology: Cosmology, masses: StellarMasses, z: float) -> ShellHaloes:
    """The hosts that are heavy enough to hold a galaxy."""
    matching = match_haloes(cosmology, masses, z)
    first = np.searchsorted(HALO_EDGES, matching.log10_M_halo[0])
    bins = slice(first, first + matching.log10_M_halo.size - 1)
    bias = haloes.halo_bias(cosmology, HALO_CENTRES[bins], z)
    return ShellHaloes(z, host_abundance(cosmology, z)[bins], bias, matching, masses.log10_M_min)


def draw_occupants(
    cosmology: Cosmology, shell: ShellHaloes, log10_M_host: Array, rng: np.random.Generator
) -> tuple[Indices, Array, dict[str, NDArray[Any]]]:
    """The galaxies in these hosts: each one's host, its (axis, galaxy) offset in Mpc, and its masses."""
    expected = np.interp(log10_M_host - shell.matching.log10_M_halo[0], GAP, SUBHALOES)
    central = np.arange(log10_M_host.size)
    parent = np.repeat(central, rng.poisson(expected))
    gap = np.interp(rng.random(parent.size) * expected[parent], SUBHALOES, GAP)
    log10_M_halo = np.concatenate([log10_M_host, log10_M_host[parent] - gap])
    log10_M_star = shell.matching.draw(log10_M_halo, rng)
    kept = np.flatnonzero(log10_M_star >= shell.log10_M_star_min)
    host = np.concatenate([central, parent])[kept]
    columns = {"Mstar": log10_M_star[kept], "Mhalo": log10_M_halo[kept], "Mhost": log10_M_host[host]}
    satellites = slice(np.searchsorted(kept, central.size), None)
    offset = np.zeros((3, kept.size))
    offset[:, satellites] = nfw_offsets(cosmology, 10 ** columns["Mhost"][satellites], shell.z, rng)
    return host, offset, {name: (10**column).astype(np.float32) for name, column in columns.items()}


def nfw_offsets(cosmology: Cosmology, mass: Array, z: float, rng: np.random.Generator) -> Array:
    """One point (axis, halo) in each halo, drawn from its NFW profile within R200m; in comoving Mpc."""
    concentration = haloes.concentration(cosmology, mass, z)
    enclosed = rng.random(mass.size) * haloes.nfw_enclosed(concentration)
    radius = np.interp(enclosed, haloes.nfw_enclosed(_NFW_RADII), _NFW_RADII) / concentration
    direction = rng.standard_normal((3, mass.size))
    return direction * (radius * haloes.halo_radius(cosmology, mass) / np.linalg.norm(direction, axis=0))


def virial_speed(cosmology: Cosmology, mass: Array, z: float) -> Array:
    """The rms km/s of a halo's satellites along one axis: that of an isothermal sphere within R200m."""
    return np.sqrt(G_MPC_KM2_S2_PER_MSUN * mass * (1 + z) / (2 * haloes.halo_radius(cosmology, mass)))
