"""Where a text table's rows begin, and what the lines above them say of its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from faintline.core.errors import InputError
from faintline.io.cells import SEPARATORS, is_comment, is_number, numeric_separator, split, without_comment

Form: TypeAlias = Mapping[str, Sequence[str]]
"""The columns that are needed, each with patterns for the other names that it goes by, best first."""

SEARCHED_LINES = 1000

# Enough to tell "nu(GHz)" from "n(z)", and a row of units from one of data.
_UNIT_WORD = re.compile(
    r"(?<![a-z])([kmgt]?hz|[kmuµμn]?jy|[muµμn]?k_?(cmb|rj)|[muµμn]k|[uµμnmc]m|microns?|angstroms?|deg(rees?)?"
    r"|rad|arcmin|arcsec|[ml]_?sun|sol(mass|lum)|[mk]pc|dex|mag|sr|db)(?![a-z])",
    re.IGNORECASE,
)
_BRACKETED = re.compile(r"(.*?)(\s*)(?:\[(.*)\]|\((.*)\))")
_NO_UNIT = re.compile(r"-*|none|n/a|unitless|dimensionless", re.IGNORECASE)
_LONGEST_HEADING = 200


@dataclass(frozen=True)
class Header:
    """`start` is the index of the first line below it. `places` gives each needed column's index."""

    start: int
    separator: str
    headings: Sequence[str]
    places: Mapping[str, int]


def folded(name: str) -> str:
    """A column's name without the differences of case and spacing."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def name_and_unit(heading: str) -> tuple[str, str]:
    """The two parts of a heading such as "nu (GHz)". The unit can be empty."""
    if len(heading) <= _LONGEST_HEADING and (parts := _BRACKETED.fullmatch(heading)) and parts[1]:
        if parts[3] is not None:
            return folded(parts[1]), _unit(parts[3])
        if parts[2] or _UNIT_WORD.search(parts[4]):
            return folded(parts[1]), _unit(parts[4])
    return folded(heading), ""


def place_of(column: str | int, headings: Sequence[str]) -> int | None:
    """The index of the column with this number, whole heading or name."""
    if isinstance(column, str):
        for names in (list(map(folded, headings)), [name_and_unit(heading)[0] for heading in headings]):
            if names.count(folded(column)) > 1:
                raise InputError(f"two columns are named '{column}'")
            if folded(column) in names:
                return names.index(folded(column))
        if not column.isdecimal():
            return None
    return int(column) - 1 if 0 < int(column) <= len(headings) else None


def is_rule(line: str) -> bool:
    """Whether a line only underlines the header."""
    return ("--" in line or "==" in line) and not line.strip("-=,;|:+ \t")


def units_row(line: str, separator: str, width: int) -> list[str] | None:
    """Each column's unit, if the line gives them."""
    cells = split(line.strip(" ").lstrip("#"), separator)
    if separator != " ":
        cells += [""] * (width - len(cells))
    if len(cells) < width or any(cells[width:]) or any(map(is_number, cells)):
        return None
    known = [bool(_UNIT_WORD.search(cell) or re.fullmatch(r"\[.*\]", cell)) for cell in cells]
    is_prose = any(
        len(cell.split()) > 3 or (is_comment(line) and not is_unit and _unit(cell))
        for cell, is_unit in zip(cells, known, strict=True)
    )
    # A row of data begins with its label, where one of unknown units has a blank or a dash.
    is_likely = any(known) or (not is_comment(line) and any(cells) and not cells[0].strip("-"))
    if is_prose or not is_likely or (is_comment(line) and re.search(r"\bin\b|:", line)):
        return None
    return [_unit(re.sub(r"^\[(.*)\]$|^\(([^()]*)\)$", r"\1\2", cell)) for cell in cells[:width]]


