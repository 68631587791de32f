"""The units of HEALPix maps, as archives spell them."""

import re
from typing import Any

from astropy import units

from faintline.core.errors import InputError
from faintline.physics.units import CMB_TEMPERATURE_UNITS, INTENSITY_UNITS

_UNITS = [*CMB_TEMPERATURE_UNITS, *INTENSITY_UNITS]
_KELVIN = re.compile(r"([mu]?)K[\s_,(-]*(CMB|thermo\w*)\)?", re.IGNORECASE)
_JANSKY = re.compile(r"([kKM]?)(?i:Jy\s*(/\s*sr|[ .]sr\^?-1))")
_NOT_OURS = re.compile(r"RJ|rayleigh|antenna|K_?(b|mb|ant)\b|beam|pix", re.IGNORECASE)


def usual_spelling(unit: str) -> str:
    """A CMB temperature or an intensity as the package spells it. Any other unit is left as it is."""
    text = re.sub("[\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]|^mu|^micro", "u", unit.strip())
    if kelvin := _KELVIN.fullmatch(text):
        return f"{kelvin[1].lower()}K_CMB"
    if jansky := _JANSKY.fullmatch(text):
        return f"{jansky[1].replace('K', 'k')}Jy/sr"
    return "" if text.lower() in ("unknown", "none", "n/a") else text


def intensity_unit(stated: str, given: str | None) -> tuple[str, float]:
    """One of the package's units, and the size in it of the values of a map whose file has `stated` one."""
    unit, parsed = usual_spelling(given) if given else stated, _parsed(stated)
    if _NOT_OURS.search(stated):
        raise InputError(f"the map is in '{stated}'; convert it to one of {', '.join(_UNITS)}")
    if unit not in _UNITS:
        if parsed is not None and parsed.is_equivalent("Jy/sr") and _parsed(unit) == parsed:
            return "Jy/sr", float(parsed.to("Jy/sr"))
        cause = f"the unit '{unit}' is unknown or ambiguous" if unit else "the file states no unit"
        raise InputError(f"{cause}; set unit to one of {', '.join(_UNITS)}")
    # A bare K or mK leaves open only the kind of temperature.
    own = units.Unit(unit.removesuffix("_CMB"))
    if stated != unit and (stated in _UNITS or (parsed is not None and parsed != own)):
        raise InputError(f"unit is {unit}, but the file is in {stated}; leave the key out, or mend the file")
    return unit, 1.0


def is_pure_number(stated: str) -> bool:
    """Whether a map's unit leaves it free to be a convergence or a Compton y."""
    return stated not in _UNITS and _parsed(stated) is None and not _NOT_OURS.search(stated)


def _parsed(text: str) -> Any:
    """The unit that astropy sees in the text, if there is one."""
    unit = units.Unit(re.sub("(?i)kelvin", "K", text), parse_strict="silent")
    return None if isinstance(unit, units.UnrecognizedUnit) or unit == units.one else unit
