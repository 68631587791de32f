"""How long jobs say where they are."""

from collections.abc import Callable
from typing import TypeAlias

Report: TypeAlias = Callable[[str, float | None], None]
"""Takes a message, and the fraction of the job that is done if that is known."""


def silent(message: str, fraction: float | None) -> None:
    """Report nothing."""
