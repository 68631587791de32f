"""Output folders: one writer at a time, and nothing replaced unasked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from faintline.core.errors import InputError


def output_folder(source: Path, output: Path | None) -> Path:
    """`output`, or by default chains/<name of the config>."""
    return Path("chains", source.stem) if output is None else output


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Make `folder`, and keep other commands from writing there. A killed holder frees it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"{folder}: another command is writing here; wait, or choose another --output"
        ) from None
    try:
        yield
    finally:
        lock.release()


def refuse_to_replace(paths: Iterable[Path], *, force: bool) -> None:
    """Stop if any of these files exists, unless `force`."""
    if not force and (existing := [path for path in paths if path.exists()]):
        raise InputError(
            f"{existing[0]} already exists; pass --force to replace it, or choose another --output"
        )
