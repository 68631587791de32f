"""Runs side by side: their line intensities, profile likelihoods and predictive checks."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.interpolate import PchipInterpolator

from faintline.plots.posterior import drawable
from faintline.plots.style import COLOURS, finished, literal, paper_style

_Runs = Mapping[str, Mapping[str, Any]]
_MAX_LINES, _MAX_CHECKS = 6, 24


def figures_of(runs: _Runs) -> dict[str, Callable[[], Figure]]:
    """How to draw each figure of the `runs` of comparison.json, leaving out any that would be empty."""
    synthetic = any(run["synthetic"] for run in runs.values())
    figures: dict[str, Callable[[], Figure]] = {}
    if len(runs) > 1 and any(run["lines"] for run in runs.values()):
        figures["robustness"] = partial(robustness, runs, synthetic=synthetic)
    if tested := {_marked(title, run): run["null"] for title, run in runs.items() if run["null"]}:
        figures["profile"] = partial(profiles, tested, synthetic=synthetic)
    if checked := {title: run for title, run in runs.items() if run["predictive"]["checks"]}:
        figures["predictive"] = partial(predictive, checked, synthetic=synthetic)
    return figures


@paper_style()
def robustness(runs: _Runs, *, synthetic: bool = False) -> Figure:
    """Each run's median, 68% and 95% intervals, beside its goodness of fit."""
    labels = {name: entry["label"] for run in runs.values() for name, entry in run["lines"].items()}
    names = list(labels)[:_MAX_LINES]
    figure = Figure(figsize=(4.2 + 2.4 * len(names), 1.2 + 0.32 * len(runs)), layout="constrained")
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        axes.axvline(0, color="0.5", linewidth=0.8)
        for row, run in enumerate(runs.values()):
            if entry := run["lines"].get(name):
                colour = COLOURS[1] if run["poor_fit"] else COLOURS[0]
                for level, width in (("95", 1.0), ("68", 3.2)):
                    limits = entry["intervals"][level]
                    axes.hlines(row, limits["lower"], limits["upper"], colour, linewidth=width)
                axes.plot(entry["median"], row, "o", color=colour, markerfacecolor="white")
        axes.set_xlabel(f"${drawable(labels[name])}$")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.tick_params(axis="y", length=0)
    _name_rows(panels[0], runs)
    fits = panels[-1].secondary_yaxis("right")
    fits.set_ticks(
        range(len(runs)), [rf"$\chi^2$ = {run['chi2']:.0f} / {run['dof']}" for run in runs.values()]
    )
    fits.tick_params(length=0)
    title = "Medians, with 68% and 95% intervals"
    if any(run["poor_fit"] for run in runs.values()):
        title += "; orange marks a poor fit"
    figure.suptitle(title, fontsize=11)
    return finished(figure, synthetic=synthetic)


@paper_style()
def profiles(tests: _Runs, *, synthetic: bool = False) -> Figure:
    """A panel for each parameter that was tested, with a curve for each run."""
    labels = {test["parameter"]: test["posterior"]["label"] for test in tests.values()}
    legend_width = 2.2 if len(tests) > 1 else 0
    figure = Figure(figsize=(4.6 * len(labels) + legend_width, 3.8), layout="constrained")
    panels = dict(zip(labels, figure.subplots(1, len(labels), squeeze=False)[0], strict=True))
    curves = []
    for index, test in enumerate(tests.values()):
        values, rise = (np.array(test["profile"][key]) for key in ("values", "delta_chi2"))
        # The signed root of a profile is nearly straight, so it is what is interpolated.
        root = PchipInterpolator(values, np.sqrt(rise) * np.sign(values - values[rise.argmin()]))
        fine = np.linspace(values[0], values[-1], 300)
        colour = COLOURS[index % len(COLOURS)]
        dashes = ("-", "--", ":", "-.")[index // len(COLOURS) % 4]
        axes = panels[test["parameter"]]
        curves += axes.plot(fine, root(fine) ** 2, dashes, color=colour)
        axes.plot(test["value"], test["delta_chi2"], "o", color=colour, markersize=4)
    for name, axes in panels.items():
        axes.axvline(next(iter(tests.values()))["value"], color="0.5", linewidth=0.8, zorder=0)
        axes.axhline(3.841, color="0.5", linewidth=0.8, linestyle=":", zorder=0)
        axes.annotate(
            "95%", (0.99, 3.841), xycoords=("axes fraction", "data"), ha="right", va="bottom", color="0.4"
        )
        axes.set(xlabel=f"${drawable(labels[name])}$", ylabel=r"$\Delta\chi^2$", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(6))
    if len(tests) > 1:
        figure.legend(curves, list(map(literal, tests)), loc="outside right center", fontsize=10)
    return finished(figure, synthetic=synthetic)


@paper_style()
def predictive(runs: _Runs, *, synthetic: bool = False) -> Figure:
    """The p-value of all the data and of each part, or of the worst parts if there are many."""
    table: dict[str, dict[str, float]] = {
        "all": {title: run["predictive"]["p"] for title, run in runs.items()}
    }
    for title, run in runs.items():
        checks = run["predictive"]["checks"]
        several = len({check["likelihood"] for check in checks}) > 1
        for check in checks:
            whole = f"{check['likelihood']} {check['part']}" if several else check["part"]
            if name := whole.strip():
                table.setdefault(f"{name} ", {})[title] = check["p"]  # spaced, so that none is "all"
    worst = sorted(list(table)[1:], key=lambda name: min(table[name].values()))[:_MAX_CHECKS]
    names = [name for name in table if name == "all" or name in worst]
    p = np.array([[table[name].get(title, np.nan) for name in names] for title in runs])
    upright = max(map(len, names)) <= 7
    size = (3 + 0.62 * len(names), 0.9 + 0.32 * len(runs) + (0 if upright else 0.9))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.imshow(np.maximum(p, 1e-4), cmap="Oranges_r", norm=LogNorm(1e-5, 0.2), aspect="auto")
    for (row, column), chance in np.ndenumerate(p):
        if not np.isnan(chance):
            text = f"{chance:.2f}" if chance >= 0.01 else f"{chance:.0e}".replace("e-0", "e-")
            colour = "white" if chance < 1e-3 else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=10)
    slant: dict[str, Any] = {} if upright else {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), [literal(name.strip()) for name in names], **slant)
    axes.tick_params(length=0)
    _name_rows(axes, runs)
    axes.set_title("Posterior predictive $p$", fontsize=11)
    return finished(figure, synthetic=synthetic)


def _marked(title: str, run: Mapping[str, Any]) -> str:
    doubts = {"not converged": not run["converged"], "has warnings": run["warnings"]}
    marks = [mark for mark, applies in doubts.items() if applies]
    return f"{title} ({', '.join(marks)})" if marks else title


def _name_rows(axes: Axes, runs: _Runs) -> None:
    axes.set_yticks(range(len(runs)), [literal(_marked(title, run)) for title, run in runs.items()])
    axes.set_ylim(len(runs) - 0.5, -0.5)
