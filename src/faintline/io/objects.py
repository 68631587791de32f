"""The positions, weights and redshifts in a galaxy survey's catalogue."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.files import FilePath
from faintline.io.catalogue_files import source_of
from faintline.io.catalogue_reader import UNUSED, Catalogue
from faintline.io.catalogues import open_catalogue, write_catalogue
from faintline.io.selection import Selection
from faintline.io.tables import refuse_unknown_columns
from faintline.records.objects import Objects

Weights = Sequence[str | Sequence[str]]
_NAMES = ("ra", "dec", "redshift", "weight")


@contextmanager
def open_objects(
    source: Any, columns: Mapping[str, str | int] | None = None, more: Sequence[str] = (), **keys: Any
) -> Iterator[Catalogue]:
    """The catalogue in a file or a table, whose `columns` may also give `more` names."""
    names = (*_NAMES, *more)
    if isinstance(source, str | PathLike):
        with open_catalogue(source, names, columns=columns, **keys) as catalogue:
            yield catalogue
        return
    refuse_unknown_columns(Selection(columns or {}), names)
    try:
        stored = source_of(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"the objects must be a table, with columns of one length: {error}") from None
    yield Catalogue(stored, Selection(columns or {}, **keys))


def read_objects(
    path: FilePath,
    weights: Weights | None = None,
    redshift: str | None = None,
    z_range: Sequence[float] | None = None,
    **keys: Any,
) -> Objects:
    """Read the rows at `path` within `z_range`.

    `keys` are `columns`, `units`, `rows` and `hdu`, as in a config.
    `weights` names columns to multiply; an inner list is their sum, less 1 for each but the first.
    By default they are the column "weight", if there is one, and `redshift` is "redshift" or "z".
    """
    return objects_of(Path(path), weights, redshift, z_range, **keys)


def objects_of(
    table: Any,
    weights: Weights | None = None,
    redshift: str | None = None,
    z_range: Sequence[float] | None = None,
    **keys: Any,
) -> Objects:
    """The rows within `z_range` of an astropy `table`, a structured array or a dictionary of columns.

    `weights`, `redshift` and the `keys` are as in `read_objects`.
    """
    columns = _columns(keys.pop("columns", None), redshift)
    with open_objects(table, columns, **keys) as catalogue:
        return objects_in(catalogue, weights, z_range, stated="weight" in columns)


def write_objects(path: Path, objects: Objects) -> None:
    columns = {"ra": objects.ra, "dec": objects.dec, "redshift": objects.redshift, "weight": objects.weight}
    table = Table({name: values for name, values in columns.items() if values is not None})
    table["ra"].unit = table["dec"].unit = "deg"
    table.meta["SYNTHET"] = objects.synthetic
    write_catalogue(path, table)


def _columns(given: Mapping[str, str | int] | None, redshift: str | None) -> dict[str, str | int]:
    columns = dict(given or {})
    if redshift and columns.setdefault("redshift", redshift) != redshift:
        raise InputError(f"redshift is '{redshift}', but `columns` gives '{columns['redshift']}'")
    return columns


def objects_in(
    catalogue: Catalogue, weights: Weights | None, z_range: Sequence[float] | None, *, stated: bool
) -> Objects:
    """It cuts `catalogue` to their rows. If `stated`, the user has named the column of weights."""
    if z_range:
        _keep_within(catalogue, z_range)
    if weights is None:
        weights = _default_weights(catalogue, stated=stated)
    weight = _product(catalogue, weights)
    catalogue.keep(weight > 0)
    if not catalogue.size:
        raise InputError("every object's weight is 0")
    z = None
    if catalogue.key("redshift") is not None:
        # They could be stars, or members of the sample, and only the user knows.
        cause = f'holds no redshift. To use no redshifts, set columns = {{ redshift = "{UNUSED}" }}'
        catalogue.refuse(catalogue.lacks_redshift(), "redshift", cause)
        z = catalogue.checked("redshift")
    return Objects(*catalogue.positions(), weight[weight > 0], z, bool(catalogue.source.meta.get("SYNTHET")))


def _keep_within(catalogue: Catalogue, z_range: Sequence[float]) -> None:
    catalogue.keep(~catalogue.lacks_redshift())
    z = catalogue.numbers("redshift").astype(float)
    if not (inside := (z >= z_range[0]) & (z < z_range[1])).any():
        spread = f"; they run from {z.min():g} to {z.max():g}" if z.size else ""
        raise InputError(f"no redshift lies in z_range{spread}")
    catalogue.keep(inside)


def _default_weights(catalogue: Catalogue, *, stated: bool) -> list[str]:
    found = [key for key, name in catalogue.names.items() if "weight" in name or name in ("w", "wt", "wgt")]
    if not stated and [catalogue.names[key] for key in found] not in ([], ["weight"]):
        listed = ", ".join(catalogue.source.headings[key] for key in found)
        raise InputError(
            f"the catalogue has the weights {listed}; list those to apply as `weights`, or give []"
        )
    return [] if catalogue.key("weight") is None else ["weight"]


def _product(catalogue: Catalogue, weights: Weights) -> Array:
    product = np.ones(catalogue.size)
    for factor in weights:
        names, total = [factor] if isinstance(factor, str) else factor, np.ones(catalogue.size)
        for name in names:
            values = catalogue.numbers(name).astype(float)
            catalogue.refuse(values < 0, name, "is negative, which no weight can be")
            total += values - 1
        catalogue.refuse(total < 0, names[0], f"with {', '.join(names[1:])} makes a negative weight")
        product *= total
    return product
