"""The config of `faintline simulate`."""

from typing import Annotated

from pydantic import Field, field_validator

from faintline.analysis.mock_field import DEFAULT_SEED
from faintline.config.fields import CosmologySection
from faintline.config.keys import Keys
from faintline.config.lines import LineSection
from faintline.config.mock_sky import FieldSection, InstrumentSection, SkySection
from faintline.config.schema import Numbers, Section
from faintline.simulation.components import parts_of
from faintline.van_cuyck import Separation


class OutputSection(Section):
    """The `[output]` table: which large files to write, and which channels to report."""

    catalogue: bool = False
    cubes: list[str] = []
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
