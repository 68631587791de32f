"""Which galaxy samples' shares of a line's light would move a fit, and so are marginalised by default."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from faintline.analysis.terms import Term
from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.inference.priors import JointPrior, Uniform
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, build
from faintline.theory.own_light import ShareTrials, Trial, TrialTerms
from faintline.theory.settings import SkySettings

_LARGEST_SHIFT = 0.3  # in errors of the fit, from all the shares that are left out together
_ROUGH_GRIDS = {"redshift": 6, "mass": 8, "frequency": 4, "multipole": 3}
_STEP = 1e-6  # of a prior's width
_MOST_STEPS = 40


@dataclass(frozen=True)
class _Tried:
    """What a share could add to the fit's pulls, at the start and the best fit, and its galaxy `fields`.

    That is `typical` if they are as bright as the galaxies that give most of the line, and `whole` if they
    give all of it. Fields with no density add nothing to the second.
    """

    fields: list[str]
    typical: Array
    whole: Array


def share_priors(
    terms: Sequence[Term], prior: JointPrior, emission: Emission, space: ParameterSpace
) -> dict[str, Uniform]:
    """The priors of the shares that are not given, and would move the best fit that `terms` have without.

    One that would, but lacks its sample's density, is refused.
    """
    sky, given = emission.sky, {*space.fixed, *space.probes}
    trials = {term.name: each for term in terms if (each := term.likelihood.share_trials(emission))}
    absent = [name for each in trials.values() for name in each.shares if name not in given]
    if not (absent and prior.names):
        return {}

    def values(points: Array) -> Values:
        return dict(zip(prior.names, np.ascontiguousarray(points.T), strict=True))

    def pulls(points: Array) -> Array:
        blank = np.zeros(len(points))
        return np.vstack([term.likelihood.pulls(term.model(values(points)) + blank) for term in terms])

    with np.errstate(all="ignore"):
        best, shifts = _linearised(prior, pulls)
        at = values(np.array([prior.start, best]))
        typical, whole = (
            _added(terms, trials, trial, absent, sky, space, at) for trial in ("typical", "whole")
        )
    found = {
        name: _Tried([f for each in trials.values() for f in each.shares.get(name, ())], rows, whole[name])
        for name, rows in typical.items()
    }
    moves = {name: shifts(_plausible(sky, trial)) for name, trial in found.items()}
    moved = np.zeros(best.size)
    for name in sorted(moves, key=lambda name: float(np.linalg.norm(moves[name]))):
        if np.linalg.norm(moved + moves[name]) < _LARGEST_SHIFT:
            moved += moves.pop(name)
    if unknown := [name for name in moves if _uncounted(sky, found[name])]:
        name = unknown[0]
        shift = np.linalg.norm(sum((moves[each] for each in unknown), moved))
        raise InputError(
            f"fields.{_uncounted(sky, found[name])[0]}: these galaxies' own line emission can move the fit "
            f"by about {shift:.1f} sigma; give the field its density_per_deg2, so that {name} is "
            "marginalised, or set that parameter to 0 if the data hold no such shot noise"
        )
    return {name: Uniform(0.0, 1.0, start=_start(found[name])) for name in moves}


def _added(
    terms: Sequence[Term],
    trials: Mapping[str, ShareTrials],
    trial: Trial,
    names: Sequence[str],
    sky: SkySettings,
    space: ParameterSpace,
    at: Values,
) -> dict[str, Array]:
    """What each share's `trial` adds to the pulls of all `terms`, shaped (pull, point), `at` two points."""
    found: dict[str, list[Array]] = {name: [] for name in names}
    for term in terms:
        parts: Mapping[str, Array] = {}
        if term.name in trials:
            parts = build(TrialTerms(trials[term.name], trial), space, **_ROUGH_GRIDS).by_component(at)
        model = term.model(at) + np.zeros(2)
        before = term.likelihood.pulls(model)
        for name, rows in found.items():
            if name in parts:
                scale = term.conversion * term.likelihood.share_scale(name, sky, {**space.fixed, **at})
                rows.append(before - term.likelihood.pulls(model + np.nan_to_num(parts[name]) * scale))
            else:
                rows.append(0 * before)
    return {name: np.vstack(rows) for name, rows in found.items()}


def _typical_share(trial: _Tried) -> Array:
    """The share of galaxies of the typical luminosity, at each point. It passes 1 if there are too many."""
    size = np.linalg.norm(trial.whole, axis=0)
    return np.linalg.norm(trial.typical, axis=0) / np.where(size > 0, size, np.inf)


def _uncounted(sky: SkySettings, trial: _Tried) -> list[str]:
    """Its fields that have no density."""
    return [field for field in trial.fields if getattr(sky[field], "density_per_deg2", None) is None]


def _plausible(sky: SkySettings, trial: _Tried) -> Array:
    """What galaxies of the typical luminosity add at the best fit, but no more than all the light would."""
    excess = 1.0 if _uncounted(sky, trial) else max(1.0, _typical_share(trial)[-1])
    return trial.typical[:, -1] / excess


def _start(trial: _Tried) -> float:
    """A share that so many galaxies can have. It is rounded, since it is part of a run's identity."""
    share = next((each for each in _typical_share(trial) if each > 0), 0.5)
    return float(f"{min(share, 0.5):.0e}")


def _linearised(prior: JointPrior, pulls: Callable[[Array], Array]) -> tuple[Array, Callable[[Array], Array]]:
    """A rough best fit, and what takes a change in the pulls to its shift, in units of its own errors."""
    low, high = prior.from_normal(np.outer([-1, 1], np.ones(prior.start.size)))
    middle, width = (low + high) / 2, (high - low) / 2

    # Each prior pulls as a Gaussian of its own width would, which also holds what the data leave loose.
    def residuals(points: Array) -> Array:
        return np.vstack([pulls(points), ((points - middle) / width).T])

    def jacobian(point: Array) -> Array:
        steps = _STEP * np.where(point < middle, width, -width)
        table = residuals(np.vstack([point, point + np.diag(steps)]))
        return (table[:, 1:] - table[:, :1]) / steps

    fit = least_squares(
        lambda point: residuals(point[None])[:, 0],
        prior.start,
        jacobian,
        (prior.lower, prior.upper),
        x_scale=width,
        ftol=1e-4,
        max_nfev=_MOST_STEPS,
    )
    basis = np.linalg.qr(fit.jac * width)[0][: -width.size]
    return fit.x, lambda change: change @ basis
