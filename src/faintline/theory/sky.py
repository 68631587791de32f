"""The sky that a model describes, and which emitters a choice of parameters switches on."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from numpy.typing import ArrayLike

from faintline.core.errors import InputError, located, suggest
from faintline.core.functions import UserFunction
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.lines import CO_GHZ, CO_LADDER, CO_RUNGS, LINES_GHZ
from faintline.physics.units import JY_MPC2_GHZ_IN_L_SUN
from faintline.theory.dust import DustModel
from faintline.theory.emitters import (
    ContinuumAmplitude,
    Dust,
    Emitter,
    HotGas,
    InfraredAmplitude,
    Line,
    Source,
    SwitzerAmplitude,
    path_length,
)
from faintline.theory.engine.grids import Kernel
from faintline.theory.engine.terms import Factor, Linear, names_in
from faintline.theory.fields import CMBLensing, ComptonY, Field, Galaxies, Intensity, Template
from faintline.theory.halo_integrals import VolumePerGalaxy
from faintline.theory.lensing import Matter, convergence_kernel
from faintline.theory.parameters import MASS_PARAMETERS, ModelParameter, model_parameters
from faintline.theory.profiles import GalaxyProfile, Pressure

DEFAULT_Z_RANGE = (0.05, 6.0)
_FREQUENCY_AND_Z = {"nu": (400.0, 2000.0), "z": (0.5, 3.0)}
_MASS_AND_Z = {"M": (1e11, 1e13), "z": (0.5, 3.0)}


@dataclass(frozen=True)
class EmissionLine:
    """A line of rest frequency `nu_GHz`, with `luminosity(M, z, ...)` Lsun in a halo of M200m = M Msun.

    Subhaloes shine by the same relation, unless `subhaloes` is false because it already counts them.
    """

    nu_GHz: float
    luminosity: Callable[..., ArrayLike]
    subhaloes: bool = True


@dataclass(frozen=True)
class Sky:
    """Named fields, and the settings of the model behind them.

    `z_range` limits the integrals that no tracer or redshift bin limits. Without it the dust's
    continuum runs from 0.05 to 6, and nothing else is cut.
    Line intensities are reported at `z_pivot`. `lines` adds rest frequencies, in GHz, or whole lines, by
    name. `co_ladder` is L_J / L_1 from J = 1 upward.

    `sed(nu, z, ...)` replaces the dust's spectrum, at rest frequencies in GHz. `luminosity(M, z, ...)`
    replaces its dependence on halo mass and redshift, as L_IR in Lsun. Further arguments name parameters.
    """

    fields: Mapping[str, Field] = field(default_factory=dict)
    cosmology: Cosmology = field(default_factory=Cosmology)
    z_range: tuple[float, float] | None = None
    z_pivot: float = 2.6
    pressure: Pressure = field(default_factory=Pressure)
    lines: Mapping[str, float | EmissionLine] = field(default_factory=dict)
    co_ladder: tuple[float, ...] = CO_LADDER
    sed: Callable[..., ArrayLike] | None = None
    luminosity: Callable[..., ArrayLike] | None = None

    def __post_init__(self) -> None:
        low, high = self.z_limits
        if not (0 <= low < high <= Z_MAX and 0 <= self.z_pivot <= Z_MAX):
            raise InputError(
                f"z_range must run from low to high, and it and z_pivot lie within 0 to {Z_MAX:g}"
            )
        if not self.co_ladder or self.co_ladder[0] != 1 or min(self.co_ladder) < 0:
            raise InputError(
                "co_ladder is L_J / L_1 from J = 1 upward, so it starts with 1 and is not negative"
            )
        if len(self.co_ladder) > len(CO_GHZ):
            raise InputError(f"co_ladder can reach J = {len(CO_GHZ)}, not {len(self.co_ladder)}")
        for name, nu in self._own_frequencies.items():
            if not re.fullmatch("[A-Za-z0-9]+", name) or name == "CO" or not nu > 0:
                raise InputError(
                    f"lines.{name}: a line has a name of letters and digits, not CO, and a frequency"
                )
        for name, template in self.fields.items():
            if isinstance(template, Template):
                with located(f"fields.{name}"):
                    self._require(template.reference, Intensity, "an intensity field")
                    for tracer in template.alpha:
                        self._require(tracer, Galaxies, "a galaxies field")

    def __getitem__(self, name: str) -> Field:
        if name not in self.fields:
            raise InputError(f"unknown field '{name}'; {suggest(name, self.fields)}")
        return self.fields[name]

    def _require(self, name: str, kind: type, description: str) -> None:
        if not isinstance(self[name], kind):
            raise InputError(f"'{name}' is not {description}")

    @property
    def z_limits(self) -> tuple[float, float]:
        return self.z_range or DEFAULT_Z_RANGE

    @property
    def _own_frequencies(self) -> dict[str, float]:
        lines = self.lines.items()
        return {name: line.nu_GHz if isinstance(line, EmissionLine) else line for name, line in lines}

    @cached_property
    def functions(self) -> dict[str, UserFunction]:
        """The user's own functions, under "sed", "luminosity" and "lines.NAME"."""
        given = {"sed": (self.sed, _FREQUENCY_AND_Z), "luminosity": (self.luminosity, _MASS_AND_Z)} | {
            f"lines.{name}": (line.luminosity, _MASS_AND_Z)
            for name, line in self.lines.items()
            if isinstance(line, EmissionLine)
        }
        return {
            place: UserFunction(function, place, samples)
            for place, (function, samples) in given.items()
            if function is not None
        }

    @cached_property
    def transitions(self) -> dict[str, tuple[tuple[float, float], ...]]:
        """Each line's rest frequencies in GHz, with their luminosities over the first one's."""
        known = {name: nu for name, nu in LINES_GHZ.items() if name not in CO_RUNGS or name not in self.lines}
        single = {name: ((nu, 1.0),) for name, nu in (known | self._own_frequencies).items()}
        return single | {"CO": tuple(zip(CO_GHZ, self.co_ladder, strict=False))}

    def transitions_of(self, line: str, beside: Collection[str] = ()) -> tuple[tuple[float, float], ...]:
        """The `transitions` of one `line`. The ladder goes without the rungs that are named `beside` it."""
        if line not in self.transitions:
            raise InputError(f"unknown line '{line}'; {suggest(line, self.transitions)}")
        if line != "CO":
            return self.transitions[line]
        # What a user defines in `lines` is a line of their own, whatever its name.
        return tuple(
            (nu, 0.0 if rung in beside and rung not in self.lines else ratio)
            for rung, (nu, ratio) in zip(CO_RUNGS, self.transitions[line], strict=False)
        )

    @cached_property
    def parameters(self) -> dict[str, ModelParameter]:
        """The parameters that the model has of itself."""
        return model_parameters(self.transitions, self.functions.values())

    def named_parameters(self) -> dict[str, str]:
        """The parameters that fields name, each with a field that does."""
        named: dict[str, str] = {}
        for name, entry in self.fields.items():
            settings = [entry.calibration]
            if isinstance(entry, Galaxies):
                settings += entry.parameters
            elif isinstance(entry, Template):
                settings += entry.alpha.values()
            named |= dict.fromkeys(names_in(*settings), f"fields.{name}")
        return named

    def unit_size(self, name: str, unit: str | Mapping[str, str]) -> float:
        """The size, in Jy/sr, of the unit that data give a field. It is 1 for a field without dimensions."""
        entry = self[name]
        if isinstance(entry, Template):
            return self.unit_size(entry.reference, unit_of(name, unit))
        return entry.band.unit_in_jy_sr(unit_of(name, unit)) if isinstance(entry, Intensity) else 1.0


