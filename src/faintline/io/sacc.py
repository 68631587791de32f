"""Bandpowers, with their windows and covariance, as SACC files. This module alone imports sacc."""

import re
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array, vstack

from faintline.core.arrays import Array
from faintline.core.errors import InputError, ModelWarning, located, suggest
from faintline.core.files import FilePath, replacing
from faintline.core.measurements import Bandpowers, Windows
from faintline.core.tracers import Tracer
from faintline.io.matrices import read_matrix
from faintline.io.tables import missing_file

FORMAT_VERSION = 1
SUFFIXES = (".fits", ".sacc")

_KINDS: Mapping[str, Literal["compton_y", "cmb_lensing"]] = {
    "cmb_tSZ": "compton_y",
    "cmb_convergence": "cmb_lensing",
}
_GHZ_IN = {"hz": 1e-9, "khz": 1e-6, "mhz": 1e-3, "ghz": 1.0, "thz": 1e3}


def read_sacc(
    path: FilePath,
    covariance: FilePath | None = None,
    unit: str | Mapping[str, str] | None = None,
    *,
    beams: Literal["removed", "included"] | None = None,
) -> Bandpowers:
    """Read the spectra of spin-0 fields, in the file's order. Each tracer's name is its field's.

    `covariance` and `unit` take the place of the file's own. A map that states no unit is in Jy/sr.
    `beams` says whether the spectra still hold the beams that the file lists; those that do join the windows.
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
            reason = "; real-space correlation functions cannot be modelled" * ("xi" in held)
            raise InputError(
                f"there are no harmonic spectra (C_ell) of spin-0 fields; the file holds {held}{reason}"
            )
        if stored.covariance is None and covariance is None:
            raise InputError("the file holds no covariance, and none is given")
        matrix = read_matrix(Path(covariance)) if covariance else stored.covariance.dense
        if matrix.shape != (len(stored.data),) * 2:
            raise InputError(f"the covariance is {matrix.shape}, but the data have {len(stored.data)} rows")
        points = [stored.data[row] for row in kept]
        names = dict.fromkeys(name for point in points for name in point.tracers)
        used = {name: stored.tracers[name] for name in names if name in stored.tracers}
        windows = _windows(points)
        if beams == "included":
            windows = windows.times(_beam_products(points, used, windows))
        elif beams is None and (beamed := [name for name, tracer in used.items() if _has_beam(tracer)]):
            warnings.warn(
                f"{path}: '{beamed[0]}' lists a beam, which is taken to be removed from the spectra already, "
                'as NaMaster does; set beams = "removed" or "included" to say which it is',
                ModelWarning,
                stacklevel=2,
            )
        units = {name: _unit(tracer) for name, tracer in stored.tracers.items()}
        return Bandpowers(
            field1=[point.tracers[0] for point in points],
            field2=[point.tracers[1] for point in points],
            ell=np.array([point.tags["ell"] for point in points]),
            windows=windows,
            value=np.array([point.value for point in points]),
            covariance=matrix[np.ix_(kept, kept)],
            unit=_reconciled(units, unit),
            synthetic=bool(stored.metadata.get("synthetic", False)),
            metadata={key: str(value) for key, value in stored.metadata.items() if key == "settings"},
            tracers={name: known for name, tracer in used.items() if (known := _description(tracer))},
        )


def write_sacc(path: FilePath, data: Bandpowers, metadata: Mapping[str, str | float] | None = None) -> None:
    """Write bandpowers that `read_sacc` reads back exactly."""
    import sacc

    stored = sacc.Sacc()
    stored.metadata |= {"faintline_format": FORMAT_VERSION, "synthetic": data.synthetic}
    stored.metadata |= {**data.metadata, **(metadata or {})}
    for name in dict.fromkeys(data.row_fields.ravel().tolist()):
        unit = data.unit if isinstance(data.unit, str) else data.unit.get(name, "none")
        _add_tracer(stored, name, data.tracers.get(name), unit)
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


def _add_tracer(stored: Any, name: str, tracer: Tracer | None, unit: str) -> None:
    plain = {"spin": 0, "ell": np.zeros(1), "beam": np.ones(1), "map_unit": unit}
    if tracer is None:
        stored.add_tracer("Map", name, **plain)
    elif tracer.kind == "intensity":
        nu, transmission = tracer.curve or (np.array([tracer.nu_GHz]), np.ones(1))
        nominal = {"NU0": tracer.nu_GHz}  # a FITS keyword has room for no longer a name
        stored.add_tracer("NuMap", name, nu=nu, bandpass=transmission, metadata=nominal, **plain)
    elif tracer.curve:
        stored.add_tracer("NZ", name, *tracer.curve, quantity="galaxy_density")
    else:
        quantity = next(quantity for quantity, kind in _KINDS.items() if kind == tracer.kind)
        stored.add_tracer("Map", name, quantity=quantity, **plain)


def _description(tracer: Any) -> Tracer | None:
    """What the file says of a field, if that is enough to model it."""
    if tracer.quantity in _KINDS:
        return Tracer(_KINDS[tracer.quantity])
    if hasattr(tracer, "nz") and tracer.quantity in ("generic", "galaxy_density"):
        return Tracer.of_galaxies(tracer.z, tracer.nz)
    if not hasattr(tracer, "bandpass"):
        return None
    if (unit := str(tracer.nu_unit).lower()) not in _GHZ_IN:
        raise InputError(f"'{tracer.name}': unknown nu_unit '{tracer.nu_unit}'; {suggest(unit, _GHZ_IN)}")
    nu, transmission = _GHZ_IN[unit] * tracer.nu.astype(float), tracer.bandpass.astype(float)
    if nu.size == 1:
        return Tracer("intensity", None, float(nu[0]))
    nominal = tracer.metadata.get("NU0") or _nominal_frequency(tracer.name, nu, transmission)
    return Tracer("intensity", (nu, transmission), float(nominal))


def _nominal_frequency(name: str, nu: Array, transmission: Array) -> float:
    """SACC has no place for it. It is the GHz in a name such as planck_545, or else the band's centre."""
    with np.errstate(all="ignore"):
        centre = float(np.trapezoid(nu * transmission, nu) / np.trapezoid(transmission, nu))
    is_wide = np.ptp(nu) > 0.1 * centre  # the number in a narrow channel's name may be its index
    named = [float(digits) for digits in re.findall(r"\d+", name)]
    return next((number for number in named if is_wide and abs(number - centre) < 0.05 * centre), centre)


def _has_beam(tracer: Any) -> bool:
    return not np.allclose(getattr(tracer, "beam", 1.0), 1.0)


def _beam_products(points: list[Any], tracers: Mapping[str, Any], windows: Windows) -> Array:
    """The product of each row's two beams, at the windows' multipoles."""
    beams = {
        name: np.interp(windows.ell, tracer.ell, tracer.beam)
        for name, tracer in tracers.items()
        if _has_beam(tracer)
    }
    one = np.ones(windows.ell.size)
    return np.array([beams.get(point.tracers[0], one) * beams.get(point.tracers[1], one) for point in points])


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
