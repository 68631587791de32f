"""Opening a SACC file, whatever its name: FITS or HDF5, gzipped or not."""

import gzip
import shutil
import tempfile
import warnings
import zlib
from pathlib import Path
from typing import Any

from faintline.core.errors import CUT_SHORT, InputError

_SUFFIXES = (".fits", ".sacc", ".hdf5", ".h5")
_GZIP = b"\x1f\x8b"
_FORMS = {b"SIMPLE  ": ".fits", b"\x89HDF\r\n\x1a\n": ".hdf5"}


def is_sacc(path: Path) -> bool:
    """Whether a file is meant as SACC, by its name or its first bytes."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    try:
        return _start(path).startswith((_GZIP, *_FORMS))
    except OSError:
        return False


def load_sacc(path: Path) -> Any:
    """The file as a `sacc.Sacc`. The libraries' warnings are passed on, with its name."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("error", "File may have been truncated|Error validating header for HDU")
        try:
            stored = _load(_under_its_right_name(path, Path(scratch)))
        except (InputError, MemoryError):
            raise
        except (Warning, EOFError, zlib.error) as error:
            raise InputError(f"{CUT_SHORT} ({' '.join(str(error).split())})") from None
        except Exception as error:  # sacc passes on whatever a damaged file provokes
            raise InputError(f"this cannot be read as a SACC file, in FITS or HDF5 form ({error})") from None
    for category, message in dict.fromkeys((each.category, str(each.message)) for each in caught):
        kind = category if category is ResourceWarning or category is DeprecationWarning else UserWarning
        warnings.warn(f"{path}: {message}", kind, stacklevel=3)
    return stored


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(8)


def _under_its_right_name(path: Path, scratch: Path) -> Path:
    """The file, or a copy that ends in .fits or .hdf5 as its content does: sacc goes by the name."""
    is_packed = _start(path).startswith(_GZIP)
    with gzip.open(path) if is_packed else path.open("rb") as stream:
        if (suffix := _FORMS.get(stream.read(8))) is None:
            raise InputError("this is not a SACC file, in FITS or HDF5 form; a table must be plain text")
        if path.suffix == suffix and not is_packed:
            return path
        stream.seek(0)
        with (scratch / f"copy{suffix}").open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    return scratch / f"copy{suffix}"


def _load(path: Path) -> Any:
    import sacc
    from astropy.io import fits

    if path.suffix == ".hdf5":
        return sacc.Sacc.load_hdf5(str(path))
    with fits.open(path) as hdus:
        # Files with a version end in their metadata, which hold the mark of synthetic data.
        if "SACCFVER" in hdus[0].header and all(hdu.header.get("SACCTYPE") != "metadata" for hdu in hdus):
            raise InputError(f"{CUT_SHORT}: it lacks its last extension, the metadata")
    return sacc.Sacc.load_fits(str(path))
