"""Figures of a cube's 3D spectra: multipoles, cylindrical cells, the transfer and the null tests."""

from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from faintline.pipeline import Spectra3D
from faintline.pipeline.null_tests import failures
from faintline.pipeline.spectra_3d import BoxResult
from faintline.plots.stack import plot_stack
from faintline.plots.style import COLOURS, finished, label_plainly, paper_style
from faintline.records.power_spectra import PowerSpectra

_K, _K_PERP, _K_PAR = (rf"${k}$ [Mpc$^{{-1}}$]" for k in ("k", r"k_\perp", r"k_\parallel"))
_UNITS = ("Mpc$^3$", "Jy/sr Mpc$^3$", "(Jy/sr)$^2$ Mpc$^3$")
_ERASED = "0.75"
_TIMES = " \N{MULTIPLICATION SIGN} "


@paper_style()
def plot_multipoles(spectra: Spectra3D) -> Figure:
    """k P(k) of each pair of fields, with a row for each box."""
    data = spectra.multipoles
    figure, panels = _panels(spectra, list)
    for axis, box, pair in panels:
        for number, ell in enumerate(np.unique(data.multipole)):
            own = _rows(data, pair) & (data.multipole == ell)
            k, sigma = data.k[own], np.sqrt(data.variance[own])
            style = {"fmt": "osd"[number], "ms": 3.5, "lw": 0.9, "label": rf"$\ell = {ell:g}$"}
            axis.errorbar(k * 1.03**number, k * data.value[own], k * sigma, **style)
        axis.axhline(0, color="0.6", lw=0.7)
        edges = spectra.edges["k_edges"]
        unit = _unit(box, pair).replace("^3", "^2")
        axis.set(
            xscale="log", xlabel=_K, ylabel=rf"$k\,P_\ell(k)$ [{unit}]", xlim=(data.k.min() / 1.3, edges[-1])
        )
        label_plainly(axis.xaxis, data.k.min(), edges[-1])
    if data.multipole.any():
        figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return _finished(figure, spectra)


@paper_style()
def plot_cells(spectra: Spectra3D) -> Figure:
    """The cylindrical spectrum of each pair that has a line. The modes that were left out are grey."""
    data, across, along = spectra.cells, spectra.edges["k_perp_edges"], spectra.edges["k_par_edges"]
    figure, panels = _panels(spectra, _with_a_line)
    for axis, box, pair in panels:
        own, image = _rows(data, pair), np.full((len(along) - 1, len(across) - 1), np.nan)
        places = np.searchsorted(along, data.k_par_min[own]), np.searchsorted(across, data.k_perp_min[own])
        image[places] = data.value[own]
        sizes = np.abs(data.value[own])
        norm = LogNorm(max(sizes.min(), 1e-3 * sizes.max()), sizes.max() * 1.01)
        drawn = axis.pcolormesh(across, along, np.abs(image), norm=norm)
        negative = own & (data.value < 0)
        axis.plot(data.k_perp[negative], data.k_par[negative], "_", color="w", ms=7, mew=1.5)
        erased = np.where(np.isnan(box.transfers[pair]), 0.0, np.nan)
        axis.pcolormesh(*_fine_edges(box), erased.T, cmap=matplotlib.colors.ListedColormap([_ERASED]))
        figure.colorbar(drawn, label=rf"$|P|$ [{_unit(box, pair)}]")
        _label_plane(axis, box)
    figure.supxlabel("Grey modes are left out. A dash marks a negative power.", fontsize="small")
    return _finished(figure, spectra)


@paper_style()
def plot_transfers(spectra: Spectra3D) -> Figure:
    """The share of each pair's power that the cleaning and the instrument keep."""
    figure, panels = _panels(spectra, _with_a_line)
    colours = matplotlib.colormaps["viridis"].with_extremes(bad=_ERASED)
    for axis, box, pair in panels:
        transfer = box.transfers[pair]
        low, high = np.nanpercentile(transfer, [0, 99])
        drawn = axis.pcolormesh(*_fine_edges(box), transfer.T, cmap=colours, vmin=low, vmax=max(high, 1))
        figure.colorbar(drawn, label="Transfer")
        _label_plane(axis, box)
    figure.supxlabel("Grey modes are left out.", fontsize="small")
    return _finished(figure, spectra)


