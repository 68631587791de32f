"""The unit of each field in a table of measurements, from what the table and the user say."""

from collections.abc import Mapping, Sequence

from faintline.core.arrays import Names
from faintline.core.errors import InputError, located
from faintline.io.selection import Selection
from faintline.io.stated_units import (
    DEFAULT_UNIT,
    KNOWN_UNITS,
    agrees,
    map_units,
    reconciled,
    unit_for,
    units_in_notes,
)
from faintline.io.tables import Table
from faintline.physics.units import unknown_unit

Unit = str | Mapping[str, str]


def field_units(table: Table, names: Names, selection: Selection, given: Unit | None) -> Unit:
    """One unit, or one for each field. `names` gives each row's fields."""
    for column in ("ell", "ell_min", "ell_max", "z_min", "z_max"):
        if (unit := table.units.get(column) or table.given_unit(column, selection)) not in (None, "1"):
            raise InputError(f"{table.path}: column '{column}' is in {unit}, but it should have no unit")
    if isinstance(given, str) and given not in KNOWN_UNITS:
        raise unknown_unit(given, KNOWN_UNITS)
    fields: list[list[str]] = names.tolist()
    stated = _row_units(table, selection)
    if not any(stated):
        noted = units_in_notes(table.notes)
        with located(f"{table.path}: its comments"):
            if given is None or isinstance(given, str):
                return reconciled(fields[0][0], noted, given) or DEFAULT_UNIT
            # Comments can name the units of some fields only.
            if noted and not any(agrees(unit, noted) for unit in given.values()):
                reconciled(min(given), noted, given[min(given)])
        return given
    allowed: dict[str, frozenset[str]] = {}
    for row, units in enumerate(stated):
        if not units:
            continue
        for name in fields[row]:
            with located(f"{table.path}, line {table.lines[row]}"):
                if unit_for(name, given) or len(units) == 1:
                    reconciled(name, units, unit_for(name, given))
            allowed[name] = allowed.get(name, units) & units
    # A field without dimensions, such as galaxies, can be in rows of several units, and needs none.
    found = {
        name: unit
        for name in dict.fromkeys(name for row in fields for name in row)
        if (unit := unit_for(name, given) or _only(allowed.get(name)))
    }
    for row, units in enumerate(stated):
        ours = [found[name] for name in fields[row] if name in found]
        if not all(any(agrees(unit, [each]) for unit in ours) for each in units):
            raise table.error(
                row,
                f"the row is in {' and '.join(sorted(units))}, which leaves the unit of "
                f"{' or '.join(fields[row])} in doubt; give each field one unit, and state it with `unit`",
            )
    if given is not None and (isinstance(given, str) or found.keys() <= given.keys()):
        return given
    is_one = len(set(found.values())) == 1 and found.keys() == allowed.keys()
    return min(found.values()) if is_one else found


def check_covariance_unit(notes: Sequence[str], unit: Unit) -> None:
    """Refuse a covariance whose comments give it another unit than its data's."""
    used = [unit] if isinstance(unit, str) else list(unit.values())
    if (noted := units_in_notes(notes)) and not any(agrees(each, noted) for each in used):
        raise InputError(f"its comments say {' or '.join(sorted(noted))}, but the data are in {used[0]}")


def _only(units: frozenset[str] | None) -> str | None:
    return min(units) if units and len(units) == 1 else None


def _row_units(table: Table, selection: Selection) -> list[frozenset[str]]:
    """The units of the maps in each row, on which its headers, its unit column and `units` must agree."""
    said = {}
    for column in ("value", "sigma"):
        if column not in table:
            continue
        said[f"the file gives column '{column}' in"] = table.units.get(column, "")
        said[f"`units` gives column '{column}' in"] = table.given_unit(column, selection) or ""
    own = next((name for name in ("unit", "units") if name in table), None)
    cells = table.raw(own) if own else [""] * len(table.lines)
    found = {}
    for cell in dict.fromkeys(cells):
        claims = said | {f"line {table.lines[cells.index(cell)]} is in": cell}
        units = {f"{who} {text}": each for who, text in claims.items() if (each := map_units(text))}
        plain = {frozenset(unit.removesuffix("_CMB") for unit in each): who for who, each in units.items()}
        if len(plain) > 1:
            raise InputError(f"{table.path}: {', but '.join(list(plain.values())[:2])}")
        found[cell] = max(units.values(), key=lambda each: len("".join(each)), default=frozenset())
    return [found[cell] for cell in cells]
