"""The fields of a planned survey: its spectrometers' channels and its samples' slices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError, located, suggest
from faintline.forecast.spectrometers import MAX_FIELDS, Depth, Spectrometer, numbered
from faintline.physics.bands import Band
from faintline.physics.instruments import Instrument
from faintline.physics.units import SR_PER_DEG2
from faintline.theory import Galaxies, Intensity, RedshiftDistribution, Sky, Template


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
            table = RedshiftDistribution.from_table(nz.z, nz.nz)
            entries[part] = replace(entry, nz=table, density_per_deg2=None, sample=entry.sample or name)
            depths[part] = Depth.of_galaxies(depth.per_deg2 * share, depth.area_deg2)
        for other, template in entries.items():
            if isinstance(template, Template) and name in template.alpha:
                alpha = {**template.alpha, **dict.fromkeys(names, template.alpha[name])}
                entries[other] = replace(template, alpha=alpha)
    return with_densities(replace(sky, fields=entries), depths), depths


def with_densities(sky: Sky, depths: Mapping[str, Instrument]) -> Sky:
    """The sky in which galaxies have the densities that their noise implies, as their own light needs."""
    counted = {}
    for name, depth in depths.items():
        if isinstance(entry := sky[name], Galaxies) and depth.white_power[0] > 0:
            density = float(SR_PER_DEG2 / depth.white_power[0])
            if entry.density_per_deg2 is None:
                counted[name] = replace(entry, density_per_deg2=density)
            elif not np.isclose(entry.density_per_deg2, density, rtol=1e-3, atol=0):
                raise InputError(
                    f"fields.{name}: per_deg2 is {density:g}, but the field's own density_per_deg2 is "
                    f"{entry.density_per_deg2:g}"
                )
    return replace(sky, fields={**sky.fields, **counted}) if counted else sky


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


def _alike(entry: object, channel: Intensity) -> bool:
    if not isinstance(entry, Intensity) or entry.calibration != channel.calibration:
        return False
    return np.array_equal(np.asarray(entry.band.frequencies), np.asarray(channel.band.frequencies))
