"""A curve's posterior."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from faintline.core.arrays import Array, Flags
from faintline.core.display import described

LEVELS = (0.025, 0.16, 0.5, 0.84, 0.975)


def within(z: Array, spans: Iterable[tuple[float, float]]) -> Flags:
    """Which of `z` lie in any of the `spans`, ends included."""
    low, high = np.reshape(list(spans), (-1, 2)).T[..., None]
    return ((z >= low - 1e-9) & (z <= high + 1e-9)).any(axis=0)


@dataclass(frozen=True, eq=False, repr=False)
class CurveBand:
    """The posterior `samples` of the curve `name`, in `unit`, shaped (sample, x).

    `x` holds the redshifts, the multipoles or the numbers of a likelihood's rows. `probed` is true at each
    one that the data single out; at the others the curve is the model's extrapolation.
    `note` says what the curve assumes, and `synthetic` marks one that was fitted to synthetic data.
    """

    name: str
    x: Array
    samples: Array
    unit: str
    probed: Flags
    note: str = ""
    synthetic: bool = False

    def __repr__(self) -> str:
        marks = {"note": self.note, "synthetic": self.synthetic}
        counts = {"points": self.x.size, "extrapolated": int((~self.probed).sum())}
        return described(
            self, name=self.name, unit=self.unit, **counts, **{k: v for k, v in marks.items() if v}
        )

    @cached_property
    def quantiles(self) -> Array:
        """The 2.5, 16, 50, 84 and 97.5 per cent points at each x, shaped (5, x)."""
        return np.quantile(self.samples, LEVELS, axis=0)

    @property
    def median(self) -> Array:
        """The median at each x."""
        return self.quantiles[2]
