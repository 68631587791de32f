"""FITS cubes as observatories write them, read a slab at a time as (frequency, y, x) in Jy/sr."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import ArrayLike

from faintline.core.cubes import ARCSEC, Cube, Geometry, diffraction_fwhm
from faintline.core.errors import InputError, located
from faintline.core.files import replacing
from faintline.io import cube_headers
from faintline.io.cube_writer import FITS_BLOCK, FORMAT_VERSION
from faintline.io.fits_files import Cards, open_fits, read_pixels

MAX_ELONGATION = 1.2
_CHUNK = 2**24  # bytes
_STALE_CARDS = ("BSCALE", "BZERO", "BLANK", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM")


def read_cube(path: Path | str, **overrides: Any) -> Cube:
    """A whole cube. `overrides` are those of `CubeFile`."""
    with open_cube(path, **overrides) as source, located(path):
        return Cube(source[:, :], source.geometry, source.synthetic)


@contextmanager
def open_cube(path: Path | str, **overrides: Any) -> Iterator["CubeFile"]:
    """A cube that stays on disk. `overrides` are those of `CubeFile`."""
    with open_fits(Path(path)) as hdus:
        with located(path):
            source = CubeFile(hdus, **overrides)
        yield source


class CubeFile:
    """`source[:, first:last]` reads a range of y, with frequency ascending and NaN where flagged.

    `hdu` picks the extension, by default the first cube. The other arguments take the place of what the
    header says. In a measured cube, a channel or a spectrum of nothing but zeros counts as flagged.
    """

    def __init__(
        self,
        hdus: fits.HDUList,
        *,
        hdu: int | str | None = None,
        unit: str | None = None,
        spectral_unit: str | None = None,
        beam_fwhm_arcsec: ArrayLike | None = None,
        dish_m: float | None = None,
    ) -> None:
        self._hdus, self._hdu = hdus, _find_cube(hdus, hdu)
        self._header = self._hdu.header.copy()  # before astropy drops the scaling cards
        header = self._header.copy()
        if self._hdu is not hdus[0]:
            shared = ("BUNIT", "BMAJ", "BMIN", "RESTFRQ", "RESTFREQ", "SYNTHET")
            header.update(
                {key: hdus[0].header[key] for key in shared if key in hdus[0].header and key not in header}
            )
        if str(header.get("FLFORMAT", 1)) not in map(str, range(1, FORMAT_VERSION + 1)):
            raise InputError(f"the cube has format {header['FLFORMAT']}; upgrade faintline to read it")
        self.synthetic = header.get("SYNTHET") is True
        self._wcs = cube_headers.read_wcs(header, hdus, spectral_unit)
        self._axes = _cube_axes(self._wcs, self._hdu.shape)
        self.shape = tuple(self._hdu.shape[axis] for axis in self._axes)
        nu, widths = cube_headers.read_channels(self._wcs, self.shape[0])
        self._ascending = slice(None, None, 1 if nu[0] <= nu[-1] else -1)
        self.frequencies, self._widths = nu[self._ascending], widths[self._ascending]
        self._beams = self._choose_beams(header, beam_fwhm_arcsec, dish_m)
        self.unit = str(unit or header.get("BUNIT") or "")
        fwhm = None if self._beams is None else np.sqrt(self._beams.prod(axis=0))
        self._scale = cube_headers.to_jy_per_sr(
            self.unit, self.frequencies, fwhm, lambda: self._pixel_sides[:2].prod() * ARCSEC**2
        )
        self._dtype = np.dtype(">f8" if header["BITPIX"] in (-64, 32, 64) else ">f4")

    @cached_property
    def geometry(self) -> Geometry:
        """Where the voxels lie. Its beam is zero if none is known."""
        across, down, rising, falling = self._pixel_sides
        if max(abs(across / down - 1), abs(rising / falling - 1)) > 0.01:
            raise InputError(
                f"the pixels are not square ({across:.4g} x {down:.4g} arcsec, or skewed); regrid the cube"
            )
        major, minor = np.zeros((2, 1)) if self._beams is None else np.sort(self._beams, axis=0)[::-1]
        if (major > MAX_ELONGATION * minor).any():
            raise InputError(
                f"the beam must be round, but its axes differ by a factor of {(major / minor).max():.2f}; "
                "smooth the cube to a round beam, or state an effective beam_fwhm_arcsec"
            )
        pixel = float(f"{np.sqrt(across * down):.7g}")
        shape = (self.shape[1], self.shape[2])
        return Geometry(
            self.frequencies, self._widths, np.sqrt(major * minor), shape, pixel, self._wcs.celestial
        )

    def __getitem__(self, index: tuple[slice, slice]) -> Any:
        channels, rows = index
        data = self._read(rows)
        data[~np.isfinite(data)] = np.nan
        if not self.synthetic:
            data[self._zero_channels] = np.nan
            data[:, ~(np.abs(data) > 0).any(axis=0)] = np.nan
        data *= self._scale[:, None, None]
        return data[channels]

    @contextmanager
    def writer(self, path: Path, history: Sequence[str]) -> Iterator[Callable[[slice, Any], None]]:
        """Yield `write(rows, slab in Jy/sr)` for a copy of the file with new data, in its own unit."""
        header = self._header.copy()
        for card in _STALE_CARDS:
            header.remove(card, ignore_missing=True, remove_all=True)
        header["BITPIX"] = -8 * self._dtype.itemsize
        for line in history:
            header.add_history(line.encode("ascii", "backslashreplace").decode())
        size, start = int(np.prod(self.shape)) * self._dtype.itemsize, 0
        with replacing(path) as stream:
            for hdu in self._hdus:
                if hdu is self._hdu:
                    with warnings.catch_warnings(
                        action="ignore"
                    ):  # of cards that were irregular as they came
                        stream.write(header.tostring().encode("ascii"))
                    start = stream.tell()
                    # Zeros claim the space now: on a full disk, writing to a mapped hole kills the process.
                    for done in range(0, size, _CHUNK):
                        stream.write(bytes(min(_CHUNK, size - done)))
                    stream.write(bytes(-size % FITS_BLOCK))
                else:
                    _copy(hdu, stream)
            stream.flush()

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
        stored = read_pixels(self._hdu, Cards(self._header), self._index(rows))
        return np.array(self._arranged(stored), self._dtype.newbyteorder("="), order="C")

    @cached_property
    def _zero_channels(self) -> Any:
        zero, middle = np.ones(self.shape[0], bool), self.shape[1] // 2
        step = 1 + 4_000_000 // (self.shape[0] * self.shape[2])
        # The middle row usually settles it.
        for rows in (slice(middle, middle + 1), *(slice(y, y + step) for y in range(0, self.shape[1], step))):
            if zero.any():
                zero &= ~(np.abs(self._read(rows)) > 0).any(axis=(1, 2))
        return zero

    @cached_property
    def _pixel_sides(self) -> Any:
        return cube_headers.pixel_sides(self._wcs.celestial, (self.shape[1], self.shape[2]))

    def _choose_beams(self, header: fits.Header, fwhm: ArrayLike | None, dish_m: float | None) -> Any:
        count = self.shape[0]
        if dish_m is not None:
            if fwhm is not None or not 0 < dish_m < np.inf:
                raise InputError(
                    "give either the beam's width or the dish's diameter, which must be positive"
                )
            fwhm = diffraction_fwhm(self.frequencies, dish_m)
        if fwhm is None:
            beams = cube_headers.read_beams(header, self._hdus, count)
            return None if beams is None else beams[:, self._ascending]
        if np.size(fwhm) not in (1, count) or not np.all(np.isfinite(fwhm) & np.greater_equal(fwhm, 0)):
            raise InputError(
                f"the beam's width is one number, or one for each of the {count} channels, in arcsec"
            )
        return np.broadcast_to(np.asarray(fwhm, dtype=float), (2, count))


def _find_cube(hdus: fits.HDUList, wanted: int | str | None) -> Any:
    try:
        candidates = list(hdus) if wanted is None else [hdus[wanted]]
    except (KeyError, IndexError):
        raise InputError(f"there is no extension {wanted!r} among {[hdu.name for hdu in hdus]}") from None
    for hdu in candidates:
        if hdu.is_image and len(hdu.shape) >= 3 and min(hdu.shape) > 0:
            return hdu
    held = ", ".join(f"{hdu.name} {hdu.shape[::-1] if hdu.is_image else '(table)'}" for hdu in candidates)
    raise InputError(f"there is no image of three or more axes, only {held}")


def _cube_axes(wcs: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Which of the stored array's axes are frequency, y and x. Any others must have length one."""
    last = len(shape) - 1
    spectral = last - wcs.wcs.spec
    sky = (
        (wcs.wcs.lng, wcs.wcs.lat)
        if wcs.has_celestial
        else [i for i in range(last + 1) if i != wcs.wcs.spec][:2]
    )
    axes = (spectral, *sorted(last - axis for axis in sky))
    if min(axes) < 0 or wcs.wcs.spec < 0:
        raise InputError("the header describes axes that the data do not have")
    for axis, length in enumerate(shape):
        if axis not in axes and length > 1:
            kind = wcs.wcs.ctype[last - axis] or "unnamed"
            raise InputError(f"axis {last - axis + 1} ({kind}) has {length} planes; save the intensity alone")
    return axes


def _copy(hdu: Any, stream: Any) -> None:
    """Another extension, byte for byte."""
    place = hdu.fileinfo()
    end = place["datLoc"] + place["datSpan"]
    for start in range(place["hdrLoc"], end, _CHUNK):
        place["file"].seek(start)
        stream.write(place["file"].read(min(_CHUNK, end - start)))
