"""The units of a catalogue's columns, and the signs that a column with none stated is in another."""

import re
from typing import Any

import numpy as np
from astropy import units

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.records.catalogues import COLUMN_UNITS

_SPELLINGS = {
    r"(decimal )?deg(ree)?s?( \(?(J2000|ICRS)\)?)?": "deg",
    r"rad(ian)?s?": "rad",
    r"h|hrs?|hours?": "hourangle",
    r"-*|none|null|n/a|unitless|dimensionless|redshift": "",
}
# VizieR puts the unit of a logarithm in square brackets.
_LOGARITHM = re.compile(r"(?:log_?(?:10)?|dex|lg)\s*[(\[]?(.*?)[)\]]?|\[(.*)\]", re.IGNORECASE)
_LOGARITHMS_HEADING = re.compile(r"(log|lg).*|.*_log(10)?", re.IGNORECASE)
_FEWEST_TO_JUDGE = 20
_MOST_MASSIVE_PER_DEG2 = 1e6  # galaxies above 1e10 Msun; the sky has some tens of thousands


def in_usual_unit(name: str, values: Any, heading: str, stated: str, given: str | None) -> Any:
    """A column's values in SIDES's unit, from the one that its file has `stated` or the user has `given`."""
    usual = units.Unit(COLUMN_UNITS[name])
    unit, is_log = _parsed(stated, usual)
    if given is not None:
        own, own_is_log = _parsed(given, usual)
        if own is None:
            raise InputError(f"units: '{given}' is not a unit that is known")
        # Files often state the unit of the number whose logarithm they hold.
        if _spelt(stated) and unit is not None and (own != unit or is_log > own_is_log):
            raise InputError(f"column '{heading}' is in '{stated}', but `units` says '{given}'")
        unit, is_log = own, own_is_log
    elif _LOGARITHMS_HEADING.fullmatch(heading) and not (values > 100).any():
        is_log = True
    if unit is None:
        raise InputError(
            f"column '{heading}' is in '{stated}', which is not a unit that is known; "
            f'give its meaning, as in units = {{ {name} = "{COLUMN_UNITS[name]}" }}'
        )
    if not unit.is_equivalent(usual):
        raise InputError(
            f"column '{heading}' is in '{given or stated}', which cannot be converted to '{usual}'"
        )
    if is_log:
        with np.errstate(over="ignore"):  # infinities are refused, with their rows
            values = 10.0 ** values.astype(float)
    return values if unit == usual else unit.to(usual, values.astype(float))


def refuse_other_angles(ra: Array, dec: Array, masses: Array | None = None) -> None:
    """Refuse positions with no stated unit that are far likelier to be in radians or hours than degrees."""
    if ra.size < _FEWEST_TO_JUDGE or np.abs(ra).max() > 24:
        return
    width, height = np.ptp(ra), np.ptp(dec)
    crowded = masses is not None and np.sum(masses > 1e10) > _MOST_MASSIVE_PER_DEG2 * width * height > 0
    # Mock fields, such as SIDES's, lie within two degrees of the origin.
    if np.abs(ra).max() <= 2 * np.pi and np.abs(dec).max() <= np.pi / 2 and (crowded or ra.max() > 2):
        likely, keys = "radians", 'ra = "rad", dec = "rad"'
    elif ra.min() >= 0 and height > 5 * width > 0:
        likely, keys = "hours", 'ra = "hourangle"'
    else:
        return
    raise InputError(
        f"ra runs from {ra.min():g} to {ra.max():g} and dec from {dec.min():g} to {dec.max():g}, which looks "
        f'like {likely}; say which it is, with units = {{ {keys} }} or units = {{ ra = "deg" }}'
    )


def _spelt(text: str) -> str:
    text = text.strip()
    return next((ours for pattern, ours in _SPELLINGS.items() if re.fullmatch(pattern, text, re.I)), text)


def _parsed(text: str, usual: Any) -> tuple[Any, bool]:
    """The unit, or None if it is unknown, and whether the values are base-10 logarithms."""
    if logarithm := _LOGARITHM.fullmatch(text.strip()):
        text = re.sub(r"^M\w*\s*/\s*(?=M_?s)", "", logarithm[1] or logarithm[2] or "")  # as in log(M/Msun)
    text = re.sub(r"\b([ML])_?(sun|sol|odot)\b", lambda m: f"{m[1].upper()}sun", _spelt(text), flags=re.I)
    unit = units.Unit(text, parse_strict="silent") if text else usual
    is_log = bool(logarithm) and not usual.is_equivalent(units.deg)
    return (None if isinstance(unit, units.UnrecognizedUnit) else unit), is_log
