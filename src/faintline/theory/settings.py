"""What a user states of a sky. Observables read this record, and `Sky` adds the curves that they give."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import get_args

from numpy.typing import ArrayLike

from faintline.core.display import short_repr
from faintline.core.errors import InputError, located, suggest
from faintline.core.functions import UserFunction
from faintline.core.ranges import FRACTION
from faintline.io.datasets import STAR_FORMATION_TABLES
from faintline.physics.accretion import Accretion
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.haloes import LOG10_MASS_RANGE
from faintline.physics.line_light import MASS_AND_Z, ModelledLine
from faintline.physics.line_models import LineModel
from faintline.physics.lines import CO_GHZ, CO_LADDER, CO_RUNGS, LINES_GHZ
from faintline.physics.units import LINE_UNITS, line_unit_in_jy_sr, unknown_unit
from faintline.theory.dust import DustName
from faintline.theory.engine.terms import names_in
from faintline.theory.fields import SAMPLE_DOMAINS, ComptonY, Field, Galaxies, Intensity, LineCube, Template
from faintline.theory.parameters import (
    GAS_CORRELATIONS,
    ModelParameter,
    model_parameters,
    plain_label,
    share_parameters,
    where_it_belongs,
)
from faintline.theory.profiles import MASS_BIASES, GalaxyProfile, Pressure

DEFAULT_Z_RANGE = (0.05, 6.0)
MAX_CUTS = 12  # each pair of such fields has its own halo integrals
_FREQUENCY_AND_Z = {"nu": (400.0, 2000.0), "z": (0.5, 3.0)}


@dataclass(frozen=True)
class EmissionLine:
    """A line of rest frequency `nu_GHz`, with `luminosity(M, z, ...)` Lsun in a halo of M200m = M Msun.

    Subhaloes shine by the same relation, unless `subhaloes` is false because it already counts them.
    """

    nu_GHz: float
    luminosity: Callable[..., ArrayLike]
    subhaloes: bool = True

    __repr__ = short_repr

    def as_model(self, lower_limit: str = "log10_M_min") -> LineModel:
        """The same line, in all haloes above the mass that the parameter `lower_limit` gives."""
        limits = {"log10_M_min": lower_limit, "log10_M_max": LOG10_MASS_RANGE[1]}
        return LineModel(self.luminosity, nu_GHz=self.nu_GHz, subhaloes=self.subhaloes, **limits)


@dataclass(frozen=True)
class SkySettings:
    """The attributes of `Sky`, which describes them, and what follows from them without any integral."""

    fields: Mapping[str, Field] = field(default_factory=dict)
    cosmology: Cosmology = field(default_factory=Cosmology)
    z_range: tuple[float, float] | None = None
    z_pivot: float = 2.6
    pressure: Pressure = field(default_factory=Pressure)
    lines: Mapping[str, float | EmissionLine | LineModel] = field(default_factory=dict)
    co_ladder: tuple[float, ...] = CO_LADDER
    sed: Callable[..., ArrayLike] | None = None
    luminosity: Callable[..., ArrayLike] | None = None
    dust: DustName = "shang12"

    __repr__ = short_repr

    def __post_init__(self) -> None:
        for name, line in self.lines.items():
            if not isinstance(line, Real | EmissionLine | LineModel):
                raise InputError(
                    f"lines.{name}: give a LineModel, an EmissionLine or a rest frequency in GHz"
                )
        if self.dust not in get_args(DustName):
            raise InputError(f"unknown dust '{self.dust}'; {suggest(str(self.dust), get_args(DustName))}")
        if len(self.flux_cuts) > MAX_CUTS:
            raise InputError(f"{len(self.flux_cuts)} fields have a flux_cut_mJy, and the limit is {MAX_CUTS}")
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
        for name, model in self._stated_models.items():
            with located(f"lines.{name}"):
                self._check_model(name, model)
        for name, entry in self.fields.items():
            with located(f"fields.{name}"):
                if isinstance(entry, LineCube):
                    for held in (entry.line, *entry.interlopers):
                        self.transitions_of(held)
                elif isinstance(entry, Template):
                    self._require(entry.reference, Intensity, "an intensity field")
                    for tracer in entry.alpha:
                        self._require(tracer, Galaxies, "a galaxies field")
                elif isinstance(entry, Galaxies) and entry.hod and entry.hod.converts_masses:
                    bound = replace(entry, hod=entry.hod.in_cosmology(self.cosmology))
                    object.__setattr__(self, "fields", {**self.fields, name: bound})

    def __getitem__(self, name: str) -> Field:
        if name not in self.fields:
            raise InputError(f"unknown field '{name}'; {suggest(name, self.fields)}")
        return self.fields[name]

    def _check_model(self, name: str, model: LineModel) -> None:
        known = [*LINES_GHZ, "CO"]
        if model.nu_GHz is None and name not in known:
            raise InputError(f"unknown line; {suggest(name, known)} A line of your own needs nu_GHz")
        self.modelled(name)
        for other, setting in model.correlation.items():
            self.transitions_of(other)
            theirs = self._stated_models[other].correlation if other in self._stated_models else {}
            if theirs.get(name, setting) != setting:
                raise InputError(f"lines.{other} gives their correlation as {theirs[name]}; state it once")

    def _require(self, name: str, kind: type, description: str) -> None:
        if not isinstance(self[name], kind):
            raise InputError(f"'{name}' is not {description}")

    @property
    def z_limits(self) -> tuple[float, float]:
        """The redshifts between which the dust's continuum counts, where no tracer limits it."""
        return self.z_range or DEFAULT_Z_RANGE

    @cached_property
    def flux_cuts(self) -> dict[str, float]:
        """That of each field that has one, in mJy."""
        intensities = {name: entry for name, entry in self.fields.items() if isinstance(entry, Intensity)}
        return {name: entry.flux_cut_mJy for name, entry in intensities.items() if entry.flux_cut_mJy}

    @property
    def galaxies(self) -> GalaxyProfile:
        """How the model of `dust` shares light among haloes, before any function of the user's or any cut."""
        if self.dust == "shang12":
            return GalaxyProfile()
        return GalaxyProfile(cosmology=self.cosmology, rates=Accretion())

    @property
    def _own_frequencies(self) -> dict[str, float]:
        given = {name: getattr(line, "nu_GHz", line) for name, line in self.lines.items()}
        return {name: nu for name, nu in given.items() if nu is not None}  # type: ignore[misc]

    @cached_property
    def _stated_models(self) -> dict[str, LineModel]:
        return {name: line for name, line in self.lines.items() if isinstance(line, LineModel)}

    @cached_property
    def line_models(self) -> dict[str, LineModel]:
        """The lines that have a relation of their own, and so always shine."""
        own = {name: line.as_model() for name, line in self.lines.items() if isinstance(line, EmissionLine)}
        return own | self._stated_models

    def modelled(self, name: str, lower_limit: str = "log10_M_min") -> list[ModelledLine]:
        """The transitions that the relation of the line `name` describes, if it has one.

        `lower_limit` is the parameter that gives the lightest halo of an `EmissionLine`.
        """
        line = self.lines.get(name)
        model = line.as_model(lower_limit) if isinstance(line, EmissionLine) else line
        return ModelledLine.all_of(name, model, STAR_FORMATION_TABLES) if isinstance(model, LineModel) else []

    @cached_property
    def functions(self) -> dict[str, UserFunction]:
        """The user's own functions, under "sed", "luminosity" and "lines.NAME"."""
        given = {"sed": (self.sed, _FREQUENCY_AND_Z), "luminosity": (self.luminosity, MASS_AND_Z)} | {
            f"lines.{name}": (model.relation, MASS_AND_Z)
            for name, model in self.line_models.items()
            if callable(model.relation)
        }
        return {
            place: UserFunction(function, place, samples)
            for place, (function, samples) in given.items()
            if function is not None
        }

    @cached_property
    def transitions(self) -> dict[str, tuple[tuple[float, float], ...]]:
        """Each line's rest frequencies in GHz, with their luminosities over the first one's."""
        own = self._own_frequencies
        known = {name: nu for name, nu in LINES_GHZ.items() if name not in CO_RUNGS or name not in own}
        single = {name: ((nu, 1.0),) for name, nu in (known | own).items()}
        # A relation that describes several rungs gives each its whole luminosity.
        rungs = len(self.modelled("CO"))
        return single | {
            "CO": tuple(zip(CO_GHZ, [1.0] * rungs if rungs > 1 else self.co_ladder, strict=False))
        }

    def transitions_of(self, line: str, beside: Collection[str] = ()) -> tuple[tuple[float, float], ...]:
        """The `transitions` of one `line`. The ladder goes without the rungs that are named `beside` it."""
        if line not in self.transitions:
            raise InputError(f"unknown line '{line}'; {suggest(line, self.transitions)}")
        if line != "CO":
            return self.transitions[line]
        # A line with a frequency of its own is the user's, whatever its name. A mere model replaces its rung.
        apart = {*beside, *self._stated_models} - self._own_frequencies.keys()
        return tuple(
            (nu, 0.0 if rung in apart else ratio)
            for rung, (nu, ratio) in zip(CO_RUNGS, self.transitions[line], strict=False)
        )

    @cached_property
    def parameters(self) -> dict[str, ModelParameter]:
        """The parameters that the model has of itself."""
        known = model_parameters(
            self.transitions,
            self.functions.values(),
            self._stated_models,
            self.dust,
            has_cuts=bool(self.flux_cuts),
        )
        samples = [entry.sample or name for name, entry in self.fields.items() if isinstance(entry, Galaxies)]
        nuisances = {
            name: ModelParameter(None, plain_label(name), ends) for name, ends in self._domains.items()
        }
        return nuisances | known | share_parameters(self.transitions, samples)

    @cached_property
    def _domains(self) -> dict[str, tuple[float, float]]:
        """Where the nuisances of the gas and of the galaxies have a meaning, by their parameters' names."""
        settings = [("rho_gy", GAS_CORRELATIONS), (self.pressure.mass_bias, MASS_BIASES)]
        for entry in self.fields.values():
            if isinstance(entry, Galaxies):
                settings += [(getattr(entry, key), ends) for key, ends in SAMPLE_DOMAINS.items()]
                settings += [(entry.hod.f_c, FRACTION)] if entry.hod else []
        return {setting: ends for setting, ends in settings if isinstance(setting, str)}

    def require_domains(self, spans: Mapping[str, tuple[float, float]]) -> None:
        """Refuse `spans` of nuisances that reach where the model would be finite, but have no meaning."""
        for name, (low, high) in self._domains.items():
            if name in spans and not low <= spans[name][0] <= spans[name][1] <= high:
                raise InputError(f"parameters.{name}: it has a meaning only from {low:g} to {high:g}")

    def require_density(self, field: str, share: str) -> None:
        """Refuse a galaxies `field` whose `share` of a line's light cannot be divided among its galaxies."""
        if getattr(self[field], "density_per_deg2", None) is None:
            raise InputError(
                f"fields.{field}: the line's shot noise with these galaxies needs their density_per_deg2; "
                f"give it, or set the parameter {share} = 0 if none of the line's light is their own"
            )

    @property
    def defaults(self) -> dict[str, float]:
        """The values of the parameters that need not be given."""
        return {name: entry.default for name, entry in self.parameters.items() if entry.default is not None}

    @property
    def parameter_names(self) -> list[str]:
        """Every parameter that the sky can read: the model's own, its functions' and its fields'."""
        read = [name for function in self.functions.values() for name in function.parameters]
        return list(dict.fromkeys([*self.parameters, *read, *self.named_parameters()]))

    def named_parameters(self, fields: Iterable[str] | None = None) -> dict[str, str]:
        """The parameters that these `fields` name, by default all of them, each with a field that does."""
        named: dict[str, str] = {}
        if fields is None:
            named |= self.line_parameters(self.lines)
        for name in self.fields if fields is None else fields:
            entry = self[name]
            if isinstance(entry, Intensity):
                named |= self.line_parameters(self.lines)
            if isinstance(entry, Intensity | ComptonY):
                named |= dict.fromkeys(self.pressure.parameters, "model.pressure")
            settings = [entry.calibration]
            if isinstance(entry, Galaxies):
                settings += entry.parameters
            elif isinstance(entry, Template):
                settings += entry.alpha.values()
            named |= dict.fromkeys(names_in(*settings), f"fields.{name}")
        return named

    def line_parameters(self, lines: Collection[str]) -> dict[str, str]:
        """The parameters that the `LineModel`s of these `lines` name, each with a line that does."""
        return {
            parameter: f"lines.{name}"
            for name, model in self._stated_models.items()
            if name in lines
            for parameter in names_in(*(setting for _, setting, _ in model.settings))
        }

    def instead_of(self, name: str, known: Iterable[str]) -> str:
        """The end of a message about the unknown parameter `name`, where those `known` would do."""
        for line, model in self._stated_models.items():
            if name == f"r_{line}":
                return f"lines.{line} has a relation, which its log10_norm scales"
            if name in model.setting_keys:
                return f'to make it that of lines.{line}, set {name} = "{name}_{line}" there and give that'
        return where_it_belongs(name) or suggest(name, known)

    def unit_size(self, name: str, unit: str | Mapping[str, str]) -> float:
        """The size, in Jy/sr, of the `unit` that data give the field `name`; 1 for one without dimensions."""
        entry = self[name]
        if isinstance(entry, LineCube):
            if (own := unit_of(name, unit)) not in LINE_UNITS:
                raise unknown_unit(own, LINE_UNITS)
            return line_unit_in_jy_sr(own, self.transitions[entry.line][0][0] / (1 + entry.z))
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
