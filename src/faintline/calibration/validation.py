"""Testing a prior on fields that it never saw: how often do the intervals hold the truth?"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from faintline.calibration.fitting import Ensemble, Record
from faintline.core.arrays import Array
from faintline.likelihoods.masked import MaskedLineLikelihood
from faintline.physics.cosmology import Cosmology
from faintline.pipeline.cubes import field_name
from faintline.records.measurements import Bandpowers, Windows
from faintline.records.residuals import ResidualPrior
from faintline.spectra import ELL_PER_K

LEVELS = (0.68, 0.95)
_DRAWS = 20_000


def bandpowers_of(fields: Ensemble, record: Record, settings: Mapping[str, Any]) -> Bandpowers:
    """A field's measurement, as `faintline measure` would give it."""
    plan, own = (
        fields.plan,
        {key.partition(".")[2]: x for key, x in record.items() if key.startswith(f"{fields.variant}.")},
    )
    k = plan.grid.centres[plan.grid.reported]
    names = np.repeat(
        [[field_name(plan.geometry.frequencies[c]) for c in pair] for pair in plan.spectra], k.size, axis=0
    )
    return Bandpowers(
        field1=names[:, 0],
        field2=names[:, 1],
        ell=np.tile(ELL_PER_K * k, len(plan.spectra)),
        value=own["recovered"].ravel(),
        covariance=block_diag(*own["covariance"]),
        windows=Windows(own["ell"], csr_array(np.concatenate(own["windows"]))),
        synthetic=True,
        metadata={"settings": json.dumps(settings)},
    )


def weighted_posterior(
    likelihood: MaskedLineLikelihood, cosmology: Cosmology, rng: np.random.Generator
) -> tuple[dict[str, Array], Array]:
    """Draws of the derived powers, and their weights, in a hundredth of the sampler's time.

    The scores come from their prior. The model is linear in the other parameters, whose prior is flat, so
    these are drawn exactly. It suits a channel or two: with more, few draws would carry weight.
    """
    model, names = likelihood.model(cosmology, {}), list(likelihood.own_priors())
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
    return dict(zip(model.labels, model.derived(values), strict=True)), weights / weights.sum()


@dataclass(frozen=True)
class Trial:
    """One quantity in many fields: its truth, the posterior's 16, 50 and 84% points, the truth's rank."""

    truth: Array
    quantiles: Array
    rank: Array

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


def try_prior(
    prior: ResidualPrior,
    unseen: Ensemble,
    settings: Mapping[str, Any],
    *,
    residuals: bool = True,
    crosses: bool = True,
) -> dict[str, list[Trial]]:
    """Fit each channel of each field, with its own cross-spectra. Returns a trial for each channel."""
    true = unseen["true"] @ unseen.weights
    truths = {"P_CII": true, "P_CII_mean": true / unseen.over_cosmic_mean(true)}
    found = np.empty((len(truths), *true.shape, 4))
    for number, record in enumerate(unseen.records):
        data, rng = bandpowers_of(unseen, record, settings), np.random.default_rng(number)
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
