"""Counts of modes, against the grid of a Fourier transform and the textbook."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faintline.forecast import ModeCells

EDGES = np.array([0.01, 0.11, 0.23, 0.47, 0.9])


def transform_grid(sides, shape):
    """k_perp and k_par of every entry of a cube's Fourier transform, but for the means."""
    x, y, z = (2 * np.pi * np.fft.fftfreq(n, side / n) for side, n in zip(sides, shape, strict=True))
    k_perp, k_par = np.broadcast_arrays(np.hypot(x[:, None], y)[..., None], abs(z))
    kept = (k_perp > 0) & (k_par > 0)
    return k_perp[kept], k_par[kept]


@settings(max_examples=12)
@given(st.floats(3, 150), st.floats(3, 150), st.floats(30, 900), st.integers(2, 41), st.floats(0, 0.1))
def test_a_thin_or_narrow_box_has_the_modes_of_its_transform(width, height, depth, channels, cut):
    k_perp, k_par = transform_grid((width, height, depth), (44, 44, channels))
    k = np.hypot(k_perp, k_par)[k_par >= cut * (1 - 1e-9)]
    modes = ModeCells.in_box((width, height, depth), EDGES, (cut, np.pi * channels / depth))
    found = np.cumsum(modes.summed(1, 4))
    # Rings are 0.5% wide, and one on an edge goes to one side.
    fewest, most = (np.cumsum(np.histogram(k, EDGES * [1, *[x] * 4])[0]) / 2 for x in (0.995, 1.005))
    assert (fewest - 1e-6 <= found).all() and (found <= most + 1e-6).all()


def test_cells_stand_for_their_modes():
    k_perp, k_par = transform_grid((300, 200, 900), (90, 60, 128))
    modes = ModeCells.in_box((300, 200, 900), EDGES, (0, np.pi * 128 / 900))

    def squared_signal(k_perp, k_par):  # a steep spectrum, through a beam and channels
        return (np.hypot(k_perp, k_par) ** -1.5 * np.exp(-((3 * k_perp) ** 2)) * np.sinc(k_par) ** 2) ** 2

    expected = np.histogram(np.hypot(k_perp, k_par), EDGES, weights=squared_signal(k_perp, k_par))[0] / 2
    found = modes.summed(squared_signal(modes.k_perp, modes.k_par), 4)
    assert found[:3] == pytest.approx(expected[:3], rel=0.01)
    assert found[3] == pytest.approx(expected[3], rel=0.05)  # where the beam leaves a hundredth


def test_a_volume_has_the_textbooks_modes():
    modes = ModeCells.in_volume(1e7, EDGES)
    expected = 1e7 * np.diff(EDGES**3) / (12 * np.pi**2)
    assert modes.summed(1, 4) == pytest.approx(expected, rel=2e-3)
    # For isotropic power, the multipoles are independent and their variances go as 2 l + 1.
    covariance = modes.multipole_covariance(3.0, 4, (0, 2, 4))[2] * expected[2] / 9
    assert covariance == pytest.approx(np.diag([1, 5, 9]), abs=0.05)
