"""The `[mask]` table of a cube's measurement: which catalogue, and which of its galaxies and lines."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from astropy.coordinates import SkyCoord
from astropy.wcs.utils import wcs_to_celestial_frame
from pydantic import Field

from faintline.cleaning import Interlopers
from faintline.core.arrays import Array, Flags
from faintline.core.catalogues import INTERLOPERS_GHZ, MassLimits
from faintline.core.cubes import Geometry
from faintline.core.errors import InputError, located, suggest
from faintline.io.catalogues import REQUIRED, read_catalogue
from faintline.workflows.config import Numbers, Section

Mask = Callable[[int], Flags]
_LINES_GHZ = {column[1:]: rest for column, rest in INTERLOPERS_GHZ.items()}


class MassLimitsSection(Section):
    """The stellar mass above which galaxies are masked, in bins that end at each `z_max`."""

    z_max: Numbers
    log10_M: Numbers


class MaskSection(Section):
    """The `[mask]` table. `redshift_error` is sigma_z / (1 + z), or the name of a column of sigma_z."""

    catalogue: str
    radius_sigma: Annotated[float, Field(gt=0, le=100)] = 3.0
    mass_limits: Literal["COSMOS", "none"] | MassLimitsSection = "COSMOS"
    lines: Annotated[list[str], Field(min_length=1)] | None = None
    redshift_error: float | str = 0.0
    widening: Annotated[float, Field(ge=0)] = 2.0

    def build(self, folder: Path, geometry: Geometry, signal: str, periodic: bool) -> tuple[Mask, Mask]:
        """Each channel's mask, and its cores. By default they cover every CO and [CI] line but the signal."""
        for line in set(self.lines or ()) - set(_LINES_GHZ):
            raise InputError(f"unknown line '{line}'; {suggest(line, _LINES_GHZ)}")
        lines = [_LINES_GHZ[line] for line in self.lines or _LINES_GHZ.keys() - {signal}]
        limits, path = self.limits(), folder / self.catalogue
        table = read_catalogue(path, [name for name in REQUIRED if limits or name != "Mstar"])
        with located(path):
            columns = {name: np.asarray(table[name]) for name in REQUIRED if name in table.columns}
            columns |= _in_frame_of(geometry, columns["ra"], columns["dec"])
            sources = Interlopers.from_catalogue(columns, geometry, limits, self._errors(table))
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

    def _errors(self, table: Any) -> Any:
        if not isinstance(name := self.redshift_error, str):
            return name
        columns = {column.lower(): column for column in table.colnames}
        if name.lower() not in columns:
            raise InputError(f"there is no column '{name}'; {suggest(name, table.colnames)}")
        if (column := table[columns[name.lower()]]).dtype.kind not in "fiu":
            raise InputError(f"column '{name}' must hold a number in every row")
        return np.ma.filled(np.ma.asarray(column, dtype=float), np.nan) / (1 + np.asarray(table["redshift"]))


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
