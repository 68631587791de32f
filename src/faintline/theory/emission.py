"""Which emitters a choice of parameters switches on, and the sources that they put in each field."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from faintline.core.errors import InputError, located
from faintline.physics.cosmology import Z_MAX
from faintline.physics.units import JY_MPC2_GHZ_IN_L_SUN
from faintline.theory.dust import DustModel
from faintline.theory.emitters import (
    ContinuumAmplitude,
    DustContinuum,
    Emitter,
    HotGas,
    InfraredAmplitude,
    Line,
    Source,
    SwitzerAmplitude,
    path_length,
)
from faintline.theory.engine.grids import Kernel
from faintline.theory.engine.terms import Factor, Linear
from faintline.theory.fields import CMBLensing, ComptonY, Field, Galaxies, Intensity, LineCube, Template
from faintline.theory.flux_cut import FluxCut
from faintline.theory.galaxy_sources import galaxy_sources
from faintline.theory.lensing import Matter, convergence_kernel
from faintline.theory.parameters import MASS_PARAMETERS
from faintline.theory.profiles import GalaxyProfile
from faintline.theory.redshift_errors import Span, spans_of
from faintline.theory.settings import SkySettings


def _dust(sky: SkySettings, path: Kernel) -> DustContinuum:
    own, has_templates = sky.functions.get("luminosity"), sky.dust == "maniyar21"
    model = DustModel(sky.functions.get("sed"), bool(own) or has_templates, has_templates)
    profile = GalaxyProfile(relation=own) if own else sky.galaxies
    if sky.flux_cuts:
        profile = replace(profile, scatter="sigma_L")
    if kinks := (*profile.jumps, *model.kinks):
        path = replace(path, jumps=kinks)
    return DustContinuum(model, path, profile)


class Emission:
    """The sources in each field of a sky, given the `free` parameters and the `fixed` ones' values.

    An emitter is left out if its amplitude is fixed at zero. `emitters` takes the place of the halo model's
    dust, lines and hot gas in the intensity fields. An n(z) that parameters move needs their ranges, so
    `free` must then hold some of their values, or `spans` be those of another emission.
    """

    def __init__(
        self,
        sky: SkySettings,
        free: Collection[str] = (),
        fixed: Mapping[str, float] | None = None,
        *,
        emitters: Sequence[Emitter] | None = None,
        spans: Mapping[str, Span] | None = None,
    ) -> None:
        fixed = fixed or {}
        self.spans = spans or spans_of({**fixed, **free} if isinstance(free, Mapping) else fixed)
        sky.require_domains(self.spans)
        self.gas_correlation = "rho_gy" if "rho_gy" in {*free, *fixed} else None
        active = {*free, *(name for name, value in fixed.items() if value)}
        named = [line for line in sky.transitions if f"r_{line}" in free or f"r_{line}" in fixed]
        self.sky = sky
        self.named = named  # the lines that have an amplitude, even one of zero
        self.caveats: list[str] = []  # where observables have found an approximation poor
        self.shares = {name for name in active if name.startswith("share_")}  # absent ones add nothing
        self.path = path_length(sky.cosmology)
        self.flux_cuts = sky.flux_cuts if emitters is None else {}
        self.dust = _dust(sky, self.path)
        self._gas = HotGas(self.path, sky.pressure)
        self.lines = [
            self._line(name, active, named)
            for name in sky.transitions
            if f"r_{name}" in active or name in sky.line_models or (name == "CII" and "A_CII" in active)
        ]
        self.may_have_lines = bool(self.lines or emitters)
        gas = [self._gas] if "A_tSZ" in active else []
        self._emitters: Sequence[Emitter] = [self.dust, *self.lines, *gas] if emitters is None else emitters
        intensities = {name: entry for name, entry in sky.fields.items() if isinstance(entry, Intensity)}
        self._bands = tuple(entry.band for entry in intensities.values())
        self._channels = {name: channel for channel, name in enumerate(intensities)}
        self._sources: dict[str, list[Source]] = {}

    def sources(self, name: str) -> list[Source]:
        """The shares of a field. A template has its reference's continuum."""
        if name not in self._sources:
            entry = self.sky[name]
            with located(f"field '{name}'"):
                self._sources[name] = self._find_sources(name, entry)
        return self._sources[name]

    def z_limits(self, source: Source, *names: str) -> tuple[float, float]:
        """The redshifts at which a source counts, in the mean of one field or the spectrum of two."""
        entries = [self.sky[name] for name in names]
        has_tracer = any(isinstance(entry, Galaxies) for entry in entries)
        is_lensing_alone = all(isinstance(entry, CMBLensing) for entry in entries)
        is_limited = self.sky.z_range is not None or isinstance(source.amplitude, ContinuumAmplitude)
        return self.sky.z_limits if is_limited and not (has_tracer or is_lensing_alone) else (0.0, Z_MAX)

    def _find_sources(self, name: str, entry: Field) -> list[Source]:
        cosmology = self.sky.cosmology
        match entry:
            case Intensity():
                return self._in_band(name, self._emitters)
            case Template():
                return self._in_band(entry.reference, [each for each in self._emitters if each.is_continuum])
            case ComptonY():
                return [self._gas.compton_y()]
            case Galaxies():
                return galaxy_sources(cosmology, entry, self.spans)
            case LineCube():
                raise InputError("a line_cube has 3D spectra alone; fit it with a power_3d likelihood")
            case CMBLensing():
                matter = Matter(cosmology.matter_density)
                return [Source("lensing", convergence_kernel(cosmology), Linear(1.0), matter, emits=False)]

    def _in_band(self, name: str, emitters: Sequence[Emitter]) -> list[Source]:
        channel = self._channels[name]
        sources = [source for emitter in emitters for source in emitter.sources(self._bands, channel)]
        if name not in self.flux_cuts:
            return sources
        # A masked galaxy takes its lines with it.
        cut = FluxCut(self.sky.cosmology, self.dust.sources(self._bands, channel)[0], self.flux_cuts[name])
        return [
            replace(source, profile=replace(profile, scatter="sigma_L", cut=cut))
            if isinstance(profile := source.profile, GalaxyProfile) and not profile.without_haloes
            else source
            for source in sources
        ]

    def _line(self, name: str, active: Collection[str], named: Collection[str]) -> Line:
        transitions = self.sky.transitions_of(name, named)
        peak, width, limit = (
            f"{shared}_{name}" if f"{shared}_{name}" in active else shared for shared in MASS_PARAMETERS
        )
        if lines := self.sky.modelled(name, limit):
            profiles = tuple(GalaxyProfile.of_line(line, self.sky.cosmology) for line in lines)
            rungs = profiles if profiles[1:] else ()
            factor = norm if isinstance(norm := lines[0].model.norm, str) else None
            return Line(
                name, transitions, Linear(1 / JY_MPC2_GHZ_IN_L_SUN), self.path, profiles[0], factor, rungs
            )
        amplitude: Factor
        if f"r_{name}" in active:
            scale = f"r_{name}"
            amplitude = InfraredAmplitude(self.dust.model, scale)
        else:
            scale = "A_CII"
            amplitude = SwitzerAmplitude(self.dust.model, transitions[0][0])
        profile = replace(self.dust.profile, log10_M_eff=peak, sigma_M=width, lower_limit=limit)
        return Line(name, transitions, amplitude, self.path, profile, scale)