def unit_of(name: str, unit: str | Mapping[str, str]) -> str:
    """The unit of one intensity field, from one for all or one for each."""
    if isinstance(unit, str):
        return unit
    if name not in unit:
        raise InputError(f"no unit is given for the field '{name}'")
    return unit[name]


class Emission:
    """The sources in each field of a sky, given the `free` parameters and the `fixed` ones' values.

    An emitter is left out if its amplitude is fixed at zero.
    """

    def __init__(
        self, sky: Sky, free: Collection[str] = (), fixed: Mapping[str, float] | None = None
    ) -> None:
        fixed = fixed or {}
        active = {*free, *(name for name, value in fixed.items() if value)}
        named = [line for line in sky.transitions if f"r_{line}" in free or f"r_{line}" in fixed]
        self.sky = sky
        self.caveats: list[str] = []  # where observables have found an approximation poor
        self.path = path_length(sky.cosmology)
        self.dust = Dust(
            DustModel(sky.functions.get("sed"), in_L_IR=sky.luminosity is not None),
            self.path,
            GalaxyProfile(relation=sky.functions.get("luminosity")),
        )
        self._gas = HotGas(self.path, sky.pressure)
        self.lines = [
            self._line(name, active, named)
            for name in sky.transitions
            if f"r_{name}" in active
            or f"lines.{name}" in sky.functions
            or (name == "CII" and "A_CII" in active)
        ]
        self._emitters: list[Emitter] = [self.dust, *self.lines]
        if "A_tSZ" in active:
            self._emitters.append(self._gas)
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
                channel = self._channels[name]
                return [
                    source for emitter in self._emitters for source in emitter.sources(self._bands, channel)
                ]
            case Template():
                return self.dust.sources(self._bands, self._channels[entry.reference])
            case ComptonY():
                return [self._gas.compton_y()]
            case Galaxies():
                amplitude: Factor = (
                    VolumePerGalaxy(cosmology, entry.hod)
                    if entry.hod
                    else Linear(entry.bias or 0.0, entry.bias_slope)
                )
                kernel = Kernel(entry.nz, entry.nz.z)
                unbiased = amplitude if entry.hod else Linear(1.0)
                return [Source("galaxies", kernel, amplitude, entry.hod, emits=False, unbiased=unbiased)]
            case CMBLensing():
                matter = Matter(cosmology.matter_density)
                return [Source("lensing", convergence_kernel(cosmology), Linear(1.0), matter, emits=False)]

    def _line(self, name: str, active: Collection[str], named: Collection[str]) -> Line:
        transitions = self.sky.transitions_of(name, named)
        peak, width, limit = (
            f"{shared}_{name}" if f"{shared}_{name}" in active else shared for shared in MASS_PARAMETERS
        )
        relation, subhaloes = self.dust.profile.relation, True
        amplitude: Factor
        if isinstance(line := self.sky.lines.get(name), EmissionLine):
            relation, subhaloes = self.sky.functions[f"lines.{name}"], line.subhaloes
            scale = None
            amplitude = Linear(1 / JY_MPC2_GHZ_IN_L_SUN)
        elif f"r_{name}" in active:
            scale = f"r_{name}"
            amplitude = InfraredAmplitude(self.dust.model, scale)
        else:
            scale = "A_CII"
            amplitude = SwitzerAmplitude(self.dust.model, transitions[0][0])
        profile = GalaxyProfile(peak, width, limit, relation, subhaloes)
        return Line(name, transitions, amplitude, self.path, profile, scale)
