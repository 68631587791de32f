"""Triangle plots and traces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from getdist import MCSamples, ParamInfo
from getdist.chains import WeightedSampleError
from getdist.densities import DensitiesError
from getdist.matplotlib_ext import SciFuncFormatter
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import TICKRIGHT, TICKUP
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, MaxNLocator

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.chains import quiet
from faintline.plots.bandwidths import quick_bandwidths
from faintline.plots.densities import Densities
from faintline.plots.style import (
    COLOURS,
    PlainFormatter,
    blank,
    can_draw,
    finished,
    line_up_labels,
    literal,
    paper_style,
    shortened,
)
from faintline.plots.tails import Stretch, evened, quantiles, stretches

_TRACED_WALKERS, _TRACED_STEPS = 4, 500
_LABEL_SIZE, _SMALLEST_LABEL = 13, 7  # points
_SCALE_NOTE: dict[str, Any] = {"loc": "right", "size": 9, "color": "0.35", "pad": 3, "y": 1}


def drawable(label: str) -> str:
    """A LaTeX label, without dollars, that matplotlib can draw. Any other is spelt out as it stands."""
    if label.startswith("$") and label.endswith("$"):  # as people often write them
        label = label[1:-1]
    if label.strip() and "$" not in label and can_draw(f"${label}$"):
        return label
    spelling = {"\\": r"\backslash ", " ": r"\ ", "^": r"\wedge ", "~": r"\sim "} | {
        c: f"\\{c}" for c in "$_{}%#"
    }
    return (
        r"\mathrm{"
        + "".join(spelling.get(character, character) for character in shortened(label) or " ")
        + "}"
    )


def _label(parameter: ParamInfo) -> str:
    """A parameter without a label goes by its name, whose underscores are no subscripts."""
    return drawable(parameter.label or parameter.name.replace("_", r"\_"))


@paper_style()
def triangle(
    runs: Mapping[str, MCSamples],
    names: Sequence[str],
    outlined: Sequence[bool] = (),
    *,
    synthetic: bool = False,
    caveats: Sequence[str] = (),
) -> Figure:
    """The 68% and 95% contours of each run, filled unless `outlined`, with a legend if there are several.

    A parameter with a long tail gets a log or asinh axis, and its densities are per length of that axis.
    """
    count, chains = len(names), list(runs.values())
    with quiet(), quick_bandwidths(), _smoothing(names):
        stretched = stretches(chains, names)
        smoothed = [Densities(evened(run, names, stretched), names, stretched) for run in chains]
    side = count * max(1.25, 4.5 / count)
    figure = blank(side, side)
    grid = figure.add_gridspec(count, count, left=0.1, bottom=0.1, right=1, top=0.995, wspace=0, hspace=0)
    panels = {(row, column): figure.add_subplot(grid[row, column]) for row, column in _cells(count)}
    for (row, column), axes in panels.items():
        axes.set_autoscale_on(False)
        axes.set_title("", y=1)  # or its place is sought at each drawing
        axes.set_in_layout(column in (0, row) or row == count - 1)  # the rest lie within these
    keys = [
        _draw_run(panels, densities, COLOURS[index % len(COLOURS)], index, any(outlined[index : index + 1]))
        for index, densities in enumerate(smoothed)
    ]
    for index, name in enumerate(names):
        across: list[Axis] = [panels[row, index].xaxis for row in range(count - 1, index - 1, -1)]
        beside: list[Axis] = [panels[index, column].yaxis for column in range(index)]
        stretch, limits = stretched.get(name), _limits(chains, smoothed, index, stretched.get(name))
        for group in [across, beside] if index else [across]:
            _scale(group, limits, stretch, f"${_label(chains[0].paramNames.parWithName(name))}$")
        diagonal = panels[index, index]
        diagonal.set_ylim(0, 1.1)
        diagonal.yaxis.set_visible(False)
        if stretch:
            diagonal.set_title(f"{stretch.kind} axis", **_SCALE_NOTE)
    if len(runs) > 1:
        figure.legend(
            keys, [literal(name) for name in runs], loc="upper right", bbox_to_anchor=(1, 1), fontsize=13
        )
        _keep_legend_clear(figure, [panels[index, index] for index in range(count)])
    line_up_labels([panels[count - 1, column].xaxis for column in range(count)])
    line_up_labels([panels[row, 0].yaxis for row in range(1, count)])
    return finished(figure, synthetic=synthetic, caveats=caveats)


def _cells(count: int) -> Iterator[tuple[int, int]]:
    return ((row, column) for column in range(count) for row in range(column, count))


def _draw_run(
    panels: Mapping[tuple[int, int], Axes], densities: Densities, colour: str, place: int, outlined: bool
) -> Artist:
    """Draw the run that comes at this `place`, and return its key for the legend."""
    pale = 0.6 + 0.4 * np.array(to_rgb(colour))
    filled: dict[str, Any] = {
        "facecolors": [pale, colour],
        "alpha": 0.85 if place else 1.0,
        "linewidths": 0.4,
    }
    look = {"facecolors": "none", "linewidths": 1, "zorder": 2} if outlined else filled
    for (row, column), axes in panels.items():
        if row == column:
            axes.plot(*densities.curves[row], color=colour, linewidth=1)
        else:
            regions = PathCollection(densities.regions[row, column], edgecolors=colour, **look)
            regions.set_transform(axes.transData)
            axes.add_collection(regions, autolim=False)
    return Line2D([], [], color=colour) if outlined or len(panels) == 1 else Patch(color=colour)


def _limits(
    runs: Sequence[MCSamples], smoothed: Sequence[Densities], index: int, stretch: Stretch | None
) -> Array:
    """The ends of a parameter's axis, without a last per cent that would squeeze the contours."""
    name = smoothed[0].names[index]
    ends = np.ravel([each.ranges[index] for each in smoothed])
    if not stretch:
        median, high, top = np.max([quantiles(run, name, [0.5, 0.985, 0.999]) for run in runs], axis=0)
        return np.array([ends.min(), high if top - median > 1.8 * (high - median) else ends.max()])
    held = stretch.forward(np.ravel([quantiles(run, name, [0.01, 0.99]) for run in runs]))
    seen = np.concatenate([held, *(stretch.forward(each.outline(index)) for each in smoothed)])
    margin = 0.06 * np.ptp(seen)
    widest = [*ends, *held]
    return stretch.inverse(np.clip([seen.min() - margin, seen.max() + margin], min(widest), max(widest)))


