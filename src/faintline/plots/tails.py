"""Axes for samples with long tails, which GetDist's even grid and single bandwidth cannot follow."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from getdist import MCSamples, ParamInfo
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, NullLocator
from numpy.typing import ArrayLike
from scipy.ndimage import map_coordinates

from faintline.core.arrays import Array

# A tail's reach is from the median to the last 0.1%, in half-widths of the 68% interval.
# That of a Gaussian is 3.1, of an exponential 7.5, and of a Cauchy distribution 175.
_LONG_REACH = 10.0
# The logarithm of samples that pile up at zero reaches further, and would show a limit as a detection.
_LOG_REACH = 4.0
# The ratio of the 68% interval's ends. An exponential has 10.5, and a log-uniform prior can give far more.
_WIDE_CORE = 20.0
# After one asinh a Cauchy distribution reaches 7. Beyond that a core would still be a sliver.
_DOUBLE_REACH = 8.0
_LEAST_KERNEL = 0.25  # standard deviations along a stretched axis
_LANDMARKS = (0.001, 0.16, 0.5, 0.84, 0.999)
_LEAST_GAP, _WIDEST_GAP = 0.15, 0.35  # between ticks, as shares of an axis


@dataclass(frozen=True)
class Stretch:
    """An axis even in asinh((x - centre) / scale). A "log" one has its linear part out of sight.

    A "double asinh" one is even in the asinh of half of that.
    `centre`, `scale` and the 68% interval `core` are in the unit of x.
    """

    kind: Literal["log", "asinh", "double asinh"]
    centre: float
    scale: float
    core: tuple[float, float]

    def forward(self, x: ArrayLike) -> Array:
        once = np.arcsinh(np.subtract(x, self.centre) / self.scale)
        return np.arcsinh(once / 2) if self.kind == "double asinh" else once

    def inverse(self, position: ArrayLike) -> Array:
        once = 2 * np.sinh(position) if self.kind == "double asinh" else position
        return self.centre + self.scale * np.sinh(once)

    def mark(self, axis: Axis) -> None:
        """Put round numbers along `axis`, which already has this scale and its limits."""
        ticks = self._ticks(*axis.get_view_interval())
        plain = all(1e-3 <= abs(tick) < 1e4 for tick in ticks if tick)
        axis.set_ticks(ticks)
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(_plain if plain else _scientific))

    def _ticks(self, low: float, high: float) -> list[float]:
        """The roundest number in the core, and then the roundest that keep clear of those before."""
        start, end = self.forward([low, high])
        points = self.inverse(start + (end - start) * np.linspace(0, 1, 200))
        numbers = {0.0, *(float(f"{x:.{digits}e}") for x in points for digits in range(17))}
        numbers |= {float(f"{np.sign(x):.0f}e{np.log10(abs(x)):.0f}") for x in points if x}
        places = {x: float((self.forward(x) - start) / (end - start)) for x in sorted(numbers)}
        # Labels at the very ends would run into those of the next panel.
        shown = [x for x, place in places.items() if 0.07 <= place <= 0.93]
        central = [x for x in shown if self.core[0] <= x <= self.core[1] or x == self.centre] or shown
        middle = np.mean(self.forward(self.core))
        ticks = [min(central, key=lambda x: (_awkwardness(x), abs(self.forward(x) - middle)))]
        for x in sorted(shown, key=lambda x: (_awkwardness(x), abs(places[x] - places[ticks[0]]))):
            if any(abs(places[x] - places[tick]) < _LEAST_GAP for tick in ticks):
                continue
            gaps = np.diff([0, *sorted(places[tick] for tick in ticks), 1])
            if len(ticks) >= 3 and gaps.max() < _WIDEST_GAP and _awkwardness(x) > _awkwardness(ticks[-1]):
                break
            ticks.append(x)
        return sorted(ticks)


def stretches(runs: Sequence[MCSamples], names: Sequence[str]) -> dict[str, Stretch]:
    """A stretch, shared by all `runs`, for each of `names` that has a long tail in any."""
    found = {name: _stretch(runs, name) for name in names}
    return {name: stretch for name, stretch in found.items() if stretch}


def _stretch(runs: Sequence[MCSamples], name: str) -> Stretch | None:
    every = np.array([quantiles(run, name, _LANDMARKS) for run in runs])
    longest = int(np.argmax([_reach(marks) for marks in every]))
    marks = every[longest]
    if any(name in getattr(run.ranges, "periodic", ()) for run in runs):
        return None
    core = (float(marks[1]), float(marks[3]))
    has_one_sign = (every > 0).all() or (every < 0).all()
    suits_log = has_one_sign and _reach(np.sort(np.log(abs(marks)))) < _LOG_REACH
    spans_decades = suits_log and max(map(abs, core)) > _WIDE_CORE * min(map(abs, core))
    if _reach(marks) <= _LONG_REACH and not spans_decades:
        return None
    if suits_log:
        return Stretch("log", 0.0, float(abs(every).min()) / 100, core)
    # A linear part as wide as each run's peak leaves the peaks single, and about where they were.
    peaks = [_peak(run, name) for run in runs]
    centre, width = peaks[longest][0], max(width for _, width in peaks) or core[1] - core[0]
    stretch = Stretch("asinh", float(centre if abs(centre) > width / 4 else 0), float(width), core)
    return (
        replace(stretch, kind="double asinh") if _reach(stretch.forward(marks)) > _DOUBLE_REACH else stretch
    )


def _peak(run: MCSamples, name: str) -> tuple[float, float]:
    """The place of the densest fifth of the samples, and thrice its width: 1.5 sigma for a Gaussian."""
    ladder = quantiles(run, name, np.linspace(0, 1, 101))
    first = int(np.argmin(ladder[20:] - ladder[:81]))
    low, high = ladder[[first, first + 20]]
    return low if first == 0 else high if first == 80 else (low + high) / 2, 3 * (high - low)


class _Stretched(MCSamples):  # type: ignore[misc]
    """Samples whose `stretched` columns may still have a cusp, as a product or a ratio has at zero."""

    stretched: Collection[str]

    def getAutoBandwidth2D(self, bins: Array, x: ParamInfo, y: ParamInfo, *rest: Any, **options: Any) -> Any:
        """A kernel narrow enough for a cusp would break the tails into specks."""
        *widths, correlation = super().getAutoBandwidth2D(bins, x, y, *rest, **options)
        least = [_LEAST_KERNEL * each.err * (each.name in self.stretched) for each in (x, y)]
        return *np.maximum(widths, least), correlation

    def get2DDensityGridData(self, x: str, y: str, **options: Any) -> Any:
        """A wide kernel spreads the density, so the contours' levels are set by counting samples."""
        density = super().get2DDensityGridData(x, y, **options)
        if x in self.stretched or y in self.stretched:
            cells = [
                np.interp(self[n], grid, np.arange(grid.size)) for n, grid in ((y, density.y), (x, density.x))
            ]
            heights = map_coordinates(density.P, cells, order=1)
            outside = 1 - np.asarray(self.contours[: len(density.contours)])
            levels = np.quantile(heights, outside, weights=self.weights, method="inverted_cdf")
            if (np.diff(levels) < 0).all():  # or else the chain has only a few points
                density.contours = levels
        return density


