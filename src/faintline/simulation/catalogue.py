"""Galaxy catalogues: drawn from nothing, or completed from a user's positions and masses."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Column, Table
from numpy.typing import NDArray

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.core.progress import Report, silent
from faintline.core.work import Seed, ordered_map, row_chunks, stream
from faintline.io.catalogues import check_catalogue
from faintline.physics.lines import CO_10_GHZ, LINES_GHZ
from faintline.records.catalogues import COLUMN_UNITS, FLAG_COLUMNS, FLUX_COLUMNS, flux_columns
from faintline.records.cubes import Geometry
from faintline.simulation.lightcone import Columns, draw_segment, segments
from faintline.simulation.lines import brightness_per_flux, luminosity_per_flux
from faintline.simulation.memory import refuse_large_field
from faintline.simulation.model import SkyModel

PROPERTIES = (
    *("qflag", "SFR", "issb", "mu", "Dlum", "Umean", "LIR", "LprimCO10"),
    *flux_columns("CO"),
    *("LCII_Lagache", "ICII_Lagache", "LCII_de_Looze", "ICII_de_Looze"),
    *flux_columns("CI"),
)
_LARGEST = 1e30


def draw_catalogue(
    geometry: Geometry, model: SkyModel, seed: Seed, *, threads: int | None = None, report: Report = silent
) -> Table:
    """Every galaxy of `model` in the field of `geometry`, whose channels play no part.

    `seed`, `threads` and `report` are those of `MockSky.draw`. The columns are SIDES's, with units.
    """
    return draw_with_pixels(geometry, model, seed, threads, report)[0]


def draw_with_pixels(
    geometry: Geometry, model: SkyModel, seed: Seed, threads: int | None, report: Report
) -> tuple[Table, Indices]:
    """A new catalogue, and each galaxy's index in a flattened map."""
    refuse_large_field(geometry, model, threads=threads)
    report("Preparing the cosmology", None)
    pieces = segments(model)
    parts: list[Columns] = []
    for part in ordered_map(partial(draw_segment, geometry, model, seed), pieces, threads):
        parts.append(part)
        report("Placing galaxies", len(parts) / len(pieces))
    columns = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    pixel = columns.pop("pixel")
    table = _completed(_table(columns), model, seed, threads, report)
    if model.thinning:
        for name in ("mu", *FLUX_COLUMNS):  # the continuum follows from mu
            np.asarray(table[name])[:] *= columns["weight"]
    return table, pixel


def complete_catalogue(
    table: Table, model: SkyModel, seed: Seed, *, threads: int | None = None, report: Report = silent
) -> Table:
    """A `table` of at least redshift, ra, dec (degrees) and Mstar (Msun), with the rest drawn from `model`.

    Its own columns are kept, and what is drawn follows from them. `table` itself is not changed.
    `seed`, `threads` and `report` are those of `MockSky.draw`.
    """
    return _completed(check_catalogue(table), model, seed, threads, report)


def _table(columns: Columns) -> Table:
    return Table(
        [
            Column(data, name, unit=COLUMN_UNITS.get(name) or None, copy=False)
            for name, data in columns.items()
        ],
        copy=False,
    )


def _completed(table: Table, model: SkyModel, seed: Seed, threads: int | None, report: Report) -> Table:
    given = {
        name: np.asarray(table[name]) for name in ("redshift", "Mstar", *PROPERTIES) if name in table.columns
    }
    drawn: Columns = {
        name: np.empty(len(table), bool if name in FLAG_COLUMNS else np.float32)
        for name in PROPERTIES
        if name not in given
    }
    chunks = row_chunks(len(table))

    def fill(number: int) -> int:
        rows = chunks[number]
        galaxies = _Galaxies({name: column[rows] for name, column in given.items()}, seed, number)
        with np.errstate(all="ignore"):
            _draw_star_formation(galaxies, model)
            _draw_lines(galaxies, model)
        for name, column in drawn.items():
            if not galaxies[name].max() < _LARGEST:
                raise InputError(f"the model's parameters make {name} infinite or undefined")
            column[rows] = galaxies[name]
        return number

    for number in ordered_map(fill, range(len(chunks)), threads):
        report("Drawing star formation, dust and lines", (number + 1) / len(chunks))
    meta = {**table.meta, "SYNTHET": True} if drawn else table.meta
    return Table([*table.itercols(), *_table(drawn).itercols()], meta=meta, copy=False)


