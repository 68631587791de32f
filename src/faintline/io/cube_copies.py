"""A copy of a user's FITS file in which one image has new data. The copy is valid FITS."""

import warnings
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from astropy.io import fits

from faintline.io.cube_writer import FITS_BLOCK

_CHUNK = 2**24  # bytes
_STALE_CARDS = ("BSCALE", "BZERO", "BLANK", "ZBLANK", "DATAMIN", "DATAMAX", "CHECKSUM", "DATASUM")


def copy_with_room(
    hdus: fits.HDUList, image: Any, header: fits.Header, history: Sequence[str], dtype: Any, stream: IO[bytes]
) -> int:
    """Copy every extension, with `header` and zeros of `dtype` for `image`. Returns where the zeros start."""
    size, start = int(np.prod(image.shape)) * dtype.itemsize, 0
    for hdu in hdus:
        if hdu is image:
            stream.write(_image_header(header, history, dtype, is_primary=hdu is hdus[0]))
            start = stream.tell()
            # Zeros claim the space now: on a full disk, writing to a mapped hole kills the process.
            for done in range(0, size, _CHUNK):
                stream.write(bytes(min(_CHUNK, size - done)))
            stream.write(bytes(-size % FITS_BLOCK))
        else:
            _copy(hdu, stream)
    stream.flush()
    return start


def _image_header(header: fits.Header, history: Sequence[str], dtype: Any, is_primary: bool) -> bytes:
    header = _valid(header)
    for key in _STALE_CARDS:
        header.remove(key, ignore_missing=True, remove_all=True)
    header["BITPIX"] = -8 * dtype.itemsize
    for axis in range(1, header["NAXIS"] + 1):
        if header.get(f"CDELT{axis}") == 0 and header[f"NAXIS{axis}"] == 1:
            header[f"CDELT{axis}"] = 1.0  # the standard forbids 0, even where there is no second plane
    if not is_primary:
        # fpack moves a primary image to an extension, and its header comes back as it was.
        for key in ("SIMPLE", "EXTEND", "BLOCKED"):
            header.remove(key, ignore_missing=True)
        header.set("XTENSION", "IMAGE", before=0)
        header.set("PCOUNT", 0, after=f"NAXIS{header['NAXIS']}")
        header.set("GCOUNT", 1, after="PCOUNT")
    for line in history:
        header.add_history(line.encode("ascii", "backslashreplace").decode())
    return header.tostring().encode("ascii")


def _valid(header: fits.Header) -> fits.Header:
    """A copy in which each card that breaks the standard is respelled, or else kept as a comment."""
    valid, broken = fits.Header(), []
    for card in header.copy().cards:
        try:
            card.value  # noqa: B018 (this parses it)
            card.verify("silentfix+exception")
            valid.append(fits.Card.fromstring(card.image), useblanks=False, end=True)
        except (fits.VerifyError, ValueError):
            card.verify("silentfix+ignore")  # which quotes the value; the warning below reports it
            broken.append(card)
    for card in broken:
        valid.add_comment("Malformed: " + " ".join(ascii(card.image)[1:-1].split()))
    if broken:
        names = ", ".join(card.keyword for card in broken)
        warnings.warn(f"the output has the input's malformed cards only as comments: {names}", stacklevel=2)
    return valid


def _copy(hdu: Any, stream: IO[bytes]) -> None:
    """Another extension, byte for byte unless its header is invalid."""
    place = hdu.fileinfo()
    source, end = place["file"], place["datLoc"] + place["datSpan"]
    source.seek(place["hdrLoc"])
    stored = source.read(place["datLoc"] - place["hdrLoc"])
    text = stored.replace(b"\0", b" ").decode("ascii", "replace").replace("\N{REPLACEMENT CHARACTER}", "?")
    header = _valid(fits.Header.fromstring(text))
    if header.tostring().encode("ascii") != stored:
        header.remove("CHECKSUM", ignore_missing=True)
    stream.write(header.tostring().encode("ascii"))
    for start in range(place["datLoc"], end, _CHUNK):
        source.seek(start)
        stream.write(source.read(min(_CHUNK, end - start)))
