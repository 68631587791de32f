"""Writing cubes to FITS a channel at a time, so that no cube need be in memory."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from faintline._version import __version__
from faintline.core.errors import InputError
from faintline.core.files import replacing
from faintline.records.cubes import Cube, Facts, Geometry

FORMAT_VERSION = 2
FITS_BLOCK = 2880  # bytes
FACT_CARDS = {
    "periodic": ("FLPERIOD", "the beam wraps round the edges of the maps"),
    "no_beam": ("FLNOBEAM", "the maps are not smoothed by any beam"),
    "white_noise": ("FLWHITE", "noise, if any, is independent between pixels"),
    "zeros_are_data": ("FLZEROS", "zeros are data, not flags"),
}


def write_cube(path: Path | str, cube: Cube) -> None:
    """Write `cube` to the FITS file `path`, in Jy/sr and single precision, all or nothing."""
    with cube_writer(Path(path), cube.geometry, synthetic=cube.synthetic, facts=cube.facts) as write:
        for image in cube.data:
            write(image)


@contextmanager
def cube_writer(
    path: Path,
    geometry: Geometry,
    *,
    synthetic: bool,
    facts: Facts | None = None,
    cards: Mapping[str, Any] | None = None,
) -> Iterator[Callable[[NDArray[Any]], None]]:
    """Yield a function that takes each channel's map in turn. The file appears once it has them all."""
    header = _header(geometry, synthetic)
    for name, (key, meaning) in FACT_CARDS.items():
        if facts and getattr(facts, name):
            header[key] = (True, meaning)
    header.update(cards or {})
    with replacing(path) as stream:
        start = stream.write(header.tostring().encode("ascii"))

        def write(image: NDArray[Any]) -> None:
            stream.write(np.ascontiguousarray(image, ">f4").data)

        yield write
        if (size := stream.tell() - start) != 4 * np.prod(geometry.cube_shape):
            raise ValueError(f"{path}: the maps do not make up a cube of shape {geometry.cube_shape}")
        stream.write(bytes(-size % FITS_BLOCK))
        if geometry.has_beam:
            stream.write(_beam_extension(geometry))


def _header(geometry: Geometry, synthetic: bool) -> fits.Header:
    nu, step = geometry.frequencies, geometry.channel_widths[0]
    if np.abs(nu - nu[0] - step * np.arange(nu.size)).max() > 1e-4 * step:
        raise InputError("a FITS frequency axis needs adjoining channels of one width")
    header = fits.Header({"SIMPLE": True, "BITPIX": -32, "NAXIS": 3})
    for axis, length in enumerate(geometry.cube_shape[::-1], start=1):
        header[f"NAXIS{axis}"] = length
    header["EXTEND"] = True
    header["BUNIT"] = "Jy/sr"
    header["WCSAXES"] = 3  # the standard wants it before the axes' cards
    header.update(geometry.wcs.to_header())
    header.update(WCSAXES=3, CTYPE3="FREQ", CUNIT3="Hz", CRPIX3=1.0, CRVAL3=1e9 * nu[0], CDELT3=1e9 * step)
    header["SPECSYS"] = "BARYCENT"
    if geometry.has_beam:
        header["CASAMBM"] = (True, "each channel's beam is in the BEAMS extension")
    header["ORIGIN"] = f"faintline {__version__}"
    header["FLFORMAT"] = (FORMAT_VERSION, "version of faintline's cube format")
    if synthetic:
        header["SYNTHET"] = (True, "SYNTHETIC DATA: from a model, not measured")
    return header


def _beam_extension(geometry: Geometry) -> bytes:
    """The table of beams that CASA and spectral-cube read."""
    count = geometry.frequencies.size
    beams = fits.BinTableHDU.from_columns(
        [
            fits.Column("BMAJ", "E", "arcsec", array=geometry.beam_fwhm_arcsec.copy()),
            fits.Column("BMIN", "E", "arcsec", array=geometry.beam_fwhm_arcsec.copy()),
            fits.Column("BPA", "E", "deg", array=np.zeros(count)),
            fits.Column("CHAN", "J", array=np.arange(count)),
            fits.Column("POL", "J", array=np.zeros(count, int)),
        ],
        fits.Header({"NCHAN": count, "NPOL": 1}),
        name="BEAMS",
    )
    whole = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(), beams]).writeto(whole)
    return whole.getvalue()[FITS_BLOCK:]  # without the empty primary header
