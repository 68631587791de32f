"""What real spectra have between the one- and two-halo terms, judged from the matter's own spectrum."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import RectBivariateSpline

from faintline.core.arrays import Array
from faintline.core.quadrature import gauss_legendre
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology

# Beyond these the ratio is held: it would depend on the lightest halo, or on a halofit that is nearly linear.
_K_RANGE, _Z_HIGHEST = (1e-3, 10.0), 6.0
_LOG10_LIGHTEST = 8.0


def halofit_ratio(cosmology: Cosmology, k: ArrayLike, z: ArrayLike) -> Array:
    """R, which is halofit over the halo model's spectrum of matter, at `k` (1/Mpc) and `z`."""
    k, z = np.clip(k, *_K_RANGE), np.minimum(z, _Z_HIGHEST)
    one_halo, bias = (np.exp(table.ev(np.log1p(z), np.log(k))) for table in _matter_in_haloes(cosmology))
    halofit = replace(cosmology, power="halofit").matter_power(k, z)
    return halofit / (one_halo + bias**2 * cosmology.linear_power(k, z))


@lru_cache(maxsize=8)
def _matter_in_haloes(cosmology: Cosmology) -> list[RectBivariateSpline]:
    """ln of the one-halo term and of the mean biased profile. Mass in no halo counts as in the lightest."""
    ln_a, ln_k = np.linspace(0, np.log1p(_Z_HIGHEST), 12), np.linspace(*np.log(_K_RANGE), 28)
    z, k = np.expm1(ln_a)[:, None, None], np.exp(ln_k)[:, None]
    log10_mass, step = gauss_legendre(np.linspace(_LOG10_LIGHTEST, haloes.LOG10_MASS_RANGE[1], 13), 8)
    mass = 10 ** np.append(log10_mass, _LOG10_LIGHTEST)
    volume = mass / cosmology.matter_density
    share = np.log(10) * np.append(step, 0) * haloes.mass_function(cosmology, mass, z) * volume
    biased = share * haloes.halo_bias(cosmology, mass, z)
    for each in (share, biased):
        each[..., -1] = 1 - each.sum(axis=-1)
    shape = haloes.nfw_transform(cosmology, k, mass, z, ringing=False)
    sums = (share * volume * shape**2).sum(axis=-1), (biased * shape).sum(axis=-1)
    return [RectBivariateSpline(ln_a, ln_k, np.log(each)) for each in sums]
