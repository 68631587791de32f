"""The FITS file beside a table of measured 3D spectra, with their windows and all else that a fit needs."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline.core.errors import InputError, located
from faintline.core.files import replacing
from faintline.io.formats import check_format
from faintline.io.measurement_units import Unit
from faintline.io.stated_units import unit_for
from faintline.io.tables import Table
from faintline.physics.cosmology import Cosmology
from faintline.records.modes import PowerWindows
from faintline.records.power_spectra import PowerSpectra

FORMAT = 1
_NAMED = re.compile(r"Windows and covariance: (.+?\.fits)")
_ARRAYS = ("K_PERP", "K_PAR", "WINDOWS", "Z", "COVARIANCE", "WAVENUMBERS")


def windows_path(table: Path) -> Path:
    """Where the windows of `table` are written."""
    return table.with_name(f"{table.stem}_windows.fits")


def named_windows(table: Table) -> Path | None:
    """The file of windows that a table's comments name, or else one that lies beside it under its name."""
    if found := _NAMED.search("\n".join(table.notes)):
        if not (path := table.path.parent / Path(found[1]).name).exists():
            raise InputError(
                f"{table.path}: these spectra can be fitted only through their windows; "
                f"put {path.name} beside them"
            )
        return path
    return path if (path := windows_path(table.path)).exists() else None


def _kinds(data: PowerSpectra) -> list[str]:
    """What each row measures, apart from its wavenumbers."""
    return [label.rpartition(" at k")[0].lower() for label in data.labels]


def _wavenumbers(data: PowerSpectra) -> Any:
    return np.column_stack([getattr(data, axis) for axis in data.axes])


def write_windows(data: PowerSpectra, table: Path) -> list[str]:
    """Write the file of `data`, whose rows go in `table`. Returns the comments that the table must have."""
    from astropy.io import fits

    windows, path = data.windows, windows_path(table)
    assert windows
    primary = fits.PrimaryHDU()
    primary.header["CONTENT"] = "faintline 3D windows"
    primary.header["FORMAT"] = FORMAT
    primary.header["SYNTHET"] = data.synthetic, "drawn from a model, not measured"
    about = {
        "rows": _kinds(data),
        "fiducial": asdict(data.fiducial) if data.fiducial else None,
        "unit": data.unit if isinstance(data.unit, str) else dict(data.unit),
        "notes": data.notes,
        "failed_checks": data.failed_checks,
        "metadata": dict(data.metadata),
    }
    arrays = (
        windows.k_perp,
        windows.k_par,
        windows.weight.astype("f4"),
        windows.z,
        data.matrix,
        _wavenumbers(data),
    )
    hdus = [fits.ImageHDU(values, name=name) for name, values in zip(_ARRAYS, arrays, strict=True)]
    text = fits.ImageHDU(np.frombuffer(json.dumps(about).encode(), np.uint8), name="ABOUT")
    with replacing(path) as stream:
        fits.HDUList([primary, *hdus, text]).writeto(stream)
    checks = [f"FAILED CHECK: {check}" for check in data.failed_checks]
    return [
        *data.notes,
        *checks,
        f"Windows and covariance: {path.name}. A fit needs that file beside this one.",
    ]


def with_windows(data: PowerSpectra, path: Path, unit: Unit | None, *, keep_covariance: bool) -> PowerSpectra:
    """The rows of a table, in any order and with any left out, with what the file at `path` has of them.

    Any `unit` that the user gave must be the file's.
    """
    arrays, about, synthetic = _read(path)
    *grid, covariance, wavenumbers = arrays
    with located(path):
        windows, kinds, given = PowerWindows(*grid), np.array(about["rows"]), _wavenumbers(data)
        size = windows.z.size
        if (kinds.shape, covariance.shape, wavenumbers.shape) != (
            (size,),
            (size, size),
            (size, given.shape[1]),
        ):
            raise InputError("its rows are not those of the table")
        # A spreadsheet may have rounded the table.
        apart = np.abs(given[:, None] - wavenumbers).sum(axis=2) / given.sum(axis=1)[:, None]
        apart[np.array(_kinds(data))[:, None] != kinds] = np.inf
        rows = apart.argmin(axis=1)
        if not (matched := apart.min(axis=1) < 1e-3).all():
            raise InputError(
                f"it has no window for {data.labels[matched.argmin()]}; the table must be its own"
            )
        for name in np.unique(data.row_fields).tolist():
            stated, stored = unit and unit_for(name, unit), unit_for(name, about["unit"])
            if stated and stored and stated != stored:
                raise InputError(f"these spectra were measured in {stored}, not {stated}; leave out `unit`")
        whole = replace(
            data,
            windows=windows[rows],
            covariance=data.covariance if keep_covariance else covariance[np.ix_(rows, rows)],
            synthetic=data.synthetic or synthetic,
            **{name: about[name] for name in ("unit", "fiducial", "notes", "failed_checks", "metadata")},
        )
        whole.cholesky  # noqa: B018 (its checks should name this file)
        if not (same := np.isclose(whole.variance, data.variance, rtol=0.01, atol=0)).all():
            raise InputError(
                f"its covariance does not give the table's sigma for {data.labels[same.argmin()]}; "
                "to change the errors, give the likelihood a covariance"
            )
    return whole


def _read(path: Path) -> tuple[list[Any], dict[str, Any], bool]:
    from faintline.io.fits_files import Cards, extensions, open_fits, reading

    with open_fits(path) as hdus, reading(path):
        cards = Cards(hdus[0].header)
        if cards.get("CONTENT") != "faintline 3D windows":
            raise InputError("this is not a file of windows that faintline wrote")
        check_format("the file", cards.get("FORMAT"), FORMAT)
        found = [extensions(hdus, name)[0] for name in (*_ARRAYS, "ABOUT")]
        try:
            arrays = [np.array(hdu.data, dtype=float) for hdu in found[:-1]]
            stored = json.loads(found[-1].data.tobytes())
            about: dict[str, Any] = {
                name: tuple(map(str, stored[name])) for name in ("rows", "notes", "failed_checks")
            }
            about["unit"] = stored["unit"] if isinstance(stored["unit"], str) else dict(stored["unit"])
            about["metadata"] = {key: str(text) for key, text in stored.get("metadata", {}).items()}
            about["fiducial"] = stored["fiducial"] and Cosmology(**stored["fiducial"])
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"the file is damaged ({error})") from None
        return arrays, about, cards.get("SYNTHET") is True
