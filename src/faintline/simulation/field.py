"""The patch of sky that a mock field covers: as stated, or the one that holds a user's catalogue."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from faintline.core.errors import InputError
from faintline.core.files import FilePath
from faintline.core.memory import require_memory
from faintline.core.work import row_chunks
from faintline.io.catalogues import check_catalogue, read_catalogue
from faintline.physics.instruments import Instrument
from faintline.records.cubes import COSMOS_DEG, Geometry, cube_pixel_arcsec
from faintline.simulation.model import SkyModel

CONCERTO_SIDE_DEG = 1.4
_LEAST_COVERED = 0.95
_FEWEST_TO_JUDGE = 300  # so many span 98.7% of a field that they fill
_GALAXIES_A_CELL, _MOST_CELLS = 25, 32  # neither chance nor clustering leaves such a cell empty


def own_galaxies(catalogue: Table | FilePath, model: SkyModel, limit: float | None, **reading: Any) -> Table:
    """A user's table or file, checked, and cut to the model's `z_range` unless that is the default.

    A file is read with the keywords `reading`, if `limit` bytes of memory are enough.
    """
    z_range = None if model.z_range == SkyModel.z_range else model.z_range
    if isinstance(catalogue, Table):
        table = check_catalogue(catalogue)
        if z_range is None:
            return table
        z = np.asarray(table["redshift"])
        if not (inside := (z > z_range[0]) & (z <= z_range[1])).any():
            raise InputError(f"no galaxy lies in z_range; redshifts run from {z.min():g} to {z.max():g}")
        return table[inside]
    if (path := Path(catalogue)).is_file():
        require_memory(2 * path.stat().st_size, f"reading {path}", "keep only the rows in the field", limit)
    return read_catalogue(path, z_range=z_range, **reading)


def field_geometry(
    instrument: Instrument,
    size_deg: ArrayLike | None = None,
    centre_deg: ArrayLike | None = None,
    catalogue: Table | None = None,
    *,
    partly_empty: bool = False,
    name: str = "the catalogue",
) -> Geometry:
    """The fewest pixels that cover a field with one at its centre. The arguments are those of `simulate`.

    `name` is what messages call the catalogue.
    """
    size = None if size_deg is None else _checked_size(size_deg)
    centre = None if centre_deg is None else _checked_centre(centre_deg)
    if catalogue is None:
        return _covering(instrument, size or (CONCERTO_SIDE_DEG, CONCERTO_SIDE_DEG), centre or COSMOS_DEG)
    centre = centre or _middle(catalogue)
    if size is None:
        (south, north), (left, right) = _bounds(catalogue, centre)
        size = (2 * max(-left, right) + 1e-6, 2 * max(-south, north) + 1e-6)
    if not partly_empty and (covered := _covered(catalogue, centre, size)) < _LEAST_COVERED:
        raise InputError(
            f"{name} covers at most {covered:.0%} of the field, which would lower mean intensities and "
            "powers; choose a part that it fills with the field's centre_deg and size_deg, "
            "or set its partly_empty to true"
        )
    geometry = _covering(instrument, size, centre)
    ra, dec = np.asarray(catalogue["ra"]), np.asarray(catalogue["dec"])
    if not any((geometry.pixel_of(ra[rows], dec[rows]) >= 0).any() for rows in row_chunks(ra.size)):
        raise InputError(
            f"no galaxy of {name} lies in the field about ra = {centre[0] % 360:g}, dec = {centre[1]:g}; "
            f"its first is at {ra[0]:g}, {dec[0]:g}"
        )
    return geometry


def _checked_size(size_deg: ArrayLike) -> tuple[float, float]:
    sides = np.array(size_deg, dtype=float, ndmin=1)
    if sides.shape not in ((1,), (2,)) or not ((sides > 0) & (sides <= 360)).all():
        raise InputError(f"size_deg is one side or (width, height), between 0 and 360; not {size_deg!r}")
    return float(sides[0]), float(sides[-1])


def _checked_centre(centre_deg: ArrayLike) -> tuple[float, float]:
    centre = np.asarray(centre_deg, dtype=float)
    if centre.shape != (2,) or not np.isfinite(centre).all():
        raise InputError(f"the field's centre_deg is [ra, dec], not {centre_deg!r}")
    if abs(centre[1]) > 90:
        raise InputError(f"the field's centre_deg is [ra, dec], and {centre[1]:g} is not a declination")
    return float(centre[0]), float(centre[1])


def _covering(instrument: Instrument, size: tuple[float, float], centre: tuple[float, float]) -> Geometry:
    pixel = cube_pixel_arcsec(instrument)
    width, height = (2 * math.ceil(side * 1800 / pixel - 0.5 - 1e-9) + 1 for side in size)
    return Geometry.of_instrument(instrument, (height, width), centre)


def _degree_grid(centre: tuple[float, float]) -> Geometry:
    """A geometry whose pixel coordinates are degrees from the centre."""
    return Geometry.regular((1, 1), pixel_arcsec=3600, centre_deg=centre)


def _bounds(catalogue: Table, centre: tuple[float, float]) -> Any:
    """The least and greatest y, then x, in degrees on the tangent plane, of the galaxies that it shows."""
    ra, dec = np.asarray(catalogue["ra"]), np.asarray(catalogue["dec"])
    grid = _degree_grid(centre)
    extremes = []
    for rows in row_chunks(ra.size):
        position = np.array(grid.pixel_coordinates(ra[rows], dec[rows]))
        extremes += [np.fmin.reduce(position, axis=1), np.fmax.reduce(position, axis=1)]
    return np.nan_to_num([np.fmin.reduce(extremes), np.fmax.reduce(extremes)]).T


def _covered(catalogue: Table, centre: tuple[float, float], size: tuple[float, float]) -> float:
    """The share of a field in which there are galaxies. It is 1 if they are too few to tell."""
    ra, dec = (np.asarray(catalogue[name])[:: len(catalogue) // 200_000 + 1] for name in ("ra", "dec"))
    place = np.transpose(_degree_grid(centre).pixel_coordinates(ra, dec)) / size[::-1]
    place = place[(np.abs(place) <= 0.5).all(axis=1)]
    if len(place) < _FEWEST_TO_JUDGE:
        return 1.0
    cells = min(int(np.sqrt(len(place) / _GALAXIES_A_CELL)), _MOST_CELLS)
    counts, _ = np.histogramdd(place, cells)  # over the box that just holds them
    return float(np.prod(np.ptp(place, axis=0)) * np.mean(counts > 0))


def _middle(catalogue: Table) -> tuple[float, float]:
    """The middle of the catalogue's extent, found from directions so that RA = 0 is no edge."""
    ra, dec = (
        np.radians(np.asarray(catalogue[name])[:: len(catalogue) // 100_000 + 1]) for name in ("ra", "dec")
    )
    direction = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    x, y, z = mean = direction.mean(axis=1)
    if (mean @ direction).min() <= 0.5 * np.linalg.norm(mean) + 1e-9:
        raise InputError(
            "the catalogue covers much of the sky; choose a part with the field's centre_deg and size_deg"
        )
    guess = (math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y))))
    ra_middle, dec_middle = _degree_grid(guess).sky_coordinates(*_bounds(catalogue, guess).mean(axis=1))
    return float(ra_middle), float(dec_middle)
