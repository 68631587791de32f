"""The config that measures HEALPix maps and catalogues. It may also hold the tables of their fit."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from faintline.config.catalogues import CatalogueKeys
from faintline.config.fields import Bandpass, IntensitySection
from faintline.config.fit import FitConfig
from faintline.config.keys import Keys, without
from faintline.config.likelihoods import LikelihoodSection
from faintline.config.paths import File, file_or, relocated
from faintline.config.schema import Interval, Section, text_or
from faintline.config.tables import TableKeys
from faintline.core.errors import InputError, located
from faintline.io.beams import read_beam
from faintline.io.objects import read_objects
from faintline.io.sky_maps import read_map
from faintline.physics.instruments import Instrument
from faintline.pipeline.sphere_inputs import ObservedCatalogue, ObservedMap, SkyMask, refuse_keys
from faintline.pipeline.sphere_settings import CleanedMap, Pairing, SphereSettings
from faintline.records.healpix import Frame, SkyMap
from faintline.records.measurements import Bandpowers
from faintline.records.objects import Objects

Arcmin = Annotated[float, Field(ge=0, le=1800)]
Several = Annotated[list[str], Field(min_length=1)]
BAND_KEYS = ("nu_GHz", "bandpass", *TableKeys.model_fields)
BANDPOWERS = "bandpowers.fits"
MEASURED = "cross"
"""The name of the measured bandpowers' likelihood."""


class FileSection(Section):
    """A HEALPix file, and what its header lacks.

    file: a HEALPix FITS table, of the whole sky or of listed pixels.
    column: its column, by name or by number from 0.
    hdu: its extension, by default the first.
    ordering: "ring" or "nested", if the header does not say. One that contradicts the header is refused.
    frame: the coordinates, if the header does not say. Ones that contradict the header are refused.
    blank: a value that marks pixels with no data, beside NaN and UNSEEN. A map whose unmasked pixels hold
        zeros or a code like -9999 must give it, or "none".
    """

    file: File
    column: int | str = 0
    hdu: int | str | None = None
    ordering: str | None = None
    frame: Frame | None = None
    blank: float | Literal["none"] | None = None

    def read(self, folder: Path) -> SkyMap:
        options = self.model_dump(include={"column", "hdu", "ordering", "frame"})
        blank = None if isinstance(self.blank, str) else self.blank
        return replace(read_map(folder / self.file, blank=blank, **options), source=str(self.file))


class SkyMaskSection(Keys[SkyMask], FileSection):
    """One of the `[[masks]]`.

    column: its column, or a list of columns whose product is the mask.
    """

    column: int | str | Annotated[list[int | str], Field(min_length=1)] = 0  # type: ignore[assignment]


class BeamSection(TableKeys):
    """A beam's table, and how to read it.

    file: the table of `ell` and `beam`.
    """

    file: File


class MapSection(Keys[Annotated[ObservedMap, without("blank", "beam_source")]], FileSection, TableKeys):
    """Its `columns`, `units` and `rows` are those of its bandpass's table.

    nu_GHz [GHz]: the nominal frequency of an intensity.
    bandpass: that of an intensity, as in a fit. `columns`, `units` and `rows` say how to read its table.
    beam_fwhm_arcmin [arcmin]: the FWHM of a Gaussian beam, which may be 0. Give either this or `beam`.
    beam: a text table of `ell` and `beam`, which is B_ell unless its heading says `^2`.
    """

    nu_GHz: float | None = None
    bandpass: Bandpass = None
    beam_fwhm_arcmin: Arcmin | None = None
    beam: Annotated[Any, text_or(BeamSection), file_or()] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_keys(self, "intensity", *BAND_KEYS, "unit")
        refuse_keys(self, "template", "reference", "scale")
        if self.kind == "intensity" and self.nu_GHz is None:
            raise InputError('give nu_GHz, or a kind such as "template"')
        if (self.beam is None) == (self.beam_fwhm_arcmin is None):
            raise InputError("give either beam_fwhm_arcmin, which may be 0, or a table as beam")
        return self

    def build(self, sky_map: SkyMap, folder: Path, nside: int) -> ObservedMap:
        """A beam's table is read only as far as a measurement at `nside` goes."""
        band = None
        if self.kind == "intensity":
            keys = self.model_dump(include={"kind", *BAND_KEYS}, exclude_none=True)
            band = IntensitySection.model_validate(keys).build(folder).band
        if self.beam is None:
            return self.make(
                sky_map=sky_map, instrument=Instrument(beam_arcmin=self.beam_fwhm_arcmin), band=band
            )
        beam = BeamSection(file=self.beam) if isinstance(self.beam, str) else self.beam
        instrument = Instrument(beam_table=read_beam(folder / beam.file, 3 * nside, beam.selection))
        return self.make(sky_map=sky_map, instrument=instrument, band=band, beam_source=beam.file)


