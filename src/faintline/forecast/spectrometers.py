"""The instruments of a planned survey: the depth of one map, and a spectrometer."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.physics.bands import Band
from faintline.physics.instruments import MAX_CHANNELS, Instrument, check_channel_count
from faintline.physics.sensitivity import LEVELS, PerChannel, Sensitivity
from faintline.physics.units import SR_PER_DEG2
from faintline.theory import Intensity

MAX_FIELDS, MAX_CUBES = 300, 30


@dataclass(frozen=True, repr=False)
class Depth(Instrument):
    """The `Instrument` of one field of a survey, with its `area_deg2` if it covers less than the rest.

    `noise` is white, in Jy^2/sr for an intensity, and `beam_arcmin` is a full width at half maximum.
    """

    area_deg2: float | None = None

    @classmethod
    def of_galaxies(cls, per_deg2: float, area_deg2: float | None = None) -> Self:
        """The shot noise of a sample with `per_deg2` galaxies a square degree, over `area_deg2`."""
        if not per_deg2 > 0:
            raise InputError(f"per_deg2 must be positive, not {per_deg2:g}")
        return cls(SR_PER_DEG2 / per_deg2, area_deg2=area_deg2)


@dataclass(frozen=True)
class Spectrometer(Sensitivity):
    """A band of equal top-hat channels, numbered from the lowest.

    Its noise is `noise_1GHz`, or follows from the keywords of `Sensitivity`. Without a noise, a survey of
    P(k) gives that which a detection would need.

    band_GHz [GHz]: the outer edges of the band.
    channel_GHz [GHz]: the width of the instrument's own channels.
    resolving_power: the frequency over that width, in place of `channel_GHz`.
    channels: the number of channels to use, by default its own. Fewer merge them.
    noise_1GHz [Jy^2/sr]: the white noise power if a channel were 1 GHz wide, which is a voxel's variance
        times its size in sr and in GHz. It is one number, or one for each channel.
    beam_arcmin [arcmin]: the beam's FWHM in the middle of the band. It narrows as 1 / frequency.
    dish_m [m]: the diameter D of the dish, which gives a FWHM of 1.22 wavelengths / D in place of
        `beam_arcmin`.
    calibration: a factor on the model of every channel.
    area_deg2 [deg^2]: its area, by default the survey's. Smaller footprints lie within larger ones.
    line: for P(k), the line whose redshift gives the cubes' frame.
    interlopers: for P(k), other lines, as in `["CO"]`. They are in the cubes' spectra and in every
        covariance.
    cubes: for P(k), the number of equal steps in z that the band is cut into. They are named `NAME_1` and so
        on, from the lowest frequency.
    """

    band_GHz: tuple[float, float]
    channels: int | None = None
    noise_1GHz: PerChannel | None = None
    beam_arcmin: float = 0.0
    calibration: float | str = 1.0
    area_deg2: float | None = None
    _: KW_ONLY
    channel_GHz: float | None = None
    resolving_power: float | None = None
    dish_m: float | None = None
    line: str | None = None
    interlopers: tuple[str, ...] = ()
    cubes: int = 1

    __repr__ = short_repr

    def __post_init__(self) -> None:
        own = [width for width in (self.channel_GHz, self.resolving_power) if width is not None]
        if len(own) > 1 or not all(0 < width < math.inf for width in own):
            raise InputError("give one of channel_GHz and resolving_power, as a positive number")
        if self.channels is None and not own:
            raise InputError("give channels, channel_GHz or resolving_power")
        if self.channels is not None and not (
            isinstance(self.channels, int | np.integer) and 1 <= self.channels <= MAX_CHANNELS
        ):
            raise InputError(f"channels is a whole number from 1 to {MAX_CHANNELS}, not {self.channels}")
        if self.channels and own and self.channels > self._own_count:
            raise InputError(f"the band holds {self._own_count} of its own channels, not {self.channels}")
        if not (isinstance(self.cubes, int | np.integer) and 1 <= self.cubes <= MAX_CUBES):
            raise InputError(f"cubes is a whole number from 1 to {MAX_CUBES}, not {self.cubes}")
        if self.line is None and (self.interlopers or self.cubes > 1):
            raise InputError("cubes and interlopers need the key 'line'")
        if self.line and self.sensitivity and not self.has_noise:
            replace(self, NEI_Jy_sr=1.0)  # which checks the detectors and hours
        _ = self.instrument  # which checks the rest

    @property
    def has_noise(self) -> bool:
        """Whether its noise is given, in either form."""
        return self.noise_1GHz is not None or not self.sensitivity.keys().isdisjoint(LEVELS)

    @property
    def instrument(self) -> Instrument:
        """All its channels, with their beams and noise."""
        count, noise = self.channels or self._own_count, 0.0 if self.noise_1GHz is None else self.noise_1GHz
        # For P(k), detectors and hours alone ask for the NEI that a detection needs.
        quoted = self.sensitivity if self.has_noise or self.line is None else {}
        whole = Instrument.spectrometer(
            self.band_GHz, count, noise, self.beam_arcmin, dish_m=self.dish_m, **quoted
        )
        return replace(whole, resolution_GHz=self.resolution(whole.nu_GHz)) if quoted else whole

    def amid(self, low: float, high: float) -> Instrument:
        """One channel midway between the frequencies `low` and `high`, with the mean noise of those there."""
        whole, nu = self.instrument, (low + high) / 2
        inside = np.abs(whole.nu_GHz - nu) <= max(high - low, whole.channel_GHz) / 2
        width = whole.channel_GHz if self.channels else self.resolution(nu)

        def mean(values: Any, power: int) -> Any:
            return (
                np.mean(np.power(values, float(power))[inside]) ** (1 / power)
                if np.size(values) > 1
                else values
            )

        powers = dict.fromkeys(LEVELS, 2) | {"detectors": -1}
        quoted = {name: mean(value, powers.get(name, 1)) for name, value in whole.sensitivity.items()}
        return Instrument(
            mean(whole.noise, 1) * whole.channel_GHz / width,
            self.beam_arcmin * sum(self.band_GHz) / (2 * nu),
            nu_GHz=nu,
            channel_GHz=width,
            dish_m=self.dish_m,
            resolution_GHz=self.resolution(nu),
            **quoted,
        )

    def level_for(self, noise_1GHz: float, area_deg2: float) -> float:
        """The NEI, in Jy/sr s^0.5, at which its detectors and hours reach `noise_1GHz` on `area_deg2`."""
        channel = replace(self, NEI_Jy_sr=1.0).amid(*self.band_GHz).over(area_deg2)
        return math.sqrt(noise_1GHz / (channel.white_power[0] * channel.channel_GHz))

    def resolution(self, nu_GHz: Any) -> Any:
        """The width of its own channels at `nu_GHz`, in GHz; None if only their number is given."""
        return nu_GHz / self.resolving_power if self.resolving_power else self.channel_GHz

    def fields(self, name: str) -> dict[str, Intensity]:
        """The channels, as the fields `name`_1 and so on. A `Sky` needs them if a template refers to one."""
        instrument = self.instrument
        if self.line:
            raise InputError("'line' is for a survey with k_edges; angular spectra hold every line")
        if instrument.channels > MAX_FIELDS:
            raise InputError(f"angular spectra take up to {MAX_FIELDS} channels; set channels to merge them")
        bands = [Band.top_hat(nu, instrument.channel_GHz) for nu in instrument.nu_GHz.tolist()]
        names = numbered(name, instrument.channels)
        return {part: Intensity(band, self.calibration) for part, band in zip(names, bands, strict=True)}

    def depths(self, name: str) -> dict[str, Depth]:
        """The depth of each of the `fields` of this `name`."""
        if not self.has_noise:
            raise InputError(
                f"give its noise, as noise_1GHz or as one of {', '.join(LEVELS)}; only a survey with k_edges "
                "can find the noise that a detection would need"
            )
        instrument = self.instrument
        channels = map(instrument.channel, range(instrument.channels))
        return {
            part: Depth(**vars(each), area_deg2=self.area_deg2)
            if self.sensitivity or self.dish_m
            else Depth(each.noise, each.beam_arcmin, self.area_deg2)
            for part, each in zip(numbered(name, instrument.channels), channels, strict=True)
        }

    @property
    def _own_count(self) -> int:
        low, high = self.band_GHz
        count = (high - low) / self.resolution((low + high) / 2) if 0 < low < high else 1
        check_channel_count(count)
        return max(1, round(count))


def mapped_area(depth: object, survey_deg2: float) -> float:
    """The area of one field in deg^2: its own, or else the survey's."""
    own = getattr(depth, "area_deg2", None)
    return survey_deg2 if own is None else float(own)


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{number:0{len(str(count))}}" for number in range(1, count + 1)]
