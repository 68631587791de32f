"""The rungs of a ladder that a broad band sees at the same redshifts, as one source."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faintline.core.arrays import Array
from faintline.theory.emitters import Source
from faintline.theory.engine.grids import Kernel


def blended(sources: Sequence[Source]) -> list[Source]:
    """Sources that differ only in their gains and in kernels that overlap are added up.

    A spectrum has a term for each pair of sources, so ten rungs would otherwise make a hundred.
    """
    alike = defaultdict(list)
    for source in sources:
        alike[tuple(value for name, value in vars(source).items() if name not in ("kernel", "gain"))].append(
            source
        )
    groups: list[list[Source]] = []
    for members in alike.values():
        reach = -np.inf
        for source in sorted(members, key=lambda member: member.kernel.knots[0]):
            if source.kernel.knots[0] >= reach:
                groups.append([])
            groups[-1].append(source)
            reach = max(reach, source.kernel.knots[-1])
    return [_sum(group) if group[1:] else group[0] for group in groups]


def _sum(sources: Sequence[Source]) -> Source:
    def function(z: Array) -> Array:
        total = np.zeros_like(z)
        for source in sources:
            inside = (z > source.kernel.knots[0]) & (z < source.kernel.knots[-1])
            total[inside] += source.gain * source.kernel.function(z[inside])
        return total

    knots = np.unique(np.concatenate([source.kernel.knots for source in sources]))
    return replace(sources[0], kernel=Kernel(function, knots, sources[0].kernel.jumps), gain=1.0)
