"""Smooth estimates of the signal and noise in a box's fine cells, for the covariance.

A row whose error came from its own power would count for less whenever it fluctuated up, and bias a fit low.
So the levels are the fewest shapes that fit all cells, and follow the data only where those plainly fail.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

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
_LEAST_BALANCE = 0.1  # that of a split with six times the other's noise; less is not measured well
_TURNOVER = 0.02  # in 1/Mpc, near the peak of the matter spectrum


class _Shapes(NamedTuple):
    """Spectra that are always fitted, and those that are only if they plainly improve the fit."""

    usual: list[Array]
    rare: list[Array]


@dataclass(frozen=True, eq=False)
class Level:
    """The raw (ring, k_par) `power` of the signal that two `fields` share, or else of one's `noise`.

    A spectrum from pairs of splits has `excess` times the variance that the noise gives that of their mean.
    """

    fields: tuple[str, str]
    power: Array
    noise: bool = False
    excess: float = 1.0


class SplitPowers(NamedTuple):
    """Each split's raw `scatter` about their mean, and the cross-power of that mean with the first two's
    difference, which is their `imbalance`.
    """

    scatter: list[Array]
    imbalance: Array


PairLevels = Mapping[frozenset[str], Sequence[Level]]
"""The signal of each pair of fields, and after it the noise of a field with itself."""


def _fit(shapes: _Shapes, target: Array, weight: Array) -> Array:
    """Each of the `shapes`, times the amplitude, not negative, at which their sum best fits `target`."""
    every = np.array(shapes.usual + shapes.rare)
    design = (every * weight).reshape(len(every), -1).T
    sizes = np.linalg.norm(design, axis=0) + 1e-300
    design, wanted = design / sizes, (target * weight).ravel()
    few, misfit = nnls(design[:, : len(shapes.usual)], wanted, maxiter=1000)
    many, least = nnls(design, wanted, maxiter=1000)
    amplitudes = many if misfit**2 - least**2 > _PLAIN else np.pad(few, (0, len(shapes.rare)))
    return every * (amplitudes / sizes)[:, None, None]


def _departures(ratio: Array, modes: Array) -> Array:
    """Factors for the k_par, rings and blocks of cells whose `ratio` of data to fit is plainly not 1."""
    ring, step = np.indices(ratio.shape)
    factor = np.ones(ratio.shape)
    for group in (step, ring, ring // _BLOCK * ratio.shape[1] + step // _BLOCK):
        count = np.bincount(group.ravel(), modes.ravel())
        total = np.bincount(group.ravel(), (modes * ratio / factor).ravel())
        mean = np.divide(total, count, out=np.ones(count.size), where=count > 0)
        gain = 2 * count * (mean - 1 - np.log(mean))  # in chi-squared, for powers of Gaussian modes
        factor *= np.where(gain > _PLAIN, mean, 1)[group]
    return factor


def _smooth(
    observed: Array, shapes: _Shapes, modes: Array, known: Array | float = 0.0
) -> tuple[Array, Array]:
    """The fitted `shapes`, and the total with `known`, for powers that are each the mean of some `modes`."""
    tiny = 1e-12 * observed.max() + 1e-100
    factor, total = np.ones(observed.shape), observed + np.median(observed) + tiny
    for number in range(_ROUNDS + 1):
        parts = _fit(shapes, observed / factor - known, np.sqrt(modes) * factor / total)
        fitted = parts.sum(axis=0) + known + tiny
        if number:  # the first fit, weighted by the data themselves, is low
            factor = _departures((observed + tiny) / fitted, modes)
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
        # The many small scales would set the level of the few large ones, but for the steeper shape.
        kaiser = matter * (1 + 0.4 * mu2) ** 2
        usual = [kaiser, kaiser / (k + _TURNOVER), np.ones_like(k)]
        return _Shapes(usual, [matter, matter * mu2**2, matter * damped, 1 / k, damped])

    def _signals(self, response: Response, left: Array) -> _Shapes:
        usual, rare = ([np.maximum(response.of(each), 0) * left for each in own] for own in self._spectra)
        return _Shapes(usual, rare)

    def own(
        self, name: str, response: Response, left: Array, total: Array, splits: SplitPowers | None = None
    ) -> list[Level]:
        """The signal and noise in a field's `total` power, which is that of the mean of any `splits`."""
        grid, is_counts = self._grid, self._fields[name].galaxies
        if not (total := grid.in_cells(total)).any():
            raise InputError(f"{name}: the data are the same throughout each channel, so they have no errors")
        modes, left = self._modes[name] * (left > 0), np.where(is_counts | (left == 0), 1.0, left)
        # Noise is white, or rises to large scales as an atmosphere's does.
        white, rising = response.kept[:, None] * left, (grid.k_perp[0] / grid.k_perp)[:, None]
        usual, rare = self._signals(response, left)
        # Smoothing over channels, such as Hann's, takes sky and noise from the highest k_par.
        falling = np.cos(grid.k_par * self._fields[name].box.depth.mean() / 2) ** 2
        coloured = [white * rising, white * rising**2, white * falling, white * falling**2]
        smoothed = [] if is_counts else [usual[0] * falling**2, usual[-1] * falling**2]
        rare = [*smoothed, *rare]
        if splits:
            count = len(splits.scatter)
            each = np.array([grid.in_cells(split) for split in splits.scatter]) / (count * (count - 1))
            _, noise = _smooth(
                each.sum(axis=0), _Shapes([white], [*coloured, usual[-1]]), modes * (count - 1)
            )
            _, whole = _smooth(total, _Shapes(usual, rare), modes, noise)
            signal = np.maximum(whole - noise, 0)
            if count == 2:
                excess = _excess_of_two(grid.in_cells(splits.imbalance) / noise, modes * noise / whole)
            else:
                excess = _excess(np.sum(each * modes / noise, axis=(1, 2)))
            return [Level((name, name), signal), Level((name, name), noise, True, excess)]
        if is_counts:  # their shot noise lies where their variance says
            usual, rare, coloured = usual[:-1], rare[:-1], []
        parts, whole = _smooth(total, _Shapes([white, *usual], [*rare, *coloured]), modes)
        signal = parts[1 : len(parts) - len(coloured)].sum(axis=0)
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
        expected, noise = np.abs(first - slope * best), own[0][1].power
        _, beyond = _smooth(beyond, _Shapes([expected, first, noise], []), modes)
        most = np.sqrt(np.maximum(first - beyond, 0) * second)
        return [Level(pair, np.clip(best, -most, most))]


def _filled(weights: Any) -> float:
    """The share of a box's modes that are independent."""
    squares = (image**2 for image in weights)
    second, fourth = np.sum([(each.sum(), np.vdot(each, each)) for each in squares], axis=0, dtype=float)
    return second**2 / fourth / weights.size


def _excess_of_two(imbalance: Array, weight: Array) -> float:
    """`Level.excess` of two splits, which scatter equally about their mean however unequal they are."""
    contrast = np.average(imbalance, weights=weight) / 2  # the difference of their noise powers over the sum
    return 2 * max(1 - contrast**2, _LEAST_BALANCE)


def _excess(scatter: Array) -> float:
    """`Level.excess` of three or more splits, from each one's `scatter` about the mean."""
    count = scatter.size
    if not scatter.any():
        return count / (count - 1)
    noise = np.maximum(scatter - scatter.sum() / (count * (count - 1)), 0)
    return float((1 - noise @ noise / noise.sum() ** 2) * (count / (count - 1)) ** 2)
