"""The config of `faintline calibrate`, and the plan that it describes."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from faintline.calibration.plan import WIDTHS, CalibrationPlan, Validation
from faintline.calibration.planning import STATE_COMPLETENESS, plan_for
from faintline.cleaning import Masking
from faintline.config.cube import CleaningSection, CubeConfig, CubeSpectraSection, MaskSection
from faintline.config.cube_inputs import measured
from faintline.config.fields import CosmologySection
from faintline.config.keys import Keys
from faintline.config.lines import LineSection
from faintline.config.mock_sky import FieldSection, InstrumentSection, SkySection
from faintline.config.paths import File, inputs_of
from faintline.config.priors import PriorSection
from faintline.config.schema import Numbers, Section, read_config
from faintline.core.errors import InputError, located
from faintline.core.progress import Report, silent
from faintline.inference.priors import Prior
from faintline.pipeline import Estimator, Recipe
from faintline.simulation import SkyModel

_OF_THE_MEASUREMENT = ("field", "instrument", "cleaning", "mask", "spectra", "line")


class CalibratedSpectraSection(CubeSpectraSection):
    """The `[spectra]` table of a measurement, with the keys that it has in `[cube]`, and fewer bins.

    channels_GHz [GHz]: the line's channels.
    k_edges [1/arcmin]: the edges of three bins or more, without 2 pi.
    noise: how the noise's power is removed: "white" measures it beyond the beam, "splits" crosses two splits,
        and "none" leaves it.
    """

    k_edges: list[float] = [0.05, 0.12, 0.24, 0.36, 0.5, 0.68, 0.86, 1.06, 1.3]
    channels_GHz: Numbers
    noise: Literal["white", "none", "splits"] = "white"


class MockMaskSection(MaskSection):
    """The `[mask]` table of a measurement, without what belongs to a real catalogue.

    redshift_error: the error sigma_z / (1 + z) of the mock catalogues' redshifts.
    """

    redshift_error: float = float(Masking.redshift_error)


class VariantSection(Section):
    """Another depth for the same skies.

    noise_Jy_sr [Jy/sr]: the rms of the noise in a voxel: one number, or one for each channel.
    """

    noise_Jy_sr: float | Numbers


class CalibrationConfig(Section):
    """It names a `measurement`, or describes an ideal one, whose mask's mass limits are `[sky.bright]`.

    measurement: the config of `faintline measure` for your cube. Without it, `line` and the tables from
        `[field]` to `[spectra]` describe an ideal measurement, with even depth and white noise.
    power_3d: whether the prior is for the measurement's 3D spectra, or its angular ones. By default it is for
        any 3D ones.
    seed: the same seed gives the same fields.
    fields: the number of mock fields: at least 20, and one more for each drawn parameter. Use 200 or more for
        a result that you publish.
    faint_scatter [dex]: how far the lines of uncatalogued galaxies may be from what the catalogued ones
        predict. Each field draws it.
    max_memory_GB [GB]: the memory that may be used, by default the machine's. A job's own limits always hold.
    cosmology, sky, lines: the mock skies.
    draws: priors that each field draws from anew, for keys of `[sky]` or `[lines]`, as in `co.log10_norm = {
        mean = 0.54, sigma = 0.15 }` or `lines.CII.log10_norm`.
    variants: observes the same skies with another level of noise, which gives `prior_NAME.toml`.
    validation: the test that `--validate` makes, on fields that the calibration never saw.
    line: the line of an ideal measurement, which can be any that the mock skies hold.
    field, instrument: the patch of sky and the instrument of an ideal measurement.
    cleaning: the cleaning of an ideal measurement. By default it is the polynomial, and arPLS needs its
        `lam`.
    mask: the mask of an ideal measurement. Its mass limits are `[sky.bright]`, and its `completeness` is 1 by
        default.
    spectra: the spectra of an ideal measurement.
    """

    measurement: File | None = None
    power_3d: bool | None = None
    seed: int = CalibrationPlan.seed
    fields: int = CalibrationPlan.fields
    faint_scatter: float = CalibrationPlan.faint_scatter
    max_memory_GB: float | None = None
    cosmology: CosmologySection = CosmologySection()
    sky: SkySection = SkySection()
    lines: dict[str, LineSection] = {}
    draws: dict[str, dict[str, PriorSection]] = {}
    variants: dict[str, VariantSection] = {}
    validation: Keys[Validation] = Keys[Validation]()
    line: str = Recipe.line
    field: FieldSection = FieldSection()
    instrument: InstrumentSection = InstrumentSection()
    cleaning: CleaningSection = CleaningSection()
    mask: MockMaskSection = MockMaskSection()
    spectra: CalibratedSpectraSection | None = None

    @field_validator("draws", mode="before")
    @classmethod
    def _name_lines_keys(cls, draws: Any) -> Any:
        """`lines.CII.scatter` is the key "CII.scatter" of the group `lines`."""
        lines = draws.get("lines") if isinstance(draws, dict) else None
        if not (isinstance(lines, dict) and all(isinstance(keys, dict) for keys in lines.values())):
            return draws
        return draws | {
            "lines": {f"{line}.{key}": prior for line in lines for key, prior in lines[line].items()}
        }

    @model_validator(mode="after")
    def _state_nothing_twice(self) -> Self:
        if self.measurement is None and self.spectra is None:
            raise InputError("name the config of a `measurement`, or describe an ideal one, with [spectra]")
        if self.measurement and (
            twice := [key for key in _OF_THE_MEASUREMENT if key in self.model_fields_set]
        ):
            raise InputError(f"{twice[0]}: the measurement gives this, so leave it out")
        return self

    def inputs(self, path: Path) -> list[Path]:
        """This config, which was read from `path`, and every file that it or its measurement names."""
        if self.measurement is None:
            return inputs_of(self, path)
        other = path.parent / self.measurement
        return [*inputs_of(self, path), *inputs_of(read_config(other, CubeConfig), other)]

    def plan(self, folder: Path, report: Report = silent) -> CalibrationPlan:
        """The measurement, and any tables that `[sky]` names, are read from `folder`."""
        model = self.sky.build(self.cosmology.build(), folder, self.lines)
        draws: dict[str, Prior | float] = {}
        if "fwhm_km_s" in self.sky.widths.model_fields_set:
            draws[WIDTHS] = model.widths.fwhm_km_s
        for group, keys in self.draws.items():
            for key, section in keys.items():
                with located(f"draws.{group}.{key}"):
                    draws[f"{group}.{key}"] = section.build()
        options: dict[str, Any] = self.model_dump(include={"fields", "seed", "faint_scatter", "power_3d"})
        options["variants"] = {name: variant.noise_Jy_sr for name, variant in self.variants.items()}
        if self.measurement is None:
            noise = self.instrument.noise_Jy_sr
            return plan_for(
                self._ideal_recipe(model), model, draws, self.mask.listed_share(), noise, **options
            )
        path = folder / self.measurement
        config = read_config(path, CubeConfig)
        with located(path):
            if config.transfer.injections != 0:
                raise InputError("set transfer.injections = 0, since the prior will hold the transfer")
            completeness = config.mask.listed_share() if config.mask else None
            if config.mask and completeness is None:
                raise InputError(f"mask: {STATE_COMPLETENESS}")
            with measured(config, path.parent, report) as measurement:
                measurement.conditions()
        return plan_for(measurement, model, draws, completeness, None, **options)

    def _ideal_recipe(self, model: SkyModel) -> Recipe:
        if self.field.catalogue:
            raise InputError("field.catalogue: a calibration needs independent skies, so it draws its own")
        geometry, cleaning = self.field.geometry(self.instrument), self.cleaning.build()
        with located("mask"):
            masking = self.mask.make(mass_limits=model.bright)
        with located("spectra"):
            return Recipe(
                geometry, cleaning, masking, self.line, self.spectra.make() if self.spectra else Estimator()
            )
