"""Refit the built-in dust templates and magnification law to the SIDES tables, and print the constants."""

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.interpolate import make_interp_spline
from scipy.optimize import curve_fit

from faintline.io import sides
from faintline.simulation.dust import FITTED_MICRON, DustTemplates, ln_feature
from faintline.simulation.lensing import Lensing, MagnificationTable


def fit_templates(name, path, anchors, likely_U, degree=10, scatter=0.0):
    """A Chebyshev series in ln(wavelength) for ln T at each anchor U, with ln T linear in ln U between.

    With a `scatter` of U, in dex, T is the mean over it, less its feature at 140 micron.
    """
    x = np.linspace(-1, 1, 400)
    micron = np.exp(np.interp(x, (-1, 1), np.log(FITTED_MICRON)))
    U = np.geomspace(*likely_U, 40)
    scores = np.linspace(-4, 4, 41)
    chances = np.exp(-(scores**2) / 2) / np.exp(-(scores**2) / 2).sum()
    scattered = np.clip(np.outer(U, 10 ** (scatter * scores)), 0.1, 300.1)
    target = np.log(DustTemplates.read(path)(micron[:, None], scattered[:, None]) @ chances)
    if scatter:
        target -= ln_feature(micron)
    hats = make_interp_spline(np.log(anchors), np.eye(len(anchors)), k=1)(np.log(U))
    design = np.kron(hats, chebvander(x, degree))
    far_infrared = np.tile((micron > 40) & (micron < 2500), U.size)
    weight = np.where(far_infrared, 1.0, 0.1 if scatter else 0.3)
    series = np.linalg.lstsq(design * weight[:, None], target.ravel() * weight)[0].round(4)
    error = design @ series - target.ravel()
    print(
        f"# rms {error[far_infrared].std():.3f} over 40-2500 micron, {error[~far_infrared].std():.3f} outside"
    )
    print(name, "=", dict(zip(anchors, map(tuple, series.reshape(len(anchors), -1).tolist()), strict=True)))


def fit_lensing():
    table = MagnificationTable.read(sides.LENSING.fetch())
    z = table.redshifts[table.redshifts > 0.3]
    high, median, low = (table.magnification(z, np.full(z.size, u)) for u in (0.1587, 0.5, 0.8413))
    strong = [np.interp(2.0, table.mu, column) for column in table.exceedance.T[-z.size :]]

    def rise(z, limit, half_z, power):
        return limit / (1 + (half_z / z) ** power)

    print("width", curve_fit(rise, z, (high - low) / 2, (0.2, 2, 2), sigma=high - low)[0])
    print(
        "median_shift",
        np.polyfit((high - low) / 2, 1 - median, 1),
        np.sum(1 - median) / np.sum(high - low) * 2,
    )
    print("strong", curve_fit(rise, z, strong, (0.01, 3, 2), sigma=strong)[0])
    u = (np.arange(1_000_000) + 0.5) / 1e6
    for redshift in table.redshifts[[13, 21, 35]]:
        drawn = [law.magnification(np.full(u.size, redshift), u) for law in (table, Lensing())]
        print(
            f"z = {redshift:.2f}: <mu>, <mu^2> =",
            [(mu.mean().round(4), (mu**2).mean().round(4)) for mu in drawn],
        )


if __name__ == "__main__":
    fit_templates("_MAIN_SEQUENCE", sides.MAIN_SEQUENCE.fetch(), (4.0, 16.0, 64.0), (2.5, 120))
    fit_templates("_STARBURST", sides.STARBURST.fetch(), (16.0, 48.0, 96.0), (12, 130))
    fit_templates(
        "_MEAN_MAIN_SEQUENCE", sides.MAIN_SEQUENCE.fetch(), (4, 7, 12, 20, 35, 64), (4, 64), 17, 0.2
    )
    fit_templates("_MEAN_STARBURST", sides.STARBURST.fetch(), (31, 64), (31, 64), 17, 0.2)
    fit_lensing()
