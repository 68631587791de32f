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
    """What a survey lists of the sky's bright galaxies. `redshift_error` is sigma_z / (1 + z)."""

    redshift_error: Annotated[float, Field(ge=0, lt=1)] = 0.0
    completeness: Annotated[float, Field(gt=0, le=1)] = 1.0


class OutputSection(Section):
    """The `[output]` table: which large files to write, and which channels to report."""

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
    """One mock field, what to write of it, and whether to repeat Van Cuyck et al.'s analysis on it."""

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
