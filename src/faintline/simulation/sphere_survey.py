"""What a mock survey of the whole sky observes, and where. None of this depends on the seed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.core.errors import InputError, located
from faintline.core.memory import require_memory
from faintline.core.work import stream
from faintline.physics.instruments import Instrument
from faintline.physics.milky_way import MilkyWay
from faintline.physics.units import SKY_DEG2, SR_PER_DEG2
from faintline.records import healpix
from faintline.records.healpix import SkyMap

_FOOTPRINT_CENTRE = (185.0, 30.0)  # right ascension and declination, near that of BOSS's northern cap
_FEWEST_OBJECTS = 100


@dataclass(frozen=True)
class MockCatalogue:
    """A mock catalogue in a round footprint, where BOSS's northern one is.

    objects: the expected number of objects.
    area_deg2 [deg^2]: the area of the footprint.
    """

    objects: int
    area_deg2: float

    def __post_init__(self) -> None:
        if not (self.objects >= _FEWEST_OBJECTS and 0 < self.area_deg2 <= round(SKY_DEG2)):
            raise InputError(
                f"a catalogue has {_FEWEST_OBJECTS} objects or more, and an area_deg2 above 0 and up to "
                f"the whole sky's {SKY_DEG2:.0f}"
            )

    def covers(self, vectors: Array, margin: float = 0.0) -> Flags:
        """Whether the equatorial directions `vectors` lie in the footprint, or within `margin` radians."""
        radius = np.arccos(max(1 - self.area_deg2 * SR_PER_DEG2 / (2 * np.pi), -1))
        centre = healpix.unit_vectors(*np.array(_FOOTPRINT_CENTRE))
        return centre @ vectors >= np.cos(min(radius + margin, np.pi))

    def completeness(self, nside: int) -> SkyMap:
        """An equatorial map at `nside`, with stripes of declination between 0.9 and 1."""
        vectors = healpix.centres(nside)
        values = self.covers(vectors) * (0.95 + 0.05 * np.cos(36 * np.arcsin(vectors[2])))
        return SkyMap(values.astype(np.float32), "equatorial", synthetic=True)


@dataclass(frozen=True)
class SphereSurvey:
    """The `maps` and `catalogues` of a mock of the whole sky, named as the fields of its `Sky`.

    Maps are in the Galactic frame. They hold the dust of `milky_way`, whose `templates` must name every
    template.

    nside: the HEALPix resolution of the maps.
    cmb: whether they hold the CMB.
    galactic_cut_deg [deg]: how far the mask reaches on each side of the Galactic plane.
    point_sources: the number of holes in the mask.
    hole_arcmin [arcmin]: the radius of each hole.
    """

    nside: int
    maps: Mapping[str, Instrument]
    catalogues: Mapping[str, MockCatalogue] = field(default_factory=dict)
    milky_way: MilkyWay = field(default_factory=MilkyWay)
    cmb: bool = True
    galactic_cut_deg: float = 25.0
    point_sources: int = 1000
    hole_arcmin: float = 10.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        healpix.check_nside(self.nside)
        if not self.maps:
            raise InputError("maps: there must be at least one")
        for name, instrument in self.maps.items():
            with located(f"maps.{name}"):
                if instrument.transfer(3 * self.nside - 1).size < 3 * self.nside:
                    raise InputError(f"the beam's table must reach ell = {3 * self.nside - 1}")
        ranges = {
            "galactic_cut_deg": (self.galactic_cut_deg, 0, 80),
            "point_sources": (self.point_sources, 0, 100_000),
            "hole_arcmin": (self.hole_arcmin, 0, 300),
            "milky_way.slope": (self.milky_way.slope, -4, 0),
            "milky_way.T": (self.milky_way.T_d, 5, 100),
            "milky_way.beta": (self.milky_way.beta, 0, 4),
        }
        for name, (value, low, high) in ranges.items():
            if not low <= value <= high:
                raise InputError(f"{name} must lie between {low} and {high:,}, not {value:g}")
        if not self.hole_arcmin:
            raise InputError("hole_arcmin must be above 0; for no holes, set point_sources = 0")
        objects = sum(each.objects for each in self.catalogues.values())
        densest = max((each.objects / each.area_deg2 for each in self.catalogues.values()), default=0)
        needed = self.nside**2 * (250 * len(self.names) + 600) + 32 * objects + 130 * densest * SKY_DEG2
        require_memory(needed, "this survey", "lower nside, or the number of objects")

    @property
    def names(self) -> list[str]:
        """The maps, then the catalogues."""
        return [*self.maps, *self.catalogues]

    def galactic_mask(self) -> Array:
        """0 in the strip along the plane, and 1 elsewhere."""
        return 1.0 * (np.abs(healpix.centres(self.nside)[2]) >= np.sin(np.radians(self.galactic_cut_deg)))

    def source_mask(self) -> Array:
        """0 in the holes, and 1 elsewhere."""
        mask = np.ones(12 * self.nside**2)
        for vector in stream(0, "point sources", 0).standard_normal((self.point_sources, 3)):
            mask[healpix.disc(self.nside, vector, np.radians(self.hole_arcmin / 60))] = 0
        return mask
