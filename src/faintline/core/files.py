"""Writing files so that a crash loses nothing, and where cached ones go."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from platformdirs import user_cache_path

from faintline.core.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]


def cache_folder() -> Path:
    """The folder for CAMB tables and downloads: `FAINTLINE_CACHE`, or the platform's own."""
    return Path(os.environ.get("FAINTLINE_CACHE") or user_cache_path("faintline"))


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as stream:
        stream.write(text.encode())


def refuse_to_replace(paths: Iterable[Path], *, force: bool) -> None:
    """Stop if any of these files exists, unless `force`."""
    if not force and (existing := [path for path in paths if path.exists()]):
        raise InputError(
            f"{existing[0]} already exists; pass --force to replace it, or choose another --output"
        )
