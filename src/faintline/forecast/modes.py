"""The Fourier modes of a survey's box, gathered into cells within which the power hardly changes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import eval_legendre

from faintline.core.arrays import Array, Indices

_GROUP = 0.005  # in ln k; far along an axis, the modes within such a step are taken together
# A cell's sides in ln k, which follow the baryon wiggles where there are any, and in ln(k_perp / k_par).
_WIGGLES_PER_MPC = (0.03, 0.4)
_LN_K_STEP, _LN_K_STEP_IN_WIGGLES = 0.08, 0.04
_LN_SLOPE_STEP, _LN_SLOPE_MAX = 0.2, 4.0
_MERGED = 3  # cells along each side of a row of data


@dataclass(frozen=True, eq=False)
class ModeCells:
    """Cells of `count` independent modes about `k_perp` and `k_par`, in 1/Mpc, each within one `bin` of k.

    A mode and its opposite are one, so that the power of `count` modes has the variance P^2 / `count`.
    """

    k_perp: Array
    k_par: Array
    count: Array
    bin: Indices

    @classmethod
    def in_box(
        cls,
        sides: Sequence[float],
        k_edges: ArrayLike,
        k_par_range: tuple[float, float] = (0.0, math.inf),
        k_perp_min: float = 0.0,
    ) -> Self:
        """Those on the grid of a box, whose `sides` are two widths and a depth in Mpc, between `k_edges`.

        The mean of each channel and of each spectrum is lost, and with them k_perp = 0 and k_par = 0.
        `k_par_range` runs from what cleaning takes to what the channels resolve; `k_perp_min` is a filter.
        """
        edges = np.asarray(k_edges, dtype=float)
        (x, across), (y, down) = (_axis(side, 0, edges[-1] + np.pi / side) for side in sides[:2])
        squares = np.add.outer(x**2, y**2).ravel()
        # Each positive wavenumber across the sky stands for the negative one too.
        weights = np.outer(across * (1 + (x > 0)), down * (1 + (y > 0))).ravel()
        kept = (squares > 0) & (squares >= k_perp_min**2) & (squares < edges[-1] ** 2)
        rings = np.floor(np.log(squares[kept]) / (2 * _GROUP))
        in_ring, (ring_squares,) = _gathered(rings, weights[kept], squares[kept])

        planes, in_plane = _axis(sides[2], k_par_range[0], min(k_par_range[1], edges[-1] + np.pi / sides[2]))
        k_perp, k_par = np.meshgrid(np.sqrt(ring_squares), planes)
        return cls._in_cells(k_perp, k_par, np.outer(in_plane * (planes > 0), in_ring), edges)

    @classmethod
    def in_volume(
        cls, volume: float, k_edges: ArrayLike, k_par_min: float = 0.0, k_perp_min: float = 0.0
    ) -> Self:
        """The textbook's k^2 dk V / (4 pi^2) between `k_edges`, for a `volume` in Mpc^3 of no shape.

        Only those below `k_par_min` or `k_perp_min` are left out.
        """
        edges = np.asarray(k_edges, dtype=float)
        shells = np.union1d(edges, np.exp(np.arange(np.log(edges[0]), np.log(edges[-1]), 4 * _GROUP)[1:]))
        k = 0.75 * np.diff(shells**4) / np.diff(shells**3)
        cosines = np.r_[0, 1 / np.hypot(1, np.exp(np.arange(8, -6, -_LN_SLOPE_STEP / 4))), 1]
        mu = (cosines[1:] + cosines[:-1]) / 2
        k_perp, k_par = np.outer(k, np.sqrt(1 - mu**2)), np.outer(k, mu)
        count = volume / (12 * np.pi**2) * np.outer(np.diff(shells**3), np.diff(cosines))
        return cls._in_cells(k_perp, k_par, count * (k_par >= k_par_min) * (k_perp >= k_perp_min), edges)

    @classmethod
    def _in_cells(cls, k_perp: Array, k_par: Array, count: Array, edges: Array, width: int = 1) -> Self:
        bins = np.searchsorted(edges, np.hypot(k_perp, k_par), side="right") - 1
        kept = (count > 0) & (bins >= 0) & (bins < edges.size - 1)
        k_perp, k_par, bins = k_perp[kept], k_par[kept], bins[kept]
        count, means = _gathered(_cell(k_perp, k_par, bins, width), count[kept], k_perp**2, k_par**2, bins)
        return cls(np.sqrt(means[0]), np.sqrt(means[1]), count, np.rint(means[2]).astype(np.intp))

    def merged(self, k_edges: ArrayLike) -> Self:
        """The same modes in wider cells within `k_edges`, which are few enough to be the rows of a table."""
        return self._in_cells(self.k_perp, self.k_par, self.count, np.asarray(k_edges, dtype=float), _MERGED)

    def times(self, factor: float) -> Self:
        """Those of a volume that is larger by this `factor`, such as several boxes."""
        return replace(self, count=self.count * factor)

    @property
    def k(self) -> Array:
        """Each cell's wavenumber, in 1/Mpc."""
        return np.hypot(self.k_perp, self.k_par)

    def summed(self, values: ArrayLike, bins: int) -> Array:
        """The sum of each cell's `values` over all the modes in each of so many `bins`."""
        return np.bincount(self.bin, np.multiply(self.count, values), bins).astype(float)

    def multipole_covariance(self, power: ArrayLike, bins: int, multipoles: Sequence[int] = (0,)) -> Array:
        """Of the `multipoles` of a map whose `power`, with noise, is given in each cell.

        It is shaped (`bins`, multipole, multipole), and is NaN where a bin has no modes.
        """
        weighted = [(2 * ell + 1) * eval_legendre(ell, self.k_par / self.k) * power for ell in multipoles]
        sums = np.array([[self.summed(a * b, bins) for b in weighted] for a in weighted])
        with np.errstate(invalid="ignore"):
            return np.moveaxis(sums / self.summed(1, bins) ** 2, -1, 0)


