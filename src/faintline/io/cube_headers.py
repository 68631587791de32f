"""What a FITS cube's header says of its frequencies, intensity unit, beam and pixels."""

import re
import warnings
from collections.abc import Callable

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS, WCSSUB_SPECTRAL

from faintline.core.arrays import Array
from faintline.core.cubes import ARCSEC
from faintline.core.errors import InputError
from faintline.core.units import cmb_derivative

PLAUSIBLE_GHZ = (0.01, 1e6)

# Axis types that observatories write, and the standard's names for them. GILDAS's velocities are radio ones.
_AXIS_TYPES = {"FREQUENCY": "FREQ", "VELOCITY": "VRAD", "LAMBDA": "WAVE", "WAVELENGTH": "WAVE"}
_SPECTRAL = re.compile("FREQ|WAVE|AWAV|WAVN|ENER|VRAD|VOPT|VELO|FELO|ZOPT")
_NUMERIC_KEY = re.compile(r"(CRVAL|CRPIX|CDELT|CROTA|CD|PC)[\d_]+")
_DOPPLER = {"VRAD": units.doppler_radio, "VOPT": units.doppler_optical, "VELO": units.doppler_relativistic}
_AXIS_UNITS = {
    name.lower(): name for name in ("Hz", "kHz", "MHz", "GHz", "THz", "m/s", "km/s", "m", "mm", "um", "deg")
} | {"micron": "um", "microns": "um", "degree": "deg", "degrees": "deg"}
_WORDS = {"jy": "Jy", "beam": "beam", "sr": "sr", "pixel": "pix", "pix": "pix", "kelvin": "K", "k": "K"}
_TEMPERATURE = re.compile(r"(\w?K)[\s_]*\(?(CMB|RJ|T_?mb|T_?b)?\)?", re.IGNORECASE)


def read_wcs(header: fits.Header, hdus: fits.HDUList, spectral_unit: str | None) -> WCS:
    """The coordinates of every axis. `spectral_unit` takes the place of the header's."""
    header, spectral = header.copy(), []
    # WCSLIB would put its default in the place of such a value.
    for key in (key for key in header if _NUMERIC_KEY.fullmatch(key) and isinstance(header[key], str)):
        raise InputError(f"{key} must be a number, but it is the text '{header[key]}'")
    for axis in range(1, header["NAXIS"] + 1):
        kind = str(header.get(f"CTYPE{axis}", "")).strip().upper()
        header[f"CTYPE{axis}"] = kind = _AXIS_TYPES.get(kind, kind)
        unit = str(header.get(f"CUNIT{axis}") or "").strip()
        if _SPECTRAL.match(kind):
            spectral.append(axis)
            unit = spectral_unit or unit
        header[f"CUNIT{axis}"] = _AXIS_UNITS.get(unit.lower(), unit)
    if len(spectral) != 1:
        kinds = ", ".join(f"'{header[f'CTYPE{axis + 1}']}'" for axis in range(header["NAXIS"]))
        raise InputError(f"one axis must be a frequency, wavelength or velocity, but the CTYPEs are {kinds}")
    axis = spectral[0]
    steps = {f"CDELT{axis}", f"CD{axis}_{axis}", f"PC{axis}_{axis}"}
    if not header[f"CTYPE{axis}"].endswith("-TAB") and not (f"CRVAL{axis}" in header and steps & {*header}):
        raise InputError(f"the spectral axis needs CRVAL{axis} and CDELT{axis}")
    try:
        with warnings.catch_warnings(
            action="ignore"
        ):  # astropy reports each old convention that it translates
            wcs = WCS(header, hdus)
            wcs.wcs.set()
    except (ValueError, KeyError, TypeError, MemoryError) as error:
        raise InputError(
            f"the header's coordinates are invalid: {str(error).strip().splitlines()[-1]}"
        ) from None
    if not header[f"CUNIT{axis}"] and (assumed := str(wcs.wcs.cunit[axis - 1])):
        warnings.warn(
            f"the header has no CUNIT{axis}, so the spectral axis is taken to be in {assumed}", stacklevel=2
        )
    return wcs


