"""Positions and stellar masses of galaxies along a light cone.

The cone is cut into shells, within which nothing evolves. Several shells make a segment, which has its own
box of density fields and its own random stream. The sky is flat: a point at (x, y) Mpc from the axis and a
comoving distance chi lies at (x, y) / chi in the map. Its redshift holds its peculiar velocity.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from faintline.core.arrays import Array
from faintline.core.jit import compiled
from faintline.core.work import Seed, stream
from faintline.physics import haloes
from faintline.physics.beams import ARCSEC
from faintline.physics.units import C_KM_S
from faintline.records.cubes import Geometry
from faintline.simulation.density import Box, displacements, lognormal_fields
from faintline.simulation.model import SkyModel
from faintline.simulation.occupation import ShellHaloes, draw_occupants, shell_haloes, virial_speed

Columns: TypeAlias = dict[str, NDArray[Any]]

SLICE_MPC = 4.0  # well under the depth of a 1 GHz channel
SHELL_SLICES = 12
SEGMENT_SHELLS = 8
SHELL_MPC = SLICE_MPC * SHELL_SLICES
SEGMENT_MPC = SHELL_MPC * SEGMENT_SHELLS

_NEAREST_MPC = 1.0
_LOCAL_MPC = 50.0  # we share the flow of what is nearer, so nothing there is blueshifted
_MARGIN_MPC = 2.5  # haloes this far outside the field can have satellites in it
_PADDING_MPC = (48.0, 80.0, 80.0)  # the matter correlation is below 1% across 80 Mpc
_FINEST_AT_MPC = 2600.0  # nearer cells keep their comoving size, which is then that of a halo
# The density fields' biases, over that of a light halo.
_BIAS_STEPS = np.array([1.0, 2.25, 5.0])
_LIGHT_HALO = 10**10.5


def segments(model: SkyModel) -> range:
    """The segments that reach into the model's range of redshifts."""
    near, far = model.cosmology.comoving_distance(model.z_range)
    return range(int(max(near - _MARGIN_MPC, 0) / SEGMENT_MPC), int((far + _MARGIN_MPC) / SEGMENT_MPC) + 1)


def segment_box(geometry: Geometry, model: SkyModel, segment: int) -> Box:
    """The box that holds a segment of the cone."""
    cell = max((segment + 0.5) * SEGMENT_MPC, _FINEST_AT_MPC) * model.clustering.cell_arcmin * 60 * ARCSEC
    across = _cells_across(geometry, (segment + 1) * SEGMENT_MPC, cell)
    return Box((SHELL_SLICES * SEGMENT_SHELLS, *across), (SLICE_MPC, cell, cell), _PADDING_MPC)


def draw_segment(geometry: Geometry, model: SkyModel, seed: Seed, segment: int) -> Columns:
    """The catalogue's first columns for the galaxies of one segment, and their `pixel` in a flattened map."""
    draw = _clustered_shells if model.clustering.enabled else _unclustered_shells
    shells = [_in_field(geometry, model, *shell) for shell in draw(geometry, model, seed, segment)]
    return {name: np.concatenate([shell[name] for shell in shells]) for name in shells[0]}


def _cells_across(geometry: Geometry, distance: float, cell: float) -> tuple[int, ...]:
    half_sides = np.multiply(geometry.shape, geometry.pixel_arcsec * ARCSEC * distance / 2) + _MARGIN_MPC
    return tuple(2 * int(half) for half in np.ceil(half_sides / cell))


def _shells(model: SkyModel, seed: Seed, segment: int) -> Iterator[tuple[int, float, np.random.Generator]]:
    """The number, central redshift and random stream of each shell of a segment."""
    for shell in range(segment * SEGMENT_SHELLS, (segment + 1) * SEGMENT_SHELLS):
        z = float(model.cosmology.redshift_at((shell + 0.5) * SHELL_MPC))
        yield shell, z, stream(seed, "shell", shell)


def _unclustered_shells(
    geometry: Geometry, model: SkyModel, seed: Seed, segment: int
) -> Iterator[tuple[Array, Columns]]:
    sides = np.multiply(geometry.shape, geometry.pixel_arcsec * ARCSEC)[:, None]
    for shell, z, rng in _shells(model, seed, segment):
        inner, outer = (shell * SHELL_MPC) ** 3, ((shell + 1) * SHELL_MPC) ** 3
        count = rng.poisson(model.masses.abundance(z) * geometry.area_sr * (outer - inner) / 3)
        distance = np.cbrt(rng.uniform(inner, outer, count))
        position = np.vstack([distance, (rng.random((2, count)) - 0.5) * sides * distance])
        log10_M, columns = model.masses.draw(z, count, rng), {}
        if model.thinning:
            chance = model.thinning.chance(log10_M, z, model.bright)
            kept = rng.random(count) < chance
            position, log10_M = position[:, kept], log10_M[kept]
            columns["weight"] = (1 / chance[kept]).astype(np.float32)
        yield position, {"Mstar": (10**log10_M).astype(np.float32)} | columns


