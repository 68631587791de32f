"""Data against the best-fit model, by component, with residuals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from faintline.core.arrays import Array
from faintline.plots.style import COLOURS, can_draw, file_name, finished, literal, paper_style

PANELS_ON_A_PAGE = 20
_POINTS: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 3.5, "linewidth": 1, "zorder": 3}


def page_count(fit: Mapping[str, Any]) -> int:
    return math.ceil(len(set(fit["layout"]["panels"])) / PANELS_ON_A_PAGE)


def fit_stems(name: str, fit: Mapping[str, Any]) -> list[str]:
    """The file name of each page, without its extension."""
    return [f"fit_{name}_{page + 1}" if page else f"fit_{name}" for page in range(page_count(fit))]


def named_for_files(fits: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Likelihoods' names, by ones under which no two share a file, even where letter case does not count."""
    named: dict[str, str] = {}
    taken: set[str] = set()
    for name, fit in fits.items():
        safe = file_name(name)
        while taken & (stems := {stem.casefold() for stem in fit_stems(safe, fit)}):
            safe += "_"
        named[safe] = name
        taken |= stems
    return named


def _axis_label(text: str) -> str:
    return text if can_draw(text) else literal(text)


@paper_style()
def fit_page(
    fit: Mapping[str, Any], page: int = 1, *, synthetic: bool = False, caveats: Sequence[str] = ()
) -> Figure:
    """A `page` of one likelihood's entry in fit.json, with a panel for each field or pair."""
    layout = fit["layout"]
    panels = list(dict.fromkeys(layout["panels"]))[(page - 1) * PANELS_ON_A_PAGE : page * PANELS_ON_A_PAGE]
    columns = min(4, len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels))))
    rows = math.ceil(len(panels) / columns)
    width, height = 3.7 * columns, 3.6 * rows  # inches
    figure = Figure(figsize=(width, height))
    legend: dict[str, Any] = {"data": None}
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        left, base = (3.7 * column + 0.8) / width, (3.6 * (rows - 1 - row) + 0.55) / height
        bottom = figure.add_axes((left, base, 2.85 / width, 0.7 / height))
        top = figure.add_axes((left, base + 0.7 / height, 2.85 / width, 2.0 / height), sharex=bottom)
        chosen = np.flatnonzero(np.array(layout["panels"]) == panel)
        _panel(top, bottom, fit, chosen[np.argsort(np.array(layout["x"])[chosen])])
        top.set_title(literal(panel), fontsize=11)
        top.set_ylabel(_axis_label(layout["y_labels"][panel]))
        top.tick_params(labelbottom=False)
        for axes in (top, bottom):
            axes.yaxis.set_label_coords(-0.17, 0.5)
        bottom.set_xlabel(_axis_label(layout["x_label"]))
        if layout["x_names"]:
            names = [literal(name) for name in layout["x_names"]]
            bottom.set_xticks(range(len(names)), names, rotation=90 if len(names) > 6 else 0)
            bottom.set_xlim(-0.5, len(names) - 0.5)
        handles, labels = top.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    placement: dict[str, Any] = {
        "bbox_to_anchor": (0.5 + 0.375 / width, 0.1 / height),
        "ncols": min(len(legend), 1 + 2 * columns),
    }
    figure.legend(list(legend.values()), list(legend), loc="upper center", **placement)
    return finished(figure, synthetic=synthetic, caveats=caveats)


def _points_and_limits(axes: Axes, x: Array, value: Array, errors: Array, sides: Array) -> None:
    """Limits have the error bar of the side that binds. An empty bin is marked at the top of its range."""
    is_empty = value == 0
    axes.errorbar(x, np.where(is_empty | (sides != 0), np.nan, value), errors, label="data", **_POINTS)
    value = np.where(is_empty, errors[1], value)
    errors = errors * [sides < 0, sides > 0] * ~is_empty
    for label, marker, rows in (
        ("upper limit", "v", ~is_empty & (sides > 0)),
        ("lower limit", "^", ~is_empty & (sides < 0)),
        ("empty bin", "1", is_empty),
    ):
        if rows.any():
            look: dict[str, Any] = _POINTS | {"fmt": marker, "markersize": 7, "markerfacecolor": "white"}
            axes.errorbar(x[rows], value[rows], errors[:, rows], label=label, **look)


