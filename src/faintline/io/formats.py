"""The version that each stored file carries."""

from faintline.core.errors import InputError


def check_format(what: str, stated: object, newest: int) -> None:
    """Refuse a file, such as "the map", whose version this release does not know."""
    if str(stated) not in map(str, range(1, newest + 1)):
        raise InputError(f"{what} has format {stated}; upgrade faintline to read it")
