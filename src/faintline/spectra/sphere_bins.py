"""Bins of multipoles on the sphere, and the guard bins on either side of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError

_DEFAULT_BINS = 16
_FADED_BEAM = 0.05
_NARROWEST_GUARD = 12
_LEAST_REACH = 2048  # holes of a few arcmin scatter power this far


def default_edges(nside: int, transfers: Iterable[ArrayLike] = ()) -> Indices:
    """About 16 equal bins. They end at 2 `nside`, where pixels begin to alias, or where a beam fades."""
    reaches = [np.argmin(np.append(np.greater(each, _FADED_BEAM), False)[2:]) + 2 for each in transfers]
    end = min([2 * nside, *map(int, reaches)])
    edges = np.arange(0, end + 1, max(end // _DEFAULT_BINS, min(8, end // 2)))
    return np.unique(np.maximum(edges, 2))


@dataclass(frozen=True, eq=False)
class MultipoleBins:
    """Bins [low, high) that cover every multipole of the transforms. Those not `reported` are guards."""

    edges: Indices
    reported: slice

    @classmethod
    def around(cls, ell_edges: ArrayLike | None, nside: int, ell_max: int | None = None) -> Self:
        """The bins between `ell_edges`, with guards down to 0 and up to `ell_max`."""
        asked = np.asarray(default_edges(nside) if ell_edges is None else ell_edges, dtype=float)
        if asked.ndim != 1 or asked.size < 2 or not np.isfinite(asked).all() or asked[0] < 0:
            raise InputError("ell_edges needs two or more multipoles, none of them negative")
        if (np.diff(np.ceil(asked)) < 1).any():
            raise InputError("ell_edges must rise, with a whole multipole in every bin")
        if asked[-1] > 3 * nside:
            raise InputError(
                f"the bins reach ell = {asked[-1]:g}, but maps of nside {nside} hold nothing beyond "
                f"{3 * nside - 1} and are reliable to {2 * nside}"
            )
        edges = np.ceil(asked).astype(np.intp).tolist()
        if ell_max is None:
            ell_max = min(3 * nside - 1, max(2 * edges[-1], _LEAST_REACH))
        if not edges[-1] - 1 <= ell_max < 3 * nside:
            raise InputError(f"ell_max must lie between {edges[-1] - 1} and {3 * nside - 1}, not {ell_max}")
        below, above = _guards_below(edges[0]), _guards_above(edges[-1], edges[-1] - edges[-2], ell_max + 1)
        return cls(np.array(below + edges + above), slice(len(below), len(below) + len(edges) - 1))

    @property
    def ell_max(self) -> int:
        return int(self.edges[-1]) - 1

    @property
    def ell_edges(self) -> Indices:
        """The edges of the reported bins."""
        return self.edges[self.reported.start : self.reported.stop + 1]

    @property
    def ell(self) -> Array:
        """The mean multipole of each reported bin."""
        return (self.ell_edges[:-1] + self.ell_edges[1:] - 1) / 2

    def sums(self, values: Array) -> Array:
        """The sum over each bin, guards included, along the last axis."""
        return np.add.reduceat(values, self.edges[:-1], axis=-1)

    def means(self, values: Array) -> Array:
        return self.sums(values) / np.diff(self.edges)

    def mean_products(self, spectrum: Array, table: Array) -> Array:
        """Each bin's mean of `spectrum`[ell] times the row `table`[ell]."""
        bins = zip(self.edges[:-1], self.edges[1:], strict=True)
        return np.array([spectrum[low:high] @ table[low:high] / (high - low) for low, high in bins])


def _guards_below(first: int) -> list[int]:
    """Octaves, since foregrounds are steep."""
    octaves = [first >> k for k in range(first.bit_length(), 0, -1) if first >> k >= _NARROWEST_GUARD]
    return [0, *octaves] if first else []


def _guards_above(last: int, width: int, end: int) -> list[int]:
    """Each is twice as wide as the one before."""
    edges = []
    while (last := last + width) + width <= end:
        edges.append(last)
        width *= 2
    return [*edges, end] if edges or last - width < end else []
