"""The volumes of a 3D survey: the cubes into which its bands are cut, and the galaxies that they hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from faintline.core.errors import InputError, located
from faintline.core.ranges import require_ranges
from faintline.forecast.layout import refuse_taken
from faintline.forecast.spectrometers import Spectrometer, mapped_area, numbered
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.sensitivity import PerChannel
from faintline.physics.units import C_KM_S, SR_PER_DEG2
from faintline.theory import Galaxies, LineCube, RedshiftDistribution, Sky

_SAME = 1e-3  # of 1 + z; bands that are this close see one volume
_OVERHANG = 0.02  # of a box's depth, which galaxies need not cover


@dataclass(frozen=True)
class GalaxySample:
    """A field of galaxies as a 3D survey sees it. One with an occupation or its own density needs none here.

    per_deg2 [1/deg^2]: the density of the whole sample, which its n(z) spreads over redshift.
    per_Mpc3 [1/Mpc^3]: in place of that and of the shape of n(z), one density, or one for each cube that
        holds them, from the nearest.
    sigma_z: the rms error of their redshifts.
    """

    per_deg2: float | None = None
    per_Mpc3: PerChannel | None = None
    sigma_z: float = 0.0

    def __post_init__(self) -> None:
        if self.per_deg2 is not None and self.per_Mpc3 is not None:
            raise InputError("give one of per_deg2 and per_Mpc3")
        require_ranges(self, sigma_z=(0, 1))
        if self.per_Mpc3 is not None:
            require_ranges(self, per_Mpc3=(1e-12, 1e3))


@dataclass(frozen=True)
class SubBand:
    """The part of the band of the spectrometer `owner` that is the field `name`, in GHz."""

    name: str
    owner: str
    band_GHz: tuple[float, float]
    channel_GHz: float
    noise_1GHz: float | None  # Jy^2/sr, if it is known


@dataclass(frozen=True)
class Box:
    """A volume of `area_deg2` across `z_range`, whose `cubes` and `galaxies` are taken at `z`."""

    z: float
    z_range: tuple[float, float]
    area_deg2: float
    cosmology: Cosmology
    cubes: tuple[SubBand, ...]
    galaxies: tuple[str, ...] = ()

    @property
    def fields(self) -> list[str]:
        """The names of its cubes, and then of its galaxies."""
        return [*(cube.name for cube in self.cubes), *self.galaxies]

    @property
    def depth(self) -> float:
        """In Mpc."""
        return float(np.ptp(self.cosmology.comoving_distance(self.z_range)))

    @property
    def volume(self) -> float:
        """In Mpc^3."""
        return self._distance**2 * self.area_deg2 * SR_PER_DEG2 * self.depth

    @property
    def k_par_max(self) -> float:
        """The highest wavenumber that all its cubes' channels resolve, in 1/Mpc."""
        return math.pi * min(np.ptp(cube.band_GHz) / cube.channel_GHz for cube in self.cubes) / self.depth

    def power_of_noise(self, cube: SubBand, noise_1GHz: float) -> float:
        """In (Jy/sr)^2 Mpc^3, of one `cube` whose noise is `noise_1GHz` in Jy^2/sr."""
        return noise_1GHz * self._distance**2 * self.depth / float(np.ptp(cube.band_GHz))

    @property
    def _distance(self) -> float:
        return float(self.cosmology.comoving_distance(self.z))


def lay_out_boxes(
    sky: Sky, spectrometers: Mapping[str, Spectrometer], samples: Mapping[str, GalaxySample], area_deg2: float
) -> tuple[Sky, list[Box]]:
    """The sky with every cube as a field and the samples' densities, and the boxes from the nearest."""
    entries, boxes = dict(sky.fields), list[Box]()
    for owner, spectrometer in spectrometers.items():
        with located(f"spectrometers.{owner}"):
            for entry, box in _cubes_of(sky, owner, spectrometer, mapped_area(spectrometer, area_deg2)):
                refuse_taken(box.fields, entries)
                entries[box.fields[0]] = entry
                boxes.append(replace(box, area_deg2=min(box.area_deg2, area_deg2)))
    boxes = _joined(boxes)
    for name, sample in samples.items():
        with located(f"fields.{name}"):
            if not isinstance(galaxies := sky[name], Galaxies):
                raise InputError("a survey with k_edges has only galaxies here; its maps are spectrometers")
            entries[name] = galaxies = _counted(galaxies, sample, boxes)
            if not any(held := [_holds(box, galaxies.nz) for box in boxes]):
                raise InputError("no spectrometer sees its line from these galaxies")
        boxes = [
            replace(box, galaxies=(*box.galaxies, name)) if is_held else box
            for box, is_held in zip(boxes, held, strict=True)
        ]
    return replace(sky, fields=entries), boxes