def _scale(group: Sequence[Axis], limits: Array, stretch: Stretch | None, label: str) -> None:
    """Give a row's or a column's axes one scale, in the parameter's own unit. The first has the labels."""
    outer, name = group[0], "x" if isinstance(group[0], XAxis) else "y"
    if stretch:
        for axis in group:  # sharing an axis does not bring its scale to the panel's transform
            getattr(axis.axes, f"set_{name}scale")("function", functions=(stretch.forward, stretch.inverse))
    outer.axes.set(**{f"{name}lim": limits})
    outer.set_tick_params(labelsize=10, labelrotation=45 * (name == "x"), top=False, right=False)
    _label_within_panel(outer, label)
    if stretch:
        stretch.mark(outer)
    else:
        low, high = np.interp([0.07, 0.93], [0, 1], limits)
        found = MaxNLocator(4, steps=[1, 2, 3, 4, 5, 10]).tick_values(low, high)
        outer.set_major_locator(FixedLocator([tick for tick in found if low <= tick <= high]))
        if 1e-2 < max(abs(low), abs(high)) < 1e4:
            outer.set_major_formatter(PlainFormatter(useOffset=False))
        else:  # a common factor would run into the label
            outer.set_major_formatter(SciFuncFormatter())
    # An axis takes far longer to draw than a row of markers does, and most of a triangle's are inner ones.
    ticks = np.asarray(outer.get_majorticklocs())
    for axis in group[1:]:
        getattr(axis.axes, f"share{name}")(outer.axes)
        axis.set_visible(False)
        x, y = (ticks, 0 * ticks) if name == "x" else (0 * ticks, ticks)
        marker: Any = TICKUP if name == "x" else TICKRIGHT
        marks = Line2D(x, y, linestyle="", marker=marker, color="black", markersize=3.5, markeredgewidth=0.8)
        marks.set_transform(getattr(axis.axes, f"get_{name}axis_transform")())
        axis.axes.add_artist(marks)


