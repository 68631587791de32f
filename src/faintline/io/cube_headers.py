"""What a FITS cube's header says of its intensity unit, beam and pixels, and of how it was made."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS

from faintline.core.arrays import Array
from faintline.core.errors import CUT_SHORT, InputError
from faintline.io.cube_writer import FACT_CARDS, FORMAT_VERSION
from faintline.io.fits_files import Cards
from faintline.io.formats import check_format
from faintline.physics.beams import ARCSEC
from faintline.physics.units import cmb_derivative
from faintline.records.cubes import Facts

STATE_THE_BEAM = "state it (beam_fwhm_arcsec or dish_m; --beam or --dish)"
LOST_BEAMS = f"the header promises a BEAMS table (CASAMBM), but {CUT_SHORT}, or was saved without it"

_FACT_KEYS = [key for key, _ in FACT_CARDS.values()]
# An extension takes these from the primary header, if it lacks them.
_INHERITED = ("BUNIT", "TEMPSCAL", "BMAJ", "BMIN", "CASAMBM", "RESTFRQ", "RESTFREQ", "RESTWAV", "VELREF")
_INHERITED_KEYS = {*_INHERITED, "SYNTHET", "FLFORMAT", *_FACT_KEYS}
_STATABLE = re.compile(
    r"(CTYPE|CUNIT|CRVAL|CRPIX|CDELT|CROTA)\d|(CD|PC|PV)\d+_?\d+|L(ON|AT)POLE|RADESYS|EQUINOX|"
    + "|".join(["BLANK", "BSCALE", "BZERO", *_INHERITED, *_FACT_KEYS])
)
_AIPS_BEAM = re.compile(r"AIPS\s.*BMAJ=\s*(\d*\.\d+(?:E[-+]\d+)?)\s+BMIN=\s*(\d*\.\d+(?:E[-+]\d+)?)")
_MAX_STRETCH = 0.1
_WORDS = {"jy": "Jy", "beam": "beam", "sr": "sr", "pixel": "pix", "pix": "pix", "kelvin": "K", "k": "K"}
_TEMPERATURE = re.compile(r"(\w?K)[\s_]*\(?(CMB|RJ|T_?mb|T_?b)?\)?", re.IGNORECASE)


def amended_header(hdus: fits.HDUList, hdu: Any, stated: Mapping[str, Any]) -> fits.Header:
    """An image's header with the cards that it inherits, and those `stated`. An empty value removes one."""
    header = hdu.header.copy()
    inherited = [card for card in hdus[0].header.copy().cards if card.keyword in _INHERITED_KEYS]
    for card in [card for card in inherited if card.keyword not in header]:
        header.append(card)
    for name, value in stated.items():
        if not _STATABLE.fullmatch(key := name.strip().upper()):
            raise InputError(f"'{name}' is not a card of a cube's axes, unit, beam or flags")
        header.remove(key, ignore_missing=True, remove_all=True)
        try:
            header.update({} if value == "" else {key: value})
        except ValueError:
            raise InputError(f"{value!r} cannot be the value of {key}") from None
    return header


def read_facts(cards: Cards) -> Facts:
    """What the cube states of itself."""
    version = str(cards.get("FLFORMAT", FORMAT_VERSION))
    check_format("the cube", version, FORMAT_VERSION)
    implied = Facts()
    if version == "1" and cards.get("SYNTHET") is True:  # format 1 had no other way to say so
        implied = Facts.of_mock_sky(has_beam="CASAMBM" in cards)
    stated = {name: cards.get(key, getattr(implied, name)) for name, (key, _) in FACT_CARDS.items()}
    if wrong := [FACT_CARDS[name][0] for name, value in stated.items() if not isinstance(value, bool)]:
        raise InputError(f"{wrong[0]} must be T or F")
    return Facts(**stated)


def has_lost_beams(cards: Cards, hdus: fits.HDUList) -> bool:
    """Whether the file ends before the table of beams that its header announces."""
    return cards.get("CASAMBM") is True and "BEAMS" not in hdus and "BMAJ" not in cards


def read_beams(cards: Cards, header: fits.Header, hdus: fits.HDUList, count: int) -> Array | None:
    """The major and minor FWHM of each channel in arcsec, shaped (2, channel), if the file has them."""
    if "BEAMS" in hdus and isinstance(table := hdus["BEAMS"], fits.BinTableHDU):
        beams = _beam_table(table, count)
    elif has_lost_beams(cards, hdus):
        raise InputError(f"the file has no beam: {LOST_BEAMS}. Get the whole file, or {STATE_THE_BEAM}")
    elif "BMAJ" in cards:
        major = cards.number("BMAJ")
        beams = 3600 * np.outer([major, cards.number("BMIN", major)], np.ones(count))
    elif recorded := _AIPS_BEAM.findall(str(header.get("HISTORY", ""))):
        beams = 3600 * np.outer(np.array(recorded[-1], dtype=float), np.ones(count))
    else:
        return None
    # CASA gives its flagged channels no beam.
    known = np.flatnonzero((beams > 1e-6).all(axis=0))
    return (
        np.array([np.interp(np.arange(count), known, axis[known]) for axis in beams]) if known.size else None
    )


