"""Figures of a calibration. `titles` name the channels, and k is in 1/arcmin."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from faintline.core.arrays import Array
from faintline.plots.style import COLOURS, finished, label_plainly, paper_style
from faintline.records.residuals import Tabulated

_K_LABEL = "$k$ [1/arcmin]"
_QUANTITY_LABELS = {
    "residual": "residual at the usual stack\n[{unit}]",
    "leak": "line from other channels\n[{unit}]",
    "seen": "unmasked area / whole field",
    "field": "unmasked area / cosmic mean",
}
_PART_LABELS = {
    "line": "the line",
    "CO_faint": "faint CO",
    "CI_faint": "faint [CI]",
    "faint": "faint CO + [CI]",
}


def _grid(rows: int, columns: int, **sharing: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=(0.6 + 3.0 * columns, 0.6 + 2.5 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def _legend(figure: Figure, axes: Any) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 4))


def _log_k(axes: Any, k: Array) -> None:
    axes.set(xscale="log", xlabel=_K_LABEL)
    label_plainly(axes.xaxis, k[0], k[-1])


@paper_style()
def field_distributions(values: Mapping[str, Array], titles: Sequence[str], unit: str) -> Figure:
    """The sorted `values`, shaped (channel, field), against Gaussian scores, over the prior's curves."""
    figure, panels = _grid(2, 2)
    count = values["residual"].shape[1]
    scores = ndtri(np.arange(1, count + 1) / (count + 1))
    curve = np.linspace(-1, 1, 101) * (scores[-1] + 0.3)
    for axes, (name, label) in zip(panels.flat, _QUANTITY_LABELS.items(), strict=True):
        for own, title in zip(every := values[name], titles, strict=True):
            (line,) = axes.plot(curve, Tabulated.of(own).value(curve), label=title)
            axes.plot(scores, np.sort(own), "o", markersize=2.5, color=line.get_color())
        axes.set(xlabel="Gaussian score", ylabel=label.format(unit=unit))
        if every.min() > 0:
            axes.set_yscale("log")
            label_plainly(axes.yaxis, *axes.get_ylim())
        else:  # linear through the bulk, with room for a wild field
            bulk = 10 ** np.ceil(np.log10(np.median(np.abs(every))))
            if np.abs(every).max() > 3 * bulk:  # a shorter axis would have no round labels
                axes.set_yscale("symlog", linthresh=bulk)
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=min(len(titles), 3)
    )
    figure.suptitle(f"{count} fields (points) and the prior (curves)", fontsize=11)
    return finished(figure, synthetic=True)


@paper_style()
def scatter_between_fields(k: Array, powers: Mapping[str, Array], titles: Sequence[str]) -> Figure:
    """Each part's mean power, and the range that holds 68% of the fields."""
    figure, (panels,) = _grid(1, len(titles), sharey=True)
    for index, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        for colour, (name, power) in zip(COLOURS, powers.items(), strict=False):
            axes.plot(k, power[:, index].mean(axis=0), color=colour, label=_PART_LABELS[name])
            axes.fill_between(
                k, *np.quantile(power[:, index], [0.16, 0.84], axis=0), color=colour, alpha=0.25, linewidth=0
            )
        axes.set(yscale="log", title=title)
        _log_k(axes, k)
    panels[0].set_ylabel("$P(k)$ over 5 GHz [Jy$^2$/sr]")
    _legend(figure, panels[0])
    return finished(figure, synthetic=True)


@paper_style()
def mask_bias(k: Array, ratios: Array, modes: Array, titles: Sequence[str]) -> Figure:
    """The mean relative error that the mask makes, beside a Gaussian map's sample variance."""
    figure, (panels,) = _grid(1, len(titles), sharey=True)
    gaussian = 100 * np.sqrt(2 / modes / len(ratios))
    for axes, title, ratio in zip(panels, titles, 100 * (ratios.swapaxes(0, 1) - 1), strict=True):
        axes.fill_between(
            k, -gaussian, gaussian, color=COLOURS[5], alpha=0.4, linewidth=0, label="error for Gaussian maps"
        )
        error = ratio.std(axis=0, ddof=1) / np.sqrt(len(ratio))
        axes.errorbar(
            k, ratio.mean(axis=0), error, fmt="o", color="black", markersize=3.5, label="mean of the fields"
        )
        axes.axhline(0, color=COLOURS[0], linewidth=1)
        axes.set_title(title)
        _log_k(axes, k)
    panels[0].set_ylabel("masked / whole field $-$ 1 [%]")
    _legend(figure, panels[0])
    return finished(figure, synthetic=True)


@paper_style()
def coverage(trials: Mapping[str, Sequence[Any]], titles: Sequence[str], unit: str) -> Figure:
    """Above, each fit's share of intervals that hold the truth. Below, the first two fits' medians."""
    figure, (upper, lower) = _grid(2, len(titles))
    levels = np.linspace(0, 1, 101)
    for index, (top, bottom, title) in enumerate(zip(upper, lower, titles, strict=True)):
        own = {name: each[index] for name, each in trials.items()}
        first, second, *_ = own.values()
        spread = 3 * np.sqrt(levels * (1 - levels) / first.rank.size)
        top.fill_between(levels, levels - spread, levels + spread, color="0.9", label=r"3 binomial $\sigma$")
        for name, trial in own.items():
            top.plot(levels, trial.covered(levels) / trial.rank.size, label=name)
        top.set(title=title, xlabel="interval's probability", xlim=(0, 1), ylim=(0, 1))
        low, median, high = first.quantiles.T
        bottom.errorbar(
            first.truth, median, [median - low, high - median], fmt="o", markersize=2.5, linewidth=0.5
        )
        bottom.plot(second.truth, second.quantiles[:, 1], "o", markersize=2.5, color=COLOURS[1])
        ends = np.array([first.truth.min() / 2, first.truth.max() * 2])
        bottom.plot(ends, ends, color="black", linewidth=0.8)
        bottom.set(xscale="log", yscale="log", xlabel=f"true line [{unit}]", xlim=ends, ylim=ends)
        label_plainly(bottom.xaxis, *ends)
        label_plainly(bottom.yaxis, *ends)
    upper[0].set_ylabel("share that hold the truth")
    lower[0].set_ylabel(f"fitted line [{unit}]")
    _legend(figure, upper[0])
    return finished(figure, synthetic=True)
