"""The Fisher matrix of an analysis, from the same theory and covariances as its fit."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.analysis import Analysis
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.forecast.derivatives import jacobian
from faintline.forecast.fisher import NUMERICAL, Derived, Fisher
from faintline.inference.optimise import best_fit, find_modes
from faintline.inference.priors import Gaussian, JointPrior, Uniform
from faintline.inference.target import Target
from faintline.likelihoods.base import Likelihood
from faintline.likelihoods.whitening import whitened

Whitener = Callable[[Array], Array]
"""Takes columns shaped (row, vector) to ones whose dot products are those under the inverse covariance."""


def fiducial_point(analysis: Analysis, at: Mapping[str, float], *, fit: bool = False) -> dict[str, float]:
    """The free parameters at their start, or with `fit` at the data's best fit, but for those in `at`.

    Flat nuisances that a likelihood brings are always fitted, since no config gives them a start.
    """
    point = analysis.prior.start_values
    for name in at.keys() & point.keys():
        prior = analysis.priors[name]
        if not prior.min <= at[name] <= prior.max:
            raise InputError(f"{name} = {at[name]:g} is outside its prior, {prior.min:g} to {prior.max:g}")
        point[name] = at[name]
    unset = [name for name in analysis.nuisance_names if isinstance(analysis.priors[name], Uniform)]
    candidates = analysis.names if fit else unset
    fitted = [name for name in candidates if name not in at]
    if not fitted:
        return point

    def log_likelihood(some: Array) -> Array:
        points = np.tile(list(point.values()), (len(some), 1))
        points[:, [analysis.names.index(name) for name in fitted]] = some
        return analysis.log_likelihood(points)

    target = Target(JointPrior({name: analysis.priors[name] for name in fitted}), log_likelihood)
    rng = np.random.default_rng(0)
    with threadpool_limits(1), np.errstate(all="ignore"):
        mode = find_modes(target, rng)[0]
        nearby = target.prior.from_normal(rng.multivariate_normal(mode.centre, mode.covariance, 200))
        best = best_fit(target, target.prior.from_normal(mode.centre[None])[0], nearby.std(axis=0))
    return point | dict(zip(fitted, best.tolist(), strict=True))


def analysis_fisher(
    analysis: Analysis,
    at: Mapping[str, float] | None = None,
    *,
    fit: bool = False,
    truth: Mapping[str, float] | None = None,
    whiteners: Mapping[str, Whitener] | None = None,
) -> Fisher:
    """The expected errors of the free parameters of `analysis` and of what they derive, with its priors.

    The fiducial point is the start, or with `fit` the data's best fit, but for the values in `at`, which can
    also change fixed ones. `truth` gives the sky other values than the model's, of any parameter, and the
    result the `bias` that follows. `whiteners` stand in for the covariances of some likelihoods.
    """
    at = at or {}
    if not analysis.names:
        raise InputError("parameters: none is free, so there is nothing to forecast")
    if name := next(iter(analysis.own_likelihoods), None):
        raise InputError(f"likelihoods.{name}: a plain function has no expected errors; leave it out")
    if held := {name: value for name, value in at.items() if name not in analysis.names}:
        analysis = analysis.with_parameters(**held)
    fiducial = fiducial_point(analysis, at, fit=fit)
    point = np.array(list(fiducial.values()))
    prior = analysis.prior

    def model(points: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.vstack([*analysis.models(points).values(), *analysis.derived(points).values()]).T

    centre = model(point[None])[0]
    ends = np.cumsum([likelihood.data.value.size for likelihood in analysis.likelihoods.values()])
    widths = np.diff(prior.from_normal(np.outer([-1, 1], np.ones(point.size))), axis=0)[0]
    # A row can be zero at the fiducial point, so its size is also sought a little way off.
    nearby = model(np.clip(point + np.outer([-1e-3, 1e-3], widths), prior.lower, prior.upper))
    size = np.abs([centre, *nearby]).max(axis=0).clip(1e-300)
    slopes = jacobian(model, point, centre, size, widths, np.array([prior.lower, prior.upper]))
    with located("truth"):
        true = np.concatenate([*analysis.predict(**fiducial | dict(truth)).values()]) if truth else None
    missed = np.zeros(ends[-1]) if true is None else true - centre[: ends[-1]]
    blocks = np.split(np.column_stack([slopes[:, : ends[-1]].T, missed]), ends[:-1])
    methods = [
        (whiteners or {}).get(name) or partial(_whiten, name, entry, expected)
        for (name, entry), expected in zip(analysis.likelihoods.items(), np.split(centre, ends), strict=False)
    ]
    white = np.vstack([method(block) for method, block in zip(methods, blocks, strict=True)])
    derived = {
        name: Derived(float(centre[row]), dict(zip(fiducial, slopes[:, row].tolist(), strict=True)))
        for row, name in enumerate(analysis.derived_names, start=ends[-1])
    }
    bounds = {
        name: (p.min, p.max) for name, p in analysis.priors.items() if (p.min, p.max) != (-math.inf, math.inf)
    }
    fisher = Fisher(
        fiducial,
        white[:, :-1],
        white[:, -1],
        NUMERICAL,
        derived,
        bounds,
        analysis.labels,
        analysis.quantities,
        analysis.nuisance_names,
        analysis.synthetic,
        analysis.warnings,
    )
    return fisher.with_priors(
        **{name: p.sigma for name, p in analysis.priors.items() if isinstance(p, Gaussian)}
    )


def _whiten(name: str, likelihood: Likelihood[Any], model: Array, columns: Array) -> Array:
    with located(f"likelihoods.{name}"):
        if (errors := likelihood.expected_errors(model)) is not None:
            return columns / errors[:, None]
    rows = len(columns)
    # Two half Gaussians hold the information of one whose variance is the product of their widths.
    columns = columns * np.sqrt(likelihood.noise.variance / likelihood.error_bars().prod(axis=0))[:, None]
    if count := likelihood.n_simulations:  # the information of a Student-t distribution
        columns *= math.sqrt(count * (count - rows) / ((count + 2) * (count - 1)))
    return whitened(likelihood.noise.cholesky, columns)
