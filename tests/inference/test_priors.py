import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from faintline import Gaussian, InputError, Uniform
from faintline.inference.diagnostics import diagnose
from faintline.inference.priors import JointPrior


@given(st.floats(-3, 2), st.floats(0.1, 5), st.floats(1e-6, 1e3))
def test_densities_and_quantiles_match_scipy(low, width, scale):
    priors = {
        "flat": Uniform(low * scale, (low + width) * scale),
        "free": Gaussian(low * scale, scale),
        "cut": Gaussian(0, scale, low * scale, (low + width) * scale),
        "log": Uniform(scale, scale * 10**width, log=True),
    }
    peers = [
        stats.uniform(low * scale, width * scale),
        stats.norm(low * scale, scale),
        stats.truncnorm(low, low + width, scale=scale),
        stats.loguniform(scale, scale * 10**width),
    ]
    joint, normal = JointPrior(priors), np.random.default_rng(0).normal(size=(20, 4))
    points = joint.from_normal(normal)
    quantiles = np.transpose([peer.cdf(x) for peer, x in zip(peers, points.T, strict=True)])
    assert_allclose(quantiles, stats.norm.cdf(normal), atol=1e-9)
    assert_allclose(joint.to_normal(points), normal, atol=1e-7)
    density = sum(peer.logpdf(x) for peer, x in zip(peers, points.T, strict=True))
    assert_allclose(joint.log_density(points), density, atol=1e-9)
    assert joint.log_density(points + np.array([10 * scale, 0, 0, 0])).max() == -np.inf


@pytest.mark.parametrize(
    "make",
    [
        lambda: Uniform(2, 1),
        lambda: Uniform(0, np.inf),
        lambda: Uniform(0, 1, start=2),
        lambda: Gaussian(0, -1),
        lambda: Uniform(0, 1, log=True),
    ],
)
def test_impossible_priors_are_refused(make):
    with pytest.raises(InputError):
        make()


def autoregressive(correlation, steps=2000, walkers=32):
    noise = np.random.default_rng(1).standard_normal((steps, walkers, 1))
    for step in range(1, steps):
        noise[step] = correlation * noise[step - 1] + np.sqrt(1 - correlation**2) * noise[step]
    return noise


@pytest.mark.parametrize("correlation", [0.0, 0.5, 0.9])
def test_effective_size_of_a_known_process(correlation):
    expected = 64_000 * (1 - correlation) / (1 + correlation)
    # The estimate's own scatter is about 7% at the longest correlation time.
    assert diagnose(autoregressive(correlation)).ess[0] == pytest.approx(expected, rel=0.15)


def test_drift_unequal_spread_a_stuck_walker_and_nan_never_count_as_converged():
    good = autoregressive(0.5)
    assert diagnose(good).converged(1000)
    drifting, unequal, stuck = good + np.linspace(0, 1, 2000)[:, None, None], good.copy(), good.copy()
    unequal[:, :16] *= 2
    stuck[:, 0] = 0.1
    for chain in (drifting, unequal, stuck, np.ones_like(good), np.where(good > 3, np.nan, good)):
        assert not diagnose(chain).converged(10)
    assert diagnose(stuck).stuck == 1
