"""From a survey's catalogue, in a file or a table, to the galaxies that are masked."""

import re
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.wcs.utils import wcs_to_celestial_frame

from faintline.cleaning import Interlopers, Masking
from faintline.cleaning.masks import bright_enough
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.files import FilePath
from faintline.io.catalogue_files import source_of
from faintline.io.catalogue_reader import Catalogue
from faintline.io.catalogues import REQUIRED, open_catalogue
from faintline.records.cubes import Geometry

_ERROR_NAMES = (
    r"(e|d|err|sig|sigma|delta)_?{z}|{z}_?(e|err(or)?|sig(ma)?|std|unc|[lu]68|lo|low|hi|high)(_\w+|s|\d+)?"
)
_HARMLESS_ERROR = 0.01  # of a channel's width; under 1% of such lines fall in the next channel
_HARMLESS_SHARE = 0.01


def interlopers_of(
    catalogue: Table | FilePath, geometry: Geometry, masking: Masking, reading: Mapping[str, Any]
) -> Interlopers:
    """The galaxies that `masking` chooses. `reading` has the keywords of `open_catalogue`, for a file."""
    if isinstance(catalogue, str | PathLike):
        with open_catalogue(catalogue, (*REQUIRED, "redshift_error"), **reading) as opened:
            return _galaxies(opened, geometry, masking)
    if reading:
        raise InputError("`reading` says how to read a file, but the catalogue is a table")
    return _galaxies(Catalogue(source_of(catalogue)), geometry, masking)


def _galaxies(catalogue: Catalogue, geometry: Geometry, masking: Masking) -> Interlopers:
    catalogue.keep_those_with_redshifts()
    needed = ["redshift", "ra", "dec"]
    if limits := masking.mass_limits:
        catalogue.keep(bright_enough(limits, catalogue.checked("redshift"), catalogue.checked("Mstar")))
        needed.append("Mstar")
    # Positions in another unit than degrees miss the cube, and are refused for that.
    columns = {name: catalogue.checked(name) for name in needed}
    columns["ra"], columns["dec"] = in_frame_of(geometry, columns["ra"], columns["dec"])
    z, error = columns["redshift"], masking.redshift_error
    if not masking.states_errors:
        narrowest = np.min(geometry.channel_widths / geometry.frequencies)
        refuse_unstated_errors(catalogue, z, _HARMLESS_ERROR * narrowest)
    relative = relative_errors(catalogue, z, error) if isinstance(error, str) else error
    return Interlopers.from_catalogue(columns, geometry, limits, relative)


def relative_errors(catalogue: Catalogue, z: Array, column: str) -> Array:
    """sigma_z / (1 + z), from a `column` of sigma_z."""
    relative = catalogue.numbers(column) / (1 + z)
    catalogue.refuse((relative < 0) | (relative >= 1), column, "is no error: it must lie from 0 to 1 + z")
    return relative


def refuse_unstated_errors(catalogue: Catalogue, z: Array, harmless: float) -> None:
    """Redshifts taken as exact put lines in the wrong channels, unless sigma_z / (1 + z) is `harmless`."""
    remedy = "set redshift_error to the name of a column of sigma_z, to sigma_z / (1 + z), or to 0 if exact"
    own = catalogue.names[str(catalogue.key("redshift"))]
    pattern = _ERROR_NAMES.format(
        z=rf"(\w+_)?(z|redshift|{re.escape(own)}|z_?(spec|phot|best|pdf)|photo?_?z)"
    )
    headings = catalogue.source.headings
    found = [headings[key] for key, name in catalogue.names.items() if re.fullmatch(pattern, name)]
    for heading in found:
        if np.mean(np.abs(catalogue.numbers_or_nan(heading)) > harmless * (1 + z)) > _HARMLESS_SHARE:
            raise InputError(f"the column '{heading}' seems to hold the redshifts' errors; {remedy}")
    if not found and re.search("phot|pdf", own):
        raise InputError(f"the column '{catalogue.heading('redshift')}' seems to be photometric; {remedy}")


def in_frame_of(geometry: Geometry, ra: Array, dec: Array) -> tuple[Array, Array]:
    """ICRS positions as the longitudes and latitudes of the cube's own frame."""
    try:
        frame = wcs_to_celestial_frame(geometry.wcs)
    except ValueError:
        raise InputError(f"the cube's sky frame, {list(geometry.wcs.wcs.ctype)}, is unknown") from None
    if frame.name == "icrs":
        return ra, dec
    place = SkyCoord(ra, dec, unit="deg").transform_to(frame).spherical
    return place.lon.deg, place.lat.deg
