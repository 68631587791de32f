"""The config of `faintline calibrate`, and the plan that it describes."""

from pathlib import Path
from typing import Literal

from faintline.calibration.plan import CalibrationPlan, Validation
from faintline.cleaning import Masking
from faintline.config.cube import CleaningSection, CubeSpectraSection
from faintline.config.fields import CosmologySection
from faintline.config.fit import PriorSection
from faintline.config.keys import Keys
from faintline.config.mock_sky import FieldSection, InstrumentSection, SkySection
from faintline.config.schema import Numbers, Section
from faintline.core.errors import InputError, located
from faintline.pipeline import Recipe


class CalibratedSpectraSection(CubeSpectraSection):
    """The `[spectra]` table of a measurement, with the keys that it has in `[cube]`, and fewer bins."""

    k_edges: list[float] = [0.05, 0.12, 0.24, 0.36, 0.5, 0.68, 0.86, 1.06, 1.3]
    channels_GHz: Numbers
    noise: Literal["white", "none"] = "white"


class MockMaskSection(Keys[Masking]):
    """The `[mask]` table of a measurement, without what belongs to a real catalogue."""

    redshift_error: float = float(Masking.redshift_error)


class VariantSection(Section):
    noise_Jy_sr: float | Numbers


class CalibrationConfig(Section):
    """The mask's mass limits are `[sky.bright]`."""

    seed: int = CalibrationPlan.seed
    fields: int = CalibrationPlan.fields
    max_memory_GB: float | None = None
    cosmology: CosmologySection = CosmologySection()
    field: FieldSection = FieldSection()
    instrument: InstrumentSection = InstrumentSection()
    sky: SkySection = SkySection()
    draws: dict[str, dict[str, PriorSection]] = {}
    cleaning: CleaningSection
    mask: MockMaskSection = MockMaskSection()
    spectra: CalibratedSpectraSection
    variants: dict[str, VariantSection] = {}
    validation: Keys[Validation] = Keys[Validation]()

    def plan(self, folder: Path) -> CalibrationPlan:
        """Any tables that `[sky]` names are read from `folder`."""
        if self.field.catalogue:
            raise InputError("field.catalogue: a calibration needs independent skies, so it draws its own")
        geometry = self.field.geometry(self.instrument)
        model = self.sky.build(self.cosmology.build(), folder)
        draws = {}
        for group, keys in self.draws.items():
            for key, section in keys.items():
                with located(f"draws.{group}.{key}"):
                    draws[f"{group}.{key}"] = section.build()
        cleaning = self.cleaning.build()
        with located("mask"):
            masking = self.mask.make(mass_limits=model.bright)
        with located("spectra"):
            recipe = Recipe(geometry, cleaning, masking, estimator=self.spectra.make())
        variants = {name: variant.noise_Jy_sr for name, variant in self.variants.items()}
        noise = self.instrument.noise_Jy_sr
        return CalibrationPlan(recipe, model, noise, variants, draws, self.fields, self.seed)
