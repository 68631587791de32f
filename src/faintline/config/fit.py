"""The config of a fit: a sky, `[likelihoods.*]`, `[parameters]` and `[sampler]`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from numpy.typing import ArrayLike

from faintline.analysis import Analysis
from faintline.config.fields import SkyConfig
from faintline.config.keys import Keys
from faintline.config.likelihoods import BandpowersSection, LikelihoodSection
from faintline.config.priors import PriorSection
from faintline.config.schema import number_or, read_config
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath
from faintline.inference import SamplerSettings
from faintline.inference.priors import Prior
from faintline.likelihoods import Likelihood
from faintline.records.tracers import Tracer
from faintline.theory import EmissionLine, LineModel, Sky


class FitConfig(SkyConfig):
    """The tables of a fit.

    likelihoods: the data sets. They are taken to be independent, so two that hold the same measurement are
        refused.
    parameters: a number fixes a parameter, and a table gives it a prior. Any of the model's own can be given
        (docs/model.md#parameters), and every name that a setting uses must be. One that nothing uses is
        refused.
    sampler: when the run stops; see docs/sampling.md.
    """

    likelihoods: dict[str, LikelihoodSection]
    parameters: dict[str, Annotated[Any, number_or(PriorSection)]] = {}
    sampler: Keys[SamplerSettings] = Keys[SamplerSettings]()

    def build(self, path: Path) -> Analysis:
        """The analysis of the config that was read from `path`."""
        with located(path):
            return Analysis(*self.parts(path.parent))

    def parts(
        self, folder: Path, known: Mapping[str, Tracer] | None = None
    ) -> tuple[Sky, dict[str, Likelihood[Any]], dict[str, float | Prior], SamplerSettings]:
        """The arguments of its `Analysis`. `known` describes fields as a data file would."""
        spectra = {}
        tracers = dict(known or {})
        for name, section in self.likelihoods.items():
            if isinstance(section, BandpowersSection):
                with located(f"likelihoods.{name}"):
                    spectra[name] = section.read(folder, self.fields)
                    for field, tracer in section.tracers(spectra[name]).items():
                        if not tracers.setdefault(field, tracer).matches(tracer) and field not in self.fields:
                            raise InputError(f"an earlier file describes '{field}' otherwise; define it here")
        sky = self.build_sky(folder, tracers)
        likelihoods: dict[str, Likelihood[Any]] = {}
        for name, section in self.likelihoods.items():
            with located(f"likelihoods.{name}"):
                if isinstance(section, BandpowersSection):
                    likelihoods[name] = section.likelihood(spectra[name], sky)
                else:
                    likelihoods[name] = section.build(folder, sky)
        parameters = {}
        for name, setting in self.parameters.items():
            with located(f"parameters.{name}"):
                parameters[name] = setting.build() if isinstance(setting, PriorSection) else setting
        with located("sampler"):
            return sky, likelihoods, parameters, self.sampler.make()


def load(
    path: FilePath,
    *,
    sed: Callable[..., ArrayLike] | None = None,
    luminosity: Callable[..., ArrayLike] | None = None,
    lines: Mapping[str, float | EmissionLine | LineModel] | None = None,
    likelihoods: Mapping[str, Likelihood[Any] | Callable[..., ArrayLike]] | None = None,
    parameters: Mapping[str, float | Prior | None] | None = None,
) -> Analysis:
    """The analysis that the config at `path` describes, with any parts of the user's own.

    `sed` and `luminosity` are functions, as `Sky` takes them.
    `lines`, `likelihoods` and `parameters` add to the config's, or replace those of the same name.
    A parameter that is None is taken out.
    """
    config = read_config(Path(path), FitConfig)
    with located(path):
        sky, stated_likelihoods, stated, sampler = config.parts(Path(path).parent)
        sky = replace(sky, sed=sed, luminosity=luminosity, lines={**sky.lines, **(lines or {})})
        chosen = {
            name: entry for name, entry in {**stated, **(parameters or {})}.items() if entry is not None
        }
        return Analysis(sky, {**stated_likelihoods, **(likelihoods or {})}, chosen, sampler)
