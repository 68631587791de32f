"""The number of a line's galaxies in bins of luminosity, as a factor of a term table.

The edge of a bin is a step in halo mass if the scatter is small, and no Gaussian rule could follow it. So
galaxies are held in even cells of mass, across each of which ln L runs linearly, and the share of a cell
that scatters past an edge has a closed form. That holds for any scatter, down to none.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from faintline.core.arrays import Array, Values
from faintline.core.jit import compiled
from faintline.core.settings import names_in, value_of
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.physics.halo_star_formation import GalaxyRates, RateTable
from faintline.physics.line_light import Light, ModelledLine
from faintline.physics.line_relations import LN10, schechter_moment
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.terms import Evaluator
from faintline.theory.mass_sums import MassRange
from faintline.theory.profiles import GalaxyProfile, subhalo_count

_CELLS_PER_NODE = 4  # for each node of the grid that other integrals over mass use
_DARK = 1e-200

# The mean excess of a unit normal over x, and its slope in each step, for a cubic between the steps.
_STEPS, _REACH = 64, 25
_X = np.arange(_STEPS * _REACH + 2) / _STEPS
_EXCESS = np.column_stack([np.exp(-(_X**2) / 2) / math.sqrt(2 * np.pi) - _X * ndtr(-_X), -ndtr(-_X) / _STEPS])


class _Cells(NamedTuple):
    """The `number` in each cell and Mpc^3, ln of the `median` L at their walls, and the `width` in ln L."""

    number: Array
    median: Array
    width: Array


_CellsAt: TypeAlias = Callable[[Values], _Cells]


@dataclass(frozen=True)
class Overdensity:
    """That of the matter in a survey's volume: its `rms` times the parameter `name`."""

    name: str
    rms: float

    def gain(self, bias: Array, values: Values) -> Array:
        """The log-normal factor, of mean 1, on the number of objects that have this `bias`."""
        return np.exp(bias * self.rms * (values[self.name] - bias * self.rms / 2))


