"""Integrals of profiles over halo mass, as factors of a term table."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.exponential import exponentiated
from faintline.core.quadrature import interpolation
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_light import ModelledLine
from faintline.theory.engine.grids import Grids, MassGrid, angular_offset
from faintline.theory.engine.terms import Evaluator
from faintline.theory.lensing import Matter
from faintline.theory.mass_sums import MassRange, Nodes
from faintline.theory.occupation import Occupation
from faintline.theory.profiles import GalaxyProfile, Pressure, Profile

_HOSTS = (GalaxyProfile, Occupation, Matter, Pressure)
_FINEST_SMOOTH = 12  # a grid in redshift that smooth relations never need


def _without_haloes(profile: Profile) -> ModelledLine | None:
    return profile.without_haloes if isinstance(profile, GalaxyProfile) else None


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
        cosmology = self.cosmology
        profile = self.profile
        at = Nodes(nodes)
        if line := _without_haloes(profile):
            line.require_redshifts(at.z)
            return lambda values: np.ones_like(at.z) * line.density(1, values, biased=self.biased)
        masses = MassRange(grids, profile)
        grid = masses.grid

        def abundance(z: Array) -> Array:
            arguments = cosmology, grid.mass, z, profile.overdensity(cosmology, z)
            return haloes.mass_function(*arguments) * (haloes.halo_bias(*arguments) if self.biased else 1)

        # Matter as a whole is unbiased, so only what haloes lose by their extent is integrated.
        whole = 1.0 if isinstance(profile, Matter) else 0.0
        density = at.per_redshift(abundance)
        shapes = profile.shapes(cosmology, at.k, grid.mass, at.z)
        blocks = [density * (shape - whole) for shape in shapes]
        mean = masses.integrator(at, blocks, masses.loads(profile, at.redshifts))
        return (lambda values: mean(values) + whole) if whole else mean


@dataclass(frozen=True)
class VolumePerGalaxy:
    """One over a sample's number density, in Mpc^3. The coordinate is z."""

    cosmology: Cosmology
    occupation: Occupation

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.occupation.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        density = HaloMean(self.cosmology, self.occupation, False).on(np.hstack([nodes, 0 * nodes]), grids)
        return lambda values: 1 / density(values)


@dataclass(frozen=True)
class OneHalo:
    """The product of two profiles' transforms, summed over haloes in each Mpc^3, at (z, k).

    A central galaxy's light paired with itself is shot noise, as is its count, and both are left out.
    Without `own_light`, so is its light paired with its count.
    """

    cosmology: Cosmology
    first: Profile
    second: Profile
    own_light: bool = True

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.first.parameters + self.second.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        cosmology = self.cosmology
        at = Nodes(nodes)
        # The host gives the definition of mass, and its lower limit.
        host, guest = sorted((self.first, self.second), key=lambda profile: _HOSTS.index(type(profile)))
        alike = type(host) is type(guest)
        if _without_haloes(host) or _without_haloes(guest):
            return lambda values: np.zeros_like(at.z)
        masses = MassRange(grids, host, guest) if alike else MassRange(grids, host)
        grid = masses.grid
        density = at.per_redshift(
            lambda z: haloes.mass_function(cosmology, grid.mass, z, host.overdensity(cosmology, z))
        )
        host_shapes = host.shapes(cosmology, at.k, grid.mass, at.z)
        if guest == host or (alike and isinstance(host, GalaxyProfile)):
            guest_shapes = host_shapes
        elif isinstance(guest, Pressure):
            guest_shapes = _shapes_in_galaxy_haloes(guest, cosmology, at, grid)
        else:
            guest_shapes = guest.shapes(cosmology, at.k, grid.mass, at.z)
        pairs = list(product(range(len(host_shapes)), range(len(guest_shapes))))
        pairs = pairs[1:] if (alike and host.has_centrals) or not self.own_light else pairs
        # Within one profile, central x satellite and satellite x central are the same term.
        counts = Counter(tuple(sorted(pair)) if guest == host else pair for pair in pairs)
        blocks = {(i, j): n * density * host_shapes[i] * guest_shapes[j] for (i, j), n in counts.items()}
        loads = masses.loads(host, at.redshifts), masses.loads(guest, at.redshifts)
        for side, profile in enumerate((host, guest)):
            if guest != host and (fixed := grids.fixed(profile.parameters)) is not None:
                folded = _folded(blocks, side, [at.of_load(load) for load in loads[side](fixed)])
                return masses.integrator(at, folded, loads[1 - side])
        if isinstance(guest, Pressure) and not alike:
            # The gas's loads are the same in every halo, so they come out of the integral.
            count = len(guest_shapes)
            stacks = [np.vstack([blocks[i, j] for j in range(count)]) for i in range(len(host_shapes))]
            parts = masses.integrator(Nodes(np.tile(nodes, (count, 1))), stacks, loads[0])
            return lambda values: np.einsum(
                "jnp,jp->np", parts(values).reshape(count, len(nodes), -1), np.vstack(loads[1](values))
            )
        sample = host if guest == host and isinstance(host, Occupation) and host.needs_central else None

        def products(values: Values) -> list[Array]:
            a, b = loads[0](values), loads[1](values)
            if sample:
                # Both galaxies of a pair depend on the same central, whose chance counts once.
                b = [b[0], b[1] / sample.centrals_behind(b, grid, at.redshifts, values)]
            return [a[i] * b[j] for i, j in blocks]

        return masses.integrator(at, list(blocks.values()), products)


