"""A line model applied to one transition: the luminosities of its galaxies, and their moments.

`values` holds the parameters that the model names, as arrays whose last axis runs over a batch of points.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.core.exponential import exponentiated
from faintline.core.functions import UserFunction
from faintline.core.settings import Setting, names_in, value_of
from faintline.physics.accretion import DOMAINS, Accretion, Family
from faintline.physics.cosmology import Cosmology
from faintline.physics.halo_star_formation import (
    STAR_FORMATION,
    GalaxyRates,
    HaloRates,
    RateTable,
    highest_redshift,
)
from faintline.physics.haloes import LOG10_MASS_RANGE
from faintline.physics.line_models import LineModel
from faintline.physics.line_relations import ANY_LINE, LN10, Relation, schechter_moment
from faintline.physics.lines import CO_RUNGS

MASS_AND_Z = {"M": (1e11, 1e13), "z": (0.5, 3.0)}
_FAR_BELOW_CUT = 6.0  # Gaussian widths

Tables: TypeAlias = Mapping[str, Callable[[], HaloRates]]
"""Readers of the models of star formation that are outside data, by name."""

_DARK = 1e-30  # stands for a norm of 0, so that a dark line still has a bias


@dataclass(frozen=True, eq=False)
class Light:
    """The luminosities in some haloes. Arrays broadcast to (z, mass, point).

    A halo shines with the chance `duty`. Its L is then log-normal, of mean `scale`, with the width in ln L
    `own` from the line itself and `shared` from the star-formation rate. If there are `chances`, shaped
    (z, mass, rate), that is multiplied by SFR^`slope`, with the rates of the line's `GalaxyRates`.
    With a `family`, all this is of central galaxies, and L goes as SFR^`slope` among their satellites.

    A galaxy is masked if ln of its dust's flux, over the mean, passes `headroom`. That flux scatters by
    `dust_width`, in step with the star-formation rate.
    """

    scale: Array
    line: "ModelledLine | None" = None
    duty: Array | None = None
    own: Array | float = 0.0
    shared: Array | float = 0.0
    chances: Array | None = None
    slope: Array | float = 0.0
    family: Family | None = None
    headroom: Array | None = None
    dust_width: Array | float = 0.0


def joint_moment(lights: Sequence[Light], values: Values) -> Array:
    """The mean over haloes, dark ones included, of the product of one galaxy's luminosities in `lights`.

    Lines share their haloes' duty cycle and star-formation rate. A galaxy that any of them masks is dark.
    """
    moment = _unmasked_moment(lights, values)
    if (cut := _cut(lights)) is None:
        return moment
    margin, width = cut
    return moment * _left(margin / width)


def satellite_moment(lights: Sequence[Light], values: Values, count: int) -> Array:
    """As `joint_moment`, summed over each halo's satellites at `count` masses. All `lights` have families."""
    families = {light.family.model: light.family for light in lights if light.family}
    slopes = [
        sum(light.slope for light in lights if light.family and light.family.model == model)
        for model in families
    ]
    cut, total = _cut(lights), np.zeros(1)
    for ln_ratio, number in next(iter(families.values())).subhaloes(count):
        dimmings = [family.dimming(ln_ratio) for family in families.values()]
        share = exponentiated(reduce(np.add, map(np.multiply, slopes, dimmings)) + np.log(number))
        total = total + (share if cut is None else share * _left((cut[0] - dimmings[0]) / cut[1]))
    return total * _unmasked_moment(lights, values)


def _cut(lights: Sequence[Light]) -> tuple[Array, Array | float] | None:
    """How far in ln the lowest cut is above the galaxies that give the moment, and their scatter."""
    if not (masked := [(each.headroom, each.dust_width) for each in lights if each.headroom is not None]):
        return None
    headroom, width = reduce(np.minimum, [room for room, _ in masked]), masked[0][1]
    return headroom + width * (width / 2 - sum(light.shared for light in lights)), width


def _left(score: Array) -> Array:
    """The Gaussian's cumulative share. It is costly, and most galaxies are far too faint to need it."""
    share, near = np.ones_like(score), ~(score > _FAR_BELOW_CUT)
    share[near] = ndtr(score[near])
    return share


def _unmasked_moment(lights: Sequence[Light], values: Values) -> Array:
    moment = reduce(np.multiply, [light.scale for light in lights])
    if len(lights) > 1:
        pairs = combinations(lights, 2)
        moment = moment * np.exp(sum(_covariance(first, second, values) for first, second in pairs))
    if duties := [light.duty for light in lights if light.duty is not None]:
        moment = moment * reduce(np.minimum, duties)
    by_rates: dict[GalaxyRates, list[Light]] = {}
    for light in lights:
        if light.line and isinstance(light.line.rates, GalaxyRates):
            by_rates.setdefault(light.line.rates, []).append(light)
    for rates, alike in by_rates.items():
        powers = np.exp(LN10 * rates.log10_rates[:, None] * sum(light.slope for light in alike))
        moment = moment * (alike[0].chances @ powers)
    return moment


