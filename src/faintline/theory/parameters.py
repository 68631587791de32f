"""The model's own parameters: defaults, plot labels and where each has a meaning."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from faintline.core.errors import InputError
from faintline.core.functions import UserFunction
from faintline.physics import accretion
from faintline.physics.line_models import LineModel

MASS_PARAMETERS = ("log10_M_eff", "sigma_M", "log10_M_min")
GAS_CORRELATIONS = (-1.0, 1.0)


@dataclass(frozen=True)
class ModelParameter:
    """`default` is None for a parameter that is absent unless given. `label` is LaTeX, without dollars."""

    default: float | None
    label: str
    domain: tuple[float, float] = (-math.inf, math.inf)

    def check(self, value: float) -> None:
        """Refuse a `value` that has no meaning."""
        low, high = self.domain
        if not (low <= value <= high and math.isfinite(value)):
            raise InputError(f"the model is NaN at {value:g}; it has a meaning from {low:g} to {high:g}")


_CONTINUUM = {
    "log10_L0": ModelParameter(math.log10(6.4e-8), r"\log_{10} L_0"),
    "T_d": ModelParameter(24.4, r"T_\mathrm{d}\,[\mathrm{K}]", (0, math.inf)),
    "alpha_T": ModelParameter(0.36, r"\alpha_T"),
    "beta": ModelParameter(1.75, r"\beta", (-2, math.inf)),
    "gamma": ModelParameter(1.7, r"\gamma", (0, math.inf)),
    "delta": ModelParameter(3.6, r"\delta"),
    "z_turn": ModelParameter(None, r"z_\mathrm{turn}", (-1, math.inf)),
    "delta_turn": ModelParameter(None, r"\delta_\mathrm{turn}"),
    "log10_M_eff": ModelParameter(12.6, r"\log_{10} M_\mathrm{eff}"),
    "sigma_M": ModelParameter(0.707, r"\sigma_M", (0, math.inf)),
    "log10_M_min": ModelParameter(10.0, r"\log_{10} M_\mathrm{min}", (6, 15)),
    "A_CII": ModelParameter(None, r"A_\mathrm{CII}"),
    "A_tSZ": ModelParameter(0.0, r"A_\mathrm{tSZ}"),
    "rho_gy": ModelParameter(None, r"\rho_{gy}", GAS_CORRELATIONS),
}
_OF_ANY_DUST = ("log10_M_min", "A_CII", "A_tSZ")
_TEMPLATES = {
    "U_0": ModelParameter(5.0, "U_0", (0, math.inf)),
    "U_evolution": ModelParameter(0.25, r"\alpha_U"),
}
_ACCRETION_LABELS = {
    "log10_M_eta": r"\log_{10} M_\eta",
    "eta_max": r"\eta_\mathrm{max}",
    "sigma_eta": r"\sigma_\eta",
    "narrowing": r"z_\mathrm{c}\tau/\sigma_\eta",
    "z_c": r"z_\mathrm{c}",
    "f_sub": r"f_\mathrm{sub}",
}
_SCATTER = {"sigma_L": ModelParameter(0.3, r"\sigma_L", (0, math.inf))}


def continuum_parameters(dust: str) -> dict[str, ModelParameter]:
    """Those of hot gas and of this model of `dust`, but for its star formation, which lines can share."""
    return _CONTINUUM if dust == "shang12" else {name: _CONTINUUM[name] for name in _OF_ANY_DUST} | _TEMPLATES


def where_it_belongs(name: str) -> str | None:
    """What a sky needs in order to have the parameter `name`, if it is one that only some skies have."""
    if name == "tau":
        return 'the dust "maniyar21" takes narrowing = z_c tau / sigma_eta, which is at most 1'
    if name in _SCATTER:
        return "it needs a field with a flux_cut_mJy"
    if name in _TEMPLATES or name in _ACCRETION_LABELS:
        return 'it belongs to dust = "maniyar21"'
    return 'it belongs to dust = "shang12"' if name in _CONTINUUM and name not in _OF_ANY_DUST else None


def model_parameters(
    lines: Iterable[str],
    functions: Iterable[UserFunction],
    models: Mapping[str, LineModel],
    dust: str,
    *,
    has_cuts: bool,
) -> dict[str, ModelParameter]:
    """Every parameter of a model that knows these lines. A line can have its own weight on halo mass.

    The lines that have `models` have only the parameters that those name.
    """
    known = continuum_parameters(dust) | (_SCATTER if has_cuts else {})
    if "CII" in models:
        del known["A_CII"]
    if "maniyar21" in (dust, *(model.rates for model in models.values())):
        for name, label in _ACCRETION_LABELS.items():
            known[name] = ModelParameter(accretion.DEFAULTS[name], label, accretion.DOMAINS[name])
    for line in (line for line in lines if line not in models):
        known[f"r_{line}"] = ModelParameter(None, rf"r_\mathrm{{{line}}}")
        for name in filter(known.__contains__, MASS_PARAMETERS):
            shared = _CONTINUUM[name]
            known[f"{name}_{line}"] = ModelParameter(
                None, rf"{shared.label}^\mathrm{{{line}}}", shared.domain
            )
    for model in models.values():
        for _, setting, domain in model.settings:
            if isinstance(setting, str):
                known.setdefault(setting, ModelParameter(None, plain_label(setting), domain))
    for name, default in function_defaults(functions).items():
        known[name] = replace(known.get(name, ModelParameter(None, plain_label(name))), default=default)
    return known


def share_parameter(line: str, sample: str) -> str:
    """The parameter that is the share of a line's light that a sample's own galaxies give."""
    return f"share_{line}_" + re.sub(r"\W", "_", sample, flags=re.ASCII)


def share_parameters(lines: Collection[str], samples: Iterable[str]) -> dict[str, ModelParameter]:
    """Those of all `lines`, for these `samples`."""
    names = [share_parameter(line, sample) for sample in samples for line in lines]
    return {name: ModelParameter(None, plain_label(name), (0, 1)) for name in names}


def check_together(given: Collection[str]) -> None:
    """Refuse parameters that exclude each other, or one that needs another."""
    if "A_CII" in given and "r_CII" in given:
        raise InputError("A_CII and r_CII both set the [CII] amplitude; give one")
    if ("z_turn" in given) != ("delta_turn" in given):
        raise InputError("z_turn and delta_turn go together; give both or neither")


def function_defaults(functions: Iterable[UserFunction]) -> dict[str, float]:
    """The defaults that users' functions give their parameters. One name is one parameter in all of them."""
    defaults: dict[str, float] = {}
    for function in functions:
        for name, default in function.defaults.items():
            if default is not None and defaults.setdefault(name, default) != default:
                raise InputError(
                    f"{function.place}: {name} is {default:g} by default here, "
                    f"but {defaults[name]:g} in another function"
                )
    return defaults


def plain_label(name: str) -> str:
    """A name in LaTeX, with what follows an underscore lowered."""
    head, _, tail = name.partition("_")
    if head == "log10" and tail:
        return rf"\log_{{10}} {plain_label(tail)}"
    if head in ("alpha", "beta", "gamma", "sigma", "phi"):
        symbol = rf"\{head}"
    else:
        symbol = head if len(head) == 1 else rf"\mathrm{{{head}}}"
    return rf"{symbol}_\mathrm{{{tail.replace('_', ',')}}}" if tail else symbol
