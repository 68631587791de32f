"""The catalogue that a galaxy survey would make of a mock sky."""

import numpy as np
from astropy.table import Table

from faintline.cleaning import Interlopers, Masking, scatter_redshifts
from faintline.core.errors import InputError
from faintline.core.work import stream
from faintline.records.catalogues import Completeness
from faintline.simulation import MockSky


def survey_catalogue(
    sky: MockSky,
    masking: Masking = Masking(),  # noqa: B008 (it is frozen)
    completeness: float | Completeness = 1.0,
) -> Table:
    """The galaxies of `sky` that are bright in its model, as a survey would list them.

    The columns are ra and dec (degrees), Mstar (Msun), redshift, which is scattered by the
    `redshift_error` of `masking`, and redshift_error, which is sigma_z.
    `completeness` is the share of them that is listed.
    """
    if isinstance(error := masking.redshift_error, str):
        raise InputError(f"a mock survey needs redshift_error as sigma_z / (1 + z), not the column '{error}'")
    table = Table({name: sky.catalogue[name][sky.bright] for name in ("ra", "dec", "redshift", "Mstar")})
    chance = (
        completeness.of(table["redshift"], table["Mstar"])
        if isinstance(completeness, Completeness)
        else completeness
    )
    if not np.all(np.greater_equal(chance, 0) & np.less_equal(chance, 1)):
        raise InputError(f"completeness is a share from 0 to 1, not {completeness}")
    table["redshift"] = scatter_redshifts(table["redshift"], error, stream(sky.seed, "redshift errors", 0))
    table["redshift_error"] = error * (1 + table["redshift"])
    table.meta["SYNTHET"] = True
    return table[stream(sky.seed, "completeness", 0).random(len(table)) < chance]


def mock_interlopers(sky: MockSky, masking: Masking = Masking()) -> Interlopers:  # noqa: B008
    """The galaxies of `survey_catalogue(sky, masking)`, ready to be masked."""
    return Interlopers.from_catalogue(
        survey_catalogue(sky, masking), sky.geometry, None, masking.redshift_error
    )
