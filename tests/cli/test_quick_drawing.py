"""What saves time in drawing must leave the figures as they are."""

import numpy as np
from getdist import MCSamples, kde_bandwidth
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from faintline.plots.bandwidths import quick_bandwidths
from faintline.plots.canvas import Canvas


def test_the_density_is_getdists_own():
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    samples, search = np.column_stack([x, y + x**2]), kde_bandwidth.KernelOptimizer2D

    def density():
        return MCSamples(samples=samples, names=["x", "y"]).get2DDensityGridData("x", "y", fine_bins_2D=64).P

    with quick_bandwidths():
        quick = density()
    assert kde_bandwidth.KernelOptimizer2D is search
    assert np.array_equal(quick, density())


def test_formulas_have_matplotlibs_own_pixels():
    def pixels(kind, dpi, size):
        canvas = kind(Figure(figsize=(1, 1), dpi=dpi))
        canvas.figure.text(0.1, 0.4, r"$\rho_{10}^2$", size=size)
        canvas.draw()
        return np.array(canvas.buffer_rgba())

    for look in ((100, 11), (150, 11), (150, 13), (100, 11)):
        assert np.array_equal(pixels(Canvas, *look), pixels(FigureCanvasAgg, *look))
