"""The catalogue that a galaxy survey would make of a mock sky."""

from astropy.table import Table

from faintline.cleaning import Interlopers, Masking, scatter_redshifts
from faintline.core.errors import InputError
from faintline.core.work import stream
from faintline.simulation import MockSky


def survey_catalogue(sky: MockSky, masking: Masking = Masking()) -> Table:  # noqa: B008 (it is frozen)
    """The galaxies of `sky` that are bright in its model, as a survey would list them.

    The columns are ra and dec (degrees), Mstar (Msun), redshift, which is scattered by the
    `redshift_error` of `masking`, and redshift_error, which is sigma_z.
    """
    if isinstance(error := masking.redshift_error, str):
        raise InputError(f"a mock survey needs redshift_error as sigma_z / (1 + z), not the column '{error}'")
    table = Table({name: sky.catalogue[name][sky.bright] for name in ("ra", "dec", "redshift", "Mstar")})
    table["redshift"] = scatter_redshifts(table["redshift"], error, stream(sky.seed, "redshift errors", 0))
    table["redshift_error"] = error * (1 + table["redshift"])
    table.meta["SYNTHET"] = True
    return table


def mock_interlopers(sky: MockSky, masking: Masking = Masking()) -> Interlopers:  # noqa: B008
    """The galaxies of `survey_catalogue(sky, masking)`, ready to be masked."""
    return Interlopers.from_catalogue(
        survey_catalogue(sky, masking), sky.geometry, None, masking.redshift_error
    )
