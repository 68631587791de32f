"""Tables of a config that are made from a record, so that a key is written once: as the record's field."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, Field, fields
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from pydantic import create_model

from faintline.config.schema import Interval, Numbers, Section, Setting

_Record = TypeVar("_Record")


def without(*names: str) -> frozenset[str]:
    """Metadata for `Keys[Annotated[Record, without("name")]]`: fields that another table supplies."""
    return frozenset(names)


class Keys(Section, Generic[_Record]):
    """`Keys[Record]` is the table whose keys, types and defaults are the fields of a dataclass.

    A field that TOML cannot hold, such as an array or another record, is no key. A subclass can add keys
    of its own, or restate a field as a file's name or as a table of `Keys`.
    """

    record: ClassVar[Any]

    if TYPE_CHECKING:

        def __getattr__(self, key: str) -> Any: ...

    else:

        def __class_getitem__(cls, record):  # noqa: ANN001, ANN204
            return _table_of(*get_args(record)) if get_origin(record) is Annotated else _table_of(record)

    def make(self, **given: Any) -> _Record:
        """The record. `given` supplies its other fields, or takes the place of some keys."""
        names = {field.name for field in fields(self.record)} & type(self).model_fields.keys()
        values = {name: _as_field(getattr(self, name)) for name in names - given.keys()}
        return self.record(**values, **given)


@cache
def _table_of(record: Any, left_out: frozenset[str] = frozenset()) -> Any:
    hints, keys = get_type_hints(record), dict[str, Any]()
    for field in fields(record):
        if field.name not in left_out and (kind := _as_key(hints[field.name])):
            keys[field.name] = (kind, _default(field))
    table = create_model(f"{record.__name__}Keys", __base__=Keys, **keys)
    table.record = record
    return table


def _as_key(kind: Any) -> Any:
    """The type of the key for a field of this type, or None if there is none."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind in (bool, int, float, str) or origin is Literal:
        return kind
    if origin in (Union, UnionType):
        held = [key for key in map(_as_key, parts) if key]
        if not held:
            return None
        either: Any = Setting if set(held) == {float, str} else reduce(or_, held)
        return either | None if NoneType in parts else either
    if origin is tuple:
        return {(float, float): Interval, (float, ...): Numbers, (str, ...): list[str]}.get(parts)
    if origin in (Sequence, Mapping) and (entry := _as_key(parts[-1])):
        return list[entry] if origin is Sequence else dict[str, entry]  # type: ignore[valid-type]
    return None


def _default(field: Field[Any]) -> Any:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    if default is MISSING:
        return ...
    return list(default) if isinstance(default, tuple) else default


def _as_field(value: Any) -> Any:
    if isinstance(value, Keys):
        return value.make()
    return tuple(value) if isinstance(value, list) else value
