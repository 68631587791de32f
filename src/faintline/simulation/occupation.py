"""The haloes of one shell, and the central and satellite galaxies in them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faintline.core.arrays import Array, Indices
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.simulation.masses import Matching, StellarMasses, match_abundance

_EDGES, _STEP = np.linspace(*haloes.LOG10_MASS_RANGE, 501, retstep=True)  # log10 M200m

# The mean number of subhaloes that are within each `_GAP`, in dex, of their host's mass.
_GAP, _GAP_STEP = np.linspace(0, np.ptp(_EDGES), 4001, retstep=True)
_SUBHALOES = np.r_[0, np.cumsum(haloes.subhalo_function(10 ** (_GAP_STEP / 2 - _GAP[1:])))]
_SUBHALOES *= _GAP_STEP * np.log(10)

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
    """Hosts and subhaloes are ranked together by mass, and matched to the stellar mass function."""
    centres = 10 ** (_EDGES[:-1] + _STEP / 2)
    hosts = haloes.mass_function(cosmology, centres, z) * _STEP * np.log(10)
    members = 1 + np.interp(_EDGES[:-1] + _STEP / 2 - _EDGES[0], _GAP, _SUBHALOES)
    above = np.correlate(hosts, members, "full")[hosts.size - 1 :]
    matching = match_abundance(masses, z, _EDGES[:-1], above)
    first = np.searchsorted(_EDGES, matching.log10_M_halo[0])
    bins = slice(first, first + matching.log10_M_halo.size - 1)
    return ShellHaloes(
        z, hosts[bins], haloes.halo_bias(cosmology, centres[bins], z), matching, masses.log10_M_min
    )


def draw_occupants(
    cosmology: Cosmology, shell: ShellHaloes, log10_M_host: Array, rng: np.random.Generator
) -> tuple[Indices, Array, dict[str, NDArray[Any]]]:
    """The galaxies in these hosts: each one's host, its (axis, galaxy) offset in Mpc, and its masses."""
    expected = np.interp(log10_M_host - shell.matching.log10_M_halo[0], _GAP, _SUBHALOES)
    central = np.arange(log10_M_host.size)
    parent = np.repeat(central, rng.poisson(expected))
    gap = np.interp(rng.random(parent.size) * expected[parent], _SUBHALOES, _GAP)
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
