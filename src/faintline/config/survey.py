"""The config of a planned survey: a fit's config with a `[survey]` table in place of data."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from faintline.config.fields import FieldSection, IntensitySection, TemplateSection
from faintline.config.fit import FitConfig
from faintline.config.keys import Keys
from faintline.config.likelihoods import LikelihoodSection
from faintline.config.schema import Interval, Section, Setting, read_config
from faintline.core.errors import InputError, located, suggest
from faintline.core.files import FilePath
from faintline.forecast.instruments import Depth, DustForeground, redshift_slices
from faintline.forecast.survey import MAX_FIELDS, Spectra, Survey
from faintline.inference.priors import Prior
from faintline.io.stored import read_toml
from faintline.likelihoods import Likelihood
from faintline.records.tracers import Tracer
from faintline.theory import Galaxies, Sky
from faintline.theory.observables.shells import even_channels


class DepthSection(Section):
    noise: float | None = None
    beam_arcmin: float = 0.0
    per_deg2: float | None = None
    slices: Any = None
    area_deg2: float | None = None

    def build(self, is_galaxies: bool, share: float = 1.0) -> Depth:
        needed, foreign = (
            ("per_deg2", ("noise", "beam_arcmin")) if is_galaxies else ("noise", ("per_deg2", "slices"))
        )
        for key in self.model_fields_set.intersection(foreign):
            raise InputError(f"'{key}' is not for {'galaxies' if is_galaxies else 'a map'}")
        if (level := getattr(self, needed)) is None:
            raise InputError(f"the key '{needed}' is missing")
        if is_galaxies:
            return Depth.of_galaxies(level * share, self.area_deg2)
        return Depth(level, self.beam_arcmin, self.area_deg2)


class SpectrometerSection(Section):
    band_GHz: Interval
    channels: Annotated[int, Field(ge=1, le=MAX_FIELDS)]
    noise_1GHz: float | list[float]
    beam_arcmin: float = 0.0
    calibration: Setting = 1.0
    area_deg2: float | None = None

    def build(self) -> Iterator[tuple[IntensitySection, Depth]]:
        """The channels, from the lowest frequency. The beam is that of the middle, and narrows as 1 / nu."""
        low, high = self.band_GHz
        if np.size(self.noise_1GHz) not in (1, self.channels):
            raise InputError(f"noise_1GHz is one number, or one for each of the {self.channels} channels")
        width, noises = (high - low) / self.channels, np.broadcast_to(self.noise_1GHz, self.channels)
        for band, noise in zip(even_channels(low, high, self.channels), noises.tolist(), strict=True):
            keys = {"nu_GHz": band.nu_GHz, "bandpass": {"width_GHz": width}, "calibration": self.calibration}
            yield (
                IntensitySection.model_validate({"kind": "intensity"} | keys),
                Depth(noise / width, self.beam_arcmin * (low + high) / (2 * band.nu_GHz), self.area_deg2),
            )


class SurveySection(Section):
    area_deg2: float
    ell_edges: list[int]
    spectra: Spectra = "cross"
    cmb: bool = True
    limber: bool = False
    rsd: bool | None = None
    spectrometers: dict[str, SpectrometerSection] = {}
    fields: dict[str, DepthSection] = {}
    foregrounds: dict[str, Keys[DustForeground]] = {}

    def slice_edges(self, slices: Any, galaxies: Galaxies, sky: Sky) -> Any:
        """Redshifts: so many equal steps, or where a line crosses from one channel to the next."""
        if type(slices) is int and 1 <= slices <= MAX_FIELDS:
            return np.linspace(galaxies.nz.z[0], galaxies.nz.z[-1], slices + 1)
        if not isinstance(slices, str):
            raise InputError(f"slices is a line's name, or a whole number from 1 to {MAX_FIELDS}")
        if slices not in sky.transitions:
            raise InputError(f"slices: unknown line '{slices}'; {suggest(slices, sky.transitions)}")
        edges = [
            np.linspace(s.band_GHz[0], s.band_GHz[1], s.channels + 1) for s in self.spectrometers.values()
        ]
        return np.unique(sky.transitions[slices][0][0] / np.concatenate([[], *edges]) - 1)


@dataclass(frozen=True, eq=False)
class Plan:
    """A survey, with the config's other likelihoods and its parameters.

    `config` names every channel and slice, as that of a fit must. The slices' n(z) are left to its data.
    """

    survey: Survey
    likelihoods: dict[str, Likelihood[Any]]
    parameters: dict[str, float | Prior]
    config: FitConfig


class SurveyConfig(FitConfig):
    survey: SurveySection
    likelihoods: dict[str, LikelihoodSection] = {}

    def plan(self, folder: Path) -> Plan:
        fields, depths, tracers = self._channels_and_slices(folder)
        tables = {key: getattr(self, key) for key in FitConfig.model_fields}
        config = FitConfig.model_validate(tables | {"fields": fields})
        sky, likelihoods, parameters, _ = config.parts(folder, tracers)
        foregrounds = {}
        for name, section in self.survey.foregrounds.items():
            with located(f"survey.foregrounds.{name}"):
                foregrounds[name] = section.make()
        with located("survey"):
            plain = self.survey.model_dump(exclude={"spectrometers", "fields", "foregrounds"})
            return Plan(
                Survey(sky, depths, foregrounds=foregrounds, **plain), likelihoods, parameters, config
            )

    def _channels_and_slices(
        self, folder: Path
    ) -> tuple[dict[str, FieldSection], dict[str, Depth], dict[str, Tracer]]:
        survey = self.survey
        fields, depths, tracers = dict(self.fields), dict[str, Depth](), dict[str, Tracer]()

        def add(stem: str, parts: list[tuple[Any, Depth]]) -> list[str]:
            names = [f"{stem}_{number:0{len(str(len(parts)))}}" for number in range(1, len(parts) + 1)]
            for name, (section, depth) in zip(names, parts, strict=True):
                if name in fields:
                    raise InputError(f"it makes a field '{name}', and there is one already")
                fields[name], depths[name] = section, depth
            return names

        for name, spectrometer in survey.spectrometers.items():
            with located(f"survey.spectrometers.{name}"):
                add(name, list(spectrometer.build()))
        sky = self.model_copy(update={"fields": dict(fields)}).build_sky(folder)
        for name, section in survey.fields.items():
            with located(f"survey.fields.{name}"):
                entry = sky[name]
                depth = section.build(isinstance(entry, Galaxies))
                if section.slices is None or not isinstance(entry, Galaxies):
                    depths[name] = depth
                    continue
                if not (slices := redshift_slices(entry.nz, survey.slice_edges(section.slices, entry, sky))):
                    raise InputError(f"slices: no spectrometer sees {section.slices} from these galaxies")
                cut = fields[name].model_copy(update={"nz": None})
                names = add(name, [(cut, section.build(True, share)) for _, share in slices])
                tracers |= {
                    part: Tracer.of_galaxies(nz.z, nz.nz) for part, (nz, _) in zip(names, slices, strict=True)
                }
                for other, template in fields.items():
                    if isinstance(template, TemplateSection) and name in template.alpha:
                        alpha = template.alpha | dict.fromkeys(names, template.alpha[name])
                        fields[other] = template.model_copy(update={"alpha": alpha})
        # With no other likelihood, a field that the survey leaves out can only have been forgotten.
        references = {getattr(section, "reference", None) for section in self.fields.values()}
        for name in () if self.likelihoods else self.fields.keys() - survey.fields.keys() - references:
            raise InputError(f"fields.{name}: give its noise or density in [survey.fields.{name}]")
        return fields, depths, tracers


def read_fit_or_survey(path: Path) -> FitConfig:
    """A config of either kind."""
    return read_config(path, SurveyConfig if "survey" in read_toml(path) else FitConfig)


def load_survey(path: FilePath) -> Plan:
    """The survey that a config describes, with its parameters and any other likelihoods."""
    config = read_config(Path(path), SurveyConfig)
    with located(path):
        return config.plan(Path(path).parent)
