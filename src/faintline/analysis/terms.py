"""One likelihood of a posterior, with its predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError, located
from faintline.likelihoods.base import Likelihood
from faintline.theory.engine.resolution import Predictor, checked_components, describe_point


@dataclass(frozen=True)
class Term:
    """`conversion` takes the predictor's rows to the data's unit."""

    name: str
    likelihood: Likelihood[Any]
    predictor: Predictor
    conversion: Array

    def model(self, values: Values) -> Array:
        return self.likelihood.express(self.predictor(values) * self.conversion)

    def chi2(self, values: Values) -> Array:
        chi2 = self.likelihood.chi2(self.model(values))
        if np.isnan(chi2).any():
            with located(f"likelihoods.{self.name}"):
                checked_components(self.predictor, values)
                raise InputError(
                    f"the model is NaN at {describe_point(values, int(np.isnan(chi2).argmax()))}"
                )
        return chi2
