"""The type and the default of a config's key, in the words of the manual."""

import json
import re
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from faintline.config.paths import NamesFile
from faintline.config.schema import Either, Section

NOUNS = {bool: "true or false", int: "integer", float: "number", str: "text", Any: "value"}
COUNTABLE = r"(^|or )(integer|number|setting|file|text|value|pair|list|table)"
LONGEST_LIST = 4


def listed(words, conjunction):
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def shown(value):
    """A value as TOML has it, with numbers rounded and a long list cut short."""
    if isinstance(value, list):
        cut = value if len(value) <= LONGEST_LIST else value[:2]
        return "[" + ", ".join(map(shown, cut)) + (", …]" if cut != value else "]")
    return f"{value:.6g}" if isinstance(value, float) else json.dumps(value)


def default_of(key):
    if key.is_required():
        return "required"
    is_absent = key.default is None or isinstance(key.default, Section | dict) or key.default == []
    return "" if is_absent else f"`{shown(key.default)}`"


def type_of(key):
    return Annotated[key.annotation, *key.metadata] if key.metadata else key.annotation


def forms(kind, metadata=()):
    """Each type that a value can have, with its metadata."""
    if get_origin(kind) is Annotated:
        inner, *more = get_args(kind)
        either = next((each for each in more if isinstance(each, Either)), None)
        if either and (either.usual, either.other) == (float, str):
            yield "setting", ()
            return
        for part in (either.usual, either.other) if either else (inner,):
            yield from forms(part, (*metadata, *more))
    elif get_origin(kind) in (Union, UnionType):
        for part in get_args(kind):
            yield from forms(part, metadata)
    elif kind is not NoneType:
        yield kind, metadata


def is_section(kind):
    return isinstance(kind, type) and issubclass(kind, Section)


def type_name(kind):
    names = []
    for form, metadata in forms(kind):
        if get_origin(form) is Literal:
            names += [f"`{shown(value)}`" for value in get_args(form)]
        elif get_origin(form) in (list, dict):
            entries = re.sub(COUNTABLE, r"\1\2s", type_name(get_args(form)[-1]))
            entries = "values" if "true or false," in entries else entries
            limits = [part for each in metadata for part in getattr(each, "metadata", [each])]
            is_pair = any(getattr(limit, "max_length", None) == 2 for limit in limits)
            holder = "table" if get_origin(form) is dict else "pair" if is_pair else "list"
            names.append(f"{holder} of {entries}")
        elif form is str and (files := [each for each in metadata if isinstance(each, NamesFile)]):
            names += [*(f"`{shown(word)}`" for word in files[0].words), "file"]
        else:
            names.append("table" if is_section(form) else NOUNS.get(form, form))
    return listed(list(dict.fromkeys(names)), "or")


def tables_in(kind, path):
    """The sections that a key can hold, each with its name in TOML."""
    for form, _ in forms(kind):
        if is_section(form):
            yield form, f"[{path}]"
        elif get_origin(form) is dict:
            yield from tables_in(get_args(form)[-1], f"{path}.NAME")
        elif get_origin(form) is list:
            yield from ((schema, f"[{name}]") for schema, name in tables_in(get_args(form)[0], path))