def _clustered_shells(
    geometry: Geometry, model: SkyModel, seed: Seed, segment: int
) -> Iterator[tuple[Array, Columns]]:
    """Each halo follows one of the two fields whose biases bracket its own, to have its own on average."""
    cosmology = model.cosmology
    box = segment_box(geometry, model, segment)
    z_box = float(cosmology.redshift_at((segment + 0.5) * SEGMENT_MPC))
    biases = (haloes.halo_bias(cosmology, _LIGHT_HALO, z_box) * _BIAS_STEPS).tolist()
    rng, flow = stream(seed, "density", segment), None
    made = lognormal_fields(cosmology, z_box, box, biases, rng, first_uncut=model.clustering.velocities)
    fields = [next(made)]
    if model.clustering.velocities:
        # The mildest field stands for matter. The others' peaks would throw haloes at thousands of km/s,
        # and the Gaussian modes are too unlike any of them to give all of Kaiser's term.
        flow = displacements(fields[0], box) / np.float32(biases[0])
        fields[0] = fields[0][tuple(map(slice, box.shape))].copy()
    fields += made
    fields.insert(0, np.broadcast_to(np.float32(1), box.shape))
    cell = np.array(box.cell)[:, None]
    for shell, z, rng in _shells(model, seed, segment):
        population = shell_haloes(cosmology, model.masses, z)
        growth = haloes.sigma(cosmology, _LIGHT_HALO, z) / haloes.sigma(cosmology, _LIGHT_HALO, z_box)
        across = _cells_across(geometry, (shell + 1) * SHELL_MPC, box.cell[1])
        first = shell % SEGMENT_SHELLS * SHELL_SLICES
        inset = (slice((n - m) // 2, (n + m) // 2) for n, m in zip(box.shape[1:], across, strict=True))
        region = (slice(first, first + SHELL_SLICES), *inset)
        chance = _chance_of_haloes(model, population)
        positions, masses = [], []
        for field, hat in zip(fields, np.eye(len(fields)), strict=True):
            share = chance * population.abundance * np.interp(population.bias * growth, [0, *biases], hat)
            positions.append(_draw_points(field[region], share.sum() * cell.prod(), rng))
            masses.append(population.draw_masses(share, positions[-1].shape[1], rng))
        points = np.hstack(positions)
        centres = points + np.array([shell * SHELL_SLICES, -across[0] / 2, -across[1] / 2])[:, None]
        log10_M_host = np.concatenate(masses)
        host, offset, columns = draw_occupants(cosmology, population, log10_M_host, rng)
        if model.thinning:
            bins = np.searchsorted(population.matching.log10_M_halo[1:-1], log10_M_host)
            columns["weight"] = (1 / chance).astype(np.float32)[bins[host]]
        if flow is not None:
            rate = growth * cosmology.growth_rate(z) * cosmology.hubble(z) / (1 + z)  # km/s per Mpc moved
            velocity = np.float32(rate) * _between_faces(flow[first:, region[1], region[2]], points)[host]
            satellites = np.flatnonzero(offset[0])
            speed = virial_speed(cosmology, columns["Mhost"][satellites], z)
            velocity[satellites] += speed * stream(seed, "orbits", shell).standard_normal(satellites.size)
            columns["v_pec"] = velocity
        yield centres.take(host, axis=1) * cell + offset, columns | {"host": host + (shell << 32)}


def _between_faces(faces: NDArray[np.float32], points: Array) -> NDArray[np.float32]:
    """A field that is linear along the line of sight within each cell, at (axis, point) in cells."""
    depth, y, x = np.minimum(points.astype(np.intp).T, np.subtract(faces.shape, (2, 1, 1))).T
    near = faces[depth, y, x]
    return near + (points[0] - depth).astype(np.float32) * (faces[depth + 1, y, x] - near)


def _chance_of_haloes(model: SkyModel, population: ShellHaloes) -> Array:
    """The share of each bin's hosts to draw: the chance of their typical central galaxy."""
    if model.thinning is None:
        return np.ones(population.abundance.size)
    return model.thinning.chance(population.matching.median[1:], population.z, model.bright)


def _draw_points(density: NDArray[np.float32], per_cell: float, rng: np.random.Generator) -> Array:
    """A Poisson sample of a density that is constant in each cell: (axis, point) in cells, shuffled."""
    cumulative = _running_total(density)
    count = rng.poisson(per_cell * cumulative[-1])
    cells = np.searchsorted(cumulative, np.sort(rng.random(count)) * cumulative[-1])
    rng.shuffle(cells)
    return rng.random((3, count)) + np.unravel_index(cells, density.shape)


@compiled(nogil=True)
def _running_total(density: NDArray[np.float32]) -> Array:
    """`np.cumsum` in double precision, without its copy of the cells."""
    totals, total, cell = np.empty(density.size), 0.0, 0
    for plane in density:
        for row in plane:
            for value in row:
                total += value
                totals[cell] = total
                cell += 1
    return totals


def _in_field(geometry: Geometry, model: SkyModel, position: Array, columns: Columns) -> Columns:
    near, far = model.cosmology.comoving_distance(model.z_range)
    distance = position[0]
    height, width = geometry.shape
    y, x = position[1:] / (np.maximum(distance, _NEAREST_MPC) * geometry.pixel_arcsec * ARCSEC)
    in_range = (distance > max(near, _NEAREST_MPC)) & (distance < far)
    rows = np.flatnonzero(in_range & (np.abs(y) < height / 2) & (np.abs(x) < width / 2))
    y, x = y[rows] + (height - 1) / 2, x[rows] + (width - 1) / 2
    ra, dec = geometry.sky_coordinates(y, x)
    pixel = np.ravel_multi_index(
        [(y + 0.5).astype(np.intp), (x + 0.5).astype(np.intp)], geometry.shape, "clip"
    )
    z = model.cosmology.redshift_at(distance[rows])
    kept = {name: column[rows] for name, column in columns.items()}
    if "v_pec" in kept:
        kept["v_pec"] *= np.minimum(distance[rows] / _LOCAL_MPC, 1)
        z += (1 + z) * (kept["v_pec"] / C_KM_S)
    return {"redshift": z, "ra": ra, "dec": dec, "pixel": pixel} | kept