@dataclass(frozen=True)
class GalaxiesInBins:
    """The galaxies in each Mpc^3, at the coordinates z and the two edges of a bin in log10 of L / Lsun.

    `profile` is that of `line`, and the luminosities are `ratio` times its own.
    """

    cosmology: Cosmology
    line: ModelledLine
    profile: GalaxyProfile
    ratio: float = 1.0
    overdensity: Overdensity | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        return *self.line.parameters, *names_in(self.overdensity.name if self.overdensity else None)

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        self.line.require_redshifts(nodes[:, 0])
        bins = nodes[:, 1:] - math.log10(self.ratio)
        if not self.line.model.has_haloes:
            return lambda values: self._schechter(bins, values)
        masses = MassRange(grids, self.profile)
        # The nodes come sorted by redshift.
        redshifts, starts = np.unique(nodes[:, 0], return_index=True)
        counters = [
            _counter(self._cells(masses, grids, np.full((1, 1, 1), z)), LN10 * some)
            for z, some in zip(redshifts, np.split(bins, starts[1:]), strict=True)
        ]
        return lambda values: np.vstack([count(values) for count in counters])

    def _gain(self, bias: Array, values: Values) -> Array | float:
        return self.overdensity.gain(bias, values) if self.overdensity else 1.0

    def _schechter(self, bins: Array, values: Values) -> Array:
        constants = self.line.constants(values)
        gain = self._gain(constants.pop("bias"), values)
        shift = self.line.log10_norm(values)
        low = constants["log10_L_min"] = np.maximum(bins[:, :1] - shift, constants["log10_L_min"])
        high = constants["log10_L_max"] = np.minimum(bins[:, 1:] - shift, constants["log10_L_max"])
        spread = np.broadcast_arrays(*constants.values())
        number = schechter_moment(0, **dict(zip(constants, map(np.ravel, spread), strict=True)))
        return gain * np.where(low < high, number.reshape(spread[0].shape), 0.0)

    def _abundance(self, masses: MassRange, mass: Array, z: Array) -> Evaluator:
        """dn/dlnM of the haloes, and of any subhaloes that shine, at each `mass`."""

        def of_hosts(mass: Array) -> Evaluator:
            arguments = self.cosmology, mass[:, None], z[0]
            number, bias = haloes.mass_function(*arguments), haloes.halo_bias(*arguments)
            return lambda values: number * self._gain(bias, values)

        centrals = of_hosts(mass)
        if not self.profile.has_satellites or self.profile.accretion:
            return centrals
        hosts, within = of_hosts(masses.grid.mass), haloes.subhalo_function(mass[:, None] / masses.grid.mass)
        return lambda values: centrals(values) + within @ (masses.weights(values) * hosts(values))

    def _cells(self, masses: MassRange, grids: Grids, z: Array) -> _CellsAt:
        if isinstance(rates := self.line.rates, GalaxyRates):
            return self._cells_of_rate(rates, masses, grids, z)
        limits = self.line.mass_limits
        (low, _), (_, high) = (grids.ranges[end] if isinstance(end, str) else (end, end) for end in limits)
        if isinstance(rates, RateTable):  # its light stops short, and a wall must lie there
            trial = np.linspace(low, high, 5001)
            if (lit := trial[rates(10**trial, z.ravel()) > 0]).size > 1:
                low, high = lit[0], lit[-1]
        walls = _walls(low, high, grids)
        abundance = self._abundance(masses, 10**walls, z)
        light_at = self.line.in_haloes(self.cosmology, 10 ** walls[:, None], z)

        def cells(values: Values) -> _Cells:
            light = light_at(values)
            density = LN10 * _sharpened(_shining(abundance(values), light))
            median, width = _median_and_width(light)
            number, medians = between_walls(density, median, values)
            if light.family and self.profile.has_satellites:
                # The satellites of each mass ratio are one more run of cells, after a cell that is empty.
                runs = [
                    between_walls(
                        density * count,
                        median + _at_one_z(light.slope * light.family.dimming(ln_ratio)),
                        values,
                    )
                    for ln_ratio, count in light.family.subhaloes(subhalo_count(masses.grid))
                ]
                numbers = [np.pad(each, ((1, 0), (0, 0))) for each, _ in runs]
                number = np.vstack([np.broadcast_to(number, numbers[0][1:].shape), *numbers])
                medians = np.vstack([medians, *(each for _, each in runs)])
            return _Cells(number, medians, width)

        def between_walls(density: Array, median: Array, values: Values) -> tuple[Array, Array]:
            median, kept = _chords(median), walls[:, None]
            if names_in(*limits):  # the walls beyond a limit move onto it
                kept = np.clip(kept, value_of(limits[0], values), value_of(limits[1], values))
                density, median = (_moved(each, walls, kept) for each in (density, median))
            return _trapezoids(density, kept), median

        return cells

    def _cells_of_rate(self, rates: GalaxyRates, masses: MassRange, grids: Grids, z: Array) -> _CellsAt:
        """Where each halo has a whole distribution of star-formation rates, the cells are of that rate."""
        mass = masses.grid.mass
        walls = _walls(rates.log10_rates[0], math.log10(rates.law.SFR_max), grids)
        per_dex = rates.chances(self.cosmology, mass, z.item()) / rates.rate_widths
        shares = np.exp(CubicSpline(rates.log10_rates, np.log(per_dex.T + _DARK))(walls))
        abundance = self._abundance(masses, mass, z)
        light_at = self.line.in_haloes(self.cosmology, mass[:, None], z)

        def cells(values: Values) -> _Cells:
            light = light_at(values)
            density = shares @ (masses.weights(values) * _shining(abundance(values), light))
            median, width = _median_and_width(light)
            median = median + _at_one_z(light.slope) * LN10 * walls[:, None]
            return _Cells(_trapezoids(_sharpened(density), walls[:, None]), median, width)

        return cells


def _walls(low: float, high: float, grids: Grids) -> Array:
    return np.linspace(low, high, 2 + math.ceil(_CELLS_PER_NODE * grids.mass * (high - low)))


