"""Figures of a measured cube: its spectra, and the maps that they came from."""

import textwrap

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from faintline.pipeline import CubeSpectra
from faintline.plots.coordinates import label_field
from faintline.plots.style import COLOURS, finished, label_plainly, paper_style
from faintline.records.cubes import Geometry
from faintline.spectra import ELL_PER_K

K_LABEL = r"$k$ [arcmin$^{-1}$]"
POWER_LABEL = r"$P(k)$ [Jy$^2$/sr]"


@paper_style()
def plot_spectra(spectra: CubeSpectra, geometry: Geometry, power_of: str) -> Figure:
    """The power and any transfer in up to four channels across the band, over a note of what it holds."""
    shown = _spread(spectra)
    is_corrected = any(np.any(result.transfer != 1) for result in spectra.channels)
    heights = (3, 1) if is_corrected else (3,)
    figure = Figure((1 + 3 * len(shown), 0.6 + sum(heights)), layout="constrained")
    axes = figure.subplots(len(heights), len(shown), sharex=True, squeeze=False, height_ratios=heights)
    for column, place in zip(axes.T, shown, strict=True):
        top, bottom, result = column[0], column[-1], spectra.channels[place]
        k, sigma = result.raw.ell / ELL_PER_K, np.sqrt(np.diag(result.covariance))
        label = "Corrected" if is_corrected else "As cleaned, with no transfer"
        top.errorbar(k, result.value, sigma, fmt="o", ms=3, lw=0.9, label=label)
        top.axhline(0, color="0.6", lw=0.7)
        top.set(xscale="log", title=f"{geometry.frequencies[result.channel]:g} GHz")
        if is_corrected:
            top.plot(k, result.raw.value, "_", color=COLOURS[1], label="As cleaned")
            spread = np.sqrt(np.diag(result.transfer_covariance))
            bottom.fill_between(k, result.transfer - spread, result.transfer + spread, alpha=0.3, lw=0)
            bottom.plot(k, result.transfer, ".-")
            bottom.set_ylim(0, max(1.15, 1.1 * result.transfer.max()))
        bottom.set(xlabel=K_LABEL, xlim=(k[0] / 1.2, k[-1] * 1.2))  # a single bin has no range to scale to
        label_plainly(bottom.xaxis, k[0], k[-1])
    figure.supxlabel(textwrap.fill(f"The power of {power_of}.", 15 + 45 * len(shown)), fontsize="small")
    axes[0, 0].set_ylabel(f"Total {POWER_LABEL}")
    if is_corrected:
        axes[1, 0].set_ylabel("Transfer")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    return finished(figure, synthetic=spectra.bandpowers.synthetic)


@paper_style()
def plot_maps(spectra: CubeSpectra, geometry: Geometry) -> Figure:
    """The same channels after cleaning, grey where they are masked."""
    shown = _spread(spectra)
    colours = matplotlib.colormaps["magma"].with_extremes(bad="0.7")
    figure = Figure((0.5 + 3.6 * len(shown), 3.2), layout="constrained")
    panels = figure.subplots(1, len(shown), squeeze=False, subplot_kw={"projection": geometry.wcs})[0]
    for axis, place in zip(panels, shown, strict=True):
        result = spectra.channels[place]
        image = np.where(result.mask, result.image, np.nan)
        low, high = np.nanpercentile(image, [0.5, 99.5])
        drawn = axis.imshow(image, colours, vmin=low, vmax=high, origin="lower")
        nu = geometry.frequencies[result.channel]
        axis.set(title=f"{nu:g} GHz, {result.masked_fraction:.0%} masked")
        label_field(axis, is_first=axis is panels[0])
        figure.colorbar(drawn, shrink=0.8, label="Jy/sr")
    return finished(figure, synthetic=spectra.bandpowers.synthetic)


def _spread(spectra: CubeSpectra) -> list[int]:
    return np.unique(np.linspace(0, len(spectra.channels) - 1, 4).round().astype(int))[::-1].tolist()
