"""The light that counted galaxies give a line themselves, as factors. Coordinates are `SameGalaxy`'s."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_light import joint_moment
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.terms import Evaluator
from faintline.theory.galaxy_sums import SameGalaxy
from faintline.theory.halo_integrals import MassRange, Nodes
from faintline.theory.occupation import Occupation
from faintline.theory.profiles import GalaxyProfile


@dataclass(frozen=True)
class CountedCentrals:
    """The light in each Mpc^3 of the central galaxies that an `occupation` counts."""

    cosmology: Cosmology
    profile: GalaxyProfile
    occupation: Occupation
    damping: Callable[[Array, Array], Array]

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.profile.parameters + self.occupation.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        cosmology, at = self.cosmology, Nodes(nodes)
        masses = MassRange(grids, self.profile)
        grid = masses.grid
        widths = at.per_redshift(lambda z: haloes.line_width(cosmology, grid.mass, z))
        density = at.per_redshift(lambda z: haloes.mass_function(cosmology, grid.mass, z))
        integrate = at.integrator([density * self.damping(at.k, widths * self.profile.has_widths)])
        light, counts = self.profile.light(grid, at.redshifts), self.occupation.loads(grid, at.redshifts)

        def evaluate(values: Values) -> Array:
            mean = joint_moment([light(values)], values)
            return integrate([masses.weights(values) * mean * counts(values)[0]])

        return evaluate


@dataclass(frozen=True)
class TypicalLight:
    """The mean of galaxies' light, each weighted by that light: where most of a line comes from."""

    cosmology: Cosmology
    profile: GalaxyProfile
    damping: Callable[[Array, Array], Array]

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.profile.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        squares = SameGalaxy(self.cosmology, (self.profile,) * 2, self.damping).on(nodes, grids)
        total = SameGalaxy(self.cosmology, (self.profile,)).on(nodes * np.array([1, 0]), grids)
        return lambda values: squares(values) / total(values)
