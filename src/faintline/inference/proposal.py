"""A density that resembles the posterior, and that is quick to draw from."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faintline.core.arrays import Array
from faintline.inference.cube import is_inside
from faintline.inference.mixture import Mixture, Random
from faintline.inference.shear import Shear


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture in the coordinates that a shear has straightened. Part of it may be outside the prior."""

    shear: Shear
    mixture: Mixture

    @cached_property
    def share_inside(self) -> float:
        """Roughly, and never zero."""
        points, _ = self.shear.bend(self.mixture.draw(400, np.random.default_rng(0)))
        return (int(is_inside(points).sum()) + 1) / 401

    def attempts_for(self, count: int) -> int:
        """As many draws as nearly always put `count` inside the prior."""
        missed = 1 - self.share_inside
        return math.ceil((count * (1 + missed / 8) + 2 * math.sqrt(count * missed)) / self.share_inside)

    def attempt(self, count: int, rng: Random) -> tuple[Array, Array]:
        """Those of `count` draws that are inside the prior, and the log density at each."""
        points, log_density = [], []
        for start in range(0, count, 1024):
            straight = self.mixture.draw(min(1024, count - start), rng)
            normal, log_jacobian = self.shear.bend(straight)
            inside = is_inside(normal)
            points.append(normal[inside])
            log_density.append(self.mixture.log_density(straight[inside]) + log_jacobian[inside])
        return np.vstack(points), np.concatenate(log_density)

    def log_density(self, points: Array) -> Array:
        straight, log_jacobian = self.shear.straighten(points)
        return self.mixture.log_density(straight) + log_jacobian
