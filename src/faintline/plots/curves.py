"""A run's curves against redshift, beside published measurements and the named line models."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from faintline.core.arrays import Array
from faintline.plots import published
from faintline.plots.style import (
    COLOURS,
    blank,
    finished,
    label_or_text,
    label_plainly,
    line_up_labels,
    literal,
    paper_style,
    shade,
    shade_key,
)
from faintline.records.curve_bands import within

_LABELS = {"SFRD": "SFRD", "T_dust": r"$T_\mathrm{dust}$", "rho_H2": r"$\rho_\mathrm{H_2}$"}
_SYMBOLS = {"I": "I_", "bI": "bI_", "T": "T_", "P_shot": r"P_\mathrm{shot}^"}
_UNITS = {
    "uK": "\N{MICRO SIGN}K",
    "uK^2 Mpc^3": "\N{MICRO SIGN}K$^2$ Mpc$^3$",
    "(Jy/sr)^2 Mpc^3": "(Jy/sr)$^2$ Mpc$^3$",
    "Msun/Mpc^3": r"$M_\odot$ Mpc$^{-3}$",
    "Msun/yr/Mpc^3": r"$M_\odot$ yr$^{-1}$ Mpc$^{-3}$",
}
_MODEL_DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1.5)))
_MARKERS = (("o", "black"), ("s", "white"))
_WIDTH, _HEIGHT, _KEY = 3.9, 2.95, 0.75  # inches, of a panel with its labels and of the key below it
_DEPTH = 1e3  # how far a logarithmic axis may reach below the result
_FEW = 5
_NARROW = 0.02  # a span of less than this share of the axis is drawn as a bar


@paper_style()
def curves_figure(
    curves: Mapping[str, Mapping[str, Any]], *, synthetic: bool = False, caveats: Sequence[str] = ()
) -> Figure:
    """A panel for each of the `curves` in fit.json."""
    columns = 2 if len(curves) == 4 else min(3, len(curves))
    has_key = [name in published.MEASUREMENTS for name in curves]
    heights = [_HEIGHT + _KEY * any(has_key[row : row + columns]) for row in range(0, len(curves), columns)]
    width, height = _WIDTH * columns, sum(heights)
    figure = blank(width, height)
    for index, (name, curve) in enumerate(curves.items()):
        row, column = divmod(index, columns)
        left, base = _WIDTH * column + 0.75, height - sum(heights[:row]) - 2.45
        _panel(figure.add_axes((left / width, base / height, 3.05 / width, 2.4 / height)), name, curve)
    for column in range(columns):
        line_up_labels([axes.yaxis for axes in figure.axes[column::columns]])
    key: dict[str, Any] = {}
    for curve in curves.values():
        is_limit = curve["upper_limit"] is not None
        if curve["probed"] and is_limit:
            key["this fit: 95% upper limit"] = Line2D([], [], color=COLOURS[0], marker="v", linewidth=1.8)
        elif curve["probed"]:
            key["this fit: median, 68% and 95%"] = (*shade_key(), Line2D([], [], color=COLOURS[0]))
        if not within(np.array(curve["z"]), curve["probed"]).all():
            key["extrapolated: no data single out this $z$"] = Line2D([], [], color=COLOURS[0], linestyle=":")
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5 + 0.3 / width, 1), "borderpad": 0}
    figure.legend(list(key.values()), list(key), ncols=columns, **place)
    mark = 1 + (0.22 * math.ceil(len(key) / columns) + 0.1) / height
    return finished(figure, synthetic=synthetic, caveats=caveats, top=mark)


def _panel(axes: Axes, name: str, curve: Mapping[str, Any]) -> None:
    z, quantiles = np.array(curve["z"]), np.array(curve["quantiles"], dtype=float)
    limit = None if curve["upper_limit"] is None else np.array(curve["upper_limit"], dtype=float)
    reach = (0, z[-1]) if np.ptp(z) > 1.5 else (max(z[0] - 1.5, 0), z[-1] + 1.5)
    axes.set(xlim=reach, xlabel="$z$", ylabel=_label(name, curve["unit"]))
    axes.set_title("", y=1)
    axes.locator_params(axis="x", nbins=6)
    axes.xaxis.set_label_coords(0.5, -0.1)
    _result(axes, z, quantiles, limit, curve["probed"])
    is_probed = within(z, curve["probed"])
    others = _beside(axes, name, curve["convention"], reach)
    own = (quantiles if limit is None else limit[None])[:, is_probed if is_probed.any() else slice(None)]
    _scale(axes, name, own, others)
    if curve["note"]:
        axes.text(0.04, 0.96, label_or_text(curve["note"]), transform=axes.transAxes, va="top", size=9)
    if name in published.MEASUREMENTS:
        handles, labels = axes.get_legend_handles_labels()
        look: dict[str, Any] = {"fontsize": 8.5, "columnspacing": 1, "labelspacing": 0.25, "borderpad": 0}
        axes.legend(
            handles,
            labels,
            loc="upper center",
            bbox_to_anchor=(0.47, -0.17),
            ncols=1 + (len(labels) > 3),
            **look,
        )


def _result(
    axes: Axes, z: Array, quantiles: Array, limit: Array | None, spans: Sequence[Sequence[float]]
) -> None:
    """Draw the fit, pale where it is extrapolated."""
    colour, middle = COLOURS[0], quantiles[2] if limit is None else limit
    if limit is None:
        shade(axes, z, quantiles, strength=0.3)
    axes.plot(z, middle, ":", color=colour)
    for low, high in spans:
        inside = np.flatnonzero(within(z, [(low, high)]))
        if not inside.size:
            continue
        x = z[inside]
        if high - low < (least := _NARROW * np.ptp(axes.get_xlim())):
            x, inside = x.mean() + least * np.array([-0.5, 0.5]), inside[[inside.size // 2] * 2]
        if limit is None:
            shade(axes, x, quantiles[:, inside])
        else:
            places = np.linspace(x[0], x[-1], 3 + int(8 * np.ptp(x) / np.ptp(axes.get_xlim())))[1:-1]
            axes.errorbar(
                places,
                (tops := np.interp(places, x, middle[inside])),
                0.4 * abs(tops),
                uplims=True,
                fmt="none",
                color=colour,
            )
        axes.plot(x, middle[inside], color=colour, linewidth=1.8, solid_capstyle="butt")


def _beside(axes: Axes, name: str, convention: float | None, reach: tuple[float, float]) -> Array:
    """Draw what others found, with the fit's IMF or alpha_CO, and return the heights that should be seen."""
    factor = convention / published.CONVENTIONS[name] if convention and name in published.CONVENTIONS else 1
    heights = [np.empty(0)]
    for index, (model, (z, values)) in enumerate(published.line_models().get(name, {}).items()):
        if (seen := (z >= reach[0]) & (z <= reach[1])).any():
            look: dict[str, Any] = {
                "linestyle": _MODEL_DASHES[index],
                "color": (*COLOURS[1:5], COLOURS[6])[index],
            }
            axes.plot(z, factor * values, linewidth=1, label=model, zorder=1.5, **look)
            heights.append(factor * values[seen].max(keepdims=True))
    taken = np.empty(0)
    for paper, (marker, face) in zip(published.MEASUREMENTS.get(name, ()), _MARKERS, strict=False):
        z, *numbers = np.transpose(paper.points)
        if not (seen := (z >= reach[0]) & (z <= reach[1])).any():
            continue
        if z.size < _FEW:  # two papers at one redshift would hide each other's bars
            z, taken = z + 0.025 * np.ptp(reach) * (abs(z[:, None] - taken) < 0.15).any(axis=1), z
        value, *errors = factor * np.array(numbers)[:, seen]
        bars: dict[str, Any] = (
            {"yerr": np.array(errors[::-1])}
            if errors
            else {"yerr": 0.3 * value, "uplims": True, "capsize": 2}
        )
        points: dict[str, Any] = {
            "color": "black",
            "markerfacecolor": face,
            "markersize": 3.5,
            "linewidth": 0.7,
        }
        axes.errorbar(z[seen], value, fmt=marker, markeredgewidth=0.7, label=paper.source, **bars, **points)
        heights += [value, value + errors[0]] if errors else [value]
    return np.concatenate(heights)


