"""The table of a prior."""

from faintline.config.schema import Section
from faintline.core.errors import InputError
from faintline.inference.priors import Gaussian, Uniform


class PriorSection(Section):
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
