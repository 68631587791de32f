"""Fit the built-in Planck HFI bands to the measured curves, and print the table in physics/bands.py."""

import numpy as np
from scipy.optimize import least_squares

from faintline.io.datasets import planck_bandpass
from faintline.physics.bands import smooth_transmission

X = np.linspace(0.6, 1.5, 1801)


def colour_corrections(transmission):
    """The band's response to power laws, which is what a continuum fit feels."""
    return np.array([np.log(transmission @ X**index / (transmission @ (1 / X))) for index in (-3, 1, 2, 4)])


def fit(nu_GHz):
    band = planck_bandpass(nu_GHz)
    measured = np.interp(X * nu_GHz, band.frequencies, band.transmission)

    def misfit(shape):
        smooth = smooth_transmission(X, *shape)
        colours = colour_corrections(smooth) - colour_corrections(measured)
        return np.concatenate([smooth - measured, 3000 * colours])

    low, high = X[measured > 0.3][[0, -1]]
    return least_squares(misfit, [low, 0.01, high, 0.01, -0.3, 0, 0, 0, 0], x_scale="jac").x


for nu_GHz in (100, 143, 217, 353, 545, 857):
    print(f"    {nu_GHz}: {tuple(round(float(number), 4) for number in fit(nu_GHz))},")
