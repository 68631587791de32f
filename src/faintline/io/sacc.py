"""Bandpowers, with their windows and covariance, as SACC files."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, vstack

from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath, replacing
from faintline.core.memory import require_memory
from faintline.io.formats import check_format
from faintline.io.measurements import read_covariance
from faintline.io.row_cuts import NO_CUTS, Cuts
from faintline.io.sacc_files import load_sacc
from faintline.io.sacc_tracers import add_tracer, describe, is_modelled, units_of
from faintline.io.stated_units import quantities_in, reconciled_quantity
from faintline.io.tables import missing_file
from faintline.records.measurements import MAX_ROWS, Bandpowers, Windows
from faintline.records.windows import require_window_memory

FORMAT_VERSION = 1

_NEGLIGIBLE = 1e-3  # of a band's model, which is itself good to 3e-3
_KEPT = ("settings", "joined_channels")  # the metadata that say how a cube was measured


def read_sacc(
    path: FilePath,
    covariance: FilePath | None = None,
    unit: str | Mapping[str, str] | None = None,
    *,
    beams: Literal["removed", "included"] | None = None,
    quantity: str | None = None,
    cuts: Cuts = NO_CUTS,
) -> Bandpowers:
    """Read the spectra of spin-0 fields at `path`, in the file's order. Each tracer's name is its field's.

    `covariance` takes the place of the file's own. `unit` is for maps that state none; the default is Jy/sr.
    `beams` says whether the spectra still hold the beams that the file lists; those that do join the windows.
    `quantity` is "C_ell" or "D_ell", and `cuts` keeps some fields and multipoles.
    """
    if not Path(path).is_file():
        raise missing_file(Path(path))
    with located(path):
        stored = _load(Path(path))
        modelled = np.array(
            [row for row, point in enumerate(stored.data) if is_modelled(point, stored.tracers)]
        )
        if not modelled.size:
            held = ", ".join(stored.get_data_types()) or "no data"
            reason = "; real-space correlation functions cannot be modelled" if "xi" in held else ""
            raise InputError(
                "there are no harmonic spectra (C_ell) of intensities, galaxy densities, Compton y or "
                f"CMB lensing; the file holds {held}{reason}"
            )
        every = [stored.data[row] for row in modelled]
        ell = np.array([point.tags["ell"] for point in every], dtype=float)
        of_fields = cuts.of_fields(np.array([point.tracers for point in every]))
        kept = cuts.of_multipoles(of_fields, ell)
        if kept.sum() > MAX_ROWS:
            raise InputError(f"{kept.sum():,} rows, and the limit is {MAX_ROWS:,}")
        points = [every[row] for row in np.flatnonzero(kept)]
        tracers = describe([every[row] for row in np.flatnonzero(of_fields)], stored.tracers)
        names = {name for point in points for name in point.tracers}
        maps = [name for name in names if name not in tracers or tracers[name].kind == "intensity"]
        units = units_of(stored.tracers, maps, unit)
        data = Bandpowers(
            field1=[point.tracers[0] for point in points],
            field2=[point.tracers[1] for point in points],
            ell=ell[kept],
            windows=_with_beams(_windows(every, kept), points, stored.tracers, beams),
            value=np.array([point.value for point in points]),
            covariance=_covariance(stored, covariance, modelled[kept], units),
            unit=units,
            synthetic=bool(stored.metadata.get("synthetic", False)),
            metadata={key: str(value) for key, value in stored.metadata.items() if key in _KEPT},
            tracers=tracers,
        )
        said = quantities_in([str(stored.metadata.get("quantity", ""))])
        if reconciled_quantity(said, quantity) == "C_ell":
            return data
        # Our windows act on C_ell, so they hold the factor already.
        return (
            replace(data, is_d_ell=True)
            if said and "faintline_format" in stored.metadata
            else data.as_d_ell()
        )


def write_sacc(path: FilePath, data: Bandpowers, metadata: Mapping[str, str | float] | None = None) -> None:
    """Write `data` and any `metadata` to `path`, so that `read_sacc` reads them back exactly."""
    import sacc

    stored = sacc.Sacc()
    stored.metadata |= {"faintline_format": FORMAT_VERSION, "synthetic": data.synthetic}
    for key, entry in {**data.metadata, **(metadata or {})}.items():
        stored.metadata[key] = _ascii(entry) if isinstance(entry, str) else entry
    if data.is_d_ell:
        stored.metadata["quantity"] = "D_ell"
    names = dict.fromkeys(data.row_fields.ravel().tolist())
    if escaped := {_ascii(name): name for name in names if not name.isascii()}:
        stored.metadata["faintline_names"] = json.dumps(escaped)
    for name in names:
        unit = data.unit if isinstance(data.unit, str) else data.unit.get(name, "none")
        add_tracer(stored, _ascii(name), data.tracers.get(name), unit)
    # Spectra usually share their windows, which are then stored once.
    weights = data.windows.weights
    signatures = [(row.indices.tobytes(), row.data.tobytes()) for row in weights]
    first = {signature: row for row, signature in reversed(list(enumerate(signatures)))}
    place = {signature: index for index, signature in enumerate(first)}
    require_memory(40.0 * len(first) * weights.shape[1], "writing the windows", "use fewer multipoles")
    window = sacc.BandpowerWindow(data.windows.ell, weights[list(first.values())].toarray().T)
    for pair, ell, value, signature in zip(
        data.row_fields.tolist(), data.ell, data.value, signatures, strict=True
    ):
        stored.add_data_point(
            "cl_00", tuple(map(_ascii, pair)), value, ell=ell, window=window, window_ind=place[signature]
        )
    stored.add_covariance(data.covariance)
    with tempfile.TemporaryDirectory() as scratch, replacing(Path(path)) as stream:
        stored.save_fits(f"{scratch}/bandpowers.fits")
        stream.write(Path(scratch, "bandpowers.fits").read_bytes())


def _ascii(text: str) -> str:
    """FITS holds only ASCII, so other characters are written as escapes."""
    return text.encode("ascii", "backslashreplace").decode()


def _load(path: Path) -> Any:
    """The file, with the fields' own names in place of escapes."""
    stored = load_sacc(path)
    try:
        names = dict(json.loads(stored.metadata.get("faintline_names", "{}")))
    except (TypeError, ValueError):
        raise InputError("its faintline metadata are damaged") from None
    check_format("the file", stored.metadata.get("faintline_format", 1), FORMAT_VERSION)
    stored.tracers = {names.get(name, name): tracer for name, tracer in stored.tracers.items()}
    for point in stored.data:
        point.tracers = tuple(names.get(name, name) for name in point.tracers)
    return stored


