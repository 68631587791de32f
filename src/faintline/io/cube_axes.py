"""The spectral and sky axes of a FITS image.

WCSLIB makes up whatever a header lacks, and fails on cards of axes that nobody uses. So it is given the
spectral axis and the sky apart, in headers that hold only cards which have been checked.
"""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.wcs import WCS

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.cube_steps import STATE_A_CARD, read_steps
from faintline.io.fits_files import Cards

PLAUSIBLE_GHZ = (0.01, 1e6)

# Axis types that observatories write, and the standard's names for them. GILDAS's velocities are radio ones.
_AXIS_TYPES = {"FREQUENCY": "FREQ", "VELOCITY": "VRAD", "WAVENUMBER": "WAVN", "ENERGY": "ENER"}
_AXIS_TYPES |= {"LAMBDA": "WAVE", "WAVELENGTH": "WAVE", "REDSHIFT": "ZOPT"}
_SPECTRAL = re.compile("(FREQ|WAVE|AWAV|WAVN|ENER|VRAD|VOPT|VELO|FELO|ZOPT)(-.*)?")
_CELESTIAL = re.compile("(RA--|DEC-|.LON|.LAT|..LN|..LT)-.*")
_AIPS_VELOCITY = re.compile("[VF]ELO-(LSR|HEL|OBS|LSD|GEO|SOU|GAL)")
_DOPPLER = {"VRAD": units.doppler_radio, "VOPT": units.doppler_optical, "VELO": units.doppler_relativistic}
_AXIS_UNITS = {
    name.lower(): name for name in ("Hz", "kHz", "MHz", "GHz", "THz", "m/s", "km/s", "m", "mm", "um", "deg")
} | {"micron": "um", "microns": "um", "micrometer": "um", "degree": "deg", "degrees": "deg"}
# These put a unit, an AIPS projection or an AIPS spectral type in the standard's words, and are used.
_TRANSLATIONS = ("unitfix", "celfix", "spcfix")


def find_axes(cards: Cards) -> tuple[int, int, int]:
    """The numbers of the spectral axis, y and x. Any others must have length one."""
    kinds = _axis_types(cards)
    spectral = [axis for axis, kind in kinds.items() if _SPECTRAL.fullmatch(kind)]
    spectral = [axis for axis in spectral if _length(cards, axis) > 1] or spectral
    if len(spectral) != 1:
        raise InputError(
            "one axis must be a frequency, wavelength or velocity, but the CTYPEs are "
            f"{', '.join(map(repr, kinds.values()))}; state its type {STATE_A_CARD}, such as CTYPE3=FREQ"
        )
    others = sorted(
        kinds.keys() - spectral,
        key=lambda axis: (not _CELESTIAL.fullmatch(kinds[axis]), _length(cards, axis) == 1, axis),
    )
    for axis in others[2:]:
        if (length := _length(cards, axis)) > 1:
            kind = kinds[axis] or "unnamed"
            raise InputError(f"axis {axis} ({kind}) has {length} planes; save the intensity alone")
    return spectral[0], max(others[:2]), min(others[:2])


