"""Cosmological parameters in a forecast. Each value needs its own CAMB table, so their steps are fixed."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, ModelWarning, located, suggest
from faintline.forecast.fisher import Fisher
from faintline.inference.priors import Prior
from faintline.likelihoods.base import Likelihood
from faintline.physics.cosmology import ACCEPTED, Cosmology
from faintline.records.quantities import Quantity
from faintline.theory.sky import Sky

# Shares of the value, or eV for m_nu. Shorter steps show CAMB's noise, and longer ones blur the wiggles.
STEPS = {
    "h": 0.01,
    "Omega_c": 0.02,
    "Omega_b": 0.02,
    "n_s": 0.005,
    "A_s": 0.01,
    "sigma_8": 0.005,
    "m_nu": 0.03,
}
_PRECISION = 1e-3  # of the derivatives that take a new CAMB table
_LABELS = {
    "h": "h",
    "Omega_c": r"\Omega_\mathrm{c}",
    "Omega_b": r"\Omega_\mathrm{b}",
    "n_s": r"n_\mathrm{s}",
    "A_s": r"A_\mathrm{s}",
    "sigma_8": r"\sigma_8",
    "m_nu": r"m_\nu\,[\mathrm{eV}]",
}
QUANTITIES = (Quantity("Omega_m", r"\Omega_\mathrm{m}"), Quantity("sigma_8", _LABELS["sigma_8"]))


def derived_of(cosmology: Cosmology) -> list[float]:
    """The values of `QUANTITIES`."""
    return [cosmology.Omega_m, cosmology.rms_8]


def names_left_to_cosmology(sky: Sky, likelihoods: Mapping[str, Likelihood[Any]]) -> set[str]:
    """A name such as A_s is cosmological unless a field, a function or a likelihood already uses it."""
    used = [name for each in likelihoods.values() for name in (*each.named_parameters(), *each.own_priors())]
    return ACCEPTED.keys() - {*sky.parameter_names, *used}


def split(given: Mapping[str, Any] | None, names: set[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The entries under these `names`, and the rest."""
    entries = (given or {}).items()
    return {k: x for k, x in entries if k in names}, {k: x for k, x in entries if k not in names}


@dataclass(frozen=True)
class FreeCosmology:
    """The `fiducial` cosmology, and the `priors` of those of its parameters that are free."""

    fiducial: Cosmology
    priors: Mapping[str, Prior]

    @classmethod
    def of(cls, stated: Cosmology, settings: Mapping[str, float | Prior], at: Mapping[str, float]) -> Self:
        """Each parameter is at its value in `at`, or else at its setting or start, or else as `stated`."""
        values, priors = {}, {}
        if {"A_s", "sigma_8"} <= {*settings, *at}:
            raise InputError("parameters: A_s and sigma_8 both set the amplitude; give one")
        for name, setting in settings.items():
            if name not in ACCEPTED:
                raise InputError(f"unknown cosmological parameter '{name}'; {suggest(name, ACCEPTED)}")
            if not isinstance(setting, Prior):
                values[name] = setting
                continue
            own = getattr(stated, name)
            values[name] = (stated.rms_8 if own is None else own) if setting.start is None else setting.start
            priors[name] = setting
        with located("parameters"):
            fiducial = stated.changed(**values | dict(at))
        for name, prior in priors.items():
            if not prior.min <= (value := getattr(fiducial, name)) <= prior.max:
                raise InputError(f"{name} = {value:g} is outside its prior, {prior.min:g} to {prior.max:g}")
        # Draws from a wide prior would otherwise reach values, such as a negative mass, that mean nothing.
        return cls(fiducial, {name: replace(p, min=max(p.min, 0.0)) for name, p in priors.items()})

    @property
    def values(self) -> dict[str, float]:
        """The fiducial values of the free parameters."""
        return {name: float(getattr(self.fiducial, name)) for name in self.priors}

    @property
    def labels(self) -> dict[str, str]:
        """In LaTeX, of the free parameters and of `QUANTITIES`."""
        own = {name: prior.label or _LABELS[name] for name, prior in self.priors.items()}
        return {each.name: each.label for each in QUANTITIES if own} | own

    def slopes(self, model: Callable[[Cosmology], Array], centre: Array) -> Array:
        """The derivatives of `model`, whose fiducial value is `centre`, shaped (parameter, row)."""
        slopes = np.zeros((len(self.priors), centre.size))
        for row, (name, value) in enumerate(self.values.items()):
            step = STEPS[name] * (1 if name == "m_nu" else value)
            low, high = ACCEPTED[name]
            # At the end of a range, as for massless neutrinos, both steps go inward.
            a, b = (1, 2) if value - step < low else (-1, -2) if value + step > high else (-1, 1)
            first, second = (model(self.fiducial.changed(**{name: value + n * step})) for n in (a, b))
            slopes[row] = (b * b * (first - centre) - a * a * (second - centre)) / (a * b * (b - a) * step)
        return slopes

    def with_caveats(self, fisher: Fisher) -> Fisher:
        """`fisher`, with a warning if an error rests on more digits than the derivatives have."""
        alone = dict(zip(fisher.names, np.linalg.norm(fisher.root, axis=0), strict=True))
        doubtful = [
            name
            for name in self.priors
            if name not in ("A_s", "sigma_8", "n_s")
            and name not in fisher.degenerate
            and fisher.errors[name] * alone[name] * _PRECISION > 1
        ]
        if not doubtful:
            return fisher
        message = (
            f"{', '.join(doubtful)}: so nearly degenerate that numerical noise may shrink the errors; "
            "fix some parameters, or give them Gaussian priors"
        )
        warnings.warn(message, ModelWarning, stacklevel=3)
        return replace(fisher, warnings=[*fisher.warnings, message])


def set_apart(
    sky: Sky,
    likelihoods: Mapping[str, Likelihood[Any]],
    parameters: Mapping[str, float | Prior],
    at: Mapping[str, float],
) -> tuple[Sky, FreeCosmology, dict[str, float | Prior], dict[str, float]]:
    """The sky in its fiducial cosmology, what is free of that, and the rest of `parameters` and of `at`."""
    names = names_left_to_cosmology(sky, likelihoods)
    (settings, parameters), (moved, at) = split(parameters, names), split(at, names)
    free = FreeCosmology.of(sky.cosmology, settings, moved)
    return replace(sky, cosmology=free.fiducial), free, parameters, at
