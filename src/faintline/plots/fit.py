"""Data against the best-fit model, by component, with residuals."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from faintline.core.arrays import Array
from faintline.plots.style import (
    COLOURS,
    blank,
    file_name,
    finished,
    label_or_text,
    label_plainly,
    line_up_labels,
    literal,
    paper_style,
    shade,
    shade_key,
)

PANELS_ON_A_PAGE, _SIDE = 20, 5  # if they run on; and the most rows and columns, if they line up
_WIDTH, _HEIGHT = 3.2, 2.75  # inches, of a panel with its labels
_TITLE_SIZE, _SMALL_TITLE = 11, 8  # points
_TIMES = "\N{MULTIPLICATION SIGN}"
_LONE_ZOOM = 1.3
_SPECTRA, _WIDE = ("bandpowers", "power_3d"), 8  # the range of abscissae beyond which the axis is logarithmic
_Page: TypeAlias = dict[tuple[int, int], str]
_POINTS: dict[str, Any] = {"fmt": "o", "color": "black", "markersize": 3.5, "linewidth": 1, "zorder": 3}


def _pages(layout: Mapping[str, Any]) -> list[_Page]:
    """The panels of each page. They keep to their cells if those fill half of a grid, or else run on."""
    panels = list(dict.fromkeys(layout["panels"]))
    cells = {tuple(layout.get("cells", {}).get(panel, (0, 0))): panel for panel in panels}
    rows, columns = (sorted({cell[side] for cell in cells}) for side in (0, 1))
    if len(cells) == len(panels):
        panels = [cells[cell] for cell in sorted(cells)]
        if min(len(rows), len(columns)) > 1 and 2 * len(cells) > len(rows) * len(columns):
            blocks = itertools.product(
                *(np.array_split(side, math.ceil(len(side) / _SIDE)) for side in (rows, columns))
            )
            pages = (
                {
                    (i, j): cells[row, column]
                    for i, row in enumerate(down)
                    for j, column in enumerate(across)
                    if (row, column) in cells
                }
                for down, across in blocks
            )
            return [page for page in pages if page]
    width = min(4, len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels))))
    return [
        {divmod(index, width): panel for index, panel in enumerate(panels[start : start + PANELS_ON_A_PAGE])}
        for start in range(0, len(panels), PANELS_ON_A_PAGE)
    ]


def page_count(fit: Mapping[str, Any]) -> int:
    return len(_pages(fit["layout"]))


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


def _set_title(axes: Axes, text: str) -> None:
    """One that would run into the next panel's is set smaller, and then on two lines."""
    title = axes.set_title(text, fontsize=_TITLE_SIZE, y=1, pad=4)
    room = 1.15 * axes.bbox.width
    if title.get_window_extent().width > room * _TITLE_SIZE / _SMALL_TITLE:
        title.set_text(text.replace(f" {_TIMES} ", f"\n{_TIMES} ", 1))
        title.set_fontsize(_SMALL_TITLE)
    title.set_fontsize(float(title.get_fontsize()) * room / max(title.get_window_extent().width, room))


@paper_style()
def fit_page(
    fit: Mapping[str, Any], page: int = 1, *, synthetic: bool = False, caveats: Sequence[str] = ()
) -> Figure:
    """A `page` of one likelihood's entry in fit.json, with a panel for each field or pair."""
    layout = fit["layout"]
    panels, of_rows, x = _pages(layout)[page - 1], np.array(layout["panels"]), np.array(layout["x"])
    rows, columns = np.max(list(panels), axis=0) + 1
    width, height = _WIDTH * columns, _HEIGHT * rows
    zoom = _LONE_ZOOM if len(panels) == 1 else 1
    figure = blank(zoom * width, zoom * height)
    legend: dict[str, Any] = {"data": None}
    sides: dict[int, list[Axis]] = {}
    log_x = _is_logarithmic(fit["kind"], x)
    for (row, column), panel in panels.items():
        left, base = (_WIDTH * column + 0.6) / width, (_HEIGHT * (rows - 1 - row) + 0.25) / height
        bottom = figure.add_axes((left, base, 2.45 / width, 0.55 / height))
        top = figure.add_axes((left, base + 0.55 / height, 2.45 / width, 1.65 / height), sharex=bottom)
        chosen = np.flatnonzero(of_rows == panel)
        _panel(top, bottom, fit, chosen[np.argsort(x[chosen])])
        _set_title(top, literal(layout.get("titles", {}).get(panel, panel)))
        bottom.set_title("", y=1)
        top.tick_params(labelbottom=False)
        # A label is left out where its neighbour's says the same.
        label = layout["y_labels"][panel]
        if layout["y_labels"].get(panels.get((row, column - 1))) != label:
            top.set_ylabel(label_or_text(label))
            bottom.set_ylabel(r"$\Delta/\sigma$")
        sides.setdefault(column, []).extend([top.yaxis, bottom.yaxis])
        if (row + 1, column) not in panels:
            bottom.set_xlabel(label_or_text(layout["x_label"]))
        for axes in (top, bottom):
            axes.xaxis.set_label_coords(0.5, -0.4 / zoom)
        if layout["x_names"]:
            _name_places(bottom, layout["x_names"])
        elif log_x:
            _logarithmic_x(bottom, x[chosen])
        else:
            bottom.locator_params(axis="x", nbins=5)
        handles, labels = top.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    for group in sides.values():
        line_up_labels(group)
    if fit.get("quantiles") is not None:
        note = f" ({literal(fit['quantiles_note'])})" if fit["quantiles_note"] else ""
        legend["posterior, 68% and 95%" + note] = shade_key()
    # Below the last row's labels, however long they are.
    lowest = (figure.axes[-2].xaxis.get_tightbbox() or figure.bbox).y0 / figure.bbox.height
    place: dict[str, Any] = {
        "bbox_to_anchor": (0.5 + 0.2 / width, lowest),
        "ncols": min(len(legend), 2 * columns),
    }
    figure.legend(
        list(legend.values()), list(legend), loc="upper center", fontsize=10, columnspacing=1.2, **place
    )
    return finished(figure, synthetic=synthetic, caveats=caveats)