def _folded(blocks: Mapping[tuple[int, int], Array], side: int, loads: list[Array]) -> list[Array]:
    """The blocks of pairs of parts, times the fixed `loads` on one `side`: one for each part on the other."""
    folded = np.zeros((1 + max(pair[1 - side] for pair in blocks), *next(iter(blocks.values())).shape))
    for pair, block in blocks.items():
        folded[pair[1 - side]] += block * loads[pair[side]]
    return list(folded)


def _shapes_in_galaxy_haloes(gas: Pressure, cosmology: Cosmology, at: Nodes, grid: MassGrid) -> list[Array]:
    """The gas's shapes against M200m, converting masses through the NFW profile."""
    mass = at.per_redshift(
        lambda z: haloes.convert_mass(cosmology, grid.mass, z, gas.overdensity(cosmology, z))
    )
    limit = np.array([np.interp(gas.log10_M_min, row, grid.log10_mass, left=0) for row in np.log10(mass)])
    above_limit = (grid.weights(limit) / grid.weights(np.array([grid.log10_floor]))).T
    return [above_limit * shape for shape in gas.shapes(cosmology, at.k, mass, at.z)]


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
        integral = self.integral
        profiles = [integral.profile] if isinstance(integral, HaloMean) else [integral.first, integral.second]
        jumps = sorted({z for each in profiles if isinstance(each, GalaxyProfile) for z in each.jumps})
        piece = np.searchsorted(jumps, nodes[:, 0], "right")
        if not np.ptp(piece):
            return self._between_jumps(nodes, grids)
        parts = [self._between_jumps(nodes[piece == n], grids) for n in np.unique(piece)]
        place = np.argsort(np.argsort(piece, kind="stable"))
        return lambda values: np.vstack([part(values) for part in parts])[place]

    def _between_jumps(self, nodes: Array, grids: Grids) -> Evaluator:
        (z, z_index), (ell, ell_index) = (np.unique(column, return_inverse=True) for column in nodes.T)
        offset = angular_offset(z[0])
        t = np.log(z + offset)
        count = math.ceil(grids.redshift * (0.5 + np.ptp(t)))
        # Line models can be tables in z, whose kinks no polynomial follows.
        profiles = (each for each in vars(self.integral).values() if isinstance(each, GalaxyProfile))
        has_kinks = grids.redshift >= _FINEST_SMOOTH and any(profile.line for profile in profiles)
        if z.size <= 2 * count or has_kinks:
            return self._exactly(nodes[:, 0], nodes[:, 1], grids)
        anchors, spread = interpolation(t, count)
        exact = self._exactly(
            np.repeat(np.exp(anchors) - offset, ell.size), np.tile(ell, anchors.size), grids
        )

        def evaluate(values: Values) -> Array:
            table = exact(values).reshape(anchors.size, -1)
            size = exponentiated(spread @ np.log(np.maximum(np.abs(table), 1e-300)))
            # A user's relation can be negative, as a line's amplitude can.
            return (size * np.sign(table.sum(axis=0))).reshape(z.size, ell.size, -1)[z_index, ell_index]

        return evaluate

    def _exactly(self, z: Array, ell: Array, grids: Grids) -> Evaluator:
        return self.integral.on(
            np.column_stack([z, ell / self.integral.cosmology.comoving_distance(z)]), grids
        )
