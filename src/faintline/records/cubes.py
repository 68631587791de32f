"""Spectral cubes and their geometry. Axes are (frequency, y, x), in GHz and Jy/sr."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintline.core.arrays import Array, Indices
from faintline.core.display import described, short_repr
from faintline.core.errors import InputError
from faintline.physics.beams import ARCSEC, FWHM_PER_SIGMA
from faintline.physics.instruments import Instrument

if TYPE_CHECKING:
    from astropy.wcs import WCS

COSMOS_DEG = (150.119, 2.206)
CONCERTO_BAND_GHZ = (125.0, 305.0)
CONCERTO_PIXEL_ARCSEC = 5.0
CONCERTO_DISH_M = 12.0
CONCERTO = Instrument.regular(
    CONCERTO_BAND_GHZ, 1.0, pixel_arcsec=CONCERTO_PIXEL_ARCSEC, dish_m=CONCERTO_DISH_M
)
"""The instrument of a mock field unless another is given. It has no noise."""


def cube_pixel_arcsec(instrument: Instrument) -> float:
    """The side of the pixels of an instrument, which must have all that a cube needs."""
    if instrument.nu_GHz is None or instrument.channel_GHz is None or instrument.pixel_arcsec is None:
        raise InputError("a cube's instrument needs nu_GHz, channel_GHz and pixel_arcsec")
    if not 0 < instrument.pixel_arcsec < np.inf:
        raise InputError(f"there is no map with pixels of {instrument.pixel_arcsec:g} arcsec")
    return instrument.pixel_arcsec


def tangent_wcs(centre_deg: tuple[float, float], shape: tuple[int, int], pixel_arcsec: float) -> "WCS":
    """A gnomonic projection about the middle of a (y, x) grid, with north up and east to the left."""
    from astropy.wcs import WCS

    if not -90 <= centre_deg[1] <= 90:
        raise InputError(f"the centre's declination must lie between -90 and 90, not {centre_deg[1]:g}")
    wcs = WCS(naxis=2)
    wcs.wcs.ctype = ["RA---TAN", "DEC--TAN"]
    wcs.wcs.cunit = ["deg", "deg"]
    wcs.wcs.crval = [centre_deg[0] % 360, centre_deg[1]]
    wcs.wcs.crpix = [(shape[1] + 1) / 2, (shape[0] + 1) / 2]
    wcs.wcs.cdelt = [-pixel_arcsec / 3600, pixel_arcsec / 3600]
    wcs.wcs.radesys = "ICRS"
    wcs.wcs.set()
    return wcs


@dataclass(frozen=True, eq=False)
class Geometry:
    """Where a cube's voxels lie, and the beam that it was seen with.

    `frequencies` are the channels' centres in GHz, and ascend. `channel_widths` (GHz) and `beam_fwhm_arcsec`
    have one entry a channel; a beam of zero is no beam. `shape` is (y, x), and `wcs` is the two-axis
    equatorial WCS of a grid of square pixels, `pixel_arcsec` on a side.
    """

    frequencies: Array
    channel_widths: Array
    beam_fwhm_arcsec: Array
    shape: tuple[int, int]
    pixel_arcsec: float
    wcs: "WCS"

    def __post_init__(self) -> None:
        nu = np.array(self.frequencies, dtype=float, ndmin=1)
        if nu.ndim != 1 or not nu.size or not (np.isfinite(nu).all() and (np.diff(nu, prepend=0) > 0).all()):
            raise InputError("a cube's frequencies must be positive and ascend")
        for name in ("frequencies", "channel_widths", "beam_fwhm_arcsec"):
            values = np.asarray(getattr(self, name), dtype=float)
            if values.size not in (1, nu.size) or not (np.isfinite(values) & (values >= 0)).all():
                raise InputError(f"{name} must be one finite value, not negative, or one for each channel")
            object.__setattr__(self, name, np.broadcast_to(values.flatten(), nu.shape))
        if not ((self.channel_widths > 0) & (self.channel_widths < 2 * nu)).all():
            raise InputError("every channel must have a positive width, and lie above 0 GHz")
        if len(self.shape) != 2 or min(self.shape) < 1 or not 0 < self.pixel_arcsec < np.inf:
            raise InputError(f"there is no map of {self.shape} pixels of {self.pixel_arcsec:g} arcsec")
        object.__setattr__(self, "shape", (int(self.shape[0]), int(self.shape[1])))

    def __repr__(self) -> str:
        band = tuple(self.frequencies[[0, -1]])
        return described(self, cube_shape=self.cube_shape, band_GHz=band, pixel_arcsec=self.pixel_arcsec)

    @classmethod
    def of_instrument(
        cls, instrument: Instrument, shape: tuple[int, int], centre_deg: tuple[float, float] = COSMOS_DEG
    ) -> "Geometry":
        """The channels and beams of `instrument`, on `shape` (y, x) of its pixels about `centre_deg`."""
        pixel = cube_pixel_arcsec(instrument)
        wcs = tangent_wcs(centre_deg, shape, pixel)
        return cls(instrument.nu_GHz, instrument.channel_GHz, instrument.fwhm_arcsec, shape, pixel, wcs)

    @classmethod
    def regular(
        cls,
        shape: tuple[int, int] = (1009, 1009),
        *,
        pixel_arcsec: float = CONCERTO_PIXEL_ARCSEC,
        band_GHz: tuple[float, float] = CONCERTO_BAND_GHZ,
        channel_GHz: float = CONCERTO.channel_GHz,
        dish_m: float | None = CONCERTO_DISH_M,
        centre_deg: tuple[float, float] = COSMOS_DEG,
    ) -> "Geometry":
        """Even channels and a diffraction-limited beam; by default, CONCERTO's field.

        There are `shape` (y, x) pixels of `pixel_arcsec` about `centre_deg`, which is (ra, dec). `band_GHz`
        holds the centres of the first channel and of the highest that may follow it, in steps of
        `channel_GHz`. `dish_m` is the dish's diameter, or None for no beam.
        """
        instrument = Instrument.regular(band_GHz, channel_GHz, pixel_arcsec=pixel_arcsec, dish_m=dish_m)
        return cls.of_instrument(instrument, shape, centre_deg)

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        """(frequency, y, x)."""
        return (self.frequencies.size, *self.shape)

    @property
    def has_beam(self) -> bool:
        """Whether any channel has a beam."""
        return bool(self.beam_fwhm_arcsec.any())

    @property
    def beam_sigma_arcsec(self) -> Array:
        """The Gaussian sigma of each channel's beam."""
        return self.beam_fwhm_arcsec / FWHM_PER_SIGMA

    @property
    def pixel_sr(self) -> float:
        """The solid angle of one pixel."""
        return (self.pixel_arcsec * ARCSEC) ** 2

    @property
    def area_sr(self) -> float:
        """The solid angle of the whole field."""
        return self.shape[0] * self.shape[1] * self.pixel_sr

    @property
    def area_deg2(self) -> float:
        """The field's area in square degrees."""
        return self.shape[0] * self.shape[1] * (self.pixel_arcsec / 3600) ** 2

    @property
    def channel_edges(self) -> tuple[Array, Array]:
        """The channels' lower and upper edges in GHz. A channel includes its lower edge."""
        return self.frequencies - self.channel_widths / 2, self.frequencies + self.channel_widths / 2

    def channel_of(self, nu_GHz: ArrayLike) -> Indices:
        """The channel that holds each of the frequencies `nu_GHz`, or -1."""
        low, high = self.channel_edges
        channel = np.searchsorted(low, nu_GHz, side="right") - 1
        return np.where(np.less(nu_GHz, high[channel]), channel, -1)

    def channel(self, nu_GHz: float) -> int:
        """The channel that holds the one frequency `nu_GHz`, which must be in the cube."""
        if (channel := int(self.channel_of(nu_GHz))) < 0:
            low, high = self.frequencies[[0, -1]]
            raise InputError(f"no channel holds {nu_GHz:g} GHz; they run from {low:g} to {high:g} GHz")
        return channel

    def select(self, channels: ArrayLike | slice) -> "Geometry":
        """The same field with only the `channels` of these indices, in ascending order."""
        index: Any = channels if isinstance(channels, slice) else np.atleast_1d(channels)
        return replace(
            self,
            frequencies=self.frequencies[index],
            channel_widths=self.channel_widths[index],
            beam_fwhm_arcsec=self.beam_fwhm_arcsec[index],
        )

    def pixel_coordinates(self, ra: ArrayLike, dec: ArrayLike) -> tuple[Array, Array]:
        """(y, x) of `ra` and `dec` in degrees: whole at pixels' centres, NaN where the projection fails."""
        # WCSLIB writes to the object that it works with, so each thread needs its own.
        x, y = self.wcs.deepcopy().wcs_world2pix(*((dec, ra) if self.wcs.wcs.lng else (ra, dec)), 0)
        return y, x

    def sky_coordinates(self, y: ArrayLike, x: ArrayLike) -> tuple[Array, Array]:
        """(ra, dec) in degrees of `y` and `x` in pixels; the inverse of `pixel_coordinates`."""
        world = self.wcs.deepcopy().wcs_pix2world(x, y, 0)
        return world[self.wcs.wcs.lng], world[self.wcs.wcs.lat]

    def has_pixels_of(self, other: "Geometry") -> bool:
        """Whether `other`, a grid of the same shape, lies on the same sky, to a tenth of a pixel."""
        corners = np.array([[0, 0, self.shape[0] - 1], [0, self.shape[1] - 1, 0]])
        placed = self.pixel_coordinates(*other.sky_coordinates(*corners))
        return self.wcs.wcs.lngtyp == other.wcs.wcs.lngtyp and np.allclose(placed, corners, rtol=0, atol=0.1)

    def has_channels_at(self, nu_GHz: Array) -> bool:
        """Whether `nu_GHz`, one for each channel, are its own frequencies, to a tenth of a channel."""
        return np.allclose(nu_GHz, self.frequencies, rtol=0, atol=0.1 * self.channel_widths.min())

    def pixel_of(self, ra: ArrayLike, dec: ArrayLike) -> Indices:
        """The index in a flattened map of the pixel that holds each `ra` and `dec` (degrees), or -1."""
        y, x = (np.floor(coordinate + 0.5) for coordinate in self.pixel_coordinates(ra, dec))
        inside = (y >= 0) & (y < self.shape[0]) & (x >= 0) & (x < self.shape[1])
        return np.where(inside, y * self.shape[1] + x, -1).astype(np.intp)


