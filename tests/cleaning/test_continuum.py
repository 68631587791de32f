import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from faintline.cleaning import Cleaning, arpls, choose_lam, continuum, pca
from faintline.core.errors import InputError


def sky(pixels, channels=181, seed=0):
    """Synthetic dust spectra, and lines from the confusion limit up to the continuum's level."""
    rng = np.random.default_rng(seed)
    nu = np.linspace(125, 305, channels)[:, None]
    dust = 8e4 * rng.lognormal(0, 0.2, pixels) * (nu / 305) ** rng.normal(3, 0.1, pixels)
    return dust, rng.lognormal(4, 2, (channels, pixels))


def dense_arpls(y, lam):
    """arPLS with dense matrices, and no weight on flagged channels."""
    good = np.isfinite(y)
    difference = np.diff(np.eye(y.size), 2, axis=0)
    weights, y = good * 1.0, np.nan_to_num(y)
    for _ in range(51):
        baseline = np.linalg.solve(np.diag(weights) + lam * difference.T @ difference, weights * y)
        residual = y - baseline
        below = residual[good & (residual < 0)]
        if below.size < 2:
            break
        scatter = below.std(ddof=1)
        new = good * expit(-2 * (residual - 2 * scatter + below.mean()) / scatter)
        if np.linalg.norm(new - weights) < 1e-3 * np.linalg.norm(weights):
            break
        weights = new
    return baseline


@pytest.mark.filterwarnings("ignore:almost all baseline points")
@pytest.mark.parametrize(
    ("channels", "lam", "noise"), [(181, 1, 0), (181, 1e4, 3e3), (1000, 100, 300), (40, 1, 0)]
)
def test_arpls_equals_pybaselines(channels, lam, noise):
    fitter = pytest.importorskip("pybaselines").Baseline()
    dust, lines = sky(70, channels)
    cube = dust + lines + np.random.default_rng(1).normal(0, noise, dust.shape)
    theirs = np.transpose([fitter.arpls(spectrum, lam=lam)[0] for spectrum in cube.T])
    # 51 reweightings amplify the rounding of two different solvers.
    assert np.abs((arpls(cube, lam=lam) - theirs) / dust).max() < 1e-6


def test_arpls_bridges_flagged_channels():
    cube = np.add(*sky(40, 60))
    cube[np.random.default_rng(2).random(cube.shape) < 0.1] = np.nan
    cube[:2] = cube[30:34] = cube[-3:] = np.nan
    expected = np.transpose([dense_arpls(spectrum, 10.0) for spectrum in cube.T])
    np.testing.assert_allclose(arpls(cube, 10.0), expected, rtol=1e-6)
    np.testing.assert_array_equal(arpls(np.nan_to_num(cube, nan=np.inf), 10.0), arpls(cube, 10.0))
    masked = np.ma.array(np.nan_to_num(cube), mask=np.isnan(cube))
    np.testing.assert_array_equal(arpls(masked, 10.0), arpls(cube, 10.0))


def test_arpls_does_not_depend_on_threads_or_on_neighbours():
    cube = np.add(*sky(5000))
    whole = arpls(cube, 1.0, threads=1)
    np.testing.assert_array_equal(arpls(cube, 1.0, threads=3), whole)
    np.testing.assert_array_equal(arpls(cube[:, 4321], 1.0), whole[:, 4321])


def test_pca_equals_scikit_learn():
    model = pytest.importorskip("sklearn.decomposition").PCA(2, svd_solver="full")
    cube = np.add(*sky(3000))
    # With channels as its samples, scikit-learn centres each pixel, as the paper does.
    np.testing.assert_allclose(pca(cube), model.inverse_transform(model.fit_transform(cube)), rtol=1e-8)


def test_pca_recovers_a_continuum_of_two_components_through_gaps():
    rng, nu = np.random.default_rng(3), np.linspace(0.4, 1, 50)[:, None]
    truth = rng.normal(5, 1, 500) * nu**3.5 + rng.normal(0, 1, 500) * nu**-1 + rng.normal(0, 1, 500)
    cube = np.where(rng.random(truth.shape) < 0.05, np.nan, truth)
    cube[20] = np.nan
    found = pca(cube)
    assert np.isnan(found[20]).all()
    # Each of the four passes cuts the error of the filled gaps about tenfold.
    np.testing.assert_allclose(np.delete(found, 20, 0), np.delete(truth, 20, 0), atol=1e-3)


