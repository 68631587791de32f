"""Refusing a measurement that two likelihoods hold, since their product would count it twice."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.likelihoods.base import Likelihood
from faintline.records.measurements import Bandpowers, Measurement
from faintline.theory.sky import Sky


def refuse_repeats(sky: Sky, likelihoods: Mapping[str, Likelihood[Any]]) -> None:
    """Rows repeat if they measure one thing and agree, in any unit, better than independent ones could."""
    measured = {name: each for name, each in likelihoods.items() if not _is_blank(each.data)}
    for (first, one), (second, other) in combinations(measured.items(), 2):
        if type(one.data) is type(other.data) and (labels := _repeated(sky, one, other)):
            raise InputError(
                f"likelihoods.{first} and likelihoods.{second} hold the same measurement in {len(labels)} of "
                f"their rows, such as {labels[0]}, which would count twice; keep each row in one of them"
            )


def _is_blank(data: Measurement) -> bool:
    """Placeholders, which only give a forecast or a mock its rows."""
    return bool(np.ptp(data.value) == 0 and (data.value.size > 1 or data.value[0] in (0, 1)))


def _repeated(sky: Sky, one: Likelihood[Any], other: Likelihood[Any]) -> list[str]:
    labels, here, there = np.intersect1d(one.data.labels, other.data.labels, return_indices=True)
    (a, error_a), (b, error_b) = _in_model_units(sky, one)[:, here], _in_model_units(sky, other)[:, there]
    # The allowance is for a copy that was rounded when it was saved.
    same_value = (np.abs(a - b) <= np.maximum(1e-3 * np.minimum(error_a, error_b), 1e-5 * np.abs(a))) & (
        a != 0
    )
    same_row = same_value & np.isclose(error_a, error_b, rtol=0.01, atol=0)
    # Mocks without noise all have the model's values, so only their errors tell them apart.
    telling = same_row if one.data.synthetic and other.data.synthetic else same_value
    # Among many independent rows, a few agree by chance.
    if same_row.sum() > labels.size / 2 or telling.sum() >= 3 + labels.size // 50:
        return labels[telling].tolist()
    return []


def _in_model_units(sky: Sky, likelihood: Likelihood[Any]) -> Array:
    """The values and their errors, shaped (2, row). Bands of D_ell become those of a constant C_ell."""
    data = likelihood.data
    unit = likelihood.conversion(sky)
    if isinstance(data, Bandpowers):
        unit = unit * abs(data.windows.weights).sum(axis=1)
    return np.array([data.value, np.sqrt(np.abs(data.variance))]) / unit
