"""What the analysis measures, from which its tables and figures are made. Powers are in Jy^2/sr."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.records.cubes import Geometry

METHODS = ("PCA", "arPLS")
CLEANED = "cleaned"
"""The whole mock after arPLS, less any white noise, with no correction for the signal that arPLS took."""


@dataclass(frozen=True, eq=False)
class MaskedPowers:
    """A channel under one mask. `power` is empty if the mask leaves too little to measure."""

    mask: Flags
    power: Mapping[str, Array]

    __repr__ = short_repr


@dataclass(frozen=True, eq=False)
class ChannelPowers:
    """The power of each component of a channel: with no mask, and for each radius."""

    channel: int
    intrinsic: Mapping[str, Array]
    masked: Mapping[float, MaskedPowers]

    __repr__ = short_repr


@dataclass(frozen=True, eq=False)
class WholeBand:
    """Every channel's `power` within `k_range`, and the mean and scatter of arPLS's relative error."""

    k_range: tuple[float, float]
    power: Mapping[str, Array]
    continuum_error: Array

    __repr__ = short_repr


@dataclass(frozen=True, eq=False)
class COByMass:
    """One channel's `power` of each CO line and of all, and its `emitters`, up to each stellar mass.

    `limits` holds log10 of the mass above which each line's galaxies are masked.
    """

    log10_M: Array
    power: Mapping[str, Array]
    emitters: Array
    limits: Mapping[str, float]

    __repr__ = short_repr


@dataclass(frozen=True, eq=False)
class FieldPowers:
    """`k` holds the bins' centres in 1/arcmin, and `averaged` says which of them the tables average."""

    geometry: Geometry
    k: Array
    averaged: Flags
    channels: Sequence[ChannelPowers]

    @property
    def frequencies_GHz(self) -> list[float]:
        """Those of `channels`."""
        return [float(self.geometry.frequencies[result.channel]) for result in self.channels]

    def amplitude(self, power: Array) -> float:
        """The mean of `power`, in its unit, over the bins that the tables use."""
        return float(power[self.averaged].mean())
