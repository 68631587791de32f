"""Where a command writes: one writer at a time, no input replaced, and its results replaced together.

New files are written in a hidden folder. One rename declares them complete, and only then do they take the
old ones' places. If a kill stops that, the next command to open the folder finishes it.
"""

import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from faintline.core.errors import InputError
from faintline.core.files import refuse_to_replace
from faintline.core.locks import exclusive

SUMMARY, REPORT = "summary.json", "report.html"
# Within the hidden folder: empty files named as those that go, the new files, and the one that comes last.
_GONE, _NEW, _LAST = "gone", "new", "last"


class Output:
    """Files that are written under `stage` reach `folder` together, if the work ends well."""

    def __init__(self, folder: Path, stage: Path, inputs: Iterable[Path], force: bool) -> None:
        self.folder, self.stage = folder, stage
        self.claimed: dict[Path, bool] = {}  # whether each is renewed
        self._inputs = [path for path in inputs if path.exists()]
        self._force = force

    def check(self, names: Iterable[str | Path], *, renewed: bool = False) -> None:
        """Refuse, before the work, files of the folder that could not be replaced after it.

        An input never can. Any other must be forced, or `renewed`: an earlier result of this same work.
        """
        paths = [_inside(self.folder, Path(name)) for name in names]
        for path in paths:
            if path.is_dir():
                raise InputError(f"{path} is a folder, and a file must go there; choose another --output")
            if path.exists() and any(map(path.samefile, self._inputs)):
                raise InputError(f"{path} is an input, and would be replaced; choose another --output")
        refuse_to_replace(paths, force=self._force or renewed)

    def claim(self, names: Collection[str | Path], *, renewed: bool = False) -> None:
        """`check` these files, and have them go at the end, even if nothing takes their place."""
        self.check(names, renewed=renewed)
        self.claimed |= dict.fromkeys(map(Path, names), renewed)


@contextmanager
def writing(
    folder: Path, inputs: Iterable[Path] = (), *, force: bool, last: str = SUMMARY, share: str = ""
) -> Iterator[Output]:
    """Yield the output of a command that reads `inputs`. Nothing changes unless something is staged.

    The file named `last` goes first and comes last, so its presence says that the rest belongs with it.
    Commands that name different `share`s can write to one folder at once.
    """
    lock, partial, complete = _hidden(folder, share)
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(lock):
        _move_in(complete, folder)
        shutil.rmtree(partial, ignore_errors=True)  # what a killed command left
        (partial / _NEW).mkdir(parents=True)
        output = Output(folder, partial / _NEW, inputs, force)
        try:
            yield output
            if _files(output.stage):
                _record_changes(output, partial, last)
                partial.rename(complete)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            _move_in(complete, folder)
            _tidy(lock, missing, always=bool(share))


def settle(folder: Path) -> None:
    """Before results are read, finish replacing them if a kill stopped that."""
    lock, _, complete = _hidden(folder, "")
    if complete.exists():
        with exclusive(lock):
            _move_in(complete, folder)


def _hidden(folder: Path, share: str) -> list[Path]:
    prefix = f".{share}" if share else ""
    paths = [folder / f"{prefix}.{kind}" for kind in ("lock", "partial", "complete")]
    for path in paths:
        if path.is_symlink():
            raise InputError(f"{path} is a link, which faintline did not make; remove it")
    return paths


def _inside(folder: Path, name: Path) -> Path:
    """A link in place of a file is replaced, not followed. One in place of a folder would lead outside."""
    path = folder / name
    if not path.parent.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{path} lies outside {folder}, and would be written; choose another --output")
    return path


def _files(root: Path) -> list[Path]:
    return [path.relative_to(root) for path in root.rglob("*") if path.is_file()]


def _record_changes(output: Output, partial: Path, last: str) -> None:
    new = set(_files(output.stage))
    for name in new | output.claimed.keys():  # again, since a user may have put one there in the meantime
        output.check([name], renewed=output.claimed.get(name, False))
    for name in (output.claimed.keys() - new) | (new & {Path(last)}):
        (partial / _GONE / name).parent.mkdir(parents=True, exist_ok=True)
        (partial / _GONE / name).touch()
    if Path(last) in new:
        (partial / _LAST).mkdir()
        (output.stage / last).rename(partial / _LAST / last)


def _move_in(complete: Path, folder: Path) -> None:
    """Each step can be taken again, so this can be stopped anywhere."""
    if not complete.exists():
        return
    for name in sorted(_files(complete / _GONE), key=lambda name: not (complete / _LAST / name).exists()):
        _inside(folder, name).unlink(missing_ok=True)
        _inside(complete, _GONE / name).unlink()
        if name.parent.name:
            with suppress(OSError):  # unless that emptied it
                (folder / name.parent).rmdir()
    for part in (_NEW, _LAST):
        for name in _files(complete / part):
            target = _inside(folder, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            _inside(complete, part / name).replace(target)
    shutil.rmtree(complete)


def _tidy(lock: Path, made: list[Path], *, always: bool) -> None:
    """Leave no lock in a folder that is shared, and no folder that was made in vain."""
    with suppress(OSError):
        if always or (made and list(lock.parent.iterdir()) == [lock]):
            lock.unlink()
            for folder in made:
                folder.rmdir()


def report_path(folder: Path, command: str) -> Path:
    """Where `command` reports. The first to do so in a `folder` has the plain name, and keeps it."""
    own = folder / f"report_{command}.html"
    is_taken = reported_command(folder / REPORT) not in (None, command)
    return own if is_taken or reported_command(own) == command else folder / REPORT


def reported_command(path: Path) -> str | None:
    """The command that wrote this report. It is None if there is none, or faintline did not write it."""
    with suppress(OSError), path.open("rb") as page:
        if found := re.search(rb'name="generator" content="faintline (\w+)"', page.read(100)):
            return found[1].decode()
    return None


def output_folder(source: Path, output: Path | None) -> Path:
    """`output`, or by default chains/<name of the config>."""
    return Path("chains", source.stem) if output is None else output
