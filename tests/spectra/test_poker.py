from itertools import pairwise

import numpy as np
import pytest
from flat_maps import ARCSEC, beam, gaussian_map, holes, on_modes, wavenumbers
from hypothesis import given
from hypothesis import strategies as st

from faintline.core.errors import InputError
from faintline.spectra import FlatGrid, Poker, poker, poker_edges
from faintline.spectra.flat_bins import Ring

PIXEL = 5.0


def padded(image, shape):
    return np.pad(image, [(0, n - m) for n, m in zip(shape, image.shape, strict=True)])


def pseudo_modes(image, weights, shape):
    return np.fft.fft2(padded((image - np.average(image, weights=weights)) * weights, shape))


def direct_sum(images, weights, shape, edges, fwhm, beta):
    """POKER as its paper writes it, with a sum over every pair of modes."""
    k = wavenumbers(shape, PIXEL).ravel()
    rows, columns = (index.ravel() for index in np.indices(shape))
    w1, w2 = (np.fft.fft2(padded(each, shape)) / k.size for each in weights)
    kernels = [w[rows[:, None] - rows, columns[:, None] - columns] for w in (w1, w2)]
    if shape != images[0].shape:  # only with padding does the matrix allow for the mean's removal
        kernels = [w - np.outer(w[:, 0], w[0]) / w[0, 0] for w in kernels]
    mixing = (kernels[0] * kernels[1].conj()).real
    members = np.array([(k > 0) & (k >= low) & (k < high) for low, high in pairwise(edges)])
    tilt = np.where(k > 0, k, 1) ** beta
    mean = members / members.sum(axis=1)[:, None]
    coupling = (mean * tilt) @ mixing @ (members * np.sqrt(beam(k, fwhm[0]) * beam(k, fwhm[1])) / tilt).T
    f1, f2 = (pseudo_modes(*pair, shape).ravel() for pair in zip(images, weights, strict=True))
    pseudo = (mean * tilt) @ (f1 * f2.conj()).real * (PIXEL * ARCSEC) ** 2 / k.size
    return np.linalg.solve(coupling, pseudo) / (mean @ k) ** beta


@pytest.mark.parametrize("shape", [(24, 24), (21, 21), (18, 27), (25, 16)])
@pytest.mark.parametrize(("padding", "apodisation", "beta"), [(1, 0, 0), (1, 3, 2.5), (1.3, 2, -1)])
@pytest.mark.parametrize("cross", [False, True])
def test_equals_a_direct_sum_over_pairs_of_modes(shape, padding, apodisation, beta, cross):
    rng = np.random.default_rng(1)
    images = rng.normal(3, 1, (2, *shape))
    masks = [holes(shape, 6, 2, rng) * rng.uniform(0.5, 1, shape) for _ in range(2)]
    grid = FlatGrid(shape, PIXEL, [1.43, 2.61, 3.77, 5.03], padding, apodisation, beta)
    if cross:
        fwhm, value = (8, 5), Poker(grid, masks[0], (8, 5), masks[1]).power(*images)
    else:
        images, masks = [images[0]] * 2, [masks[0]] * 2
        fwhm, value = (8, 8), Poker(grid, masks[0], 8).power(images[0])
    expected = direct_sum(images, [mask * grid.taper for mask in masks], grid.padded, grid.edges, fwhm, beta)
    np.testing.assert_allclose(value, expected[grid.reported], rtol=1e-9)  # rounding alone


@pytest.mark.parametrize(("padding", "beta", "cross"), [(1, 0, False), (1.3, 2, False), (1.3, 1, True)])
def test_windows_give_the_expected_value_with_the_mean_removed(padding, beta, cross):
    """The estimator is quadratic, so its mean is the sum of its values on the sky's independent waves."""
    shape, rng = (14, 19), np.random.default_rng(2)
    grid = FlatGrid(shape, PIXEL, [0.5, 2, 3.5, 5], padding, beta=beta)
    estimator = Poker(grid, holes(shape, 4, 2, rng), 7.0, holes(shape, 4, 2, rng) if cross else None)
    power = on_modes(lambda k: k**-3 * beam(k, 7.0), grid.padded, PIXEL)
    kernel = np.fft.ifft2(np.sqrt(power)).real / (PIXEL * ARCSEC)
    skies = (np.roll(kernel, shift, (0, 1))[: shape[0], : shape[1]] for shift in np.ndindex(grid.padded))
    windows = estimator.windows
    predicted = windows.weights @ (windows.ell / 21600) ** -3
    # Modes within 1% of one another share nodes, through cubics.
    np.testing.assert_allclose(predicted, sum(map(estimator.power, skies)), rtol=1e-6)


