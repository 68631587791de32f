"""A line's mean intensity, bias and shot noise, at any redshifts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_models import LineModel
from faintline.physics.line_relations import CO10_L_PER_BRIGHTNESS
from faintline.physics.lines import CO_RUNGS
from faintline.physics.units import C_KM_S, JY_MPC2_GHZ_IN_L_SUN
from faintline.theory.emission import Emission
from faintline.theory.emitters import Line
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.terms import Evaluator, Factor, TermTable
from faintline.theory.galaxy_sums import SameGalaxy
from faintline.theory.halo_integrals import HaloMean
from faintline.theory.profiles import GalaxyProfile

_DRAFT_REDSHIFTS = 24


@dataclass(frozen=True)
class Transition:
    """One transition of the line `owner`, of any kind. As a factor in z, it turns its profile's light in
    each Mpc^3 into Jy/sr.
    """

    name: str
    owner: str
    nu_GHz: float
    ratio: float
    amplitude: Factor
    profile: GalaxyProfile
    cosmology: Cosmology

    @property
    def parameters(self) -> Sequence[str]:
        return self.amplitude.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        per_light = self.ratio * C_KM_S / (4 * np.pi * self.nu_GHz * self.cosmology.hubble(nodes))
        amplitude = self.amplitude.on(nodes, grids)
        return lambda values: per_light * amplitude(values)

    @property
    def alpha_CO(self) -> float:
        """Msun of molecular gas for each K km/s pc^2, if this is CO(1-0)."""
        return self.profile.line.model.alpha_CO if self.profile.line else LineModel.alpha_CO

    def gas_per_intensity(self, z: Array | float) -> Array:
        """Msun/Mpc^3 of that gas for each Jy/sr from `z`."""
        light = 4 * np.pi * self.nu_GHz * self.cosmology.hubble(z) / C_KM_S * JY_MPC2_GHZ_IN_L_SUN
        return self.alpha_CO * light / CO10_L_PER_BRIGHTNESS


def first_transition(emission: Emission, line: Line) -> Transition:
    """The line itself, or the J = 1-0 that scales a ladder, even if another model has taken that rung."""
    name, nu = "CO10" if line.name == "CO" else line.name, line.transitions[0][0]
    return Transition(name, line.name, nu, 1.0, line.amplitude, line.profile, emission.sky.cosmology)


def transitions_named(emission: Emission, name: str) -> list[Transition]:
    """The line `name` if it shines, a rung of the ladder, or for "CO" all the ladder's rungs."""
    emission.sky.transitions_of(name)
    found = [
        Transition(rung, line.name, nu, ratio, line.amplitude, line.profile_at(nu), emission.sky.cosmology)
        for line in emission.lines
        for rung, (nu, ratio) in zip(
            CO_RUNGS if line.name == "CO" else [line.name], line.transitions, strict=False
        )
        if ratio
    ]
    return [each for each in found if each.owner == name] or [each for each in found if each.name == name]


def transition_named(emission: Emission, name: str) -> Transition:
    """The one transition `name`, which must shine. "CO" stands for J = 1-0."""
    if found := [first_transition(emission, line) for line in emission.lines if line.name == name]:
        return found[0]
    if found := transitions_named(emission, name):
        return found[0]
    raise InputError(f"the {name} line has no brightness; give it a model in `lines`, or r_{name}")


@dataclass(frozen=True)
class Moment:
    """A factor in z, in Jy/sr for each of `transitions`, and Mpc^3 for each after the first.

    One transition gives I, or b I if `biased`. Two give their shot noise, and four the fourth moment
    X^4 sum(L^4), which over a survey's volume is the variance of its shot noise. Lines have no width here.
    """

    transitions: tuple[Transition, ...]
    biased: bool = False

    @property
    def _sum(self) -> Factor:
        cosmology, profiles = self.transitions[0].cosmology, tuple(each.profile for each in self.transitions)
        return (
            SameGalaxy(cosmology, profiles) if profiles[1:] else HaloMean(cosmology, profiles[0], self.biased)
        )

    @property
    def parameters(self) -> list[str]:
        return [name for factor in (self._sum, *self.transitions) for name in factor.parameters]

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        light = self._sum.on(np.hstack([nodes, 0 * nodes]), grids)
        gains = [each.on(nodes, grids) for each in self.transitions]

        def evaluate(values: Values) -> Array:
            moment = light(values)
            for gain in gains:
                moment = moment * gain(values)
            return moment

        return evaluate


@dataclass(frozen=True, eq=False)
class LineMoments:
    """An observable whose rows run over (moment, z)."""

    moments: Sequence[Moment]
    z: Array

    @property
    def size(self) -> int:
        return len(self.moments) * self.z.size

    def draft(self) -> Self:
        """The same at a few of many redshifts, evenly spread."""
        if self.z.size <= 2 * _DRAFT_REDSHIFTS:
            return self
        kept = np.linspace(0, self.z.size - 1, _DRAFT_REDSHIFTS).astype(int)
        return replace(self, z=np.sort(self.z)[kept])

    def add_terms(self, table: TermTable) -> None:
        for moment, rows in zip(self.moments, np.arange(self.size).reshape(-1, self.z.size), strict=True):
            table.add(moment.transitions[0].owner, rows, 1.0, table.slots(moment, self.z))
