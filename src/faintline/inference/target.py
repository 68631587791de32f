"""A posterior in the coordinates where its prior is a unit Gaussian: unbounded, and without heavy tails."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.inference.cube import is_inside
from faintline.inference.priors import JointPrior


@dataclass
class Target:
    """`log_likelihood` takes points shaped (n, parameter). `calls` counts the points so far."""

    prior: JointPrior
    log_likelihood: Callable[[Array], Array]
    calls: int = 0

    @property
    def dimensions(self) -> int:
        return len(self.prior.names)

    def __call__(self, normal: Array) -> Array:
        """The log posterior density of `normal`, up to a constant. One outside the prior costs no call."""
        if not (inside := is_inside(normal)).all():
            log_density = np.full(len(normal), -np.inf)
            log_density[inside] = self(normal[inside]) if inside.any() else []
            return log_density
        return self.likelihood_of(self.prior.from_normal(normal)) - np.einsum("pd,pd->p", normal, normal) / 2

    def likelihood_of(self, points: Array) -> Array:
        """The log likelihood at points in the parameters' own units."""
        self.calls += len(points)
        log_likelihood = self.log_likelihood(points)
        if not (usable := log_likelihood < np.inf).all():
            point = zip(self.prior.names, points[usable.argmin()], strict=True)
            where = ", ".join(f"{name} = {value:.5g}" for name, value in point)
            raise InputError(f"the likelihood is NaN or infinite at {where}")
        return log_likelihood
