"""Cutting a source's kernel into shells, in each of which its amplitude can be taken as one number."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from faintline.core.arrays import Array
from faintline.physics.cosmology import Cosmology
from faintline.theory.engine.grids import Kernel
from faintline.theory.observables.shells import MAX_DEPTH, Z_NEAREST, Place, place_of

_SLIVER = 0.05  # of a kernel; less than this beyond a jump would be a shell too thin to be worth resolving
_BESIDE = 1e-9  # in z, so that a layer's end takes the amplitude of its own side of a jump
_THICK = 0.02  # rms in ln(distance)
_LAYER_STEP, _LAYER_OFFSET = 0.2, 0.05  # layers are evenly spaced in ln(z + offset)


@dataclass(frozen=True)
class Shell:
    """A whole kernel that is not deep, or one layer of a deep one."""

    kernel: Kernel
    place: Place
    is_layer: bool = False

    @property
    def is_thick(self) -> bool:
        return self.is_layer or self.place.depth > _THICK


def shells_of(cosmology: Cosmology, whole: Kernel, z_min: float, z_max: float) -> list[Shell]:
    """Shells that add up to a kernel. Between the places of layers, an amplitude is interpolated linearly."""
    kernel = Kernel(whole.function, np.unique(whole.knots.clip(max(z_min, Z_NEAREST), z_max)))
    if (place := place_of(cosmology, kernel)) is None:
        return []
    near, far = kernel.knots[[0, -1]]
    if jump := next((z for z in whole.jumps if min(z - near, far - z) > _SLIVER * (far - near)), None):
        sides = (near, jump - _BESIDE), (jump + _BESIDE, far)
        return [shell for side in sides for shell in shells_of(cosmology, whole, *side)]
    if place.depth < MAX_DEPTH:
        return [Shell(kernel, place)]
    low, high = kernel.knots[[0, -1]] + _LAYER_OFFSET
    nodes = np.geomspace(low, high, 2 + int(math.log(high / low) / _LAYER_STEP)) - _LAYER_OFFSET

    def tent(index: int, z: Array) -> Array:
        return kernel.function(z) * np.interp(z, nodes, np.arange(nodes.size) == index)

    layers = []
    for index, node in enumerate(nodes.tolist()):
        span = nodes[max(index - 1, 0) : index + 2]
        layer = Kernel(partial(tent, index), np.union1d(span, kernel.knots.clip(span[0], span[-1])))
        if place := place_of(cosmology, layer):
            layers.append(Shell(layer, replace(place, z=node), is_layer=True))
    return layers
