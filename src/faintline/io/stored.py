"""JSON and TOML documents, and archives of arrays. Nothing in them is pickled."""

import json
import math
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import tomli_w

from faintline.core.errors import InputError
from faintline.core.files import replacing, write_text
from faintline.io.formats import check_format
from faintline.io.tables import read_text

MAX_TOML_BYTES = 2_000_000


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write strict JSON, in which a number that is not finite becomes null."""
    write_text(path, json.dumps(_plain(content), indent=1, allow_nan=False, ensure_ascii=False) + "\n")


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: the file is damaged ({error})") from None
    return _checked(path, content, newest_format)


def write_toml(path: Path, table: Mapping[str, Any], note: str) -> None:
    """Write TOML under a comment, with each list of numbers or names on one line."""
    text = re.sub(
        r"= \[\n((?: +(?:[-+.\w]+|\"[-.\w]*\"),\n)+) *\]",
        lambda found: f"= [{' '.join(found[1].split()).rstrip(',')}]",
        tomli_w.dumps(_plain(table)),
    )
    write_text(path, "".join(f"# {line}\n" for line in note.splitlines()) + "\n" + text)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_TOML_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: this is not valid TOML: {error}") from None


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def read_arrays(path: Path, newest_format: int) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            arrays = dict(np.load(stream, allow_pickle=False))
    except (BadZipFile, EOFError, TypeError, ValueError) as error:
        raise InputError(f"{path}: the file is damaged ({error})") from None
    return _checked(path, arrays, newest_format)


def _checked(path: Path, content: Any, newest_format: int) -> dict[str, Any]:
    if not isinstance(content, dict) or "format" not in content:
        raise InputError(f"{path}: faintline did not write this file")
    if not isinstance(_plain(content["format"]), int):
        raise InputError(f"{path}: its format is not a whole number")
    check_format(f"{path}: the file", content["format"], newest_format)
    return content


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
