"""Bandpowers, with their windows and covariance, as SACC files. This module alone imports sacc."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from faintline.core.errors import InputError, located
from faintline.core.files import FilePath, replacing
from faintline.core.measurements import Bandpowers, Windows
from faintline.io.tables import missing_file, read_matrix

FORMAT_VERSION = 1
SUFFIXES = (".fits", ".sacc")


def read_sacc(
    path: FilePath, covariance: FilePath | None = None, unit: str | Mapping[str, str] | None = None
) -> Bandpowers:
    """Read the spectra of spin-0 fields, in the file's order. Each tracer's name is its field's.

    `covariance` and `unit` take the place of the file's own. A map that states no unit is in Jy/sr.
    """
    import sacc

    if not Path(path).is_file():
        raise missing_file(Path(path))
    with located(path):
        try:
            with warnings.catch_warnings(action="ignore"):
                stored = sacc.Sacc.load_fits(str(path))
        except Exception as error:  # sacc passes on whatever a damaged file provokes
            raise InputError(f"this is not a SACC file in FITS form ({error})") from None
        if stored.metadata.get("faintline_format", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError("a later faintline wrote this file; upgrade to read it")
        kept = [row for row, point in enumerate(stored.data) if _is_scalar_spectrum(point)]
        if not kept:
            held = ", ".join(stored.get_data_types()) or "no data"
            raise InputError(f"there are no harmonic spectra (C_ell) of spin-0 fields; the file holds {held}")
        if stored.covariance is None and covariance is None:
            raise InputError("the file holds no covariance, and none is given")
        matrix = read_matrix(Path(covariance)) if covariance else stored.covariance.dense
        if matrix.shape != (len(stored.data),) * 2:
            raise InputError(f"the covariance is {matrix.shape}, but the data have {len(stored.data)} rows")
        points = [stored.data[row] for row in kept]
        units = {name: _unit(tracer) for name, tracer in stored.tracers.items()}
        return Bandpowers(
            field1=[point.tracers[0] for point in points],
            field2=[point.tracers[1] for point in points],
            ell=np.array([point.tags["ell"] for point in points]),
            windows=_windows(points),
            value=np.array([point.value for point in points]),
            covariance=matrix[np.ix_(kept, kept)],
            unit=_reconciled(units, unit),
            synthetic=bool(stored.metadata.get("synthetic", False)),
            metadata={key: str(value) for key, value in stored.metadata.items() if key == "settings"},
        )


def write_sacc(path: FilePath, data: Bandpowers, metadata: Mapping[str, str | float] | None = None) -> None:
    """Write bandpowers that `read_sacc` reads back exactly."""
    import sacc

    stored = sacc.Sacc()
    stored.metadata |= {"faintline_format": FORMAT_VERSION, "synthetic": data.synthetic}
    stored.metadata |= {**data.metadata, **(metadata or {})}
    for name in dict.fromkeys(data.row_fields.ravel().tolist()):
        unit = data.unit if isinstance(data.unit, str) else data.unit.get(name, "none")
        stored.add_tracer("Map", name, spin=0, ell=np.zeros(1), beam=np.ones(1), map_unit=unit)
    # Spectra usually share their windows, which are then stored once.
    weights = data.windows.weights
    signatures = [(row.indices.tobytes(), row.data.tobytes()) for row in weights]
    first = {signature: row for row, signature in reversed(list(enumerate(signatures)))}
    place = {signature: index for index, signature in enumerate(first)}
    window = sacc.BandpowerWindow(data.windows.ell, weights[list(first.values())].toarray().T)
    for pair, ell, value, signature in zip(
        data.row_fields.tolist(), data.ell, data.value, signatures, strict=True
    ):
        stored.add_data_point(
            "cl_00", tuple(pair), value, ell=ell, window=window, window_ind=place[signature]
        )
    stored.add_covariance(data.covariance)
    with tempfile.TemporaryDirectory() as scratch, replacing(Path(path)) as stream:
        stored.save_fits(f"{scratch}/bandpowers.fits")
        stream.write(Path(scratch, "bandpowers.fits").read_bytes())


def _is_scalar_spectrum(point: Any) -> bool:
    return len(point.tracers) == 2 and "ell" in point.tags and point.data_type.endswith(("cl_00", "_cl"))


def _unit(tracer: Any) -> str | None:
    unit = getattr(tracer, "map_unit", None)
    return None if unit in (None, "", "none") else str(unit)


def _reconciled(stated: Mapping[str, str | None], given: str | Mapping[str, str] | None) -> dict[str, str]:
    given = dict.fromkeys(stated, given) if isinstance(given, str) else given or {}
    return {name: given.get(name) or unit or "Jy/sr" for name, unit in stated.items()}


def _windows(points: list[Any]) -> Windows:
    """Each point's window, on the union of their multipoles."""
    import sacc

    pieces = []
    for point in points:
        window = point.tags.get("window")
        if isinstance(window, sacc.BandpowerWindow):
            pieces.append((window.values, window.weight[:, int(point.tags["window_ind"])]))
        elif type(window) is sacc.windows.Window:
            pieces.append((window.values, window.weight))
        elif window is None:
            pieces.append((np.array([point.tags["ell"]]), np.ones(1)))
        elif type(window) is sacc.windows.TopHatWindow:
            flat = Windows.top_hats([window.min], [window.max])
            pieces.append((flat.ell, flat.weights.toarray()[0]))
        else:
            raise InputError(f"windows of the kind {type(window).__name__} cannot be applied")
    grids = {id(values): np.asarray(values, dtype=float) for values, _ in pieces}
    ell = np.unique(np.concatenate(list(grids.values())))
    columns = {key: np.searchsorted(ell, values) for key, values in grids.items()}
    rows = []
    for values, weight in pieces:
        used = np.flatnonzero(weight)
        entries = np.asarray(weight[used], dtype=float), columns[id(values)][used], [0, used.size]
        rows.append(csr_array(entries, shape=(1, ell.size)))
    return Windows(ell, vstack(rows, format="csr"))
