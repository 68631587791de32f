"""Grids that choose themselves: each is refined until doubling it changes nothing across the prior."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.shortcuts import rows_and_sizes, shortened
from faintline.theory.engine.summation import TermSum
from faintline.theory.engine.terms import TermTable

# Two steps along a ladder double the grid.
_LADDERS = {
    "redshift": (4, 6, 8, 12, 16, 24, 32, 48, 64),
    "mass": (4, 6, 8, 12, 16, 24, 32, 48, 64, 96),
    "frequency": (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96),
    "multipole": (3, 4, 6, 8, 12, 16, 24, 32, 48),
}
TOLERANCE = 3e-3
_SHARE_AT_PROBES = 0.6  # the rest is for the points between them, the fixed fine grids and the shortcuts
_SHARE_OF_SHORTCUTS = 0.1


class Observable(Protocol):
    """Rows that the theory can predict."""

    @property
    def size(self) -> int: ...

    def add_terms(self, table: TermTable) -> None: ...


class Predictor(Protocol):
    """Predicts rows, shaped (row, point), from the free parameters' values."""

    def __call__(self, free: Values) -> Array: ...

    def by_component(self, free: Values) -> Mapping[str, Array]: ...


@dataclass(frozen=True)
class ParameterSpace:
    """What a model must serve: fixed values, and free parameters with their `ranges` and trial `probes`.

    `functions` names the user's own, which may not be smooth. `choices` gathers the grids and other numerical
    choices as they are made. Those in `repeated`, from another model, are taken in their place, in order.
    """

    fixed: Values
    probes: Values
    ranges: Mapping[str, tuple[float, float]]
    functions: tuple[str, ...] = ()
    choices: list[Any] = field(default_factory=list)
    repeated: list[Any] = field(default_factory=list)


def build(observable: Observable, space: ParameterSpace, **levels: float) -> TermSum:
    """The predictor on the grids that `levels` set."""
    table = _terms(observable, space, levels["redshift"], levels["multipole"])
    return _finished(table, space, Grids(table.grids.ranges, **levels))


def _terms(observable: Observable, space: ParameterSpace, redshift: float, multipole: float) -> TermTable:
    """Only factors integrate over mass and frequency, so one table serves all of those grids."""
    ranges = {name: (float(value[0]),) * 2 for name, value in space.fixed.items()} | dict(space.ranges)
    table = TermTable(observable.size, Grids(ranges, redshift, math.nan, math.nan, multipole))
    observable.add_terms(table)
    return table


def _finished(table: TermTable, space: ParameterSpace, grids: Grids) -> TermSum:
    with np.errstate(all="ignore"):
        return table.finish(grids, space.fixed, space.probes)


def resolve(
    observable: Observable,
    space: ParameterSpace,
    tolerance: float = TOLERANCE,
    *,
    verify: bool = True,
    shortcuts: bool = True,
) -> TermSum:
    """The cheapest predictor whose error at every probe is below `tolerance`.

    The error of a row is relative to the summed sizes of its components, which can differ in sign.
    Without `verify`, the grids that suit a large observable's draft are trusted for all its rows.
    Finding `shortcuts` costs as much as a thousand points.
    """
    if space.repeated:
        return build(observable, space, **_levels(space.repeated.pop(0)))
    steps = dict.fromkeys(_LADDERS, 0)
    # A large observable offers a draft of itself, on which most of the search is far cheaper.
    if hasattr(observable, "draft") and (draft := observable.draft()) is not observable:
        _, steps = _refine(draft, space, tolerance, steps)
        if not verify:
            space.choices.append(steps)
            return build(observable, space, **_levels(steps))
    # It can also hold terms that are rougher than any grid, and those are not judged.
    judged = observable.judged() if hasattr(observable, "judged") else observable
    with np.errstate(all="ignore"):
        predictor, steps = _refine(judged, space, tolerance, steps)
        space.choices.append(steps)
        if judged is not observable:
            predictor = build(observable, space, **_levels(steps))
        if not shortcuts:
            return predictor
        return shortened(predictor, space.probes, space.ranges, tolerance * _SHARE_OF_SHORTCUTS)


def _levels(steps: Mapping[str, int]) -> dict[str, float]:
    return {axis: _LADDERS[axis][step] for axis, step in steps.items()}


def _refine(
    observable: Observable, space: ParameterSpace, tolerance: float, steps: dict[str, int]
) -> tuple[TermSum, dict[str, int]]:
    terms = lru_cache(maxsize=3)(partial(_terms, observable, space))

    @lru_cache(maxsize=8)
    def trial(**steps: int) -> tuple[TermSum, Array, Array, set[str]]:
        levels = _levels(steps)
        table = terms(levels["redshift"], levels["multipole"])
        predictor = _finished(table, space, grids := Grids(table.grids.ranges, **levels))
        rows, sizes = rows_and_sizes(checked_components(predictor, space.probes), observable.size)
        return predictor, rows, sizes, grids.used | table.grids.used

    def errors(steps: Mapping[str, int], axis: str) -> Array:
        """The worst row's error at each probe, due to one grid."""
        _, coarse, _, used = trial(**steps)
        if axis not in used:
            return np.zeros(coarse.shape[1])
        _, fine, size, _ = trial(**{**steps, axis: steps[axis] + 2})
        return (np.abs(coarse - fine) / size).max(axis=0, initial=0)

    # One coarse grid can make another look unconverged, so they are refined together.
    budget = tolerance * _SHARE_AT_PROBES
    while True:
        by_axis = {axis: errors(steps, axis) for axis in _LADDERS}
        total = np.sum(list(by_axis.values()), axis=0)
        if total.max() < budget:
            return trial(**steps)[0], steps
        worst = max(by_axis, key=lambda axis: by_axis[axis].max())
        coarse = {worst} | {axis for axis, error in by_axis.items() if error.max() > budget}
        if not (refinable := [axis for axis in coarse if steps[axis] + 3 < len(_LADDERS[axis])]):
            raise InputError(
                f"the {worst} integral cannot reach {tolerance:.2%} at "
                f"{describe_point(space.probes, int(total.argmax()))}; {_remedy(worst, space)}"
            )
        steps = {axis: step + (axis in refinable) for axis, step in steps.items()}


def _remedy(axis: str, space: ParameterSpace) -> str:
    """What to do about a grid that does not converge."""
    if axis == "frequency" and "sed" in space.functions:
        return (
            "the sed has a jump or a spike. A table must fall smoothly at its ends, or span the bands and "
            "8 to 1000 micron; interpolate its logarithm, and give emission lines as `lines`"
        )
    priors = "narrow the priors that reach such extremes" if space.probes else "check the fixed values"
    if space.functions:
        return f"if {' or '.join(space.functions)} has a jump or a spike, smooth it; otherwise {priors}"
    return priors


def checked_components(predictor: Predictor, free: Values) -> Mapping[str, Array]:
    """The model's components, or an error that names one that is not finite, and where."""
    with np.errstate(all="ignore"):
        parts = predictor.by_component(free)
    for name, part in parts.items():
        if not (finite := np.isfinite(part).all(axis=0)).all():
            where = describe_point(free, int(finite.argmin()))
            hint = (
                "keep the parameters where the model has a meaning"
                if finite.any()
                else "check the fixed values"
            )
            raise InputError(f"the model's {name} component is NaN or infinite at {where}; {hint}")
    return parts


def describe_point(values: Values, index: int) -> str:
    """One point of a batch, in words."""
    return ", ".join(f"{name} = {value[index]:.5g}" for name, value in values.items()) or "the fixed values"
