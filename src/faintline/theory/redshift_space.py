"""Factors of P(k) at one redshift, where lines' widths and fingers of god damp the modes along the sight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.settings import Setting, names_in, value_of
from faintline.physics import haloes
from faintline.physics.accretion import TYPICAL_SUBHALO
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_light import joint_moment
from faintline.physics.line_models import Fog
from faintline.theory.engine.grids import Grids, MassGrid
from faintline.theory.engine.terms import Evaluator, Factor, Loads
from faintline.theory.mass_sums import MassRange, grouped_integrator
from faintline.theory.occupation import Occupation
from faintline.theory.profiles import GalaxyProfile

Haloes = GalaxyProfile | Occupation


@dataclass(frozen=True)
class Fingers:
    """Fingers of god of the length `sigma` in Mpc, as they damp a spectrum."""

    sigma: Setting
    form: Fog

    def __call__(self, k_par: Array, values: Values) -> Array:
        squared = (k_par * value_of(self.sigma, values)) ** 2
        return np.exp(-squared) if self.form == "gaussian" else (1 + squared / 2) ** -2.0


@dataclass(frozen=True)
class Gain:
    """The product of some `factors` at the redshift `z`, and of each of `fingers` to the power `share`.

    The coordinate is k along the line of sight.
    """

    z: float
    factors: tuple[Factor, ...]
    fingers: tuple[Fingers, ...] = ()
    share: float = 1.0

    @property
    def parameters(self) -> list[str]:
        lengths = names_in(*(each.sigma for each in self.fingers))
        return [*lengths, *(name for factor in self.factors for name in factor.parameters)]

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        gains = [factor.on(np.array([[self.z]]), grids) for factor in self.factors]

        def evaluate(values: Values) -> Array:
            damping = [each(nodes, values) ** self.share for each in self.fingers]
            return reduce(np.multiply, [gain(values) for gain in gains] + damping)

        return evaluate


def _parts(
    profile: Haloes, cosmology: Cosmology, z: float, grid: MassGrid, k: Array, k_par: Array
) -> tuple[list[Array], Loads]:
    """A profile's shapes at each node, and its loads. Satellites' loads have an axis for each `k_par`."""
    at = np.full((1, 1, 1), z)

    def satellites() -> Array:
        different, index = np.unique(k, return_inverse=True)
        return profile.shapes(cosmology, different[:, None], grid.mass, at[0])[1][index]

    if isinstance(profile, Occupation):
        return [np.ones(1), satellites()], profile.loads(grid, at)
    along, group = np.unique(k_par, return_inverse=True)
    width = haloes.line_width(cosmology, grid.mass, z) * profile.has_widths
    damping = np.exp(-((along[:, None] * width) ** 2) / 2)
    if profile.accretion and profile.has_satellites:
        narrower = damping[group] ** (TYPICAL_SUBHALO ** (2 / 3))
        return [damping[group], narrower * satellites()], profile.loads(grid, at)
    light = profile.light(grid, at)
    if not profile.has_satellites:
        return [damping[group]], lambda values: [joint_moment([light(values)], values)]
    subhaloes = grid.subhaloes * damping[:, None]  # each has the width of its own mass

    def loads(values: Values) -> list[Array]:
        central = joint_moment([light(values)], values)
        return [central, subhaloes @ (grid.weights(value_of(profile.lower_limit, values)) * central)]

    return [damping[group], satellites()], loads


def _integrator(k_par: Array, blocks: list[Array]) -> Callable[[Sequence[Array]], Array]:
    return grouped_integrator(np.unique(k_par, return_inverse=True)[1], blocks)


@dataclass(frozen=True)
class Clustering:
    """`HaloMean` at `z`, with lines' widths. The coordinates are k, k_par, and whether it is biased."""

    cosmology: Cosmology
    profile: Haloes
    z: float

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.profile.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        k, k_par, biased = nodes.T
        masses = MassRange(grids, self.profile)
        arguments = self.cosmology, masses.grid.mass, self.z
        density = haloes.mass_function(*arguments) * haloes.halo_bias(*arguments) ** biased[:, None]
        shapes, loads = _parts(self.profile, self.cosmology, self.z, masses.grid, k, k_par)
        integrate = _integrator(k_par, [density * shape for shape in shapes])

        def evaluate(values: Values) -> Array:
            weights = masses.weights(values)
            return integrate([weights * load for load in loads(values)])

        return evaluate


@dataclass(frozen=True)
class WithinHaloes:
    """`OneHalo` of a `line` and another profile at `z`, with lines' widths, at k and k along the sight.

    With `centrals` it is the term of a central with itself alone, and otherwise all the rest.
    """

    cosmology: Cosmology
    line: GalaxyProfile
    other: Haloes
    z: float
    centrals: bool = False

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.line.parameters + self.other.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        k, k_par = nodes.T
        profiles = self.line, self.other
        masses = MassRange(grids, *(each for each in profiles if isinstance(each, GalaxyProfile)))
        density = haloes.mass_function(self.cosmology, masses.grid.mass, self.z)
        parts = {each: _parts(each, self.cosmology, self.z, masses.grid, k, k_par) for each in set(profiles)}
        first, second = (parts[each][0] for each in profiles)
        pairs = list(product(range(len(first)), range(len(second))))
        pairs = pairs[:1] if self.centrals else pairs[1:]
        integrate = _integrator(k_par, [density * first[i] * second[j] for i, j in pairs])

        def evaluate(values: Values) -> Array:
            weights = masses.weights(values)
            found = {each: loads(values) for each, (_, loads) in parts.items()}
            return integrate([weights * found[self.line][i] * found[self.other][j] for i, j in pairs])

        return evaluate
