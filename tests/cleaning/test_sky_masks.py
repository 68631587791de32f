"""Tapers against a search of all pixels, and rotations against astropy's."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial import KDTree

from faintline.cleaning import apodise
from faintline.cleaning.sky_masks import mask_at, regrid
from faintline.records import healpix
from faintline.records.healpix import SkyMap


@given(st.sampled_from([1, 4, 16, 32]), st.floats(0.5, 30), st.integers(0, 1000))
def test_taper_follows_the_distance_to_the_nearest_zero(nside, radius, seed):
    rng, vectors = np.random.default_rng(seed), healpix.centres(nside)
    kept = (rng.standard_normal(3) @ vectors < 0.8) & (rng.random(vectors.shape[1]) > 0.01)
    kept[-(seed % 2)] = False  # at one pole or the other
    mask = kept * rng.uniform(0.5, 2, kept.size)
    x = KDTree(vectors.T[~kept]).query(vectors.T)[0] / (2 * np.sin(np.radians(radius) / 2))
    # Distances are held in single precision.
    assert_allclose(apodise(mask, radius), mask * (1 - np.cos(np.pi * np.minimum(x, 1))) / 2, atol=1e-6)


def test_a_large_pixel_that_holds_a_masked_one_is_masked():
    mask = np.full(12 * 16**2, 0.5)
    mask[1234] = 0
    coarse = mask_at(mask, 4)
    assert np.flatnonzero(coarse != 0.5) == healpix.pixels_at(4, healpix.centres(16, np.array([1234])))
    assert coarse.min() == 0 and np.count_nonzero(mask_at(coarse, 16) == 0) == 16


@pytest.mark.parametrize(
    ("frame", "name"), [("galactic", "galactic"), ("ecliptic", "barycentricmeanecliptic")]
)
@pytest.mark.parametrize("nside", [8, 32, 64])
def test_a_cap_is_rotated_to_where_astropy_puts_it(frame, name, nside):
    cap = 1.0 * (healpix.unit_vectors(185.0, 30.0) @ healpix.centres(32) > 0.8)
    moved = regrid(SkyMap(cap, "equatorial"), nside, frame)
    assert moved.mean() == pytest.approx(cap.mean(), rel=2e-3)  # the sampling of its edge
    centre, own = healpix.centres(nside) @ moved, healpix.centres(32) @ cap
    expected = SkyCoord(*own, representation_type="cartesian").transform_to(name).cartesian.xyz.value
    assert_allclose(centre / np.linalg.norm(centre), expected / np.linalg.norm(expected), atol=2e-3)
