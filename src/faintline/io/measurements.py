"""Measurements as text tables, with an optional covariance file in the order of their rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath
from faintline.core.measurements import (
    MAX_ROWS,
    Bandpowers,
    MeanLevels,
    Measurement,
    StarFormation,
    Tomography,
    Windows,
)
from faintline.io.matrices import read_matrix
from faintline.io.tables import Table, read_table, write_matrix, write_table

_Record = TypeVar("_Record", bound=Measurement)
Unit = str | Mapping[str, str]


def read_bandpowers(path: FilePath, covariance: FilePath | None = None, unit: Unit = "Jy/sr") -> Bandpowers:
    """Columns: field1, field2, value, and either ell or ell_min and ell_max."""
    table = _read(path, ["field1", "field2", "value"])
    ell = table.numbers("ell") if "ell" in table or not ("ell_min" in table or "ell_max" in table) else None
    edges = (
        [table.numbers(name) for name in ("ell_min", "ell_max")]
        if "ell_min" in table or "ell_max" in table
        else []
    )
    with located(path):
        windows = Windows.top_hats(*edges) if edges else Windows.at(table.numbers("ell"))
    labels: dict[str, Any] = {name: table.text(name) for name in ("field1", "field2")}
    return _record(Bandpowers, table, covariance, **labels, ell=ell, windows=windows, unit=unit)


def read_tomography(path: FilePath, covariance: FilePath | None = None, unit: Unit = "Jy/sr") -> Tomography:
    """Columns: field, z_min, z_max, value."""
    table = _read(path, ["field", "z_min", "z_max", "value"])
    edges = {name: table.numbers(name) for name in ("z_min", "z_max")}
    return _record(Tomography, table, covariance, field=table.text("field"), **edges, unit=unit)


def read_mean_levels(path: FilePath, covariance: FilePath | None = None, unit: Unit = "Jy/sr") -> MeanLevels:
    """Columns: field, value."""
    table = _read(path, ["field", "value"])
    return _record(MeanLevels, table, covariance, field=table.text("field"), unit=unit)


def read_star_formation(path: FilePath, covariance: FilePath | None = None) -> StarFormation:
    """Columns: z, value (log10 of Msun/yr/Mpc^3), and sigma or else sigma_low and sigma_high, in dex."""
    table = _read(path, ["z", "value"])
    if (table.numbers("value") > 0).all():
        raise InputError(f"{path}: every value is positive, but they should be log10 of Msun/yr/Mpc^3")
    if "sigma_low" not in table and "sigma_high" not in table:
        return _record(StarFormation, table, covariance, z=table.numbers("z"))
    if covariance or "sigma" in table:
        raise InputError(f"{path}: give sigma_low and sigma_high, or sigma, or a covariance, but only one")
    low, high = table.positive("sigma_low"), table.positive("sigma_high")
    asymmetry = (high - low) / (high + low)
    return _record(StarFormation, table, None, (low + high) / 2, z=table.numbers("z"), asymmetry=asymmetry)


def covariance_path(table: Path) -> Path:
    """Where `write_measurement` puts the covariance of `table`."""
    return table.with_name(f"{table.stem}_covariance.txt")


def write_measurement(data: Measurement, table: Path, notes: Sequence[str]) -> None:
    """Write the table, and the covariance if it is a matrix. Bandpowers' windows need SACC instead."""
    columns = {name: getattr(data, name) for name in data.per_row if name != "asymmetry"} | {
        "value": data.value
    }
    errors = np.sqrt(data.variance)
    if isinstance(data, StarFormation) and data.asymmetry.any():
        columns |= {"sigma_low": errors * (1 - data.asymmetry), "sigma_high": errors * (1 + data.asymmetry)}
    else:
        columns["sigma"] = errors
    write_table(table, columns, notes, synthetic=data.synthetic)
    if data.covariance.ndim == 2:
        note = f"Covariance of the rows of {table.name}."
        write_matrix(covariance_path(table), data.covariance, [note], synthetic=data.synthetic)


def _read(path: FilePath, required: Sequence[str]) -> Table:
    table = read_table(Path(path), required)
    if len(table.lines) > MAX_ROWS:
        raise InputError(f"{path}: {len(table.lines):,} rows, and the limit is {MAX_ROWS:,}")
    return table


def _record(
    kind: type[_Record], table: Table, covariance: FilePath | None, errors: Array | None = None, **labels: Any
) -> _Record:
    value = table.numbers("value")
    if errors is None and "sigma" in table:
        errors = table.positive("sigma")
    if errors is None and covariance is None:
        raise InputError(f"{table.path}: there is no column 'sigma', and no covariance is given")
    with located(table.path):
        variance = np.ones(value.size) if errors is None else errors**2
        data = kind(value=value, covariance=variance, synthetic=table.synthetic, **labels)
    if covariance is None:
        return data
    matrix = read_matrix(Path(covariance))
    with located(covariance):
        data = kind(value=value, covariance=matrix, synthetic=table.synthetic, **labels)
        data.cholesky  # noqa: B018 (its checks should name this file)
    # A table that was sorted without its covariance is otherwise a silent error.
    for row in np.flatnonzero(errors is not None and np.abs(np.sqrt(data.variance) / errors - 1) > 0.1)[:1]:
        raise table.error(
            row,
            f"sigma is {variance[row] ** 0.5:.4g}, but {covariance} gives "
            f"{data.variance[row] ** 0.5:.4g}; the covariance must have the table's row order and unit",
        )
    return data
