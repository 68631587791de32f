"""What a file's headers and comments say that its numbers are: their unit, and C_ell or D_ell."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.units import C_KM_S, CMB_TEMPERATURE_UNITS, INTENSITY_UNITS
from faintline.records.measurements import spelling

DEFAULT_UNIT = "Jy/sr"
KNOWN_UNITS = (*INTENSITY_UNITS, *CMB_TEMPERATURE_UNITS)

_POWER = r"(?:\s*(?:\^|\*\*)?\s*[({]?[-+]?[12](?![\d.])[)}]?)?"
_MAP_UNIT = r"([kKMmuUn]?)(?:((?i:Jy))|K(?:[\s_,(-]*((?i:CMB|thermo\w*))\)?)?)"
_ASCII = str.maketrans(
    {"µ": "u", "μ": "u", "²": "^2", "³": "^3", "¹": "1", "⁻": "-", "−": "-", "·": " ", "ℓ": "l"}  # noqa: RUF001
)

# In prose, a unit of surface brightness, whether we can convert it or not.
_IN_PROSE = re.compile(
    rf"(?<![\w/])(?:\(?[kKMmun]?(?i:Jy{_POWER}\s*(?:/\s*(?:sr|beam|pix\w*|arc\w+|deg)|sr\s*\^?-1)){_POWER}"
    rf"|[muUM]?K[_ ]?(?i:CMB|RJ)\b|[mu]K(?![A-Za-z_])|[nm]?W\s*/?\s*m\^?-?2\s*/?\s*sr)"
)
_D_ELL = re.compile(
    r"(?<![a-z])d_?\{?\\?(?:ell|l)\b|(?:ell|\bl)\s*\*?\s*\(\s*\\?(?:ell|l)\s*\+\s*1\s*\)"
    r"(?:\s*/\s*\(?2\s*\*?\s*\\?(?:pi|π)\)?)?\s*\*?\s*c_?\{?\\?(?:ell|l)\b"
)
_C_ELL = re.compile(r"(?<![a-z])c_?\{?\\?(?:ell|l)\b")

_GHZ_IN = {"hz": 1e-9, "khz": 1e-6, "mhz": 1e-3, "ghz": 1.0, "thz": 1e3, "1/cm": C_KM_S / 1e4}
_MICRONS_IN = {"angstrom": 1e-4, "nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_SPECTRAL_SPELLINGS = {
    r"microns?|micromet(er|re)s?|mum": "um",
    r"nanomet(er|re)s?": "nm",
    r"millimet(er|re)s?": "mm",
    r"a|aa|å|ang|[aå]ngstr(o|oe|ö)ms?": "angstrom",
    r"1?/cm|cm(\^|\*\*)?[({]?-1[)}]?|icm|invcm|kayser": "1/cm",
}


def in_ascii(text: str) -> str:
    """Text with its Greek letters and raised digits spelt out."""
    return text.translate(_ASCII)


def map_units(text: str) -> frozenset[str]:
    """The units of the maps in the unit of a level or a spectrum, such as {"MJy/sr"} for "MJy2 / sr".

    A temperature that is not said to be the CMB's stays "K". Any other unit is left as it is.
    """
    plain = re.sub(r"\\mu\s*|mu(?=K)|micro(?=K)", "u", text.translate(_ASCII))
    plain = re.sub(r"\\(?:math)?rm|[${}]", "", plain).strip()
    if plain.lower() in ("", "1", "-", "none", "unknown", "dimensionless", "unitless", "y", "compton_y"):
        return frozenset()
    rest = re.sub(rf"(?:{_MAP_UNIT}|(?i:sr)|[)\]]){_POWER}", "", plain)
    if rest.strip(" /*.([x"):
        return frozenset([text])
    return frozenset(_spelt(*parts) for parts in re.findall(_MAP_UNIT, plain))


def _spelt(prefix: str, jansky: str, cmb: str) -> str:
    if jansky:
        return f"{prefix.replace('K', 'k')}Jy/sr"
    return f"{prefix.replace('U', 'u')}K_CMB" if cmb else f"{prefix}K"


def units_in_notes(notes: Iterable[str]) -> frozenset[str]:
    """The units that comments name. One that follows a number, "from" or "per" is something else's."""
    found: set[str] = set()
    for note in notes:
        line = note.translate(_ASCII)
        for match in _IN_PROSE.finditer(line):
            before = line[: match.start()]
            if scale := re.search(r"(?:\bin|units of|\[)\s*((?:10\s*(?:\^|\*\*)|1[eE])\S+\s*)$", before):
                found.add(scale[1] + match[0])
            elif not re.search(r"(?:\d|\bfrom|\bper|\bnot|\bnot in)\s*$", before):
                found |= map_units(match[0])
    return frozenset(found)


