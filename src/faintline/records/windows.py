"""Bandpower windows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.memory import require_memory

MAX_MULTIPOLE = 1_000_000
MAX_WINDOW_ENTRIES = 100_000_000


def require_window_memory(entries: float) -> None:
    """Refuse windows that are too large to build a model on, which takes several copies of them."""
    require_memory(
        64.0 * entries, f"a fit with {entries:,} weights in its windows", "use narrower or fewer bands"
    )


@dataclass(frozen=True, eq=False)
class Windows:
    """Bandpower windows: row r of a model is `weights`[r] @ C(`ell`), with no renormalisation."""

    ell: Array
    weights: csr_array

    __repr__ = short_repr

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "ell", np.asarray(self.ell, dtype=float))
            if not isinstance(self.weights, csr_array):
                object.__setattr__(self, "weights", csr_array(self.weights, dtype=float))
        except (TypeError, ValueError):
            raise InputError("windows need multipoles, and a matrix of weights, as numbers") from None
        if self.ell.ndim != 1 or not self.ell.size or self.weights.shape[1:] != self.ell.shape:
            raise InputError(
                f"the weights of windows are shaped (row, multipole), not {self.weights.shape} "
                f"for {self.ell.size} multipoles"
            )
        if not (
            np.isfinite(self.weights.data).all() and 0 <= self.ell.min() <= self.ell.max() <= MAX_MULTIPOLE
        ):
            raise InputError(f"windows must be finite, with multipoles between 0 and {MAX_MULTIPOLE:,}")

    @classmethod
    def at(cls, ell: ArrayLike) -> Self:
        """Each row is the spectrum at one multipole of `ell`."""
        unique, column = np.unique(np.asarray(ell, dtype=float).ravel(), return_inverse=True)
        if not unique.size:
            raise InputError("windows need a multipole")
        return cls(unique, csr_array((np.ones(column.size), (np.arange(column.size), column))))

    @classmethod
    def top_hats(cls, ell_min: ArrayLike, ell_max: ArrayLike, rows: Any = slice(None)) -> Self:
        """Each row is the plain mean over the whole multipoles from `ell_min` to `ell_max`, both included.

        Only `rows` are made, on the multipoles of all.
        """
        if np.shape(ell_min) != np.shape(ell_max) or not np.size(ell_min):
            raise InputError("each band needs one ell_min and one ell_max")
        edges = np.column_stack([np.ceil(ell_min), np.floor(ell_max)])
        for low, high in edges:
            if not 0 <= low <= high <= MAX_MULTIPOLE:
                raise InputError(
                    f"the band from {low:g} to {high:g} holds no multipole between 0 and {MAX_MULTIPOLE:,}"
                )
        first, last = edges.astype(int).T
        counts = (last - first + 1)[rows]
        if counts.sum() > MAX_WINDOW_ENTRIES:
            raise InputError(f"the bands span more than {MAX_WINDOW_ENTRIES:,} multipoles in all")
        require_window_memory(counts.sum())
        length = last.max() + 2
        ell = np.flatnonzero((np.bincount(first, minlength=length) - np.bincount(last + 1)).cumsum())
        starts = np.searchsorted(ell, first[rows])
        column = np.concatenate(
            [np.arange(a, a + n, dtype=np.int32) for a, n in zip(starts, counts, strict=True)]
        )
        offsets = np.append(0, counts.cumsum()).astype(np.int32)
        return cls(
            ell.astype(float),
            csr_array((np.repeat(1 / counts, counts), column, offsets), (counts.size, ell.size)),
        )

    @property
    def centres(self) -> Array:
        """The mean multipole of each window."""
        size = abs(self.weights)
        return size @ self.ell / size.sum(axis=1)

    def times(self, factor: Array) -> Self:
        """The windows of `factor` x C(ell). The factor is shaped (ell,) or (row, ell)."""
        return replace(self, weights=csr_array(self.weights.multiply(factor)))

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, weights=self.weights[rows])
