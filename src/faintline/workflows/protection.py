"""Keeping a command from writing over what it reads."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from faintline.core.errors import InputError
from faintline.core.files import refuse_to_replace


def protect(outputs: Sequence[Path], inputs: Iterable[Path], *, force: bool) -> None:
    """Refuse to replace an input, even with `force`, and any other file without it."""
    for source in inputs:
        if source.exists() and any(path.exists() and path.samefile(source) for path in outputs):
            raise InputError(f"{source} is an input, and would be replaced; choose another --output")
    refuse_to_replace(outputs, force=force)
