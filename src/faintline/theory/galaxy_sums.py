"""Sums over single galaxies of a product of their luminosities: shot noise, and the higher moments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.physics import haloes
from faintline.physics.accretion import TYPICAL_SUBHALO
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_light import joint_moment, satellite_moment
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.terms import Evaluator
from faintline.theory.mass_sums import MassRange, Nodes
from faintline.theory.profiles import GalaxyProfile, subhalo_count


def gaussian_damping(k_parallel: Array, width: Array) -> Array:
    """What is left of the power of lines whose rms `width` is in Mpc."""
    return np.exp(-((k_parallel * width) ** 2))


@dataclass(frozen=True)
class SameGalaxy:
    """The product of one galaxy's light in each of `profiles`, summed over the galaxies in each Mpc^3.

    Two profiles give shot noise, and four its variance. The coordinates are z and x: each galaxy counts
    `damping(x, width)` times, with the rms width of its lines in Mpc. By default x is k along the line of
    sight, so that 0 leaves the widths out.
    """

    cosmology: Cosmology
    profiles: tuple[GalaxyProfile, ...]
    damping: Callable[[Array, Array], Array] = gaussian_damping

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(name for profile in self.profiles for name in profile.parameters)

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        cosmology, profiles = self.cosmology, self.profiles
        at = Nodes(nodes)
        if line := next(filter(None, (profile.without_haloes for profile in profiles)), None):
            line.require_redshifts(at.z)
            # Nothing says which of its galaxies hold another line.
            same = self.damping(at.k, np.zeros(1)) * (len(set(profiles)) == 1)
            return lambda values: same * line.density(len(profiles), values)
        masses = MassRange(grids, *profiles)
        grid = masses.grid
        wide = np.mean([profile.has_widths for profile in profiles])
        widths = at.per_redshift(lambda z: haloes.line_width(cosmology, grid.mass, z)) * np.sqrt(wide)
        hosts = haloes.mass_function(cosmology, grid.mass[:, None], at.redshifts)
        has_satellites = all(profile.has_satellites for profile in profiles)
        in_families = has_satellites and all(profile.accretion for profile in profiles)
        scales = [1, np.cbrt(TYPICAL_SUBHALO)] if in_families else [1]
        integrate = at.integrator(
            [self.damping(at.k, widths * each) * np.ones_like(widths) for each in scales]
        )
        lights = {profile: profile.light(grid, at.redshifts) for profile in set(profiles)}

        def evaluate(values: Values) -> Array:
            weights = masses.weights(values)
            found = {profile: light(values) for profile, light in lights.items()}
            together = [found[each] for each in profiles]
            moment = joint_moment(together, values)
            if in_families:
                satellites = satellite_moment(together, values, subhalo_count(grid))
                return integrate([weights * hosts * moment, weights * hosts * satellites])
            number = hosts + grid.subhaloes.T @ (weights * hosts) if has_satellites else hosts
            return integrate([weights * number * moment])

        return evaluate
