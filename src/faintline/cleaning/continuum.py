"""Taking the continuum out of a cube slab by slab, so that the cube need not be in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.cleaning._spectra import Floats
from faintline.cleaning.baselines import arpls, check_lam, choose_lam
from faintline.cleaning.components import principal_spectra, project
from faintline.cleaning.polynomials import DEGREE, check_degree, polynomial
from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.core.progress import Report, silent

METHODS = ("polynomial", "arpls", "pca", "none")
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
    """How the continuum is found: "polynomial" of a `degree`, "arpls" with `lam`, "pca" with `components`.

    Those and "none" are the values of `method`. arPLS uses so many `threads`; by default, every core.
    After the first two, a measurement masks the point sources whose mean flux over the band is above
    `source_mJy`, or none if that is 0.
    """

    method: Literal["polynomial", "arpls", "pca", "none"] = "arpls"
    lam: float | None = None
    components: int = 2
    threads: int | None = None
    degree: int = DEGREE
    source_mJy: float = 8.0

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
        check_degree(self.degree)
        if self.degree != DEGREE and not self.is_linear:
            raise InputError(f"degree belongs to the polynomial, but the method is '{self.method}'")
        if not 0 <= self.source_mJy < np.inf:
            raise InputError(f"source_mJy must be a flux, or 0 to mask no sources, not {self.source_mJy:g}")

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
        return self.is_linear or (self.lam is not None and self.lam >= _BRIDGING_LAM)

    @property
    def is_linear(self) -> bool:
        """Whether it is the polynomial, which cleans a sum of cubes as it does each of them."""
        return self.method == "polynomial"

    @property
    def masked_from_mJy(self) -> float:
        """`source_mJy`, or 0 for a method after which no sources are masked."""
        return self.source_mJy if self.method in ("polynomial", "arpls") else 0.0

    def __str__(self) -> str:
        if self.is_linear:
            return f"polynomial, degree {self.degree}"
        if self.method == "arpls":
            return f"arPLS, lam = {self.lam:g}"
        return f"PCA, {self.components} components" if self.method == "pca" else "no cleaning"

    def slabs(
        self,
        cube: Sliceable,
        weights: Array | None = None,
        *,
        nu_GHz: Array | None = None,
        channel_weights: Array | None = None,
        shown: Flags | None = None,
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield a range of y, the data of `cube` there, and their continuum, in the cube's unit.

        Each pixel counts towards PCA's components by its share of the (y, x) `weights`. `nu_GHz` and
        `channel_weights` are those of `polynomial`. It and arPLS bridge the voxels that are not `shown`.
        """
        if self.method == "pca":
            basis = principal_spectra(partial(_weighted_slabs, cube, weights), self.components)
        for rows in _ranges(cube):
            data, used = cube[:, rows], None if shown is None else shown[:, rows]
            if self.is_linear:
                continuum = polynomial(data, nu_GHz, self.degree, channel_weights=channel_weights, shown=used)
            elif self.lam is not None:
                gapped = data if used is None else np.where(used, data, np.nan)
                continuum = arpls(gapped, self.lam, threads=self.threads)
            elif self.method == "pca":
                continuum = project(data, basis=basis)
            else:
                continuum = np.zeros_like(data, dtype=float)
            yield rows, data, continuum

    def lines(
        self, cube: Sliceable, channels: ArrayLike, report: Report = silent, weights: Array | None = None
    ) -> Floats:
        """The maps of some `channels` of `cube` less their continuum.

        `report` is told of the progress, and `weights` are those of `slabs`.
        """
        kept = np.asarray(channels)
        maps = np.empty((kept.size, *cube.shape[1:]), np.float32)
        for rows, data, continuum in self.slabs(cube, weights):
            maps[:, rows] = data[kept] - continuum[kept]
            report(f"Cleaning ({self})", rows.stop / cube.shape[1])
        return maps


def _weighted_slabs(cube: Sliceable, weights: Array | None) -> Iterator[Floats]:
    """Slabs whose second moments are the weighted ones, with NaN in pixels of no weight."""
    scale = None if weights is None else np.sqrt(np.where(weights > 0, weights / weights.max(), np.nan))
    for rows in _ranges(cube):
        yield cube[:, rows] if scale is None else cube[:, rows] * scale[rows]


def _ranges(cube: Sliceable) -> list[slice]:
    step = max(1, SLAB_VOXELS // (cube.shape[0] * cube.shape[2]))
    return [slice(y, min(y + step, cube.shape[1])) for y in range(0, cube.shape[1], step)]
