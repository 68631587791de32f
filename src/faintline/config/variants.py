"""A config of variants: a `base` fit, and the changes that make each of the others from it."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faintline.config.fit import FitConfig
from faintline.config.paths import File, relocated
from faintline.config.schema import Section, read_config, validated
from faintline.config.tables import TableKeys
from faintline.core.errors import InputError, located, suggest
from faintline.io.stored import read_toml

# A prior, a bandpass or an n(z) has several forms, so the keys of two would not mix.
_REPLACED_WHOLE = r"parameters\.[^.]+|fields\..+\.(bandpass|nz)"


class VariantsConfig(Section):
    """A fit, and the changes that make each of its variants.

    base: the config of the fit that the variants start from.
    variants: a table `[variants.NAME]` holds the keys of a fit that differ from the base. They are merged key
        by key, but a prior, a `bandpass` or an `nz` is replaced whole. It can also list dotted keys to take
        out first, as `without`, and name an earlier variant to start from, as `like`.
    """

    base: File
    variants: dict[str, dict[str, Any]]


class _Derivation(Section):
    """The keys of a variant that are not a fit's."""

    like: str | None = None
    without: list[str] = []


def read_variants(path: Path) -> dict[str, FitConfig]:
    """Each variant's whole config, with paths that hold from the folder of `path`."""
    if "likelihoods" in read_toml(path):
        raise InputError(f"{path} is the config of one fit: run it first, and then compare its folder")
    config = read_config(path, VariantsConfig)
    source = path.parent / config.base
    with located(f"{path}: base"):
        base = relocated(read_config(source, FitConfig), source.parent, path.parent)
    tables: dict[str, dict[str, Any]] = {}
    configs = {}
    for name, variant in config.variants.items():
        with located(f"{path}: variants.{name}"):
            _check_name(name, tables)
            own = {key: value for key, value in variant.items() if key in _Derivation.model_fields}
            derivation = validated(own, _Derivation)
            if derivation.like is not None and derivation.like not in tables:
                raise InputError(
                    f"like: no variant above is named '{derivation.like}'; {suggest(derivation.like, tables)}"
                )
            tables[name] = copy.deepcopy(base if derivation.like is None else tables[derivation.like])
            for key in derivation.without:
                _remove(tables[name], key, key)
            _merge(tables[name], {key: value for key, value in variant.items() if key not in own})
            configs[name] = validated(tables[name], FitConfig)
    return configs


def _check_name(name: str, earlier: Mapping[str, Any]) -> None:
    if not re.fullmatch(r"\w([\w ,+-]{0,62}[\w+-])?", name):
        raise InputError("the name goes on a folder, so use up to 64 letters, digits, spaces and _ , + -")
    if name.lower() in map(str.lower, earlier):
        raise InputError("another variant's name differs only in letter case, and could share its folder")


def _remove(table: dict[str, Any], key: str, whole: str) -> None:
    head, _, rest = key.partition(".")
    if key in table:
        del table[key]
    elif isinstance(table.get(head), dict):
        _remove(table[head], rest, whole)
    else:
        raise InputError(f"without: there is no {whole}; {suggest(head, table)}")


def _merge(table: dict[str, Any], changes: Mapping[str, Any], place: str = "") -> None:
    if place.startswith("fields.") and changes.keys() & {"bandpass", "nz"}:
        for key in TableKeys.model_fields:  # they describe the file that is replaced
            table.pop(key, None)
    for key, value in changes.items():
        are_tables = isinstance(value, dict) and isinstance(table.get(key), dict)
        if are_tables and not re.fullmatch(_REPLACED_WHOLE, place + key):
            _merge(table[key], value, f"{place}{key}.")
        else:
            table[key] = value
