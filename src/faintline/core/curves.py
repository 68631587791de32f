"""Curves that a user tabulates."""

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError


def as_curve(x: ArrayLike | None, y: ArrayLike | None, what: str) -> tuple[Array, Array]:
    """The points of a user's tabulated curve. `what` names it in messages."""
    try:
        first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be two arrays of numbers") from None
    if first.ndim != 1 or first.shape != second.shape or not first.size:
        raise InputError(f"{what} must be two arrays of one length, not {first.shape} and {second.shape}")
    if not np.isfinite([first, second]).all():
        raise InputError(f"{what} holds a value that is not finite")
    return first, second
