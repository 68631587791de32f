from dataclasses import replace

import numpy as np
import pytest
from fitting import model, sky_of, spectra, tomography
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.sparse import csr_array

from faintline import Analysis, Gaussian, InputError, Uniform
from faintline.likelihoods import (
    BandpowerLikelihood,
    Bandpowers,
    StarFormation,
    StarFormationLikelihood,
    Windows,
)

SKY = sky_of()
PRIORS = {"T_d": Uniform(15, 45), "delta": Gaussian(3.6, 0.2)}


def correlated(seed=0):
    """Six bandpowers near the default model, with a dense covariance."""
    rng, blank = np.random.default_rng(seed), spectra([("p545", "qso"), ("p353", "p857")], [200, 500, 900])
    truth = model(SKY, blank)
    covariance = np.cov(rng.standard_normal((6, 12))) * np.outer(truth, truth) / 100
    return replace(
        blank.data, value=rng.multivariate_normal(truth, covariance, method="cholesky"), covariance=covariance
    )


def banded(windows):
    ones = np.ones(windows.weights.shape[0])
    data = Bandpowers(
        field1=["p545"] * ones.size, field2=["qso"] * ones.size, windows=windows, value=ones, covariance=ones
    )
    return BandpowerLikelihood(data)


@pytest.mark.parametrize("n_simulations", [None, 20])
def test_the_density_is_scipys_gaussian_or_student_t(n_simulations):
    data = correlated()
    analysis = Analysis(SKY, {"data": BandpowerLikelihood(data, n_simulations=n_simulations)}, PRIORS)
    errors = np.sqrt(data.variance)
    pulls, correlation = (
        (data.value - analysis.predict(T_d=25)["data"]) / errors,
        data.covariance / np.outer(errors, errors),
    )
    if n_simulations:
        peer = stats.multivariate_t(shape=correlation * 19 / 14, df=14)
    else:
        peer = stats.multivariate_normal(cov=correlation)
    assert analysis.log_likelihood([25, 3.6]) == pytest.approx(peer.logpdf(pulls) - np.log(errors).sum())


@pytest.mark.parametrize("n_simulations", [None, 20])
def test_draws_have_the_chi_squared_that_the_pte_assumes(n_simulations):
    likelihood, rng = BandpowerLikelihood(correlated(), n_simulations=n_simulations), np.random.default_rng(1)
    chi2 = likelihood.chi2(np.transpose([likelihood.draw(likelihood.data.value, rng) for _ in range(3000)]))
    assert stats.kstest([likelihood.gaussian_chi2(value) for value in chi2], stats.chi2(6).cdf).pvalue > 1e-3


@settings(max_examples=5)
@given(st.permutations(range(6)))
def test_rows_are_matched_by_label_in_any_order_and_either_way_round(order):
    data, point = correlated(), [25.0, 3.5]
    shuffled = data.select(order)
    shuffled = replace(shuffled, field1=shuffled.field2, field2=shuffled.field1)
    first, second = (Analysis(SKY, {"data": BandpowerLikelihood(each)}, PRIORS) for each in (data, shuffled))
    assert second.log_prob(point) == pytest.approx(first.log_prob(point))
    assert_allclose(second.predict()["data"], first.predict()["data"][order])


def test_likelihoods_add_and_batches_equal_single_points():
    parts = {"spectra": BandpowerLikelihood(correlated()), "slices": tomography(["p545"], [1.0, 2.0, 3.0])}
    joint = Analysis(SKY, parts, PRIORS)
    points = joint.prior_transform(np.random.default_rng(0).random((600, 2)))
    alone = sum(Analysis(SKY, {name: part}, PRIORS).log_likelihood(points) for name, part in parts.items())
    assert_allclose(joint.log_prob(points), alone + joint.log_prior(points))
    assert_allclose([joint.log_prob(point) for point in points[::100]], joint.log_prob(points)[::100])
    assert joint.log_prob([[-5.0, 3.6], [np.nan, 3.6]]).tolist() == [-np.inf] * 2
    with pytest.raises(InputError, match=r"shaped \(n, 2\)"):
        joint.log_prob(points.T)


