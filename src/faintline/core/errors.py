"""What users are told when their input cannot be used."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

CUT_SHORT = "the file was cut short, or is still being written"


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the cause."""


class ModelWarning(UserWarning):
    """An approximation in the model is poor for this analysis."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of the message of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else all of them."""
    choices = list(known)
    folded = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(name.lower(), folded, n=1):
        return f"did you mean '{folded[close[0]]}'?"
    if not choices:
        return "there are none to choose from"
    return "choose from " + ", ".join(choices[:24]) + (", ..." if len(choices) > 24 else "")


def require_type(kind: type, argument: str, *entries: object) -> None:
    """Refuse an `argument` of a public function unless it, or each of its `entries`, is of this `kind`."""
    if wrong := [entry for entry in entries if not isinstance(entry, kind)]:
        raise InputError(f"{argument} takes the type {kind.__name__}, not {type(wrong[0]).__name__}")
