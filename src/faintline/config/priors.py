"""The table of a prior."""

from faintline.config.schema import Section
from faintline.core.errors import InputError
from faintline.inference.priors import Gaussian, Uniform


class PriorSection(Section):
    """A uniform or a Gaussian prior.

    min, max: the bounds of a uniform prior, or the cuts of a Gaussian one.
    mean, sigma: the mean and the standard deviation of a Gaussian prior. It is also cut where the model has
        no meaning, such as `T_d` < 0.
    log: true makes a uniform prior uniform in the logarithm. Results are still those of the parameter itself,
        and a forecast uses only the bounds.
    start: where mocks, forecasts and `predict` put the parameter, and where one search for the best fit sets
        out. By default it is the prior's median.
    label: the parameter's name in figures, in LaTeX without dollars.
    """

    min: float | None = None
    max: float | None = None
    mean: float | None = None
    sigma: float | None = None
    log: bool | None = None
    start: float | None = None
    label: str | None = None

    def build(self) -> Uniform | Gaussian:
        given = self.model_dump(exclude_none=True)
        if {"mean", "sigma"} <= given.keys():
            if given.pop("log", False):
                raise InputError("log is for a uniform prior, with min and max alone")
            return Gaussian(**given)
        if {"min", "max"} <= given.keys() and not {"mean", "sigma"} & given.keys():
            return Uniform(**given)
        raise InputError(
            "give min and max for a uniform prior, mean and sigma for a Gaussian, or just a number"
        )
