"""Bandpasses and redshift distributions, from tables as their authors saved them."""

import re
from pathlib import Path

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath
from faintline.io.selection import WHOLE, Selection
from faintline.io.stated_units import in_ghz, is_wavelength, spectral_unit
from faintline.io.table_headers import name_and_unit
from faintline.io.tables import Table, read_table_as, refuse_unknown_columns
from faintline.physics.bands import Band
from faintline.physics.units import C_KM_S

_FREQUENCY, _WAVELENGTH = r"(nu|f|freq\w*|ν)(_.*)?", r"(wave|wl|wavelength|wavelen|lam|lambda|λ)(_.*)?"  # noqa: RUF001
_BANDPASS = {
    "nu_GHz": (_FREQUENCY, _WAVELENGTH, r"(wn|wavenumber|wave_number)(_.*)?", r"[kmgt]hz|um|microns?|nm"),
    "transmission": (r"(.*_)?(trans\w*\.?|resp\w*|throughput|bandpass|passband|efficiency|rsrf?|tau|t)",),
}
_POINTS = {
    "z": (r"redshift|z_?(mid|cent(er|re)|c|mean)",),
    "nz": (r"n_?(of_)?\(?z\)?|p_?\(?z\)?|dn_?/?dz|pdf|counts?|n",),
}
_HISTOGRAM = {
    "z_min": (r"z_?(min|lo|low|lower|left)",),
    "z_max": (r"z_?(max|hi|high|up|upper|right)",),
    "count": (r"counts|n|number|n_?gal",),
}
_UNIT_IN_NOTE = re.compile(r"(?:\bin\s+|\bunits?\s*[:=]\s*|[\[(]\s*)([^\s\]),;]*[^\s\]),;.])", re.IGNORECASE)
_BARE_UNIT = re.compile(
    r"(\d[\s-]*|from\s+)?(?<![a-z])([kmgt]?hz|microns?|[uµμn]m|angstroms?)(?![a-z])", re.IGNORECASE
)
_MARKS_NO_VALUE = re.compile(r"-(1|9+)(\.0*|\.9+)?")


def read_bandpass(path: FilePath, nu_GHz: float, selection: Selection = WHOLE) -> Band:
    """The band of nominal frequency `nu_GHz`, from the table at `path`.

    Its columns are nu_GHz, in any spectral unit, and transmission; `selection` can name them and the unit.
    """
    refuse_unknown_columns(selection, _BANDPASS)
    table = read_table_as(Path(path), [_BANDPASS], headerless=True, selection=selection)
    points, transmission = _curve(table, "nu_GHz", "transmission", selection)
    with located(path):
        scale = table.units.get("transmission") or table.given_unit("transmission", selection) or ""
        if "db" in scale.lower():
            raise InputError("the transmission is in decibels; give it as a ratio")
        if unit := _spectral_unit(table, selection):
            return Band.from_table(nu_GHz, in_ghz(points, unit), transmission)
        _refuse_wavelengths(nu_GHz, points, transmission)
        try:
            return Band.from_table(nu_GHz, points, transmission)
        except InputError as error:
            hint = '; another unit is stated as in units = { nu_GHz = "um" }'
            raise InputError(f"{error}{hint}" if "GHz" in str(error) else str(error)) from None


def read_nz(path: FilePath, selection: Selection = WHOLE) -> tuple[Array, ...]:
    """The columns z and nz at `path`, or z_min, z_max and count; `selection` can name them and cut rows."""
    refuse_unknown_columns(selection, _POINTS | _HISTOGRAM)
    table = read_table_as(Path(path), [_HISTOGRAM, _POINTS], headerless=True, selection=selection)
    is_histogram = all(name in table for name in _HISTOGRAM) and not selection.columns.keys() & _POINTS.keys()
    redshift, *_, number = _HISTOGRAM if is_histogram else _POINTS
    if unit := table.units.get(redshift) or table.given_unit(redshift, selection):
        raise InputError(f"{path}: column '{redshift}' is in {unit}, but a redshift has no unit")
    if re.match(r"log|ln|dex", table.units.get(number, "") + table.headings[number].lower()):
        raise InputError(f"{path}: column '{table.headings[number]}' is a logarithm; give n(z) itself")
    values = table.numbers(number)
    for row in np.flatnonzero(values < 0).tolist():
        if _MARKS_NO_VALUE.fullmatch(f"{values[row]:g}"):
            raise table.error(
                row,
                f"{number} is {values[row]:g}, which marks a missing value; "
                f"rows = {{ {number} = [0, inf] }} leaves such rows out",
            )
    if is_histogram:
        return table.numbers("z_min"), table.numbers("z_max"), values
    return _curve(table, "z", "nz", selection)


