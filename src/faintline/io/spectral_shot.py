"""A band's total shot noise as a text table."""

import re
from pathlib import Path

from faintline.core.errors import InputError
from faintline.core.files import FilePath
from faintline.io.measurements import asymmetric_record
from faintline.io.selection import WHOLE, Selection
from faintline.io.stated_units import in_ascii
from faintline.io.tables import read_table_as, refuse_unknown_columns
from faintline.records.spectral_shot import SpectralShotPower

_EDGES = ("nu_min_GHz", "nu_max_GHz")
_POWERS = ("value", "sigma", "sigma_low", "sigma_high")


def read_spectral_shot_power(
    path: FilePath, covariance: FilePath | None = None, *, unit: str = "uK", selection: Selection = WHOLE
) -> SpectralShotPower:
    """Read the table at `path`, of nu_min_GHz, nu_max_GHz, value, and sigma or sigma_low and sigma_high.

    Values are in `unit`^2 Hz sr. `covariance` and `selection` are as in `read_bandpowers`.
    """
    refuse_unknown_columns(selection, [*_EDGES, *_POWERS, "unit"])
    table = read_table_as(Path(path), [dict.fromkeys([*_EDGES, "value"], ())], selection=selection)
    expected = dict.fromkeys(_EDGES, "GHz") | dict.fromkeys(_POWERS, f"{unit}^2 Hz sr")
    stated = [(name, table.given_unit(name, selection) or table.units.get(name.lower())) for name in expected]
    if "unit" in table:
        stated += [("value", cell) for cell in table.raw("unit") if cell != unit]
    for name, found in stated:
        if found and _factors(found) != _factors(expected[name]):
            raise InputError(f"{path}: column '{name}' is in {found}, but should be in {expected[name]}")
    bands = {name: table.numbers(name) for name in _EDGES}
    return asymmetric_record(SpectralShotPower, table, covariance, unit=unit, **bands)


def _factors(unit: str) -> list[str]:
    """The factors of a unit, however their powers are spelt and in any order."""
    return sorted(re.split(r"[\s.*]+", re.sub(r"[\^(){}]|\*\*", "", in_ascii(unit)).strip()))
