"""The `[mask]` table of a cube's measurement: which catalogue, and which of its galaxies and lines."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs.utils import wcs_to_celestial_frame
from pydantic import Field, model_validator

from faintline.cleaning import Interlopers
from faintline.config.catalogues import CatalogueKeys
from faintline.config.paths import File
from faintline.config.schema import Numbers, Section
from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError, suggest
from faintline.io.catalogue_reader import UNUSED, Catalogue
from faintline.io.catalogues import REQUIRED, open_catalogue
from faintline.records.catalogues import INTERLOPERS_GHZ, MassLimits
from faintline.records.cubes import Geometry

Mask = Callable[[int], Flags]
_LINES_GHZ = {column[1:]: rest for column, rest in INTERLOPERS_GHZ.items()}
_ERROR_NAMES = (
    r"(e|d|err|sig|sigma|delta)_?{z}|{z}_?(e|err(or)?|sig(ma)?|std|unc|[lu]68|lo|low|hi|high)(_\w+|s|\d+)?"
)
_HARMLESS_ERROR = 0.01  # of a channel's width; under 1% of such lines fall in the next channel
_HARMLESS_SHARE = 0.01


class MassLimitsSection(Section):
    """The stellar mass above which galaxies are masked, in bins that end at each `z_max`."""

    z_max: Numbers
    log10_M: Numbers


class MaskSection(CatalogueKeys):
    """The `[mask]` table. `redshift_error` is sigma_z / (1 + z), or the name of a column of sigma_z."""

    catalogue: File
    radius_sigma: Annotated[float, Field(gt=0, le=100)] = 3.0
    mass_limits: Literal["COSMOS", "none"] | MassLimitsSection = "COSMOS"
    lines: Annotated[list[str], Field(min_length=1)] | None = None
    redshift_error: float | str = 0.0
    widening: Annotated[float, Field(ge=0)] = 2.0

    @model_validator(mode="before")
    @classmethod
    def _use_a_named_column_of_errors(cls, table: Any) -> Any:
        columns = table.get("columns") if isinstance(table, dict) else None
        if isinstance(columns, dict) and columns.get("redshift_error", UNUSED) != UNUSED:
            return {"redshift_error": "redshift_error"} | table
        return table

    def build(self, folder: Path, geometry: Geometry, signal: str, periodic: bool) -> tuple[Mask, Mask]:
        """Each channel's mask, and its cores. By default they cover every CO and [CI] line but the signal."""
        if unknown := [line for line in self.lines or () if line not in _LINES_GHZ]:
            raise InputError(f"unknown line '{unknown[0]}'; {suggest(unknown[0], _LINES_GHZ)}")
        lines = [_LINES_GHZ[line] for line in self.lines or _LINES_GHZ.keys() - {signal}]
        path = folder / self.catalogue
        with open_catalogue(path, (*REQUIRED, "redshift_error"), **self.reading) as catalogue:
            sources = self._galaxies(catalogue, geometry)
        if not (covered := sources.coverage()).all():
            warnings.warn(
                f"{path} leaves {1 - covered.mean():.0%} of the map uncovered; that part is masked",
                stacklevel=2,
            )
        options: dict[str, Any] = {"widening": self.widening, "lines_GHz": lines, "periodic": periodic}
        return (
            lambda channel: covered & sources.mask(channel, self.radius_sigma, **options),
            lambda channel: sources.cores(channel, self.radius_sigma, **options),
        )

    def limits(self) -> MassLimits | None:
        if isinstance(stated := self.mass_limits, MassLimitsSection):
            return MassLimits(tuple(stated.z_max), tuple(stated.log10_M))
        return MassLimits() if stated == "COSMOS" else None

    def _galaxies(self, catalogue: Catalogue, geometry: Geometry) -> Interlopers:
        catalogue.keep_those_with_redshifts()
        if limits := self.limits():
            bright = limits.selects(catalogue.checked("redshift"), catalogue.checked("Mstar"))
            if not bright.any():
                raise InputError(
                    f"none of the catalogue's {bright.size} galaxies reaches the stellar-mass limits"
                )
            catalogue.keep(bright)
        # Positions in another unit than degrees miss the cube, and are refused for that.
        columns = {name: catalogue.checked(name) for name in ("redshift", "ra", "dec")}
        columns |= _in_frame_of(geometry, columns["ra"], columns["dec"])
        z, error = columns["redshift"], self.redshift_error
        if "redshift_error" not in self.model_fields_set:
            _refuse_unstated_errors(catalogue, z, geometry)
        if not isinstance(error, str):
            return Interlopers.from_catalogue(columns, geometry, None, error)
        relative = catalogue.numbers(error) / (1 + z)
        catalogue.refuse((relative < 0) | (relative >= 1), error, "is no error: it must lie from 0 to 1 + z")
        return Interlopers.from_catalogue(columns, geometry, None, relative)


def _refuse_unstated_errors(catalogue: Catalogue, z: Array, geometry: Geometry) -> None:
    """A mask made for exact redshifts misses the lines of galaxies whose redshifts are not."""
    harmless = _HARMLESS_ERROR * np.min(geometry.channel_widths / geometry.frequencies)
    remedy = "set redshift_error to the name of a column of sigma_z, to sigma_z / (1 + z), or to 0 if exact"
    own = catalogue.names[str(catalogue.key("redshift"))]
    pattern = _ERROR_NAMES.format(
        z=rf"(\w+_)?(z|redshift|{re.escape(own)}|z_?(spec|phot|best|pdf)|photo?_?z)"
    )
    found = [key for key, name in catalogue.names.items() if re.fullmatch(pattern, name)]
    for heading in (catalogue.source.headings[key] for key in found):
        if np.mean(np.abs(catalogue.numbers_or_nan(heading)) > harmless * (1 + z)) > _HARMLESS_SHARE:
            raise InputError(f"the column '{heading}' seems to hold the redshifts' errors; {remedy}")
    if not found and re.search("phot|pdf", own):
        raise InputError(f"the column '{catalogue.heading('redshift')}' seems to be photometric; {remedy}")


def _in_frame_of(geometry: Geometry, ra: Array, dec: Array) -> dict[str, Array]:
    """ICRS positions as the longitudes and latitudes of the cube's own frame."""
    try:
        frame = wcs_to_celestial_frame(geometry.wcs)
    except ValueError:
        raise InputError(f"the cube's sky frame, {list(geometry.wcs.wcs.ctype)}, is unknown") from None
    if frame.name == "icrs":
        return {}
    place = SkyCoord(ra, dec, unit="deg").transform_to(frame).spherical
    return {"ra": place.lon.deg, "dec": place.lat.deg}
