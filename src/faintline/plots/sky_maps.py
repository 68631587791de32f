"""Figures of measured HEALPix maps: their bandpowers, and the sky that they came from."""

import math
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faintline.cleaning.sky_masks import coarse_means
from faintline.plots.style import literal, paper_style, save
from faintline.records import healpix
from faintline.records.healpix import Pixels
from faintline.records.measurements import Bandpowers
from faintline.spectra import Master

MOST_PANELS = 24
_SHOWN_NSIDE = 64


def plot_bandpowers(
    stem: Path, spectra: Bandpowers, cleaned: Mapping[str, tuple[str, Bandpowers]]
) -> list[Path]:
    """A panel for each spectrum. `cleaned` adds others, by name, to the panels of their target."""
    pairs = list(dict.fromkeys(map(tuple, spectra.row_fields.tolist())))[:MOST_PANELS]
    with paper_style():
        figure, panels = _grid(len(pairs), (3.5, 2.7))
        for axes, (a, b) in zip(panels, pairs, strict=True):
            shown = {"measured": spectra.select((spectra.field1 == a) & (spectra.field2 == b))}
            for name, (target, others) in cleaned.items():
                if target == a and b in others.field2:
                    shown[name] = others.select(others.field2 == b)
            for place, (name, part) in enumerate(shown.items()):
                x = part.ell + 0.12 * place * np.ptp(part.ell) / part.ell.size
                errors = part.ell * np.sqrt(part.variance)
                axes.errorbar(x, part.ell * part.value, errors, fmt="o", ms=3, lw=0.9, label=literal(name))
            axes.axhline(0, color="0.6", lw=0.7)
            unit = ("", " [Jy/sr]", " [Jy$^2$/sr]")[(a in spectra.unit) + (b in spectra.unit)]
            title = literal(f"{a} \N{MULTIPLICATION SIGN} {b}")
            axes.set(title=title, xlabel=r"$\ell$", ylabel=r"$\ell\,C_\ell$" + unit)
            if len(shown) > 1:
                axes.legend(fontsize=8, handletextpad=0)
        return save(figure, stem, synthetic=spectra.synthetic)


def plot_sky(
    stem: Path, maps: Mapping[str, Pixels], estimator: Master, units: Mapping[str, str], *, synthetic: bool
) -> list[Path]:
    """Each field in pixels of about a degree, grey where it is masked. Longitude rises to the left."""
    nside, names = min(estimator.nside, _SHOWN_NSIDE), list(maps)[:MOST_PANELS]
    y, x = np.mgrid[-1:1:300j, -1:1:600j]
    inside, angle = x**2 + y**2 < 1, np.arcsin(y)  # Mollweide's projection
    latitude = np.arcsin(np.clip((2 * angle + np.sin(2 * angle)) / np.pi, -1, 1))
    pixels = healpix.pixels_at(nside, healpix.unit_vectors(-180 * x / np.cos(angle), np.degrees(latitude)))
    colours = matplotlib.colormaps["magma"].with_extremes(bad=(0, 0, 0, 0))
    with paper_style():
        figure, panels = _grid(len(names), (4.2, 2.2))
        for axes, name in zip(panels, names, strict=True):
            means, weights = coarse_means(maps[name], estimator.mask(name), nside)
            means[weights < 0.1 * weights.max()] = np.nan
            axes.imshow(np.where(inside, 0.8, np.nan), "gray", vmin=0, vmax=1)
            low, high = np.nanpercentile(means, [1, 99])
            image = np.where(inside, means[pixels], np.nan)
            drawn = axes.imshow(image, colours, vmin=low, vmax=high, origin="lower", interpolation="nearest")
            axes.set_title(literal(name))
            axes.set_axis_off()
            figure.colorbar(drawn, shrink=0.7, label=literal(units.get(name, "overdensity")))
        return save(figure, stem, synthetic=synthetic)


def _grid(count: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns = count if count <= 3 else 3 if count in (5, 6, 9) else 4
    rows = math.ceil(count / columns)
    figure = Figure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