def _covariance(stored: Any, path: FilePath | None, rows: Any, units: Mapping[str, str]) -> Array:
    if path is None and stored.covariance is None:
        raise InputError("the file holds no covariance, and none is given")
    size = len(stored.data)
    require_memory(8.0 * (size**2 + rows.size**2), f"a covariance of {size:,} rows", "save fewer spectra")
    matrix = read_covariance(path, units) if path else stored.covariance.dense
    if matrix.shape != (size, size):
        raise InputError(f"the covariance is {matrix.shape}, but the data have {size} rows")
    return np.asarray(matrix[np.ix_(rows, rows)])


def _with_beams(
    windows: Windows, points: list[Any], tracers: Mapping[str, Any], beams: str | None
) -> Windows:
    """The windows, times the beams that the spectra hold."""
    names = dict.fromkeys(name for point in points for name in point.tracers if name in tracers)
    listed = [name for name in names if not np.allclose(getattr(tracers[name], "beam", 1.0), 1.0)]
    if beams == "removed" or not listed:
        return windows
    size, products = abs(windows.weights), np.ones(windows.weights.nnz)
    total, row_of_entry = size.sum(axis=1), np.repeat(np.arange(len(points)), np.diff(size.indptr))
    for name in listed:
        order = np.argsort(tracers[name].ell)
        ell, beam = tracers[name].ell[order], tracers[name].beam[order]
        curve = np.interp(windows.ell, ell, beam)
        count = np.array([point.tracers.count(name) for point in points])
        if beams is None and (count * (size @ np.abs(curve - 1)) > _NEGLIGIBLE * total).any():
            raise InputError(
                f"'{name}' lists a beam, and SACC does not say whether the spectra still hold it; "
                'state beams = "included", or beams = "removed" as for NaMaster\'s spectra'
            )
        if beams and ((count > 0) & (size @ (windows.ell > ell[-1]) > _NEGLIGIBLE * total)).any():
            raise InputError(f"the beam of '{name}' ends at ell = {ell[-1]:g}, within a band; set ell_range")
        products *= curve[size.indices] ** count[row_of_entry]
    if beams is None:
        return windows
    weights = windows.weights.copy()
    weights.data *= products
    return replace(windows, weights=weights)


def _window(point: Any) -> tuple[Any, Any]:
    """The multipoles and weights of a point's window."""
    import sacc

    window = point.tags.get("window")
    if isinstance(window, sacc.BandpowerWindow):
        if not 0 <= (index := point.tags.get("window_ind", -1)) < window.weight.shape[1]:
            raise InputError("a data point has a BandpowerWindow, but no window_ind within it")
        return window.values, window.weight[:, int(index)]
    if type(window) is sacc.windows.Window:
        return window.values, window.weight
    if window is None:
        return np.array([point.tags["ell"]]), np.ones(1)
    if type(window) is sacc.windows.TopHatWindow:
        flat = Windows.top_hats([window.min], [np.ceil(window.max) - 1])  # its upper limit is exclusive
        return flat.ell, flat.weights.data
    raise InputError(f"windows of the kind {type(window).__name__} cannot be applied")


def _windows(points: list[Any], kept: Any) -> Windows:
    """The window of each kept point, on the multipoles of all."""
    pieces, grids, made = [], {}, dict[Any, Any]()
    for point, is_kept in zip(points, kept, strict=True):
        window = point.tags.get("window")
        key = (window.min, window.max) if hasattr(window, "max") else id(point)
        try:
            values, weight = made[key] = made.get(key) or _window(point)
        except InputError:
            if is_kept:
                raise
            continue
        grids[id(values)] = values
        if is_kept:
            pieces.append((values, weight))
    require_window_memory(sum(int(np.count_nonzero(weight)) for _, weight in pieces))
    ell = np.unique(np.concatenate(list(grids.values())).astype(float))
    columns = {key: np.searchsorted(ell, values) for key, values in grids.items()}
    rows = []
    for values, weight in pieces:
        used = np.flatnonzero(weight)
        entries = np.asarray(weight[used], dtype=float), columns[id(values)][used], [0, used.size]
        rows.append(csr_array(entries, shape=(1, ell.size)))
    return Windows(ell, vstack(rows, format="csr"))