@pytest.mark.parametrize("method", [lambda cube: arpls(cube, 1.0), pca], ids=["arpls", "pca"])
class TestBothMethods:
    def test_blank_and_constant_spectra(self, method):
        cube = np.add(*sky(50))
        cube[:, 0], cube[:, 1], cube[:, 2], cube[2:, 3] = np.nan, 7.25, 0.0, np.nan
        found = method(cube)
        assert np.isnan(found[:, [0, 3]]).all()
        np.testing.assert_allclose(found[:, 1:3], cube[:, 1:3], rtol=1e-13)
        assert np.isfinite(found[:, 4:]).all()
        np.testing.assert_allclose(method(np.full((9, 4), 3.0)), 3.0, rtol=1e-13)

    def test_input_is_untouched_and_keeps_its_shape_and_precision(self, method):
        cube = np.add(*sky(12)).reshape(181, 3, 4).astype(">f4")
        before = cube.copy()
        found = method(cube)
        assert (found.shape, found.dtype) == (cube.shape, np.float32)
        np.testing.assert_array_equal(cube, before)
        np.testing.assert_allclose(method(cube.tolist()), found, rtol=1e-6)

    @given(st.floats(-20, 20), st.floats(-10, 10), st.integers(0, 100))
    def test_follows_units_offsets_and_the_direction_of_the_axis(self, method, exponent, offset, seed):
        cube, scale = np.add(*sky(6, 60, seed)), 10.0**exponent
        found = method(scale * (cube[::-1] + 1e4 * offset))[::-1] / scale - 1e4 * offset
        np.testing.assert_allclose(found, method(cube), atol=1e-6 * cube.max())

    @pytest.mark.parametrize("cube", [np.ones((2, 5)), 3.0, np.ones((9, 2), complex), [["a"] * 2] * 9])
    def test_what_is_no_cube_is_refused(self, method, cube):
        with pytest.raises(InputError, match=r"channels|real numbers"):
            method(cube)


def test_arpls_of_a_straight_line_is_that_line():
    line = 3 + 0.1 * np.arange(181)
    np.testing.assert_allclose(arpls(line, 1.0), line, rtol=1e-10)


@pytest.mark.parametrize("lam", [0, -1, np.nan, 1e20])
def test_bad_stiffness_is_refused(lam):
    with pytest.raises(InputError, match="lam must lie"):
        arpls(np.ones(9), lam)


def test_pca_of_a_blank_cube_is_refused():
    with pytest.raises(InputError, match="no spectrum has"):
        pca(np.full((9, 4), np.nan))


def test_pca_of_too_many_channels_is_refused():
    with pytest.raises(InputError, match="up to 8,192 channels"):
        pca(np.ones((30_000, 2)))


def test_pca_with_more_components_than_the_cube_has_changes_nothing():
    cube = 5 + np.outer(np.linspace(1, 2, 20) ** 3, np.arange(7.0))
    np.testing.assert_allclose(pca(cube, components=4), cube, rtol=1e-12)


def test_noise_calls_for_a_stiffer_continuum():
    dust, lines = sky(300)
    noisy = dust + lines + np.random.default_rng(4).normal(0, 3e3, dust.shape)
    assert choose_lam(dust + lines, np.arange(125, 306)) <= 100
    assert (lam := choose_lam(noisy, np.arange(125, 306))) in (1e3, 1e4)
    assert choose_lam(np.column_stack([noisy, 300 * dust[:, 0]]), np.arange(125, 306)) < lam
    assert np.std(arpls(noisy, lam) - dust) < 0.5 * np.std(arpls(noisy, 1.0) - dust)


@pytest.mark.parametrize(
    ("cleaning", "whole"), [(Cleaning(lam=2.0), lambda cube: arpls(cube, 2.0)), (Cleaning("pca"), pca)]
)
def test_slabs_give_the_same_as_the_whole_cube(cleaning, whole, monkeypatch):
    monkeypatch.setattr(continuum, "SLAB_VOXELS", 181 * 10 * 3)
    cube = np.add(*sky(110)).reshape(181, 11, 10)
    cube[5, 2, 3] = cube[:, 9] = np.nan
    np.testing.assert_allclose(cleaning.lines(cube, [5, 180]), (cube - whole(cube))[[5, 180]], rtol=1e-6)
