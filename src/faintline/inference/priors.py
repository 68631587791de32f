"""Independent priors, and the map to coordinates in which they are a unit Gaussian."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError


@dataclass(frozen=True)
class Uniform:
    """A flat prior from `min` to `max`, in the parameter's own unit, or with `log` in its logarithm.

    `start` is by default its median. `label` is LaTeX, without dollars.
    """

    min: float
    max: float
    log: bool = field(default=False, kw_only=True)
    start: float | None = field(default=None, kw_only=True)
    label: str | None = field(default=None, kw_only=True)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not math.isfinite(self.max - self.min):
            raise InputError("a uniform prior needs a finite min and max")
        if self.log and not self.min > 0:
            raise InputError(f"a log-uniform prior needs a min above 0, not {self.min:g}")
        _check_range(self)


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian prior of this `mean` and `sigma`, cut at `min` and `max`, in the parameter's own unit.

    `start` is by default its median. `label` is LaTeX, without dollars.
    """

    mean: float
    sigma: float
    min: float = -math.inf
    max: float = math.inf
    start: float | None = field(default=None, kw_only=True)
    label: str | None = field(default=None, kw_only=True)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.sigma < math.inf):
            raise InputError(f"sigma must be positive, not {self.sigma:g}")
        _check_range(self)
        if not self.min - 5 * self.sigma < self.mean < self.max + 5 * self.sigma:
            raise InputError(
                f"the mean, {self.mean:g}, is more than 5 sigma outside {self.min:g} to {self.max:g}"
            )


Prior: TypeAlias = Uniform | Gaussian


def _check_range(prior: Prior) -> None:
    if not prior.min < prior.max:
        raise InputError(f"min = {prior.min:g} must be below max = {prior.max:g}")
    if prior.start is not None and not prior.min <= prior.start <= prior.max:
        raise InputError(f"start = {prior.start:g} is outside the prior, {prior.min:g} to {prior.max:g}")


class JointPrior:
    """The product of named priors. Points are shaped (point, parameter)."""

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self.names = list(priors)
        entries = list(priors.values())
        self.lower = np.array([prior.min for prior in entries], dtype=float)
        self.upper = np.array([prior.max for prior in entries], dtype=float)
        self.is_gaussian = np.array([isinstance(prior, Gaussian) for prior in entries], dtype=bool)
        gaussians = [prior for prior in entries if isinstance(prior, Gaussian)]
        self._mean = np.array([prior.mean for prior in gaussians], dtype=float)
        self._sigma = np.array([prior.sigma for prior in gaussians], dtype=float)
        # The probability that each Gaussian loses below and above its bounds.
        self._below = ndtr((self.lower[self.is_gaussian] - self._mean) / self._sigma)
        self._above = ndtr((self._mean - self.upper[self.is_gaussian]) / self._sigma)
        self._kept = 1 - self._below - self._above
        self.is_log = np.array([isinstance(prior, Uniform) and prior.log for prior in entries], dtype=bool)
        low, high = self._flattened(np.array([self.lower, self.upper]))
        self._width = np.where(self.is_gaussian, 1.0, high - low)
        self._origin = np.where(self.is_gaussian, 0.0, low)
        self._log_volume = (
            np.log(self._width).sum() + np.log(math.sqrt(2 * math.pi) * self._sigma * self._kept).sum()
        )
        median = self.from_normal(np.zeros((1, len(entries))))[0]
        self.start = np.array(
            [m if p.start is None else p.start for p, m in zip(entries, median, strict=True)]
        )

    @property
    def start_values(self) -> dict[str, float]:
        """`start`, by name."""
        return dict(zip(self.names, self.start.tolist(), strict=True))

    def chi2(self, points: Array) -> Array:
        """The Gaussian priors' share of chi-squared."""
        pulls = (points[:, self.is_gaussian] - self._mean) / self._sigma
        return np.einsum("pg,pg->p", pulls, pulls)

    def log_density(self, points: Array) -> Array:
        """Normalised, and -inf outside the bounds."""
        inside = ((points >= self.lower) & (points <= self.upper)).all(axis=1)
        stretch = self._flattened(points)[:, self.is_log].sum(axis=1) if self.is_log.any() else 0
        return np.where(inside, -self._log_volume - stretch - self.chi2(points) / 2, -np.inf)

    def _flattened(self, points: Array) -> Array:
        """With logarithms in place of the values whose priors are flat in those."""
        return np.log(np.maximum(points, 1e-300), out=points.astype(float), where=self.is_log)

    def from_normal(self, normal: Array) -> Array:
        """The points that have the same quantiles as `normal` has in a unit Gaussian."""
        points = self._origin + self._width * ndtr(normal)
        np.exp(points, out=points, where=self.is_log)
        if self._mean.size:
            # Each side is taken from its own tail, where the probability keeps its digits.
            score = normal[:, self.is_gaussian]
            tail = np.where(score < 0, self._below, self._above) + self._kept * ndtr(-np.abs(score))
            pull = np.where(score < 0, 1, -1) * ndtri(np.maximum(tail, 1e-300))
            points[:, self.is_gaussian] = self._mean + self._sigma * pull
        return np.clip(points, self.lower, self.upper)

    def to_normal(self, points: Array) -> Array:
        """The inverse of `from_normal`, kept finite at the bounds."""
        quantile = (self._flattened(points) - self._origin) / self._width
        quantile[:, self.is_gaussian] = (
            ndtr((points[:, self.is_gaussian] - self._mean) / self._sigma) - self._below
        ) / self._kept
        return ndtri(np.clip(quantile, 1e-12, 1 - 1e-12))

    def probes(self, count: int) -> Array:
        """The start, and fixed points across the prior, half of them in its corners."""
        rng = np.random.default_rng(0)
        normal = rng.standard_normal((count, len(self.names)))
        normal[::2] = 3.0 * np.sign(normal[::2])
        return np.vstack([self.start, self.from_normal(normal[1:])])
