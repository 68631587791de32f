"""Synthetic data for a survey that has none yet."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from faintline.core.errors import located
from faintline.forecast.planned import NAME
from faintline.forecast.survey import Survey
from faintline.inference.priors import Prior
from faintline.likelihoods import Likelihood
from faintline.records.tracers import Tracer
from faintline.theory import Galaxies, Intensity


def mock_survey(
    survey: Survey,
    parameters: Mapping[str, float | Prior],
    rng: np.random.Generator | None,
    at: Mapping[str, float] | None = None,
    *,
    likelihoods: Mapping[str, Likelihood[Any]] | None = None,
) -> tuple[dict[str, Likelihood[Any]], dict[str, float]]:
    """The likelihood of a `survey` and any other `likelihoods`, with synthetic data; and the truth.

    The truth is `at`, with the other free `parameters` at their start. The data have the covariance that the
    survey would have on that sky. They are noisy, unless `rng` is None.
    """
    at = at or {}
    survey.refuse_too_dense()
    blank = survey.blank_analysis(parameters, likelihoods)
    with located("at"):
        blank = survey.with_shares(blank, at)
        drawn = blank.mock(rng, **at)
    own = survey.likelihood(blank, at)
    value = own.draw(own.data.value, rng) if rng else own.data.value
    tracers = {}
    for name, entry in survey.sky.fields.items():
        if isinstance(entry, Intensity):
            tracers[name] = Tracer.of_band(entry.band)
        elif isinstance(entry, Galaxies):
            tracers[name] = Tracer.of_galaxies(entry.nz.z, entry.nz.nz, entry.density_per_deg2, entry.sample)
    drawn[NAME] = replace(own, data=replace(own.data, value=value, tracers=tracers))
    return drawn, blank.prior.start_values | dict(at)