def read_channels(cards: Cards, hdus: fits.HDUList, axis: int, unit: str | None) -> tuple[Array, Array]:
    """The channels' centres and widths in GHz, in the file's order. `unit` takes the place of CUNIT."""
    kind = _axis_types(cards)[axis]
    header = _header_of(cards, [axis], unit)
    if not kind.endswith("-TAB") and (missing := _missing_position(cards, [axis])):
        raise InputError(f"the spectral axis needs {missing}; state it {STATE_A_CARD}")
    rest = 0.0 * units.Hz
    if kind[:4] in (*_DOPPLER, "FELO", "ZOPT"):
        rest = _rest_frequency(cards)
        header["RESTFRQ"] = rest.value
    if kind[:4] in ("VELO", "FELO") and "VELREF" in cards:
        header["VELREF"] = int(cards.number("VELREF"))
    wcs = _solved(header, hdus)
    world = wcs.wcs_pix2world(np.arange(-0.5, _length(cards, axis), 0.5), 0)[0] * wcs.wcs.cunit[0]
    if not header["CUNIT1"] and kind[:4] != "ZOPT":
        _check_si_is_meant(cards, axis, world)
    nu = _in_GHz(world, wcs.wcs.ctype[0][:4], rest)
    centres, widths = nu[1::2], np.abs(np.diff(nu[::2]))
    if not ((centres > PLAUSIBLE_GHZ[0]) & (centres < PLAUSIBLE_GHZ[1])).all():
        raise InputError(
            f"the channels would run from {centres[0]:.4g} to {centres[-1]:.4g} GHz, which is implausible; "
            "state the spectral axis's true unit (spectral_unit, or --spectral-unit)"
        )
    steps = np.diff(centres)
    if not (steps.all() and (np.abs(np.diff(steps)) < 0.5 * np.abs(steps[1:])).all()):
        raise InputError("the channels repeat or jump in frequency; save each band as a cube of its own")
    no_convention = kind.startswith("VELO") and _AIPS_VELOCITY.fullmatch(kind) and "VELREF" not in cards
    if no_convention and (np.abs(_in_GHz(world, "VRAD", rest) - nu)[1::2] > 0.1 * widths).any():
        raise InputError(
            f"without VELREF, '{kind}' may be a radio or an optical velocity, and here they differ; "
            f"state CTYPE{axis}=VRAD or CTYPE{axis}=VOPT {STATE_A_CARD}"
        )
    # Rounding to a millihertz gives a cube the same channels in whichever unit they were written.
    return centres.round(12), widths


def sky_axes(cards: Cards) -> list[int]:
    """The numbers of the axes that are a projected longitude or latitude."""
    return [axis for axis, kind in _axis_types(cards).items() if _CELESTIAL.fullmatch(kind)]


def read_sky(cards: Cards) -> WCS:
    """The coordinates of the maps. See `check_position` before trusting more than their scale."""
    if len(axes := sky_axes(cards)) != 2:
        raise InputError(
            "the header gives no sky coordinates, such as RA---TAN and DEC--TAN, for the maps; "
            f"state them {STATE_A_CARD}"
        )
    if any(cards[f"CTYPE{axis}"].endswith("-SIP") or f"CPDIS{axis}" in cards for axis in axes):
        raise InputError("the header says that the pixels are distorted; regrid the image")
    header = _header_of(cards, axes)
    header.update({key: cards.number(key) for key in ("LONPOLE", "LATPOLE") if key in cards})
    if header["CTYPE1"][:4] not in ("GLON", "GLAT"):
        if frame := cards.get("RADESYS") or cards.get("RADECSYS"):
            header["RADESYS"] = str(frame).upper()
        if equinox := cards.get("EQUINOX") or cards.get("EPOCH"):
            if not (year := re.fullmatch(r"[BJ]?([\d]+\.?\d*)", str(equinox))):
                raise InputError(f"EQUINOX must be a year, but it is {equinox!r}")
            header["EQUINOX"] = float(year[1])
    return _solved(header)


def check_position(cards: Cards) -> None:
    """Refuse a header that gives the pixels' size but not where they lie."""
    if missing := _missing_position(cards, sky_axes(cards)):
        raise InputError(f"the maps' place on the sky needs {missing}; state it {STATE_A_CARD}")


def has_position(cards: Cards) -> bool:
    """Whether the header says where on the sky its pixels lie."""
    return len(axes := sky_axes(cards)) == 2 and not _missing_position(cards, axes)


def _missing_position(cards: Cards, axes: Sequence[int]) -> str:
    keys = (f"{name}{axis}" for axis in axes for name in ("CRVAL", "CRPIX"))
    return " and ".join(key for key in keys if key not in cards)


def _length(cards: Cards, axis: int) -> int:
    return cards[f"NAXIS{axis}"]


def _axis_types(cards: Cards) -> dict[int, str]:
    axes = range(1, cards["NAXIS"] + 1)
    kinds = {axis: str(cards.get(f"CTYPE{axis}", "")).upper() for axis in axes}
    return {axis: _AXIS_TYPES.get(kind, kind) for axis, kind in kinds.items()}


