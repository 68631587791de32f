"""`faintline init`: copy a shipped config, and the files that it names, into a folder."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from faintline.core.errors import InputError, suggest
from faintline.core.files import refuse_to_replace, replacing


def shipped_configs() -> dict[str, Path]:
    """The configs by name. A wheel holds them inside the package, and a checkout at its top."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parents[1] / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"), key=lambda path: path.stem)}


def description(config: Path) -> str:
    """The comment on a config's first line."""
    return config.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def init(name: str, folder: Path, *, force: bool = False) -> list[Path]:
    """Returns the copies, the config first. A file that is already there and the same is no conflict."""
    configs = shipped_configs()
    if (config := configs.get(name.removesuffix(".toml"))) is None:
        raise InputError(f"there is no config named '{name}'; {suggest(name, configs)}")
    contents = {folder / file: (config.parent / file).read_bytes() for file in _files(config)}
    changed = [
        path for path, content in contents.items() if not path.is_file() or path.read_bytes() != content
    ]
    refuse_to_replace(changed, force=force)
    for path in changed:
        with replacing(path) as stream:
            stream.write(contents[path])
    return list(contents)


def _files(config: Path) -> Iterator[str]:
    """A config, the files that it names, and those of any config beside it that it builds on."""
    yield config.name
    for text in _texts(tomllib.loads(config.read_text(encoding="utf-8"))):
        if (path := config.parent / text).is_file():
            yield from _files(path) if path.suffix == ".toml" and path.parent == config.parent else [text]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for entry in value:
            yield from _texts(entry)