def read_channels(wcs: WCS, count: int) -> tuple[Array, Array]:
    """The channels' centres and widths in GHz, in the file's order."""
    axis = wcs.sub([WCSSUB_SPECTRAL])
    kind, rest = axis.wcs.ctype[0][:4], axis.wcs.restfrq * units.Hz
    if axis.wcs.restwav and not rest.value:
        rest = (axis.wcs.restwav * units.m).to(units.Hz, units.spectral())
    if kind in (*_DOPPLER, "ZOPT") and not rest.value > 0:
        raise InputError("the spectral axis is a velocity or a redshift, so it needs RESTFRQ")
    world = axis.wcs_pix2world(np.arange(-0.5, count, 0.5), 0)[0] * axis.wcs.cunit[0]
    with np.errstate(all="ignore"):
        if kind == "ZOPT":
            world = rest / (1 + world)
        nu = world.to_value(units.GHz, _DOPPLER[kind](rest) if kind in _DOPPLER else units.spectral())
    centres, widths = nu[1::2], np.abs(np.diff(nu[::2]))
    if not ((centres > PLAUSIBLE_GHZ[0]) & (centres < PLAUSIBLE_GHZ[1])).all():
        raise InputError(
            f"the channels would run from {centres[0]:.4g} to {centres[-1]:.4g} GHz, which is implausible; "
            "state the spectral axis's true unit (spectral_unit, or --spectral-unit)"
        )
    # Rounding to a millihertz gives a cube the same channels in whichever unit they were written.
    return centres.round(12), widths


def read_beams(header: fits.Header, hdus: fits.HDUList, count: int) -> Array | None:
    """The major and minor FWHM of each channel in arcsec, shaped (2, channel), if the file has them."""
    if "BEAMS" in hdus and isinstance(table := hdus["BEAMS"], fits.BinTableHDU):
        try:
            order = np.argsort(table.data["CHAN"]) if "CHAN" in table.columns.names else slice(None)
            scale = units.Unit(table.columns["BMAJ"].unit or "arcsec").to(units.arcsec)
            beams = scale * np.array([table.data[name][order] for name in ("BMAJ", "BMIN")], dtype=float)
        except (KeyError, ValueError) as error:
            raise InputError(f"the BEAMS table cannot be read: {error}") from None
        if beams.shape != (2, count):
            raise InputError(f"the BEAMS table has {beams.shape[1]} rows for {count} channels")
    elif isinstance(major := header.get("BMAJ"), float | int):
        minor = header.get("BMIN")
        beams = 3600 * np.outer([major, minor if isinstance(minor, float | int) else major], np.ones(count))
    else:
        return None
    # CASA gives its flagged channels no beam.
    known = np.flatnonzero((beams > 1e-6).all(axis=0))
    return (
        np.array([np.interp(np.arange(count), known, axis[known]) for axis in beams]) if known.size else None
    )


def pixel_sides(wcs: WCS, shape: tuple[int, int]) -> Array:
    """The lengths in arcsec of the central pixel's two sides and two diagonals."""
    if wcs.naxis != 2 or not wcs.has_celestial:
        raise InputError("the header gives no sky coordinates, such as RA---TAN and DEC--TAN, for the maps")
    x, y = np.array([[0, 1, 0, 1], [0, 0, 1, 1]]) + (np.array(shape[::-1])[:, None] - 2) / 2
    longitude, latitude = np.radians(wcs.wcs_pix2world(x, y, 0))[[wcs.wcs.lng, wcs.wcs.lat]]
    points = np.column_stack([*np.cos(latitude) * [np.cos(longitude), np.sin(longitude)], np.sin(latitude)])
    return np.linalg.norm(points[[0, 0, 0, 1]] - points[[1, 2, 3, 2]], axis=1) / ARCSEC


def to_jy_per_sr(
    text: str, nu_GHz: Array, beam_fwhm_arcsec: Array | None, pixel_sr: Callable[[], float]
) -> Array:
    """Each channel's factor from the unit `text`. A plain K is Rayleigh-Jeans."""
    text = re.sub(r"^MJY(?=\s*/\s*SR)", "MJy", text.strip()).replace("\N{MICRO SIGN}", "u")
    temperature = _TEMPERATURE.fullmatch(text)
    spelled = re.sub(
        "[A-Za-z]+",
        lambda word: _WORDS.get(word[0].lower(), word[0]),
        temperature[1] if temperature else text,
    )
    with warnings.catch_warnings(action="ignore"):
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
        if beam_fwhm_arcsec is None or not beam_fwhm_arcsec.all():
            raise InputError(
                f"the unit is '{text}', but the file has no beam (BMAJ, or a BEAMS table); "
                "state it (beam_fwhm_arcsec or dish_m; --beam or --dish)"
            )
        return unit.to(units.Jy / units.beam) * 4 * np.log(2) / (np.pi * (beam_fwhm_arcsec * ARCSEC) ** 2)
    stated = f"the unit '{text}' is not one that can be converted" if text else "the header has no BUNIT"
    raise InputError(
        f"{stated}; state it (unit, or --unit) as K, K_CMB, Jy/beam, Jy/pixel, Jy/sr or a multiple"
    )
