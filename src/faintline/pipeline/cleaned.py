"""A cube that has been cleaned once, for its angular and its 3D spectra alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.cleaning.continuum import Sliceable
from faintline.core.arrays import Array
from faintline.core.progress import Report, silent
from faintline.pipeline.effects import Effects
from faintline.pipeline.steps import Steps
from faintline.records.recipes import Stack


@dataclass(frozen=True, eq=False)
class CleanedData:
    """The `splits` that an instrument with these `effects` gave, and the `maps` that `steps` left of them.

    `maps` and `stack_noise` are those of `Cleaned`, and `stack` is the masked galaxies' mean intensity.
    `observed_bits` has a bit for each voxel, set if every split has data there. It is None if all have.
    """

    splits: Sequence[Sliceable]
    steps: Steps
    effects: Effects
    maps: Any
    stack: Stack | None
    stack_noise: Array | None
    observed_bits: Any

    @classmethod
    def of(cls, splits: Sequence[Sliceable], steps: Steps, effects: Effects, report: Report = silent) -> Self:
        observed = np.ones(steps.geometry.cube_shape, bool)
        with threadpool_limits(1, "blas"):  # slabs have a thread each
            maps, stacks, stack_noise = steps.clean(splits, report, observed=observed)
        packed = None if observed.all() else np.packbits(observed)
        if packed is not None and steps.cleaning.is_linear:  # a mock signal alone must have the data's flags
            steps = steps.part(observed=observed)
        return cls(splits, steps, effects, maps, Stack.of(stacks), stack_noise, packed)
