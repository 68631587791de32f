"""Sums over many wavenumbers of a smooth function, as weights on the few nodes that interpolate it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Indices
from faintline.core.quadrature import lagrange_basis
from faintline.theory.engine.grids import Grids

_FLAT_BELOW = 0.1  # 1/Mpc; the functions are even in k, and change by e-folds of it above this
_STENCIL = 4


def _axis(k: Array, density: float) -> tuple[Array, Indices, Array]:
    """The nodes, and for each of `k` the (k, stencil) nodes that it takes from, and how much."""
    if k.min() == k.max():
        return k[:1], np.zeros((k.size, 1), np.intp), np.ones((k.size, 1))
    t = np.log1p((k / _FLAT_BELOW) ** 2) / 2
    count = _STENCIL + math.ceil(density * np.ptp(t))
    nodes, step = np.linspace(t.min(), t.max(), count, retstep=True)
    position = (t - nodes[0]) / (step or 1.0)
    first = np.clip(position.astype(np.intp) - (_STENCIL // 2 - 1), 0, count - _STENCIL)
    shares = lagrange_basis(np.arange(float(_STENCIL)), position - first).T
    return _FLAT_BELOW * np.sqrt(np.expm1(2 * nodes)), first[:, None] + np.arange(_STENCIL), shares


class Lattice:
    """Cubic interpolation along each of `axes`, which hold wavenumbers in 1/Mpc for some points.

    `rows` says to which row each point adds. An axis that holds one value has one node.
    """

    def __init__(self, rows: Indices, axes: Sequence[Array], grids: Grids) -> None:
        self._rows = rows
        self._nodes = []
        places, shares = np.zeros((rows.size, 1), np.intp), np.ones((rows.size, 1))
        for k in axes:
            nodes, place, share = _axis(k, grids.multipole)
            self._nodes.append(nodes)
            places = (places[:, :, None] * nodes.size + place[:, None]).reshape(rows.size, -1)
            shares = (shares[:, :, None] * share[:, None]).reshape(rows.size, -1)
        starts = np.arange(rows.size + 1) * places.shape[1]
        self._spread = csr_array((shares.ravel(), places.ravel(), starts))

    def terms(self, weights: Array) -> tuple[Any, ...]:
        """For these `weights` of the points: each term's row, its weight, and its node on each axis."""
        sums = (csr_array((weights, (self._rows, np.arange(weights.size)))) @ self._spread).tocoo()
        used = sums.data != 0
        shape = [nodes.size for nodes in self._nodes]
        places = np.unravel_index(sums.col[used], shape) if shape else ()
        nodes = (axis[place] for axis, place in zip(self._nodes, places, strict=True))
        return sums.row[used], sums.data[used], *nodes
