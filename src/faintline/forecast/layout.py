"""The fields of a planned survey: their depths, a spectrometer's channels and a sample's slices."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError, located, suggest
from faintline.physics.bands import Band
from faintline.physics.instruments import MAX_CHANNELS, Instrument, check_channel_count
from faintline.physics.sensitivity import LEVELS, PerChannel, Sensitivity
from faintline.theory import Galaxies, Intensity, RedshiftDistribution, Sky, Template

MAX_FIELDS = 300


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
        return cls(math.radians(1) ** 2 / per_deg2, area_deg2=area_deg2)


@dataclass(frozen=True)
class Spectrometer(Sensitivity):
    """So many equal top-hat `channels` between the outer edges `band_GHz`, numbered from the lowest.

    Its own channels are `channel_GHz` wide, or have the `resolving_power` nu / dnu; fewer `channels` merge
    them. `noise_1GHz` is the white noise in Jy^2/sr were a channel 1 GHz wide. Or give a team's own numbers:
    `NEI_Jy_sr`, `NEFD_mJy` or `T_sys_K`, with `detectors` and `hours`. Each is one number, or one a channel.
    `beam_arcmin` is the full width at half maximum in the middle of the band, and narrows as 1 / nu; or
    `dish_m` gives it. `calibration` is a number or a parameter's name, and `area_deg2` is by default the
    survey's.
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
        _ = self.instrument  # which checks the rest

    @property
    def has_noise(self) -> bool:
        """Whether its noise is given, in either form."""
        return self.noise_1GHz is not None or bool(self.sensitivity)

    @property
    def instrument(self) -> Instrument:
        """All its channels, with their beams and noise."""
        count, noise = self.channels or self._own_count, 0.0 if self.noise_1GHz is None else self.noise_1GHz
        whole = Instrument.spectrometer(
            self.band_GHz, count, noise, self.beam_arcmin, dish_m=self.dish_m, **self.sensitivity
        )
        return replace(whole, resolution_GHz=self.resolution(whole.nu_GHz)) if self.sensitivity else whole

    def resolution(self, nu_GHz: Any) -> Any:
        """The width of its own channels at `nu_GHz`, in GHz; None if only their number is given."""
        return nu_GHz / self.resolving_power if self.resolving_power else self.channel_GHz

    def fields(self, name: str) -> dict[str, Intensity]:
        """The channels, as the fields `name`_1 and so on. A `Sky` needs them if a template refers to one."""
        instrument = self.instrument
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


@dataclass(frozen=True)
class SlicedGalaxies:
    """A sample of `per_deg2` galaxies a square degree, cut in redshift into the fields NAME_1 and so on.

    `slices` is a number of equal steps, or a line's name for one slice in each channel of the spectrometers.
    `area_deg2` is by default the survey's.
    """

    per_deg2: float
    slices: int | str
    area_deg2: float | None = None

    def __post_init__(self) -> None:
        Depth.of_galaxies(self.per_deg2)  # which checks it
        if not (
            isinstance(self.slices, str) or (type(self.slices) is int and 1 <= self.slices <= MAX_FIELDS)
        ):
            raise InputError(f"slices is a line's name, or a whole number from 1 to {MAX_FIELDS}")

    def _edges(self, galaxies: Galaxies, sky: Sky, spectrometers: Iterable[Spectrometer]) -> Array:
        """Redshifts: so many equal steps, or where a line crosses from one channel to the next."""
        if isinstance(self.slices, int):
            return np.linspace(galaxies.nz.z[0], galaxies.nz.z[-1], self.slices + 1)
        if self.slices not in sky.transitions:
            raise InputError(f"slices: unknown line '{self.slices}'; {suggest(self.slices, sky.transitions)}")
        edges = [np.linspace(*each.band_GHz, each.instrument.channels + 1) for each in spectrometers]
        return np.unique(sky.transitions[self.slices][0][0] / np.concatenate([[], *edges]) - 1)


def lay_out(
    sky: Sky, spectrometers: Mapping[str, Spectrometer], fields: Mapping[str, Depth | SlicedGalaxies]
) -> tuple[Sky, dict[str, Depth]]:
    """The sky with every channel and slice as a field, and the depth of all that the survey sees."""
    entries, depths = dict(sky.fields), dict[str, Depth]()
    for name, spectrometer in spectrometers.items():
        with located(f"spectrometers.{name}"):
            channels = spectrometer.fields(name)
            refuse_taken(
                [part for part in channels if not _alike(entries.get(part), channels[part])], entries
            )
            depths |= spectrometer.depths(name)
        entries |= channels
    sky = replace(sky, fields=dict(entries))
    for name, depth in fields.items():
        with located(f"fields.{name}"):
            entry = sky[name]
            if not isinstance(depth, SlicedGalaxies):
                depths[name] = depth
                continue
            if not isinstance(entry, Galaxies):
                raise InputError("'slices' is not for a map")
            if not (slices := redshift_slices(entry.nz, depth._edges(entry, sky, spectrometers.values()))):
                raise InputError(f"slices: no spectrometer sees {depth.slices} from these galaxies")
            refuse_taken(names := numbered(name, len(slices)), entries)
        for part, (nz, share) in zip(names, slices, strict=True):
            entries[part] = replace(entry, nz=RedshiftDistribution.from_table(nz.z, nz.nz))
            depths[part] = Depth.of_galaxies(depth.per_deg2 * share, depth.area_deg2)
        for other, template in entries.items():
            if isinstance(template, Template) and name in template.alpha:
                alpha = {**template.alpha, **dict.fromkeys(names, template.alpha[name])}
                entries[other] = replace(template, alpha=alpha)
    return replace(sky, fields=entries), depths


def mapped_area(depth: object, survey_deg2: float) -> float:
    """The area of one field in deg^2: its own, or else the survey's."""
    own = getattr(depth, "area_deg2", None)
    return survey_deg2 if own is None else float(own)


def band_of(sky: Sky, name: str) -> Band | None:
    """The band of an intensity field, or of a template's reference."""
    entry = sky[name]
    if isinstance(entry, Template):
        return band_of(sky, entry.reference)
    return entry.band if isinstance(entry, Intensity) else None


def refuse_taken(names: Iterable[str], fields: Mapping[str, object]) -> None:
    for name in names:
        if name in fields:
            raise InputError(f"it makes a field '{name}', and there is one already")


def redshift_slices(nz: RedshiftDistribution, edges: ArrayLike) -> list[tuple[RedshiftDistribution, float]]:
    """The parts of `nz` between the rising redshifts `edges`, with their shares. Empty ones are left out."""
    slices = []
    for low, high in pairwise(np.clip(edges, nz.z[0], nz.z[-1])):
        if high - low > 1e-6:
            # An edge on a step of a histogram belongs to the side that is inside.
            inside, ends = (nz.z > low) & (nz.z < high), np.interp([low + 1e-12, high - 1e-12], nz.z, nz.nz)
            z, counts = np.r_[low, nz.z[inside], high], np.r_[ends[0], nz.nz[inside], ends[1]]
            if (share := float(np.trapezoid(counts, z) / np.trapezoid(nz.nz, nz.z))) > 1e-9:
                slices.append((RedshiftDistribution(z, counts), share))
    return slices


def numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{number:0{len(str(count))}}" for number in range(1, count + 1)]


def _alike(entry: object, channel: Intensity) -> bool:
    if not isinstance(entry, Intensity) or entry.calibration != channel.calibration:
        return False
    return np.array_equal(np.asarray(entry.band.frequencies), np.asarray(channel.band.frequencies))
