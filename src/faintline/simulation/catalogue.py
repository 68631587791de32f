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
from faintline.physics.line_light import ModelledLine
from faintline.physics.lines import CO_10_GHZ, LINES_GHZ, MOCK_LINES
from faintline.records.catalogues import COLUMN_UNITS, FLAG_COLUMNS, FLUX_COLUMNS, flux_columns
from faintline.records.cubes import Geometry
from faintline.simulation.lightcone import Columns, draw_segment, segments
from faintline.simulation.lines import brightness_per_flux, luminosity_per_flux
from faintline.simulation.memory import refuse_large_field
from faintline.simulation.model import SkyModel
from faintline.simulation.modelled_lines import draw_luminosity, scatter_mixing

PROPERTIES = (
    *("qflag", "SFR", "issb", "mu", "Dlum", "Umean", "LIR", "LprimCO10"),
    *flux_columns("CO"),
    *("LCII_Lagache", "ICII_Lagache", "LCII_de_Looze", "ICII_de_Looze"),
    *flux_columns("CI"),
)
_HALOES = ("Mhalo", "Mhost")
_LUMINOSITIES = {"CII": "LCII_model", "CO10": "LprimCO10"}
_LARGEST = 1e30


def properties_of(model: SkyModel) -> tuple[str, ...]:
    """The columns that `model` gives a galaxy, beyond its place and its masses."""
    return (*PROPERTIES, "LCII_model", "ICII_model") if "CII" in model.lines else PROPERTIES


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
    if "v_pec" in columns:
        table["v_pec"].unit = "km / s"
    if model.thinning:
        for name in {"mu", *FLUX_COLUMNS}.intersection(table.columns):  # the continuum follows from mu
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
    read = ["redshift", "Mstar", *properties_of(model)]
    for each in model.drawn_lines.values():
        if each.needs_haloes and _flux_column(each.name) not in table.columns:
            read += _HALOES
            if not set(_HALOES) <= set(table.columns):
                raise InputError(
                    f"lines.{each.line.owner} needs haloes: a clustered sky, or the columns Mhalo and Mhost"
                )
    given = {name: np.asarray(table[name]) for name in read if name in table.columns}
    drawn: Columns = {
        name: np.empty(len(table), bool if name in FLAG_COLUMNS else np.float32)
        for name in properties_of(model)
        if name not in given
    }
    chunks = row_chunks(len(table))

    def fill(number: int) -> int:
        rows = chunks[number]
        galaxies = _Galaxies({name: column[rows] for name, column in given.items()}, seed, number)
        with np.errstate(all="ignore"):
            _draw_star_formation(galaxies, model)
            modelled = _modelled_lines(galaxies, model)
            _draw_lines(galaxies, model)
        galaxies.update(modelled)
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

    def normal(self, name: str) -> Array:
        return self.rng(name).standard_normal(self.size)

    def scatter(self, name: str, dex: float) -> Array:
        return np.exp(np.log(10) * dex * self.normal(name))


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


def _flux_column(line: str) -> str:
    return MOCK_LINES[line].columns[-1]


def _modelled_lines(galaxies: _Galaxies, model: SkyModel) -> Columns:
    """The columns of the lines that have models, but for those whose flux was given.

    They replace SIDES's only once all are drawn, so that a model changes no other line.
    """
    z, distance, mu = (galaxies[name] for name in ("redshift", "Dlum", "mu"))
    # [CII] has DL14's stream, so that a line model of that relation gives the usual sky.
    streams = ["LCII_de_Looze" if owner == "CII" else f"scatter of {owner}" for owner in model.lines]
    deviates = dict(
        zip(model.lines, scatter_mixing(model.lines) @ [*map(galaxies.normal, streams)], strict=True)
    )
    columns: Columns = {}
    for name, each in model.drawn_lines.items():
        column, own, rest_GHz = _flux_column(name), _LUMINOSITIES.get(name), LINES_GHZ[name]
        per_flux = luminosity_per_flux(rest_GHz, z, distance)
        own_per_flux = brightness_per_flux(rest_GHz, z, distance) if name == "CO10" else per_flux
        if column in galaxies:
            flux = galaxies[column]
        elif own and own in galaxies:
            flux = galaxies[own] * mu / own_per_flux
        else:
            line = each.line
            luminosity = draw_luminosity(
                line, model.cosmology, galaxies, each.values, deviates[line.owner], galaxies.normal
            )
            if (luminosity < 0).any():
                raise InputError(f"lines.{line.owner}: a mock galaxy cannot have a negative luminosity")
            flux = each.ratio * luminosity * mu / per_flux
        columns |= {column: flux} | ({own: flux * own_per_flux / mu} if own else {})
    return columns


def _draw_lines(galaxies: _Galaxies, model: SkyModel) -> None:
    z, distance, mu, infrared = (galaxies[name] for name in ("redshift", "Dlum", "mu", "LIR"))
    co, ci, cii = model.co, model.ci, model.cii

    def line(flux: str, luminosity: str, per_flux: Array, draw: Callable[[], Array]) -> None:
        """A lensed flux and its unlensed luminosity, either of which may be given."""
        if flux in galaxies:
            galaxies.need(luminosity, lambda: galaxies[flux] * per_flux / mu)
        galaxies.need(luminosity, draw)
        galaxies.need(flux, lambda: galaxies[luminosity] * mu / per_flux)

    ladder = dict(zip(flux_columns("CO"), co.ladder(galaxies["Umean"], galaxies["issb"]), strict=True))
    # The lowest transition that is given sets the rest of the ladder.
    given = [name for name in ladder if name in galaxies]
    if given and "LprimCO10" not in galaxies:
        galaxies.need("ICO10", lambda: galaxies[given[0]] / ladder[given[0]])
    brightness = co.median_brightness(infrared, galaxies["issb"])
    per_flux = brightness_per_flux(CO_10_GHZ, z, distance)
    line("ICO10", "LprimCO10", per_flux, lambda: brightness * galaxies.scatter("LprimCO10", co.scatter))
    for name, ratio in ladder.items():
        galaxies.setdefault(name, galaxies["ICO10"] * ratio)

    per_GHz = luminosity_per_flux(1.0, z, distance)
    values = cii.values(z)
    for key, author in (("DL14", "de_Looze"), ("L18", "Lagache")):
        relation, deviate = ModelledLine(cii.relations[key], "CII", "CII"), galaxies.normal(f"LCII_{author}")
        draw = partial(draw_luminosity, relation, model.cosmology, galaxies, values, deviate, galaxies.normal)
        line(f"ICII_{author}", f"LCII_{author}", per_GHz * LINES_GHZ["CII"], draw)

    co43, co76 = (galaxies[name] * per_GHz * FLUX_COLUMNS[name].nu_GHz for name in ("ICO43", "ICO76"))
    per_lower, per_upper = (per_GHz * LINES_GHZ[name] for name in ("CI10", "CI21"))
    lower = per_lower * galaxies.need(
        "ICI10", lambda: ci.median_lower(infrared, co43) * galaxies.scatter("ICI10", ci.scatter) / per_lower
    )
    galaxies.need(
        "ICI21",
        lambda: ci.median_upper(lower, co43, co76) * galaxies.scatter("ICI21", ci.ratio_scatter) / per_upper,
    )