def _beam_table(table: Any, count: int) -> Array:
    try:
        beams = np.array(
            [
                units.Unit(table.columns[name].unit or "arcsec").to(units.arcsec, table.data[name])
                for name in ("BMAJ", "BMIN")
            ],
            dtype=float,
        )
    except (KeyError, ValueError) as error:
        raise InputError(f"the BEAMS table cannot be read: {error}") from None
    if beams.shape != (2, count):
        raise InputError(f"the BEAMS table has {beams.shape[1]} rows for {count} channels; {STATE_THE_BEAM}")
    return beams[:, np.argsort(table.data["CHAN"], kind="stable")] if "CHAN" in table.columns.names else beams


def pixel_sides(wcs: WCS, y: float, x: float) -> Array:
    """The lengths in arcsec of the two sides and two diagonals of a pixel."""
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1]]) + np.array([[x], [y]]) - 0.5
    longitude, latitude = np.radians(wcs.wcs_pix2world(*corners, 0))[[wcs.wcs.lng, wcs.wcs.lat]]
    points = np.column_stack([*np.cos(latitude) * [np.cos(longitude), np.sin(longitude)], np.sin(latitude)])
    return np.linalg.norm(points[[0, 0, 0, 1]] - points[[1, 2, 3, 2]], axis=1) / ARCSEC


def square_pixel_arcsec(wcs: WCS, shape: tuple[int, int]) -> float:
    """The side of the central pixel, if a flat grid of such squares describes the maps."""
    top, right = shape[0] - 1, shape[1] - 1
    across, down, rising, falling = central = pixel_sides(wcs, top / 2, right / 2)
    if not max(abs(across / down - 1), abs(rising / falling - 1)) <= 0.01:
        raise InputError(
            f"the pixels are not square ({across:.4g} x {down:.4g} arcsec, or skewed); regrid the cube"
        )
    corners = np.array([pixel_sides(wcs, y, x) for y in (0, top) for x in (0, right)])
    if not (np.abs(corners / central - 1) <= _MAX_STRETCH).all():
        raise InputError(
            f"the pixels' size changes by over {_MAX_STRETCH:.0%} across the map, so it is no flat sky; "
            "cut out a smaller field, or regrid it about its centre"
        )
    return float(f"{np.sqrt(across * down):.7g}")


def read_unit(cards: Cards, header: fits.Header) -> str:
    """BUNIT, with the temperature scale that the header gives a plain K elsewhere."""
    text = str(cards.get("BUNIT", ""))
    if (temperature := _TEMPERATURE.fullmatch(text)) and not temperature[2]:
        scale = f"{header.comments['BUNIT']} {cards.get('TEMPSCAL', '')}"
        if re.search("CMB|thermodynamic", scale, re.IGNORECASE):
            return f"{temperature[1]}_CMB"
        if re.search(r"\bT_?[AR]\b|antenna", scale, re.IGNORECASE):
            return f"{temperature[1]} (Ta*)"
    return text


def describe_unit(text: str) -> str:
    """The unit, with how a temperature was understood."""
    temperature = _TEMPERATURE.fullmatch(text.strip())
    return f"{text} (Rayleigh-Jeans)" if temperature and not temperature[2] else text


def to_jy_per_sr(
    text: str, nu_GHz: Array, beam_fwhm_arcsec: Callable[[], Array], pixel_sr: Callable[[], float]
) -> Array:
    """Each channel's factor from the unit `text`. A plain K is Rayleigh-Jeans.

    The beam and the pixel are asked for only by the units that need them.
    """
    text = re.sub(r"^MJY(?=\s*/\s*SR)", "MJy", text.strip()).replace("\N{MICRO SIGN}", "u")
    temperature = _TEMPERATURE.fullmatch(text)
    spelled = re.sub(
        "[A-Za-z]+",
        lambda word: _WORDS.get(word[0].lower(), word[0]),
        temperature[1] if temperature else text,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multiple slashes")  # W/m2/Hz/sr has one meaning
        unit = units.Unit(spelled, parse_strict="silent")
    # MK and MJy/beam are far likelier to be mK and mJy/beam in capitals than to be meant.
    if unit.is_equivalent(units.K) and unit != units.MK:
        if temperature and (temperature[2] or "").upper() == "CMB":
            return unit.to(units.K) * cmb_derivative(nu_GHz)
        equivalence = units.brightness_temperature(nu_GHz * units.GHz)
        return (np.ones(nu_GHz.size) * unit).to_value(units.Jy / units.sr, equivalence)
    if unit.is_equivalent(units.Jy / units.sr):
        return np.full(nu_GHz.size, unit.to(units.Jy / units.sr))
    if unit.is_equivalent(units.Jy / units.pix):
        return np.full(nu_GHz.size, unit.to(units.Jy / units.pix) / pixel_sr())
    if unit.is_equivalent(units.Jy / units.beam) and unit != units.MJy / units.beam:
        if not (fwhm := beam_fwhm_arcsec()).all():
            raise InputError(
                f"the unit is '{text}', but the file has no beam (BMAJ, or a BEAMS table); {STATE_THE_BEAM}"
            )
        return unit.to(units.Jy / units.beam) * 4 * np.log(2) / (np.pi * (fwhm * ARCSEC) ** 2)
    stated = f"the unit '{text}' is not one that can be converted" if text else "the header has no BUNIT"
    raise InputError(
        f"{stated}; state it (unit, or --unit) as K, K_CMB, Jy/beam, Jy/pixel, Jy/sr or a multiple"
    )