class _Galaxies(dict[str, NDArray[Any]]):
    """The columns of one chunk. Each has its own random stream, so keeping one leaves the others' draws."""

    def __init__(self, given: Mapping[str, NDArray[Any]], seed: Seed, number: int) -> None:
        super().__init__({name: c if name in FLAG_COLUMNS else c.astype(float) for name, c in given.items()})
        self.size = given["redshift"].size
        self.rng = partial(stream, seed, piece=number)

    def need(self, name: str, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The column, which is made unless it was given."""
        if name not in self:
            self[name] = make()
        return self[name]

    def uniform(self, name: str) -> Array:
        return self.rng(name).random(self.size)

    def scatter(self, name: str, dex: float) -> Array:
        return np.exp(np.log(10) * dex * self.rng(name).standard_normal(self.size))


def _draw_star_formation(galaxies: _Galaxies, model: SkyModel) -> None:
    z = galaxies["redshift"]
    log10_M = np.log10(galaxies["Mstar"])
    law = model.star_formation
    if "LIR" in galaxies:
        galaxies.need("SFR", lambda: galaxies["LIR"] / law.LIR_per_SFR)
    if "SFR" in galaxies:
        galaxies.need("qflag", lambda: galaxies["SFR"] == 0)
        chance = law.starburst_probability_given(galaxies["SFR"], z, log10_M)
    else:
        chance = law.starburst_probability(z)
    quenched = galaxies.need(
        "qflag",
        lambda: (
            (galaxies.uniform("qflag") >= law.star_forming_fraction(z, log10_M))
            & ~galaxies.get("issb", np.zeros(1, bool))
        ),
    )
    starburst = galaxies.need("issb", lambda: ~quenched & (galaxies.uniform("issb") < chance))
    rate = galaxies.need("SFR", lambda: ~quenched * law.draw_rate(z, log10_M, starburst, galaxies.rng("SFR")))
    galaxies.need("LIR", lambda: law.LIR_per_SFR * rate)
    galaxies.need("mu", lambda: model.lensing.magnification(z, galaxies.uniform("mu")))
    galaxies.need("Dlum", lambda: (1 + z) * model.cosmology.comoving_distance(z))
    galaxies.need(
        "Umean", lambda: model.dust.median_U(z, starburst) * galaxies.scatter("Umean", model.dust.scatter)
    )


def _draw_lines(galaxies: _Galaxies, model: SkyModel) -> None:
    z, distance, mu, infrared = (galaxies[name] for name in ("redshift", "Dlum", "mu", "LIR"))
    co, ci, cii = model.co, model.ci, model.cii

    def line(flux: str, luminosity: str, per_flux: Array, median: Array, dex: float) -> None:
        """A lensed flux and its unlensed luminosity, either of which may be given."""
        if flux in galaxies:
            galaxies.need(luminosity, lambda: galaxies[flux] * per_flux / mu)
        galaxies.need(luminosity, lambda: median * galaxies.scatter(luminosity, dex))
        galaxies.need(flux, lambda: galaxies[luminosity] * mu / per_flux)

    ladder = dict(zip(flux_columns("CO"), co.ladder(galaxies["Umean"], galaxies["issb"]), strict=True))
    # The lowest transition that is given sets the rest of the ladder.
    given = [name for name in ladder if name in galaxies]
    if given and "LprimCO10" not in galaxies:
        galaxies.need("ICO10", lambda: galaxies[given[0]] / ladder[given[0]])
    brightness = co.median_brightness(infrared, galaxies["issb"])
    line("ICO10", "LprimCO10", brightness_per_flux(CO_10_GHZ, z, distance), brightness, co.scatter)
    for name, ratio in ladder.items():
        galaxies.setdefault(name, galaxies["ICO10"] * ratio)

    per_GHz = luminosity_per_flux(1.0, z, distance)
    per_flux = per_GHz * LINES_GHZ["CII"]
    line(
        "ICII_de_Looze", "LCII_de_Looze", per_flux, cii.median_de_looze(galaxies["SFR"], z), cii.dl14_scatter
    )
    line("ICII_Lagache", "LCII_Lagache", per_flux, cii.median_lagache(galaxies["SFR"], z), cii.l18_scatter)

    co43, co76 = (galaxies[name] * per_GHz * FLUX_COLUMNS[name].nu_GHz for name in ("ICO43", "ICO76"))
    per_lower, per_upper = (per_GHz * LINES_GHZ[name] for name in ("CI10", "CI21"))
    lower = per_lower * galaxies.need(
        "ICI10", lambda: ci.median_lower(infrared, co43) * galaxies.scatter("ICI10", ci.scatter) / per_lower
    )
    galaxies.need(
        "ICI21",
        lambda: ci.median_upper(lower, co43, co76) * galaxies.scatter("ICI21", ci.ratio_scatter) / per_upper,
    )