def test_white_noise_is_subtracted_exactly():
    shape = (12, 15)
    grid = FlatGrid(shape, PIXEL, [0.5, 3, 5], padding=1.2, apodisation=2, beta=1)
    estimator = Poker(grid, holes(shape, 3, 2, np.random.default_rng(3)), 9.0)
    bias = sum(map(estimator.power, np.eye(12 * 15).reshape(-1, *shape)))
    removed = estimator.power(np.zeros(shape), noise_power=(PIXEL * ARCSEC) ** 2)
    np.testing.assert_allclose(-removed, bias, rtol=1e-10)


def test_the_papers_bins():
    grid = FlatGrid((1009, 1009), PIXEL, poker_edges((1009, 1009), PIXEL))
    k = grid.centres[grid.reported]
    assert k.size == 43
    np.testing.assert_allclose(k[(k > 0.12) & (k < 0.24)], [0.141, 0.165, 0.189, 0.213, 0.237], atol=6e-4)
    for quoted in (1.326, 1.459, 1.942, 2.136, 2.350):  # Table 6 of Van Cuyck et al. 2023
        assert np.abs(k - quoted).min() < 1e-3


def test_a_point_source_has_its_poisson_level():
    image = np.zeros((30, 41))
    image[7, 9] = 2.0 / (PIXEL * ARCSEC) ** 2  # 2 Jy
    result = poker(image, np.ones_like(image), PIXEL, [0.5, 2, 6])
    np.testing.assert_allclose(result.value, 4.0 / (image.size * (PIXEL * ARCSEC) ** 2), rtol=1e-12)
    np.testing.assert_allclose(result.windows.weights.sum(axis=1), 1, rtol=1e-12)


@pytest.mark.parametrize(("area", "sources", "factor"), [(0.44, 0.29, 1.27), (0.36, 0.58, 0.65)])
def test_point_sources_are_biased_as_in_figure_10(area, sources, factor):
    rng, shape, ratios = np.random.default_rng(4), (128, 128), []
    mask = np.ones(shape, bool)
    while 1 - mask.mean() < area - 0.002:
        mask &= holes(shape, 1, 5, rng)
    grid = FlatGrid(shape, PIXEL, np.linspace(0.5, 6, 12))
    masked, whole = Poker(grid, mask), Poker(grid, np.ones(shape))
    for _ in range(20):
        image = np.zeros(mask.size)
        image[rng.choice(np.flatnonzero(~mask), round(100 * sources), replace=False)] = 1
        image[rng.choice(np.flatnonzero(mask), round(100 * (1 - sources)), replace=False)] = 1
        ratios.append(masked.power(image.reshape(shape)).mean() / whole.power(image.reshape(shape)).mean())
    assert np.mean(ratios) == pytest.approx(factor, abs=0.015)  # two digits, and the last hole's area


@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3), st.integers(0, 100))
def test_power_scales_and_ignores_the_mean_what_is_masked_and_the_orientation(scale, offset, seed):
    rng, edges = np.random.default_rng(seed), [1, 3, 6]
    image, mask = rng.standard_normal((16, 21)), holes((16, 21), 3, 2, rng)
    changed = np.where(mask, scale * (image + offset), np.nan)
    before, after = poker(image, mask, PIXEL, edges), poker(changed.T[::-1], None, PIXEL, edges)
    np.testing.assert_allclose(after.value, scale**2 * before.value, rtol=1e-9)
    np.testing.assert_allclose(after.covariance, scale**4 * before.covariance, rtol=1e-8)


def test_a_constant_map_has_no_power():
    assert not poker(np.full((16, 16), 2.0), None, PIXEL, [1, 3, 6]).value.any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"k_edges": [1.0, 1.001, 2]}, "1 to 1.001/arcmin holds no mode"),
        ({"k_edges": [100, 1000]}, "holds no mode"),
        (
            {"k_edges": np.arange(0.3, 3, 0.1), "padding": 4, "mask": np.pad(np.ones((6, 6)), 13)},
            "mixes these bins too much",
        ),
        ({"k_edges": [2, 1]}, "ascending"),
        ({"mask": np.zeros((32, 32))}, "leaves no pixels"),
        ({"image": np.full((32, 32), np.nan)}, "leaves no pixels"),
        ({"mask": -np.ones((32, 32))}, "not negative"),
        ({"mask": np.ones((32, 31))}, "share one"),
        ({"image": np.ones((3, 32, 32))}, "two axes"),
        ({"beam_fwhm_arcsec": 200}, "beam leaves no power"),
        ({"padding": 0.5}, "padding"),
        ({"apodisation": 17}, "half the map"),
        ({"noise_power": -1}, "noise power"),
        ({"pixel_arcsec": 0.1}, "highest multipole"),
    ],
)
def test_bad_input_is_named(changes, message):
    arguments = {"image": np.eye(32), "mask": None, "pixel_arcsec": PIXEL, "k_edges": [1, 2, 4]}
    with pytest.raises(InputError, match=message):
        poker(**arguments | changes)


