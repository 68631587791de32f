"""The Fisher matrix of an analysis, from the same theory and covariances as its fit."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.analysis import Analysis
from faintline.analysis.neighbour import Neighbour
from faintline.analysis.posterior import Posterior
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located, require_type
from faintline.forecast.cosmological import (
    QUANTITIES,
    FreeCosmology,
    derived_of,
    names_left_to_cosmology,
    split,
)
from faintline.forecast.derivatives import jacobian
from faintline.forecast.fisher import NUMERICAL, Derived, Fisher
from faintline.inference.optimise import best_fit, find_modes
from faintline.inference.priors import Gaussian, JointPrior, Prior, Uniform
from faintline.inference.target import Target
from faintline.likelihoods.base import Likelihood
from faintline.likelihoods.whitening import whitened
from faintline.physics.cosmology import ACCEPTED, Cosmology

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
    brought = {name for each in analysis.likelihoods.values() for name in each.own_priors()}
    unset = [
        name
        for name in analysis.nuisance_names
        if name in brought and isinstance(analysis.priors[name], Uniform)
    ]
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
    cosmology: Mapping[str, Prior] | None = None,
    whiteners: Mapping[str, Whitener] | None = None,
) -> Fisher:
    """The expected errors of the free parameters of `analysis` and of what they derive, with its priors.

    The fiducial point is the start, or with `fit` the data's best fit, but for the values in `at`, which can
    also change fixed ones. `truth` gives the sky other values than the model's, of any parameter, and the
    result the `bias` that follows. `cosmology` has the priors of any of h, Omega_c, Omega_b, n_s, m_nu and
    A_s or sigma_8 that are free too. `whiteners` stand in for the covariances of some likelihoods.
    """
    require_type(Analysis, "analysis", analysis)
    if not analysis.names and not cosmology:
        raise InputError("parameters: none is free, so there is nothing to forecast")
    if name := next(iter(analysis.own_likelihoods), None):
        raise InputError(f"likelihoods.{name}: a plain function has no expected errors; leave it out")
    names = names_left_to_cosmology(analysis.sky, analysis.likelihoods)
    if taken := min((cosmology or {}).keys() & (ACCEPTED.keys() - names), default=None):
        raise InputError(f"cosmology: '{taken}' already names a parameter of the model; rename that one")
    (moved, at), (true_cosmology, truth) = split(at, names), split(truth, names)
    free = FreeCosmology.of(analysis.sky.cosmology, cosmology or {}, moved)
    held = {name: value for name, value in at.items() if name not in analysis.names}
    if held or free.fiducial != analysis.sky.cosmology:
        sky, parameters = replace(analysis.sky, cosmology=free.fiducial), analysis.parameters | held
        analysis = Analysis(
            sky,
            analysis.likelihoods,
            parameters,
            tolerance=analysis.tolerance,
            find_shares=analysis.find_shares,
        )
    fiducial = fiducial_point(analysis, at, fit=fit)
    point = np.array(list(fiducial.values()))
    ends = np.cumsum([likelihood.data.value.size for likelihood in analysis.likelihoods.values()])
    centre, slopes = _linearised(analysis, point)

    @cache
    def rows_in(other: Cosmology) -> Array:
        """Neighbours take no shortcuts, so each is compared with the fiducial one, and not with `centre`."""
        return np.append(_rows(Neighbour(analysis, other), point[None])[0], derived_of(other))

    with located("truth"):
        true = np.concatenate([*analysis.predict(**fiducial | truth).values()]) if truth else None
        missed = np.zeros(ends[-1]) if true is None else true - centre[: ends[-1]]
        if true_cosmology:
            missed += (rows_in(free.fiducial.changed(**true_cosmology)) - rows_in(free.fiducial))[: ends[-1]]
    quantities = dict(analysis.quantities)
    if free.priors:
        centre = rows_in(free.fiducial)
        slopes = np.vstack([np.pad(slopes, ((0, 0), (0, len(QUANTITIES)))), free.slopes(rows_in, centre)])
        fiducial |= free.values
        quantities |= {each.name: each for each in QUANTITIES}
    blocks = np.split(np.column_stack([slopes[:, : ends[-1]].T, missed]), ends[:-1])
    methods = [
        (whiteners or {}).get(name) or partial(_whiten, name, entry, expected)
        for (name, entry), expected in zip(analysis.likelihoods.items(), np.split(centre, ends), strict=False)
    ]
    white = np.vstack([method(block) for method, block in zip(methods, blocks, strict=True)])
    derived = {
        name: Derived(float(centre[row]), dict(zip(fiducial, slopes[:, row].tolist(), strict=True)))
        for row, name in enumerate(quantities, start=ends[-1])
        if name not in fiducial
    }
    priors = {**analysis.priors, **free.priors}
    fisher = Fisher(
        fiducial,
        white[:, :-1],
        white[:, -1],
        NUMERICAL,
        derived,
        {name: (p.min, p.max) for name, p in priors.items() if (p.min, p.max) != (-math.inf, math.inf)},
        free.labels | analysis.labels,
        {name: quantities[name] for name in derived},
        analysis.nuisance_names,
        analysis.synthetic,
        analysis.warnings,
    )
    fisher = fisher.with_priors(**{name: p.sigma for name, p in priors.items() if isinstance(p, Gaussian)})
    return free.with_caveats(fisher)


def _rows(analysis: Posterior, points: Array) -> Array:
    """Every likelihood's model, and then the derived quantities, shaped (point, row)."""
    with np.errstate(all="ignore"):
        return np.vstack([*analysis.models(points).values(), *analysis.derived(points).values()]).T


def _linearised(analysis: Analysis, point: Array) -> tuple[Array, Array]:
    """The rows at `point`, and their derivatives by the free parameters, shaped (parameter, row)."""
    model, prior = partial(_rows, analysis), analysis.prior
    centre = model(point[None])[0]
    if not point.size:
        return centre, np.zeros((0, centre.size))
    widths = np.diff(prior.from_normal(np.outer([-1, 1], np.ones(point.size))), axis=0)[0]
    # A row can be zero at the fiducial point, so its size is also sought a little way off.
    nearby = model(np.clip(point + np.outer([-1e-3, 1e-3], widths), prior.lower, prior.upper))
    size = np.abs([centre, *nearby]).max(axis=0).clip(1e-300)
    return centre, jacobian(model, point, centre, size, widths, np.array([prior.lower, prior.upper]))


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
