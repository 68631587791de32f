"""Quadrature rules that follow a weight, so that sharp weights cost no extra nodes."""

from functools import cache

import numpy as np
from numpy.polynomial.legendre import leggauss

from faintline.core.arrays import Array


@cache
def _unit_rule(order: int) -> tuple[Array, Array]:
    nodes, weights = leggauss(order)
    return (nodes + 1) / 2, weights / 2


def gauss_legendre(edges: Array, order: int) -> tuple[Array, Array]:
    """Nodes and weights of `order` Gauss-Legendre points between each pair of neighbouring edges."""
    nodes, weights = _unit_rule(order)
    widths = np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * nodes).ravel(), (widths * weights).ravel()


def gauss_nodes(x: Array, weight: Array, count: int) -> Array:
    """Nodes of the Gaussian rule for the measure |weight| at the points `x`.

    Fewer than `count` come back if the measure has too few points to need them.
    """
    vector = np.sqrt(np.abs(weight) / np.abs(weight).sum())
    centre = vector**2 @ x
    offset = x - centre
    # Lanczos iteration: the nodes are the eigenvalues of x within the first `count` polynomials.
    basis = np.empty((count, x.size))
    for size in range(1, count + 1):
        basis[size - 1] = vector
        vector = offset * vector
        for _ in range(2):
            vector -= (basis[:size] @ vector) @ basis[:size]
        norm = np.sqrt(vector @ vector)
        if norm < 1e-9:
            break
        vector /= norm
    return centre + np.linalg.eigvalsh((basis[:size] * offset) @ basis[:size].T)


def lagrange_basis(nodes: Array, x: Array) -> Array:
    """The (node, x) matrix that takes values at `nodes` to their polynomial interpolant at `x`."""
    gaps = nodes[:, None] - nodes
    np.fill_diagonal(gaps, 1.0)
    distance = x - nodes[:, None]
    # A point on a node gives 0/0 in the limit that this tiny distance takes.
    distance[distance == 0] = 1e-100
    return distance.prod(axis=0) / distance / gaps.prod(axis=1)[:, None]


def chebyshev_nodes(low: float, high: float, count: int) -> Array:
    """Points through which a polynomial of any degree interpolates stably."""
    return low + (high - low) * (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2


def interpolation(x: Array, count: int) -> tuple[Array, Array]:
    """At most `count` anchors for the points `x`, and the (x, anchor) matrix that interpolates from them."""
    anchors = np.unique(x)
    if anchors.size > count:
        anchors = chebyshev_nodes(anchors[0], anchors[-1], count)
    return anchors, lagrange_basis(anchors, x).T


def product_rule(x: Array, weight: Array, count: int) -> tuple[Array, Array]:
    """About `count` nodes and weights that stand in for sum(weight * f(x)) when f is smooth."""
    nodes = gauss_nodes(x, weight, count)
    return nodes, lagrange_basis(nodes, x) @ weight