def _panel(top: Axes, bottom: Axes, fit: Mapping[str, Any], rows: np.ndarray) -> None:
    layout = fit["layout"]
    x = np.array(layout["x"])[rows]

    def shown(values: Any) -> Array:
        return (np.array(values, dtype=float) * layout["y_factor"])[..., rows]

    value, errors, model = shown(fit["value"]), np.abs(shown(fit["errors"])), shown(fit["model"])
    # Rows that are named, not placed along an axis, are not joined by lines.
    joined = len(rows) > 1 and not layout["x_names"]
    style: dict[str, Any] = {} if joined else {"linestyle": "none", "marker": "_", "markersize": 22}
    # Files of earlier releases have no limits, log_y or pulls.
    if layout.get("limits"):
        _points_and_limits(top, x, value, errors, np.array(layout["limits"])[rows])
    else:
        top.errorbar(x, value, errors, label="data", **_POINTS)
    top.plot(x, model, color=COLOURS[0], label="best fit", linewidth=1.8, **style)
    dashes = ("--", "-.", ":")
    for index, (name, part) in enumerate(fit["components"].items()):
        if len(fit["components"]) > 1 and np.abs(shown(part)).max() > 1e-3 * np.abs(model).max():
            look: dict[str, Any] = {
                "linestyle": dashes[index % 3],
                "color": COLOURS[1 + index % (len(COLOURS) - 1)],
            } | style
            label = literal(name).replace("CII", "[CII]").replace(" x ", " \N{MULTIPLICATION SIGN} ")
            top.plot(x, shown(part), label=label, **look)
    with np.errstate(invalid="ignore", divide="ignore"):
        pulls = (value - model) / np.where(value > model, errors[0], errors[1])
    if fit.get("pulls") is not None:
        pulls = np.array(fit["pulls"], dtype=float)[rows]
    if layout.get("log_y"):
        marks = np.concatenate([value - errors[0], value + errors[1]])
        top.set_yscale("log")
        top.set_ylim(bottom=max(top.get_ylim()[0], marks[marks > 0].min() / 1e3))
    reach = max(3.3, 1.15 * np.max(np.abs(pulls), initial=0, where=np.isfinite(pulls)))
    bottom.axhspan(-1, 1, color="0.9", linewidth=0)
    bottom.axhline(0, color=COLOURS[0], linewidth=1)
    bottom.plot(x, pulls, "o", color="black", markersize=3.5)
    bottom.set(ylim=(-reach, reach), ylabel=r"$\Delta/\sigma$")
    bottom.yaxis.set_major_locator(MaxNLocator(4, symmetric=True, integer=True))
    if joined and x.min() > 0 and x.max() > 30 * x.min() and fit["kind"] == "bandpowers":
        bottom.set_xscale("log")
    if joined and fit["kind"] == "power_3d":
        _power_scales(top, x, value, errors)


def _power_scales(axes: Axes, k: Array, value: Array, errors: Array) -> None:
    """Powers span decades and can be negative, so the ordinate is linear only within the best errors."""
    if k.min() > 0 and k.max() > 10 * k.min():
        axes.set_xscale("log")
        # Over one decade, the labels of the minor ticks would run into one another.
        axes.xaxis.set_minor_formatter(NullFormatter())
        if k.max() < 40 * k.min():
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter("{x:g}")
    reach = np.abs(value) + errors.max(axis=0)
    if reach.max() < 20 * reach.min():
        return
    if (value > errors[0]).all():
        axes.set_yscale("log")
    else:
        linear = 10 ** math.ceil(math.log10(reach.min()))
        axes.set_yscale("symlog", linthresh=linear)
        low, high = axes.get_ylim()
        ticks = [0, *np.outer([-1, 1], linear * 10.0 ** np.arange(30)).flat]
        axes.set_yticks([tick for tick in ticks if low <= tick <= high])
