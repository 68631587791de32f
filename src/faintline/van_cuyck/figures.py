"""The equivalents of Figures 2, 3 and 5 to 8 of Van Cuyck et al. 2023, for a mock field."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from faintline.core.arrays import Array
from faintline.physics.lines import LINES_GHZ
from faintline.plots.coordinates import label_field
from faintline.plots.measurement import K_LABEL, POWER_LABEL
from faintline.plots.style import COLOURS, finished, paper_style
from faintline.spectra import beam_limit, beam_power
from faintline.van_cuyck.powers import ChannelPowers, COByMass, FieldPowers, WholeBand

_GREEN = COLOURS[2]
_MOST_CHANNELS = 4
_SHOWN_PIXELS = 300  # a side; more would hide the discs


@paper_style()
def plot_band_power(analysis: FieldPowers, band: WholeBand) -> Figure:
    """Figure 2: the continuum, what each method leaves of it, and [CII], against frequency."""
    curves = {
        "continuum": ("Continuum", "k"),
        "CII_DL14": ("[CII], DL14", _GREEN),
        "CII_L18": ("[CII], L18", "#8FD3B6"),
        "PCA": ("Residual, PCA", COLOURS[4]),
        "arPLS": ("Residual, arPLS", COLOURS[0]),
    }
    figure = Figure((6.4, 4.4), layout="constrained")
    axis = figure.subplots()
    for name, (label, colour) in curves.items():
        shown = np.where(band.power[name] > 0, band.power[name], np.nan)
        axis.semilogy(analysis.geometry.frequencies, shown, color=colour, label=label)
    floor = band.power["arPLS"].min() / 10
    label = rf"{POWER_LABEL} at $k$ = {np.mean(band.k_range):.2f} arcmin$^{{-1}}$"
    axis.set(xlabel="Frequency [GHz]", ylabel=label, ylim=(floor or None, None))
    axis.margins(x=0)
    figure.legend(loc="outside lower center", ncols=3)
    return finished(figure, synthetic=True)


@paper_style()
def plot_continuum_error(analysis: FieldPowers, band: WholeBand) -> Figure:
    """Figure 3: arPLS's relative error on the continuum, over every line of sight."""
    nu = analysis.geometry.frequencies
    mean, scatter = 100 * band.continuum_error
    figure = Figure((6.4, 3.6), layout="constrained")
    axis = figure.subplots()
    axis.fill_between(nu, mean - scatter, mean + scatter, alpha=0.25, lw=0, label="Scatter between pixels")
    axis.plot(nu, mean, label="Mean")
    axis.axhline(0, color="0.5", lw=0.7)
    axis.set_yscale("symlog", linthresh=1)
    axis.yaxis.set_major_formatter("{x:g}")
    axis.set(xlabel="Frequency [GHz]", ylabel="arPLS / true continuum $-$ 1 [%]")
    axis.margins(x=0)
    axis.legend()
    return finished(figure, synthetic=True)


@paper_style()
def plot_co_by_mass(analysis: FieldPowers, co: COByMass) -> Figure:
    """Figure 5: the share of the first channel's CO power, and of its emitters, below each stellar mass."""
    powers = co.power
    result = analysis.channels[0]
    figure = Figure((6.4, 4.4), layout="constrained")
    axis = figure.subplots()
    total = powers["CO"][-1] / 100 if powers else np.nan
    shades = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, max(len(powers) - 1, 1)))
    for line, colour in zip([name for name in powers if name != "CO"], shades, strict=False):
        axis.plot(co.log10_M, powers[line] / total, color=colour, label=f"CO({line[2]}-{line[3]})")
        axis.plot(co.limits[line], 0.025, "^", color=colour, transform=axis.get_xaxis_transform())
    top = 500.0
    if powers:
        axis.plot(co.log10_M, powers["CO"] / total, color=COLOURS[1], lw=2.2, label="All CO")
        axis.plot(co.log10_M, 100 * co.emitters / co.emitters[-1], "k:", label="Emitters")
        line_share = analysis.amplitude(result.intrinsic["CII"]) / total
        axis.axhline(line_share, color=_GREEN, ls="--", label="[CII]")
        top = max(top, 2 * line_share)
        figure.legend(loc="outside right center")
    axis.set(
        xlabel=r"$\log_{10} M_*/M_\odot$ (triangles: mask limits)",
        ylabel="Cumulative share of the CO power [%]",
        yscale="log",
        ylim=(1e-3, top),
    )
    axis.set_title(_title(analysis, result), loc="left")
    return finished(figure, synthetic=True)


