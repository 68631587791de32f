"""The config that measures HEALPix maps and catalogues. It may also hold the tables of their fit."""

import re
import warnings
from collections.abc import Collection, Mapping
from itertools import combinations, combinations_with_replacement, product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from faintline.cleaning.sky_masks import MAX_APODISATION_DEG
from faintline.config.catalogues import CatalogueKeys
from faintline.config.fields import Bandpass, IntensitySection
from faintline.config.fit import FitConfig
from faintline.config.likelihoods import LikelihoodSection
from faintline.config.paths import File, file_or, relocated
from faintline.config.schema import Interval, Section, text_or
from faintline.config.tables import TableKeys
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located, suggest
from faintline.io.beams import read_beam
from faintline.io.objects import read_objects
from faintline.io.sky_maps import read_map
from faintline.physics.bands import Band
from faintline.pipeline.overdensity import MIN_COMPLETENESS
from faintline.records import healpix
from faintline.records.healpix import Frame, SkyMap
from faintline.records.objects import Objects
from faintline.spectra.sphere import Pair

Degrees = Annotated[float, Field(ge=0, le=MAX_APODISATION_DEG)]
Arcmin = Annotated[float, Field(ge=0, le=1800)]
Several = Annotated[list[str], Field(min_length=1)]
BAND_KEYS = ("nu_GHz", "bandpass", *TableKeys.model_fields)
BANDPOWERS = "bandpowers.fits"
MEASURED = "cross"
"""The name of the measured bandpowers' likelihood."""


class FileSection(Section):
    """A HEALPix file, and what its header lacks."""

    file: File
    column: int | str = 0
    hdu: int | str | None = None
    ordering: str | None = None
    frame: Frame | None = None
    blank: float | Literal["none"] | None = None

    def read(self, folder: Path) -> SkyMap:
        options = self.model_dump(include={"column", "hdu", "ordering", "frame"})
        return read_map(
            folder / self.file, blank=None if isinstance(self.blank, str) else self.blank, **options
        )


class MaskSection(FileSection):
    column: int | str | Annotated[list[int | str], Field(min_length=1)] = 0  # type: ignore[assignment]
    apodise_deg: Degrees = 0.0


class BeamSection(TableKeys):
    file: File


class MapSection(FileSection, TableKeys):
    """Its `columns`, `units` and `rows` are those of its bandpass's table."""

    kind: Literal["intensity", "template", "compton_y", "cmb_lensing"] = "intensity"
    nu_GHz: float | None = None
    bandpass: Bandpass = None
    unit: str | None = None
    reference: str | None = None
    scale: float | None = None
    beam_fwhm_arcmin: Arcmin | None = None
    beam: Annotated[Any, text_or(BeamSection), file_or()] = None
    pixel_window: bool = True
    weighted: bool | None = None
    apodise_deg: Degrees = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        owners = {"intensity": (*BAND_KEYS, "unit"), "template": ("reference", "scale")}
        for kind, keys in owners.items():
            for key in (key for key in keys if self.kind != kind and getattr(self, key) is not None):
                raise InputError(f'{key} belongs to kind = "{kind}", and this map\'s is "{self.kind}"')
        if self.kind == "intensity" and self.nu_GHz is None:
            raise InputError('give nu_GHz, or a kind such as "template"')
        if (self.beam is None) == (self.beam_fwhm_arcmin is None):
            raise InputError("give either beam_fwhm_arcmin, which may be 0, or a table as beam")
        if self.scale is not None and not (self.reference and self.scale):
            raise InputError("scale is the Jy/sr in the reference band for one unit, so it needs both")
        return self

    def band(self, folder: Path) -> Band | None:
        if self.kind != "intensity":
            return None
        keys = self.model_dump(include={"kind", *BAND_KEYS}, exclude_none=True)
        return IntensitySection.model_validate(keys).build(folder).band

    def beam_transfer(self, folder: Path, ell_max: int) -> Array:
        """B_ell from 0 to `ell_max`, or as far as its table goes."""
        if self.beam is None:
            return healpix.gaussian_beam(self.beam_fwhm_arcmin or 0.0, ell_max)
        return read_beam(folder / self.beam_table.file, ell_max, self.beam_table.selection)

    @property
    def beam_table(self) -> BeamSection:
        return BeamSection(file=self.beam) if isinstance(self.beam, str) else self.beam


