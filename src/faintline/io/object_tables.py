"""The objects in a table that is already in memory."""

from collections.abc import Sequence
from typing import Any

from faintline.core.errors import InputError
from faintline.io.catalogue_files import source_of
from faintline.io.catalogue_reader import UNUSED, Catalogue
from faintline.io.objects import Weights, _default_weights, _keep_within, _product
from faintline.io.selection import Selection
from faintline.io.tables import refuse_unknown_columns
from faintline.records.objects import Objects


def objects_of(
    table: Any,
    weights: Weights | None = None,
    redshift: str | None = None,
    z_range: Sequence[float] | None = None,
    **keys: Any,
) -> Objects:
    """The rows within `z_range` of an astropy `table`, a structured array or a dictionary of columns.

    `weights` names columns to multiply; an inner list is their sum, less 1 for each but the first.
    By default they are the column "weight", if there is one, and `redshift` is "redshift" or "z".
    `keys` are `columns`, `units` and `rows`, as in a config.
    """
    columns = dict(keys.pop("columns", None) or {})
    if redshift and columns.setdefault("redshift", redshift) != redshift:
        raise InputError(f"redshift is '{redshift}', but `columns` gives '{columns['redshift']}'")
    refuse_unknown_columns(Selection(columns), ("ra", "dec", "redshift", "weight"))
    try:
        source = source_of(table)
    except (TypeError, ValueError) as error:
        raise InputError(f"the objects must be a table, with columns of one length: {error}") from None
    catalogue = Catalogue(source, Selection(columns, **keys))
    if z_range:
        _keep_within(catalogue, z_range)
    if weights is None:
        weights = _default_weights(catalogue, stated="weight" in columns)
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
