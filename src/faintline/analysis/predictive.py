"""Posterior predictive checks: how often data drawn from the fitted model fit it worse than the real data.

The statistic is chi-squared at each posterior sample (Gelman, Meng & Stern 1996). Its distribution over
replicated data is known, so only the posterior is sampled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from faintline.analysis.result import Result
from faintline.core.arrays import Array, Indices
from faintline.likelihoods.base import Likelihood
from faintline.theory.sky import Sky

_SAMPLES, _BATCHES = 2048, 8


@dataclass(frozen=True)
class Check:
    """Some rows of a `likelihood`: one field or pair, or all of them if `part` is empty.

    `chi2` is their mean over the posterior, and `p` the chance that replicated data fit worse.
    """

    likelihood: str
    part: str
    rows: int
    chi2: float
    p: float


def predictive_checks(result: Result, rng: np.random.Generator) -> tuple[float | None, list[Check]]:
    """The p-value of all the rows of data together, and the checks of their parts."""
    analysis = result.analysis
    points = rng.choice(result.chain.positions.reshape(-1, len(analysis.names)), _SAMPLES)
    batches = [analysis.models(batch) for batch in np.split(points, _BATCHES)]
    checks = []
    total = np.zeros(_SAMPLES)
    size = 0
    for name, likelihood in analysis.likelihoods.items():
        models = np.hstack([batch[name] for batch in batches])
        for part, rows, chi2 in _parts(likelihood, analysis.sky, models):
            standard = likelihood.standard_chi2(rows, models, chi2)
            exceeded = _exceeded(likelihood, rows.size, standard)
            checks.append(Check(name, part, rows.size, float(chi2.mean()), float(exceeded.mean())))
            if not part:
                is_gaussian = likelihood.n_simulations is None
                total += standard if is_gaussian else special.chdtri(rows.size, np.maximum(exceeded, 1e-300))
                size += rows.size
    return float(special.chdtrc(size, total).mean()) if size else None, checks


def _parts(likelihood: Likelihood[Any], sky: Sky, models: Array) -> Iterator[tuple[str, Indices, Array]]:
    """The whole, then each field or pair against its own block of the covariance."""
    yield "", np.arange(len(models)), likelihood.chi2(models)
    panels = np.array(likelihood.layout(sky).panels)
    names = list(dict.fromkeys(panels.tolist()))
    if len(names) < 2:
        return
    for name in names:
        rows = np.flatnonzero(panels == name)
        pulls = likelihood.pulls_of(rows, models)
        yield name, rows, np.einsum("rp,rp->p", pulls, pulls)


def _exceeded(likelihood: Likelihood[Any], rows: int, chi2: Array) -> Array:
    """The chance of a larger chi-squared on this many of the likelihood's rows."""
    if (count := likelihood.n_simulations) is None:
        return special.chdtrc(rows, chi2)
    dof = count - likelihood.data.value.size  # of the Student-t noise, which any subset of the rows shares
    return special.fdtrc(rows, dof, chi2 * dof / (rows * (count - 1)))
