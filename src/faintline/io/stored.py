"""The versioned files of a run: JSON documents and archives of arrays. Nothing in them is pickled."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from faintline.core.errors import InputError
from faintline.core.files import replacing, write_text
from faintline.io.tables import read_text


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write strict JSON, in which a number that is not finite becomes null."""
    write_text(path, json.dumps(_plain(content), indent=1, allow_nan=False, ensure_ascii=False) + "\n")


def read_json(path: Path, newest_format: int) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: the file is damaged ({error})") from None
    return _checked(path, content, newest_format)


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
    if content["format"] > newest_format:
        raise InputError(f"{path}: the file has format {content['format']}; upgrade faintline to read it")
    return content


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
