"""Smooth estimates of the signal and noise in a box's fine cells, for the covariance.

A row whose error came from its own power would count for less whenever it fluctuated up, and bias a fit low.
So the levels are a few shapes fitted to all cells, and follow the data only where those plainly fail.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.optimize import nnls

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.cosmology import Cosmology
from faintline.spectra.box import BoxField
from faintline.spectra.box_grid import BoxGrid
from faintline.spectra.box_response import NODES, Response

_PLAIN = 4.0**2  # the chi-squared at which a group of cells takes its own level
_BLOCK = 4  # cells a side
_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Level:
    """The raw (ring, k_par) `power` of the signal that two `fields` share, or else of one's `noise`.

    A spectrum from pairs of splits has `excess` times the variance that the noise gives that of their mean.
    """

    fields: tuple[str, str]
    power: Array
    noise: bool = False
    excess: float = 1.0


@lru_cache(maxsize=8)
def _spectra(cosmology: Cosmology, z: float, depth: float) -> Array:
    """Shapes of clustering at the nodes, and lastly two of shot noise."""
    k = np.hypot(NODES[:, None], NODES)
    matter, mu2 = cosmology.matter_power(k, z), (NODES / k) ** 2
    damped = np.ones_like(k) / (1 + (NODES * depth) ** 2)
    return np.array([matter, matter * mu2, matter * mu2**2, matter * damped, 1 / k, damped, np.ones_like(k)])


def _fit(shapes: Array, target: Array, weight: Array) -> Array:
    """The `shapes`, each times the amplitude, not negative, at which their sum best fits `target`."""
    design = (shapes * weight).reshape(len(shapes), -1)
    sizes = np.linalg.norm(design, axis=1) + 1e-300
    amplitudes = nnls((design / sizes[:, None]).T, (target * weight).ravel(), maxiter=1000)[0]
    return shapes * (amplitudes / sizes)[:, None, None]


def _smooth(observed: Array, shapes: Array, modes: Array, known: Array | float = 0.0) -> tuple[Array, Array]:
    """The fitted `shapes`, and the total with `known`, for powers that are each the mean of some `modes`."""
    ring, step = np.indices(observed.shape)
    groups = step, ring, ring // _BLOCK * observed.shape[1] + step // _BLOCK
    tiny = 1e-12 * observed.max() + 1e-100
    factor = np.ones(observed.shape)
    total = observed + np.median(observed) + tiny
    for _ in range(_ROUNDS):
        parts = _fit(shapes, observed / factor - known, np.sqrt(modes) * factor / total)
        fitted = parts.sum(axis=0) + known + tiny
        factor = np.ones(observed.shape)
        for group in groups:
            count = np.bincount(group.ravel(), modes.ravel())
            ratio = np.bincount(group.ravel(), (modes * (observed + tiny) / (fitted * factor)).ravel())
            ratio = np.divide(ratio, count, out=np.ones(count.size), where=count > 0)
            factor *= np.where(2 * count * (ratio - 1 - np.log(ratio)) > _PLAIN, ratio, 1)[group]
        total = fitted * factor
    return parts * factor, total


class Levels:
    """Those of the `fields` on a `grid`. A cleaning has `left` a share of each cell's power, or 0 if unused."""

    def __init__(self, grid: BoxGrid, fields: Mapping[str, BoxField]) -> None:
        self._grid, self._fields = grid, fields
        self._modes = {name: grid.counts * _filled(field.weights) for name, field in fields.items()}

    def _signals(self, response: Response) -> Array:
        box = self._grid.box
        spectra = _spectra(box.cosmology, box.z, box.depth.mean())
        return np.maximum([response.of(each) for each in spectra], 0)

    def own(
        self, name: str, response: Response, left: Array, total: Array, scatter: Sequence[Array] = ()
    ) -> list[Level]:
        """The signal and the noise in a field's `total` power. `scatter` is that of each split less their mean."""
        grid, is_counts = self._grid, self._fields[name].galaxies
        if not (total := grid.in_cells(total)).any():
            raise InputError(f"{name}: the data are the same throughout each channel, so they have no errors")
        modes, left = self._modes[name] * (left > 0), np.where(is_counts | (left == 0), 1.0, left)
        white, rising = response.kept[:, None] * left, (grid.k_perp[0] / grid.k_perp)[:, None]
        signals = self._signals(response) * left
        noises = np.array([white, white * rising, white * rising**2])
        if count := len(scatter):
            each = np.array([grid.in_cells(split) for split in scatter]) / (count * (count - 1))
            noise = _smooth(each.sum(axis=0), np.array([*noises, signals[-1]]), modes * (count - 1))[1]
            signal = np.maximum(_smooth(total, signals, modes, noise)[1] - noise, 0)
            excess = _excess(np.sum(each * modes / noise, axis=(1, 2)))
            return [Level((name, name), signal), Level((name, name), noise, True, excess)]
        if is_counts:  # their shot noise lies where their variance says
            signals, noises = signals[:-2], noises[:1]
        signal, noise = np.split(_smooth(total, np.concatenate([signals, noises]), modes)[0], [len(signals)])
        return [Level((name, name), signal.sum(axis=0)), Level((name, name), noise.sum(axis=0), True)]

    def shared(
        self, pair: tuple[str, str], response: Response, left: Array, power: Array, own: Sequence[list[Level]]
    ) -> list[Level]:
        """The signal in the cross-`power` of a `pair` of fields, which have their `own` levels."""
        most = np.sqrt(np.prod([sum(level.power for level in levels) for levels in own], axis=0))
        weight = np.sqrt(np.minimum(*(self._modes[name] for name in pair))) * (left > 0) / most
        shapes, observed = self._signals(response) * left, self._grid.in_cells(power)
        fits = [sign * _fit(shapes, sign * observed, weight).sum(axis=0) for sign in (1, -1)]
        best = min(fits, key=lambda fit: float(np.sum(((fit - observed) * weight) ** 2)))
        # Two fields cannot share more than they have.
        return [Level(pair, np.clip(best, -most, most))]


def _filled(weights: Any) -> float:
    """The share of a box's modes that are independent."""
    second, fourth = np.sum([[(each := image**2).sum(), np.vdot(each, each)] for image in weights], 0, float)
    return second**2 / fourth / weights.size


def _excess(scatter: Array) -> float:
    """`Level.excess`, from each split's `scatter` about the mean. Two splits are taken to be as deep."""
    if (count := scatter.size) == 2 or not scatter.any():
        return count / (count - 1)
    noise = np.maximum(scatter - scatter.sum() / (count * (count - 1)), 0)
    return float((1 - noise @ noise / noise.sum() ** 2) * (count / (count - 1)) ** 2)
