"""Taking the continuum out of a cube slab by slab, so that the cube need not be in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.cleaning._spectra import Floats
from faintline.cleaning.baselines import arpls, check_lam, choose_lam
from faintline.cleaning.components import principal_spectra, project
from faintline.cleaning.offsets import noise_pattern
from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.core.progress import Report, silent

METHODS = ("arpls", "pca", "none")
SLAB_VOXELS = 8_000_000
# A softer arPLS follows the noise less closely beside a gap, which prints the gaps on the nearby channels.
_BRIDGING_LAM = 1e3
# Pixels with less than this share of the typical weight are a noisy edge, which has no say in lam.
_EDGE_WEIGHT = 0.25


class Sliceable(Protocol):
    """A (frequency, y, x) array, or anything that gives `cube[:, first:last]` as one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


@dataclass(frozen=True)
class Cleaning:
    """How the continuum is found: "arpls" with `lam`, "pca" with `components`, or "none".

    Those are the values of `method`. arPLS uses so many `threads`; by default, every core.
    """

    method: Literal["arpls", "pca", "none"] = "arpls"
    lam: float | None = None
    components: int = 2
    threads: int | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"unknown method '{self.method}'; {suggest(self.method, METHODS)}")
        if self.method == "arpls":
            if self.lam is None:
                raise InputError("arPLS needs its stiffness, lam; Van Cuyck et al. use 1 for 1 GHz channels")
            check_lam(self.lam)
        elif self.lam is not None:
            raise InputError(f"lam belongs to arPLS, but the method is '{self.method}'")

    @classmethod
    def chosen_for(cls, cube: Sliceable, nu_GHz: ArrayLike, weights: Array | None = None) -> Self:
        """arPLS, with the lam that `choose_lam` finds from the brightest spectra and a sample of all.

        `cube` is (frequency, y, x), with channels at `nu_GHz`.
        With the (y, x) `weights` of the pixels, only the deep part of the map is sampled.
        """
        deep = None
        if weights is not None:
            deep = weights >= _EDGE_WEIGHT * np.average(weights, weights=weights / weights.max())
        sample = []
        for rows in _ranges(cube):
            slab = cube[:, rows] if deep is None else np.where(deep[rows], cube[:, rows], np.nan)
            spectra = slab.reshape(cube.shape[0], -1)
            level = np.nansum(spectra, axis=0)
            live = np.flatnonzero(level)
            step = 1 + live.size * cube.shape[1] // (2000 * (rows.stop - rows.start))
            sample.append(spectra[:, [level.argmax(), *live[::step]]])
        return cls(lam=choose_lam(np.concatenate(sample, axis=1), nu_GHz))

    @property
    def bridges_gaps(self) -> bool:
        """Whether interloping lines are better flagged before the cleaning than left in."""
        return self.lam is not None and self.lam >= _BRIDGING_LAM

    def __str__(self) -> str:
        if self.method == "arpls":
            return f"arPLS, lam = {self.lam:g}"
        return f"PCA, {self.components} components" if self.method == "pca" else "no cleaning"

    def slabs(self, cube: Sliceable, weights: Array | None = None) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a range of y, the data of `cube` there, and their continuum, in the cube's unit.

        Each pixel counts towards PCA's components by its share of the (y, x) `weights`.
        """
        ranges = _ranges(cube)
        continuum: Callable[[Floats], Floats] = partial(np.zeros_like, dtype=float)
        if self.lam is not None:
            continuum = partial(arpls, lam=self.lam, threads=self.threads)
        elif self.method == "pca":
            basis = principal_spectra(partial(_weighted_slabs, cube, weights), self.components)
            continuum = partial(project, basis=basis)
        for rows in ranges:
            data = cube[:, rows]
            yield rows, data, continuum(data)

    def lines(
        self, cube: Sliceable, channels: ArrayLike, report: Report = silent, weights: Array | None = None
    ) -> tuple[Floats, Floats]:
        """The maps of some `channels` of `cube` less their continuum, and the map of `noise_pattern`.

        `report` is told of the progress, and `weights` are those of `slabs`.
        """
        kept = np.asarray(channels)
        maps = np.empty((kept.size, *cube.shape[1:]), np.float32)
        pattern = np.empty(cube.shape[1:])
        for rows, data, continuum in self.slabs(cube, weights):
            lines = np.subtract(data, continuum, out=continuum)
            maps[:, rows] = lines[kept]
            pattern[rows] = noise_pattern(lines)
            report(f"Cleaning ({self})", rows.stop / cube.shape[1])
        return maps, pattern


def _weighted_slabs(cube: Sliceable, weights: Array | None) -> Iterator[Floats]:
    """Slabs whose second moments are the weighted ones, with NaN in pixels of no weight."""
    scale = None if weights is None else np.sqrt(np.where(weights > 0, weights / weights.max(), np.nan))
    for rows in _ranges(cube):
        yield cube[:, rows] if scale is None else cube[:, rows] * scale[rows]


def _ranges(cube: Sliceable) -> list[slice]:
    step = max(1, SLAB_VOXELS // (cube.shape[0] * cube.shape[2]))
    return [slice(y, min(y + step, cube.shape[1])) for y in range(0, cube.shape[1], step)]
