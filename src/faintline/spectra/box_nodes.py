"""The wavenumbers on which a box's windows are given."""

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.core.quadrature import lagrange_basis

_KNEE, _STEP, _COUNT = 0.02, 0.15, 74  # even steps below the knee, in 1/Mpc, and even ratios above it
NODES = _KNEE * np.sinh(_STEP * (np.arange(_COUNT) + 0.5))
"""The wavenumbers in 1/Mpc, across and along, between which the true spectrum is taken as cubic."""


def from_nodes(k: Array) -> csr_array:
    """The (k, node) matrix that takes a function from `NODES` to `k`. It is flat beyond them."""
    place = np.minimum(np.arcsinh(k.ravel() / _KNEE) / _STEP - 0.5, NODES.size - 1)
    first = np.clip(place.astype(np.intp) - 1, 0, NODES.size - 4)
    shares = lagrange_basis(np.arange(4.0), place - first).T
    columns = first[:, None] + np.arange(4)
    return csr_array((shares.ravel(), columns.ravel(), 4 * np.arange(k.size + 1)), (k.size, NODES.size))