def _cubes_of(
    sky: Sky, owner: str, spectrometer: Spectrometer, area_deg2: float
) -> list[tuple[LineCube, Box]]:
    """Equal steps in redshift, from the lowest frequency. Each is taken at the middle of its band."""
    if (line := spectrometer.line) is None:
        raise InputError("the key 'line' is missing; it sets the frame of a 3D map")
    rest_GHz = sky.transitions_of(line)[0][0]
    far, near = rest_GHz / np.array(spectrometer.band_GHz) - 1
    if not 0 < near < far <= Z_MAX:
        raise InputError(
            f"{line} is in this band at z = {near:.3g} to {far:.3g}, and not within 0 to {Z_MAX:g}"
        )
    edges = (rest_GHz / (1 + np.linspace(far, near, spectrometer.cubes + 1))).tolist()
    names = numbered(owner, spectrometer.cubes) if spectrometer.cubes > 1 else [owner]
    highest = {name: max(sky.transitions_of(name))[0] for name in spectrometer.interlopers}
    unseen = [
        name for name, nu in highest.items() if nu <= (edges[0] + edges[1]) / 2
    ]  # the model refuses these
    found = []
    for name, (low, high) in zip(names, pairwise(edges), strict=True):
        channel = spectrometer.amid(low, high).over(area_deg2)
        width, z = channel.channel_GHz, 2 * rest_GHz / (low + high) - 1
        if high - low < 2 * width:
            raise InputError("a cube needs two or more channels")
        beam = float(channel.fwhm_arcsec[0]) / 60
        # An interloper that only the lower cubes see is left out of the rest.
        seen = tuple(name for name, nu in highest.items() if name in unseen or nu > (low + high) / 2)
        entry = LineCube(line, z, seen, beam, width, spectrometer.calibration)
        noise = float(channel.white_power[0]) * width if spectrometer.has_noise else None
        cube = SubBand(name, owner, (low, high), width, noise)
        found.append(
            (entry, Box(z, (rest_GHz / high - 1, rest_GHz / low - 1), area_deg2, sky.cosmology, (cube,)))
        )
    return found


def _joined(boxes: Sequence[Box]) -> list[Box]:
    """Cubes of one volume share a box. Others must lie apart, since they are taken as independent."""
    joined: list[Box] = []
    for box in sorted(boxes, key=lambda box: box.z):
        if not joined or box.z_range[0] > joined[-1].z_range[1] - 1e-9:
            joined.append(box)
            continue
        last = joined[-1]
        ends = np.add(1, [last.z_range, box.z_range])
        if not (np.allclose(ends[0], ends[1], rtol=_SAME / 2, atol=0) and box.area_deg2 == last.area_deg2):
            raise InputError(
                f"spectrometers: the cubes {last.fields[0]} and {box.fields[0]} overlap in part; give them "
                "the same redshifts and area, or redshifts that lie apart"
            )
        joined[-1] = replace(last, cubes=last.cubes + box.cubes)
    return joined


def _counted(galaxies: Galaxies, sample: GalaxySample, boxes: Sequence[Box]) -> Galaxies:
    """The galaxies with the sample's density. One in 1/Mpc^3 takes the place of their n(z)."""
    is_given = sample.per_deg2 is not None or sample.per_Mpc3 is not None
    if is_given == bool(galaxies.hod or galaxies.density_per_deg2):
        raise InputError(
            "the field has a density of its own, so give none here"
            if is_given
            else "give per_deg2 or per_Mpc3"
        )
    if sample.per_Mpc3 is None:
        return replace(galaxies, density_per_deg2=sample.per_deg2) if is_given else galaxies
    held = [box for box in boxes if _holds(box, galaxies.nz)]
    if np.size(sample.per_Mpc3) not in (1, len(held)):
        raise InputError(f"per_Mpc3 is one number, or one for each of the {len(held)} volumes that hold them")
    if not held:
        return galaxies
    cosmology, z = held[0].cosmology, np.array([box.z for box in held])
    near, far = np.transpose([box.z_range for box in held])
    per_z = cosmology.comoving_distance(z) ** 2 * C_KM_S / cosmology.hubble(z) * SR_PER_DEG2
    counts = np.multiply(sample.per_Mpc3, per_z * (far - near))
    nz = RedshiftDistribution.histogram(near, far, counts)
    return replace(galaxies, nz=nz, density_per_deg2=float(counts.sum()))


def _holds(box: Box, nz: RedshiftDistribution) -> bool:
    near, far = box.z_range
    present = nz(near + (far - near) * np.linspace(_OVERHANG, 1 - _OVERHANG, 25)) > 0
    if present.any() and not present.all():
        raise InputError(
            f"its n(z) covers only part of the cube {box.fields[0]}, which runs from z = {near:.4g} to "
            f"{far:.4g}; narrow the spectrometer's band"
        )
    return bool(present.all())
