"""The objects of a galaxy survey."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from faintline.core.arrays import Array
from faintline.core.display import short_repr


@dataclass(frozen=True, eq=False)
class Objects:
    """Equatorial positions in degrees, with weights and perhaps redshifts."""

    ra: Array
    dec: Array
    weight: Array
    redshift: Array | None = None
    synthetic: bool = False

    __repr__ = short_repr

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """They have redshifts only if every part does."""
        ra, dec, weight = np.hstack([(part.ra, part.dec, part.weight) for part in parts])
        known = [part.redshift for part in parts if part.redshift is not None]
        redshift = np.concatenate(known) if len(known) == len(parts) else None
        return cls(ra, dec, weight, redshift, any(part.synthetic for part in parts))
