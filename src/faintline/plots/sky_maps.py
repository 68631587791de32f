"""Figures of measured HEALPix maps: their bandpowers, and the sky that they came from."""

import math
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faintline.cleaning.sky_masks import coarse_means
from faintline.core.arrays import Array
from faintline.plots.coordinates import label_sphere
from faintline.plots.style import finished, literal, paper_style
from faintline.records import healpix
from faintline.records.healpix import SkyMap
from faintline.records.measurements import Bandpowers

MOST_PANELS = 24
_SHOWN_NSIDE = 64
_ELLIPSE = (-1, 1, -1, 1)


@paper_style()
def plot_bandpowers(
    spectra: Bandpowers, cleaned: Mapping[str, tuple[str, Bandpowers]] | None = None
) -> Figure:
    """A panel for each of the `spectra`. `cleaned` adds others, by name, to the panels of their target."""
    pairs = list(dict.fromkeys(map(tuple, spectra.row_fields.tolist())))[:MOST_PANELS]
    figure, panels = _grid(len(pairs), (3.5, 2.7))
    for axes, (a, b) in zip(panels, pairs, strict=True):
        shown = {"measured": spectra.select((spectra.field1 == a) & (spectra.field2 == b))}
        for name, (target, others) in (cleaned or {}).items():
            if target == a and b in others.field2:
                shown[name] = others.select(others.field2 == b)
        for place, (name, part) in enumerate(shown.items()):
            x = part.ell + 0.12 * place * np.ptp(part.ell) / part.ell.size
            errors = part.ell * np.sqrt(part.variance)
            axes.errorbar(x, part.ell * part.value, errors, fmt="o", ms=3, lw=0.9, label=literal(name))
        axes.axhline(0, color="0.6", lw=0.7)
        unit = _unit_label(spectra, a, b)
        title = literal(f"{a} \N{MULTIPLICATION SIGN} {b}")
        axes.set(title=title, xlabel=r"$\ell$", ylabel=r"$\ell\,C_\ell$" + unit)
        if len(shown) > 1:
            low, high = axes.get_ylim()
            axes.set_ylim(top=high + 0.14 * math.ceil(len(shown) / 2) * (high - low))  # room for the legend
            axes.legend(fontsize=8, handletextpad=0, ncols=2, columnspacing=0.3, loc="upper center")
    return finished(figure, synthetic=spectra.synthetic)


@paper_style()
def plot_sky(maps: Mapping[str, SkyMap], masks: Mapping[str, Array], nside: int = _SHOWN_NSIDE) -> Figure:
    """Each of the `maps` in pixels of a degree, or of a lower `nside`, and grey where its `masks` are zero.

    Longitude rises to the left.
    """
    names = list(maps)[:MOST_PANELS]
    nside = min(nside, _SHOWN_NSIDE, *(maps[name].nside for name in names))
    y, x = np.mgrid[-1:1:300j, -1:1:600j]
    inside, angle = x**2 + y**2 < 1, np.arcsin(y)  # Mollweide's projection
    latitude = np.arcsin(np.clip((2 * angle + np.sin(2 * angle)) / np.pi, -1, 1))
    pixels = healpix.pixels_at(nside, healpix.unit_vectors(-180 * x / np.cos(angle), np.degrees(latitude)))
    colours = matplotlib.colormaps["magma"].with_extremes(bad=(0, 0, 0, 0))
    figure, panels = _grid(len(names), (4.6, 2.5))
    for axes, name in zip(panels, names, strict=True):
        means, weights = coarse_means(maps[name].values, masks[name], nside)
        means[weights < 0.1 * weights.max()] = np.nan
        axes.imshow(np.where(inside, 0.8, np.nan), "gray", vmin=0, vmax=1, extent=_ELLIPSE)
        low, high = np.nanpercentile(means, [1, 99])
        image = np.where(inside, means[pixels], np.nan)
        drawn = axes.imshow(
            image, colours, vmin=low, vmax=high, origin="lower", interpolation="nearest", extent=_ELLIPSE
        )
        axes.set_title(literal(name))
        label_sphere(axes, maps[name].frame)
        figure.colorbar(drawn, shrink=0.7, label=literal(maps[name].unit))
    return finished(figure, synthetic=any(each.synthetic for each in maps.values()))


def _unit_label(spectra: Bandpowers, a: str, b: str) -> str:
    """Only spectra that give each intensity its unit, as those of measured maps do, can be labelled."""
    units = [] if isinstance(spectra.unit, str) else [spectra.unit[f] for f in (a, b) if f in spectra.unit]
    if not units:
        return ""
    return " [Jy$^2$/sr]" if units == ["Jy/sr", "Jy/sr"] else literal(f" [{' '.join(units)}]")


def _grid(count: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns = 3 if count in (5, 6, 9) else min(count, 4)
    rows = math.ceil(count / columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
