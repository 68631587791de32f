import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from faintline.core.exponential import erfc, exponentiated


def test_it_is_numpys_across_the_range_of_normal_numbers():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-708, 709, 20_001), rng.normal(size=20_000), [-708, 709, 0, 1e-300]])
    assert_allclose(exponentiated(x.copy()), np.exp(x), rtol=1e-15)  # a few roundings


def test_beyond_that_range():
    x = np.array([np.nan, -np.inf, -1e300, -709, 710, 1e300, np.inf] * 5)  # long enough for vectors
    assert_array_equal(exponentiated(x), [np.nan, 0, 0, 0, np.inf, np.inf, np.inf] * 5)


def test_any_layout_and_type():
    table = np.arange(12.0).reshape(3, 4)
    for x in (table.copy().T, table.copy()[:, ::2], table.astype(int), np.float64(2), np.empty((0, 3))):
        expected = np.exp(x)
        assert_allclose(exponentiated(x), expected, rtol=1e-15, strict=True)


def test_erfc_is_scipys_far_into_its_tail():
    x = np.append(np.linspace(-30, 26.5, 20_001), [0, np.nan, -np.inf, np.inf, 1e3])
    assert_allclose(erfc(x), special.erfc(x), rtol=1e-12)
