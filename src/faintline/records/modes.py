"""The Fourier modes that each row of a 3D spectrum averages. Wavenumbers are in 1/Mpc."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import eval_legendre

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre

MULTIPOLES = (0, 2, 4)
K_LIMIT = 1000.0
MAX_MODES = 3_000_000

# Lines' widths leave only a sliver of modes near mu = 0, and a beam one near mu = 1.
_ENDS = np.geomspace(1 / 16, 4e-4, 6)
_MU, _MU_WEIGHT = gauss_legendre(np.unique([*np.linspace(0, 1, 17), *_ENDS, *(1 - _ENDS)]), 5)
_LN_K_PANEL = 0.15  # follows the acoustic peaks


@dataclass(frozen=True, eq=False)
class Modes:
    """Row r is the sum of `weight` P(`k_perp`, `k_par`) over the modes whose `row` is r.

    `is_monopole` says of each row whether it is an average over all directions. `z` is each mode's redshift,
    if the rows are means over a range of them.
    """

    row: Indices
    k_perp: Array
    k_par: Array
    weight: Array
    is_monopole: Flags
    z: Array | None = None

    @property
    def size(self) -> int:
        return self.is_monopole.size

    def select(self, kept: Flags) -> Self:
        """The same rows, with only the modes that are `kept`."""
        names = ("row", "k_perp", "k_par", "weight", *(() if self.z is None else ("z",)))
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    @classmethod
    def at(cls, k_perp: ArrayLike, k_par: ArrayLike) -> Self:
        """One row for each mode. The arguments broadcast, and are flattened."""
        across, along = (np.ravel(each).astype(float) for each in np.broadcast_arrays(k_perp, k_par))
        _require_few(across.size)
        require_wavenumbers("k", np.hypot(across, along))
        return cls(
            np.arange(across.size), across, np.abs(along), np.ones(across.size), np.zeros(across.size, bool)
        )

    @classmethod
    def multipoles(cls, k_min: ArrayLike, k_max: ArrayLike, multipole: ArrayLike = 0) -> Self:
        """P_l, averaged with weight k^2 from `k_min` to `k_max`, which can be equal."""
        low, high, order = (np.ravel(each) for each in np.broadcast_arrays(k_min, k_max, multipole))
        require_wavenumbers("k", high, low)
        require_multipoles(order)
        _require_few(low.size * _MU.size)
        radial = [_bin_rule(*edges, 2) for edges in zip(low, high, strict=True)]
        _require_few(sum(k.size for k, _ in radial) * _MU.size)
        rows = [
            (np.outer(k, np.sqrt(1 - _MU**2)), np.outer(k, _MU), np.outer(weight, legendre))
            for (k, weight), ell in zip(radial, order.astype(int), strict=True)
            for legendre in [(2 * ell + 1) * _MU_WEIGHT * eval_legendre(ell, _MU)]
        ]
        return cls._joined(rows, order == 0)

    @classmethod
    def cells(cls, k_perp_min: Array, k_perp_max: Array, k_par_min: Array, k_par_max: Array) -> Self:
        """The mean of P over the modes in each cylindrical cell. A cell's two edges can be equal."""
        require_wavenumbers("k_perp", k_perp_max, k_perp_min, zero=True)
        require_wavenumbers("k_par", k_par_max, k_par_min, zero=True)
        require_wavenumbers("k", np.hypot(k_perp_max, k_par_max))
        rows, count = [], 0
        for edges in zip(k_perp_min, k_perp_max, k_par_min, k_par_max, strict=True):
            (across, ring), (along, depth) = _bin_rule(*edges[:2], 1), _bin_rule(*edges[2:], 0)
            _require_few(count := count + across.size * along.size)
            rows.append((*np.meshgrid(across, along, indexing="ij"), np.outer(ring, depth)))
        return cls._joined(rows, np.zeros(len(rows), bool))

    @classmethod
    def _joined(cls, rows: Sequence[tuple[Array, ...]], is_monopole: Flags) -> Self:
        k_perp, k_par, weight = (np.concatenate(column, axis=None) for column in zip(*rows, strict=True))
        return cls(
            np.repeat(np.arange(len(rows)), [row[0].size for row in rows]), k_perp, k_par, weight, is_monopole
        )


