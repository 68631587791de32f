"""The tables of a config that describe a mock sky: `[field]`, `[instrument]` and `[sky]`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from astropy.table import Table
from pydantic import BeforeValidator, Field, model_validator

from faintline.config.catalogues import CatalogueKeys
from faintline.config.keys import Keys
from faintline.config.paths import File
from faintline.config.schema import Interval, Section
from faintline.core.errors import InputError, located
from faintline.core.work import row_chunks
from faintline.io import datasets, sides
from faintline.physics.cosmology import Cosmology
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import COSMOS_DEG, Geometry
from faintline.simulation import (
    CI,
    CII,
    CO,
    Clustering,
    Dust,
    DustTemplates,
    Lensing,
    MagnificationTable,
    SkyModel,
    StarFormation,
    StellarMasses,
)
from faintline.simulation.sky import check_noise

CONCERTO_SIDE_DEG = 1.4
_LEAST_COVERED = 0.95
_FEWEST_TO_JUDGE = 300  # so many span 98.7% of a field that they fill
_GALAXIES_A_CELL, _MOST_CELLS = 25, 32  # neither chance nor clustering leaves such a cell empty

_Side = Annotated[float, Field(gt=0, le=360)]
_Positive = Annotated[float, Field(ge=1e-9, le=1e9)]


def _listed(copies: int) -> BeforeValidator:
    """Let one number stand for a list of it."""
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value] * copies)


class InstrumentSection(Section):
    """The `[instrument]` table; by default CONCERTO, without noise. A dish of 0 m means no beam."""

    band_GHz: Annotated[list[_Positive], Field(min_length=2, max_length=2)] = Field(default=[125.0, 305.0])
    channel_GHz: _Positive = 1.0
    pixel_arcsec: _Positive = 5.0
    dish_m: Annotated[float, Field(ge=0)] = 12.0
    noise_Jy_sr: Annotated[list[float], _listed(1)] = Field(default=[0.0])

    def geometry(self, size_deg: tuple[float, float], centre_deg: tuple[float, float]) -> Geometry:
        """The fewest pixels that cover a field of (width, height) with one at its centre."""
        width, height = (2 * math.ceil(side * 1800 / self.pixel_arcsec - 0.5 - 1e-9) + 1 for side in size_deg)
        with located("instrument"):
            geometry = Geometry.regular(
                (height, width),
                pixel_arcsec=self.pixel_arcsec,
                band_GHz=(self.band_GHz[0], self.band_GHz[1]),
                channel_GHz=self.channel_GHz,
                dish_m=self.dish_m or None,
                centre_deg=centre_deg,
            )
            check_noise(self.noise_Jy_sr, geometry)
        return geometry


class FieldSection(CatalogueKeys):
    """The `[field]` table. With a catalogue, the field is by default the one that just holds it."""

    size_deg: Annotated[list[_Side], Field(min_length=2, max_length=2), _listed(2)] | None = None
    centre_deg: Interval | None = None
    catalogue: File | None = None
    partly_empty: bool | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.catalogue is None and self.reading:
            raise InputError(f"{next(iter(self.reading))} says how to read a catalogue, but there is none")
        return self

    def geometry(self, instrument: InstrumentSection, catalogue: Table | None = None) -> Geometry:
        if self.centre_deg and abs(self.centre_deg[1]) > 90:
            raise InputError(
                f"field.centre_deg is [ra, dec], and {self.centre_deg[1]:g} is not a declination"
            )
        centre = (self.centre_deg[0], self.centre_deg[1]) if self.centre_deg else None
        size = (self.size_deg[0], self.size_deg[1]) if self.size_deg else None
        if catalogue is None:
            return instrument.geometry(size or (CONCERTO_SIDE_DEG,) * 2, centre or COSMOS_DEG)
        centre = centre or _middle(catalogue)
        (south, north), (left, right) = _bounds(catalogue, centre)
        holding = (2 * max(-left, right) + 1e-6, 2 * max(-south, north) + 1e-6)
        size = size or holding
        if not self.partly_empty and (covered := _covered(catalogue, centre, size)) < _LEAST_COVERED:
            raise InputError(
                f"the catalogue covers at most {covered:.0%} of the field, which would lower mean "
                "intensities and powers; choose a part that it fills with field.centre_deg and size_deg, "
                "or set field.partly_empty = true"
            )
        return instrument.geometry(size, centre)


def _degree_grid(centre: tuple[float, float]) -> Geometry:
    """A geometry whose pixel coordinates are degrees from the centre."""
    return Geometry.regular((1, 1), pixel_arcsec=3600, centre_deg=centre)


def _bounds(catalogue: Table, centre: tuple[float, float]) -> Any:
    """The least and greatest y, then x, in degrees on the tangent plane, of the galaxies that it shows."""
    ra, dec, grid = np.asarray(catalogue["ra"]), np.asarray(catalogue["dec"]), _degree_grid(centre)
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
            "the catalogue covers much of the sky; choose a part with field.centre_deg and size_deg"
        )
    guess = (math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y))))
    ra_middle, dec_middle = _degree_grid(guess).sky_coordinates(*_bounds(catalogue, guess).mean(axis=1))
    return float(ra_middle), float(dec_middle)


class _LensingSection(Keys[Lensing]):
    table: File | None = None


class _DustSection(Keys[Dust]):
    main_sequence_templates: File | None = None
    starburst_templates: File | None = None


class SkySection(Keys[SkyModel]):
    """The `[sky]` table, with one table below it for each record of `SkyModel`."""

    clustering: Keys[Clustering] = Keys[Clustering]()
    masses: Keys[StellarMasses] = Keys[StellarMasses]()
    star_formation: Keys[StarFormation] = Keys[StarFormation]()
    lensing: _LensingSection = _LensingSection()
    dust: _DustSection = _DustSection()
    co: Keys[CO] = Keys[CO]()
    ci: Keys[CI] = Keys[CI]()
    cii: Keys[CII] = Keys[CII]()
    bright: Keys[MassLimits] = Keys[MassLimits]()

    def build(self, cosmology: Cosmology, folder: Path) -> SkyModel:
        """The model, reading any tables that it names from `folder`."""
        groups = self.model_dump(exclude_none=True)
        values = {"z_range": groups.pop("z_range")}
        values |= {f"{group}.{key}": value for group, keys in groups.items() for key, value in keys.items()}
        for key in values.keys() & {"dust.main_sequence_templates", "dust.starburst_templates"}:
            with located(f"sky.{key}"):
                values[key] = DustTemplates.read(_path(values[key], sides.DUST_TEMPLATES, folder))
        lensing = values.pop("lensing.table", None)
        with located("sky"):
            model = SkyModel(cosmology).changed(values)
        if lensing is None:
            return model
        with located("sky.lensing.table"):
            if model.lensing != Lensing():
                raise InputError("a table replaces the built-in law; remove the other keys of [sky.lensing]")
            return replace(
                model, lensing=MagnificationTable.read(_path(lensing, sides.LENSING_TABLES, folder))
            )

    def tables(self, model: SkyModel) -> dict[str, Any]:
        """The parts of `model` that were read from tables."""
        parts = {
            "dust.main_sequence_templates": (
                self.dust.main_sequence_templates,
                model.dust.main_sequence_templates,
            ),
            "dust.starburst_templates": (self.dust.starburst_templates, model.dust.starburst_templates),
            "lensing.table": (self.lensing.table, model.lensing),
        }
        return {f"sky.{key}": part for key, (named, part) in parts.items() if named}


def _path(reference: str, known: Mapping[str, Callable[[], Path]], folder: Path) -> Path:
    return (
        datasets.load_dataset(reference, known)
        if reference.startswith(datasets.PREFIX)
        else folder / reference
    )
