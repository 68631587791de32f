"""How far the mean density of matter in a survey's fields can lie from that of the universe."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import j1

from faintline.core.quadrature import gauss_legendre
from faintline.physics.cosmology import K_MAX, Cosmology

_LOBES = 12  # of the window along the line of sight. Beyond them, its mean is used.
_LOWEST_K = 1e-5  # 1/Mpc


def cylinder_variance(cosmology: Cosmology, radius: float, depth: float, z: float) -> float:
    """The variance at `z` of the linear overdensity in a cylinder, whose sizes are in Mpc."""
    near, near_weights = gauss_legendre(np.pi * np.linspace(0, _LOBES, 2 * _LOBES + 1), 4)
    ln_far, far_weights = gauss_legendre(np.log(np.pi * _LOBES) + np.arange(9.0), 3)
    phase = np.concatenate([near, np.exp(ln_far)])
    along = np.concatenate([near_weights * np.sinc(near / np.pi) ** 2, far_weights * np.exp(-ln_far) / 2])
    ln_k, weights = gauss_legendre(np.linspace(math.log(_LOWEST_K), math.log(K_MAX), 120), 4)
    k = np.exp(ln_k)
    across = weights * (2 * j1(k * radius) / radius) ** 2
    ln_power = np.log(cosmology.linear_power(k, z))
    power = np.exp(np.interp(np.log(np.hypot(k, 2 * phase[:, None] / depth)), ln_k, ln_power, right=-np.inf))
    return float(along @ power @ across) / (np.pi**2 * depth)


def field_rms(cosmology: Cosmology, areas_deg2: Sequence[float], z_min: float, z_max: float) -> float:
    """The rms overdensity of matter between two redshifts, in round fields that lie far apart."""
    near, far = cosmology.comoving_distance([z_min, z_max])
    middle = (near + far) / 2
    z = float(cosmology.redshift_at(middle))
    variances = [
        cylinder_variance(cosmology, middle * math.radians(math.sqrt(area / math.pi)), far - near, z)
        for area in areas_deg2
    ]
    return math.sqrt(np.square(areas_deg2) @ variances) / sum(areas_deg2)
