"""The light that counted galaxies give a line themselves. The factors' coordinates are `SameGalaxy`'s."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_light import joint_moment
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.terms import Evaluator, TermTable
from faintline.theory.galaxy_sums import SameGalaxy
from faintline.theory.mass_sums import MassRange, Nodes
from faintline.theory.occupation import Occupation
from faintline.theory.profiles import GalaxyProfile

Trial = Literal["whole", "typical"]


class ShareTrials(Protocol):
    """An observable whose rows can hold galaxy samples' shares of lines' light."""

    @property
    def size(self) -> int: ...

    @property
    def shares(self) -> Mapping[str, list[str]]:
        """The parameters that it can use, given or not, each with its galaxy fields."""

    def add_trials(self, table: TermTable, trial: Trial) -> None:
        """In place of its terms, what each share could add, as a component of that share's name.

        That is for the `whole` of the line's light, or for galaxies of the luminosity that is `typical` of
        that light. Only the first needs a sample's density, and leaves out those that have none.
        """


@dataclass(frozen=True)
class TrialTerms:
    """One `trial` of `trials`, as an observable."""

    trials: ShareTrials
    trial: Trial

    @property
    def size(self) -> int:
        return self.trials.size

    def add_terms(self, table: TermTable) -> None:
        self.trials.add_trials(table, self.trial)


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
