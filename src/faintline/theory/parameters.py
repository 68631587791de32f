"""The model's own parameters: defaults, plot labels and where each has a meaning."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

MASS_PARAMETERS = ("log10_M_eff", "sigma_M", "log10_M_min")


@dataclass(frozen=True)
class ModelParameter:
    """`default` is None for a parameter that is absent unless given. `label` is LaTeX, without dollars."""

    default: float | None
    label: str
    domain: tuple[float, float] = (-math.inf, math.inf)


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
}


def model_parameters(lines: Iterable[str]) -> dict[str, ModelParameter]:
    """Every parameter of a model that knows these lines. A line can have its own weight on halo mass."""
    known = dict(_CONTINUUM)
    for line in lines:
        known[f"r_{line}"] = ModelParameter(None, rf"r_\mathrm{{{line}}}")
        for name in MASS_PARAMETERS:
            shared = _CONTINUUM[name]
            known[f"{name}_{line}"] = ModelParameter(
                None, rf"{shared.label}^\mathrm{{{line}}}", shared.domain
            )
    return known
