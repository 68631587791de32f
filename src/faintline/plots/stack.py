"""A cube's stack on galaxies."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from faintline.pipeline.stacking import HOLDS, GalaxyStack
from faintline.plots.style import COLOURS, finished, paper_style


@paper_style()
def plot_stack(stack: GalaxyStack) -> Figure:
    """The spectrum of `stack` within its aperture, and its image in the line's channels."""
    figure = Figure((9.5, 3.9), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1.35, 1))
    velocity, edge = stack.velocity_km_s, stack.in_line.sum() * stack.channel_km_s / 2
    left.axvspan(-edge, edge, color="0.92", label="In the image")
    left.axhline(0, color="0.6", lw=0.7)
    left.plot(velocity, 1e3 * stack.spectrum, drawstyle="steps-mid", color=COLOURS[0])
    left.errorbar(velocity, 1e3 * stack.spectrum, 1e3 * stack.spectrum_error, fmt="o", ms=3, lw=0.9)
    left.set(xlabel="Velocity from the galaxy [km/s]", ylabel="Flux density in the aperture [mJy]")
    left.ticklabel_format(style="plain")
    left.locator_params("x", nbins=5)
    left.legend(loc="upper left")
    side, top = len(stack.image) * stack.pixel_arcsec / 2, np.nanmax(np.abs(stack.image))
    drawn = right.imshow(stack.image, "RdBu_r", vmin=-top, vmax=top, origin="lower", extent=(-side, side) * 2)
    right.add_patch(Circle((0, 0), stack.aperture_arcsec, fill=False, ls="--", lw=0.8))
    right.set(xlabel="x [arcsec]", ylabel="y [arcsec]")
    figure.colorbar(drawn, label="Jy/sr")
    figure.suptitle(stack.summary(), fontsize="medium")
    figure.supxlabel(f"{HOLDS}.", fontsize="small")
    return finished(figure, synthetic=stack.synthetic)