def _header_of(cards: Cards, axes: Sequence[int], unit: str | None = None) -> fits.Header:
    """A header of these axes alone, numbered from 1."""
    header, kinds = fits.Header({"WCSAXES": len(axes)}), _axis_types(cards)
    for new, axis in enumerate(axes, start=1):
        text = (unit or str(cards.get(f"CUNIT{axis}", ""))).strip()
        header[f"CTYPE{new}"], header[f"CUNIT{new}"] = kinds[axis], _AXIS_UNITS.get(text.lower(), text)
        for name in ("CRVAL", "CRPIX"):
            header[f"{name}{new}"] = cards.number(f"{name}{axis}", 0.0)
        for key in cards:
            if found := re.fullmatch(rf"(P[VS])0?{axis}_(\d+)", key):
                header[f"{found[1]}{new}_{int(found[2])}"] = (
                    cards[key] if found[1] == "PS" else cards.number(key)
                )
    if not kinds[axes[0]].endswith("-TAB") or any(f"CDELT{axis}" in cards for axis in axes):
        steps = read_steps(cards, axes)
        for row, scale in enumerate(np.linalg.norm(steps, axis=1) * np.where(np.diag(steps) < 0, -1, 1)):
            header[f"CDELT{row + 1}"] = scale
            header.update({f"PC{row + 1}_{j + 1}": step / scale for j, step in enumerate(steps[row])})
    return header


def _solved(header: fits.Header, hdus: fits.HDUList | None = None) -> WCS:
    try:
        wcs = WCS(header, hdus, fix=False, _do_set=False)
        fixes = wcs.wcs.fix()
        wcs.wcs.set()
    except (ValueError, KeyError, TypeError, MemoryError) as error:
        raise InputError(
            f"the header's coordinates are invalid: {str(error).strip().splitlines()[-1]}"
        ) from None
    for name, change in fixes.items():
        # With no dates in the header, datfix only sets the standard's default epoch.
        if change != "No change" and name not in (*_TRANSLATIONS, "datfix"):
            warnings.warn(f"WCSLIB's {name} changed the coordinates: {change}", stacklevel=2)
    return wcs


def _rest_frequency(cards: Cards) -> Any:
    stated = {key: cards.number(key) * units.Hz for key in ("RESTFRQ", "RESTFREQ") if cards.number(key)}
    if cards.number("RESTWAV"):
        stated["RESTWAV"] = (cards["RESTWAV"] * units.m).to(units.Hz, units.spectral())
    values = [rest.to_value(units.GHz) for rest in stated.values()]
    if not values:
        fault = "so it needs RESTFRQ"
    elif np.ptp(values) > 1e-5 * abs(values[0]):
        fault = f"and {' and '.join(stated)} disagree"
    elif not PLAUSIBLE_GHZ[0] < values[0] < PLAUSIBLE_GHZ[1]:
        fault = f"and its rest frequency of {values[0]:.4g} GHz is implausible"
    else:
        return next(iter(stated.values()))
    raise InputError(
        f"the spectral axis is a velocity or a redshift, {fault}; "
        "state the rest frequency in GHz (rest_frequency_GHz, or --rest-frequency)"
    )


def _check_si_is_meant(cards: Cards, axis: int, world: Any) -> None:
    """The standard's default unit is SI, but km/s, mm and 1/cm are often meant. Refuse if they could be."""
    kind, largest = str(cards[f"CTYPE{axis}"]).upper(), np.abs(world.value).max()
    if world.unit == units.m / units.s:
        by_convention = _AIPS_VELOCITY.fullmatch(kind) or kind == "VELOCITY" or "VELREF" in cards
        certain = bool(by_convention) or largest > 3e5
    else:
        certain = world.unit == units.Hz or (world.unit == units.m and largest < 0.03)
    if not certain:
        raise InputError(
            f"the header has no CUNIT{axis}, and its '{kind}' axis may not be in {world.unit}; "
            "state the unit (spectral_unit, or --spectral-unit)"
        )
    warnings.warn(
        f"the header has no CUNIT{axis}, so the spectral axis is taken to be in {world.unit}", stacklevel=2
    )


def _in_GHz(world: Any, kind: str, rest: Any) -> Array:
    with np.errstate(all="ignore"):  # what is not finite is refused as implausible
        if kind == "ZOPT":
            world = rest / (1 + world)
        return world.to_value(units.GHz, _DOPPLER[kind](rest) if kind in _DOPPLER else units.spectral())
