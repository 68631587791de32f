"""An instrument's channels, beams and white noise: the one record that every table of a config builds.

[instrument]              Instrument.regular(band_GHz, channel_GHz, pixel_arcsec=, dish_m=, noise_Jy_sr=)
[cube]                    Instrument(nu_GHz=, channel_GHz=, dish_m= or beam_arcsec=beam_fwhm_arcsec)
[survey.spectrometers]    Instrument.spectrometer(band_GHz, channels, noise_1GHz or NEI_Jy_sr=, beam_arcmin)
[survey.fields]           Instrument(noise or NEI_Jy_sr=, beam_arcmin)
[mock.maps]               Instrument(noise, beam_fwhm_arcmin)
[maps]                    Instrument(beam_arcmin=beam_fwhm_arcmin) or Instrument(beam_table=B_ell)
"""

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.beams import ARCSEC, diffraction_fwhm, ln_beam
from faintline.physics.sensitivity import LEVELS, Sensitivity

MAX_CHANNELS = 100_000
_MAX_LN_BEAM = 60  # past this, the noise with the beam taken out overflows a covariance
_PER_CHANNEL: tuple[str, ...] = (
    "nu_GHz",
    "channel_GHz",
    "noise",
    "noise_Jy_sr",
    "beam_arcmin",
    "beam_arcsec",
)
_PER_CHANNEL += (*LEVELS, "detectors", "resolution_GHz")


def check_channel_count(count: float) -> None:
    if count > MAX_CHANNELS:
        raise InputError(f"the band has {count:.6g} channels; the limit is {MAX_CHANNELS}")


