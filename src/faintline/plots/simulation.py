"""A mock field at a glance: maps, one spectrum and the mean intensities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from faintline.core.arrays import Array
from faintline.plots.coordinates import label_field
from faintline.plots.style import COLOURS, finished, paper_style
from faintline.records.cubes import Geometry

_TITLES = {
    "continuum": "Continuum",
    "bright": "Bright CO and [CI]",
    "faint": "Faint CO and [CI]",
    "CII": "[CII]",
}
_CURVES = {
    "continuum": ("Continuum", COLOURS[6], "-"),
    "CO_bright": ("CO, bright", COLOURS[0], "-"),
    "CO_faint": ("CO, faint", COLOURS[0], ":"),
    "CI_bright": ("[CI], bright", COLOURS[2], "-"),
    "CI_faint": ("[CI], faint", COLOURS[2], ":"),
    "CII": ("[CII]", COLOURS[1], "-"),
}
_SHOWN_PIXELS = 400  # a side; more would hide the sources


@paper_style()
def plot_overview(
    geometry: Geometry,
    channel: int,
    maps: Mapping[str, NDArray[Any]],
    spectra: Mapping[str, Array],
    means: Mapping[str, Array],
) -> Figure:
    """`maps` are of one `channel` of `geometry`, `spectra` of one pixel, and `means` of the whole field.

    Each holds components by name, in Jy/sr.
    """
    figure = Figure(figsize=(12, 7.4), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(1.05, 1)).flat
    part = "Centre of the field" if max(geometry.shape) > _SHOWN_PIXELS else "The field"
    top.suptitle(f"{part} ({geometry.area_deg2:.3g} deg$^2$) at {geometry.frequencies[channel]:g} GHz")
    panels = top.subplots(1, len(maps), squeeze=False, subplot_kw={"projection": geometry.wcs})[0]
    for axes, (name, image) in zip(panels, maps.items(), strict=True):
        _draw_map(axes, image)
        axes.set_title(_TITLES[name])
        label_field(axes, is_first=axes is panels[0])
    left, right = bottom.subplots(1, 2)
    _draw_spectrum(left, geometry.frequencies, spectra)
    _draw_means(right, geometry.frequencies, means)
    return finished(figure, synthetic=True)


def _draw_map(axes: Axes, image: NDArray[Any]) -> None:
    margins = [max(side - _SHOWN_PIXELS, 0) // 2 for side in image.shape]
    shown = image[tuple(slice(margin, -margin or None) for margin in margins)] / 1e3
    (low, left), (high, right) = np.array([margins, np.add(margins, shown.shape)]) - 0.5
    ceiling = np.quantile(shown, 0.997) or shown.max() or 1.0
    picture = axes.imshow(
        shown, origin="lower", extent=(left, right, low, high), cmap="magma", vmin=0, vmax=ceiling
    )
    axes.figure.colorbar(
        picture, ax=axes, location="bottom", label="kJy/sr", extend="max", shrink=0.9, pad=0.02
    )


def _draw_spectrum(axes: Axes, nu: Array, spectra: Mapping[str, Array]) -> None:
    marker = "." if nu.size < 10 else ""
    total = np.sum(list(spectra.values()), axis=0)
    axes.plot(
        nu, total / 1e3, color="black", drawstyle="steps-mid", marker=marker, linewidth=0.9, label="Total"
    )
    for name in ("continuum", "CII"):
        label, colour, _ = _CURVES[name]
        axes.plot(nu, spectra[name] / 1e3, color=colour, drawstyle="steps-mid", marker=marker, label=label)
    axes.set(xlabel="Frequency [GHz]", ylabel="Intensity [kJy/sr]", title="One line of sight")
    axes.legend()


def _draw_means(axes: Axes, nu: Array, means: Mapping[str, Array]) -> None:
    for name, (label, colour, style) in _CURVES.items():
        mean = np.where(means[name] > 0, means[name], np.nan)
        axes.plot(nu, mean, style, color=colour, marker="." if nu.size < 10 else "", label=label)
    if (peak := max(means[name].max() for name in _CURVES)) > 0:
        axes.set(yscale="log", ylim=(peak / 3e4, 8 * peak))
    axes.set(xlabel="Frequency [GHz]", ylabel="Intensity [Jy/sr]", title="Mean over the field")
    axes.legend(ncols=3, loc="upper left", fontsize="small")
