"""What a user states of a line: its relation, and how galaxies scatter about it."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from numbers import Real
from typing import Any, Literal, get_args

from numpy.typing import ArrayLike

from faintline.core.display import short_repr
from faintline.core.errors import InputError, suggest
from faintline.core.settings import Setting
from faintline.physics import accretion
from faintline.physics.cosmology import Z_MAX
from faintline.physics.halo_star_formation import STAR_FORMATION, GalaxyRates, RateTable
from faintline.physics.haloes import LOG10_MASS_RANGE
from faintline.physics.line_relations import ANY_LINE, RELATIONS, Keeps, Relation
from faintline.physics.units import LINE_UNITS

Fog = Literal["lorentzian", "gaussian"]

_ANY = (-math.inf, math.inf)
_DOMAINS = {
    "log10_norm": _ANY,
    "norm": (0.0, math.inf),
    "scatter": (0.0, 2.0),
    "sfr_scatter": (0.0, 2.0),
    "duty": (0.0, 1.0),
    "log10_M_min": (LOG10_MASS_RANGE[0], LOG10_MASS_RANGE[1] - 1),
    "log10_M_max": LOG10_MASS_RANGE,
    "sigma_fog_Mpc": (0.0, math.inf),
}
_OF_HALOES = ("scatter", "scatter_keeps", "duty", "log10_M_min", "log10_M_max", "subhaloes", "correlation")
_OF_RATES = ("star_formation", "sfr_scatter")


@dataclass(frozen=True, init=False)
class LineModel:
    """A line's luminosities: a `relation` by name, or a function `f(M, z, ...)` that gives Lsun.

    The other `keys` are below, or are the relation's own constants. Those left out are the relation's own.
    Each number down to `correlation`, and each constant, can be the name of a parameter instead.

    relation: the published relation that gives each galaxy's luminosity L; see docs/lines.md.
    star_formation: the rate in each halo, for a relation that needs it: "silva15", "fonseca17", "behroozi13",
        "behroozi19", "sides" or "maniyar21". The last reads the parameters that the dust of that name does,
        but for any that are given as keys.
    log10_norm [dex]: added to log10 L.
    norm: a factor on L, from 0 up, and 1 by default. A flat prior on it is flat in the intensity, as an upper
        limit needs.
    scatter [dex]: the scatter of L about the relation.
    scatter_keeps: whether the relation is the mean or the median of L. At 0.5 dex, the median gives 1.94
        times the intensity.
    sfr_scatter [dex]: the scatter of a halo's star-formation rate about its mean. By default it is 0.3 for
        `li16` and `keating20`, and otherwise 0.
    duty: the chance that a halo shines, by default 1. It multiplies the duty cycle that `yang22` has of
        itself.
    log10_M_min, log10_M_max [log10 Msun]: the lightest and heaviest halo or subhalo that shines, as M200m. By
        default they are 10 and 15, or 8 and 16 with `sides`.
    subhaloes: whether subhaloes shine by the same relation. By default they do only with `sides`.
    widths: whether a line's FWHM is its halo's circular speed, (10 G M H)^(1/3).
    sigma_fog_Mpc [Mpc]: the length of the fingers of god.
    fog: the form of their damping.
    correlation: the correlation of this line's scatter with that of other lines, as in `{ CO = 0.7 }`. If
        both lines state it, they must agree.
    z_range: the redshifts at which the relation may be used. Others are refused, so set this to extrapolate.
    nu_GHz [GHz]: the rest frequency of a line that is not built in.
    unit, h: for the relation `amplitudes`, the unit of the intensity, such as "uK", and the h of a shot power
        in (Mpc/h)^3.
    alpha_CO [Msun/(K km/s pc^2)]: the mass of molecular gas for each unit of CO(1-0) luminosity, which gives
        `rho_H2`.
    constants: new values for the relation's own constants. Each can also be given as a key by itself, such as
        `log10_C = 10.8`.
    """

    relation: str | Callable[..., ArrayLike]
    star_formation: str | GalaxyRates | RateTable | None = None
    log10_norm: Setting = 0.0
    scatter: Setting | None = None
    scatter_keeps: Keeps | None = None
    sfr_scatter: Setting | None = None
    duty: Setting | None = None
    log10_M_min: Setting | None = None
    log10_M_max: Setting | None = None
    subhaloes: bool | None = None
    widths: bool = True
    sigma_fog_Mpc: Setting = 0.0
    fog: Fog = "lorentzian"
    correlation: Mapping[str, Setting] = field(default_factory=dict, hash=False)
    z_range: tuple[float, float] | None = None
    nu_GHz: float | None = None
    unit: str | None = None
    h: float | None = None
    alpha_CO: float = 3.6
    norm: Setting | None = None
    constants: Mapping[str, Setting] = field(default_factory=dict, hash=False)

    __repr__ = short_repr

    def __init__(self, relation: str | Callable[..., ArrayLike], **keys: Any) -> None:
        keys["relation"] = relation
        for entry in fields(self):
            default = entry.default if entry.default_factory is MISSING else entry.default_factory()
            object.__setattr__(self, entry.name, keys.pop(entry.name, default))
        object.__setattr__(self, "constants", {**self.constants, **keys})
        self._check_types()
        self._check_names()
        self._refuse_idle_keys()
        self._check_numbers()

    @property
    def relations(self) -> Mapping[str, Relation]:
        """The relation of each line that it describes, or of "*" for any."""
        return RELATIONS[self.relation] if isinstance(self.relation, str) else {ANY_LINE: Relation()}

    @property
    def has_haloes(self) -> bool:
        """False for "schechter" and "amplitudes"."""
        return self.relation not in ("schechter", "amplitudes")

    @property
    def rates(self) -> str | GalaxyRates | RateTable | None:
        """The star formation that the relation is applied to, if it is one of star formation."""
        return (self.star_formation or self._first.star_formation) if self._first.of_sfr else None

    @property
    def settings(self) -> list[tuple[str, Setting, tuple[float, float]]]:
        """Each number that is stated or must be, with its key and the range in which it has a meaning."""
        return [
            *(
                (key, getattr(self, key), span)
                for key, span in _DOMAINS.items()
                if getattr(self, key) is not None
            ),
            *(
                (key, setting, accretion.DOMAINS.get(key, _ANY))
                for key, setting in {**self._first.constants, **self.constants}.items()
            ),
            *((f"correlation.{line}", setting, (-1.0, 1.0)) for line, setting in self.correlation.items()),
        ]

    @property
    def setting_keys(self) -> list[str]:
        """The keys that can name a parameter, but for `correlation`."""
        return [*_DOMAINS, *self._first.constants]

    @property
    def _first(self) -> Relation:
        return next(iter(self.relations.values()))

    def _check_types(self) -> None:
        for key in ("widths", "subhaloes"):
            if (switch := getattr(self, key)) not in (True, False) and (key, switch) != ("subhaloes", None):
                raise InputError(f"{key} must be true or false, not {switch!r}")
        for key in ("scatter_keeps", "fog", "unit"):
            if not isinstance(name := getattr(self, key), str | None):
                raise InputError(f"{key} must be a name, not {name!r}")
        if not isinstance(self.correlation, Mapping):
            raise InputError('correlation has a number for each other line, as in {"CO": 0.7}')
        if self.z_range is not None and not (isinstance(self.z_range, Sequence) and len(self.z_range) == 2):
            raise InputError(f"z_range must be two redshifts, low and high, not {self.z_range!r}")

    def _check_names(self) -> None:
        if not (isinstance(self.relation, str) or callable(self.relation)):
            raise InputError("relation is a name, such as 'lagache18', or a function of M and z")
        choices: dict[str, Collection[str]] = {
            "relation": RELATIONS,
            "star_formation": STAR_FORMATION,
            "scatter_keeps": get_args(Keeps),
            "fog": get_args(Fog),
            "unit": LINE_UNITS,
        }
        for key, known in choices.items():
            if isinstance(name := getattr(self, key), str) and name not in known:
                raise InputError(f"unknown {key} '{name}'; {suggest(name, known)}")
        if not isinstance(self.star_formation, str | GalaxyRates | RateTable | None):
            raise InputError(f"star_formation is one of {', '.join(STAR_FORMATION)}")
        own = [*self._first.constants, *(accretion.DOMAINS if self.rates == "maniyar21" else ())]
        for key in self.constants:
            if key not in own:
                hint = suggest(key, [*own, *(entry.name for entry in fields(self))])
                raise InputError(f"unknown key '{key}' for the relation {self.title}; {hint}")

    @property
    def title(self) -> str:
        """The relation's name, for messages."""
        return self.relation if isinstance(self.relation, str) else "of your own"

    def _refuse_idle_keys(self) -> None:
        idle = {} if self.has_haloes else dict.fromkeys(_OF_HALOES, "has no haloes")
        if self.rates is None:
            idle |= dict.fromkeys(_OF_RATES, "is not one of star formation")
        elif self.sfr_scatter and (self.rates == "sides" or isinstance(self.rates, GalaxyRates)):
            idle["sfr_scatter"] = "has the star formation 'sides', whose rates have their own scatter"
        if self.relation != "amplitudes":
            idle |= dict.fromkeys(("unit", "h"), "gives luminosities in Lsun")
        elif self.log10_norm or self.sigma_fog_Mpc:
            idle["log10_norm" if self.log10_norm else "sigma_fog_Mpc"] = "has only A_clust and P_shot"
        elif self.norm is not None:
            idle["norm"] = "has only A_clust and P_shot"
        for key, reason in idle.items():
            if getattr(self, key) not in (None, {}, False):
                raise InputError(f"{key} has no meaning here: the relation {self.title} {reason}")

    def _check_numbers(self) -> None:
        for key, setting, (low, high) in self.settings:
            if isinstance(setting, str):
                continue
            if isinstance(setting, bool) or not isinstance(setting, Real) or not math.isfinite(setting):
                raise InputError(f"{key} must be a number or a parameter's name, not {setting!r}")
            if not low <= setting <= high:
                raise InputError(f"{key} = {setting:g} is outside the accepted range, {low:g} to {high:g}")
        for key, (low, high) in {"nu_GHz": (1e-3, 1e8), "h": (0.3, 1.2), "alpha_CO": (0.01, 100)}.items():
            if (number := getattr(self, key)) is not None and not (
                isinstance(number, Real) and low <= float(number) <= high
            ):
                raise InputError(f"{key} must be a number from {low:g} to {high:g}, not {number!r}")
        if self.z_range and not 0 <= self.z_range[0] < self.z_range[1] <= Z_MAX:
            raise InputError(f"z_range must run from low to high, within 0 to {Z_MAX:g}")
