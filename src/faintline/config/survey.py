"""The config of a planned survey: a fit's config with a `[survey]` table in place of data."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from faintline.config.fields import FieldSection, GalaxiesSection, IntensitySection, LineCubeSection
from faintline.config.fit import FitConfig
from faintline.config.keys import Keys, without
from faintline.config.likelihoods import LikelihoodSection
from faintline.config.schema import read_config
from faintline.core.display import described
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath
from faintline.forecast.boxes import GalaxySample
from faintline.forecast.cube_survey import CubeSurvey
from faintline.forecast.layout import SlicedGalaxies, band_of, lay_out, refuse_taken
from faintline.forecast.spectrometers import Depth, Spectrometer
from faintline.forecast.survey import Survey
from faintline.inference.priors import Prior
from faintline.io.stored import read_toml
from faintline.likelihoods import Likelihood
from faintline.physics.bands import Band
from faintline.physics.milky_way import DustForeground
from faintline.physics.sensitivity import Sensitivity
from faintline.records.tracers import Tracer
from faintline.theory import Galaxies, LineCube, Sky, Template

_Survey = TypeVar("_Survey", Survey, CubeSurvey)


class DepthSection(Keys[Sensitivity]):
    """How deep a survey's map or sample of galaxies is.

    noise [Jy^2/sr]: a map's white noise power. That of a map which is no intensity or template is in sr.
    beam_arcmin [arcmin]: the FWHM of a map's beam.
    channel_GHz [GHz]: a map's bandwidth, which `T_sys_K` needs.
    per_deg2 [1/deg^2]: the density of a whole sample of galaxies, by default its `density_per_deg2`.
    slices: cuts the galaxies into this number of equal steps in z. A line's name gives one slice for each
        channel, and leaves out the galaxies beyond them.
    area_deg2 [deg^2]: its area, by default the survey's. Smaller footprints lie within larger ones.
    """

    noise: float | None = None
    beam_arcmin: float = 0.0
    channel_GHz: float | None = None
    per_deg2: float | None = None
    slices: Any = None
    area_deg2: float | None = None

    def build(self, sky: Sky, name: str) -> Depth | SlicedGalaxies:
        is_galaxies = isinstance(sky[name], Galaxies)
        keys, of_galaxies = self.model_fields_set - {"area_deg2"}, {"per_deg2", "slices"}
        if stray := keys - of_galaxies if is_galaxies else keys & of_galaxies:
            raise InputError(f"'{min(stray)}' is not for {'galaxies' if is_galaxies else 'a map'}")
        if not is_galaxies:
            return self._of_map(band_of(sky, name))
        density = getattr(sky[name], "density_per_deg2", None) if self.per_deg2 is None else self.per_deg2
        if density is None:
            raise InputError("the key 'per_deg2' is missing")
        if self.slices is None:
            return Depth.of_galaxies(density, self.area_deg2)
        return SlicedGalaxies(density, self.slices, self.area_deg2)

    def _of_map(self, band: Band | None) -> Depth:
        if not (quoted := self.make().sensitivity):
            if self.noise is None:
                raise InputError("the key 'noise' is missing")
            return Depth(self.noise, self.beam_arcmin, self.area_deg2)
        if band is None:
            raise InputError(f"'{min(quoted)}' is for an intensity; give this map's noise")
        quoted |= {"nu_GHz": band.nu_GHz, "channel_GHz": self.channel_GHz}
        return Depth(self.noise or 0.0, self.beam_arcmin, self.area_deg2, **quoted)


class SurveySection(Keys[Survey]):
    """The `[survey]` table of angular spectra.

    spectrometers: each one makes a field of every channel, named `NAME_1` and so on.
    fields: the depth of each map, or the density of each sample of galaxies, that `[fields]` defines.
    foregrounds: dust that adds to the maps' variance. With `slope = 0` and about 9 K, it stands for the CIB's
        shot noise.
    """

    spectrometers: dict[str, Keys[Spectrometer]] = {}
    fields: dict[str, DepthSection] = {}
    foregrounds: dict[str, Keys[Annotated[DustForeground, without("T_scatter", "isotropic")]]] = {}


@dataclass(frozen=True, eq=False)
class SurveyPlan(Generic[_Survey]):
    """A `survey`, with the config's other `likelihoods` and its `parameters`.

    `config` names every channel, cube and slice, as a fit's must. It lacks any n(z) that the survey made.
    """

    survey: _Survey
    likelihoods: dict[str, Likelihood[Any]]
    parameters: dict[str, float | Prior]
    config: FitConfig

    def __repr__(self) -> str:
        return described(self, survey=self.survey, likelihoods=self.likelihoods, parameters=self.parameters)


class SurveyConfig(FitConfig):
    """The tables of a fit, with a survey in place of its data.

    survey: the planned survey. Any `[likelihoods]` are added to it.
    """

    survey: SurveySection
    likelihoods: dict[str, LikelihoodSection] = {}

    def plan(self, folder: Path) -> SurveyPlan[Survey]:
        fields = dict(self.fields)
        spectrometers, wanted, foregrounds = {}, {}, {}
        for name, keys in self.survey.spectrometers.items():
            with located(f"survey.spectrometers.{name}"):
                spectrometers[name] = keys.make()
                refuse_taken(channels := _channel_tables(name, spectrometers[name]), fields)
                fields |= channels
        sky = self.model_copy(update={"fields": fields}).build_sky(folder)
        for name, section in self.survey.fields.items():
            with located(f"survey.fields.{name}"):
                wanted[name] = section.build(sky, name)
        for name, dust in self.survey.foregrounds.items():
            with located(f"survey.foregrounds.{name}"):
                foregrounds[name] = dust.make()
        try:
            sky, depths = lay_out(sky, spectrometers, wanted)
        except InputError as error:  # it names a table within [survey]
            raise InputError(f"survey.{error}") from None
        _refuse_forgotten_fields(self)
        fields, tracers = _with_slices(fields, sky)
        config = _fit_of(self, fields)
        sky, likelihoods, parameters, _ = config.parts(folder, tracers)
        with located("survey"):
            survey = self.survey.make(sky=sky, depths=depths, foregrounds=foregrounds)
        return SurveyPlan(survey, likelihoods, parameters, config)


class CubeSurveySection(Keys[CubeSurvey]):
    """The `[survey]` table of 3D spectra.

    spectrometers: each one makes a cube of its `line`, or several.
    fields: the density of each sample of galaxies that `[fields]` defines.
    """

    spectrometers: dict[str, Keys[Spectrometer]] = {}
    fields: dict[str, Keys[GalaxySample]] = {}


class CubeSurveyConfig(FitConfig):
    """The tables of a fit, with a survey of 3D spectra in place of its data.

    survey: the planned survey. Its `k_edges` make it one of P(k). Any `[likelihoods]` are added to it.
    """

    survey: CubeSurveySection
    likelihoods: dict[str, LikelihoodSection] = {}

    def plan(self, folder: Path) -> SurveyPlan[CubeSurvey]:
        sky, likelihoods, parameters, _ = self.parts(folder)
        tables: dict[str, dict[str, Any]] = {"spectrometers": {}, "fields": {}}
        for key, records in tables.items():
            for name, keys in getattr(self.survey, key).items():
                with located(f"survey.{key}.{name}"):
                    records[name] = keys.make()
        _refuse_forgotten_fields(self)
        with located("survey"):
            survey = self.survey.make(sky=sky, **tables)
        return SurveyPlan(survey, likelihoods, parameters, _fit_of(self, _with_cubes(self.fields, survey)))


def _fit_of(config: FitConfig, fields: dict[str, FieldSection]) -> FitConfig:
    tables = {key: getattr(config, key) for key in FitConfig.model_fields}
    return FitConfig.model_validate(tables | {"fields": fields})


def _with_cubes(fields: dict[str, FieldSection], survey: CubeSurvey) -> dict[str, FieldSection]:
    """Also a table for each of the survey's cubes, and the densities that it gives its galaxies."""
    tables = dict(fields)
    for name, entry in survey.observed_sky.fields.items():
        if isinstance(entry, LineCube) and name not in fields:
            keys = asdict(entry) | {"kind": "line_cube", "interlopers": list(entry.interlopers)}
            tables[name] = LineCubeSection.model_validate(keys)
        elif isinstance(entry, Galaxies) and name in survey.fields:
            table = fields.get(name) or GalaxiesSection.model_validate(
                {"kind": "galaxies", "bias": entry.bias}
            )
            tables[name] = table.model_copy(update={"density_per_deg2": entry.density_per_deg2})
    return tables


