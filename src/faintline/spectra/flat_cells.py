"""Square cells of modes on a flat grid's quarter plane, for functions that change little across one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Indices

CELL = 4


@dataclass(frozen=True, eq=False)
class Cells:
    """Means over cells of `CELL` x `CELL` modes."""

    by_node: csr_array
    """Takes a spectrum at the nodes to its mean in each cell."""
    _pieces: csr_array
    _cell: Any
    _bin: Any
    _bins: int

    @classmethod
    def of_modes(cls, multiplicity: Array, ring: Indices, interpolation: csr_array) -> "Cells":
        """For modes of this `multiplicity`, in the bins `ring`, with the grid's `interpolation`."""
        rows, columns = (np.arange(side) // CELL for side in ring.shape)
        cell = (rows[:, None] * (columns[-1] + 1) + columns).ravel()
        share = multiplicity.ravel() / np.bincount(cell, multiplicity.ravel())[cell]
        modes, bins = np.flatnonzero(ring >= 0), int(ring.max()) + 1
        by_node = csr_array((share, (cell, np.arange(cell.size)))) @ interpolation
        labels, piece = np.unique((cell * bins + ring.ravel())[modes], return_inverse=True)
        pieces = csr_array((share[modes], (piece, modes)), shape=(labels.size, cell.size))
        return cls(by_node, pieces, labels // bins, labels % bins, bins)

    def by_bin(self, quarter: Array) -> csr_array:
        """The mean in each cell of the part of a function on the `quarter` plane that lies in each bin."""
        shape = (self.by_node.shape[0], self._bins)
        return csr_array((self._pieces @ quarter.ravel(), (self._cell, self._bin)), shape=shape)
