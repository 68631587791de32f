"""Taking the continuum out of a cube slab by slab, so that the cube need not be in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from faintline.cleaning._spectra import Floats
from faintline.cleaning.baselines import arpls, check_lam, choose_lam
from faintline.cleaning.components import principal_spectra, project
from faintline.cleaning.polynomials import check_degree, degree_for, lines_stand_out, polynomial
from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.core.progress import Report, silent
from faintline.core.work import ordered_map
from faintline.records.recipes import NO_CLEANING

Method = Literal["auto", "arpls", "polynomial", "pca", "none"]
METHODS = get_args(Method)
NEEDS_LAM = "arPLS needs its stiffness, lam; Van Cuyck et al. use 1 for 1 GHz channels"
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
    """How the continuum is found.

    method: the way to find it; see docs/cleaning.md#methods. "auto" is arPLS if lines stand out of the noise,
        and otherwise the polynomial.
    lam: the stiffness of arPLS. By default it is chosen for the data.
    degree: that of the polynomial. By default it is chosen for the band.
    components: the number of principal components that PCA removes.
    source_mJy [mJy]: after arPLS or the polynomial, a measurement masks the point sources whose mean flux
        over the band is above this, if they stand 6 sigma out. 0 masks none.
    threads: the number of threads; by default, one for every core.
    """

    method: Method = "arpls"
    lam: float | None = None
    components: int = 2
    threads: int | None = None
    degree: int | None = None
    source_mJy: float = 8.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"unknown method '{self.method}'; {suggest(self.method, METHODS)}")
        if self.lam is not None:
            if self.method != "arpls":
                raise InputError(f"lam belongs to arPLS, but the method is '{self.method}'")
            check_lam(self.lam)
        if self.degree is not None:
            if not self.is_linear:
                raise InputError(f"degree belongs to the polynomial, but the method is '{self.method}'")
            check_degree(self.degree)
        if not 0 <= self.source_mJy < np.inf:
            raise InputError(f"source_mJy must be a flux, or 0 to mask no sources, not {self.source_mJy:g}")

    def chosen_for(self, cube: Sliceable, nu_GHz: Array, weights: Array | None = None) -> Self:
        """The same cleaning, with what it leaves open chosen from the brightest spectra and a sample of all.

        `cube` is (frequency, y, x), with channels at `nu_GHz`.
        With the (y, x) `weights` of the pixels, only the deep part of the map is sampled.
        """
        if self.method != "auto" and not self.lacks_lam:
            return self.for_band(nu_GHz)
        spectra = _sample(cube, weights)
        if self.method == "auto" and not lines_stand_out(spectra, nu_GHz):
            return self.for_band(nu_GHz)
        return replace(self, method="arpls", lam=choose_lam(spectra, nu_GHz))

    def for_band(self, nu_GHz: Array) -> Self:
        """The same with no data to choose by: "auto" is the polynomial, whose degree `nu_GHz` decide."""
        if self.method == "auto" or (self.is_linear and self.degree is None):
            return replace(self, method="polynomial", degree=degree_for(nu_GHz))
        return self

    @property
    def lacks_lam(self) -> bool:
        """Whether it is arPLS, with its stiffness still to be chosen."""
        return self.method == "arpls" and self.lam is None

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
        if self.degree is not None:
            return f"polynomial, degree {self.degree}"
        if self.lam is not None:
            return f"arPLS, lam = {self.lam:g}"
        return {"pca": f"PCA, {self.components} components", "none": NO_CLEANING}.get(
            self.method, self.method
        )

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
        if self.lacks_lam or self.method == "auto":
            raise InputError(NEEDS_LAM if self.lacks_lam else "choose the method first, with `chosen_for`")
        basis = None
        if self.method == "pca":
            basis = principal_spectra(partial(_weighted_slabs, cube, weights), self.components)
        if self.is_linear and nu_GHz is None:
            raise InputError("the polynomial needs the channels' frequencies")

        def fitted(slab: tuple[slice, Floats]) -> tuple[slice, Floats, Floats]:
            rows, data = slab
            used = None if shown is None else shown[:, rows]
            if self.is_linear and nu_GHz is not None:
                continuum = polynomial(data, nu_GHz, self.degree, channel_weights=channel_weights, shown=used)
            elif self.lam is not None:
                gapped = data if used is None else np.where(used, data, np.nan)
                continuum = arpls(gapped, self.lam, threads=self.threads)
            elif basis is not None:
                continuum = project(data, basis=basis)
            else:
                continuum = np.zeros_like(data, dtype=float)
            return rows, data, continuum

        # arPLS has threads of its own.
        slabs = ((rows, cube[:, rows]) for rows in slab_rows(cube))
        yield from ordered_map(fitted, slabs, self.threads if self.is_linear else 1)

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


def _sample(cube: Sliceable, weights: Array | None) -> Floats:
    """About 2000 spectra and each slab's brightest, shaped (channel, spectrum)."""
    deep = None
    if weights is not None:
        deep = weights >= _EDGE_WEIGHT * np.average(weights, weights=weights / weights.max())
    sample = []
    for rows in slab_rows(cube):
        slab = cube[:, rows] if deep is None else np.where(deep[rows], cube[:, rows], np.nan)
        spectra = slab.reshape(cube.shape[0], -1)
        level = np.nansum(spectra, axis=0)
        live = np.flatnonzero(level)
        step = 1 + live.size * cube.shape[1] // (2000 * (rows.stop - rows.start))
        sample.append(spectra[:, [level.argmax(), *live[::step]]])
    return np.concatenate(sample, axis=1)


def _weighted_slabs(cube: Sliceable, weights: Array | None) -> Iterator[Floats]:
    """Slabs whose second moments are the weighted ones, with NaN in pixels of no weight."""
    scale = None if weights is None else np.sqrt(np.where(weights > 0, weights / weights.max(), np.nan))
    for rows in slab_rows(cube):
        yield cube[:, rows] if scale is None else cube[:, rows] * scale[rows]


def slab_rows(cube: Sliceable) -> list[slice]:
    """The ranges of y in which a cube is read."""
    step = max(1, SLAB_VOXELS // (cube.shape[0] * cube.shape[2]))
    return [slice(y, min(y + step, cube.shape[1])) for y in range(0, cube.shape[1], step)]
