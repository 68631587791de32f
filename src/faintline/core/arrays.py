"""Type names for the arrays that pass between the parts."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = NDArray[np.str_]

Values: TypeAlias = Mapping[str, Array]
"""A batch of parameter points. Each entry has one value a point, or a single value for all of them."""

MAD_PER_SIGMA = 0.6745
"""The median absolute deviation of a unit Gaussian."""
