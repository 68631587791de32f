"""The FITS file beside a table of measured 3D spectra, with their windows and all else that a fit needs."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError, located
from faintline.core.files import replacing
from faintline.io.formats import check_format
from faintline.io.measurement_units import Unit
from faintline.io.stated_units import unit_for
from faintline.io.tables import Table
from faintline.physics.cosmology import Cosmology
from faintline.records.modes import PowerWindows
from faintline.records.power_spectra import PowerSpectra, bin_columns

FORMAT = 1
COLUMN = "windows"
"""The table's column that names the file. Unlike a comment, it survives a copy by pandas."""

_CONTENT = "faintline 3D windows"
_IN_COMMENT = re.compile(r"Windows and covariance: (.+?\.fits)")
_WINDOWS = {"k_perp": "K_PERP", "k_par": "K_PAR", "z": "Z", "slices": "SLICES", "sliced": "WINDOWS"}
_ROUNDING = 0.006  # of a table that was saved to three digits


@dataclass(frozen=True)
class _Stored:
    """A file's rows: what `kinds` they measure, in which `bins`. `about` has keywords of `PowerSpectra`."""

    windows: PowerWindows
    covariance: Array
    kinds: tuple[str, ...]
    bins: Array
    about: dict[str, Any]
    synthetic: bool


def windows_path(table: Path) -> Path:
    """Where the windows of `table` are written."""
    return table.with_name(f"{table.stem}_windows.fits")


def named_windows(table: Table) -> Path | None:
    """The file of windows that a table's column or comments name, or else one beside it under its name."""
    names = set(table.text(COLUMN) if COLUMN in table else _IN_COMMENT.findall("\n".join(table.notes)))
    if not names:
        return path if (path := windows_path(table.path)).exists() else None
    if len(names) > 1:
        raise InputError(
            f"{table.path}: its rows have their windows in {' and '.join(sorted(names))}; "
            "give each measurement its own table and likelihood"
        )
    if not (path := table.path.parent / Path(names.pop()).name).exists():
        raise InputError(
            f"{table.path}: these spectra can be fitted only through their windows; "
            f"put {path.name} beside them"
        )
    return path


def _kinds(data: PowerSpectra) -> list[str]:
    """What each row measures, apart from its wavenumbers."""
    return [label.rpartition(" at k")[0].lower() for label in data.labels]


def _bins(data: PowerSpectra) -> Array:
    """The (row, axis, 3) centres and edges."""
    return np.transpose(
        [[getattr(data, name) for name in bin_columns(axis)] for axis in data.axes], (2, 0, 1)
    )


def write_windows(data: PowerSpectra, table: Path) -> list[str]:
    """Write the file of `data`, whose rows go in `table`. Returns the comments that the table must have."""
    from astropy.io import fits

    path, primary = windows_path(table), fits.PrimaryHDU()
    primary.header["CONTENT"] = _CONTENT
    primary.header["FORMAT"] = FORMAT
    primary.header["SYNTHET"] = data.synthetic, "drawn from a model, not measured"
    about = {
        "rows": _kinds(data),
        "fiducial": asdict(data.fiducial) if data.fiducial else None,
        "unit": data.unit if isinstance(data.unit, str) else dict(data.unit),
        "sigma_z": dict(data.sigma_z or {}),
        "notes": data.notes,
        "failed_checks": data.failed_checks,
        "metadata": dict(data.metadata),
    }
    arrays: dict[str, Any] = {
        extension: getattr(data.windows, name) for name, extension in _WINDOWS.items()
    } | {
        "COVARIANCE": data.matrix,
        "BINS": _bins(data),
        "ABOUT": np.frombuffer(json.dumps(about).encode(), np.uint8),
    }
    arrays["WINDOWS"] = arrays["WINDOWS"].astype(np.float32)
    images = [fits.ImageHDU(values, name=name) for name, values in arrays.items()]
    with replacing(path) as stream:
        fits.HDUList([primary, *images]).writeto(stream)
    return [
        *data.notes,
        *(f"FAILED CHECK: {check}" for check in data.failed_checks),
        f"Windows and covariance: {path.name}. A fit needs that file beside this one.",
    ]