class CatalogueSection(CatalogueKeys):
    file: File | Annotated[list[File], Field(min_length=1)]
    completeness: Annotated[Any, text_or(FileSection), file_or()]
    weights: list[str | Several] | None = None
    redshift: str | None = None
    z_range: Interval | None = None
    min_completeness: Annotated[float, Field(gt=0, le=1)] = MIN_COMPLETENESS
    apodise_deg: Degrees = 0.0
    nside: int | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(set(self.files)) < len(self.files):
            raise InputError("one file is named twice")
        return self

    @property
    def files(self) -> list[str]:
        return [self.file] if isinstance(self.file, str) else self.file

    def read(self, folder: Path) -> Objects:
        choices = self.weights, self.redshift, self.z_range
        parts = [read_objects(folder / file, *choices, **self.reading) for file in self.files]
        if len({part.redshift is None for part in parts}) > 1:
            lacking = next(
                file for file, part in zip(self.files, parts, strict=True) if part.redshift is None
            )
            warnings.warn(
                f"{lacking} has no redshifts, so those of the other files are not used", stacklevel=2
            )
        return Objects.joined(parts)

    @property
    def completeness_file(self) -> FileSection:
        given = self.completeness
        return FileSection(file=given) if isinstance(given, str) else given


class SpectraSection(Section):
    ell_edges: list[int] | None = None
    ell_max: int | None = None
    nside: int | None = None
    pairs: Several | None = None
    near_tracers: bool = True
    simulations: Annotated[int, Field(ge=1, le=100_000)] | File | None = None


class CleanedSection(Section):
    target: str
    remove: Several


class FitTables(FitConfig):
    """The tables of a fit whose bandpowers are still to come."""

    likelihoods: dict[str, LikelihoodSection] = {}

    @model_validator(mode="after")
    def _leave_a_name_free(self) -> Self:
        if MEASURED in self.likelihoods:
            raise InputError(f"likelihoods.{MEASURED} will be the measured bandpowers; use another name")
        return self

    def fit_tables(self, old_folder: Path, new_folder: Path) -> dict[str, Any]:
        table = relocated(self, old_folder, new_folder)
        return {key: table[key] for key in FitConfig.model_fields if key in table}


class MapConfig(FitTables):
    seed: Annotated[int, Field(ge=0)] = 1
    frame: Frame | None = None
    maps: dict[str, MapSection] = {}
    catalogues: dict[str, CatalogueSection] = {}
    masks: list[MaskSection] = []
    spectra: SpectraSection = SpectraSection()
    cleaned: dict[str, CleanedSection] = {}

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_names(self.maps, self.catalogues, self.cleaned)
        if not self.maps and (self.masks or not self.catalogues):
            raise InputError(
                "there are no [maps.NAME]; masks are theirs, and a catalogue has its completeness"
            )
        bands = [name for name, each in self.maps.items() if each.kind == "intensity"]
        for name, each in self.maps.items():
            if each.reference is not None and each.reference not in bands:
                raise InputError(
                    f"maps.{name}.reference: it is no intensity map; {suggest(each.reference, bands)}"
                )
        self.pairs()
        return self

    def pairs(self) -> list[Pair]:
        """The spectra to fit. By default they are those that no map's noise or foreground biases."""
        if self.spectra.pairs:
            with located("spectra.pairs"):
                return list(dict.fromkeys(map(self._pair, self.spectra.pairs)))
        maps = [name for name, each in self.maps.items() if each.kind != "template"]
        scaled = [name for name, each in self.maps.items() if each.reference]
        lensing = [name for name in maps if self.maps[name].kind == "cmb_lensing"]
        crossed = [
            *product(maps + scaled, self.catalogues),
            *product((name for name in maps if name not in lensing), lensing),
        ]
        everything = combinations_with_replacement([*self.maps, *self.catalogues], 2)
        return crossed or list(combinations(maps, 2)) or list(everything)

    def _pair(self, text: str) -> Pair:
        names, known = [name.strip() for name in text.split(" x ")], [*self.maps, *self.catalogues]
        if len(names) != 2:
            raise InputError(f'write a pair of fields as "a x b", not "{text}"')
        for name in (name for name in names if name not in known):
            raise InputError(f"there is no map or catalogue '{name}'; {suggest(name, known)}")
        first, second = sorted(names, key=known.index)
        return first, second


def check_names(
    maps: Collection[str], catalogues: Collection[str], cleaned: Mapping[str, CleanedSection]
) -> None:
    """Fields name files and FITS extensions, neither of which can be trusted with letter case."""
    for name in (names := [*maps, *catalogues, *cleaned]):
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
            raise InputError(f"'{name}' cannot name a field; use up to 40 letters, digits, _ and -")
        if [other.lower() for other in names].count(name.lower()) > 1:
            raise InputError(f"two fields are named '{name}'")
    for name, each in cleaned.items():
        for used in (used for used in (each.target, *each.remove) if used not in maps):
            raise InputError(f"cleaned.{name}: there is no map '{used}'; {suggest(used, maps)}")
        if each.target in each.remove or not catalogues:
            raise InputError(f"cleaned.{name}: it needs maps other than its target, and a catalogue to cross")
