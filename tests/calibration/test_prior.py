"""A prior of format 1, with the measurement that it was released with."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import faintline
from faintline import Analysis, InputError
from faintline.calibration.validation import weighted_posterior
from faintline.io.priors import read_prior, write_prior
from faintline.io.sacc import read_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.records.residuals import Skewed
from faintline.theory import Sky

PRIOR_FILE, MOCK_FILE = CONFIGS / "data/concerto_prior.toml", CONFIGS / "data/concerto_mock.fits"


@pytest.fixture(scope="module")
def shipped():
    return MaskedLineLikelihood(read_sacc(MOCK_FILE), read_prior(PRIOR_FILE))


def at_237(likelihood, cross=True):
    return replace(likelihood, data=likelihood.data.of_fields(["237GHz", "178GHz"][: 1 + cross]))


@given(st.booleans(), st.floats(-2, 2), st.floats(0.5, 1))
def test_a_skewed_distribution_rises(logarithmic, skew, tail):
    assert (np.diff(Skewed(logarithmic, -1.0, 0.01, skew, tail).value(np.linspace(-2, 2, 9))) > 0).all()


def test_few_fields_widen_the_prior_as_students_t_does(shipped):
    scores = np.array([-2.0, 1.0, 2.5])
    expected = stats.t(19).ppf(stats.norm.cdf(scores)) * np.sqrt(1 + 1 / 20)
    assert_allclose(replace(shipped.prior, n_fields=20).widened(scores), expected, rtol=0.01)


def test_the_copula_has_the_priors_correlations(shipped):
    mixing = shipped.prior.mixing(shipped.quantities)
    assert_allclose(np.diag(mixing @ mixing.T), 1)
    assert (mixing @ mixing.T)[0, 2] == pytest.approx(
        shipped.prior.correlations["interlopers, interlopers, apart"], abs=0.05
    )


def test_a_prior_is_written_as_it_was_read(tmp_path):
    write_prior(tmp_path / "prior.toml", read_prior(PRIOR_FILE))
    assert (tmp_path / "prior.toml").read_text() == PRIOR_FILE.read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1", "format = 4", "upgrade faintline"),
        ("format = 1", "", "not a residual prior"),
        ("error_scale", "error", "damaged: 'error_scale' is missing"),
        ("channels.253GHz", "channels.254GHz", "do not describe its channels"),
        ("scale = 0", "scale = -0", "damaged"),
        ("radius_sigma =", "radius =", "'radius_sigma' is missing"),
        ("noise_Jy_sr =", "noise =", "'noise_Jy_sr' is missing"),
        ("skew = ", "skew = nan #", "not finite"),
        ("logarithmic = false", 'logarithmic = "false"', "true or false"),
        ('apart" = 0', 'apart" = 2', "between -1 and 1"),
    ],
)
def test_a_damaged_prior_is_refused(tmp_path, old, new, cause):
    (tmp_path / "prior.toml").write_text(PRIOR_FILE.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_prior(tmp_path / "prior.toml")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda settings: settings.update(channel_GHz=1.5), "channel_GHz = 1.0"),
        (lambda settings: settings.update(area_deg2=0.5), "area_deg2"),
        (lambda settings: settings["channels"]["253GHz"].update(noise_Jy_sr=1e4), "253GHz has white noise"),
    ],
)
def test_data_from_another_instrument_are_refused(shipped, change, cause):
    change(settings := json.loads(shipped.data.metadata["settings"]))
    with pytest.raises(InputError, match=cause):
        replace(shipped, data=replace(shipped.data, metadata={"settings": json.dumps(settings)}))


@pytest.mark.slow
def test_the_second_headline_fit(command):
    import sacc

    status, output, _ = command("run", CONFIGS / "concerto_cii.toml")
    truth = json.loads(sacc.Sacc.load_fits(str(CONFIGS / "data/concerto_field.fits")).metadata["truth"])
    summary = json.loads(Path("chains/concerto_cii/summary.json").read_text())
    assert (status, summary["synthetic"], summary["poor_fit"], "u_field" in output) == (0, True, False, False)
    for tag in (305, 287, 253, 237):
        names = "P_CII_seen", "P_CII", "P_CII_mean"
        seen, own, mean = (summary["parameters"][f"{name}_{tag}"]["intervals"]["95"] for name in names)
        assert seen["lower"] < truth[f"P_CII_seen_{tag}"] < seen["upper"]
        assert own["lower"] < truth[f"P_CII_{tag}"] < own["upper"]
        assert mean["upper"] - mean["lower"] > own["upper"] - own["lower"]


def test_the_validations_weighted_draws_are_the_samplers_posterior(shipped):
    likelihood, levels = at_237(shipped), [0.025, 0.16, 0.5, 0.84, 0.975]
    samples = Analysis(Sky(), {"line": likelihood}, {}).sample().samples
    draws, weights = weighted_posterior(likelihood, Sky().cosmology, np.random.default_rng(0))
    error = np.sqrt(0.25 * (1e-4 + weights @ weights))
    for name in ("P_CII_237", "P_CII_mean_237", "clustering_CII_237"):
        quantiles = np.quantile(samples[name], levels, weights=samples.weights, method="inverted_cdf")
        assert_allclose([weights @ (draws[name] < q) for q in quantiles], levels, atol=4 * error)


def test_a_known_line_is_recovered_through_the_windows_and_transfer(shipped):
    """Without residuals or a scatter in the transfer, the fit must return the spectrum that made the data."""
    likelihood = replace(at_237(shipped, cross=False), residuals=False)
    (spectrum,), windows, cosmology = likelihood.rows, likelihood.data.windows, Sky().cosmology
    z = 1900.54 / 237 - 1
    power = cosmology.matter_power(
        np.maximum([*windows.ell, 0.2 * 21600], 1) / cosmology.comoving_distance(z), z
    )
    seen = spectrum.transfer_shape * (windows.weights @ (0.02 + 0.005 * power[:-1] / power[-1]))
    data = replace(likelihood.data, value=seen * spectrum.distributions["transfer"].value(np.zeros(1)))
    analysis = Analysis(
        Sky(), {"line": replace(likelihood, data=data)}, {"u_transfer_237": 0, "u_field_237": 0}
    )
    found = analysis.sample(ess=1000).summary["parameters"]
    assert (found["shot_CII_237"]["best"], found["clustering_CII_237"]["best"]) == pytest.approx(
        (0.02, 0.005), rel=1e-3
    )


def test_a_brighter_cross_spectrum_raises_the_residual_and_lowers_the_line(shipped):
    likelihood, medians = at_237(shipped), []
    for factor in (0.7, 1.5):
        value = likelihood.data.value * np.where(likelihood.data.field1 == likelihood.data.field2, 1, factor)
        changed = replace(likelihood, data=replace(likelihood.data, value=value))
        draws, weights = weighted_posterior(changed, Sky().cosmology, np.random.default_rng(0))
        medians.append([weights @ draws[name] for name in ("residual_237", "P_CII_237")])
    assert medians[1][0] > 1.2 * medians[0][0]
    assert medians[1][1] < medians[0][1]


def test_it_combines_with_other_likelihoods_and_can_be_mocked(shipped, command):
    sdss = faintline.load(CONFIGS / "planck_sdss.toml")
    alone = Analysis(sdss.sky, {"line": shipped}, {})
    joint = Analysis(sdss.sky, sdss.likelihoods | alone.likelihoods, sdss.parameters)
    points = joint.prior_transform(np.random.default_rng(0).random((5, len(joint.names))))
    assert_allclose(joint.log_prob(points), sdss.log_prob(points[:, :9]) + alone.log_prob(points[:, 9:]))
    assert {"I_CII", "P_CII_305"} < joint.derived(points).keys()
    with pytest.raises(InputError, match="already belongs to"):
        Analysis(sdss.sky, {"one": shipped, "other": shipped}, {})
    assert command("mock", CONFIGS / "concerto_cii.toml", "--at", "total_305=0.5", "-o", "mock")[0] == 0
    assert (
        faintline.load("mock/concerto_cii_mock.toml").names
        == faintline.load(CONFIGS / "concerto_cii.toml").names
    )


def test_it_cannot_join_channels(shipped):
    with pytest.raises(InputError, match="need a prior of format 2"):
        replace(shipped, z_edges=[5, 8])
