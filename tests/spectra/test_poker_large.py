"""The short cuts on large grids, against the full sums that small grids get and that direct sums confirm."""

import numpy as np
import pytest
from flat_maps import beam, gaussian_map, holes

from faintline.spectra import FlatGrid, Poker, flat_grid
from faintline.spectra.flat_fourier import cosine_sum

PIXEL, SHAPE, EDGES = 5.0, (252, 300), [0.05, 0.12, 0.24, 0.36, 0.5, 0.68, 0.86, 1.06, 1.3]


def footprint(kind, rng):
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in SHAPE), indexing="ij")
    radius, mask = np.hypot(x, y), holes(SHAPE, 200, 5, rng)
    if kind == "ragged":
        return (
            mask * (radius < rng.normal(0.8 + 0.1 * np.sin(7 * np.arctan2(y, x)), 0.03)) / (1 + 8 * radius**4)
        )
    return mask * (np.hypot(x - 0.3, y) < 0.4) if kind == "patch" else mask


@pytest.mark.parametrize(
    ("kinds", "padding", "beta", "fwhm"),
    [
        (["discs"], 1, 0, 25.0),
        (["ragged"], 1.2, 3, 25.0),
        (["patch"], 1.2, 0, 20.0),
        (["ragged", "discs"], 1.2, 0, 0.0),
    ],
)
def test_short_cuts_change_no_power_by_a_thousandth(kinds, padding, beta, fwhm, monkeypatch):
    rng = np.random.default_rng(1)
    first, *second = (footprint(kind, rng) for kind in kinds)
    images = {n: gaussian_map(lambda k, n=n: k**n * beam(k, fwhm), SHAPE, PIXEL, rng) for n in (0, -3)}

    def measured():
        estimator = Poker(
            FlatGrid(SHAPE, PIXEL, EDGES, padding, beta=beta), first, fwhm, *second, fit_noise=fwhm > 0
        )
        windows = estimator.windows
        pairs = {
            n: (estimator.power(image), windows.weights @ (windows.ell / 21600) ** n)
            for n, image in images.items()
        }
        return np.array([np.divide(pair, estimator.k**n) for n, pair in pairs.items()])

    fast = measured()
    monkeypatch.setattr(flat_grid, "_LARGE", np.inf)
    assert 0 < np.abs(fast - measured()).max() < 1e-3  # the stated accuracy, over the sky's true power


@pytest.mark.parametrize("periods", [(9, 12), (6, 1701), (1700, 5)])
def test_cosine_sums_equal_the_fft_on_short_and_long_axes(periods):
    corner = np.random.default_rng(2).normal(size=[period // 2 + 1 for period in periods])
    whole = corner[np.ix_(*(np.minimum(np.arange(n), n - np.arange(n)) for n in periods))]
    expected = np.fft.fft2(whole).real[: len(corner), : corner.shape[1]]
    np.testing.assert_allclose(cosine_sum(corner, periods), expected, atol=1e-10)  # rounding alone