def _covariance(first: Light, second: Light, values: Values) -> Array | float:
    """Of two lines' ln L at one halo mass."""
    if not (first.line and second.line):
        return first.shared * second.shared
    own = first.own * second.own
    if first.line.owner != second.line.owner:
        stated = first.line.correlation_with(second.line) or second.line.correlation_with(first.line)
        own = own * value_of(stated, values)
    return own + first.shared * second.shared


@dataclass(frozen=True, eq=False)
class ModelledLine:
    """The `model` of the transition `name`. `owner` is the name that the user gave it: "CO" for a rung."""

    model: LineModel
    name: str
    owner: str
    tables: Tables = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not {self.name, ANY_LINE} & self.model.relations.keys():
            lines = ", ".join(self.model.relations)
            raise InputError(f"the relation {self.model.title} is for {lines}, not {self.owner}")

    @classmethod
    def all_of(cls, name: str, model: LineModel, tables: Tables | None = None) -> "list[ModelledLine]":
        """The line `name`, or for "CO" each rung that the relation describes, or else the first."""
        rungs = [rung for rung in CO_RUNGS if rung in model.relations] or ["CO10"]
        return [cls(model, each, name, tables or {}) for each in (rungs if name == "CO" else [name])]

    @cached_property
    def relation(self) -> Relation:
        return self.model.relations.get(self.name) or self.model.relations[ANY_LINE]

    @cached_property
    def function(self) -> UserFunction | None:
        """A user's own relation."""
        relation = self.model.relation
        return (
            None if isinstance(relation, str) else UserFunction(relation, f"lines.{self.owner}", MASS_AND_Z)
        )

    @cached_property
    def rates(self) -> HaloRates | None:
        """Its model of star formation, if its relation needs one."""
        if not isinstance(name := self.model.rates, str):
            return name
        if isinstance(rates := STAR_FORMATION[name], Accretion):
            return replace(
                rates, **{key: each for key, each in self.model.constants.items() if key in DOMAINS}
            )
        if rates:
            return rates
        if name not in self.tables:
            raise InputError(f"the star formation {name} is a table, and nothing was given to read it")
        return self.tables[name]()

    @property
    def accretion(self) -> Accretion | None:
        """Its star formation, if that is the one that has parameters, and satellites of its own."""
        return self.rates if isinstance(self.rates, Accretion) else None

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        own = self.function or self.accretion
        return *(own.parameters if own else ()), *names_in(
            *(setting for _, setting, _ in self.model.settings)
        )

    @cached_property
    def mass_limits(self) -> tuple[Setting, Setting]:
        """log10 of the lightest and the heaviest halo that shines. Mock skies' galaxies fill them all."""
        low, high = (8.0, LOG10_MASS_RANGE[1]) if isinstance(self.rates, GalaxyRates) else (10.0, 15.0)
        high = LOG10_MASS_RANGE[1] if self.accretion else high
        return self.model.log10_M_min or low, self.model.log10_M_max or high

    @property
    def has_subhaloes(self) -> bool:
        stated = self.model.subhaloes
        return isinstance(self.rates, GalaxyRates | Accretion) if stated is None else stated

    @property
    def z_range(self) -> tuple[float, float]:
        """Where both the relation and its star formation hold."""
        low, high = self.model.z_range or self.relation.z_range
        return low, min(high, highest_redshift(self.rates)) if self.rates else high

    def require_redshifts(self, z: Array) -> None:
        """Refuse redshifts outside `z_range`."""
        low, high = self.z_range
        if not (outside := z[(z < low - 1e-9) | (z > high + 1e-9)]).size:
            return
        cause = f"the relation {self.model.title} holds from z = {low:g} to {high:g}"
        remedy = "; set z_range to extrapolate it"
        if self.rates and outside[0] > (end := highest_redshift(self.rates)):
            name = self.model.rates if isinstance(self.model.rates, str) else "given"
            cause, remedy = f"the star formation {name} ends at z = {end:.3g}", ""
        raise InputError(
            f"lines.{self.owner}: {cause}, but {self.name} is needed at {outside[0]:.3g}{remedy}"
        )

    def require_ranges(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        """Refuse parameters whose `ranges` reach values that mean nothing."""
        for key, setting, (low, high) in self.model.settings:
            if isinstance(setting, str) and not low <= min(ranges[setting]) <= max(ranges[setting]) <= high:
                raise InputError(
                    f"lines.{self.owner}: {setting}, its {key}, must stay between {low:g} and {high:g}"
                )
        if self.accretion:
            self.accretion.require_ranges(ranges)
        lightest, heaviest = (ranges[end] if isinstance(end, str) else [end] for end in self.mass_limits)
        if max(lightest) >= min(heaviest):
            raise InputError(
                f"lines.{self.owner}: log10_M_min must stay below log10_M_max, {min(heaviest):g}"
            )

    def correlation_with(self, other: "ModelledLine") -> Setting:
        return self.model.correlation.get(other.name, self.model.correlation.get(other.owner, 0.0))

    @cached_property
    def _constants(self) -> dict[str, Setting]:
        return {key: self.model.constants.get(key, own) for key, own in self.relation.constants.items()}

    def constants(self, values: Values) -> dict[str, Array]:
        """The relation's own, at each point."""
        return {name: value_of(setting, values) for name, setting in self._constants.items()}

    def log10_norm(self, values: Values) -> Array:
        """What the model's `log10_norm` and `norm` together add to log10 L."""
        shift = value_of(self.model.log10_norm, values)
        if self.model.norm is None:
            return shift
        return shift + np.log10(value_of(self.model.norm, values) + _DARK)

    def power_law(self, z: Array, values: Values) -> tuple[Array, Array]:
        """a and b of log10 L = a log10 SFR + b, with `log10_norm` in b."""
        if self.relation.of_sfr is None:
            raise InputError(
                f"lines.{self.owner}: the relation {self.model.title} is not one of star formation"
            )
        slope, intercept = self.relation.of_sfr(z, **self.constants(values))
        return slope, intercept + self.log10_norm(values)

    def of_sfr(self, rate: Array, z: Array, values: Values) -> Array:
        """The relation's L at each star-formation `rate`, before any scatter or duty cycle."""
        slope, intercept = self.power_law(z, values)
        forming = rate > 0
        return np.exp(slope * np.log(np.where(forming, rate, 1.0)) + LN10 * intercept) * forming

    def of_mass(self, mass: Array, z: Array, values: Values) -> Array:
        """The relation's L at each halo `mass`, before any scatter, duty cycle or limit on mass."""
        if callable(self.rates):
            return self.of_sfr(self.rates(mass, z), z, values)
        if self.function:
            luminosity = self.function(values, mass, z)
        elif self.relation.of_mass:
            luminosity = self.relation.of_mass(mass, z, **self.constants(values))
        else:
            raise InputError(
                f"lines.{self.owner}: {self.model.title} gives no one luminosity for a halo's mass"
            )
        return luminosity * 10 ** self.log10_norm(values)

    def scatter(self, z: Array, values: Values) -> Array:
        """The line's own scatter about the relation, in dex."""
        scatter = self.relation.scatter if self.model.scatter is None else self.model.scatter
        return scatter(z) if callable(scatter) else value_of(scatter, values)

    @property
    def sfr_scatter(self) -> Setting:
        """That of a halo's star-formation rate about its mean, in dex."""
        return self.relation.sfr_scatter if self.model.sfr_scatter is None else self.model.sfr_scatter

    @property
    def keeps_mean(self) -> bool:
        """Whether the relation is the mean of the scattered L, and not its median."""
        return (self.model.scatter_keeps or self.relation.scatter_keeps) == "mean"

    def duty(self, mass: Array, z: Array, values: Values) -> Array | None:
        """The chance that a halo shines, or None if all do. The model's multiplies the relation's own."""
        shares = [] if self.model.duty is None else [value_of(self.model.duty, values)]
        shares += [self.relation.duty(mass, z)] if self.relation.duty else []
        shares += [self.rates.presence(mass, z)] if isinstance(self.rates, RateTable) else []
        return reduce(np.multiply, shares) if shares else None

    def in_haloes(self, cosmology: Cosmology, mass: Array, z: Array) -> Callable[[Values], Light]:
        """Prepare for `mass`, shaped (mass, 1), and `z`, shaped (z, 1, 1)."""
        self.require_redshifts(z)
        rates, chances = self.rates, None
        if isinstance(rates, GalaxyRates):
            chances = np.array([rates.chances(cosmology, mass[:, 0], each) for each in z.ravel().tolist()])
        mean_rate = rates(mass, z) if callable(rates) else np.ones(1)
        family_at = self.accretion.in_haloes(cosmology, mass, z) if self.accretion else None

        def light(values: Values) -> Light:
            own = LN10 * self.scatter(z, values)
            duty = self.duty(mass, z, values)
            if rates is None:
                scale = self.of_mass(mass, z, values)
                return Light(scale if self.keeps_mean else scale * np.exp(own**2 / 2), self, duty, own)
            slope, _ = self.power_law(z, values)
            width = LN10 * value_of(self.sfr_scatter if chances is None else 0.0, values)
            gain = slope * (slope - 1) * width**2 + (0 if self.keeps_mean else own**2)
            family = family_at(values) if family_at else None
            scale = self.of_sfr(family.central if family else mean_rate, z, values) * np.exp(gain / 2)
            return Light(scale, self, duty, own, slope * width, chances, slope, family)

        return light

    @property
    def only_monopole(self) -> InputError:
        """The refusal of anything else from "amplitudes"."""
        return InputError(
            f"lines.{self.owner}: the relation amplitudes gives only the monopole of the line's own P(k)"
        )

    def density(self, power: int, values: Values, *, biased: bool = False) -> Array:
        """The integral of L^`power` dn of a line without haloes, in Lsun^power / Mpc^3, times any bias."""
        if self.model.relation == "amplitudes":
            raise self.only_monopole
        constants = self.constants(values)
        bias = constants.pop("bias")
        moment = schechter_moment(power, **constants) * 10 ** (power * self.log10_norm(values))
        return moment * bias if biased else moment
