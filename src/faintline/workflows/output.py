"""Output folders: one writer at a time, and nothing replaced unasked."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from faintline.core.errors import InputError
from faintline.core.files import refuse_to_replace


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


def protect(outputs: Sequence[Path], inputs: Iterable[Path], *, force: bool) -> None:
    """Refuse to replace an input, even with `force`, and any other file without it."""
    for source in inputs:
        if source.exists() and any(path.exists() and path.samefile(source) for path in outputs):
            raise InputError(f"{source} is an input, and would be replaced; choose another --output")
    refuse_to_replace(outputs, force=force)


def has_figures(folder: Path, likelihoods: Collection[str]) -> bool:
    stems = ["triangle", "traces", *(f"fit_{name}" for name in likelihoods)]
    return all((folder / f"{stem}.{kind}").exists() for stem in stems for kind in ("pdf", "png"))


def relocate(name: str, old_folder: Path, new_folder: Path) -> str:
    """A path in a config, as it must be written once the config has moved."""
    path, start = (old_folder / name).resolve(), new_folder.resolve()
    # On Windows, no relative path leads to another drive.
    return (Path(os.path.relpath(path, start)) if path.drive == start.drive else path).as_posix()
