"""The conditions in which a cube was observed, which its mock fields are then given."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from faintline.calibration.noise import Noise
from faintline.cleaning import Cleaning
from faintline.cleaning.polynomials import degree_for, leverage
from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.pipeline.injection import Sum
from faintline.pipeline.observations import Observation
from faintline.pipeline.steps import Steps
from faintline.records.cubes import Geometry
from faintline.records.depths import Depth


@dataclass(frozen=True, eq=False)
class Conditions:
    """The `noise`, the `depth` that weighs the voxels, and the pixels that the catalogue has `covered`.

    `packed` holds a bit for each voxel, which is set if it was observed. It is None if all were.
    The measured channels' data fill the share `footprint` of the maps.
    """

    noise: Noise
    depth: Depth | None = None
    covered: Flags | None = None
    packed: Any = None
    footprint: float = 1.0

    __repr__ = short_repr

    @classmethod
    def of(
        cls,
        observation: Observation,
        steps: Steps,
        covered: Flags | None,
        packed: Any,
        footprint: float,
        stack_noise: Array | None,
    ) -> Self:
        """Those of the cubes of an `observation`, whose cleaning by these `steps` gave `stack_noise`.

        `covered`, `packed` and `footprint` are kept as they are.
        """
        noise = _noise_of(observation, replace(steps, observed=_unpacked(packed, steps.geometry)))
        if stack_noise is not None and observation.noise != "none":
            in_rms = stack_noise / np.where(noise.rms > 0, noise.rms, np.nan)
            noise = replace(noise, of_stacks=np.nan_to_num(in_rms))
        return cls(noise, steps.depth, covered, packed, footprint)

    def observed(self, geometry: Geometry) -> Flags | None:
        """Which voxels were observed, or None if all were."""
        return _unpacked(self.packed, geometry)


def _unpacked(bits: Any, geometry: Geometry) -> Flags | None:
    if bits is None:
        return None
    return np.unpackbits(bits, count=np.prod(geometry.cube_shape)).view(bool).reshape(geometry.cube_shape)


def _noise_of(observation: Observation, steps: Steps) -> Noise:
    geometry, splits = steps.geometry, observation.splits
    if observation.noise == "none":
        return Noise(np.zeros(geometry.frequencies.size))
    # Half the difference of two splits has the noise of their mean, and no sky.
    source = (
        splits[0] if len(splits) == 1 else Sum(splits[:2], np.array([1, -1], "f4") / (2 * len(splits)) ** 0.5)
    )
    sample = np.empty(geometry.cube_shape, np.float32)
    for rows, data, continuum in Cleaning("polynomial", degree=_degree(steps)).slabs(
        steps.flagged(source),
        nu_GHz=geometry.frequencies,
        channel_weights=steps.depth.channels if steps.depth else None,
    ):
        sample[:, rows] = data - continuum
    if len(splits) == 1:
        for image in sample:  # a beam leaves little of the sky in second differences
            image[:, 1:-1] = np.diff(image, 2) / np.sqrt(6)
            image[:, [0, -1]] = image[:, [1, -2]]
    return Noise.like(sample, kept_variance(steps), len(splits), white=len(splits) == 1)


def kept_variance(steps: Steps) -> Array:
    """The share of each channel's noise that a polynomial leaves, with the flags and weights of `steps`."""
    live = (
        np.ones(steps.geometry.frequencies.size)
        if steps.observed is None
        else steps.observed.any(axis=(1, 2))
    )
    weights = steps.depth.channels if steps.depth and steps.depth.channels is not None else 1.0
    return 1 - leverage(steps.geometry.frequencies, _degree(steps), live * weights)


def _degree(steps: Steps) -> int:
    """The recipe's own, or for another cleaning the usual one, as far as the channels allow it."""
    nu, own = steps.geometry.frequencies, steps.cleaning.degree
    return min(degree_for(nu), max(nu.size - 3, 0)) if own is None else own
