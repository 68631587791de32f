"""A run that an earlier release made with a model that this one no longer has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

from faintline.analysis.summarised import Summarised
from faintline.core.errors import InputError
from faintline.likelihoods import BandpowerLikelihood, Likelihood, LinearLikelihood

if TYPE_CHECKING:
    from getdist import MCSamples

    from faintline.plots.drawing import MarkedChain

NO_SHOT_NOISE = "its angular spectra leave out the shot noise of lines"


def before_line_shot_noise(likelihoods: Mapping[str, Likelihood[Any]]) -> dict[str, Likelihood[Any]]:
    """The same likelihoods, with the model that they had by default up to release 0.3."""
    return {
        name: replace(each, line_shot_noise=False)
        if isinstance(each, BandpowerLikelihood | LinearLikelihood) and each.line_shot_noise is None
        else each
        for name, each in likelihoods.items()
    }


@dataclass(frozen=True, eq=False, repr=False)
class OutdatedResult(Summarised):
    """What a run's files hold: its `summary`, and its chain as `stored`.

    It has no analysis, so it has no evidence and no predictive checks. The first of the summary's `warnings`
    says why.
    """

    summary: dict[str, Any]
    stored: "MarkedChain"

    @property
    def samples(self) -> "MCSamples":
        """The free and derived parameters, and the data's `chi2`."""
        return self.stored.samples

    @property
    def converged(self) -> bool:
        """Whether the run had converged."""
        return bool(self.summary["converged"])

    @property
    def best(self) -> dict[str, float]:
        """The free parameters at the posterior's maximum."""
        entries = self.summary["parameters"].items()
        return {name: entry["best"] for name, entry in entries if not entry["derived"]}

    def band(self, name: str, *where: object, **options: object) -> NoReturn:
        """Refuse the curve `name`, `where`ver and with any `options`, since there is no model to give it."""
        raise InputError(f"{name}: there is no curve, since {self.summary['warnings'][0]}")

    def marked(self) -> "MarkedChain":
        """The samples, with all that their figures must say of them."""
        return self.stored