def _label_within_panel(axis: Axis, label: str) -> None:
    """A label that would run into its neighbour has its unit on a second line, and then smaller letters."""
    side = 0 if isinstance(axis, XAxis) else 1
    room = 0.95 * axis.axes.bbox.size[side]
    text = axis.set_label_text(label, size=_LABEL_SIZE)
    symbol, gap, unit = label.rpartition(r"\,[")
    lines = [f"{symbol}$", f"$[{unit}"]
    if text.get_window_extent().size[side] > room and gap and all(map(can_draw, lines)):
        text.set_text("\n".join(lines))
    shrunk = _LABEL_SIZE * room / max(text.get_window_extent().size[side], room)
    text.set_fontsize(max(shrunk, _SMALLEST_LABEL))


@contextmanager
def _smoothing(names: Sequence[str]) -> Iterator[None]:
    """GetDist's estimate of a density fails in many ways on samples that cannot give one."""
    try:
        yield
    except (ArithmeticError, DensitiesError, IndexError, ValueError, WeightedSampleError) as error:
        raise InputError(
            f"GetDist cannot smooth the samples of {', '.join(names)} ({error}): "
            "a chain is too short, or has hardly moved, or its numbers are too large or small to square"
        ) from None


def _keep_legend_clear(figure: Figure, diagonal: Sequence[Axes]) -> None:
    """A legend that would cover a panel goes beside the first, and grows away from the rest."""
    for legend in figure.legends:
        if legend.get_window_extent().count_overlaps([axes.bbox for axes in diagonal]):
            legend.set_loc("lower left")
            legend.set_bbox_to_anchor((1, 0), diagonal[0].transAxes)


@paper_style()
def traces(
    samples: MCSamples,
    names: Sequence[str],
    walkers: int,
    thin: int,
    *,
    synthetic: bool = False,
    caveats: Sequence[str] = (),
) -> Figure:
    """A few walkers' paths over the range that holds 95% of all of them at each step."""
    columns = 1 if len(names) <= 4 else 2 if len(names) <= 12 else 3
    rows = math.ceil(len(names) / columns)
    width, height = 4.3 * columns, 0.9 + 1.15 * rows
    figure = blank(width, height)
    margins = {
        "left": 0.9 / width,
        "right": 1 - 0.05 / width,
        "bottom": 0.45 / height,
        "top": 1 - 0.5 / height,
    }
    grid = figure.add_gridspec(rows, columns, wspace=0.28, hspace=0.26, **margins)
    stretched = stretches([samples], names)
    for index, name in enumerate(names):
        paths = np.repeat(samples[name], samples.weights.astype(int)).reshape(walkers, -1)
        stride = math.ceil(paths.shape[1] / _TRACED_STEPS)
        steps, paths = thin * np.arange(1, paths.shape[1] + 1)[::stride], paths[:, ::stride]
        axes = figure.add_subplot(grid[index])
        axes.fill_between(steps, *np.quantile(paths, [0.025, 0.975], axis=0), color="0.87", linewidth=0)
        axes.plot(steps, paths[:_TRACED_WALKERS].T, linewidth=0.5)
        axes.margins(x=0)
        axes.locator_params(nbins=4)
        axes.set_title("", y=1)
        if stretch := stretched.get(name):
            mean = stretch.inverse(
                stretch.forward(paths).mean(axis=0)
            )  # one far walker would set a plain one
            axes.plot(steps, mean, color="black", linewidth=1)
            axes.set_yscale("function", functions=(stretch.forward, stretch.inverse))
            axes.set_title(f"{stretch.kind} axis, and the mean along it", **_SCALE_NOTE)
            stretch.mark(axes.yaxis)
        else:
            axes.plot(steps, paths.mean(axis=0), color="black", linewidth=1)
        axes.set_ylabel(f"${_label(samples.paramNames.parWithName(name))}$")
        if index >= len(names) - columns:
            axes.set_xlabel("step")
        else:
            axes.xaxis.set_visible(False)
    figure.suptitle(
        f"{_TRACED_WALKERS} of {walkers} walkers, with the mean and 95% range of all",
        fontsize=11,
        y=1 - 0.05 / height,
    )
    for column in range(columns):
        line_up_labels([axes.yaxis for axes in figure.axes[column::columns]])
    return finished(figure, synthetic=synthetic, caveats=caveats)
