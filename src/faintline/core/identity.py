"""Telling whether stored work was made with today's settings, and naming what differs."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy.sparse import csr_array

START_AFRESH = "pass --force to start afresh, or choose another --output"


@dataclass(frozen=True)
class Option:
    """A value with a default. Work that was stored before the option existed had the default."""

    value: Any
    default: Any


class Identity:
    """Nested records and tables as `entries` of dotted names and text, which are what is stored.

    Arrays are hashed, and functions named. Labels are left out, as are the attributes that a record's own
    comparison ignores.
    """

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.entries: dict[str, str] = {}
        self._defaults_of: dict[str, str] = {}  # for each entry at its default, its record's prefix
        self._add_members("", parts)

    def changes_since(self, stored: Mapping[str, str]) -> dict[str, str]:
        """Each name that differs, with how. A new option at its default is no change."""
        changes = {}
        for name in {**self.entries, **stored}:
            was, now = stored.get(name, "absent"), self.entries.get(name, "absent")
            if was != now and not self._is_new_default(name, stored):
                changes[name] = "has changed" if "sha256" in was else f"was {was} and is now {now}"
        return changes

    def _is_new_default(self, name: str, stored: Mapping[str, str]) -> bool:
        if name in stored or name not in self._defaults_of:
            return False
        # A record that was not there at all is a change, whatever it holds.
        return any(other.startswith(self._defaults_of[name]) for other in stored)

    def _add_members(self, prefix: str, members: Mapping[str, Any]) -> None:
        for key, member in members.items():
            name = f"{prefix}{key}"
            if isinstance(member, Option):
                self._add_option(name, member, prefix)
            else:
                self._add(name, member)

    def _add_option(self, name: str, option: Option, prefix: str) -> None:
        own = Identity({name: option.value})
        self.entries |= own.entries
        self._defaults_of |= own._defaults_of
        if own.entries == Identity({name: option.default}).entries:
            self._defaults_of |= dict.fromkeys(own.entries, prefix)

    def _add(self, name: str, value: Any) -> None:
        if is_dataclass(value) or isinstance(value, BaseModel):
            value = options_of(value)
        if isinstance(value, Mapping):
            self._add_members(f"{name}.", value)
        elif value is not None:
            self.entries[name] = _text(value)


def in_words(changes: Mapping[str, str]) -> str:
    """The first few of some changes."""
    phrases = [f"{name} {how}" for name, how in changes.items()]
    if len(phrases) > 3:
        phrases[3:] = [f"and {len(phrases) - 3} more"]
    return "; ".join(phrases)


def options_of(record: Any) -> dict[str, Any]:
    """The attributes of a dataclass or a config's table, each as an `Option` if it has a default."""
    members = {}
    for name, default in _defaults(record):
        value = getattr(record, name)
        members[name] = value if default is MISSING else Option(value, default)
    return members


def _defaults(record: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(record, BaseModel):
        for name, key in type(record).model_fields.items():
            yield name, MISSING if key.is_required() else key.get_default(call_default_factory=True)
    else:
        for field in fields(record):
            if field.compare and field.name != "label":
                yield field.name, _default(field)


def _default(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _text(value: Any) -> str:
    if isinstance(value, csr_array):
        value = np.concatenate([value.data, value.indices, value.indptr])
    if isinstance(value, np.ndarray):
        return f"sha256 {_digest(value)}"
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    is_number = isinstance(value, float | int) and not isinstance(value, bool)
    return str(value).removesuffix(".0") if is_number else str(value)


def _digest(array: Any) -> str:
    if array.dtype.kind == "U":
        pieces = [f"{text}\n".encode() for text in array.tolist()]
    else:
        # Rounded, since the last digits of a computed array can depend on the processor.
        pieces = [part.astype("f4").tobytes() for part in np.frexp(array)]
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:16]
