"""The stellar mass function, and its matching to haloes by abundance. Masses are log10 of Msun."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.ranges import require_ranges
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology

LOG10_M, _STEP = np.linspace(2.0, 14.0, 1201, retstep=True)

HALO_EDGES, _HALO_STEP = np.linspace(*haloes.LOG10_MASS_RANGE, 501, retstep=True)  # log10 M200m
HALO_CENTRES = 10 ** (HALO_EDGES[:-1] + _HALO_STEP / 2)

# The mean number of subhaloes that are within each `GAP`, in dex, of their host's mass.
GAP, _GAP_STEP = np.linspace(0, np.ptp(HALO_EDGES), 4001, retstep=True)
SUBHALOES = np.r_[0, np.cumsum(haloes.subhalo_function(10 ** (_GAP_STEP / 2 - GAP[1:])))]
SUBHALOES *= _GAP_STEP * np.log(10)

_DECONVOLUTIONS = 6
_NOTHING = 1e-300
_RAREST = 1e-15  # 1/Mpc^3: less than one in the observable Universe


@dataclass(frozen=True)
class StellarMasses:
    """A double Schechter function at each `z` (Bethermin et al. 2017).

    log10_M_min [log10 Msun]: the lowest stellar mass that is drawn.
    scatter [dex]: the scatter of stellar mass at a fixed halo mass.
    z: the redshifts at which the lists below are given.
    log10_M_knee [log10 Msun]: the mass of the knee.
    phi1, phi2 [1/Mpc^3]: the densities of the two parts.
    alpha1, alpha2: their slopes.
    """

    log10_M_min: float = 7.0
    scatter: float = 0.2
    # fmt: off
    z: tuple[float, ...] = (0.03, 0.35, 0.65, 0.95, 1.3, 1.75, 2.25, 3.0, 4.0, 5.0, 6.0, 7.0)
    log10_M_knee: tuple[float, ...] = (
        10.66760, 10.85621, 10.78512, 10.70427, 10.68353, 10.67264,
        10.51392, 10.51382, 10.74139, 10.56112, 10.27093, 10.47079,
    )
    phi1: tuple[float, ...] = (
        3.80054e-3, 2.14516e-3, 2.01180e-3, 2.48410e-3, 1.22032e-3, 8.96899e-4,
        3.27040e-4, 1.73208e-4, 0.0, 0.0, 0.0, 0.0,
    )
    phi2: tuple[float, ...] = (
        6.72823e-4, 8.94249e-5, 5.29158e-4, 5.31090e-4, 5.32687e-4, 4.70804e-4,
        4.43296e-4, 2.69373e-4, 1.07058e-4, 6.16516e-5, 6.45891e-5, 5.37420e-6,
    )
    alpha1: tuple[float, ...] = (
        -0.43, -0.95, -0.57, -0.33, 0.19, -0.19235, 0.82311, 0.70744, 0.0, 0.0, 0.0, 0.0,
    )
    alpha2: tuple[float, ...] = (
        -1.50, -1.82, -1.49, -1.49, -1.49, -1.45, -1.45, -1.65343, -1.63, -1.65, -1.55, -1.88,
    )
    # fmt: on

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_ranges(self, log10_M_min=(5, 12), scatter=(0, 0.5), z=(0, 20), log10_M_knee=(8, 12))
        require_ranges(self, phi1=(0, 1), phi2=(1e-20, 1), alpha1=(-3, 3), alpha2=(-3, 3))
        for name in ("log10_M_knee", "phi1", "phi2", "alpha1", "alpha2"):
            if len(getattr(self, name)) != len(self.z):
                raise InputError(f"{name} has {len(getattr(self, name))} entries, but z has {len(self.z)}")
        if len(self.z) < 2 or (np.diff(self.z) <= 0).any():
            raise InputError("z must have two or more entries, and ascend")

    def density(self, log10_M: Array, z: float) -> Array:
        """dn/dlog10 M in 1/Mpc^3 at `log10_M` (Msun) and `z`. Past the table, ln phi2 is linear in z."""
        knee, phi1, alpha1, alpha2 = (
            np.interp(z, self.z, row) for row in (self.log10_M_knee, self.phi1, self.alpha1, self.alpha2)
        )
        ln_phi2 = np.interp(np.log1p(z), np.log1p(self.z), np.log(self.phi2))
        ln_phi2 += max(z - self.z[-1], 0) * np.log(self.phi2[-1] / self.phi2[-2]) / (self.z[-1] - self.z[-2])
        x = 10 ** (log10_M - knee)
        return np.log(10) * np.exp(-x) * (phi1 * x ** (1 + alpha1) + np.exp(ln_phi2) * x ** (1 + alpha2))

    def rarity(self, z: float) -> Array:
        """-ln n(> M), for n in 1/Mpc^3, at the redshift `z` and each of `LOG10_M`, which ascends."""
        return _rarity(np.cumsum(self.density(LOG10_M[::-1] + _STEP / 2, z))[::-1] * _STEP)

    def abundance(self, z: float) -> float:
        """The number of galaxies above `log10_M_min` at the redshift `z`, in 1/Mpc^3."""
        return float(np.exp(-np.interp(self.log10_M_min, LOG10_M, self.rarity(z))))

    def draw(self, z: float, count: int, rng: np.random.Generator) -> Array:
        """log10 of `count` masses (Msun) at the redshift `z`, drawn with `rng`, regardless of haloes."""
        return np.interp(rng.standard_exponential(count) - np.log(self.abundance(z)), self.rarity(z), LOG10_M)


def _rarity(abundance: Array) -> Array:
    return -np.log(np.maximum(abundance, _NOTHING))


@dataclass(frozen=True, eq=False)
class Matching:
    """The stellar masses of haloes at one redshift. Haloes below `log10_M_halo[0]` hold no galaxy."""

    log10_M_halo: Array
    median: Array
    scatter: float
    corrected: Array  # the mass that each of LOG10_M becomes

    def draw(self, log10_M_halo: Array, rng: np.random.Generator) -> Array:
        scattered = np.interp(log10_M_halo, self.log10_M_halo, self.median)
        scattered += self.scatter * rng.standard_normal(scattered.size)
        position = np.clip((scattered - LOG10_M[0]) / _STEP, 0, LOG10_M.size - 1.001)
        cell = position.astype(np.intp)
        return self.corrected[cell] + (position - cell) * np.diff(self.corrected)[cell]


def match_abundance(masses: StellarMasses, z: float, log10_M_halo: Array, abundance: Array) -> Matching:
    """Match haloes, of which there are `abundance` per Mpc^3 above each mass, to the mass function.

    Scatter would flatten the mass function, so the median relation is deconvolved: scattered masses are
    matched again, and the correction is fed back. What is left of the correction is applied to each galaxy,
    which makes the mass function exact even at its steep end, where no deconvolution exists.
    """
    present = abundance > _RAREST
    log10_M_halo = log10_M_halo[present]
    halo_rarity = _rarity(abundance[present])
    wanted = masses.rarity(z)

    def correction(median: Array, rarity: Array) -> Array:
        unscattered = np.exp(-np.interp(LOG10_M, median, rarity, right=np.inf))
        scattered = gaussian_filter1d(unscattered, masses.scatter / _STEP + 1e-3, mode="nearest", truncate=6)
        return np.interp(_rarity(scattered), wanted, LOG10_M)

    median = np.interp(halo_rarity, wanted, LOG10_M)
    for _ in range(_DECONVOLUTIONS):
        median = np.interp(median, LOG10_M, correction(median, halo_rarity))
    # Lighter haloes would supply about 1% of the galaxies at the mass limit; the correction makes those up.
    lightest = np.searchsorted(median, masses.log10_M_min - 2 * masses.scatter) - 1
    if lightest < 0:
        raise InputError(f"at z = {z:.2f} the stellar mass function has more galaxies than there are haloes")
    kept = slice(min(lightest, median.size - 2), None)
    return Matching(
        log10_M_halo[kept], median[kept], masses.scatter, correction(median[kept], halo_rarity[kept])
    )


def host_abundance(cosmology: Cosmology, z: float) -> Array:
    """The host haloes in each Mpc^3, in the bins between `HALO_EDGES`."""
    return haloes.mass_function(cosmology, HALO_CENTRES, z) * _HALO_STEP * np.log(10)


@lru_cache(maxsize=512)
def match_haloes(cosmology: Cosmology, masses: StellarMasses, z: float) -> Matching:
    """Hosts and subhaloes are ranked together by mass, and matched to the stellar mass function."""
    hosts = host_abundance(cosmology, z)
    members = 1 + np.interp(HALO_EDGES[:-1] + _HALO_STEP / 2 - HALO_EDGES[0], GAP, SUBHALOES)
    above = np.correlate(hosts, members, "full")[hosts.size - 1 :]
    return match_abundance(masses, z, HALO_EDGES[:-1], above)
