"""Output folders: one writer at a time, and nothing replaced unasked."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from faintline.core.errors import InputError
from faintline.core.files import refuse_to_replace as refuse_to_replace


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


def figure_files(folder: Path, likelihoods: Iterable[str]) -> list[Path]:
    """The figures in `folder` of a fit with these likelihoods."""
    stems = "|".join(["triangle", "traces", *(rf"fit_{re.escape(name)}(_\d+)?" for name in likelihoods)])
    return [path for path in sorted(folder.glob("*")) if re.fullmatch(rf"({stems})\.(pdf|png)", path.name)]