class CatalogueSection(Keys[ObservedCatalogue], CatalogueKeys):
    """A catalogue of galaxies, and the map of its completeness.

    file: one or more FITS, ECSV or text files, with equatorial `ra` and `dec`.
    completeness: a HEALPix map of values from 0 to 1, in any frame.
    weights: the columns to multiply, by default `weight` if there is one. An inner list `[a, b]` stands for a
        + b - 1.
    redshift: the column that gives n(z), by default `redshift` or `z`.
    z_range: the redshifts [low, high) to keep. Objects with no redshift are refused, unless this or `rows`
        cuts them.
    """

    file: File | Annotated[list[File], Field(min_length=1)]
    completeness: Annotated[Any, text_or(FileSection), file_or()]
    weights: list[str | Several] | None = None
    redshift: str | None = None
    z_range: Interval | None = None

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
        lacking = [file for file, part in zip(self.files, parts, strict=True) if part.redshift is None]
        if 0 < len(lacking) < len(parts):
            message = f"{lacking[0]} has no redshifts, so those of the other files are not used"
            warnings.warn(message, stacklevel=2)
        return Objects.joined(parts)

    def read_completeness(self, folder: Path) -> SkyMap:
        given = self.completeness
        completeness = (FileSection(file=given) if isinstance(given, str) else given).read(folder)
        if completeness.frame is None:
            raise InputError(
                f"{completeness.source} has no COORDSYS; give its frame, as in "
                'completeness = { file = "...", frame = "equatorial" }'
            )
        return completeness


class MapSpectraSection(Keys[SphereSettings]):
    """The `[spectra]` table of a measurement of maps.

    simulations: a number of Gaussian skies with the measured spectra, which give the covariance; or a pattern
        such as `"sims/*/all_spectra.fits"`, for measurements of your own. By default the covariance is
        analytic.
    """

    simulations: int | File | None = None

    def build(self, simulated: Mapping[str, Bandpowers] | None = None) -> SphereSettings:
        """`simulated` are the measurements that a pattern in `simulations` matches."""
        return self.make(simulations=simulated if isinstance(self.simulations, str) else self.simulations)


class MeasuringTables(FitConfig):
    """The tables of a fit whose bandpowers are still to come, and of how they are measured.

    spectra: which spectra are measured, and in which bins.
    cleaned: a map less the combination of others that leaves the least variance; see
        docs/maps.md#cleaning-maps.
    """

    likelihoods: dict[str, LikelihoodSection] = {}
    spectra: MapSpectraSection = MapSpectraSection()
    cleaned: dict[str, Keys[CleanedMap]] = {}

    @model_validator(mode="after")
    def _leave_a_name_free(self) -> Self:
        if MEASURED in self.likelihoods:
            raise InputError(f"likelihoods.{MEASURED} will be the measured bandpowers; use another name")
        return self

    def fit_tables(self, old_folder: Path, new_folder: Path) -> dict[str, Any]:
        table = relocated(self, old_folder, new_folder)
        return {key: table[key] for key in FitConfig.model_fields if key in table}

    def cleaned_maps(self) -> dict[str, CleanedMap]:
        cleaned = {}
        for name, keys in self.cleaned.items():
            with located(f"cleaned.{name}"):
                cleaned[name] = keys.make()
        return cleaned


class MapConfig(MeasuringTables):
    """A config of `faintline measure` for HEALPix maps.

    seed: the seed of any simulations.
    frame: the coordinates of the maps and masks whose headers state none.
    maps: the maps, by the names that their fields will have.
    catalogues: the galaxy catalogues, by the names that their fields will have.
    masks: the weights of the sky. All maps share their product.
    """

    seed: Annotated[int, Field(ge=0)] = 1
    frame: Frame | None = None
    maps: dict[str, MapSection] = {}
    catalogues: dict[str, CatalogueSection] = {}
    masks: list[SkyMaskSection] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        with located("spectra"):
            self.spectra.build()
        self.pairing.check(self.masks, self.cleaned_maps())
        return self

    @property
    def pairing(self) -> Pairing:
        return Pairing(self.maps, self.catalogues, self.spectra.pairs)

    def read(
        self, folder: Path
    ) -> tuple[dict[str, ObservedMap], dict[str, ObservedCatalogue], list[SkyMask]]:
        """The maps, catalogues and masks."""
        skies, completeness, maps, catalogues = {}, {}, {}, {}
        for name, section in self.maps.items():
            with located(f"maps.{name}"):
                skies[name] = section.read(folder)
        with located("masks"):
            masks = [keys.make(sky_map=keys.read(folder)) for keys in self.masks]
        for name, catalogue in self.catalogues.items():
            with located(f"catalogues.{name}.completeness"):
                completeness[name] = catalogue.read_completeness(folder)
        nside, _ = self.spectra.build().resolution(skies, completeness)
        for name, section in self.maps.items():
            with located(f"maps.{name}"):
                maps[name] = section.build(skies[name], folder, nside)
        for name, catalogue in self.catalogues.items():
            with located(f"catalogues.{name}"):
                catalogues[name] = catalogue.make(
                    objects=catalogue.read(folder), completeness=completeness[name]
                )
        return maps, catalogues, masks