def agrees(given: str, stated: Collection[str]) -> bool:
    """Whether a unit of ours is one of those that a file states, where "uK" can be "uK_CMB"."""
    return given in stated or given.removesuffix("_CMB") in stated


def unit_for(name: str, unit: str | Mapping[str, str] | None) -> str | None:
    """The unit that a config's `unit` gives a field, if it gives one."""
    return unit if unit is None or isinstance(unit, str) else unit.get(spelling(name, unit))


def reconciled(name: str, stated: Collection[str], given: str | None) -> str | None:
    """The unit of a field, from those that its file allows and the one that the user gives."""
    said = " or ".join(sorted(stated))
    if given and stated and not agrees(given, stated):
        raise InputError(f"unit is {given}, but the file gives '{name}' in {said}; correct one of them")
    if given or not stated:
        return given
    if len(stated) > 1:
        raise InputError(f"the file names {said}; state with `unit` which is that of '{name}'")
    if f"{said}_CMB" in KNOWN_UNITS:
        raise InputError(
            f"the file is in {said}, which could be a CMB or a Rayleigh-Jeans temperature; "
            f'state unit = "{said}_CMB", or convert it to Jy/sr'
        )
    if said not in KNOWN_UNITS:
        raise InputError(f"the file is in '{said}'; convert it to one of {', '.join(KNOWN_UNITS)}")
    return said


def quantities_in(texts: Iterable[str]) -> set[str]:
    """Which of C_ell and D_ell some headers or comments name."""
    text = "\n".join(texts).translate(_ASCII).lower()
    rest = _D_ELL.sub("", text)
    return {name for name, is_named in (("D_ell", rest != text), ("C_ell", _C_ELL.search(rest))) if is_named}


def reconciled_quantity(stated: Collection[str], given: str | None) -> str:
    """C_ell or D_ell, from those that a file names and the user's `quantity`."""
    if given and stated and given not in stated:
        raise InputError(f"quantity is {given}, but the file says that it holds {min(stated)}")
    if not given and len(stated) > 1:
        raise InputError("the file names both C_ell and D_ell; state with `quantity` which its values are")
    return given or min(stated, default="C_ell")


def spectral_unit(text: str) -> str | None:
    """A unit of frequency, wavenumber or wavelength in one spelling, or None for anything else."""
    plain = re.sub(r"\s", "", text.translate(_ASCII).lower())
    plain = next((name for spelt, name in _SPECTRAL_SPELLINGS.items() if re.fullmatch(spelt, plain)), plain)
    return plain if plain in _GHZ_IN or plain in _MICRONS_IN else None


def is_wavelength(unit: str) -> bool:
    return spectral_unit(unit) in _MICRONS_IN


def in_ghz(values: Array | Sequence[float], unit: str) -> Array:
    """The frequencies of points that are tabulated in any spectral unit."""
    name, numbers = spectral_unit(unit), np.asarray(values, dtype=float)
    if name is None:
        raise InputError(f"unknown unit '{unit}'; use Hz to THz, 1/cm, Angstrom, nm, um, mm, cm or m")
    if name in _GHZ_IN:
        return _GHZ_IN[name] * numbers
    if (numbers <= 0).any():
        raise InputError(f"a wavelength must be positive, not {numbers.min():g}")
    return C_KM_S / (_MICRONS_IN[name] * numbers)