def test_a_grid_too_large_is_refused_at_once():
    with pytest.raises(InputError, match="over the limit"):
        FlatGrid((20_000, 20_000), PIXEL, [1, 2])


class TestGaussianSkies:
    """Means are held to 4 standard errors in every bin. 200 maps give a scatter to 5% in one bin."""

    shape, edges = (72, 96), np.array([0.2, 0.5, 0.8, 1.1, 1.5, 2.0, 2.6, 3.3])

    def check(self, results, truth, variance):
        values = np.array([result.value for result in results])
        scatter = values.std(axis=0, ddof=1)
        assert np.abs((values.mean(axis=0) - truth) / scatter).max() * np.sqrt(len(values)) < 4
        assert np.mean(np.sqrt(variance) / scatter) == pytest.approx(1, abs=0.1)

    @pytest.mark.parametrize("periodic", [True, False])
    def test_unbiased_on_200_masked_maps_with_a_steep_spectrum(self, periodic):
        rng = np.random.default_rng(5)
        grid = FlatGrid(self.shape, PIXEL, self.edges, *((1, 0) if periodic else (2, 8)), beta=3)
        estimator = Poker(grid, holes(self.shape, 45, 4, rng), 10.0)
        sky = self.shape if periodic else (200, 240)
        maps = (gaussian_map(lambda k: k**-3 * beam(k, 10), sky, PIXEL, rng)[:72, :96] for _ in range(200))
        results = [estimator.bandpowers(image) for image in maps]
        variance = np.diag(estimator.simulated_covariance(lambda k: k**-3, rng))
        self.check(results, estimator.k**-3, variance)

    @pytest.mark.parametrize("kind", ["noise bias", "splits", "two masks"])
    def test_noise_does_not_bias_and_enters_the_errors(self, kind):
        rng, results = np.random.default_rng(6), []
        masks = [holes(self.shape, 45, 4, rng) for _ in range(2)]
        grid = FlatGrid(self.shape, PIXEL, self.edges)
        estimator = Poker(grid, masks[0], 10.0, masks[1] if kind == "two masks" else None)
        for _ in range(200):
            sky = gaussian_map(lambda k: beam(k, 10), self.shape, PIXEL, rng)
            maps = sky + rng.normal(0, np.sqrt(2) / (PIXEL * ARCSEC), (3, *self.shape))
            if kind == "noise bias":
                results.append(estimator.bandpowers(maps[0], noise_power=2.0))
            elif kind == "splits":
                results.append(estimator.split_bandpowers(maps))
            else:
                results.append(estimator.bandpowers(maps[0], maps[1]))
        self.check(results, 1.0, np.mean([result.variance for result in results], axis=0))


def test_fitted_noise_is_taken_out_and_the_errors_allow_for_it():
    rng, shape = np.random.default_rng(7), (72, 96)
    grid = FlatGrid(shape, PIXEL, TestGaussianSkies.edges[:5])
    estimator, results = Poker(grid, holes(shape, 45, 4, rng), 20.0, fit_noise=True), []
    for _ in range(200):
        noise = rng.normal(0, np.sqrt(3) / (PIXEL * ARCSEC), shape)
        results.append(estimator.bandpowers(gaussian_map(lambda k: beam(k, 20), shape, PIXEL, rng) + noise))
    TestGaussianSkies().check(results, 1.0, np.mean([result.variance for result in results], axis=0))
    with pytest.raises(InputError, match="pixels across the beam"):
        Poker(grid, np.ones(shape), 6.0, fit_noise=True)


def test_a_fit_through_the_windows_is_unbiased_when_the_bins_assume_the_wrong_slope():
    rng, shape, amplitudes = np.random.default_rng(8), (72, 96), []
    estimator = Poker(FlatGrid(shape, PIXEL, TestGaussianSkies.edges), holes(shape, 45, 4, rng))
    model = estimator.windows.weights @ (estimator.windows.ell / 21600) ** -2
    assert np.abs(model * estimator.k**2 - 1).max() > 0.1
    for _ in range(200):
        result = estimator.bandpowers(gaussian_map(lambda k: k**-2, shape, PIXEL, rng))
        weights = np.linalg.solve(result.covariance, model)
        amplitudes.append(weights @ result.value / (weights @ model))
    assert abs(np.mean(amplitudes) - 1) < 0.3 * np.std(amplitudes)  # 4 standard errors


def test_one_ring_by_matrix_products_equals_the_fft():
    image = np.random.default_rng(9).normal(5, 1, (45, 64))
    expected = poker(image, None, PIXEL, [0.5, 1.3], beam_fwhm_arcsec=15).value[0]
    assert Ring(image.shape, PIXEL, 0.5, 1.3).power(image, 15) == pytest.approx(expected, rel=1e-10)
