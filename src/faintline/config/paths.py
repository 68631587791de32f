"""The keys of a config that name files. Their type is all that says so."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from faintline.io.datasets import PREFIX


class _Path(str):
    """Text that is known to be a path, from the config's folder."""


@dataclass(frozen=True)
class NamesFile(AfterValidator):
    """What `file_or` gives."""

    words: tuple[str, ...]


def file_or(*words: str) -> NamesFile:
    """Metadata for text that names a file, unless it is one of `words`, in any case, or a public data set."""

    def mark(value: Any) -> Any:
        is_path = isinstance(value, str) and value.lower() not in words and not value.startswith(PREFIX)
        return _Path(value) if is_path else value

    return NamesFile(mark, words)


File = Annotated[str, file_or()]


def is_file(value: Any) -> bool:
    """Whether a key's value names a file."""
    return isinstance(value, _Path)


def inputs_of(config: BaseModel, path: Path) -> list[Path]:
    """The config that was read from `path`, and every file that it names."""
    found = [path]
    _with_paths(config.model_dump(), lambda name: found.append(path.parent / name))
    return found


def relocated(config: BaseModel, old_folder: Path, new_folder: Path) -> dict[str, Any]:
    """A config as a plain table, with defaults filled in and paths that hold from `new_folder`."""
    start = new_folder.resolve()

    def moved(name: str) -> str:
        path = (old_folder / name).resolve()
        # On Windows, no relative path leads to another drive.
        return (Path(os.path.relpath(path, start)) if path.drive == start.drive else path).as_posix()

    return _with_paths(config.model_dump(exclude_none=True), moved)


def _with_paths(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _with_paths(entry, change) for key, entry in value.items()}
    if isinstance(value, list):
        return [_with_paths(entry, change) for entry in value]
    return change(value) if is_file(value) else value