def with_windows(data: PowerSpectra, path: Path, unit: Unit | None, *, keep_covariance: bool) -> PowerSpectra:
    """The rows of a table, in any order and with any left out, with what the file at `path` has of them.

    Any `unit` that the user gave must be the file's.
    """
    stored = _read(path)
    with located(path):
        rows = _rows_of(data, stored)
        for name in np.unique(data.row_fields).tolist():
            stated, measured = unit and unit_for(name, unit), unit_for(name, stored.about["unit"])
            if stated and measured and stated != measured:
                raise InputError(f"these spectra were measured in {measured}, not {stated}; leave out `unit`")
        whole = replace(
            data,
            windows=stored.windows[rows],
            covariance=data.covariance if keep_covariance else stored.covariance[np.ix_(rows, rows)],
            synthetic=data.synthetic or stored.synthetic,
            **stored.about,
        )
        whole.cholesky  # noqa: B018 (its checks should name this file)
        if not (same := np.isclose(whole.variance, data.variance, rtol=2 * _ROUNDING, atol=0)).all():
            raise InputError(
                f"its covariance does not give the table's sigma for {data.labels[same.argmin()]}; "
                "to change the errors, give the likelihood a covariance"
            )
    return whole


def _rows_of(data: PowerSpectra, stored: _Stored) -> Indices:
    """The stored row of each of the table's. A table that has edges is matched by those."""
    given = _bins(data)
    if given.shape[1:] != stored.bins.shape[1:]:
        raise InputError("it is of another kind of spectrum than the table")
    compared = np.where(given[..., 1:2] < given[..., 2:], [False, True, True], [True, False, False])
    apart = np.abs(given[:, None] - stored.bins) / (stored.bins + 1e-12)
    apart = np.max(apart * compared[:, None], axis=(2, 3))
    apart[np.not_equal.outer(_kinds(data), stored.kinds)] = np.inf
    if not (matched := apart.min(axis=1) < _ROUNDING).all():
        raise InputError(
            f"it has no window for {data.labels[matched.argmin()]}; rows can be dropped or sorted, "
            "but their fields and wavenumbers must stay as they were measured"
        )
    return apart.argmin(axis=1)


def _read(path: Path) -> _Stored:
    from faintline.io.fits_files import Cards, extensions, open_fits, reading

    with open_fits(path) as hdus, reading(path):
        cards = Cards(hdus[0].header)
        if cards.get("CONTENT") != _CONTENT:
            raise InputError("this is not a file of windows that faintline wrote")
        check_format("the file", cards.get("FORMAT"), FORMAT)
        names = *_WINDOWS.values(), "COVARIANCE", "BINS", "ABOUT"
        *images, text = (extensions(hdus, name)[0] for name in names)
        try:
            *windows, covariance, bins = (np.array(image.data, dtype=float) for image in images)
            said = json.loads(text.data.tobytes())
            kinds = tuple(map(str, said["rows"]))
            about = {
                "unit": said["unit"] if isinstance(said["unit"], str) else dict(said["unit"]),
                "fiducial": said["fiducial"] and Cosmology(**said["fiducial"]),
                "sigma_z": {name: float(error) for name, error in said.get("sigma_z", {}).items()} or None,
                "notes": tuple(map(str, said["notes"])),
                "failed_checks": tuple(map(str, said["failed_checks"])),
                "metadata": {key: str(text) for key, text in said.get("metadata", {}).items()},
            }
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"the file is damaged ({error})") from None
        stored = _Stored(PowerWindows(*windows), covariance, kinds, bins, about, cards.get("SYNTHET") is True)
        size = stored.windows.z.size
        if (len(kinds), covariance.shape, bins.shape[:1]) != (size, (size, size), (size,)):
            raise InputError("the file is damaged (its arrays have different numbers of rows)")
        return stored
