"""HEALPix maps in FITS tables: either ordering, whole or partial, with bad pixels as NaN."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintline.core import healpix
from faintline.core.errors import InputError, located, suggest
from faintline.core.files import FilePath, replacing
from faintline.core.healpix import Frame, Pixels, SkyMap
from faintline.io.fits_files import open_fits

FORMAT_VERSION = 1

_FRAMES: dict[str, Frame] = {
    "G(AL.*)?": "galactic",
    "C(EL.*)?|Q|EQ.*|ICRS|FK5|J2000": "equatorial",
    "E(CL.*)?": "ecliptic",
}
_KELVIN = re.compile(r"([mu]?)K[\s_,(-]*(CMB|thermo\w*)\)?", re.IGNORECASE)
_JANSKY = re.compile(r"([kKM]?)(?i:Jy\s*(/\s*sr|[ .]sr\^?-1))")


def read_map(
    path: FilePath,
    *,
    column: int | str | Sequence[int | str] = 0,
    hdu: int | str | None = None,
    ordering: str | None = None,
    frame: Frame | None = None,
) -> SkyMap:
    """One column, by name or counted from 0, as a RING map. Several columns are multiplied, as masks are.

    `ordering` and `frame` take the place of the header's.
    """
    with open_fits(Path(path)) as hdus, located(path):
        table = _find_table(hdus, hdu)
        header = {**hdus[0].header, **table.header}
        if str(header.get("FLFORMAT", 1)) not in map(str, range(1, FORMAT_VERSION + 1)):
            raise InputError(f"the map has format {header['FLFORMAT']}; upgrade faintline to read it")
        nested = _is_nested(ordering or str(header.get("ORDERING") or ""))
        names = table.columns.names
        indexed = str(header.get("INDXSCHM")).upper() == "EXPLICIT" or names[0].upper() == "PIXEL"
        wanted = [column] if isinstance(column, int | str) else column
        first, *others = (_find_column(names[indexed:], each) for each in wanted)
        values = _numbers(table, first, header)
        for name in others:
            values *= _numbers(table, name, header)
        if indexed:
            values = _filled_in(np.ravel(table.data[names[0]]), values, header.get("NSIDE"))
        healpix.check_nside(nside := healpix.nside_of(values))
        if str(header.get("NSIDE", nside)) not in (str(nside), f"{nside}.0"):
            raise InputError(f"the header says NSIDE = {header['NSIDE']}, but the data have nside {nside}")
        return SkyMap(
            healpix.to_ring(values) if nested else values,
            frame or _frame(str(header.get("COORDSYS") or "")),
            usual_spelling(str(table.columns[first].unit or header.get("BUNIT") or "")),
            header.get("SYNTHET") is True,
        )


def write_map(path: FilePath, sky: SkyMap) -> None:
    """Write a RING map in single precision, all or nothing."""
    table = fits.BinTableHDU.from_columns([fits.Column("MAP", "E", sky.unit or None, array=sky.values)])
    table.header.update(PIXTYPE="HEALPIX", ORDERING="RING", NSIDE=sky.nside, INDXSCHM="IMPLICIT")
    table.header.update(FIRSTPIX=0, LASTPIX=sky.values.size - 1, FLFORMAT=FORMAT_VERSION)
    if sky.frame:
        table.header["COORDSYS"] = healpix.FRAME_LETTERS[sky.frame]
    if sky.synthetic:
        table.header["SYNTHET"] = (True, "SYNTHETIC DATA: drawn from a model")
    with replacing(Path(path)) as stream:
        table.writeto(stream)


def usual_spelling(unit: str) -> str:
    """A CMB temperature or an intensity as the package spells it. Any other unit is left as it is."""
    text = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]|^mu|^micro", "u", unit.strip())
    if kelvin := _KELVIN.fullmatch(text):
        return f"{kelvin[1].lower()}K_CMB"
    if jansky := _JANSKY.fullmatch(text):
        return f"{jansky[1].replace('K', 'k')}Jy/sr"
    return "" if text.lower() in ("unknown", "none", "n/a") else text


def _find_table(hdus: fits.HDUList, wanted: int | str | None) -> Any:
    try:
        tried = list(hdus) if wanted is None else [hdus[wanted]]
    except (IndexError, KeyError):
        raise InputError(f"there is no extension {wanted!r}") from None
    for hdu in tried:
        if isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and len(hdu.columns):
            return hdu
    raise InputError("there is no table here; a HEALPix map is a FITS table, not an image")


def _find_column(names: Sequence[str], wanted: int | str) -> str:
    for place, name in enumerate(names):
        if wanted == place or str(wanted).lower() == name.lower():
            return name
    raise InputError(f"there is no column {wanted!r}; {suggest(str(wanted), names)}")


def _is_nested(ordering: str) -> bool:
    if (word := ordering.strip().upper()) not in ("RING", "NEST", "NESTED"):
        stated = f"the ordering '{ordering}' is unknown" if word else "the header has no ORDERING"
        raise InputError(f'{stated}; set ordering = "ring" or "nested"')
    return word != "RING"


def _frame(text: str) -> Frame | None:
    if (word := text.strip().upper()) in ("", "UNKNOWN", "NONE"):
        return None
    for pattern, frame in _FRAMES.items():
        if re.fullmatch(pattern, word):
            return frame
    raise InputError(
        f"the COORDSYS '{text}' is unknown; set this file's frame to {', '.join(_FRAMES.values())}"
    )


def _numbers(table: Any, name: str, header: dict[str, Any]) -> Pixels:
    """A column in its own precision, with bad pixels found before anything scales them."""
    stored = np.asarray(table.data[name])
    if stored.dtype.kind not in "fiub":
        raise InputError(f"column '{name}' does not hold numbers")
    values = stored.astype(float if stored.dtype.kind == "f" and stored.itemsize == 8 else np.float32).ravel()
    values[healpix.bad_pixels(values)] = np.nan
    for marker in (header.get("BAD_DATA"), table.columns[name].null):
        if isinstance(marker, int | float) and abs(marker) < 1e38:
            values[values == marker] = np.nan
    return values


def _filled_in(pixels: Any, values: Pixels, nside: Any) -> Pixels:
    """The whole sky, from a map that lists its pixels."""
    if not isinstance(nside, int):
        raise InputError("the map lists its pixels, so its header needs NSIDE")
    healpix.check_nside(nside)
    whole = np.full(12 * nside**2, np.nan, dtype=values.dtype)
    if (
        pixels.dtype.kind not in "iu"
        or pixels.size != values.size
        or ((pixels < 0) | (pixels >= whole.size)).any()
    ):
        raise InputError(f"the first column must give each value a pixel number below {whole.size}")
    whole[pixels] = values
    return whole
