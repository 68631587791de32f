"""The pieces of a proposal, against finite differences and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from faintline import Gaussian
from faintline.inference.draws import Draws, Pool
from faintline.inference.matching import _Cost
from faintline.inference.mixture import Mixture
from faintline.inference.priors import JointPrior
from faintline.inference.proposal import Proposal
from faintline.inference.shear import Shear
from faintline.inference.shear_fit import fit_shear
from faintline.inference.target import Target


def bent_funnel(size, rng):
    points = rng.standard_normal((1000, size))
    points[:, -1] = 0.1 * points[:, -1] * np.exp(0.3 * points[:, 0]) + 0.3 * points[:, 0] ** 2
    return points


@given(st.integers(0, 100), st.sampled_from([1, 2, 5, 24]))
def test_a_shear_is_undone_exactly_and_knows_its_jacobian(seed, size):
    rng = np.random.default_rng(seed)
    points = bent_funnel(size, rng).clip(-4, 4)
    shear = fit_shear(points, rng.random(1000), rng.random(size) < 0.5)
    straight, log_jacobian = shear.straighten(points)
    back, log_back = shear.bend(straight)
    assert_allclose(back, points, atol=1e-7)
    assert_allclose(log_back, log_jacobian, atol=1e-6)
    steps = 1e-6 * np.eye(size)
    jacobian = (shear.straighten(points[0] + steps)[0] - shear.straighten(points[0] - steps)[0]) / 2e-6
    assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_jacobian[0], abs=1e-4)


def test_the_gradient_of_the_matching_cost_is_its_slope():
    rng = np.random.default_rng(0)
    points, weights = bent_funnel(4, rng), rng.random(1000)
    shear = fit_shear(points, weights, np.array([True, False, True, False]))
    mixture = Mixture.fit(shear.straighten(points)[0], rng.random((2, 1000)), 20.0, iterations=3)
    cost = _Cost(shear, mixture, points, -(points**2).sum(axis=1), weights, 100)
    start = 0.02 * rng.standard_normal(cost.ends[-1])
    for part in np.split(np.arange(start.size), cost.ends[:-1]):
        step = np.zeros(start.size)
        step[part] = 1e-3 * rng.standard_normal(part.size)
        change = (cost(start + step)[0] - cost(start - step)[0]) / 2
        assert change == pytest.approx(cost(start)[2] @ step, rel=0.01, abs=1e-5)  # single precision


def test_pooled_rounds_weigh_both_halves_of_a_posterior_alike():
    """Eleven rounds see mostly the left half, and only the last sees the right."""
    target = Target(JointPrior({"x": Gaussian(0, 1)}), lambda x: np.zeros(len(x)))
    pool, rng = Pool(1), np.random.default_rng(0)
    for centre in [-1.0] * 11 + [1.5]:
        mixture = Mixture(np.ones(1), np.full((1, 1), centre), np.full((1, 1, 1), 0.7), np.full(1, 1e3))
        proposal = Proposal(Shear.identity(np.array([False])), mixture)
        pool.add(proposal, 4000, Draws.of(target, proposal, 4000, rng))
    weights = np.exp(pool.draws.log_weight) / np.sqrt(2 * np.pi)
    for half in (pool.draws.points[:, 0] < 0, pool.draws.points[:, 0] > 0):
        assert weights[half].sum() == pytest.approx(0.5, abs=4 * np.linalg.norm(weights[half]))
