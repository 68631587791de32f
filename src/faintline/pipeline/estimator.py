"""Which angular spectra a recipe measures: the channels and the bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from faintline.core.display import short_repr
from faintline.core.errors import InputError, located, suggest
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline.injection import Z_TRUSTED
from faintline.records.cubes import Geometry
from faintline.spectra import FlatGrid, beam_limit, poker_edges

_NOISE = ("white", "none", "splits")


def usual_band(line: str) -> tuple[float, float]:
    """The frequencies in GHz at which the line named `line` has angular spectra by default."""
    return LINES_GHZ[line] / (1 + Z_TRUSTED), LINES_GHZ[line]


@dataclass(frozen=True)
class Estimator:
    """Which angular spectra are measured, and how. k is in 1/arcmin, without 2 pi.

    channels_GHz, band_GHz [GHz]: the channels, listed or as (low, high). By default, those with the line at z
        < 7.
    cross_GHz [GHz]: pairs of channels to cross. A measurement then needs `transfer.injections = 0`.
    k_edges [1/arcmin]: the edges of the bins, without 2 pi. By default they grow in steps of 10%, as far as
        the widest beam passes 5% of the power.
    padding: the factor by which zeros widen the map before its Fourier transform.
    apodisation [pixels]: the width of the taper at the map's edges.
    beta: within each bin, the spectrum is taken to fall as k^-`beta`.
    noise: how the noise's power is removed: "white" measures it beyond the beam, "splits" crosses them, and
        "none" leaves it. By default the data decide: splits if there are some, or "white" if the cube states
        it.
    """

    channels_GHz: Sequence[float] | None = None
    band_GHz: tuple[float, float] | None = None
    cross_GHz: Sequence[tuple[float, float]] = ()
    k_edges: Sequence[float] | None = None
    padding: float = 1.2
    apodisation: float = 0.0
    beta: float = 0.0
    noise: Literal["white", "none", "splits"] | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if self.noise is not None and self.noise not in _NOISE:
            raise InputError(f"unknown noise '{self.noise}'; {suggest(str(self.noise), _NOISE)}")
        if self.channels_GHz is not None and self.band_GHz is not None:
            raise InputError("give channels_GHz or band_GHz, not both")
        if self.channels_GHz is not None and not np.size(self.channels_GHz):
            raise InputError("channels_GHz must list one channel or more")
        if any(np.shape(pair) != (2,) for pair in self.cross_GHz):
            raise InputError("cross_GHz must list pairs of frequencies, as in [[305, 229]]")

    @property
    def is_stated(self) -> bool:
        """Whether it names any channels or bins."""
        named = self.channels_GHz, self.band_GHz, self.k_edges
        return len(self.cross_GHz) > 0 or any(each is not None for each in named)

    def channels(self, geometry: Geometry, line: str) -> list[int]:
        """The ascending indices in `geometry` of the channels in which the line named `line` is measured."""
        if self.channels_GHz is not None:
            return sorted({geometry.channel(nu) for nu in np.ravel(self.channels_GHz)})
        nu = geometry.frequencies
        low, high = usual_band(line) if self.band_GHz is None else sorted(self.band_GHz)
        if not (inside := (nu >= low * (1 - 1e-12)) & (nu <= high * (1 + 1e-12))).any():
            hint = (
                f", where {line} is at z < 7; set channels_GHz or band_GHz" if self.band_GHz is None else ""
            )
            raise InputError(
                f"the channels, at {nu[0]:g} to {nu[-1]:g} GHz, all miss {low:.4g} to {high:.4g} GHz{hint}"
            )
        return np.flatnonzero(inside).tolist()

    def crosses(self, geometry: Geometry) -> list[tuple[int, int]]:
        """The indices in `geometry` of each cross-spectrum's channels, the higher first."""
        with located("cross_GHz"):
            pairs = [sorted(map(geometry.channel, pair)) for pair in self.cross_GHz]
            if any(low == high for low, high in pairs):
                raise InputError("a cross-spectrum takes two different channels")
        return list(dict.fromkeys((high, low) for low, high in pairs))

    def grid(self, geometry: Geometry) -> FlatGrid:
        """The modes and bins for the channels of `geometry`."""
        shape, pixel = geometry.shape, geometry.pixel_arcsec
        edges: Any = self.k_edges
        if edges is None:
            edges = poker_edges(shape, pixel, beam_limit(geometry.beam_fwhm_arcsec.max()))
        return FlatGrid(shape, pixel, edges, self.padding, self.apodisation, self.beta)
