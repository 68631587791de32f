"""The ranges in which a relation's parameters make sense."""

import numpy as np

from faintline.core.errors import InputError

SCATTER = (0.0, 1.0)  # dex
FRACTION = (0.0, 1.0)
POSITIVE = (1e-6, 1e6)
EXPONENT = (-10.0, 10.0)


def require_ranges(record: object, **ranges: tuple[float, float]) -> None:
    """Refuse a record unless each named field, or each of its entries, lies in its closed range."""
    for name, (low, high) in ranges.items():
        for value in np.ravel(getattr(record, name)):
            if not low <= value <= high:
                raise InputError(f"{name} = {value:g} is outside the accepted range, {low:g} to {high:g}")
