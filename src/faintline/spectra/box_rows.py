"""The rows of one 3D spectrum, as weights on the raw power of a box's modes."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.spectra.box_bins import Bins, Transfer
from faintline.spectra.box_grid import BoxGrid
from faintline.spectra.box_response import Response

Pair = tuple[str, str]
_ERASED = 1e-3  # of the largest response


def left_by(transfer: Transfer | None, grid: BoxGrid) -> Array:
    """The share of each cell's power that a cleaning leaves, or 0 where the cell is not used."""
    try:
        return np.broadcast_to(transfer.value if transfer else 1.0, grid.counts.shape)
    except ValueError:
        raise InputError(f"a transfer must fit the estimator's {grid.counts.shape} fine cells") from None


class Rows:
    """Those in `bins` of a `pair` of fields, whose cross-power redshift errors of `blur` Mpc damp.

    Each mode is divided by its `response` to a flat spectrum and by any `transfer`, and counts by the inverse
    of the variance that white noise then gives it. `columns` describe the rows. `untilted` has their weights
    on the grid's pieces, for a response that is the same throughout each cell.
    """

    def __init__(
        self,
        pair: Pair,
        grid: BoxGrid,
        response: Response,
        bins: Bins,
        transfer: Transfer | None,
        blur: float,
    ) -> None:
        self.pair, self.response, self.transfer, self._grid = pair, response, transfer, grid
        self.left = left_by(transfer, grid)
        damping = np.exp(-((blur * grid.k_par) ** 2) / 2)
        usable = response.flat * damping > _ERASED * response.flat.max()
        seen = grid.in_pieces(response.flat * self.left * usable)
        weight = grid.piece_size * (grid.signs * damping**2)[grid.piece_step] * seen**2
        k_par = grid.k_par[grid.piece_step]
        place = np.where(seen > 0, bins.bin_of(grid.piece_first, k_par), -1)
        found = []
        for number in np.unique(place[place >= 0]):
            inside = np.flatnonzero(place == number)
            shares = weight[inside] / weight[inside].sum()
            for columns, row in bins.rows(number, grid.piece_k[inside], k_par[inside], shares):
                found.append((columns, inside, row / seen[inside]))
        if not found:
            raise InputError(
                f"{' x '.join(pair)}: no bin has modes that the beam and the cleaning leave; the box has "
                f"k_perp from {grid.k[0]:.3g} to {np.pi / grid.box.scale:.3g}/Mpc, and k_par in steps of "
                f"{2 * np.pi / grid.box.length:.3g}/Mpc"
            )
        found.sort(key=lambda row: row[0].get("multipole", 0))
        self.columns, pieces, weights = zip(*found, strict=True)
        starts = np.cumsum([0, *map(len, pieces)])
        entries = np.concatenate(weights), np.concatenate(pieces), starts
        self.untilted = csr_array(entries, (len(found), seen.size))

    @cached_property
    def pieces(self) -> csr_array:
        """The rows' weights on the pieces' raw power, which allow for the beam's fall across a ring."""
        grid = self._grid
        if grid.k_perp.size == 1:
            return self.untilted
        response = self.response.flat.mean(axis=1)
        slope = np.gradient(np.log(np.maximum(response, _ERASED**2 * response.max())), grid.k_perp)
        tilt = np.exp(slope[grid.piece_ring] * (grid.piece_k - grid.k_perp[grid.piece_ring]))
        return csr_array(self.untilted * (grid.in_pieces(grid.in_cells(tilt)) / tilt))

    @cached_property
    def cells(self) -> Array:
        """The (row, ring, k_par) weights of whole cells."""
        grid = self._grid
        summing = csr_array(
            (np.ones(grid.piece_cell.size), (np.arange(grid.piece_cell.size), grid.piece_cell))
        )
        return (self.untilted @ summing).toarray().reshape(-1, *grid.counts.shape)

    @property
    def of_constant(self) -> Array:
        """What each row gives for a flat spectrum of 1."""
        return np.tensordot(self.cells, self.response.flat * self.left)