def evened(run: MCSamples, names: Sequence[str], stretched: Mapping[str, Stretch]) -> MCSamples:
    """`run`, or if need be a copy whose columns and bounds are positions along the `stretched` axes.

    GetDist's grid spans all the samples, so strays (under 0.1% at each end) are brought nearer.
    They stay out of sight, and keep their weight.
    """
    columns = {}
    for name in names:
        along = stretched[name].forward if name in stretched else np.asarray
        column, (low, high) = along(run[name]), along(quantiles(run, name, (0.001, 0.999)))
        span = high - low
        if span and (column.min() < low - span or column.max() > high + span):
            columns[name] = np.clip(column, low - span / 2, high + span / 2)
        elif name in stretched:
            columns[name] = column
    if not columns:
        return run
    copy = run.copy()
    copy.__class__, copy.stretched = _Stretched, set(stretched)
    for name, column in columns.items():
        copy.samples[:, copy.index[name]] = column
    for name, stretch in stretched.items():
        bounds = (run.ranges.getLower(name), run.ranges.getUpper(name))
        copy.setRanges({name: [None if x is None else float(stretch.forward(x)) for x in bounds]})
    copy.setSamples(copy.samples, copy.weights, copy.loglikes, min_weight_ratio=-1)
    return copy.updateBaseStatistics()


def quantiles(run: MCSamples, name: str, shares: ArrayLike) -> Array:
    """The values of `name` below which lie these `shares` of the weight."""
    return np.quantile(run[name], np.asarray(shares, float), weights=run.weights, method="inverted_cdf")


def _reach(landmarks: Array) -> float:
    """That of the longer tail, or 0 for a chain that has hardly moved."""
    bottom, low, median, high, top = landmarks
    return float(2 * max(top - median, median - bottom) / (high - low)) if high > low else 0.0


def _digits(x: float) -> tuple[str, int]:
    """The shortest mantissa of |x|, and its exponent."""
    mantissa, exponent = np.format_float_scientific(abs(x), trim="-").split("e")
    return mantissa, int(exponent)


def _awkwardness(x: float) -> int:
    mantissa, _ = _digits(x)
    return {"0": 0, "1": 1, "2": 2, "3": 2, "5": 2}.get(mantissa, 2 + len(mantissa))


def _plain(x: float, _: int | None = None) -> str:
    return f"${x:.15g}$"


def _scientific(x: float, _: int | None = None) -> str:
    mantissa, exponent = _digits(x)
    if exponent in (0, 1):
        return _plain(x)
    factor = "" if mantissa == "1" else rf"{mantissa}{{\times}}"
    return f"${'-' if x < 0 else ''}{factor}10^{{{exponent}}}$"