@paper_style()
def plot_masks(analysis: FieldPowers) -> Figure:
    """Figure 6: a corner of each channel's masks, black where masked."""
    results = analysis.channels[:_MOST_CHANNELS]
    radii = list(results[0].masked)
    figure = Figure((0.9 + 2.3 * len(radii), 0.4 + 2.6 * len(results)), layout="constrained")
    on_sky = {"projection": analysis.geometry.wcs}
    axes = figure.subplots(len(results), len(radii), squeeze=False, subplot_kw=on_sky)
    for row, result in zip(axes, results, strict=True):
        nu = analysis.geometry.frequencies[result.channel]
        for axis, (radius, masked) in zip(row, result.masked.items(), strict=True):
            axis.imshow(masked.mask[:_SHOWN_PIXELS, :_SHOWN_PIXELS], "gray", vmin=0, vmax=1, origin="lower")
            axis.set_title(rf"{nu:g} GHz, {radius:g}$\sigma$: {1 - masked.mask.mean():.0%} masked", size=11)
            label_field(axis, is_first=axis is row[0])
    return finished(figure, synthetic=True)


@paper_style()
def plot_masked_spectra(analysis: FieldPowers) -> Figure:
    """Figure 7: the contaminated map under each mask, against the true [CII] and the residual interlopers."""
    results = analysis.channels[:_MOST_CHANNELS]
    figure = Figure((0.8 + 3.4 * len(results), 4.6), layout="constrained")
    axes = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axis, result in zip(axes, results, strict=True):
        _draw(axis, analysis, result, "lines", "CO + [CI] + [CII], no mask", "x")
        _draw(axis, analysis, result, "interlopers", None, ".:")
        shown = _trusted(analysis, result)
        axis.plot(analysis.k[shown], result.intrinsic["CII"][shown], color=_GREEN, lw=2, label="True [CII]")
        fwhm = analysis.geometry.beam_fwhm_arcsec[result.channel]
        axis.plot(analysis.k, beam_power(analysis.k, fwhm), color="0.7", label="Beam")
        axis.plot([], [], ".:", color="0.4", label="Residual interlopers")
        axis.set(title=_title(analysis, result), xlabel=K_LABEL)
    axes[0].set_ylabel(POWER_LABEL)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return finished(figure, synthetic=True)


@paper_style()
def plot_masked_components(analysis: FieldPowers) -> Figure:
    """Figure 8: each component alone, with no mask and under each."""
    names = {"interlopers": "CO + [CI]", "bright": "Bright", "faint": "Faint", "CII": "[CII]"}
    results = analysis.channels[:_MOST_CHANNELS]
    figure = Figure((1 + 3.2 * len(results), 9.6), layout="constrained")
    axes = figure.subplots(len(names), len(results), sharex=True, sharey="row", squeeze=False)
    for row, (name, label) in zip(axes, names.items(), strict=True):
        for axis, result in zip(row, results, strict=True):
            _draw(axis, analysis, result, name, "No mask", ".")
        row[0].set_ylabel(f"{label}\n{POWER_LABEL}")
    for top, bottom, result in zip(axes[0], axes[-1], results, strict=True):
        top.set_title(_title(analysis, result))
        bottom.set_xlabel(K_LABEL)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return finished(figure, synthetic=True)


def _draw(
    axis: Any, analysis: FieldPowers, result: ChannelPowers, name: str, label: str | None, style: str
) -> None:
    """A component under each mask and, given a `label`, with none. Negative estimates are left out."""
    shown = _trusted(analysis, result)
    k = analysis.k[shown]
    shades = matplotlib.colormaps["plasma"](np.linspace(0, 0.85, len(result.masked)))

    def positive(power: Array) -> Array:
        return np.where(power > 0, power, np.nan)[shown]

    axis.set(xscale="log", yscale="log")
    if label:
        axis.axvspan(*analysis.k[analysis.averaged][[0, -1]], color="0.92", lw=0)
        axis.plot(k, positive(result.intrinsic[name]), "k", label=label)
    for (radius, masked), colour in zip(result.masked.items(), shades, strict=True):
        if masked.power:
            legend = rf"Masked to {radius:g}$\sigma$" if label else None
            axis.plot(k, positive(masked.power[name]), style, color=colour, ms=4, lw=0.8, label=legend)
    axis.xaxis.set_major_formatter("{x:g}")


def _trusted(analysis: FieldPowers, result: ChannelPowers) -> Any:
    return analysis.k < beam_limit(analysis.geometry.beam_fwhm_arcsec[result.channel], 0.02)


def _title(analysis: FieldPowers, result: ChannelPowers) -> str:
    nu = analysis.geometry.frequencies[result.channel]
    return rf"{nu:g} GHz, $z_\mathrm{{[CII]}}$ = {LINES_GHZ['CII'] / nu - 1:.1f}"