def _refuse_forgotten_fields(config: SurveyConfig | CubeSurveyConfig) -> None:
    """With no other likelihood, a field that the survey leaves out can only have been forgotten."""
    references = {getattr(section, "reference", None) for section in config.fields.values()}
    left_out = config.fields.keys() - config.survey.fields.keys() - references
    if left_out and not config.likelihoods:
        name = min(left_out)
        raise InputError(f"fields.{name}: give its noise or density in [survey.fields.{name}]")


def _channel_tables(name: str, spectrometer: Spectrometer) -> dict[str, IntensitySection]:
    bandpass = {"width_GHz": spectrometer.instrument.channel_GHz}
    keys = {"kind": "intensity", "bandpass": bandpass, "calibration": spectrometer.calibration}
    return {
        part: IntensitySection.model_validate(keys | {"nu_GHz": channel.band.nu_GHz})
        for part, channel in spectrometer.fields(name).items()
    }


def _with_slices(
    fields: dict[str, FieldSection], sky: Sky
) -> tuple[dict[str, FieldSection], dict[str, Tracer]]:
    """A table for every field of the survey's sky, and the n(z) of the slices, which no table holds."""
    tables, tracers = dict(fields), {}
    for name, entry in sky.fields.items():
        if isinstance(entry, Galaxies):
            counts = {"density_per_deg2": entry.density_per_deg2, "sample": entry.sample}
            counts = {key: value for key, value in counts.items() if value is not None}
            if name in fields:
                tables[name] = fields[name].model_copy(update=counts)
                continue
            tables[name] = fields[name.rpartition("_")[0]].model_copy(update={"nz": None, **counts})
            tracers[name] = Tracer.of_galaxies(entry.nz.z, entry.nz.nz)
        elif isinstance(entry, Template):
            tables[name] = fields[name].model_copy(update={"alpha": dict(entry.alpha)})
    return tables, tracers


def _survey_schema(path: Path) -> type[SurveyConfig] | type[CubeSurveyConfig]:
    """Bins of k make a survey one of P(k), and bands of multipoles one of angular spectra."""
    survey = read_toml(path).get("survey")
    keys = survey.keys() & {"k_edges", "ell_edges"} if isinstance(survey, dict) else set()
    if len(keys) > 1:
        raise InputError(f"{path}: survey: give either ell_edges, for angular spectra, or k_edges, for P(k)")
    return CubeSurveyConfig if "k_edges" in keys else SurveyConfig


def read_fit_or_survey(path: Path) -> FitConfig:
    """A config of either kind."""
    return read_config(path, _survey_schema(path) if "survey" in read_toml(path) else FitConfig)


def load_survey(path: FilePath) -> SurveyPlan[Any]:
    """The survey that the config at `path` describes, with its parameters and any other likelihoods."""
    config: Any = read_config(Path(path), _survey_schema(Path(path)))
    with located(path):
        plan: SurveyPlan[Any] = config.plan(Path(path).parent)
    return plan
