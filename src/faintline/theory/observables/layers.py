"""Cutting a source's kernel into shells, in each of which its amplitude can be taken as one number."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from faintline.core.arrays import Array
from faintline.physics.cosmology import Z_NEAREST, Cosmology
from faintline.theory.engine.grids import Kernel
from faintline.theory.observables.shells import MAX_DEPTH, Place, place_of

_SLIVER = 0.05  # of a kernel; less than this beyond a jump would be a shell too thin to be worth resolving
_BESIDE = 1e-9  # in z, so that a layer's end takes the amplitude of its own side of a jump
_THICK = 0.02  # rms in ln(distance)
_LAYER_STEP, _LAYER_OFFSET = 0.2, 0.05  # layers are evenly spaced in ln(z + offset)
_HALF_WIDTH = 2  # in rms depths; the tails of a bandpass need no shells of their own
_NARROW_BAND, _LINE_STEP = 0.025, 0.06  # in ln(1 + z); a line's brightness can go as its tenth power


@dataclass(frozen=True)
class Shell:
    """A kernel, or a part of one. `is_thick` tells of the whole, and `is_layer` that the whole is deep."""

    kernel: Kernel
    place: Place
    is_thick: bool
    is_layer: bool = False


def shells_of(cosmology: Cosmology, whole: Kernel, z_min: float, z_max: float, is_line: bool) -> list[Shell]:
    """Shells that add up to a kernel. Between their places, an amplitude is interpolated linearly."""
    kernel = Kernel(whole.function, np.unique(whole.knots.clip(max(z_min, Z_NEAREST), z_max)))
    if (place := place_of(cosmology, kernel)) is None:
        return []
    near, far = kernel.knots[[0, -1]]
    if jump := next((z for z in whole.jumps if min(z - near, far - z) > _SLIVER * (far - near)), None):
        sides = (near, jump - _BESIDE), (jump + _BESIDE, far)
        return [shell for low, high in sides for shell in shells_of(cosmology, whole, low, high, is_line)]
    if place.depth >= MAX_DEPTH:
        layers = _parts(cosmology, kernel, _nodes(near, far, _LAYER_STEP, _LAYER_OFFSET))
        return [Shell(*layer, is_thick=True, is_layer=True) for layer in layers]
    distances = cosmology.comoving_distance(place.z) * np.exp(_HALF_WIDTH * place.depth * np.array([-1, 1]))
    low, high = cosmology.redshift_at(distances).clip(near, far)
    parts = [(kernel, place)]
    if is_line and math.log((1 + high) / (1 + low)) > _NARROW_BAND:
        parts = _parts(cosmology, kernel, _nodes(low, high, _LINE_STEP, 1))
    return [Shell(*part, is_thick=place.depth > _THICK) for part in parts]


def _nodes(low: float, high: float, step: float, offset: float) -> Array:
    """Redshifts from `low` to `high`, at most `step` apart in ln(z + `offset`)."""
    low, high = low + offset, high + offset
    return np.geomspace(low, high, 2 + int(math.log(high / low) / step)) - offset


def _parts(cosmology: Cosmology, kernel: Kernel, nodes: Array) -> list[tuple[Kernel, Place]]:
    """The kernel times a tent about each of the `nodes`. The outer two stay level to the kernel's ends."""

    def tent(index: int, z: Array) -> Array:
        return kernel.function(z) * np.interp(z, nodes, np.arange(nodes.size) == index)

    ends, parts = np.r_[kernel.knots[0], nodes, kernel.knots[-1]], []
    for index, node in enumerate(nodes.tolist()):
        span = ends[index : index + 3]
        part = Kernel(partial(tent, index), np.union1d(span, kernel.knots.clip(span[0], span[-1])))
        if place := place_of(cosmology, part):
            parts.append((part, replace(place, z=node)))
    return parts
