"""Reading a TOML config against a schema, with errors that name the key. A config is never evaluated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    GetCoreSchemaHandler,
    Tag,
    ValidationError,
    model_validator,
)

from faintline.core.errors import InputError, located, suggest
from faintline.io.stored import read_toml

Interval = Annotated[list[float], Field(min_length=2, max_length=2)]
Numbers = Annotated[list[float], Field(min_length=1)]


def text_or(table: Any) -> Any:
    """Metadata for a key that takes text, or else a table of this type."""
    return Either(str, table, dict)


def number_or(table: Any) -> Any:
    """Metadata for a key that takes a number, or else a table of this type."""
    return Either(float, table, dict)


def number_or_list() -> Any:
    """Metadata for a key that takes a number, or a list of them."""
    return Either(float, Numbers, list)


def setting_or(table: Any) -> Any:
    """Metadata for a key that takes a number or a parameter's name, or else a table of this type."""
    return Either(Setting, table, dict)


@dataclass(frozen=True, eq=False)
class Either:
    """Metadata for a key of the `usual` type, or of the `other` if its input is an `other_input`.

    The input's own type picks the branch, so that an error speaks of that branch alone.
    """

    usual: Any
    other: Any
    other_input: type

    def __get_pydantic_core_schema__(self, _: Any, handler: GetCoreSchemaHandler) -> Any:
        choose = Discriminator(
            lambda value: "<other>" if isinstance(value, self.other_input | BaseModel) else "<usual>"
        )
        usual, other = Annotated[self.usual, Tag("<usual>")], Annotated[self.other, Tag("<other>")]
        return handler.generate_schema(Annotated[usual | other, choose])


Setting = Annotated[float | str, Either(float, str, str)]


class Section(BaseModel):
    """A table of a config. Unknown keys, and text in place of numbers, are refused."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table:
            if key not in cls.model_fields:
                raise InputError(f"unknown key '{key}'; {suggest(key, cls.model_fields)}")
        return table


_Schema = TypeVar("_Schema", bound=Section)

# Keys that mark a config as one for another command. The first that applies is the most telling.
_PURPOSES = {
    "base": "this is a config of variants, for `faintline compare`",
    "survey": "a [survey] has no data; `faintline forecast` it, or draw some with `faintline mock`",
    "mock": "a config with [mock] is for `faintline mock`, which draws its maps",
    "maps": "a config with [maps] is for `faintline measure`, which writes one that fits their spectra",
    "catalogues": "a config with [catalogues] is for `faintline measure`",
    "cube": "a config with [cube] is for `faintline measure`",
    "draws": "a config with [draws] is for `faintline calibrate`",
    "instrument": "a config with [instrument] is for `faintline simulate` or `faintline calibrate`",
    "likelihoods": "a config with [likelihoods] is for `faintline run`",
}


def read_config(path: Path, schema: type[_Schema]) -> _Schema:
    """Parse and check a config."""
    table = read_toml(path)
    with located(path):
        for key, purpose in _PURPOSES.items():
            if key in table and key not in schema.model_fields:
                raise InputError(purpose)
        return validated(table, schema)


def validated(table: dict[str, Any], schema: type[_Schema]) -> _Schema:
    """Check a config that has been parsed."""
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        raise InputError(_describe(error.errors()[0], table)) from None


def _describe(error: Any, table: Any) -> str:
    """One of pydantic's errors, in the config's own terms."""
    keys = []
    # Pydantic's location also names the branches of unions, which the user never wrote.
    for step in error["loc"]:
        if isinstance(table, dict) and step in table:
            keys.append(str(step))
            table = table[step]
    context = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            cause = str(context["error"])
        case "missing":
            cause = f"the key '{error['loc'][-1]}' is missing"
        case "union_tag_not_found":
            cause = f"the key {context['discriminator']} is missing"
        case "union_tag_invalid":
            known = [tag.strip("'") for tag in context["expected_tags"].split(", ")]
            key = context["discriminator"].strip("'")
            cause = f"unknown {key} '{context['tag']}'; {suggest(context['tag'], known)}"
        case "model_type" | "dict_type" | "model_attributes_type":
            cause = f"should be a table, not {error['input']!r}"
        case _:
            cause = f"{error['msg'].removeprefix('Input ')}; it is {error['input']!r}"
    return ".".join(keys) + ": " + cause if keys else cause