def _is_logarithmic(kind: str, x: Array) -> bool:
    """Whether a fit's multipoles or wavenumbers span so much that its panels need a logarithmic axis."""
    return kind in _SPECTRA and 0 < x.min() < x.max() / _WIDE


def _logarithmic_x(axes: Axes, x: Array) -> None:
    axes.set_xscale("log")
    axes.set_xlim(x.min() / 1.2, x.max() * 1.2)
    label_plainly(axes.xaxis, x.min(), x.max())


def _name_places(axes: Axes, names: Sequence[str]) -> None:
    is_crowded = len(names) * max(map(len, names)) > 32
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(
        range(len(names)), map(literal, names), **({"rotation": 90} if len(names) > 10 else slant)
    )
    axes.set_xlim(-0.5, len(names) - 0.5)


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
    quantiles = shown(fit["quantiles"]) if fit.get("quantiles") is not None else np.empty(0)
    # Rows that are named, not placed along an axis, are not joined by lines.
    joined = len(rows) > 1 and not layout["x_names"]
    style: dict[str, Any] = {} if joined else {"linestyle": "none", "marker": "_", "markersize": 22}
    # Files of earlier releases have no limits, log_y, pulls or quantiles.
    if layout.get("limits"):
        _points_and_limits(top, x, value, errors, np.array(layout["limits"])[rows])
    else:
        top.errorbar(x, value, errors, label="data", **_POINTS)
    top.plot(x, model, color=COLOURS[0], label="best fit", linewidth=1.4, zorder=2.5, **style)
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
    bottom.axhspan(-1, 1, color="0.92", linewidth=0, zorder=0)
    bottom.axhline(0, color=COLOURS[0], linewidth=1)
    bottom.plot(x, pulls, "o", color="black", markersize=3.5)
    bottom.set(ylim=(-reach, reach))
    bottom.yaxis.set_major_locator(MaxNLocator(4, symmetric=True, integer=True))
    if quantiles.size:
        with np.errstate(invalid="ignore", divide="ignore"):
            offsets = (quantiles - model) / errors.mean(axis=0)
        for axes, heights in [(top, quantiles)] + [(bottom, offsets)] * (fit.get("pulls") is None):
            _band(axes, x, heights, joined)
    if fit["kind"] in _SPECTRA and joined:
        _power_scale(top, value, errors, are_positive=bool((np.array(fit["value"], dtype=float) > 0).all()))
    if top.get_yscale() == "linear":
        top.locator_params(axis="y", nbins=5)
        top.yaxis.get_offset_text().set(size=9, x=-0.2)


def _band(axes: Axes, x: Array, quantiles: Array, joined: bool) -> None:
    if joined:
        shade(axes, x, quantiles)
        return
    half = 0.25 if x.size > 1 or not x[0] else 0.02 * abs(x[0])
    # A box about each row, with gaps between them.
    boxes = quantiles[..., None] * [1, 1, np.nan]
    shade(axes, (x[:, None] + [-half, half, half]).ravel(), boxes.reshape(len(quantiles), -1))


def _power_scale(axes: Axes, value: Array, errors: Array, *, are_positive: bool) -> None:
    """Logarithmic if all of a fit's powers `are_positive`. Others that span decades are linear about zero."""
    reach = np.abs(value) + errors.max(axis=0)
    span = reach.max() / reach.min() if reach.min() > 0 else 1
    if (are_positive and span > 4) or (span > 50 and (value > errors[0]).all()):
        axes.set_yscale("log")
        axes.set_ylim(min(value.min() / 3, reach.max() / 100), 1.5 * max(reach.max(), axes.dataLim.y1))
        axes.yaxis.set_minor_locator(NullLocator())
    elif span > 50:
        linear = 10 ** math.ceil(math.log10(reach.min()))
        axes.set_yscale("symlog", linthresh=linear)
        low, high = axes.get_ylim()
        ticks = [0, *np.outer([-1, 1], linear * 10.0 ** np.arange(30)).flat]
        axes.set_yticks([tick for tick in ticks if low <= tick <= high])
