import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose

from faintline import InputError, clean_cube
from faintline.cleaning import Cleaning, polynomial
from faintline.cleaning.polynomials import degree_for, leverage
from faintline.cleaning.sources import bright_sources
from faintline.records.cubes import Cube, Geometry

NU = np.arange(125.0, 306)


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**32), st.integers(0, 7))
def test_it_is_numpys_weighted_fit_to_the_voxels_that_are_left(seed, degree):
    rng = np.random.default_rng(seed)
    nu, weights = np.sort(rng.uniform(100, 300, 60)), rng.uniform(0.1, 1, 60)
    cube, shown = rng.normal(size=(60, 300)), rng.random((60, 300)) > 0.3
    cube[rng.random(cube.shape) < 0.1] = rng.choice([np.nan, np.inf])
    found = polynomial(cube, nu, degree, channel_weights=weights, shown=shown)
    for pixel in (0, 255, 256, 299):
        used = shown[:, pixel] & np.isfinite(cube[:, pixel])
        fit = Polynomial.fit(nu[used], cube[used, pixel], degree, w=np.sqrt(weights[used]))
        assert_allclose(found[used, pixel], fit(nu[used]), atol=1e-7)  # normal equations square the condition


def test_a_line_loses_its_leverage_and_a_jansky_of_dust_leaves_next_to_nothing():
    kept = 1 - np.diag(polynomial(np.eye(NU.size), NU))
    assert_allclose(kept, 1 - leverage(NU, 4), atol=1e-12)
    assert_allclose(kept[[112, 180]] ** 2, [0.96, 0.76], atol=0.01)  # 1 - 25 / 181 at the end, to first order
    dust = (NU / 237) ** 4.8 / np.expm1(0.0048 * NU)
    assert np.abs(dust - polynomial(dust, NU)).max() < 1e-4 * dust[112]


def test_a_spectrum_with_too_few_channels_has_no_continuum():
    cube = np.ones((20, 2))
    cube[7:, 0] = cube[6:, 1] = np.nan
    assert np.isnan(polynomial(cube, np.arange(20), 4)).all(axis=0).tolist() == [False, True]


def test_the_default_degree_grows_with_the_band():
    assert [degree_for(band) for band in ([282, 305], [26, 34], NU, [100, 500])] == [2, 3, 4, 5]


def test_clean_cube_takes_it():
    geometry = Geometry.regular((4, 4))
    cubic = Cube(np.ones(geometry.cube_shape) * NU[:, None, None] ** 3, geometry)
    assert np.abs(clean_cube(cubic, "polynomial", degree=3).lines.data).max() < 1e-5
    assert np.abs(clean_cube(cubic, "polynomial", degree=2).lines.data).max() > 1e4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "polynomial", "degree": 13}, "from 0 to 12"),
        ({"lam": 1, "degree": 3}, "degree belongs to the polynomial"),
        ({"method": "polynomial", "source_mJy": -1}, "source_mJy must be a flux"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Cleaning(**options)


@pytest.mark.parametrize(("noise", "masked"), [(1e3, [False, True, True]), (1e6, [False, False, True])])
def test_sources_are_masked_if_they_are_bright_and_stand_out(noise, masked):
    geometry = Geometry.regular((160, 160))
    sigma, (y, x) = np.median(geometry.beam_sigma_arcsec) / 5, np.indices((160, 160))
    level, places = np.random.default_rng(0).normal(1e5, noise, (160, 160)), [30, 80, 130]
    for place, mJy in zip(places, [7, 9, 100], strict=True):
        peak = 1e-3 * mJy / (2 * np.pi * sigma**2 * geometry.pixel_sr)
        level += peak * np.exp(-((y - place) ** 2 + (x - place) ** 2) / (2 * sigma**2))
    found = bright_sources(level, geometry, 8)
    assert found[places, places].tolist() == masked
    assert found.mean() < 0.07
