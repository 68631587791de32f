"""What a table of 3D spectra says of its units, held against what the user says."""

import re
from collections.abc import Iterator, Sequence

from faintline.core.errors import InputError, located
from faintline.io.measurement_units import Unit
from faintline.io.selection import Selection
from faintline.io.stated_units import DEFAULT_UNIT, in_ascii, map_units, units_in_notes
from faintline.io.tables import Table
from faintline.physics.units import LINE_UNITS, unknown_unit
from faintline.records.power_spectra import LENGTHS_IN

_POWER = r"(?:\^?\(?([-+]?\d)\)?)?"
_LENGTH = re.compile(
    rf"(/?)(?:\((h\^?-1\*?c?Mpc|c?Mpc\*?h\^?-1|c?Mpc/h|h/c?Mpc|c?Mpc)\)|(c?Mpc|h(?!ermo))){_POWER}"
)
_WITH_H = re.compile(
    r"(?<![a-z])(h[ _]*(/|per_|\^?\{?-[13]\}?)?[ _]*c?Mpc|Mpc\^?\d?[ _]*(/|per_)[ _]*h(?![a-z]))", re.I
)
_WITHOUT_H = re.compile(r"\b1\s*/\s*c?Mpc|Mpc\^?\{?-1|K\^?2\s*c?Mpc\^?[23]")
_STATED_H = re.compile(r"(?<![\w/])h\s*=\s*(0?\.\d+)")
_RAYLEIGH_JEANS = re.compile(r"(?<=K)[_ ]?\(?RJ\)?")


def power_unit(
    table: Table,
    axes: Sequence[str],
    selection: Selection,
    given: Unit | None,
    h: float | None,
    quantity: str,
) -> Unit:
    """The cubes' unit. Lengths must be in Mpc/h if `h` is given and in Mpc if not, as `quantity` has them."""
    chosen = [given] if isinstance(given, str) else list((given or {}).values())
    for unit in chosen:
        if unit not in LINE_UNITS:
            raise unknown_unit(unit, LINE_UNITS)
    stated: set[str] = set()
    with located(table.path):
        said = list(_stated(table, selection, [*axes, "value", "sigma"]))
        for column, text in said:
            with located(f"column '{column}' is in {text}"):
                rest = _without_lengths(text, None if column in axes else quantity, h)
                if column in axes and rest:
                    raise InputError("give wavenumbers in 1/Mpc or h/Mpc")
                stated |= _brightness(rest, chosen)
                if rest.strip("()") in LINE_UNITS and table.text("field1") == table.text("field2"):
                    raise InputError(
                        f"a field's own spectrum goes as the square of {rest.strip('()')}; if this is a "
                        "cross-power, name its two fields in the columns field1 and field2"
                    )
        _check_prose(" ".join([*table.notes, *table.headings.values()]), h, trust_columns=bool(said))
        for text in () if stated else units_in_notes(table.notes):
            with located(f"its comments say {text}"):
                stated |= _brightness(text, chosen)
        if not given and len(stated) > 1:
            raise InputError(f"the file names {' and '.join(sorted(stated))}; state each cube's with `unit`")
    return given or min(stated, default=DEFAULT_UNIT)


def _stated(table: Table, selection: Selection, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    for column in columns:
        texts = [table.units.get(column), table.given_unit(column, selection)] if column in table else []
        if column == "value":
            texts += [cell for name in ("unit", "units") if name in table for cell in table.raw(name)]
        yield from ((column, text) for text in dict.fromkeys(texts) if text)


def _without_lengths(text: str, quantity: str | None, h: float | None) -> str:
    """The rest of a unit, whose lengths must be those of `quantity`, or else of a wavenumber."""
    plain = re.sub(r"\\(?:math)?rm|\\,|[${}\s]", "", in_ascii(text).replace("**", "^").replace("-^", "^-"))
    plain = re.sub("(?i)mpc", "Mpc", plain).replace("H", "h")
    lengths = hubbles = 0
    for below, group, single, power in _LENGTH.findall(plain):
        part, exponent = group or single, int(power or 1) * (-1 if below else 1)
        exponent *= -1 if part.startswith("h/") else 1
        lengths += exponent * ("Mpc" in part)
        hubbles += exponent * ("h" in part) * (1 if part == "h" else -1)
    if lengths != (wanted := LENGTHS_IN[quantity] if quantity else -1):
        if not quantity:
            raise InputError("give wavenumbers in 1/Mpc or h/Mpc")
        if plain in ("%", "percent", "dex"):
            raise InputError("give it in the unit of the power itself")
        if re.fullmatch(r".*Jy\^?2(/sr|sr\^?-1)", plain):
            raise InputError("that is the unit of an angular spectrum, which a bandpowers likelihood fits")
        fitting = [name for name, count in LENGTHS_IN.items() if count == lengths]
        remedy = f'; if it holds {fitting[0]}, set quantity = "{fitting[0]}"' if fitting else ""
        raise InputError(f"the unit of {quantity} has {f'Mpc^{wanted}' if wanted else 'no length'}{remedy}")
    if hubbles != (-lengths if h else 0):
        if hubbles == -lengths:
            raise InputError("state the `h` that its authors took")
        raise InputError(
            f"h = {h:g} says that lengths are in Mpc/h" if h and not hubbles else "its h does not fit"
        )
    return re.sub(r"^1$", "", _LENGTH.sub("", plain).strip("*."))


def _brightness(text: str, chosen: Sequence[str]) -> frozenset[str]:
    """The maps' units in `text`, which must be among any that the user has `chosen`."""
    found = map_units(_RAYLEIGH_JEANS.sub("", text))
    for unit in found:
        if unit not in LINE_UNITS:
            raise InputError(f"convert it to one of {', '.join(LINE_UNITS)}")
        could_be = {unit} if "RJ" in text else {unit, f"{unit}_CMB"}
        if chosen and not could_be.intersection(chosen):
            raise InputError(f"but unit is {' and '.join(chosen)}; correct one of them")
    return found


def _check_prose(text: str, h: float | None, *, trust_columns: bool) -> None:
    text = in_ascii(text)
    if not trust_columns:
        with_h = _WITH_H.search(text)
        without_h = _WITHOUT_H.search(_WITH_H.sub("", text))
        if with_h and not without_h and not h:
            raise InputError(f"the file speaks of '{with_h[0]}'; state the `h` that its authors took")
        if without_h and not with_h and h:
            raise InputError(
                f"the file speaks of '{without_h[0]}', but h = {h:g} says that lengths are in Mpc/h"
            )
    if h and (noted := _STATED_H.findall(text)) and all(abs(float(each) - h) > 0.005 for each in noted):
        raise InputError(f"h is {h:g}, but the file says h = {noted[0]}; correct one of them")