@dataclass(frozen=True)
class Facts:
    """What a cube may state of itself. An observed one seldom can, and nothing unstated is assumed.

    periodic: the beam wraps round the maps' edges, so masks must too.
    no_beam: the maps are not smoothed, as opposed to having a beam that is unknown.
    white_noise: any noise is independent from pixel to pixel.
    zeros_are_data: a channel or a spectrum of zeros is dark sky, not a flag.
    """

    periodic: bool = False
    no_beam: bool = False
    white_noise: bool = False
    zeros_are_data: bool = False

    @classmethod
    def of_mock_sky(cls, has_beam: bool) -> "Facts":
        """Those of the cubes that `MockSky` makes. `has_beam` says whether they are smoothed."""
        return cls(periodic=True, no_beam=not has_beam, white_noise=True, zeros_are_data=True)


@dataclass(frozen=True, eq=False)
class Cube:
    """Intensities in Jy/sr on a geometry. NaN marks a flagged voxel.

    `data` has the shape (frequency, y, x) of `geometry`. `synthetic` only labels the results, and `facts`
    are what the cube states of itself, if anything.
    """

    data: NDArray[np.floating[Any]]
    geometry: Geometry
    synthetic: bool = False
    facts: Facts | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if self.data.shape != self.geometry.cube_shape:
            raise InputError(f"the data have shape {self.data.shape}, not {self.geometry.cube_shape}")

    def at(self, nu_GHz: float) -> NDArray[np.floating[Any]]:
        """The map, in Jy/sr, of the channel that holds the frequency `nu_GHz`."""
        return self.data[self.geometry.channel(nu_GHz)]

    def flagged(self) -> NDArray[np.floating[Any]]:
        """A copy of the data with NaN for every flag that a FITS cube can have.

        Those are infinities, a masked array's masked entries and, unless its zeros are data, the channels and
        spectra that are zero throughout.
        """
        data = np.ma.filled(self.data.astype(np.result_type(self.data, np.float32)), np.nan)
        data[np.isinf(data)] = np.nan
        if not (self.facts and self.facts.zeros_are_data):
            lit = np.abs(data) > 0
            data[~lit.any(axis=(1, 2))] = np.nan
            data[:, ~lit.any(axis=0)] = np.nan
        return data
