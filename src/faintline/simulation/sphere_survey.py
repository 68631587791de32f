"""What a mock survey of the whole sky observes, and where. None of this depends on the seed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from faintline.core.arrays import Array, Flags
from faintline.core.work import stream
from faintline.physics.bands import Band
from faintline.physics.sed_modes import band_mode, greybody_mode
from faintline.records import healpix
from faintline.records.healpix import SkyMap

_PIVOT_GHZ, _PIVOT_ELL = 545.0, 200.0
_FOOTPRINT_CENTRE = (185.0, 30.0)  # right ascension and declination, near that of BOSS's northern cap
_CLOUD_ELL = 30
_CLOUD_SCATTER = 0.4  # of the logarithm of the dust's brightness


@dataclass(frozen=True)
class MilkyWay:
    """Galactic dust. `power` is C_ell at 545 GHz and ell = 200, in Jy^2/sr, over the unmasked sky.

    Its temperature varies by `T_scatter` (K), so no band traces another exactly. Unless it is `isotropic`,
    it is brighter towards the plane and in clouds.
    """

    power: float = 1e6
    slope: float = -2.4
    T: float = 19.0
    beta: float = 1.5
    T_scatter: float = 1.0
    isotropic: bool = False

    def spectrum(self, ell: Array) -> Array:
        return self.power * (np.hypot(ell, 10) / _PIVOT_ELL) ** self.slope

    def brightness(self, band: Band) -> Array:
        """The band's share of the pattern of column density, and of that of temperature."""
        column, warmth = (
            band_mode(band, 0.0, self.T, self.beta, mode) for mode in ("amplitude", "temperature")
        )
        return np.array([column, warmth * self.T_scatter / self.T]) / greybody_mode(
            _PIVOT_GHZ, self.T, self.beta
        )

    def envelope(self, mask: Array) -> Array:
        """What multiplies the dust, with a mean square of 1 under the mask."""
        nside, ell = healpix.nside_of(mask), np.arange(_CLOUD_ELL + 1.0)
        power = np.where(ell > 1, np.hypot(ell, 4) ** -2.4, 0.0)
        roots = _CLOUD_SCATTER * np.sqrt(4 * np.pi * power / (power @ (2 * ell + 1)))[:, None, None]
        clouds = healpix.synthesise(healpix.gaussian_harmonics(roots, stream(0, "clouds", 0))[0], nside)
        envelope = np.exp(clouds) / np.hypot(healpix.centres(nside)[2], 0.1)
        return envelope / np.sqrt(np.average(envelope**2, weights=mask))


@dataclass(frozen=True)
class MockMap:
    """A band, with its Gaussian beam and its white noise in Jy^2/sr.

    With a `correlation` it is a template: the band's dust column, traced that well, and no CMB.
    """

    band: Band
    beam_fwhm_arcmin: float = 0.0
    noise: float = 0.0
    correlation: float | None = None


@dataclass(frozen=True, eq=False)
class MockTracer:
    """About `objects` galaxies in a round footprint, with the redshift distribution (`z`, `nz`)."""

    objects: int
    area_deg2: float
    z: Array
    nz: Array

    def covers(self, vectors: Array, margin: float = 0.0) -> Flags:
        """Whether equatorial directions lie in the footprint, or within `margin` radians of it."""
        radius = np.arccos(max(1 - self.area_deg2 * np.radians(1) ** 2 / (2 * np.pi), -1))
        centre = healpix.unit_vectors(*np.array(_FOOTPRINT_CENTRE))
        return centre @ vectors >= np.cos(min(radius + margin, np.pi))

    def completeness(self, nside: int) -> SkyMap:
        """In the equatorial frame, with stripes of declination between 0.9 and 1."""
        vectors = healpix.centres(nside)
        values = self.covers(vectors) * (0.95 + 0.05 * np.cos(36 * np.arcsin(vectors[2])))
        return SkyMap(values.astype(np.float32), "equatorial", synthetic=True)

    def redshifts(self, count: int, rng: np.random.Generator) -> Array:
        z = np.linspace(self.z[0], self.z[-1], 2001)
        below = np.cumsum(np.maximum(np.interp((z[1:] + z[:-1]) / 2, self.z, self.nz), 0))
        return np.interp(rng.random(count), np.append(0, below) / below[-1], z)


@dataclass(frozen=True)
class Survey:
    """Maps in the Galactic frame, less a strip along the plane and round holes, and galaxy catalogues."""

    nside: int
    maps: Mapping[str, MockMap]
    tracers: Mapping[str, MockTracer] = field(default_factory=dict)
    milky_way: MilkyWay = MilkyWay()
    galactic_cut_deg: float = 25.0
    point_sources: int = 1000
    hole_arcmin: float = 10.0

    @property
    def names(self) -> list[str]:
        return [*self.maps, *self.tracers]

    def galactic_mask(self) -> Array:
        return 1.0 * (np.abs(healpix.centres(self.nside)[2]) >= np.sin(np.radians(self.galactic_cut_deg)))

    def source_mask(self) -> Array:
        mask = np.ones(12 * self.nside**2)
        for vector in stream(0, "point sources", 0).standard_normal((self.point_sources, 3)):
            mask[healpix.disc(self.nside, vector, np.radians(self.hole_arcmin / 60))] = 0
        return mask
