"""Integrals of profiles over halo mass, as factors of a term table."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from faintline.core import haloes
from faintline.core.arrays import Array, Values
from faintline.core.cosmology import Cosmology
from faintline.core.errors import InputError
from faintline.core.quadrature import interpolation
from faintline.theory.grids import Grids, MassGrid, angular_offset
from faintline.theory.profiles import Pressure, Profile
from faintline.theory.terms import Evaluator, Setting, value_of


def _mass_grid(grids: Grids, *limits: Setting) -> MassGrid:
    """A grid that starts at the lowest mass that any of the limits can take."""
    lowest, top = haloes.LOG10_MASS_RANGE
    ranges = [grids.ranges[limit] if isinstance(limit, str) else (limit, limit) for limit in limits]
    for limit, (low, high) in zip(limits, ranges, strict=True):
        if not lowest <= low <= high <= top - 1:
            name = limit if isinstance(limit, str) else "the pressure's log10_M_min"
            raise InputError(f"{name} must stay between {lowest:g} and {top - 1:g}")
    return MassGrid(min(low for low, _ in ranges), grids.mass)


def _per_redshift(function: Callable[[Array], Array], z: Array) -> Array:
    """A function of a column of redshifts, evaluated once for each different one."""
    unique, index = np.unique(z[:, 0], return_inverse=True)
    return function(unique[:, None])[index]


@dataclass(frozen=True)
class HaloMean:
    """A profile's transform summed over haloes in each Mpc^3, weighted by their bias if `biased`.

    The coordinates are z and k, in 1/Mpc.
    """

    cosmology: Cosmology
    profile: Profile
    biased: bool

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.profile.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        cosmology, profile = self.cosmology, self.profile
        grid = _mass_grid(grids, profile.log10_M_min)
        z, k = nodes.T[..., None]

        def abundance(z: Array) -> Array:
            arguments = cosmology, grid.mass, z, profile.overdensity(cosmology, z)
            return haloes.mass_function(*arguments) * (haloes.halo_bias(*arguments) if self.biased else 1)

        density = _per_redshift(abundance, z)
        matrix = np.hstack([density * shape for shape in profile.shapes(cosmology, k, grid.mass, z)])
        loads = profile.loads(grid)

        def evaluate(values: Values) -> Array:
            weights = grid.weights(value_of(profile.log10_M_min, values))
            return matrix @ np.concatenate([weights * load for load in loads(values)])

        return evaluate


@dataclass(frozen=True)
class OneHalo:
    """The product of two profiles' transforms, summed over haloes in each Mpc^3, at (z, k).

    A central galaxy paired with itself is shot noise, and is left out.
    """

    cosmology: Cosmology
    first: Profile
    second: Profile

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.first.parameters + self.second.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        cosmology = self.cosmology
        # The galaxies' mass definition leads, if there are any.
        host, guest = sorted((self.first, self.second), key=lambda profile: not profile.has_centrals)
        alike = type(host) is type(guest)
        limits = [host.log10_M_min, guest.log10_M_min] if alike else [host.log10_M_min]
        grid = _mass_grid(grids, *limits)
        z, k = nodes.T[..., None]
        density = _per_redshift(
            lambda z: haloes.mass_function(cosmology, grid.mass, z, host.overdensity(cosmology, z)), z
        )
        host_shapes = host.shapes(cosmology, k, grid.mass, z)
        guest_shapes = host_shapes
        if isinstance(guest, Pressure) and not alike:
            guest_shapes = _shapes_in_galaxy_haloes(guest, cosmology, k, grid, z)
        pairs = list(product(range(len(host_shapes)), range(len(guest_shapes))))[int(guest.has_centrals) :]
        # Within one profile, central x satellite and satellite x central are the same term.
        counts = Counter(tuple(sorted(pair)) if guest == host else pair for pair in pairs)
        matrix = np.hstack([n * density * host_shapes[i] * guest_shapes[j] for (i, j), n in counts.items()])
        host_loads, guest_loads = host.loads(grid), guest.loads(grid)

        def evaluate(values: Values) -> Array:
            weights = grid.weights(np.maximum(value_of(limits[0], values), value_of(limits[-1], values)))
            a = host_loads(values)
            b = a if guest == host else guest_loads(values)
            return matrix @ np.concatenate(np.broadcast_arrays(*(weights * a[i] * b[j] for i, j in counts)))

        return evaluate


def _shapes_in_galaxy_haloes(
    gas: Pressure, cosmology: Cosmology, k: Array, grid: MassGrid, z: Array
) -> list[Array]:
    """The gas's shapes against M200m, converting masses through the NFW profile."""
    mass = _per_redshift(
        lambda z: haloes.convert_mass(cosmology, grid.mass, z, gas.overdensity(cosmology, z)), z
    )
    limit = np.array([np.interp(gas.log10_M_min, row, grid.log10_mass, left=0) for row in np.log10(mass)])
    above_limit = (grid.weights(limit) / grid.weights(np.array([grid.log10_floor]))).T
    return [above_limit * shape for shape in gas.shapes(cosmology, k, mass, z)]


@dataclass(frozen=True)
class AtMultipoles:
    """A halo integral at k = (ell + 1/2) / distance. The coordinates are z and ell + 1/2.

    Many narrow channels ask for many redshifts. Then it is taken at a few, and its logarithm interpolated.
    """

    integral: HaloMean | OneHalo

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.integral.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        (z, z_index), (ell, ell_index) = (np.unique(column, return_inverse=True) for column in nodes.T)
        offset = angular_offset(z[0])
        t = np.log(z + offset)
        count = math.ceil(grids.redshift * (0.5 + np.ptp(t)))
        if z.size <= 2 * count:
            return self._exactly(nodes[:, 0], nodes[:, 1], grids)
        anchors, spread = interpolation(t, count)
        exact = self._exactly(
            np.repeat(np.exp(anchors) - offset, ell.size), np.tile(ell, anchors.size), grids
        )

        def evaluate(values: Values) -> Array:
            table = np.log(np.maximum(exact(values), 1e-300)).reshape(anchors.size, -1)
            return np.exp(spread @ table).reshape(z.size, ell.size, -1)[z_index, ell_index]

        return evaluate

    def _exactly(self, z: Array, ell: Array, grids: Grids) -> Evaluator:
        return self.integral.on(
            np.column_stack([z, ell / self.integral.cosmology.comoving_distance(z)]), grids
        )
