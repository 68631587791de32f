"""The config that measures a spectral cube, and the recipe that its tables describe."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from faintline.cleaning import Cleaning, Masking
from faintline.cleaning.continuum import Method
from faintline.config.catalogues import CatalogueKeys
from faintline.config.galaxies import GalaxySurveySection
from faintline.config.keys import Keys, without
from faintline.config.paths import File, file_or
from faintline.config.priors import PriorSection
from faintline.config.schema import Interval, Numbers, Section, number_or
from faintline.core.errors import InputError, located
from faintline.inference.priors import Prior
from faintline.io.catalogue_reader import UNUSED
from faintline.physics.cosmology import Cosmology
from faintline.physics.lines import line_named
from faintline.pipeline import Effects, Estimator, Estimator3D, Injection, Recipe
from faintline.pipeline.estimator import usual_band
from faintline.records.catalogues import Completeness, MassLimits
from faintline.records.cubes import Geometry


class _HeaderKeys(Section):
    """The keywords of `open_cube`: what a header lacks.

    hdu: the FITS extension, by default the first image with three axes or more.
    unit, spectral_unit: the units of the data and of the spectral axis, by default the header's.
    rest_frequency_GHz [GHz]: the rest frequency of an axis of velocity or redshift, by default the header's.
    beam_fwhm_arcsec [arcsec]: the beam's FWHM, by default the header's: one number, or one for each channel
        by rising frequency.
    dish_m [m]: the diameter D of the dish, which gives a FWHM of 1.22 wavelengths / D instead.
    cards: header cards to supply or replace, as in `{ CRPIX3 = 1 }`. An empty text removes one.
    """

    hdu: int | str | None = None
    unit: str | None = None
    spectral_unit: str | None = None
    rest_frequency_GHz: float | None = None
    beam_fwhm_arcsec: float | Numbers | None = None
    dish_m: float | None = None
    cards: dict[str, bool | int | float | str] | None = None


class CubeSection(Keys[Effects], _HeaderKeys):
    """The `[cube]` table: the files, what the instrument did to the sky, and the channels to measure.

    data: a FITS cube (docs/cleaning.md#fits-cubes), or a list of splits, which are cubes of one sky with like
        but independent noise.
    noise: how the noise's power is removed from a single cube: "white", "none", or a cube of noise alone; see
        docs/measuring.md.
    weights: a FITS image of the pixels' weights, or a cube of the voxels', such as inverse variances in the
        data's unit. The data themselves are unweighted.
    weights_hdu: the extension of that file, by default its first image.
    channels_GHz, band_GHz [GHz]: the channels to measure, as a list or a range. By default they are those
        with the line at z < 7. The cleaning uses every channel.
    """

    data: File | Annotated[list[File], Field(min_length=1)]
    noise: Annotated[str | None, file_or("white", "none")] = None
    weights: File | None = None
    weights_hdu: int | str | None = None
    channels_GHz: Numbers | None = None
    band_GHz: Interval | None = None
    filter_k: list[float] = []
    filter_transfer: list[float] = []

    @property
    def splits(self) -> list[str]:
        return [self.data] if isinstance(self.data, str) else self.data

    @property
    def jackknife(self) -> str | None:
        return None if self.noise in ("white", "none") else self.noise

    @property
    def overrides(self) -> dict[str, Any]:
        return self.model_dump(include=set(_HeaderKeys.model_fields))


class CleaningSection(Keys[Annotated[Cleaning, without("threads")]]):
    """The `[cleaning]` table. The method is "auto", unless `lam` or `degree` shows which is meant.

    method: the way to find the continuum; see docs/cleaning.md#methods. "auto" is arPLS if lines stand out of
        the noise, and otherwise the polynomial. A `lam` or a `degree` implies its own method.
    """

    method: Method = "auto"
    components: Annotated[int, Field(ge=1)] = Cleaning.components

    @model_validator(mode="before")
    @classmethod
    def _infer_the_method(cls, table: Any) -> Any:
        if not isinstance(table, dict) or not table.keys() & {"lam", "degree"}:
            return table
        return {"method": "arpls" if "lam" in table else "polynomial"} | table

    def build(self) -> Cleaning:
        with located("cleaning"):
            return self.make()


class _CompletenessTable(PriorSection):
    """A prior, or the keys of `Completeness`.

    z_max: in place of a prior, the upper edges of some bins of redshift.
    log10_M [log10 Msun]: the stellar masses between which the share is linear.
    share: a row for each bin of redshift, with the share that is listed at each mass.
    """

    z_max: Numbers | None = None
    log10_M: Numbers | None = None
    share: list[Numbers] | None = None

    def either(self) -> Prior | Completeness:
        table = self.z_max, self.log10_M, self.share
        if not any(table):
            return self.build()
        if self.z_max and self.log10_M and self.share and len(self.model_fields_set) == len(table):
            return Completeness(tuple(self.z_max), tuple(self.log10_M), list(map(tuple, self.share)))
        raise InputError("a table has z_max, log10_M and share, and none of a prior's keys")


class MaskSection(Keys[Masking]):
    """What the `[mask]` of a measurement and of a calibration share. Only mock fields use `completeness`.

    completeness: the share of the galaxies above the mass limits that the catalogue lists with a right
        redshift: a number, a prior or a table. Only a calibration uses it; see docs/calibration.md.
    """

    completeness: Annotated[Any, number_or(_CompletenessTable)] | None = None

    def listed_share(self) -> float | Prior | Completeness | None:
        with located("mask.completeness"):
            return (
                self.completeness.either()
                if isinstance(self.completeness, _CompletenessTable)
                else self.completeness
            )


class CatalogueMaskSection(MaskSection, CatalogueKeys):
    """The `[mask]` table of a measurement.

    catalogue: a FITS, ECSV or text file, with ICRS `ra` and `dec`, `redshift` and `Mstar`.
    mass_limits: the stellar masses from which galaxies are masked: "COSMOS" for those of COSMOS2015, "none"
        to mask every galaxy, or a table.
    """

    catalogue: File
    redshift_error: float | str = float(Masking.redshift_error)
    mass_limits: Literal["COSMOS", "none"] | Keys[MassLimits] = "COSMOS"

    @model_validator(mode="before")
    @classmethod
    def _use_a_named_column_of_errors(cls, table: Any) -> Any:
        columns = table.get("columns") if isinstance(table, dict) else None
        if isinstance(columns, dict) and columns.get("redshift_error", UNUSED) != UNUSED:
            return {"redshift_error": "redshift_error"} | table
        return table

    def build(self) -> Masking:
        given: dict[str, Any] = {}
        if isinstance(self.mass_limits, str):
            given["mass_limits"] = MassLimits() if self.mass_limits == "COSMOS" else None
        if "redshift_error" not in self.model_fields_set:
            given["redshift_error"] = Masking.redshift_error  # which knows that it was not stated
        with located("mask"):
            return self.make(**given)


class CubeSpectraSection(Keys[Annotated[Estimator, without("channels_GHz", "band_GHz", "noise")]]):
    """The `[spectra]` table. A measurement has the estimator's other keys in `[cube]`."""


class Power3DSection(Keys[Estimator3D]):
    """The `[power_3d]` table.

    line: the line whose redshift turns frequencies into distances, by default `transfer.line`.
    galaxies: a galaxy survey to cross with the cube; see docs/catalogues.md. A file's name can stand for this
        table.
    """

    line: str | None = None
    galaxies: GalaxySurveySection | None = None
    fiducial: Keys[Cosmology] = Keys[Cosmology]()


class TransferSection(Keys[Annotated[Injection, without("count", "seed")]]):
    """The `[transfer]` table: the mock signal that is injected. `injections = 0` means no correction.

    injections: the number of mock signals. By default there are enough to cover 2 deg^2, from 4 to 32. With
        0, nothing is corrected.
    """

    injections: int | None = None

    def build(self, seed: int) -> Injection | None:
        with located("transfer"):
            injection = self.make(count=self.injections or None, seed=seed)
        return None if self.injections == 0 else injection


class CubeConfig(Section):
    """A config of `faintline measure` for a cube.

    seed: the seed of the injected mocks.
    cube: the files, what the instrument did to the sky, and the channels to measure.
    cleaning: how the continuum is removed.
    mask: which galaxies' lines are masked. Without this table, none are.
    spectra: the angular spectra of the channels.
    power_3d: with this table, the command measures 3D spectra.
    transfer: the mock signal that is added to the cube, to find how much of a line the cleaning takes.
    """

    seed: Annotated[int, Field(ge=0)] = Injection.seed
    cube: CubeSection
    cleaning: CleaningSection = CleaningSection()
    mask: CatalogueMaskSection | None = None
    spectra: CubeSpectraSection = CubeSpectraSection()
    power_3d: Power3DSection | None = None
    transfer: TransferSection = TransferSection()

    @property
    def line(self) -> str:
        """The one that is measured."""
        own, injected = self.power_3d and self.power_3d.line, self.transfer.line
        if own and own != injected and "line" in self.transfer.model_fields_set:
            raise InputError(f"power_3d.line is {own}, but transfer.line is {injected}; leave the second out")
        return own or injected

    def recipe(self, geometry: Geometry) -> Recipe:
        cube, line, boxed, band = self.cube, self.line, None, self.cube.band_GHz
        if self.power_3d:
            with located("power_3d"):
                line_named(line)
                boxed = self.power_3d.make()
                boxed.bands(geometry, line)  # so that an error in them names this table
            if "spectra" in self.model_fields_set and not (band or cube.channels_GHz):
                band = list(usual_band(line))
        cleaning, masking = self.cleaning.build(), self.mask.build() if self.mask else None
        with located("cube"):
            noise = None if cube.jackknife else cube.noise
            estimator = self.spectra.make(channels_GHz=cube.channels_GHz, band_GHz=band, noise=noise)
            effects = cube.make()
            if estimator.is_stated or not boxed:
                estimator.channels(geometry, line)  # so that an error in them names this table
        with located("spectra" if estimator.is_stated or not boxed else "power_3d"):
            return Recipe(geometry, cleaning, masking, line, estimator, effects, boxed)
