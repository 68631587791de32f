"""Any analysis as a Cobaya likelihood. This module alone imports Cobaya, which is the `cobaya` extra."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError

from faintline.analysis import Analysis
from faintline.config.fit import load
from faintline.core.errors import InputError
from faintline.inference.optimise import find_modes
from faintline.inference.priors import Prior, Uniform
from faintline.inference.target import Target

__all__ = ["Faintline", "likelihood_of"]


class Faintline(Likelihood):  # type: ignore[misc]
    """The likelihood of the fit in `config`. It brings the config's priors and derives its intensities."""

    config: str | None = None

    @classmethod
    def build(cls, options: Mapping[str, Any]) -> Analysis:
        """The analysis of the `config` among Cobaya's `options`."""
        if not options.get("config"):
            raise InputError("give the path of a faintline config as `config`")
        return load(options["config"])

    @classmethod
    def get_modified_defaults(cls, defaults: dict[str, Any], input_options: Any = None) -> dict[str, Any]:
        """Cobaya's `defaults`, with the parameters and marks of the config in `input_options`."""
        analysis = cls.build(input_options or {})
        # Cobaya records these beside its chain, where `faintline plot` finds them.
        marks: dict[str, Any] = {"synthetic": analysis.synthetic}
        if analysis.warnings:
            marks["model_warnings"] = list(analysis.warnings)
        return defaults | {"params": _parameters(analysis)} | marks

    def initialize(self) -> None:
        """Build the analysis."""
        self._analysis = self.build({"config": self.config})
        if self._analysis.synthetic:
            self.log.warning("SYNTHETIC DATA: these results describe a model, not the sky.")

    def logp(self, _derived: dict[str, float] | None = None, **values: float) -> float:
        """ln L at the free parameters' `values`. The derived quantities are put in `_derived`."""
        analysis = self._analysis
        for name, prior in analysis.priors.items():
            # Cobaya would take any other error for a likelihood of zero, and cut the prior in silence.
            if not prior.min <= values[name] <= prior.max:
                raise LoggedError(
                    self.log,
                    f"{name} = {values[name]:g} is outside {prior.min:g} to {prior.max:g}, "
                    "where the model's accuracy holds; widen its prior in faintline too",
                )
        point = [values[name] for name in analysis.names]
        try:
            if _derived is not None:
                _derived.update({name: float(x) for name, x in analysis.derived(point).items()})
            return float(analysis.log_likelihood(point))
        except InputError as error:
            raise LoggedError(self.log, "%s", error) from None


def likelihood_of(analysis: Analysis) -> type[Faintline]:
    """The likelihood class of an `analysis` that was built in Python."""
    return type("Faintline", (Faintline,), {"build": classmethod(lambda *_: analysis)})


def _parameters(analysis: Analysis) -> dict[str, dict[str, Any]]:
    """Cobaya's `params` block. Chains start about the best fit, with steps of the right size."""
    described: dict[str, dict[str, Any]] = {name: {"latex": label} for name, label in analysis.labels.items()}
    if analysis.names:
        joint = analysis.prior
        peak = find_modes(Target(joint, analysis.log_likelihood), np.random.default_rng(0))[0]
        conditional = np.diag(np.linalg.inv(peak.covariance)) ** -0.5
        low, centre, high = joint.from_normal(peak.centre + np.outer([-1, 0, 1], conditional))
        for name, start, step in zip(
            analysis.names, centre.tolist(), ((high - low) / 2).tolist(), strict=True
        ):
            described[name] |= {
                "prior": _distribution(analysis.priors[name]),
                "ref": {"dist": "norm", "loc": start, "scale": step},
                "proposal": step,
            }
    return {
        name: entry | ({} if name in analysis.names else {"derived": True})
        for name, entry in described.items()
    }


def _distribution(prior: Prior) -> dict[str, Any]:
    if isinstance(prior, Uniform):
        low, high = float(prior.min), float(prior.max)
        return {"dist": "loguniform", "a": low, "b": high} if prior.log else {"min": low, "max": high}
    normal = {"dist": "norm", "loc": float(prior.mean), "scale": float(prior.sigma)}
    if math.isinf(prior.min) and math.isinf(prior.max):
        return normal
    a, b = ((end - prior.mean) / prior.sigma for end in (prior.min, prior.max))
    return normal | {"dist": "truncnorm", "a": a, "b": b}