@dataclass(frozen=True, eq=False, repr=False)
class Instrument(Sensitivity):
    """What observes one map, or the channels of a cube. By default it has no beam and no noise.

    `nu_GHz` are the channels' centres and `channel_GHz` their widths; a single map needs neither.
    The beam is one of `beam_arcmin` or `beam_arcsec`, a Gaussian's full width at half maximum; `dish_m`,
    for a width of 1.22 c / (nu D); or `beam_table`, B_ell from ell = 0.
    The noise is white, and the beam does not smooth it. It is either `noise`, a power in Jy^2/sr, or
    `noise_Jy_sr`, the rms in a voxel whose side is `pixel_arcsec`. Or it follows from a team's own
    numbers (`NEI_Jy_sr`, `NEFD_mJy` or `T_sys_K`, with `detectors` and `hours`) once `over` gives the area.
    Those hold for channels `resolution_GHz` wide, if `channel_GHz` merges several.

    Widths and noises are one number, or one for each channel. They are kept as given, so that no digit is
    lost; read them through `fwhm_arcsec`, `transfer`, `white_power`, `noise_power` and `rms`.
    """

    noise: Any = 0.0
    beam_arcmin: Any = 0.0
    _: KW_ONLY
    nu_GHz: Any = None
    channel_GHz: Any = None
    pixel_arcsec: float | None = None
    beam_arcsec: Any = None
    dish_m: float | None = None
    beam_table: Any = None
    noise_Jy_sr: Any = None
    resolution_GHz: Any = None

    def __post_init__(self) -> None:
        beams = [self.beam_arcsec, self.dish_m, self.beam_table]
        if sum(beam is not None for beam in beams) + np.any(self.beam_arcmin) > 1:
            raise InputError("give only one of the beam's width, its table and the dish's diameter")
        if self.dish_m is not None and not 0 < self.dish_m < np.inf:
            raise InputError(f"the dish's diameter must be positive, not {self.dish_m:g}")
        if self.dish_m is not None and self.nu_GHz is None:
            raise InputError("a dish's beam depends on frequency, so dish_m needs nu_GHz")
        if self.noise_Jy_sr is not None and (np.any(self.noise) or self.pixel_arcsec is None):
            raise InputError("give either noise, which is a power, or noise_Jy_sr with pixel_arcsec")
        for name in _PER_CHANNEL:
            if getattr(self, name) is None:
                continue
            values = np.asarray(getattr(self, name), dtype=float)
            if values.shape not in ((), (1,), (self.channels,)):
                raise InputError(f"{name} has {values.size} values, but there are {self.channels} channels")
            if not ((values >= 0) & (values < (1e20 if name == "noise_Jy_sr" else np.inf))).all():
                raise InputError(f"{name} must be finite, and not negative")
        self._check_sensitivity()
        if self.sensitivity:
            self._check_what_sensitivity_needs()

    def _check_what_sensitivity_needs(self) -> None:
        if np.any(self.noise) or self.noise_Jy_sr is not None:
            raise InputError(f"give either the map's noise or the detectors' {self._level}, not both")
        if self.T_sys_K is not None and self.nu_GHz is None:
            raise InputError("T_sys_K needs the frequency, nu_GHz")
        for name in ("T_sys_K", "fts_band_GHz", "resolution_GHz"):
            if getattr(self, name) is not None and not np.all(self.channel_GHz):
                raise InputError(f"{name} needs the channel's width, channel_GHz")
        for name in ("NEFD_mJy", "field_of_view_arcmin"):
            if getattr(self, name) is not None and not self.fwhm_arcsec.all():
                raise InputError(f"{name} needs a beam, for its solid angle")

    @classmethod
    def regular(cls, band_GHz: tuple[float, float], channel_GHz: float, **rest: Any) -> Self:
        """Channels `channel_GHz` wide. `rest` are other fields, such as `dish_m` and `noise_Jy_sr`.

        `band_GHz` holds the centres of the first channel and of the highest that may follow it.
        """
        low, high = band_GHz
        if not (0 < low <= high and channel_GHz > 0):
            raise InputError(f"{low:g} to {high:g} GHz in channels of {channel_GHz:g} GHz is not a band")
        check_channel_count(count := np.floor((high - low) / channel_GHz + 1e-6) + 1)
        return cls(nu_GHz=low + channel_GHz * np.arange(count), channel_GHz=channel_GHz, **rest)

    @classmethod
    def spectrometer(
        cls,
        band_GHz: tuple[float, float],
        channels: int,
        noise_1GHz: ArrayLike = 0.0,
        beam_arcmin: float = 0.0,
        **rest: Any,
    ) -> Self:
        """So many equal `channels` between the outer edges `band_GHz`, from the lowest frequency.

        `noise_1GHz` is the power in Jy^2/sr were a channel 1 GHz wide: one number, or one a channel.
        `beam_arcmin` is the full width at half maximum in the middle of the band, and narrows as 1 / nu.
        `rest` are other fields, such as `dish_m`, `NEI_Jy_sr`, `detectors` and `hours`.
        """
        low, high = band_GHz
        if not (0 < low < high and channels >= 1):
            raise InputError(
                "channels need a range of frequencies, from low to high, and a count of 1 or more"
            )
        check_channel_count(channels)
        if np.size(noise_1GHz) not in (1, channels):
            raise InputError(f"noise_1GHz is one number, or one for each of the {channels} channels")
        edges, width = np.linspace(low, high, channels + 1), (high - low) / channels
        nu = (edges[:-1] + edges[1:]) / 2
        beams = beam_arcmin * (low + high) / (2 * nu)
        return cls(np.divide(noise_1GHz, width), beams, nu_GHz=nu, channel_GHz=width, **rest)

    @property
    def channels(self) -> int:
        """The number of channels."""
        return int(np.size(self.nu_GHz))

    def channel(self, index: int) -> Self:
        """The instrument of the one channel at this `index`."""
        given = {name: getattr(self, name) for name in _PER_CHANNEL if getattr(self, name) is not None}
        own: Any = {name: float(self._each(values)[index]) for name, values in given.items()}
        return replace(self, **own)

    def over(self, area_deg2: float) -> Self:
        """With the `noise` that its detectors reach on a map of `area_deg2`. A given noise is kept."""
        if not self.sensitivity:
            return self
        width = self.channel_GHz if self.resolution_GHz is None else self.resolution_GHz
        fwhm = self.fwhm_arcsec if self.beam_table is None else 0.0
        noise = self._each(self._map_noise(area_deg2, self.nu_GHz, width, fwhm))
        if self.resolution_GHz is not None:
            noise = noise * np.divide(self.resolution_GHz, self.channel_GHz)
        spent: Any = dict.fromkeys([*self.sensitivity, "resolution_GHz"])
        return replace(self, noise=noise if self.channels > 1 else float(noise[0]), **spent)

    @property
    def fwhm_arcsec(self) -> Array:
        """Each channel's full width at half maximum, which is 0 where there is no beam."""
        if self.beam_table is not None:
            raise InputError("a tabulated beam has no one width")
        if self.dish_m is not None:
            return self._each(diffraction_fwhm(self.nu_GHz, self.dish_m))
        return self._each(np.multiply(self.beam_arcmin, 60) if self.beam_arcsec is None else self.beam_arcsec)

    def transfer(self, ell_max: int) -> Array:
        """B_ell of a single channel, from ell = 0 to `ell_max` or as far as its table goes."""
        if self.beam_table is not None:
            return np.asarray(self.beam_table, dtype=float)[: ell_max + 1]
        return np.exp(ln_beam(self._fwhm_arcmin, np.arange(ell_max + 1.0)))

    @property
    def white_power(self) -> Array:
        """Each channel's noise power in Jy^2/sr, with the beam left in."""
        if self.sensitivity:
            raise InputError(f"the noise from {self._level} depends on the map's area; call over(area_deg2)")
        if self.noise_Jy_sr is None or self.pixel_arcsec is None:
            return self._each(self.noise)
        return self._each(self.noise_Jy_sr) ** 2 * (self.pixel_arcsec * ARCSEC) ** 2

    def noise_power(self, ell: Array) -> Array:
        """A single channel's noise power in Jy^2/sr at the multipoles `ell`, with the beam taken out."""
        if self.beam_table is None:
            exponent = -2 * ln_beam(self._fwhm_arcmin, ell)
            beam = f"a beam of {self._fwhm_arcmin:g} arcmin"
        else:
            table = np.interp(ell, np.arange(len(self.beam_table)), self.beam_table, right=0)
            with np.errstate(divide="ignore"):
                exponent = -np.log(table**2)
            beam = "the tabulated beam"
        if exponent.max() > _MAX_LN_BEAM:
            raise InputError(f"{beam} leaves nothing at ell = {ell.max():g}")
        return self.white_power * np.exp(exponent)

    def rms(self, pixels: int | None = None) -> Array:
        """Each channel's noise in Jy/sr: in a voxel, or in one of so many `pixels` that tile the sphere."""
        if pixels is not None:
            return np.sqrt(self.white_power * pixels / (4 * np.pi))
        if self.noise_Jy_sr is not None:
            return self._each(self.noise_Jy_sr)
        if not np.any(self.white_power):
            return self._each(0.0)
        if self.pixel_arcsec is None:
            raise InputError("the noise in a voxel needs pixel_arcsec")
        return np.sqrt(self.white_power) / (self.pixel_arcsec * ARCSEC)

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            if np.any(values := getattr(self, field.name)):
                first, last = np.ravel(values)[[0, -1]]
                text = (
                    f"{first:g}"
                    if np.size(values) == 1
                    else f"<{np.size(values)} from {first:g} to {last:g}>"
                )
                shown.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def _level(self) -> str:
        return next(name for name in LEVELS if name in self.sensitivity)

    @property
    def _fwhm_arcmin(self) -> float:
        if self.channels > 1:
            raise InputError(f"this takes one channel, and there are {self.channels}; choose with channel()")
        widths = self._each(self.beam_arcmin) if np.any(self.beam_arcmin) else self.fwhm_arcsec / 60
        return float(widths[0])

    def _each(self, values: ArrayLike) -> Array:
        return np.broadcast_to(np.asarray(values, dtype=float), self.channels)
