"""Smooth estimates of the signal and noise in a box's fine cells, for the covariance.

A row whose error came from its own power would count for less whenever it fluctuated up, and bias a fit low.
So the levels are the fewest shapes that fit all cells, and follow the data only where those plainly fail.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import nnls

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.spectra.box import BoxField
from faintline.spectra.box_grid import BoxGrid
from faintline.spectra.box_nodes import NODES
from faintline.spectra.box_response import Response

_PLAIN = 4.0**2  # the gain in chi-squared that earns more shapes, or a group of cells its own level
_BLOCK = 4  # cells a side
_ROUNDS = 3

_Shapes = tuple[list[Array], list[Array]]  # those that are always fitted, and those that must earn it


@dataclass(frozen=True, eq=False)
class Level:
    """The raw (ring, k_par) `power` of the signal that two `fields` share, or else of one's `noise`.

    A spectrum from pairs of splits has `excess` times the variance that the noise gives that of their mean.
    """

    fields: tuple[str, str]
    power: Array
    noise: bool = False
    excess: float = 1.0


def _fit(shapes: _Shapes, target: Array, weight: Array) -> Array:
    """Each of the `shapes`, times the amplitude, not negative, at which their sum best fits `target`."""
    every = np.array(shapes[0] + shapes[1])
    design = (every * weight).reshape(len(every), -1)
    sizes = np.linalg.norm(design, axis=1) + 1e-300
    (few, misfit), (many, least) = (
        nnls((design / sizes[:, None])[:count].T, (target * weight).ravel(), maxiter=1000)
        for count in (len(shapes[0]), len(every))
    )
    amplitudes = many if misfit**2 - least**2 > _PLAIN else np.pad(few, (0, len(shapes[1])))
    return every * (amplitudes / sizes)[:, None, None]


def _smooth(
    observed: Array, shapes: _Shapes, modes: Array, known: Array | float = 0.0
) -> tuple[Array, Array]:
    """The fitted `shapes`, and the total with `known`, for powers that are each the mean of some `modes`."""
    ring, step = np.indices(observed.shape)
    groups = step, ring, ring // _BLOCK * observed.shape[1] + step // _BLOCK
    tiny = 1e-12 * observed.max() + 1e-100
    factor = np.ones(observed.shape)
    total = observed + np.median(observed) + tiny
    for number in range(_ROUNDS + 1):
        parts = _fit(shapes, observed / factor - known, np.sqrt(modes) * factor / total)
        fitted = parts.sum(axis=0) + known + tiny
        factor = np.ones(observed.shape)
        for group in groups if number else ():  # the first fit, weighted by the data themselves, is low
            count = np.bincount(group.ravel(), modes.ravel())
            ratio = np.bincount(group.ravel(), (modes * (observed + tiny) / (fitted * factor)).ravel())
            ratio = np.divide(ratio, count, out=np.ones(count.size), where=count > 0)
            factor *= np.where(2 * count * (ratio - 1 - np.log(ratio)) > _PLAIN, ratio, 1)[group]
        total = fitted * factor
    return parts * factor, total


class Levels:
    """Those of the `fields` on a `grid`. A cleaning has `left` a share of each cell, or 0 if it is unused."""

    def __init__(self, grid: BoxGrid, fields: Mapping[str, BoxField]) -> None:
        self._grid, self._fields = grid, fields
        self._modes = {name: grid.counts * _filled(field.weights) for name, field in fields.items()}

    @cached_property
    def _spectra(self) -> _Shapes:
        """Of clustering at the nodes, and last in each list, of shot noise."""
        box, k = self._grid.box, np.hypot(NODES[:, None], NODES)
        matter, mu2 = box.cosmology.matter_power(k, box.z), (NODES / k) ** 2
        damped = np.ones_like(k) / (1 + (NODES * box.depth.mean()) ** 2)
        usual = [matter * (1 + 0.4 * mu2) ** 2, np.ones_like(k)]
        return usual, [matter, matter * mu2**2, matter * damped, 1 / k, damped]

    def _signals(self, response: Response, left: Array) -> _Shapes:
        usual, rare = ([np.maximum(response.of(each), 0) * left for each in own] for own in self._spectra)
        return usual, rare

    def own(
        self, name: str, response: Response, left: Array, total: Array, scatter: Sequence[Array] = ()
    ) -> list[Level]:
        """The signal and noise in a field's `total` power. `scatter` is each split's about their mean."""
        grid, is_counts = self._grid, self._fields[name].galaxies
        if not (total := grid.in_cells(total)).any():
            raise InputError(f"{name}: the data are the same throughout each channel, so they have no errors")
        modes, left = self._modes[name] * (left > 0), np.where(is_counts | (left == 0), 1.0, left)
        white, rising = response.kept[:, None] * left, (grid.k_perp[0] / grid.k_perp)[:, None]
        usual, rare = self._signals(response, left)
        red = [white * rising, white * rising**2]
        if count := len(scatter):
            each = np.array([grid.in_cells(split) for split in scatter]) / (count * (count - 1))
            noise = _smooth(each.sum(axis=0), ([white], [*red, usual[-1]]), modes * (count - 1))[1]
            signal = np.maximum(_smooth(total, (usual, rare), modes, noise)[1] - noise, 0)
            excess = _excess(np.sum(each * modes / noise, axis=(1, 2)))
            return [Level((name, name), signal), Level((name, name), noise, True, excess)]
        if is_counts:  # their shot noise lies where their variance says
            usual, rare, red = usual[:-1], rare[:-1], []
        parts, whole = _smooth(total, ([white, *usual], [*rare, *red]), modes)
        signal = parts[1 : len(parts) - len(red)].sum(axis=0)
        return [Level((name, name), signal), Level((name, name), np.maximum(whole - signal, 0), True)]

    def shared(
        self,
        pair: tuple[str, str],
        response: Response,
        left: Array,
        powers: Sequence[Array],
        own: Sequence[list[Level]],
    ) -> list[Level]:
        """The signal of a `pair` of fields with their `own` levels. `powers` are two totals and a cross."""
        first, second = (np.sum([level.power for level in levels], axis=0) for levels in own)
        one, other, cross = map(self._grid.in_cells, powers)
        modes, most = np.minimum(*(self._modes[name] for name in pair)) * (left > 0), np.sqrt(first * second)
        shapes, weight = self._signals(response, left), np.sqrt(modes) / most
        fits = [sign * _fit(shapes, sign * cross, weight).sum(axis=0) for sign in (1, -1)]
        best = np.clip(min(fits, key=lambda fit: float(np.sum(((fit - cross) * weight) ** 2))), -most, most)
        # Fields that are much alike have combinations of rows with small errors, which the separate fits
        # would get wrong. So what one field has beyond the other is fitted too, and limits what they share.
        slope = best / second
        beyond = np.abs(one - 2 * slope * cross + slope**2 * other)
        beyond = _smooth(beyond, ([np.abs(first - slope * best), first, own[0][1].power], []), modes)[1]
        most = np.sqrt(np.maximum(first - beyond, 0) * second)
        return [Level(pair, np.clip(best, -most, most))]


def _filled(weights: Any) -> float:
    """The share of a box's modes that are independent."""
    second, fourth = np.sum([[(each := image**2).sum(), np.vdot(each, each)] for image in weights], 0, float)
    return second**2 / fourth / weights.size


def _excess(scatter: Array) -> float:
    """`Level.excess`, from each split's `scatter` about the mean. Two splits are taken to be equally deep."""
    if (count := scatter.size) == 2 or not scatter.any():
        return count / (count - 1)
    noise = np.maximum(scatter - scatter.sum() / (count * (count - 1)), 0)
    return float((1 - noise @ noise / noise.sum() ** 2) * (count / (count - 1)) ** 2)