@dataclass(frozen=True, eq=False)
class PowerWindows:
    """What each row measures of P on the grid of `k_perp` by `k_par`, in a box about the redshift `z[row]`.

    The row is the sum of `sliced[row, s]` times P at the redshift `slices[row, s]`, over the slices and the
    grid. That holds all that the survey does to the sky: its mask, beam, channels and cleaning.
    """

    k_perp: Array
    k_par: Array
    z: Array
    slices: Array
    sliced: Array

    def __post_init__(self) -> None:
        for entry in fields(self):
            object.__setattr__(self, entry.name, np.asarray(getattr(self, entry.name), dtype=float))
        shape = self.sliced.shape
        expected = [each.shape for each in (self.z, self.slices, self.k_perp, self.k_par)]
        if len(shape) != 4 or expected != [shape[:1], shape[:2], shape[2:3], shape[3:]]:
            raise InputError(f"the windows must be shaped (row, slice, k_perp, k_par), not {shape}")
        if not (np.isfinite(self.sliced).all() and self.sliced.any(axis=(1, 2, 3)).all()):
            raise InputError("each row's window must be finite, and not all zero")
        if not all((np.isfinite(z) & (z > 0)).all() for z in (self.z, self.slices)):
            raise InputError("the windows' redshifts must be positive")
        require_wavenumbers("the windows' k", np.concatenate([self.k_perp, self.k_par]))

    def __getitem__(self, rows: Indices) -> Self:
        return replace(self, z=self.z[rows], slices=self.slices[rows], sliced=self.sliced[rows])

    @cached_property
    def weight(self) -> Array:
        """The (row, k_perp, k_par) windows of a P that is the same at all redshifts."""
        return self.sliced.sum(axis=1)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of all `parts`, on one grid."""
        k_perp = np.unique(np.concatenate([part.k_perp for part in parts]))
        k_par = np.unique(np.concatenate([part.k_par for part in parts]))
        count = max(part.slices.shape[1] for part in parts)
        slices, sliced = [], []
        for part in parts:
            padding = (0, 0), (0, count - part.slices.shape[1])
            slices.append(np.pad(part.slices, padding, "edge"))
            placed = np.equal.outer(k_perp, part.k_perp) @ part.sliced @ np.equal.outer(part.k_par, k_par)
            sliced.append(np.pad(placed, (*padding, (0, 0), (0, 0))))
        z = np.concatenate([part.z for part in parts])
        return cls(k_perp, k_par, z, np.concatenate(slices), np.concatenate(sliced))

    def modes(self, is_monopole: Flags) -> Modes:
        """The same as `Modes`, of which `is_monopole` marks the rows that are means over directions."""
        _require_few(int(np.count_nonzero(self.weight)))
        row, part, across, along = places = np.nonzero(self.sliced)
        z = self.slices[row, part]
        return Modes(row, self.k_perp[across], self.k_par[along], self.sliced[places], is_monopole, z)


def _bin_rule(low: float, high: float, power: int) -> tuple[Array, Array]:
    """Nodes in a bin, with weights that go as k^`power` and sum to 1."""
    if low == high:
        return np.array([float(low)]), np.ones(1)
    start = max(low, high / 100)
    edges = np.geomspace(start, high, 1 + math.ceil(math.log(high / start) / _LN_K_PANEL))
    k, weight = gauss_legendre(np.unique([low, *edges]), 3)
    return k, weight * k**power / (weight @ k**power)


def require_wavenumbers(name: str, high: Array, low: Array | None = None, *, zero: bool = False) -> None:
    """Refuse wavenumbers, or bins from `low` to `high`, that make no sense. They can be 0 only if `zero`."""
    if not (usable := (high >= 0 if zero else high > 0) & (high <= K_LIMIT)).all():
        raise InputError(f"{name} must lie between 0 and {K_LIMIT:g}/Mpc, not at {high[usable.argmin()]:g}")
    if low is not None and not (usable := (low >= 0) & (low <= high)).all():
        row = usable.argmin()
        raise InputError(
            f"a bin needs 0 <= {name}_min <= {name}_max, but one runs from {low[row]:g} to {high[row]:g}"
        )


def require_multipoles(order: Array) -> None:
    if not (known := np.isin(order, MULTIPOLES)).all():
        raise InputError(f"multipole must be 0, 2 or 4, not {order[known.argmin()]}")


def _require_few(count: int) -> None:
    if count > MAX_MODES:
        raise InputError(f"these rows need over {MAX_MODES:,} modes of k; take fewer rows, or narrower bins")
