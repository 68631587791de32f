"""Spectra that were reconstructed from cross-powers, in the galaxies' own frame."""

from collections.abc import Mapping

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from faintline.plots.style import finished, paper_style
from faintline.records.measurements import Tomography

_MOST_WITH_BARS = 6  # redshift bins; more would hide the spectra


@paper_style()
def rest_frame_sed(data: Tomography, nu_GHz: Mapping[str, float]) -> Figure:
    """A curve for each redshift bin, so that a line stands at one place in all of them."""
    z = (data.z_min + data.z_max) / 2
    nu = np.array([nu_GHz[name] for name in data.field])
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="rest frequency [GHz]", ylabel=r"$b\,\mathrm{d}I/\mathrm{d}z$ [Jy/sr]")
    colours = ScalarMappable(Normalize(data.z_min.min(), data.z_max.max()), "viridis")
    has_bars = np.unique(z).size <= _MOST_WITH_BARS
    axes.set_title("" if has_bars else "Errors are in the table", fontsize=11, loc="left")
    for middle in np.unique(z):
        rows = np.flatnonzero(z == middle)[np.argsort(nu[z == middle])]
        x = nu[rows] * (1 + middle)
        errors = np.sqrt(data.variance[rows]) if has_bars else None
        colour = colours.to_rgba(middle)
        size = 3 if has_bars else 1
        axes.errorbar(x, data.value[rows], errors, fmt="o-", color=colour, markersize=size, linewidth=0.7)
    axes.axhline(0, color="0.6", linewidth=0.6)
    figure.colorbar(colours, ax=axes, label="$z$")
    return finished(figure, synthetic=data.synthetic)
