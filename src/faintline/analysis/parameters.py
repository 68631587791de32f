"""Checking a user's parameters against those that the sky and the likelihoods read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from faintline.core.errors import InputError, located, suggest
from faintline.core.functions import UserFunction
from faintline.inference.priors import Gaussian, Prior, Uniform
from faintline.likelihoods.base import Likelihood
from faintline.physics.cosmology import ACCEPTED
from faintline.theory.fields import Intensity
from faintline.theory.observables.means import line_quantities
from faintline.theory.parameters import (
    ModelParameter,
    check_together,
    continuum_parameters,
    function_defaults,
    plain_label,
)
from faintline.theory.sky import Sky

MAX_FREE = 200


def split_parameters(
    sky: Sky,
    likelihoods: Mapping[str, Likelihood[Any]],
    given: Mapping[str, float | Prior],
    functions: Sequence[UserFunction],
) -> tuple[dict[str, float], dict[str, Prior]]:
    """The fixed values, with the model's defaults, and the priors of the free parameters.

    `functions` are the user's own likelihoods.
    """
    named = sky.named_parameters()
    own: dict[str, float | Prior] = {}
    for name, likelihood in likelihoods.items():
        priors = likelihood.own_priors()
        if shared := min(own.keys() & priors.keys(), default=None):
            raise InputError(f"likelihoods.{name}: its parameter {shared} already belongs to {named[shared]}")
        own |= priors
        named |= dict.fromkeys([*likelihood.named_parameters(), *priors], f"likelihoods.{name}")
    given = {**given, **{name: prior for name, prior in own.items() if name not in given}}
    functions = [*sky.functions.values(), *functions]
    fixed = sky.defaults | function_defaults(functions)
    derived = {quantity.name for line in sky.transitions for quantity in line_quantities(line, sky.z_pivot)}
    read = {name: function.place for function in functions for name in function.parameters}
    optional = (read.keys() & fixed.keys()) - named.keys()
    named |= {name: place for name, place in read.items() if name not in derived or place in sky.functions}
    for name, place in named.items():
        if name not in given and name not in optional:
            hint = suggest(name, given) if given else "give it a number or a prior among the parameters"
            raise InputError(f"{place}: the parameter '{name}' is not defined; {hint}")
        if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) or name in (*derived, "chi2", "weight"):
            raise InputError(
                f"{place}: '{name}' cannot name a parameter; use letters, digits and underscores, "
                "and leave chi2, weight and the lines' intensities to the results"
            )
    free: dict[str, Prior] = {}
    for name, setting in given.items():
        with located(f"parameters.{name}"):
            if name in ACCEPTED and name not in sky.parameters and name not in named:
                raise InputError("only a forecast can vary the cosmology; fix this one in [cosmology]")
            if name not in sky.parameters and name not in named:
                known = [other for other in (*sky.parameters, *named) if other not in given]
                # `predict` gives every parameter, so a misspelt one stands beside the right one.
                known += [other for other in given if other != name and _folded(other) == _folded(name)]
                raise InputError(f"nothing uses this parameter; {sky.instead_of(name, known)}")
            parameter = sky.parameters.get(name, ModelParameter(None, name))
            low, high = parameter.domain
            if isinstance(setting, Gaussian):
                # Its tails would otherwise reach values, such as T_d < 0, that mean nothing.
                free[name] = replace(setting, min=max(setting.min, low), max=min(setting.max, high))
            elif isinstance(setting, Uniform):
                free[name] = setting
            else:
                parameter.check(setting)
                fixed[name] = float(setting)
    with located("parameters"):
        check_together(given)
    if len(free) > MAX_FREE:
        raise InputError(f"parameters: {len(free)} are free, and the limit is {MAX_FREE}")
    return {name: value for name, value in fixed.items() if name not in free}, free


def _folded(name: str) -> str:
    return name.lower().replace("_", "")


def shared_with_dust(sky: Sky) -> list[str]:
    """A warning for each parameter of a line model that the dust reads too, perhaps by a slip of naming."""
    if not any(isinstance(entry, Intensity) for entry in sky.fields.values()):
        return []
    return [
        f"{place}: '{name}' is a parameter of the continuum too, and moves both; rename it to keep them apart"
        for name, place in sky.line_parameters(sky.lines).items()
        if name in continuum_parameters(sky.dust) and name != "A_CII"
    ]


def default_label(sky: Sky, name: str) -> str:
    """A parameter's LaTeX label: the model's own, or one made from its name."""
    return sky.parameters[name].label if name in sky.parameters else plain_label(name)
