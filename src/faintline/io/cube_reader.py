"""FITS cubes as observatories write them, read a slab at a time as (frequency, y, x) in Jy/sr."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError, located
from faintline.core.files import replacing
from faintline.io import cube_axes, cube_headers
from faintline.io.cube_copies import copy_with_room
from faintline.io.fits_files import Cards, find_image, open_fits, read_pixels, reading
from faintline.physics.beams import ARCSEC
from faintline.physics.instruments import Instrument, check_channel_count
from faintline.records.cubes import Cube, Geometry

MAX_ELONGATION = 1.2


def read_cube(path: Path | str, **overrides: Any) -> Cube:
    """The whole cube in the FITS file `path`, in Jy/sr.

    `overrides` take the place of what the header says: `hdu`, `unit`, `spectral_unit`, `rest_frequency_GHz`,
    `beam_fwhm_arcsec` or `dish_m`, and `cards`, as for `CubeFile`.
    """
    with open_cube(path, **overrides) as source, reading(Path(path)):
        return Cube(source[:, :], source.geometry, source.synthetic, source.facts)


@contextmanager
def open_cube(path: Path | str, **overrides: Any) -> Iterator["CubeFile"]:
    """A cube that stays on disk. `overrides` are those of `CubeFile`."""
    with open_fits(Path(path)) as hdus:
        with reading(Path(path)):
            source = CubeFile(hdus, **overrides)
        yield source


class CubeFile:
    """`source[:, first:last]` reads a range of y, with frequency ascending and NaN where flagged.

    `hdu` picks the extension, by default the first cube. The other arguments take the place of what the
    header says; `cards` does so for any card that is read, and "" removes one. The sky's and the beam's
    cards are read only when needed. A channel or a spectrum of nothing but zeros counts as flagged, unless
    the cube states that its zeros are data.
    """

    def __init__(
        self,
        hdus: fits.HDUList,
        *,
        hdu: int | str | None = None,
        unit: str | None = None,
        spectral_unit: str | None = None,
        rest_frequency_GHz: float | None = None,
        beam_fwhm_arcsec: ArrayLike | None = None,
        dish_m: float | None = None,
        cards: Mapping[str, Any] | None = None,
    ) -> None:
        self._hdus = hdus
        self._hdu = find_image(hdus, hdu, axes=3)
        stated = dict(cards or {})
        if rest_frequency_GHz is not None:
            if not 0 < rest_frequency_GHz < np.inf:
                raise InputError(f"the rest frequency must be positive, not {rest_frequency_GHz:g} GHz")
            stated |= {"RESTFRQ": 1e9 * rest_frequency_GHz, "RESTFREQ": "", "RESTWAV": ""}
        self._header = cube_headers.amended_header(hdus, self._hdu, stated)
        self.cards = Cards(self._header)
        self.facts = cube_headers.read_facts(self.cards)
        self.synthetic = self.cards.get("SYNTHET") is True
        numbers = cube_axes.find_axes(self.cards)
        self._axes = tuple(len(self._hdu.shape) - number for number in numbers)
        self.shape = tuple(self._hdu.shape[axis] for axis in self._axes)
        check_channel_count(self.shape[0])
        nu, widths = cube_axes.read_channels(self.cards, hdus, numbers[0], spectral_unit)
        self._ascending = slice(None, None, 1 if nu[0] <= nu[-1] else -1)
        self.frequencies, self._widths = nu[self._ascending], widths[self._ascending]
        self._stated_beam = _stated_beam(self.frequencies, beam_fwhm_arcsec, dish_m)
        self.unit = unit or cube_headers.read_unit(self.cards, self._header)
        self._scale = cube_headers.to_jy_per_sr(
            self.unit, self.frequencies, lambda: np.sqrt(self._beams.prod(axis=0)), self._pixel_sr
        )
        # One voxel shows the precision, and any fault in the cards that scale the data.
        first = read_pixels(self._hdu, self.cards, (slice(1),) * len(self._hdu.shape))
        self._dtype = first.dtype.newbyteorder(">")
        self._observed: Flags | None = None

    @cached_property
    def geometry(self) -> Geometry:
        """Where the voxels lie. Its beam is zero if none is known."""
        wcs = cube_axes.read_sky(self.cards)
        shape = (self.shape[1], self.shape[2])
        pixel = cube_headers.square_pixel_arcsec(wcs, shape)
        minor, major = np.sort(self._beams, axis=0)
        if (major > MAX_ELONGATION * minor).any():
            raise InputError(
                f"the beam must be round, but its axes differ by a factor of {(major / minor).max():.2f}; "
                "smooth the cube to a round beam, or state an effective beam_fwhm_arcsec"
            )
        if self._stated_beam is None and minor.min() > max(3600, pixel * max(shape)):
            raise InputError(
                f"the header's beam of {minor.min() / 3600:.3g} degrees is wider than the map; "
                f"{cube_headers.STATE_THE_BEAM}"
            )
        return Geometry(self.frequencies, self._widths, np.sqrt(major * minor), shape, pixel, wcs)

    @property
    def has_lost_beams(self) -> bool:
        """Whether the file lacks a table of beams that it announces, and no beam was stated."""
        return self._stated_beam is None and cube_headers.has_lost_beams(self.cards, self._hdus)

    def keep_only(self, observed: Flags) -> None:
        """From now on, read NaN outside these (y, x) pixels, whatever the file holds there."""
        self._observed = None if observed.all() else observed
        vars(self).pop("_zero_channels", None)

    def __getitem__(self, index: tuple[slice, slice]) -> Any:
        channels, rows = index
        data = self._read(rows)
        if not self.facts.zeros_are_data:
            data[self._zero_channels] = np.nan
            data[:, ~(np.abs(data) > 0).any(axis=0)] = np.nan
        data *= self._scale[:, None, None]
        return data[channels]

    @property
    def to_Jy_sr(self) -> Array:
        """The factor that takes each channel from the file's unit to Jy/sr."""
        return self._scale

    def as_stored(self) -> Any:
        """The whole cube in the order of a slab, but in its own unit, and with no flags beyond its blanks."""
        return self._arranged(read_pixels(self._hdu, self.cards))

    @contextmanager
    def writer(self, path: Path, history: Sequence[str]) -> Iterator[Callable[[slice, Any], None]]:
        """Yield `write(rows, slab in Jy/sr)` for a copy of the file with new data, in its own unit."""
        with replacing(path) as stream:
            start = copy_with_room(self._hdus, self._hdu, self._header, history, self._dtype, stream)

            def write(rows: slice, slab: Any) -> None:
                # A fresh map for each slab keeps the file out of this process's memory.
                stored = np.memmap(stream.name, self._dtype, "r+", start, self._hdu.shape)
                for plane, image, scale in zip(
                    self._arranged(stored[self._index(rows)]), slab, self._scale, strict=True
                ):
                    plane[...] = image / scale

            yield write

    def _index(self, rows: slice) -> tuple[Any, ...]:
        return tuple(rows if axis == self._axes[1] else slice(None) for axis in range(len(self._hdu.shape)))

    def _arranged(self, stored: Any) -> Any:
        moved = np.moveaxis(stored, self._axes, (0, 1, 2))
        return moved[(self._ascending, ..., *[0] * (moved.ndim - 3))]

    def _read(self, rows: slice) -> Any:
        data = np.ascontiguousarray(self._arranged(read_pixels(self._hdu, self.cards, self._index(rows))))
        data[np.isinf(data)] = np.nan
        if self._observed is not None:
            data[:, ~self._observed[rows]] = np.nan
        return data

    @cached_property
    def _zero_channels(self) -> Any:
        zero = np.ones(self.shape[0], bool)
        middle = self.shape[1] // 2
        step = 1 + 4_000_000 // (self.shape[0] * self.shape[2])
        # The middle row usually settles it.
        for rows in (slice(middle, middle + 1), *(slice(y, y + step) for y in range(0, self.shape[1], step))):
            if zero.any():
                zero &= ~(np.abs(self._read(rows)) > 0).any(axis=(1, 2))
        return zero

    def _pixel_sr(self) -> float:
        middle = (self.shape[1] - 1) / 2, (self.shape[2] - 1) / 2
        return cube_headers.pixel_sides(cube_axes.read_sky(self.cards), *middle)[:2].prod() * ARCSEC**2

    @cached_property
    def _beams(self) -> Array:
        """The two axes of each channel's beam in arcsec, which are zero if it is unknown."""
        if self._stated_beam is not None:
            return np.broadcast_to(self._stated_beam, (2, self.shape[0]))
        beams = cube_headers.read_beams(self.cards, self._header, self._hdus, self.shape[0])
        return np.zeros((2, self.shape[0])) if beams is None else beams[:, self._ascending]


def _stated_beam(nu_GHz: Array, fwhm: ArrayLike | None, dish_m: float | None) -> Array | None:
    if fwhm is None and dish_m is None:
        return None
    if fwhm is not None and dish_m is not None:
        raise InputError("give either the beam's width or the dish's diameter")
    with located("the beam's width"):
        return Instrument(nu_GHz=nu_GHz, beam_arcsec=fwhm, dish_m=dish_m).fwhm_arcsec