@paper_style()
def plot_nulls(spectra: Spectra3D) -> Figure:
    """Each null test's spectrum over its errors, with its probability to exceed."""
    tests, failed = spectra.nulls, failures(spectra.nulls)
    columns = min(len(tests), 3)
    rows = -(-len(tests) // columns)
    figure = Figure((0.6 + 3.4 * columns, 0.4 + 2.4 * rows), layout="constrained")
    for number, test in enumerate(tests):
        axis, data = figure.add_subplot(rows, columns, number + 1), test.spectrum
        colour, verdict = (COLOURS[1], ": FAILED") if test in failed else (COLOURS[0], "")
        axis.axhspan(-2, 2, color="0.93")
        axis.axhline(0, color="0.6", lw=0.7)
        axis.errorbar(data.k, data.value / np.sqrt(data.variance), 1, fmt="o", ms=3.5, lw=0.9, color=colour)
        title = f"{test.name.replace(' x ', _TIMES)}\nPTE = {test.pte:.2g}{verdict}"
        axis.set_title(title.replace(" - ", " \N{MINUS SIGN} "), fontsize="medium")
        axis.set(xscale="log", xlabel=_K, ylabel=r"$P_0 / \sigma$", xlim=(data.k[0] / 1.3, data.k[-1] * 1.3))
        label_plainly(axis.xaxis, data.k[0], data.k[-1])
    return finished(figure, synthetic=spectra.multipoles.synthetic)


def _with_a_line(pairs: Any) -> list[tuple[str, str]]:
    return [pair for pair in pairs if not pair[0].startswith("galaxies")]


def _panels(spectra: Spectra3D, chosen: Callable[[Any], list[Any]]) -> tuple[Figure, list[Any]]:
    """A row of axes for each box, by rising redshift, and a column for each of its `chosen` pairs."""
    boxes, panels = spectra.boxes[::-1], []
    columns = len(chosen(boxes[0].transfers))
    figure = Figure((0.4 + 4.1 * columns, 0.3 + 3.1 * len(boxes)), layout="constrained")
    for box, axes in zip(boxes, figure.subplots(len(boxes), columns, squeeze=False), strict=True):
        for axis, pair in zip(axes, chosen(box.transfers), strict=True):
            names = (f"{box.lines[name]} map" if name in box.lines else "galaxies" for name in pair)
            axis.set_title(f"{_TIMES.join(names)}, $z = {box.z:.2f}$", fontsize="medium")
            panels.append((axis, box, pair))
    return figure, panels


def _rows(data: PowerSpectra, pair: tuple[str, str]) -> Any:
    return (data.row_fields == pair).all(axis=1)


def _unit(box: BoxResult, pair: tuple[str, str]) -> str:
    return _UNITS[sum(name in box.lines for name in pair)]


def _fine_edges(box: BoxResult) -> tuple[Any, Any]:
    """Those of the estimator's rings, and of its steps in k_par."""
    k, step = box.k_perp, box.k_par[1]
    across = np.concatenate([[k[0] / 1.2], np.sqrt(k[1:] * k[:-1]), [k[-1] * 1.05]])
    return across, np.append(0, box.k_par + step / 2)


def _label_plane(axis: Any, box: BoxResult) -> None:
    across, along = _fine_edges(box)
    axis.set(xscale="log", xlabel=_K_PERP, ylabel=_K_PAR, xlim=across[[0, -1]], ylim=along[[0, -1]])
    label_plainly(axis.xaxis, across[0], across[-1])


def _finished(figure: Figure, spectra: Spectra3D) -> Figure:
    data = spectra.multipoles
    return finished(figure, synthetic=data.synthetic, caveats=data.failed_checks)


def _plot_stack(spectra: Spectra3D) -> Figure:
    assert spectra.stack
    return plot_stack(spectra.stack)


FIGURES = {
    "power_3d": plot_multipoles,
    "cylindrical": plot_cells,
    "transfer_3d": plot_transfers,
    "null_tests": plot_nulls,
    "stack": _plot_stack,
}
