"""Synthetic data for a survey that has none yet."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from faintline.core.errors import located
from faintline.forecast.planned import PlannedSurvey
from faintline.inference.priors import Prior
from faintline.likelihoods import Likelihood


def mock_survey(
    survey: PlannedSurvey,
    parameters: Mapping[str, float | Prior],
    rng: np.random.Generator | None,
    at: Mapping[str, float] | None = None,
    *,
    likelihoods: Mapping[str, Likelihood[Any]] | None = None,
) -> tuple[dict[str, Likelihood[Any]], dict[str, float]]:
    """The likelihoods of a `survey` and any other `likelihoods`, with synthetic data; and the truth.

    The truth is `at`, with the other free `parameters` at their start. The data have the covariance that the
    survey would have on that sky. They are noisy, unless `rng` is None.
    """
    at = at or {}
    survey.require_data()
    blank = survey.blank_analysis(parameters, likelihoods)
    with located("at"):
        blank = survey.with_shares(blank, at)
        others = blank.mock(rng, **at)
    drawn = survey.expected(blank, at)
    if rng:
        for name, own in drawn.items():
            drawn[name] = replace(own, data=replace(own.data, value=own.draw(own.data.value, rng)))
    return drawn | {name: others[name] for name in likelihoods or {}}, blank.prior.start_values | dict(at)
