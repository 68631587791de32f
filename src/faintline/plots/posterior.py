"""Triangle plots and traces."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from getdist import MCSamples, ParamInfo
from getdist import plots as getdist_plots
from getdist.chains import WeightedSampleError
from getdist.densities import DensitiesError
from getdist.matplotlib_ext import SciFuncFormatter
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.chains import quiet
from faintline.plots.style import COLOURS, can_draw, finished, literal, paper_style, shortened
from faintline.plots.tails import Stretch, evened, quantiles, stretches

_TRACED_WALKERS, _TRACED_STEPS = 4, 500
_SCALE_NOTE: dict[str, Any] = {"loc": "right", "size": 9, "color": "0.35", "pad": 3}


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
    for samples in runs.values():
        for parameter in samples.paramNames.names:
            if parameter.name in names:
                parameter.label = _label(parameter)
    plotter = getdist_plots.get_subplot_plotter(subplot_size=max(1.25, 4.5 / len(names)))
    settings = plotter.settings
    settings.tight_layout = False
    settings.scaling = False
    settings.figure_legend_frame = False
    settings.axes_fontsize = 10
    settings.axes_labelsize = settings.legend_fontsize = 13
    settings.axis_tick_x_rotation = 45
    settings.axis_tick_powerlimits = (-3, 4)
    settings.num_plot_contours = 2
    colours = [COLOURS[index % len(COLOURS)] for index in range(len(runs))]
    with quiet(), _smoothing(names):
        stretched = stretches(list(runs.values()), names)
        plotter.triangle_plot(
            [evened(run, names, stretched) for run in runs.values()],
            list(names),
            filled=[not outline for outline in outlined] or True,
            param_limits=_without_long_tails(runs, [name for name in names if name not in stretched]),
            contour_colors=colours,
            legend_labels=[literal(name) for name in runs] if len(runs) > 1 else [],
            legend_loc="upper right",
        )
    figure = plotter.fig
    figure.subplots_adjust(left=0.1, bottom=0.1, right=1, top=0.995, wspace=0, hspace=0)
    for index, name in enumerate(names):
        if name in stretched:
            held = [quantiles(run, name, [0.01, 0.99]) for run in runs.values()]
            _restore_unit(plotter.subplots, index, stretched[name], np.ravel(held))
    # GetDist's own tick finder is slow, and can leave an axis with a single tick.
    for (row, column), axes in np.ndenumerate(plotter.subplots):
        if axes is None:
            continue
        ticked = [axes.xaxis, axes.yaxis] if row > column else [axes.xaxis]
        for axis, name in zip(ticked, (names[column], names[row]), strict=False):
            if name in stretched:
                continue
            low, high = np.interp([0.07, 0.93], [0, 1], axis.get_view_interval())
            ticks = MaxNLocator(4, steps=[1, 2, 3, 4, 5, 10]).tick_values(low, high)
            axis.set_ticks([tick for tick in ticks if low <= tick <= high])
            if not 1e-2 < max(abs(low), abs(high)) < 1e4:
                axis.set_major_formatter(SciFuncFormatter())  # a common factor would run into the label
    _keep_legend_clear(figure, plotter.subplots)
    figure.align_labels()
    pyplot.close(figure)
    return finished(figure, synthetic=synthetic, caveats=caveats)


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


def _restore_unit(panels: np.ndarray, index: int, stretch: Stretch, held: Array) -> None:
    """Give a parameter that was drawn along `stretch` its own values back, so that users can add to a panel.

    Its axes close in on the contours and the values `held`.
    """
    diagonal = panels[index, index]
    across, beside = panels[index:, index], panels[index, :index]
    seen = [stretch.forward(held)]
    for side, group in enumerate((across, beside)):
        for path in (
            path for axes in group for contours in axes.collections for path in contours.get_paths()
        ):
            seen.append(path.vertices[:, side].copy())
            path.vertices = path.vertices.copy()
            path.vertices[:, side] = stretch.inverse(seen[-1])
    for line in diagonal.lines:
        line.set_xdata(stretch.inverse(line.get_xdata()))
    low, high = np.concatenate(seen).min(), np.concatenate(seen).max()
    margin = 0.06 * (high - low)
    widest = [*diagonal.get_xlim(), *seen[0]]  # GetDist stops at one run's bound, though another has none
    limits = stretch.inverse(np.clip([low - margin, high + margin], min(widest), max(widest)))
    # A column shares its x axis, and a row its y axis.
    functions = (stretch.forward, stretch.inverse)
    diagonal.set_xscale("function", functions=functions)
    diagonal.set_xlim(limits)
    stretch.mark(diagonal.xaxis)
    if index:
        beside[0].set_yscale("function", functions=functions)
        beside[0].set_ylim(limits)
        stretch.mark(beside[0].yaxis)
    diagonal.set_title(f"{stretch.kind} axis", **_SCALE_NOTE)


def _keep_legend_clear(figure: Figure, panels: np.ndarray) -> None:
    """A legend that would cover a panel goes beside the first, and grows away from the rest."""
    for legend in figure.legends:
        if legend.get_window_extent().count_overlaps([axes.bbox for axes in panels.diagonal()]):
            legend.set_loc("lower left")
            legend.set_bbox_to_anchor((1, 0), panels[0, 0].transAxes)


def _without_long_tails(runs: Mapping[str, MCSamples], names: Sequence[str]) -> dict[str, tuple[None, float]]:
    """Upper axis limits for parameters whose last per cent would squeeze their contours into a corner."""
    limits = {}
    for name in names:
        median, high, top = np.max(
            [quantiles(run, name, [0.5, 0.985, 0.999]) for run in runs.values()], axis=0
        )
        if top - median > 1.8 * (high - median):
            limits[name] = (None, high)
    return limits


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
    figure = Figure(figsize=(1.5 + 3.6 * columns, 0.6 + 1.15 * rows), layout="constrained")
    stretched = stretches([samples], names)
    for index, name in enumerate(names):
        paths = np.repeat(samples[name], samples.weights.astype(int)).reshape(walkers, -1)
        stride = math.ceil(paths.shape[1] / _TRACED_STEPS)
        steps, paths = thin * np.arange(1, paths.shape[1] + 1)[::stride], paths[:, ::stride]
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.fill_between(steps, *np.quantile(paths, [0.025, 0.975], axis=0), color="0.87", linewidth=0)
        axes.plot(steps, paths[:_TRACED_WALKERS].T, linewidth=0.5)
        axes.margins(x=0)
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
            axes.tick_params(labelbottom=False)
    figure.suptitle(
        f"{_TRACED_WALKERS} of {walkers} walkers, with the mean and 95% range of all", fontsize=11
    )
    figure.align_ylabels()
    return finished(figure, synthetic=synthetic, caveats=caveats)
