"""The white noise of a map, from the numbers that instrument teams quote."""

import math
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.beams import ARCSEC, FWHM_PER_SIGMA
from faintline.physics.units import SKY_DEG2, SR_PER_DEG2, line_unit_in_jy_sr

PerChannel: TypeAlias = float | tuple[float, ...]
LEVELS = ("NEI_Jy_sr", "NEFD_mJy", "T_sys_K")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Sensitivity:
    """The keywords that every `Instrument` and `Spectrometer` takes in place of a map's noise.

    NEI_Jy_sr [Jy/sr s^1/2]: one detector's noise-equivalent intensity (NEI). The map's noise power is NEI^2 x
        area / (detectors x time).
    NEFD_mJy [mJy s^1/2]: one detector's noise-equivalent flux density, in place of the NEI, which is NEFD /
        (1.133 FWHM^2).
    T_sys_K [K]: the system temperature of a receiver with one polarisation, in place of the NEI, which is
        T_sys over the root of a channel's width.
    detectors: the number of working detectors that see one channel at once.
    field_of_view_arcmin [arcmin]: in place of `detectors`, the diameter of a filled array, which counts as
        one detector for each beam.
    hours [hours]: the time spent on the whole map.
    steps: the number of settings of a Fabry-Perot interferometer that share that time.
    fts_band_GHz [GHz]: the band of a Fourier-transform spectrometer. The NEFD is then the continuum's, and a
        channel's is larger by the band over its width.
    """

    NEI_Jy_sr: PerChannel | None = None
    NEFD_mJy: PerChannel | None = None
    T_sys_K: PerChannel | None = None
    detectors: PerChannel | None = None
    field_of_view_arcmin: float | None = None
    hours: float | None = None
    steps: int | None = None
    fts_band_GHz: float | None = None

    @property
    def sensitivity(self) -> dict[str, Any]:
        """Those of the keywords of `Sensitivity` that are given."""
        stated = {field.name: getattr(self, field.name) for field in fields(Sensitivity)}
        return {name: value for name, value in stated.items() if value is not None}

    def _check_sensitivity(self) -> None:
        if not (given := self.sensitivity):
            return
        for name, value in given.items():
            if not (np.isfinite(value) & (np.asarray(value) > 0)).all():
                raise InputError(f"{name} must be positive and finite")
        levels = [name for name in LEVELS if name in given]
        if not levels:
            raise InputError(f"{next(iter(given))} needs one of {', '.join(LEVELS)}")
        if len(levels) > 1:
            raise InputError(f"{' and '.join(levels)} each set the noise; give one")
        if self.hours is None or (self.detectors is None) == (self.field_of_view_arcmin is None):
            raise InputError(f"{levels[0]} needs hours, and either detectors or field_of_view_arcmin")
        if self.fts_band_GHz and (self.T_sys_K is not None or self.steps):
            raise InputError("fts_band_GHz is for a Fourier spectrometer, which has no T_sys_K and no steps")

    def _map_noise(self, area_deg2: float, nu_GHz: Any, width_GHz: Any, fwhm_arcsec: Any) -> Array:
        """The power in Jy^2/sr of a map of `area_deg2`, in channels as wide as one detector's."""
        if not 0 < area_deg2 <= math.ceil(SKY_DEG2):
            raise InputError("area_deg2 must be above 0, and no more than the whole sky's 41253")
        beam_sr = 2 * np.pi * (fwhm_arcsec * ARCSEC / FWHM_PER_SIGMA) ** 2
        if self.T_sys_K is not None:
            per_kelvin = line_unit_in_jy_sr("K", np.asarray(nu_GHz))  # type: ignore[arg-type]
            level = np.multiply(self.T_sys_K, per_kelvin) / np.sqrt(np.multiply(width_GHz, 1e9))
        elif self.NEFD_mJy is not None:
            level = np.multiply(self.NEFD_mJy, 1e-3) / beam_sr
        else:
            level = np.asarray(self.NEI_Jy_sr, dtype=float)
        if self.fts_band_GHz:  # each channel has the photon noise of the whole band
            level = level * self.fts_band_GHz / width_GHz
        detectors = self.detectors
        if self.field_of_view_arcmin:
            detectors = np.pi * (self.field_of_view_arcmin * 30 * ARCSEC) ** 2 / beam_sr
        seconds = 3600 * (self.hours or 0) / (self.steps or 1)
        return level**2 * area_deg2 * SR_PER_DEG2 / (np.asarray(detectors) * seconds)
