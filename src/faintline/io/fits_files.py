"""The one place where a user's FITS file is opened, and where its cards and pixels are read."""

import lzma
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintline.core.errors import CUT_SHORT, InputError, located
from faintline.io.tables import missing_file

# What astropy and the decompressors raise at a damaged file.
_DAMAGE = (
    *(OSError, ValueError, TypeError, KeyError, AttributeError, fits.VerifyError),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
)


@contextmanager
def open_fits(path: Path) -> Iterator[fits.HDUList]:
    """A user's FITS file, checked to be whole. Read headers with `Cards`, and images with `read_pixels`.

    astropy reads data only when they are asked for, so ask inside `reading`.
    """
    if not path.exists():
        raise missing_file(path)
    with ExitStack() as stack:
        stream = stack.enter_context(path.open("rb"))
        with reading(path):
            # `_check_whole` and `read_pixels` act on these.
            warnings.filterwarnings("ignore", "File may have been truncated|Invalid .*'BLANK' keyword")
            warnings.filterwarnings("ignore", "(?s)Error validating header.*not multiple of 2880")
            try:
                # A slab lies in pieces all through the file, and a compressed stream cannot seek.
                hdus = fits.open(
                    stream, memmap=False, decompress_in_memory=True, do_not_scale_image_data=True
                )
                stack.enter_context(hdus).readall()
                _check_whole(hdus)
            except InputError:
                raise
            except (EOFError, *_DAMAGE) as error:
                cause = CUT_SHORT if _ends_early(path, error) else str(error).split(". ")[0]
                raise InputError(f"this cannot be read as FITS: {cause}") from None
        yield hdus


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name `path` in any `InputError` or warning from inside, and refuse a card that astropy trips on."""
    caught: list[warnings.WarningMessage] = []
    try:
        with located(path), warnings.catch_warnings(record=True, action="always") as caught:
            yield
    except fits.VerifyError as error:
        cause = str(error).split(", fix it")[0].strip()
        raise InputError(f"{path}: the header is malformed: {cause}") from None
    finally:
        for text, category in dict.fromkeys((str(each.message), each.category) for each in caught):
            # astropy's logger would take over a warning of astropy's own classes.
            shown = UserWarning if category.__module__.startswith("astropy") else category
            warnings.warn(f"{path}: {' '.join(text.split())}", shown, stacklevel=3)


class Cards(Mapping[str, Any]):
    """The values in some headers, of which the first that has a keyword counts.

    A card that is malformed, or repeated with another value, is an error only when it is asked for.
    A card with no value is absent.
    """

    def __init__(self, *headers: fits.Header) -> None:
        self._values: dict[str, list[Any]] = {}
        for header in reversed(headers):
            own: dict[str, list[Any]] = {}
            for card in header.cards:
                try:
                    value = card.value
                except fits.VerifyError as error:
                    value = error
                if card.keyword not in ("", "COMMENT", "HISTORY") and not isinstance(value, fits.Undefined):
                    own.setdefault(card.keyword, []).append(value)
            self._values |= own

    def __getitem__(self, key: str) -> Any:
        first, *others = values = self._values[key]
        if any(isinstance(value, fits.VerifyError) for value in values):
            raise InputError(f"the header's {key} card is malformed: its value is not one that FITS allows")
        if different := [value for value in others if value != first]:
            raise InputError(f"the header gives {key} twice, as {first!r} and as {different[0]!r}")
        # A long string ends in & where it goes on, which Herschel's files write before a mere comment too.
        return first.removesuffix("&").strip() if isinstance(first, str) else first

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def number(self, key: str, default: Any = None) -> Any:
        """A card that must be a number, if it is there."""
        value = self.get(key, default)
        if isinstance(value, str | bool | complex):
            raise InputError(f"{key} must be a number, but it is {value!r}")
        return value


def extensions(hdus: fits.HDUList, wanted: int | str | None) -> list[Any]:
    """The one that is `wanted`, by its number or name, or else all."""
    try:
        return list(hdus) if wanted is None else [hdus[wanted]]
    except (KeyError, IndexError):
        raise InputError(f"there is no extension {wanted!r} among {[hdu.name for hdu in hdus]}") from None


def find_image(hdus: fits.HDUList, wanted: int | str | None, axes: int) -> Any:
    """The extension `wanted`, or else the first, that is an image of `axes` axes or more."""
    candidates = extensions(hdus, wanted)
    for hdu in candidates:
        if _image_shape(hdu) and len(hdu.shape) >= axes and min(hdu.shape) > 0:
            return hdu
    held = ", ".join(f"{hdu.name} {_image_shape(hdu)[::-1] or '(no image)'}" for hdu in candidates)
    raise InputError(f"there is no image of {('one', 'two', 'three')[axes - 1]} or more axes, only {held}")


def read_pixels(hdu: Any, cards: Cards, index: Any = ...) -> Any:
    """Part of an image, scaled, with NaN for BLANK. It is in single precision where that loses nothing.

    The standard has BLANK for integers alone, but a float that equals it is no measurement either.
    """
    try:
        stored = hdu.section[index]
    except Exception as error:  # each method of tile compression has an exception of its own
        if isinstance(error, MemoryError | OSError):
            raise
        raise InputError(f"the image's data are damaged: {error}") from None
    values: Any = np.asarray(stored, np.float64 if cards["BITPIX"] in (-64, 32, 64) else np.float32)
    values = np.require(values, requirements="W")
    if str(cards.get("BLANK", "NaN")).lower() != "nan":
        values[stored == cards.number("BLANK")] = np.nan
    scale, zero = cards.number("BSCALE", 1), cards.number("BZERO", 0)
    if scale == 0:
        raise InputError("BSCALE is 0, which would make every pixel the same")
    if (scale, zero) != (1, 0):
        values *= scale
        values += zero
    return values


def _image_shape(hdu: Any) -> tuple[int, ...]:
    is_image = isinstance(hdu, fits.PrimaryHDU | fits.ImageHDU) and not isinstance(hdu, fits.GroupsHDU)
    return hdu.shape if is_image else ()


def _check_whole(hdus: fits.HDUList) -> None:
    """Refuse a file that ends in an extension's header or data, which astropy would drop or read later."""
    last = hdus[-1].fileinfo()
    stream, end = last["file"], last["datLoc"] + last["datSpan"]
    stream.seek(0, os.SEEK_END)
    if stream.tell() < end:
        raise InputError(f"this cannot be read as FITS: {CUT_SHORT}")
    stream.seek(end)
    if (rest := stream.read(8)) and b"XTENSION".startswith(rest):
        raise InputError(f"this cannot be read as FITS: {CUT_SHORT}, or its last header is damaged")
    if rest.strip(b"\0"):
        warnings.warn("the bytes after the last extension are not FITS, and are not read", stacklevel=2)


def _ends_early(path: Path, error: Exception) -> bool:
    """Whether astropy failed because a header, or a compressed stream, stops before its end."""
    with path.open("rb") as stream:
        start = stream.read(2880)
    in_first_block = len(start) < 2880 and b"SIMPLE".startswith(start[:6])
    unfinished = any(sign in str(error) for sign in ("missing END", "Empty or corrupt"))
    return in_first_block or unfinished or isinstance(error, EOFError)
