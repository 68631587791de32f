"""The bins of a 3D spectrum, and the transfer of a cleaning. Wavenumbers are in 1/Mpc."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import eval_legendre

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.records.modes import K_LIMIT, require_multipoles
from faintline.records.power_spectra import Multipoles, PowerCells

MAX_BINS = 400
_LEAST_SPREAD = 0.01  # of a Legendre polynomial's mean square, for a bin's directions to measure it

Row = tuple[dict[str, float], Array]
"""A row's columns in its record, and its weight on the power of each group of modes."""


def _edges(name: str, values: Any) -> Array:
    edges = np.array(values, dtype=float, ndmin=1)
    if edges.ndim != 1 or edges.size < 2 or not (edges[0] >= 0 and (np.diff(edges) > 0).all()):
        raise InputError(f"{name} must be two or more wavenumbers that ascend, from 0 or above")
    if edges[-1] > K_LIMIT:
        raise InputError(f"{name} must lie between 0 and {K_LIMIT:g}/Mpc, not at {edges[-1]:g}")
    return edges


def _require_few(count: int) -> None:
    if count > MAX_BINS:
        raise InputError(f"a spectrum can have {MAX_BINS} rows, and these bins give {count:,}")


def _bin_of(edges: Array, k: Array) -> Indices:
    """Or -1. A bin holds its lower edge."""
    return np.where(k < edges[-1], np.searchsorted(edges, k, side="right") - 1, -1)


def _columns(axis: str, edges: Array, place: int, mean: Any) -> dict[str, float]:
    low, high = edges[place : place + 2]
    return {axis: min(max(mean, low), high), f"{axis}_min": low, f"{axis}_max": high}


@dataclass(frozen=True, eq=False)
class Shells:
    """Spherical bins between `k_edges` in 1/Mpc, with a row for each of `multipoles`: 0, 2 or 4."""

    k_edges: Any
    multipoles: Sequence[int] = (0,)

    record: ClassVar = Multipoles

    def __post_init__(self) -> None:
        object.__setattr__(self, "k_edges", _edges("k_edges", self.k_edges))
        if not len(self.multipoles) or len(set(self.multipoles)) < len(self.multipoles):
            raise InputError("multipoles must list some of 0, 2 and 4, each once")
        require_multipoles(np.array(self.multipoles))
        _require_few((self.k_edges.size - 1) * len(self.multipoles))

    @property
    def reach(self) -> tuple[float, float]:
        """The highest k_perp and k_par."""
        return self.k_edges[-1], self.k_edges[-1]

    def bin_of(self, k_perp: Array, k_par: Array) -> Indices:
        """The bin of modes at `k_perp` and `k_par`, or -1."""
        return _bin_of(self.k_edges, np.hypot(k_perp, k_par))

    def rows(self, place: int, k_perp: Array, k_par: Array, weight: Array) -> Iterator[Row]:
        """Those of the bin at `place`, whose modes at `k_perp` and `k_par` have a `weight` that sums to 1.

        Each polynomial is made orthogonal to the lower ones over the directions that the bin has, so that
        shot noise is in the monopole alone.
        """
        k = np.hypot(k_perp, k_par)
        columns = _columns("k", self.k_edges, place, weight @ k)
        lower: list[Array] = []
        for ell in range(0, max(self.multipoles) + 1, 2):
            shape = eval_legendre(ell, k_par / k)
            for each in lower:
                shape = shape - each * (weight @ (shape * each)) / (weight @ each**2)
            if (2 * ell + 1) * (spread := weight @ shape**2) < _LEAST_SPREAD:
                return
            lower.append(shape)
            if ell in self.multipoles:
                yield columns | {"multipole": ell}, weight * shape / spread


@dataclass(frozen=True, eq=False)
class Cells:
    """Cylindrical bins between `k_perp_edges` across the sight and `k_par_edges` along it, in 1/Mpc."""

    k_perp_edges: Any
    k_par_edges: Any

    record: ClassVar = PowerCells

    def __post_init__(self) -> None:
        for name in ("k_perp_edges", "k_par_edges"):
            object.__setattr__(self, name, _edges(name, getattr(self, name)))
        _require_few((self.k_perp_edges.size - 1) * (self.k_par_edges.size - 1))

    @property
    def reach(self) -> tuple[float, float]:
        """The highest k_perp and k_par."""
        return self.k_perp_edges[-1], self.k_par_edges[-1]

    def bin_of(self, k_perp: Array, k_par: Array) -> Indices:
        """The bin of modes at `k_perp` and `k_par`, or -1."""
        across, along = _bin_of(self.k_perp_edges, k_perp), _bin_of(self.k_par_edges, k_par)
        return np.where((across < 0) | (along < 0), -1, along * self.k_perp_edges.size + across)

    def rows(self, place: int, k_perp: Array, k_par: Array, weight: Array) -> Iterator[Row]:
        """That of the bin at `place`, whose modes at `k_perp` and `k_par` have a `weight` that sums to 1."""
        along, across = divmod(place, self.k_perp_edges.size)
        columns = _columns("k_perp", self.k_perp_edges, across, weight @ k_perp)
        yield columns | _columns("k_par", self.k_par_edges, along, weight @ k_par), weight


Bins = Shells | Cells


@dataclass(frozen=True, eq=False)
class Transfer:
    """The share of a spectrum that a cleaning leaves, in each of a `BoxEstimator`'s fine cells.

    `draws` has that of each injected sky, shaped (injection, ring or 1, k_par or 1). Cells where their mean
    is below `floor` are left out. Transfers with as many draws are taken to be of the same injections.
    """

    draws: Any
    floor: float = 0.25

    def __post_init__(self) -> None:
        object.__setattr__(self, "draws", np.asarray(self.draws, dtype=float))
        if self.draws.ndim != 3 or not self.draws.size or not np.isfinite(self.draws).all():
            raise InputError("a transfer's draws must be finite, and shaped (injection, ring, k_par)")
        if not 0 < self.floor <= 1:
            raise InputError(f"a transfer's floor must be above 0 and at most 1, not {self.floor:g}")

    @property
    def value(self) -> Array:
        """The draws' mean, or 0 in the cells that are left out."""
        mean = self.draws.mean(axis=0)
        return np.where(mean >= self.floor, mean, 0.0)

    @property
    def errors(self) -> Array:
        """Relative changes, one a draw, whose outer products sum to the covariance of `value`."""
        count, value = len(self.draws), self.value
        scatter = (self.draws - value) / np.sqrt(count * max(count - 1, 1))
        return np.divide(scatter, value, out=np.zeros_like(scatter), where=value > 0)