def _at_one_z(array: Array | float) -> Array:
    """Shaped (mass, point), though either can have the length 1."""
    return np.reshape(array, np.atleast_2d(array).shape[-2:])


def _shining(abundance: Array, light: Light) -> Array:
    return abundance if light.duty is None else abundance * _at_one_z(light.duty)


def _median_and_width(light: Light) -> tuple[Array, Array]:
    variance = _at_one_z(light.own**2 + light.shared**2)
    return np.log(_at_one_z(light.scale) + _DARK) - variance / 2, np.sqrt(variance)


def _sharpened(density: Array) -> Array:
    """Less a sixth of its curvature, which makes the error of a smooth sum over cells of fourth order."""
    sharpened = density.copy()
    sharpened[1:-1] = np.maximum(density[1:-1] - np.diff(density, 2, axis=0) / 6, 0)
    return sharpened


def _chords(curve: Array) -> Array:
    """The ends of chords that lie on `curve` on average. At a jump the correction fades."""
    ends, bend = curve.copy(), np.diff(curve, 2, axis=0)
    ends[1:-1] -= bend / (12 * (1 + bend**2))
    return ends


def _moved(array: Array, walls: Array, places: Array) -> Array:
    """What is known at even `walls`, at each point's `places` among them."""
    position = (places - walls[0]) / (walls[1] - walls[0])
    index = np.minimum(position.astype(np.intp), walls.size - 2)
    array = np.broadcast_to(array, (walls.size, array.shape[1]))
    below, above = (np.take_along_axis(array, index + step, axis=0) for step in (0, 1))
    return below + (position - index) * (above - below)


def _trapezoids(density: Array, walls: Array) -> Array:
    return (density[1:] + density[:-1]) * (np.diff(walls, axis=0) / 2)


def _counter(cells_at: _CellsAt, bins: Array) -> Evaluator:
    """The number between the edges of each of `bins`, in ln L. Neighbours share an edge."""
    edges, index = np.unique(bins.ravel(), return_inverse=True)
    lower, upper = index.reshape(-1, 2).T

    def count(values: Values) -> Array:
        number, median, width = cells_at(values)
        points = max(number.shape[1], median.shape[1], width.size)
        above = _above(
            edges, _for_each(number, points), _for_each(median, points), _for_each(width, points)[0], _EXCESS
        )
        return np.maximum(above[lower] - above[upper], 0)  # rounding can leave an empty bin below zero

    return count


def _for_each(array: Array, points: int) -> Array:
    return np.array(np.broadcast_to(array, (len(array), points)), order="C")


@compiled(nogil=True, error_model="numpy")
def _above(edges: Array, number: Array, median: Array, width: Array, excess: Array) -> Array:
    """The number that is brighter than each of `edges`, shaped (edge, point)."""
    cells, points = number.shape
    above = np.zeros((edges.size, points))
    ramps, tails = np.empty(edges.size), np.empty(edges.size)
    for point in range(points):
        sigma, before = width[point], 0.0
        per_ln = _STEPS / sigma
        for wall in range(cells + 1):
            here = median[wall, point]
            if wall and abs(here - before) < 1e-7:  # a flat relation would give 0 / 0
                here = before + 2e-7
            per_rise = number[wall - 1, point] / (here - before) if wall else 0.0
            for edge in range(edges.size):
                # The integral of the share above the edge is a ramp, plus a tail that scatter adds.
                gap = here - edges[edge]
                ramp, tail, x = max(gap, 0.0), 0.0, abs(gap) * per_ln
                if x < _STEPS * _REACH:
                    step = np.uint64(x)
                    t, value, slope = x - step, excess[step, 0], excess[step, 1]
                    rise, last = excess[step + np.uint64(1), 0] - value, excess[step + np.uint64(1), 1]
                    curve = 3 * rise - 2 * slope - last + t * (slope + last - 2 * rise)
                    tail = sigma * (value + t * (slope + t * curve))
                if wall:
                    above[edge, point] += per_rise * ((ramp - ramps[edge]) + (tail - tails[edge]))
                ramps[edge], tails[edge] = ramp, tail
            before = here
    return above