def _axis(side: float, lowest: float, highest: float) -> tuple[Array, Array]:
    """The wavenumbers of a `side` from `lowest` to `highest`, and how many of its modes each stands for."""
    step = 2 * np.pi / side
    first = math.ceil(lowest / step - 1e-9)
    # The last is shared with its opposite if it lies at the channels' limit, so it may count in part.
    end = max(highest / step + 0.5, first)
    groups = math.ceil(math.log(max(end, 1)) / _GROUP) + 1
    starts = np.unique(np.rint(np.r_[first, np.exp(_GROUP * np.arange(groups))]))
    starts = starts[(starts >= first) & (starts < end)]
    count = np.diff(starts, append=end)
    return step * (starts + (np.ceil(count) - 1) / 2), count


def _cell(k_perp: Array, k_par: Array, bins: Indices, width: int) -> Array:
    """A number that the modes of one cell share, if it is `width` steps wide."""
    ln_k = np.log(np.hypot(k_perp, k_par))
    wiggly = np.clip(ln_k, *np.log(_WIGGLES_PER_MPC))
    shell = np.floor((wiggly / _LN_K_STEP_IN_WIGGLES + (ln_k - wiggly) / _LN_K_STEP) / width)
    wedge = np.floor(np.log(k_perp / k_par).clip(-_LN_SLOPE_MAX, _LN_SLOPE_MAX) / (_LN_SLOPE_STEP * width))
    return (bins * 1e4 + shell) * 1e2 + wedge


def _gathered(keys: Array, weights: Array, *columns: Array | Indices) -> tuple[Array, list[Array]]:
    """The summed `weights` under each key, and the weighted means of the `columns`."""
    index = np.unique(keys, return_inverse=True)[1]
    total = np.bincount(index, weights).astype(float)
    return total, [np.bincount(index, weights * column) / total for column in columns]
