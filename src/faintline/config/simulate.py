"""The config of `faintline simulate`."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from faintline.analysis.mock_field import DEFAULT_SEED
from faintline.config.fields import CosmologySection
from faintline.config.keys import Keys
from faintline.config.lines import LineSection
from faintline.config.mock_sky import FieldSection, InstrumentSection, SkySection
from faintline.config.schema import Numbers, Section
from faintline.core.errors import InputError
from faintline.simulation.components import parts_of
from faintline.van_cuyck import Separation


class SurveySection(Section):
    """What a survey lists of the sky's bright galaxies.

    redshift_error: the error sigma_z / (1 + z) of its redshifts.
    completeness: the share of the bright galaxies that it lists.
    """

    redshift_error: Annotated[float, Field(ge=0, lt=1)] = 0.0
    completeness: Annotated[float, Field(gt=0, le=1)] = 1.0


class OutputSection(Section):
    """The `[output]` table: which large files to write, and which channels to report.

    catalogue: whether to write every galaxy, as `catalogue.fits`.
    cubes: the parts of the sky to write as cubes, such as "total" or "CII + faint"; see
        docs/simulation.md#files.
    splits: writes this many cubes of the same sky with independent noise, so the instrument needs some noise.
    survey: writes `survey.fits`, a catalogue of the galaxies above `[sky.bright]`.
    frequencies_GHz [GHz]: the channels to report, by default the last, the middle and the first.
    """

    catalogue: bool = False
    cubes: list[str] = []
    splits: Annotated[int, Field(ge=2, le=100)] | None = None
    survey: SurveySection | None = None
    frequencies_GHz: Numbers | None = None

    @field_validator("cubes")
    @classmethod
    def _check_components(cls, components: list[str]) -> list[str]:
        for component in components:
            parts_of(component)
        return components


class SimulateConfig(Section):
    """One mock field, what to write of it, and whether to repeat Van Cuyck et al.'s analysis on it.

    seed: the same seed gives the same sky.
    max_memory_GB [GB]: the memory that may be used, by default the machine's. A job's own limits always hold.
    cosmology: a flat LCDM cosmology, by default that of Planck 2018.
    field: the patch of sky.
    instrument: the channels, pixels, beam and noise. By default they are CONCERTO's, without noise.
    sky: the relations that make the galaxies, by default those of SIDES. Stellar masses are for a Chabrier
        IMF.
    lines: line models that replace SIDES's recipe for some lines; see docs/simulation.md#line-models.
    analysis: with this table, the command also repeats the analysis of Van Cuyck et al. 2023 on the field.
    output: which large files to write, and which channels to report.
    """

    seed: Annotated[int, Field(ge=0)] = DEFAULT_SEED
    max_memory_GB: Annotated[float, Field(gt=0)] | None = None
    cosmology: CosmologySection = CosmologySection()
    field: FieldSection = FieldSection()
    instrument: InstrumentSection = InstrumentSection()
    sky: SkySection = SkySection()
    lines: dict[str, LineSection] = {}
    analysis: Keys[Separation] | None = None
    output: OutputSection = OutputSection()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.output.splits and not any(self.instrument.noise_Jy_sr):
            raise InputError("output.splits differ in their noise, so give instrument.noise_Jy_sr")
        if self.output.survey and self.analysis:
            raise InputError("[analysis] writes the survey that it masks, so leave output.survey out")
        return self
