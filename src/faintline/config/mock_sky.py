"""The tables of a config that describe a mock sky: `[field]`, `[instrument]` and `[sky]`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Self

from astropy.table import Table
from pydantic import BeforeValidator, Field, model_validator

from faintline.config.catalogues import CatalogueKeys
from faintline.config.keys import Keys
from faintline.config.lines import LineSection, line_models
from faintline.config.paths import File
from faintline.config.schema import Interval, Section
from faintline.core.errors import InputError, located
from faintline.io import datasets, sides
from faintline.physics.cosmology import Cosmology
from faintline.physics.instruments import Instrument
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import (
    CONCERTO,
    CONCERTO_BAND_GHZ,
    CONCERTO_DISH_M,
    CONCERTO_PIXEL_ARCSEC,
    Geometry,
)
from faintline.simulation import (
    CI,
    CII,
    CO,
    Clustering,
    DustTemplates,
    GalaxyDust,
    Lensing,
    LineWidths,
    MagnificationTable,
    SkyModel,
    StarFormationLaw,
    StellarMasses,
)
from faintline.simulation.field import field_geometry

_Side = Annotated[float, Field(gt=0, le=360)]
_Positive = Annotated[float, Field(ge=1e-9, le=1e9)]


def _listed(copies: int) -> BeforeValidator:
    """Let one number stand for a list of it."""
    return BeforeValidator(lambda value: value if isinstance(value, list) else [value] * copies)


class InstrumentSection(Section):
    """The `[instrument]` table; by default CONCERTO, without noise. A dish of 0 m means no beam.

    band_GHz [GHz]: the centres of the first and last channels.
    channel_GHz [GHz]: the width of a channel.
    pixel_arcsec [arcsec]: the side of a pixel.
    dish_m [m]: the diameter D of the dish. The beam is a Gaussian with a FWHM of 1.22 wavelengths / D, and 0
        gives no beam.
    noise_Jy_sr [Jy/sr]: the rms of the white noise in a voxel: one number, or one for each channel.
    """

    band_GHz: Annotated[list[_Positive], Field(min_length=2, max_length=2)] = list(CONCERTO_BAND_GHZ)
    channel_GHz: _Positive = CONCERTO.channel_GHz
    pixel_arcsec: _Positive = CONCERTO_PIXEL_ARCSEC
    dish_m: Annotated[float, Field(ge=0)] = CONCERTO_DISH_M
    noise_Jy_sr: Annotated[list[float], _listed(1)] = [0.0]

    def build(self) -> Instrument:
        with located("instrument"):
            return Instrument.regular(
                (self.band_GHz[0], self.band_GHz[1]),
                self.channel_GHz,
                pixel_arcsec=self.pixel_arcsec,
                dish_m=self.dish_m or None,
                noise_Jy_sr=self.noise_Jy_sr,
            )


class FieldSection(CatalogueKeys):
    """The `[field]` table. With a catalogue, the field is by default the one that just holds it.

    size_deg [deg]: the side of the field, or its width and height, which an odd number of pixels cover. By
        default it is 1.4, or just holds the catalogue.
    centre_deg [deg]: the right ascension and declination of its centre, by default 150.119 and 2.206, or the
        catalogue's.
    catalogue: galaxies of your own, in place of drawn ones; see docs/simulation.md#your-own-catalogue.
    partly_empty: true allows a catalogue that covers under 95% of the field.
    """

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
        return field_geometry(
            instrument.build(),
            self.size_deg,
            self.centre_deg,
            catalogue,
            partly_empty=bool(self.partly_empty),
            name=self.catalogue or "",
        )


class _LensingSection(Keys[Lensing]):
    """The `[sky.lensing]` table.

    table: "dataset:sides_lensing", or a file of that layout, in place of all the other keys.
    """

    table: File | None = None


class _DustSection(Keys[GalaxyDust]):
    """The `[sky.dust]` table.

    main_sequence_templates, starburst_templates: "dataset:sides_main_sequence" and "dataset:sides_starburst",
        or files of that layout, in place of the built-in fits.
    """

    main_sequence_templates: File | None = None
    starburst_templates: File | None = None


class SkySection(Keys[SkyModel]):
    """The `[sky]` table, with one table below it for each record of `SkyModel`."""

    clustering: Keys[Clustering] = Keys[Clustering]()
    masses: Keys[StellarMasses] = Keys[StellarMasses]()
    star_formation: Keys[StarFormationLaw] = Keys[StarFormationLaw]()
    lensing: _LensingSection = _LensingSection()
    dust: _DustSection = _DustSection()
    co: Keys[CO] = Keys[CO]()
    ci: Keys[CI] = Keys[CI]()
    cii: Keys[CII] = Keys[CII]()
    bright: Keys[MassLimits] = Keys[MassLimits]()
    widths: Keys[LineWidths] = Keys[LineWidths]()

    def build(
        self, cosmology: Cosmology, folder: Path, lines: Mapping[str, LineSection] | None = None
    ) -> SkyModel:
        """The model with the config's `lines`, reading any tables that it names from `folder`."""
        groups = self.model_dump(exclude_none=True)
        values = {"z_range": groups.pop("z_range")}
        values |= {f"{group}.{key}": value for group, keys in groups.items() for key, value in keys.items()}
        for key in values.keys() & {"dust.main_sequence_templates", "dust.starburst_templates"}:
            with located(f"sky.{key}"):
                values[key] = DustTemplates.read(_path(values[key], sides.DUST_TEMPLATES, folder))
        lensing = values.pop("lensing.table", None)
        with located("sky"):
            model = SkyModel(cosmology).changed(values)
        model = replace(model, lines=line_models(lines or {}))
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