def _curve(table: Table, abscissa: str, ordinate: str, selection: Selection) -> tuple[Array, Array]:
    """Two columns that make one curve."""
    x, y = table.numbers(abscissa), table.numbers(ordinate)
    if (np.diff(x) >= 0).all():
        return x, y
    if (np.diff(x) <= 0).all():
        return x[::-1], y[::-1]  # so that the two points of a step keep their order
    names = "|".join([abscissa.lower(), *(_BANDPASS | _POINTS)[abscissa]])
    heading, _ = name_and_unit(table.headings[abscissa.lower()])
    is_named = abscissa in selection.columns or re.fullmatch(names, heading)
    if not is_named and abs(np.sign(np.diff(y)).sum()) == y.size - 1:
        raise InputError(
            f"{table.path}: {abscissa} is in no order but {ordinate} is, so the columns seem to be swapped; "
            f"say which is which, as in columns = {{ {abscissa} = 2, {ordinate} = 1 }}"
        )
    seen: dict[float, float] = {}
    for row, (place, value) in enumerate(zip(x.tolist(), y.tolist(), strict=True)):
        if seen.setdefault(place, value) != value and x[row - 1] != place:
            raise table.error(
                row,
                f"{abscissa} = {place:g} has a second value; if there are several curves, pick one by `rows`",
            )
    return x, y


def _spectral_unit(table: Table, selection: Selection) -> str | None:
    """The unit of a bandpass's first column, from its heading, the comments and `units`."""
    heading = table.headings["nu_ghz"]
    stated = table.units.get("nu_ghz") or _unit_in_name(heading)
    given = table.given_unit("nu_GHz", selection)
    # A comment that happens to have two parts is taken for the headings.
    notes = "\n".join([*table.notes, heading, table.headings["transmission"]]).lower()
    words = [*_UNIT_IN_NOTE.findall(notes), heading]
    # After a number, a unit is part of the filter's name.
    words = [word for word in words if spectral_unit(word) and len(word) > 1] or [
        unit for before, unit in _BARE_UNIT.findall(notes) if not before
    ]
    noted = {unit for word in words if (unit := spectral_unit(word))}
    allowed = {spectral_unit(stated) or stated} if stated else noted
    if given and allowed and (spectral_unit(given) or given) not in allowed:
        raise InputError(f"units gives {given}, but the file says {stated or ' or '.join(sorted(noted))}")
    unit = given or (min(allowed) if len(allowed) == 1 else None)
    says_wavelength = re.match(rf"({_WAVELENGTH})\b", heading.lower())
    if unit is None and not says_wavelength and re.search("wavelength|lambda", notes) and "freq" not in notes:
        raise InputError('the comments speak of wavelengths; state the unit, as in units = { nu_GHz = "um" }')
    if unit is None and (allowed or says_wavelength):
        cause = (
            f"the comments name {' and '.join(sorted(allowed))}" if allowed else f"'{heading}' has no unit"
        )
        raise InputError(f'{cause}; state the unit, as in units = {{ nu_GHz = "um" }}')
    if unit and spectral_unit(unit) and says_wavelength and not is_wavelength(unit):
        raise InputError(f"the column '{heading}' is a wavelength, so it cannot be in {unit}")
    return unit


def _unit_in_name(heading: str) -> str | None:
    """The unit that ends a name such as freq_MHz or lambda/um."""
    name = re.fullmatch(r"[^\W_]+[\s_/,]+(?:in[\s_])?(.+)", heading)
    return name[1] if name and spectral_unit(name[1]) else None


def _refuse_wavelengths(nu_GHz: float, points: Array, transmission: Array) -> None:
    """Near 550 GHz, which is 550 micron, a table with no unit can overlap the band in either reading."""
    passed = points[transmission >= transmission.max() / 2] if transmission.max() > 0 else points
    if passed.min() <= 0:
        return
    centre = np.sqrt(passed.min() * passed.max())
    as_ghz, as_microns = np.abs(np.log(np.array([centre, C_KM_S / centre]) / nu_GHz))
    if as_microns < min(as_ghz - 0.02, 0.15):
        raise InputError(
            f"the table states no unit, and its band about {centre:.4g} fits nu_GHz = {nu_GHz:g} better in "
            'micron than in GHz; state units = { nu_GHz = "um" } or { nu_GHz = "GHz" }'
        )
