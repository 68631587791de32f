"""A planned survey's P(k), and how well each bin of it would be measured."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faintline.plots.style import COLOURS, finished, label_plainly, literal, paper_style
from faintline.plots.summary_tables import needed_noise

_LOWEST_RATIO = 1e-3  # of the best bin's signal-to-noise, below which the axis ends


@paper_style()
def power_figure(summary: Mapping[str, Any]) -> Figure:
    """From what forecast.json has under "power". Spectra of each unit share a column."""
    spectra, needed = summary["spectra"], summary["needed"]
    units = list(dict.fromkeys(each["unit"] for each in spectra.values()))
    rows = 1 if needed else 2
    figure = Figure(figsize=(1 + 5.2 * len(units), 2.2 + 2 * rows), layout="constrained")
    grid = figure.subplots(rows, len(units), sharex=True, squeeze=False, height_ratios=[3, 2][:rows])
    for column, unit in zip(grid.T, units, strict=True):
        own = {name: each for name, each in spectra.items() if each["unit"] == unit}
        for (name, each), colour in zip(own.items(), cycle(COLOURS)):
            _draw(list(column), name, each, colour)
        power = np.abs(np.concatenate([each["power"] for each in own.values()]))
        if power.any():
            column[0].set(yscale="log", ylim=(power[power > 0].min() / 4, power.max() * 6))
        column[0].set(xscale="log", ylabel=f"$P(k)$ [{_in_latex(unit)}]")
        column[0].legend(fontsize=9)
        column[-1].set_xlabel(r"$k$ [Mpc$^{-1}$]")
        label_plainly(column[-1].xaxis, *column[-1].get_xlim())
        if not needed and (best := max(np.max(each["signal_to_noise"]) for each in own.values())):
            column[1].set(yscale="log", ylabel="signal-to-noise in a bin")
            column[1].set_ylim(max(column[1].get_ylim()[0], best * _LOWEST_RATIO), 2 * best)
            label_plainly(column[1].yaxis, *column[1].get_ylim())
            column[1].axhline(1, color="0.6", linewidth=0.6)
    title = needed_noise(needed)[0] if needed else f"signal-to-noise {summary['signal_to_noise']:.3g} in all"
    grid[0, 0].set_title(f"Forecast: {title}".replace("^2", "$^2$"), fontsize=10, loc="left", wrap=True)
    return finished(figure, synthetic=True)


def _draw(column: list[Axes], name: str, spectrum: Mapping[str, Any], colour: str) -> None:
    label = literal(name).replace(" x ", " \N{MULTIPLICATION SIGN} ") + f", $z$ = {spectrum['z']:.3g}"
    k, power = spectrum["k"], np.abs(spectrum["power"])
    if spectrum["error"] is None:
        column[0].plot(k, power, "o-", color=colour, markersize=3, label=label)
        return
    label += f": {spectrum['total']:.2g}" + r"$\,\sigma$"
    column[0].errorbar(
        k, power, spectrum["error"], fmt="o-", color=colour, markersize=3, elinewidth=0.7, label=label
    )
    edges = np.column_stack([spectrum["k_min"], spectrum["k_max"]]).ravel()
    column[1].plot(edges, np.repeat(spectrum["signal_to_noise"], 2), color=colour)


def _in_latex(unit: str) -> str:
    unit = unit.replace("uK", r"$\mu$K").replace("_CMB", r"$_\mathrm{CMB}$")
    return unit.replace("^2", "$^2$").replace("^3", "$^3$")