def test_predict_takes_fixed_parameters_and_values_outside_the_prior():
    likelihood = BandpowerLikelihood(correlated())
    values = {"T_d": 55.0, "beta": 1.2, "r_CII": 0.01}
    assert_allclose(
        Analysis(SKY, {"data": likelihood}, PRIORS).predict(**values)["data"],
        model(SKY, likelihood, **values),
    )
    with pytest.raises(InputError, match="did you mean 'beta'"):
        Analysis(SKY, {"data": likelihood}, PRIORS).predict(betta=1.2)


def test_a_band_is_the_plain_mean_of_its_multipoles_and_a_window_is_not_renormalised():
    ell = np.arange(120.0, 161)
    each = model(SKY, banded(Windows.at(ell)))
    assert model(SKY, banded(Windows.top_hats([120], [160]))) == pytest.approx(each.mean(), rel=1e-3)
    weights = np.sinc((ell - 140) / 8)
    weights *= 0.9 / weights.sum()
    assert model(SKY, banded(Windows(ell, csr_array(weights[None])))) == pytest.approx(
        weights @ each, rel=1e-3
    )


def test_scale_cuts_drop_whole_bands_and_keep_the_tails_of_the_others():
    ell = np.arange(2.0, 1200)
    weights = np.exp(-(((ell - np.array([[150], [400], [800]])) / 150) ** 2))
    likelihood = banded(Windows(ell, csr_array(weights)))
    cut = BandpowerLikelihood(likelihood.data.within(300, 900))
    assert_allclose(model(SKY, cut), model(SKY, likelihood)[1:], rtol=1e-3)


def test_units_convert_each_intensity_field_and_the_shot_noise_with_it():
    blank = spectra([("p353", "qso"), ("p353", "p545"), ("y", "qso")], [300])
    jansky = model(SKY, blank)
    assert_allclose(
        model(SKY, BandpowerLikelihood(replace(blank.data, unit="MJy/sr"))), jansky / [1e6, 1e12, 1]
    )
    mixed = replace(blank.data, unit={"p353": "uK_CMB", "p545": "MJy/sr"})
    ours = model(SKY, BandpowerLikelihood(mixed, {("p545", "p353"): 2e-5}))
    assert_allclose(ours, jansky / [287.45, 287.45e6, 1] + [0, 2e-5, 0], rtol=1e-4)


def test_asymmetric_errors_are_a_normalised_density_that_draws_follow():
    data = StarFormation(z=[1.0], value=[-1.0], covariance=[0.2**2], asymmetry=[0.5])  # +0.3, -0.1
    likelihood, rng = StarFormationLikelihood(data), np.random.default_rng(2)
    assert_allclose(likelihood.error_bars()[:, 0], [0.1, 0.3])
    assert_allclose(likelihood.chi2(np.array([[-0.7, -1.1]])), 1)
    offset = np.linspace(-2, 2, 4001)
    density = np.exp(likelihood.log_likelihood(likelihood.chi2(-1 + offset[None])))
    cumulative = integrate.cumulative_trapezoid(density, offset, initial=0)
    assert cumulative[-1] == pytest.approx(1, rel=1e-5)
    model_minus_data = [-likelihood.draw(np.zeros(1), rng)[0] for _ in range(2000)]
    assert stats.kstest(model_minus_data, lambda x: np.interp(x, offset, cumulative)).pvalue > 1e-3


@pytest.mark.parametrize("groups", [1, 3, 40, 600])
def test_rows_that_covary_only_in_groups_give_the_dense_chi_squared(groups):
    rng = np.random.default_rng(groups)
    group = rng.permutation(600) % groups
    covariance = np.cov(rng.standard_normal((600, 900))) * np.equal.outer(group, group)
    likelihood = spectra([("y", "y")], np.arange(1.0, 601))
    likelihood = replace(likelihood, data=replace(likelihood.data, covariance=covariance))
    models = rng.standard_normal((600, 5))
    expected = np.einsum("rp,rp->p", 1 - models, np.linalg.solve(covariance, 1 - models))
    assert_allclose(likelihood.chi2(models), expected, rtol=1e-10)