def ecsv_header(lines: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The unit of each column of an ECSV file, and the lines of its metadata."""
    import yaml

    end = next((index for index, line in enumerate(lines) if not line.startswith("#")), len(lines))
    text = "\n".join(line[2:] for line in lines[1:end] if line.startswith("# "))
    try:
        header = yaml.load(text, yaml.BaseLoader)  # makes only text, lists and dicts, whatever the tags
        units = {folded(column["name"]): _unit(column.get("unit", "")) for column in header["datatype"]}
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError("its ECSV header is damaged") from None
    return units, text.partition("\nmeta:")[2].split("\n")


def find_header(
    lines: Sequence[str], forms: Sequence[Form], chosen: Mapping[str, str | int], headerless: bool
) -> Header:
    """The last line above the data that names all the columns of a form, or those `chosen` for them.

    Failing that, columns are known by their numbers, or with `headerless` by the last form's order.
    """
    forms = [form for form in forms if chosen.keys() & form.keys()] or forms
    numbered = not any(isinstance(chosen.get(name, name), str) for name in forms[-1])
    if not numbered and (header := _named_header(lines, forms, chosen)):
        return header
    if (numbered or headerless) and (header := _header_above_numbers(lines)):
        places = _places(header.headings, forms[-1], chosen)
        if len(set(places.values())) == len(forms[-1]):
            return replace(header, places=places)
        if not chosen and _is_in_order(lines, header, list(forms[-1])):
            return replace(header, places={name: place for place, name in enumerate(forms[-1])})
    raise InputError(_why_no_header(lines, forms[-1], chosen))


def _unit(text: str) -> str:
    return "" if _NO_UNIT.fullmatch(text.strip()) else text.strip()


def _headings(line: str, separator: str) -> list[str]:
    line = re.sub(r"^\s*#+ *(columns?\s*[:=]\s*)?", "", line, flags=re.IGNORECASE)
    if separator != " " or '"' in line or not ("[" in line or "(" in line):
        return split(line, separator)
    return re.findall(r"(?:\[[^][]*\]|\([^()]*\)|\S)+(?:\s+(?:\[[^][]*\]|\([^()]*\)))?", line)


def _places(headings: Sequence[str], form: Form, chosen: Mapping[str, str | int]) -> dict[str, int]:
    places = {}
    for name, patterns in form.items():
        place = place_of(chosen.get(name, name), headings)
        if place is None and name not in chosen:
            place = _place_by_pattern(headings, patterns)
        if place is not None:
            places[name] = place
    return places


def _place_by_pattern(headings: Sequence[str], patterns: Sequence[str]) -> int | None:
    """The one column that the best of these patterns finds."""
    for pattern in patterns:
        if alike := [i for i, each in enumerate(headings) if re.fullmatch(pattern, name_and_unit(each)[0])]:
            return alike[0] if len(alike) == 1 else None
    return None


def _named_header(
    lines: Sequence[str], forms: Sequence[Form], chosen: Mapping[str, str | int]
) -> Header | None:
    found, is_plain = None, False
    for index, line in enumerate(lines[:SEARCHED_LINES]):
        commented = is_comment(line)
        if found and not commented and (separator := _row_separator(line, found)):
            return found if is_plain else replace(found, separator=separator)
        # A comment can be the header, but only if no plain line is.
        if (commented and is_plain) or numeric_separator(line):
            continue
        if header := _as_header(line, index, forms, chosen):
            found, is_plain = header, not commented
    # A comment that has not as many words as the rows have cells is prose.
    has_numbers = any(map(numeric_separator, lines[:SEARCHED_LINES]))
    return found if is_plain or not has_numbers else None


def _as_header(
    line: str, index: int, forms: Sequence[Form], chosen: Mapping[str, str | int]
) -> Header | None:
    for separator in (",", ";", "\t", "|", " "):
        headings = _headings(line if is_comment(line) else without_comment(line), separator)
        if separator == "\t" and len(headings) < 2:
            continue
        for form in forms:
            try:
                places = _places(headings, form, chosen)
            except InputError:
                if all(folded(str(chosen.get(name, name))) in folded(line) for name in form):
                    raise
                continue
            if len(set(places.values())) == len(form):
                return Header(index + 1, separator, headings, places)
    return None


def _row_separator(line: str, header: Header) -> str | None:
    """The separator that makes a row of data of this line. A commented header can have another."""
    width = max(place for place, heading in enumerate(header.headings) if heading) + 1
    for separator in (header.separator, *SEPARATORS):
        cells = split(without_comment(line), separator)
        if len(cells) >= width and not any(cells[len(header.headings) :]) and any(map(is_number, cells)):
            return separator
    return None


def _first_row(lines: Sequence[str]) -> tuple[int, str] | None:
    """The index and separator of the first line in which numbers fill half the cells or more."""
    for index, line in enumerate(lines[:SEARCHED_LINES]):
        if separator := numeric_separator(line):
            if len(split(without_comment(line), separator)) > 1:
                return index, separator
            continue
        for separator in SEPARATORS:
            cells = split(without_comment(line), separator)
            if len(cells) > 1 and 2 * sum(map(is_number, cells)) >= len(cells):
                return index, separator
    return None


def _header_above_numbers(lines: Sequence[str]) -> Header | None:
    """The nearest line above the rows that has a heading for each column, or else empty headings."""
    if not (first := _first_row(lines)):
        return None
    start, separator = first
    cells = split(without_comment(lines[start]).strip(), separator)
    width = len(cells) if cells[-1] else len(cells) - 1
    if separator == "\t":
        width = sum(map(bool, cells))  # Tabs are often repeated to align the columns.
    for index in sorted(range(start), key=lambda index: (is_comment(lines[index]), -index)):
        line = lines[index]
        for between in (separator, *SEPARATORS):
            headings = _headings(line.rstrip(f"{between} "), between)
            is_heading = len(headings) == width and not (is_rule(line) or any(map(is_number, headings)))
            only_units = units_row(line, between, width) and not re.search(r"\w\s*[\[(_]", line)
            if is_heading and not only_units:
                below = index + 1 if _only_notes(lines[index + 1 : start], separator, width) else start
                return Header(below, separator, headings, {})
    above = start - 1
    has_units = start > 0 and units_row(lines[above], separator, width)
    return Header(above if has_units else start, separator, [""] * width, {})


def _only_notes(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether these lines hold nothing but comments, rules and units."""
    return all(
        is_comment(line) or is_rule(line) or not line.strip(" \t,;") or units_row(line, separator, width)
        for line in lines
    )


def _is_in_order(lines: Sequence[str], header: Header, names: Sequence[str]) -> bool:
    """Whether the table has just these columns, and nothing above them says that they are others."""
    if len(header.headings) != len(names):
        return False
    if any(place_of(name, header.headings) not in (None, place) for place, name in enumerate(names)):
        return False
    return not any(header.headings) or _only_notes(lines[: header.start], header.separator, len(names))


def _why_no_header(lines: Sequence[str], form: Form, chosen: Mapping[str, str | int]) -> str:
    candidates = [_headings(line, between) for line in lines[:SEARCHED_LINES] for between in SEPARATORS]
    candidates = [list(dict.fromkeys(each)) for each in candidates if not any(map(is_number, each))]
    named = {name: column for name, column in chosen.items() if isinstance(column, str)}
    nearest = max(reversed(candidates), key=lambda each: len(_places(each, form, named)), default=[])
    if not _places(nearest, form, named):
        nearest = list(header.headings) if (header := _header_above_numbers(lines)) else []
    missing = next(
        (name for name in form if name not in _places(nearest, form, chosen)), next(iter(form), "z")
    )
    cause = f"no line names the columns {', '.join(str(chosen.get(name, name)) for name in form)}"
    if any(nearest):
        shown = ", ".join(heading[:40] for heading in nearest[:24] if heading)
        cause += f"; '{chosen.get(missing, missing)}' is missing from a header that has {shown}"
    elif nearest:
        cause += f"; the table has {len(nearest)} columns and no header"
    return f"{cause}. The key `columns` can give each one's header or number, as in {{ {missing} = 2 }}"