def _scale(axes: Axes, name: str, probed: Array, others: Array) -> None:
    """Hold the result where it is probed, and all others. It can be negative, and is then linear about 0."""
    probed = probed[:, np.isfinite(probed).all(axis=0)]
    if name == "T_dust" or not probed.any():
        return
    centre = probed[len(probed) // 2]
    top = max(probed.max(), others.max(initial=0))
    if (centre > 0).all() and (probed[:2][-1] > 0).all():
        low = min(probed[0][probed[0] > 0].min(initial=centre.min() / 3), others.min(initial=np.inf))
        low, top = max(low / 2, centre.max() / _DEPTH), 2.5 * top
        axes.set(yscale="log", ylim=(low, top))
        if top > 200 * low:
            axes.yaxis.set_minor_locator(NullLocator())
        if 1e-3 < low < top < 1e4:
            label_plainly(axes.yaxis, low, top)
    elif top > 10 * (size := np.abs(probed).max()):
        axes.set_yscale("symlog", linthresh=10 ** math.floor(math.log10(size)))
        axes.set_ylim(-2 * size, 2 * top)
        axes.axhline(0, color="0.6", linewidth=0.7)
    else:
        axes.set_ylim(1.2 * min(probed.min(), 0), 1.2 * top)
        axes.axhline(0, color="0.6", linewidth=0.7)


def _label(name: str, unit: str) -> str:
    symbol = _LABELS.get(name, literal(name))
    if name not in _LABELS and (found := re.fullmatch("(I|bI|T|P_shot)_([A-Za-z0-9]{1,40})", name)):
        line = re.sub(r"^CO(\d{1,2}?)(\d|1\d)$", r"CO(\1{-}\2)", found[2]).replace("CII", "[CII]")
        symbol = rf"${_SYMBOLS[found[1]]}\mathrm{{{line}}}$"
    return f"{symbol} [{_UNITS.get(unit, literal(unit))}]"
