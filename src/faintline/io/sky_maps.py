"""HEALPix maps in FITS tables: either ordering, whole or partial, with bad pixels as NaN."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintline.core.errors import InputError, suggest
from faintline.core.files import FilePath, replacing
from faintline.io.fits_files import Cards, open_fits, reading
from faintline.io.fits_tables import FitsTable, fits_tables
from faintline.io.formats import check_format
from faintline.io.map_units import usual_spelling
from faintline.records import healpix
from faintline.records.healpix import Frame, Pixels, SkyMap

FORMAT_VERSION = 1

_FRAMES: dict[str, Frame] = {
    "G(AL.*)?": "galactic",
    "C(EL.*)?|Q|EQ.*|ICRS|FK5|J2000": "equatorial",
    "E(CL.*)?": "ecliptic",
}
_ORDERINGS = {"RING": False, "NEST": True, "NESTED": True}
_SETTLE = "leave the key out, or mend the file"


def read_map(
    path: FilePath,
    *,
    column: int | str | Sequence[int | str] = 0,
    hdu: int | str | None = None,
    ordering: str | None = None,
    frame: Frame | None = None,
    blank: float | None = None,
) -> SkyMap:
    """A RING map from `column` of the FITS table at `path`, in the file's unit. Several are multiplied.

    `column` and `hdu` are names, or count from 0. `ordering` and `frame` supply what the header lacks.
    Pixels that equal `blank` have no data.
    """
    with open_fits(Path(path)) as hdus, reading(Path(path)):
        if not (tables := fits_tables(hdus, hdu)):
            raise InputError("there is no table here; a HEALPix map is a FITS table, not an image")
        table = next((each for each in tables if "ORDERING" in each.hdu.header), tables[0])
        header, names = table.cards, table.names
        check_format("the map", header.get("FLFORMAT", 1), FORMAT_VERSION)
        nested = _is_nested(ordering, header)
        indexed = names[0].upper() == "PIXEL" or _stated(header, "INDXSCHM", needed=False) == "EXPLICIT"
        wanted = [column] if isinstance(column, int | str) else column
        first, *others = (indexed + _find_column(names[indexed:], each) for each in wanted)
        values = _numbers(table, first, blank)
        for place in others:
            values *= _numbers(table, place, blank)
        if indexed:
            values = _filled_in(np.ravel(table.column(0)), values, header.get("NSIDE"))
        healpix.check_nside(nside := healpix.nside_of(values))
        if _stated(header, "NSIDE", needed=False) not in ("", str(nside), f"{nside}.0"):
            raise InputError(f"the header says NSIDE = {header['NSIDE']}, but the data have nside {nside}")
        return SkyMap(
            healpix.to_ring(values) if nested else values,
            _frame(frame, header),
            usual_spelling(table.unit(first) or str(header.get("BUNIT", ""))),
            header.get("SYNTHET") is True,
        )


def write_map(path: FilePath, sky: SkyMap) -> None:
    """Write the RING map `sky` to `path` in single precision, with UNSEEN where it has no data."""
    values = np.where(healpix.bad_pixels(sky.values), healpix.UNSEEN, sky.values)
    unit = sky.unit.encode("unicode_escape").decode()  # FITS holds only ASCII
    table = fits.BinTableHDU.from_columns([fits.Column("MAP", "E", unit or None, array=values)])
    table.header.update(PIXTYPE="HEALPIX", ORDERING="RING", NSIDE=sky.nside, INDXSCHM="IMPLICIT")
    table.header.update(
        FIRSTPIX=0, LASTPIX=sky.values.size - 1, BAD_DATA=healpix.UNSEEN, FLFORMAT=FORMAT_VERSION
    )
    if sky.frame:
        table.header["COORDSYS"] = healpix.FRAME_LETTERS[sky.frame]
    if sky.synthetic:
        table.header["SYNTHET"] = (True, "SYNTHETIC DATA: drawn from a model")
    with replacing(Path(path)) as stream:
        table.writeto(stream)


def _find_column(names: Sequence[str], wanted: int | str) -> int:
    for place, name in enumerate(names):
        if wanted == place or str(wanted).lower() == name.lower():
            return place
    raise InputError(f"there is no column {wanted!r}; {suggest(str(wanted), names)}")


def _is_nested(given: str | None, header: Cards) -> bool:
    if given and given.strip().upper() not in _ORDERINGS:
        raise InputError(f'the ordering \'{given}\' is unknown; set ordering = "ring" or "nested"')
    stated, word = _stated(header, "ORDERING", needed=not given), (given or "").strip().upper()
    if stated == "NUNIQ":
        raise InputError("this is a multi-order map; save it at one nside")
    if stated in _ORDERINGS and word and _ORDERINGS[word] != _ORDERINGS[stated]:
        raise InputError(f"ordering is {given}, but the header says {stated}; {_SETTLE}")
    if not word and stated not in _ORDERINGS:
        cause = f"the ordering '{stated}' is unknown" if stated else "the header has no ORDERING"
        raise InputError(f'{cause}; set ordering = "ring" or "nested"')
    return _ORDERINGS[word or stated]


def _frame(given: Frame | None, header: Cards) -> Frame | None:
    word = _stated(header, "COORDSYS", needed=not given)
    stated = next((frame for pattern, frame in _FRAMES.items() if re.fullmatch(pattern, word)), None)
    if given and stated and given != stated:
        note = " (the letter E means ecliptic; equatorial is C)" if word == "E" else ""
        raise InputError(f"frame is {given}, but the header says {stated}{note}; {_SETTLE}")
    if not (given or stated) and word not in ("", "UNKNOWN", "NONE"):
        raise InputError(
            f"the COORDSYS '{word}' is unknown; set this file's frame to {', '.join(_FRAMES.values())}"
        )
    return given or stated


def _stated(header: Cards, key: str, *, needed: bool) -> str:
    """A card's word. One that cannot be read says nothing, which is an error only if it is `needed`."""
    try:
        return str(header.get(key, "")).strip().upper()
    except InputError:
        if needed:
            raise
        return ""


def _numbers(table: FitsTable, place: int, blank: float | None) -> Pixels:
    """A column in its own precision, with bad pixels found before anything scales them."""
    stored = table.column(place)
    if stored.dtype.kind not in "fiub":
        raise InputError(f"column '{table.names[place]}' does not hold numbers")
    precision = float if stored.dtype.kind == "f" and stored.itemsize == 8 else np.float32
    values = np.ma.filled(stored.astype(precision), np.nan).ravel()
    values[healpix.bad_pixels(values)] = np.nan
    try:
        marker = table.cards.get("BAD_DATA")
    except InputError:
        marker = None  # it is NaN, or UNSEEN misspelt; `measure` refuses other codes that nothing explains
    for code in (marker, blank):
        if isinstance(code, int | float) and abs(code) < 1e38:
            values[values == code] = np.nan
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
    if not np.array_equal(whole[pixels], values, equal_nan=True):
        raise InputError("the map lists a pixel twice, with different values")
    return whole
