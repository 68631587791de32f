"""Testing a prior on fields that it never saw: how often do the intervals hold the truth?"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faintline.calibration.ensemble import Ensemble
from faintline.calibration.plan import MAIN
from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.likelihoods.masked import MaskedLineLikelihood
from faintline.physics.cosmology import Cosmology
from faintline.records.empirical import EmpiricalPrior

BRIGHT_CO = "bright-CO"
LEVELS = (0.68, 0.95)
_DRAWS = 4000


def weighted_posterior(
    likelihood: MaskedLineLikelihood, cosmology: Cosmology, rng: np.random.Generator
) -> tuple[dict[str, Array], Array]:
    """Draws of the derived powers, and their weights, in a hundredth of the sampler's time.

    The scores come from their prior. The model is linear in the other parameters, whose prior is flat, so
    these are drawn exactly. Auto-spectra say next to nothing of the scores, so any number can be fitted
    at once; cross-spectra do, and with more than a few of them, few draws would carry weight.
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
        count, errors = self.rank.size, np.ptp(self.quantiles, axis=1) / 2 + np.finfo(float).tiny
        sigmas = [(self.covered(p) - p * count) / np.sqrt(count * p * (1 - p)) for p in LEVELS]
        return {
            "covered_68": int(self.covered(LEVELS[0])),
            "covered_95": int(self.covered(LEVELS[1])),
            "within_3_sigma": bool(np.abs(sigmas).max() <= 3),
            "offset_in_errors": float(np.median((self.quantiles[:, 1] - self.truth) / errors)),
            "median_over_truth": float(np.median(self.quantiles[:, 1] / self.truth)),
            "error_over_truth": float(np.median(errors / self.truth)),
        }


def validate_priors(
    priors: Mapping[str, EmpiricalPrior], unseen: Ensemble, co_factor: float
) -> dict[str, list[Trial]]:
    """Each kind of fit of the channels shown, by name. The first two are with and without the residuals."""
    plan = unseen.plan
    seen = unseen["masked"][:, plan.shown] @ unseen.weights
    whole = unseen["true"] @ unseen.weights
    # A field's cosmic mean is that of skies with its own drawn parameters.
    mean = whole / unseen.at_mean_draws(whole) * unseen.at_mean_draws(whole).mean(axis=0)
    truths = {"_seen": seen, "": whole[:, plan.shown], "_mean": mean[:, plan.shown]}
    channels = [priors[MAIN].spectra[place] for place in plan.shown]

    def attempt(prior: str, sky: str, residuals: bool = True) -> dict[str, list[Trial]]:
        found = []
        # The same sky with brighter interlopers is stated to have the noise of the ordinary one.
        for number, data in enumerate(replace(unseen, variant=sky).bandpowers(prior)):
            is_shown = np.isin(data.field1, [channel.fields[0] for channel in channels])
            rows = is_shown & ((data.field1 == data.field2) | residuals)
            likelihood = MaskedLineLikelihood(data.select(rows), priors[prior], residuals)
            own = {
                f"P_{plan.recipe.line}{kind}_{channel.tag}": truth[number, column]
                for kind, truth in truths.items()
                for column, channel in enumerate(channels)
            }
            found.append(place_truths(likelihood, plan.model.cosmology, own, np.random.default_rng(number)))
        table = np.reshape(found, (len(found), len(truths), len(channels), -1))
        return {
            kind: [
                Trial(truth[:, c], table[:, index, c, :3], table[:, index, c, 3])
                for c in range(len(channels))
            ]
            for index, (kind, truth) in enumerate(truths.items())
        }

    main = attempt(MAIN, MAIN)
    trials = {
        "with the prior": main["_seen"],
        "ignoring residuals": attempt(MAIN, MAIN, residuals=False)["_seen"],
        "whole field": main[""],
        "cosmic mean": main["_mean"],
        f"interlopers times {co_factor:g}": attempt(MAIN, BRIGHT_CO)["_seen"],
    }
    return trials | {f"variant {name}": attempt(name, name)["_seen"] for name in priors if name != MAIN}


def place_truths(
    likelihood: MaskedLineLikelihood,
    cosmology: Cosmology,
    truths: Mapping[str, float],
    rng: np.random.Generator,
) -> Array:
    """For each quantity in `truths`, the posterior's 16, 50 and 84% points, and the truth's rank."""
    draws, weights = weighted_posterior(likelihood, cosmology, rng)
    return np.array(
        [
            [
                *np.quantile(draws[name], [0.16, 0.5, 0.84], weights=weights, method="inverted_cdf"),
                weights @ (draws[name] < truth),
            ]
            for name, truth in truths.items()
        ]
    )
