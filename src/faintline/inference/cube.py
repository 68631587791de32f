"""The prior's unit cube, for some of the parameters.

The map to a unit Gaussian stretches the ends of a uniform prior, and so bends every valley that runs up to
a bound. In the cube such a valley is as straight as the model leaves it, but can be stepped out of.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from faintline.core.arrays import Array, Flags

_SIDE = math.sqrt(12)  # the prior has unit variance, as it has in the other coordinates
_OUTSIDE = 100.0  # a normal score that stands for a point beyond a bound; emcee refuses infinities


def to_cube(normal: Array, chosen: Flags) -> Array:
    """Points of the unit Gaussian, with their `chosen` coordinates in the cube."""
    points = normal.copy()
    points[..., chosen] = _SIDE * ndtr(normal[..., chosen])
    return points


def from_cube(points: Array, chosen: Flags) -> Array:
    """The inverse of `to_cube`. `is_inside` tells which of the points were within the bounds."""
    normal = points.copy()
    normal[..., chosen] = ndtri(np.clip(points[..., chosen] / _SIDE, 0, 1))
    return np.where(np.isinf(normal), _OUTSIDE, normal)


def is_inside(normal: Array) -> Flags:
    return (normal != _OUTSIDE).all(axis=-1)


def log_slopes(normal: Array, chosen: Flags) -> Array:
    """ln of the derivative of `to_cube` along each axis."""
    return chosen * (math.log(_SIDE / math.sqrt(2 * math.pi)) - normal**2 / 2)
