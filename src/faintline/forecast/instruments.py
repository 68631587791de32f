"""What a survey adds to the sky's signal: noise, beams, shot noise and dust that no galaxy traces."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError, suggest
from faintline.physics.bands import Band
from faintline.physics.beams import ln_beam
from faintline.physics.sed_modes import band_mode, greybody_mode
from faintline.theory import Intensity, RedshiftDistribution, Sky, Template

_MAX_LN_BEAM = 60  # past this, the noise with the beam taken out overflows a covariance


@dataclass(frozen=True)
class Depth:
    """A field's white `noise` power, in Jy^2/sr for an intensity, before its Gaussian beam is taken out.

    `beam_arcmin` is a full width at half maximum. `area_deg2` is for a field that covers less than the rest.
    """

    noise: float
    beam_arcmin: float = 0.0
    area_deg2: float | None = None

    def __post_init__(self) -> None:
        if not (0 <= self.noise < math.inf and 0 <= self.beam_arcmin < math.inf):
            raise InputError("the noise and the beam cannot be negative")

    @classmethod
    def of_galaxies(cls, per_deg2: float, area_deg2: float | None = None) -> Self:
        """The shot noise of a sample."""
        if not per_deg2 > 0:
            raise InputError(f"per_deg2 must be positive, not {per_deg2:g}")
        return cls(math.radians(1) ** 2 / per_deg2, area_deg2=area_deg2)

    def noise_power(self, ell: Array) -> Array:
        exponent = -2 * ln_beam(self.beam_arcmin, ell)
        if exponent.max() > _MAX_LN_BEAM:
            raise InputError(f"a beam of {self.beam_arcmin:g} arcmin leaves nothing at ell = {ell.max():g}")
        return self.noise * np.exp(exponent)


@dataclass(frozen=True)
class DustForeground:
    """A greybody at z = 0, whose power at `nu_GHz` is `power` (l / `ell`)^`slope`, in Jy^2/sr.

    `coherence` is the correlation between maps an octave apart; its logarithm grows as the square of the
    interval. `templates` gives the correlation of each template field with its reference's foreground.
    """

    power: float
    nu_GHz: float = 545.0
    ell: float = 200.0
    slope: float = -2.4
    T_d: float = 19.0
    beta: float = 1.5
    coherence: float = 1.0
    templates: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.power >= 0 and min(self.nu_GHz, self.ell, self.T_d) > 0):
            raise InputError("power cannot be negative, and nu_GHz, ell and T_d must be positive")
        if not (0 < self.coherence <= 1 and all(abs(r) <= 1 for r in self.templates.values())):
            raise InputError("coherence must be above 0, and no correlation can pass 1")

    def angular(self, ell: Array) -> Array:
        return self.power * (ell / self.ell) ** self.slope

    def between(self, sky: Sky, bands: Mapping[str, Band | None]) -> Array:
        """Its covariance between these fields, over that at `nu_GHz`."""
        known = [name for name in bands if isinstance(sky[name], Template)]
        for name in self.templates.keys() - known:
            raise InputError(f"templates: the survey has no template '{name}'; {suggest(name, known)}")
        reading, octave = np.zeros((2, len(bands)))
        for index, (name, band) in enumerate(bands.items()):
            if band and (name in self.templates or name not in known):
                reading[index], octave[index] = band_mode(band, 0, self.T_d, self.beta), np.log2(band.nu_GHz)
        traced = np.array([self.templates.get(name, 1.0) for name in bands])
        correlation = self.coherence ** np.subtract.outer(octave, octave) ** 2 * np.outer(traced, traced)
        np.fill_diagonal(correlation, 1)
        return correlation * np.outer(reading, reading) / greybody_mode(self.nu_GHz, self.T_d, self.beta) ** 2


def band_of(sky: Sky, name: str) -> Band | None:
    """The band of an intensity field, or of a template's reference."""
    entry = sky[name]
    if isinstance(entry, Template):
        return band_of(sky, entry.reference)
    return entry.band if isinstance(entry, Intensity) else None


def redshift_slices(nz: RedshiftDistribution, edges: ArrayLike) -> list[tuple[RedshiftDistribution, float]]:
    """The parts of n(z) between rising `edges`, each with its share. Empty ones are left out."""
    slices = []
    for low, high in pairwise(np.clip(edges, nz.z[0], nz.z[-1])):
        if high - low > 1e-6:
            # An edge on a step of a histogram belongs to the side that is inside.
            inside, ends = (nz.z > low) & (nz.z < high), np.interp([low + 1e-12, high - 1e-12], nz.z, nz.nz)
            z, counts = np.r_[low, nz.z[inside], high], np.r_[ends[0], nz.nz[inside], ends[1]]
            if (share := float(np.trapezoid(counts, z) / np.trapezoid(nz.nz, nz.z))) > 1e-9:
                slices.append((RedshiftDistribution(z, counts), share))
    return slices
