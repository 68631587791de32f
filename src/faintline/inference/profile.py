"""Profile likelihoods: the best fit at each value of one parameter."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array
from faintline.inference.optimise import best_fit
from faintline.inference.priors import JointPrior
from faintline.inference.target import Target

_REACH, _STEPS_A_SIDE, _STEPS_TO_NULL = 4.0, 10, 6  # the reach is in posterior widths


@dataclass(frozen=True, eq=False)
class Slices:
    """A likelihood with the parameter in `column` held at a value. `others` is the prior of the rest."""

    log_likelihood: Callable[[Array], Array]
    others: JointPrior
    column: int

    def at(self, value: float) -> Target:
        return Target(self.others, lambda rest: self.log_likelihood(np.insert(rest, self.column, value, 1)))

    def best(self, value: float, start: Array, scale: Array) -> tuple[Array, float]:
        """The others at their best near `start`, and -2 ln L there plus their Gaussian priors' share."""
        target, start = self.at(value), np.clip(start, self.others.lower, self.others.upper)
        rest = (best_fit(target, start, scale) if start.size else start)[None]
        return rest[0], float(self.others.chi2(rest)[0] - 2 * target.likelihood_of(rest)[0])


@dataclass(frozen=True, eq=False)
class Profile:
    """-2 ln L at rising `values` of the parameter, counted from its lowest."""

    values: Array
    delta_chi2: Array

    @property
    def best(self) -> float:
        return float(self.values[self.delta_chi2.argmin()])

    @property
    def error(self) -> float | None:
        """The distance at which the profile has risen by 1, averaged over the sides on which it does."""
        sides = [abs(end - self.best) for end in self.interval(1.0) if end is not None]
        return sum(sides) / len(sides) if sides else None

    def interval(self, threshold: float) -> tuple[float | None, float | None]:
        """The outermost values at which the profile is `threshold`, or None on a side that stays below."""
        below = np.flatnonzero(self.delta_chi2 < threshold)
        root = np.sqrt(self.delta_chi2)  # nearly straight on each side of the minimum

        def crossing(inner: int, outer: int) -> float | None:
            if not 0 <= outer < root.size:
                return None
            return float(np.interp(threshold**0.5, root[[inner, outer]], self.values[[inner, outer]]))

        return crossing(below[0], below[0] - 1), crossing(below[-1], below[-1] + 1)


def profile(
    slices: Slices, best: Array, widths: Array, bounds: tuple[float, float], null: float, null_start: Array
) -> Profile:
    """Follow the valley from the `best` point to each side, and as far as the value `null`.

    `widths` are the posterior's. `null_start` is near the best fit of the others at `null`, which can lie
    in another valley; that one is then followed too.
    """
    centre = best[slices.column]
    scale = np.delete(widths, slices.column)
    values = _grid(centre, widths[slices.column], bounds, null)
    chi2 = np.full(values.size, np.inf)

    def follow(origin: float, start: Array) -> None:
        first = int(np.searchsorted(values, origin))
        for way in (range(first, values.size), range(first - 1, -1, -1)):
            rest = start
            for index in way:
                rest, found = slices.best(values[index], rest, scale)
                if index != first and found > chi2[index] - 0.01:
                    break  # from here on, an earlier pass has done as well
                chi2[index] = min(found, chi2[index])

    follow(centre, np.delete(best, slices.column))
    follow(null, null_start)
    return Profile(values, chi2 - chi2.min())


def _grid(centre: float, width: float, bounds: tuple[float, float], null: float) -> Array:
    """Even steps about the centre, and longer ones from there to a `null` that is further out."""
    low, high = np.clip([centre - _REACH * width, centre + _REACH * width], *bounds)
    sides = [np.linspace(centre, end, _STEPS_A_SIDE + 1) for end in (low, high)]
    return np.unique(np.concatenate([*sides, np.linspace(np.clip(null, low, high), null, _STEPS_TO_NULL)]))
