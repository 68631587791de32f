"""Galaxies' shares of a line's light, in a survey that has no data to say which of them matter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from faintline.analysis import Analysis
from faintline.analysis.shares import share_priors
from faintline.core.arrays import Array
from faintline.forecast.analyses import Whitener
from faintline.inference.priors import Uniform
from faintline.likelihoods import Likelihood
from faintline.theory.emission import Emission


@dataclass(frozen=True, eq=False)
class _Expected:
    """A `blank` likelihood, as if its data were the model's `value` and had the covariance of `whiten`."""

    blank: Likelihood[Any]
    value: Array
    whiten: Whitener

    def pulls(self, model: Array) -> Array:
        return self.whiten(self.value - model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.blank, name)


def absent_shares(analysis: Analysis) -> list[str]:
    """The shares that the likelihoods of `analysis` can hold, and that its parameters leave out."""
    emission = Emission(analysis.sky, analysis._space.probes, analysis.fixed)
    trials = filter(None, (each.share_trials(emission) for each in analysis.likelihoods.values()))
    names = dict.fromkeys(name for each in trials for name in each.shares)
    return [name for name in names if name not in (*analysis.names, *analysis.fixed)]


def shares_that_matter(
    blank: Analysis, point: Mapping[str, float], whiteners: Mapping[str, Whitener]
) -> dict[str, Uniform]:
    """The priors that a fit would add, if the likelihoods with `whiteners` had the model at `point`."""
    models = blank.models(np.array([list(point.values())]))
    terms = []
    for term in blank._terms:
        if term.name in whiteners:
            expected = _Expected(term.likelihood, models[term.name], whiteners[term.name])
            term = replace(term, likelihood=cast(Likelihood[Any], expected))
        terms.append(term)
    return share_priors(
        terms, blank.prior, Emission(blank.sky, blank._space.probes, blank.fixed), blank._space
    )
