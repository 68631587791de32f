"""Testing a prior on fields that it never saw: how often do the intervals hold the truth?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from faintline.calibration.ensemble import Ensemble
from faintline.calibration.plan import MAIN
from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.physics.cosmology import Cosmology
from faintline.records.residuals import ResidualPrior

if TYPE_CHECKING:
    from faintline.likelihoods.masked import MaskedLineLikelihood

BRIGHT_CO = "bright-CO"
LEVELS = (0.68, 0.95)
_DRAWS = 20_000


def weighted_posterior(
    likelihood: "MaskedLineLikelihood", cosmology: Cosmology, rng: np.random.Generator
) -> tuple[dict[str, Array], Array]:
    """Draws of the derived powers, and their weights, in a hundredth of the sampler's time.

    The scores come from their prior. The model is linear in the other parameters, whose prior is flat, so
    these are drawn exactly. It suits a channel or two: with more, few draws would carry weight.
    """
    model = likelihood.model(cosmology, {})
    names = list(likelihood.own_priors())
    linear = [name for name in names if not name.startswith("u_")]
    values = {name: np.zeros(_DRAWS) if name in linear else rng.standard_normal(_DRAWS) for name in names}
    pulls = likelihood.pulls(model(values))
    steps = dict.fromkeys(names, np.zeros(1 + len(linear))) | dict(
        zip(linear, np.eye(1 + len(linear))[1:], strict=True)
    )
    response = likelihood.pulls(model(steps))
    basis, triangle = np.linalg.qr(response[:, :1] - response[:, 1:])
    fitted = basis.T @ pulls
    chi2 = np.sum(pulls**2, axis=0) - np.sum(fitted**2, axis=0)
    values |= dict(
        zip(linear, np.linalg.solve(triangle, fitted + rng.standard_normal(fitted.shape)), strict=True)
    )
    weights = np.exp((chi2.min() - chi2) / 2)
    names = [quantity.name for quantity in model.quantities]
    return dict(zip(names, model.derived(values), strict=True)), weights / weights.sum()


@dataclass(frozen=True)
class Trial:
    """One quantity in many fields: its truth, the posterior's 16, 50 and 84% points, the truth's rank."""

    truth: Array
    quantiles: Array
    rank: Array

    __repr__ = short_repr

    def covered(self, level: Any) -> Any:
        """How many central intervals of this probability hold the truth."""
        return np.sum(np.abs(self.rank - 0.5) <= np.asarray(level)[..., None] / 2, axis=-1)

    def summary(self) -> dict[str, Any]:
        count = self.rank.size
        sigmas = [(self.covered(p) - p * count) / np.sqrt(count * p * (1 - p)) for p in LEVELS]
        return {
            "covered_68": int(self.covered(LEVELS[0])),
            "covered_95": int(self.covered(LEVELS[1])),
            "within_3_sigma": bool(np.abs(sigmas).max() <= 3),
            "median_over_truth": float(np.median(self.quantiles[:, 1] / self.truth)),
            "error_over_truth": float(np.median(np.ptp(self.quantiles, axis=1) / 2 / self.truth)),
        }


def validate_priors(
    priors: Mapping[str, ResidualPrior], unseen: Ensemble, co_factor: float
) -> dict[str, list[Trial]]:
    """Each kind of fit, by name. The first two are the main prior's, with and without its residuals."""
    own, mean = f"P_{unseen.plan.recipe.line}", f"P_{unseen.plan.recipe.line}_mean"

    def attempt(prior: str, sky: str, **options: bool) -> dict[str, list[Trial]]:
        return _try_prior(priors[prior], replace(unseen, variant=sky), prior, (own, mean), **options)

    main = attempt(MAIN, MAIN)
    trials = {
        "with the prior": main[own],
        "ignoring residuals": attempt(MAIN, MAIN, residuals=False)[own],
        "cosmic mean": main[mean],
    }
    trials |= {f"variant {name}": attempt(name, name)[own] for name in priors if name != MAIN}
    trials[f"CO times {co_factor:g}"] = attempt(MAIN, BRIGHT_CO)[own]
    if unseen.plan.recipe.crosses:
        trials["no cross-spectra"] = attempt(MAIN, MAIN, crosses=False)[own]
        trials[f"CO times {co_factor:g}, no cross-spectra"] = attempt(MAIN, BRIGHT_CO, crosses=False)[own]
    return trials


def _try_prior(
    prior: ResidualPrior,
    unseen: Ensemble,
    variant: str,
    names: tuple[str, str],
    *,
    residuals: bool = True,
    crosses: bool = True,
) -> dict[str, list[Trial]]:
    """Fit each channel of each field, with its own cross-spectra, by the `prior` of one `variant`.

    Returns a trial for each channel, under the `names` of the field's own power and of the cosmic mean.
    """
    from faintline.likelihoods.masked import MaskedLineLikelihood  # which a worker never needs

    true = unseen["true"] @ unseen.weights
    truths = dict(zip(names, (true, true / unseen.over_cosmic_mean(true)), strict=True))
    found = np.empty((len(truths), *true.shape, 4))
    # The same sky with brighter CO is stated to have the noise of the ordinary one.
    for number, data in enumerate(unseen.bandpowers(variant)):
        rng = np.random.default_rng(number)
        for index, spectrum in enumerate(prior.spectra[: true.shape[1]]):
            own = data.row_fields == spectrum.fields[0]
            rows = own.any(axis=1) if crosses and residuals else own.all(axis=1)
            likelihood = MaskedLineLikelihood(data.select(rows), prior, residuals)
            draws, weights = weighted_posterior(likelihood, unseen.plan.model.cosmology, rng)
            for place, (name, truth) in enumerate(truths.items()):
                values = draws[f"{name}_{spectrum.tag}"]
                quantiles = np.quantile(values, [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf")
                found[place, number, index] = *quantiles, weights @ (values < truth[number, index])
    return {
        name: [Trial(truth[:, c], each[:, c, :3], each[:, c, 3]) for c in range(true.shape[1])]
        for (name, truth), each in zip(truths.items(), found, strict=True)
    }
