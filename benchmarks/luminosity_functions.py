"""Plot a mock field's line luminosity functions against surveys' measurements.

    FAINTLINE_DATA=... python benchmarks/luminosity_functions.py [STEM]

It needs sides/observed in that folder: ASPECS (Decarli et al. 2019, 2020), COLDz (Riechers et al. 2019)
and ALPINE (Yan et al. 2020).
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from faintline.plots.style import COLOURS, paper_style, save
from faintline.records.catalogues import FLUX_COLUMNS
from faintline.simulation import SIDES_COSMOLOGY, Geometry, MockSky, SkyModel
from faintline.simulation.statistics import luminosity_function

OBSERVED = Path(os.environ["FAINTLINE_DATA"], "sides", "observed")
# Each file's transitions, in its order, and the band in GHz that they were sought in.
ASPECS = {
    "3mm": (("ICO10", "ICO21", "ICO32", "ICO43"), (84, 115)),
    "midJ": (("ICO32", "ICO43", "ICO54", "ICO65"), (212, 272)),
    "highJ": (("ICO76", "ICO87"), (212, 272)),
    "carbon": (("ICI10", "ICI21"), (212, 272)),
}


def aspecs_panels():
    """Each panel is a survey, a column, its redshifts, and rows of (log L, low, high) at one sigma."""
    for name, (columns, band) in ASPECS.items():
        table = np.loadtxt(OBSERVED / f"co_lf_lp_{name}.out")[:9]  # bins that do not overlap
        for index, column in enumerate(columns):
            z_range = tuple(np.maximum(FLUX_COLUMNS[column].nu_GHz / np.array(band[::-1]) - 1, 0.003))
            rows = table[:, [0, 3 + 7 * index, 5 + 7 * index]]
            yield "ASPECS", column, z_range, rows[table[:, 4 + 7 * index] > -12]


def other_panels():
    low, high, *bounds = np.loadtxt(OBSERVED / "COLDz_CO10_LF.txt", unpack=True)
    yield "COLDz", "ICO10", (2.0, 2.8), np.column_stack([(low + high) / 2, *bounds])
    z, luminosity, phi, error = np.loadtxt(OBSERVED / "ALPINE_CII_LF.txt", unpack=True)
    for centre in (4.5, 5.5):
        rows = np.c_[luminosity, np.log10(phi - error), np.log10(phi + error)][z == centre]
        yield "ALPINE targets", "ICII_de_Looze", (centre - 0.4, centre + 0.4), rows


def draw(axes, sky, survey, column, z_range, rows):
    """Draw one panel. Returns how far, in dex, the mock lies outside each measured box."""
    cii = "CII" in column
    edges = np.arange(7, 10.6, 0.25) if cii else np.arange(7.75, 11.8, 0.25)
    axes.bar(
        rows[:, 0],
        rows[:, 2] - rows[:, 1],
        0.5,
        rows[:, 1],
        color=COLOURS[4],
        alpha=0.5,
        linewidth=0,
        label=survey,
    )
    with np.errstate(divide="ignore"):
        for name, label in {column: "DL14", "ICII_Lagache": "L18"}.items() if cii else [(column, "mock")]:
            axes.plot(
                edges[1:] - 0.125, np.log10(luminosity_function(sky, name, z_range, edges)), label=label
            )
        mock = np.log10(
            [luminosity_function(sky, column, z_range, x + np.array([-0.25, 0.25]))[0] for x in rows[:, 0]]
        )
    line = "[CII]" if cii else f"{'CO' if 'CO' in column else '[CI]'}({column[-2]}-{column[-1]})"
    axes.set_title(f"{line}, z = {z_range[0]:.1f}-{z_range[1]:.1f}", fontsize="medium")
    axes.set(xlim=edges[[0, -1]], ylim=(-6.5, -1))
    axes.set_xlabel(r"log $L$ [$L_\odot$]" if cii else r"log $L'$ [K km/s pc$^2$]")
    axes.legend(fontsize="small", loc="upper right")
    miss = mock - np.clip(mock, rows[:, 1], rows[:, 2])
    print(f"{survey:15}{line:10} z = {np.mean(z_range):.1f}:", miss.round(2))
    return miss


if __name__ == "__main__":
    sky = MockSky.draw(Geometry.regular(), SkyModel(cosmology=SIDES_COSMOLOGY), 1)
    with paper_style():
        figure = Figure(figsize=(12, 7.5), layout="constrained")
        grid = figure.subplots(3, 5, sharey=True)
        panels = zip(grid.flat, [*aspecs_panels(), *other_panels()], strict=True)
        misses = np.abs(np.concatenate([draw(axes, sky, *panel) for axes, panel in panels]))
        figure.supylabel(r"log $\phi$ [Mpc$^{-3}$ dex$^{-1}$]")
        save(figure, Path(sys.argv[1] if sys.argv[1:] else "chains/luminosity_functions"), synthetic=True)
    print(
        f"{np.sum(misses == 0)} of {misses.size} boxes hold the mock; {np.sum(misses < 0.3)} within 0.3 dex"
    )
