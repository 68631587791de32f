"""Masked fits that take their power from a line model, on made-up fields whose distributions are known."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, ROOT
from made_up_fields import TRANSFER, WEIGHTS, Sample
from numpy.testing import assert_allclose
from scipy import stats

import faintline
from faintline import Analysis, InputError, LineModel, Uniform
from faintline.calibration import Estimator, Recipe, calibrate
from faintline.calibration.predicted import with_theory
from faintline.cleaning import Cleaning
from faintline.forecast.analyses import analysis_fisher
from faintline.io.priors import read_prior, write_prior
from faintline.io.sacc import write_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.physics.lines import LINES_GHZ
from faintline.physics.units import C_KM_S
from faintline.simulation import Geometry, SkyModel
from faintline.theory import Sky

THEORY, LN_LUCK = 0.05, 0.8
CII = LineModel("delooze14", star_formation="silva15", log10_norm="a", widths=False)
NORM = {"a": Uniform(-1, 1)}


def lucks(rng, channels, fields, shared):
    """Lognormal, with a median of 0.6. A share of its variance is `shared` by a field's channels."""
    scores = np.sqrt(shared) * rng.standard_normal(fields)
    return 0.6 * np.exp(LN_LUCK * (scores + np.sqrt(1 - shared) * rng.standard_normal((channels, fields))))


def prior_of(sample, shared=0.0):
    prior = sample.prior(fields=1000)
    seen = THEORY * lucks(np.random.default_rng(7), len(sample.nu_GHz), prior.n_fields, shared)
    powers = {"seen": seen, "whole": seen, "usual": seen, "signal": TRANSFER * seen}
    return with_theory(replace(prior, tables=prior.tables | powers), np.full(len(seen), THEORY))


def log_density(likelihood, powers):
    """At cosmic mean `powers` that are white, and the same in every channel."""
    rows = likelihood.channel_rows
    models = rows.line(np.ones((len(rows.bands), 1)) * powers) + rows.residual
    return likelihood.log_likelihood(likelihood.chi2(models)) + likelihood.log_stretch(models)


@pytest.mark.parametrize("rms", [300.0, 1e4, 1e5])
def test_the_integral_is_that_of_drawing_the_luck_and_the_residual(rms):
    sample, rng = Sample([253], rms), np.random.default_rng(1)
    likelihood = MaskedLineLikelihood(sample.data(rng, 0.05), prior_of(sample), line_model=True)
    (spectrum,), noise = likelihood.rows, likelihood.noise
    # The slope is free, so the data speak only through their fitted mean.
    fit = np.linalg.pinv(np.linalg.solve(noise.cholesky, likelihood._own_spectra[0].templates))[0]
    measured, error = fit @ np.linalg.solve(noise.cholesky, noise.value), np.linalg.norm(fit)
    residuals = spectrum.distributions["interlopers"].value(rng.standard_normal(20_000)) / TRANSFER
    seen = measured - residuals + error * rng.standard_normal(residuals.size)
    powers = np.geomspace(0.03, 0.3, 5)
    if rms < 1e5:
        expected = stats.lognorm(LN_LUCK, scale=0.6 * powers[:, None]).pdf(seen).mean(axis=1)
    else:
        line = powers[:, None] * lucks(rng, 1, residuals.size, 0)
        expected = stats.norm.pdf(measured, line + residuals, error).mean(axis=1)
    found = log_density(likelihood, powers)
    # The slope of the quantiles of 1000 fields is good to about 8% between two knots.
    assert_allclose(found - found.mean(), np.log(expected) - np.log(expected).mean(), atol=0.15)


@pytest.mark.parametrize(("rms", "z_edges"), [(1e3, None), (2e4, [6, 7])])
def test_intervals_cover_when_the_channels_share_their_luck(rms, z_edges):
    sample, rng = Sample(range(250, 254), rms), np.random.default_rng(2)
    prior, powers, ranks = prior_of(sample, shared=0.7), np.geomspace(0.01, 3, 200), []
    for truth in np.exp(rng.uniform(*np.log(powers[[0, -1]]), 60)):
        data = sample.data(rng, truth * lucks(rng, 4, 1, 0.7))
        density = np.exp(
            log_density(MaskedLineLikelihood(data, prior, z_edges=z_edges, line_model=True), powers)
        )
        ranks.append(density[powers < truth].sum() / density.sum())
    # Three sigmas of 60 unit Gaussians. Channels that were taken as independent would give a width of 1.7.
    scores = stats.norm.ppf(np.clip(ranks, 1e-4, 1 - 1e-4))
    assert abs(scores.mean()) < 0.39 and scores.std() == pytest.approx(1, abs=0.28)


def test_mock_data_have_the_scatter_between_fields():
    sample, rng = Sample([253, 252], 1e3), np.random.default_rng(3)
    likelihood = MaskedLineLikelihood(sample.data(rng, 0.05), prior_of(sample, 0.7), line_model=True)
    model = likelihood.channel_rows.line(np.full((8, 1), 0.1)) + likelihood.channel_rows.residual
    drawn = (replace(likelihood.data, value=likelihood.draw(model[:, 0], rng)) for _ in range(40))
    means = [
        WEIGHTS @ (data.value - likelihood.channel_rows.residual[:, 0]).reshape(2, -1).T for data in drawn
    ]
    assert np.log(np.array(means) / (0.06 * TRANSFER)).std() == pytest.approx(
        LN_LUCK, rel=0.3
    )  # three sigmas


def test_a_channel_has_the_shot_noise_of_its_depth_and_response():
    sample, response = Sample([253], 1e3), [0.1, 0.7, 0.2]
    prior, data = prior_of(sample), sample.data(np.random.default_rng(0), 0.05)
    recipe = replace(prior.recipe, response=response)
    stated = replace(recipe.from_metadata(data.metadata), response=response).metadata()
    likelihood = MaskedLineLikelihood(replace(data, metadata=stated), replace(prior, settings=recipe.table()))
    sky, z = Sky(lines={"CII": CII}), LINES_GHZ["CII"] / 253 - 1
    analysis = Analysis(sky, {"cube": likelihood}, NORM)
    depth = C_KM_S * (1 + z) ** 2 / (sky.cosmology.hubble(z) * LINES_GHZ["CII"])
    shot = sky.shot_power("CII", z, a=0.3) / (sky.cosmology.comoving_distance(z) ** 2 * depth)
    (spectrum,) = analysis.likelihoods["cube"].rows
    gain = TRANSFER * spectrum.distributions["field"].value(np.zeros(1)) * np.sum(np.square(response))
    # The line changes by 3% from one channel to the next.
    assert_allclose(analysis.components(a=0.3)["cube"]["CII shot noise"], gain.item() * shot, rtol=0.01)
    with pytest.raises(InputError, match="too skewed for a Fisher matrix"):
        analysis_fisher(analysis)
    assert analysis.names == ["a"] and gain == pytest.approx(TRANSFER * 0.6 * 0.54, rel=0.1)
    assert analysis.derived([0.3])["I_CII_253"] == pytest.approx(sky.intensity("CII", z, a=0.3), rel=0.005)


def test_the_choice_of_a_line_model_and_what_it_refuses(tmp_path):
    sample = Sample([253], 1e4)
    prior, data = prior_of(sample), sample.data(np.random.default_rng(0), 0.05)
    write_prior(tmp_path / "prior.toml", prior)
    assert read_prior(tmp_path / "prior.toml").tables["theory"] == [THEORY]
    usual, sky = MaskedLineLikelihood(data, prior), Sky(lines={"CII": replace(CII, log10_norm=0)})
    assert usual.in_sky(Sky()) is usual and usual.in_sky(sky).line_model
    assert replace(usual, line_model=False).in_sky(sky).own_priors() == usual.own_priors()
    for changes, message in (
        ({"prior": sample.prior()}, "needs the theory of the prior's own CII"),
        ({"positive": True}, "positive has no"),
        ({"data": data.select([0])}, "two or more"),
    ):
        with pytest.raises(InputError, match=message):
            replace(usual, **changes).in_sky(sky)
    with pytest.raises(InputError, match="needs a LineModel of CII"):
        replace(usual, line_model=True).in_sky(Sky())


@pytest.mark.slow
def test_the_manuals_cube_is_fitted_alone_and_with_planck(command):
    sample, rng = Sample([305, 304, 253], 1e4), np.random.default_rng(4)
    for folder in ("measure", "calibration"):
        Path("chains", folder).mkdir(parents=True)
    write_sacc(Path("chains/measure/bandpowers.fits"), sample.data(rng, np.array([[0.3], [0.3], [0.03]])))
    write_prior("chains/calibration/prior.toml", prior_of(sample))
    page = (ROOT / "docs/masked_cii.md").read_text(encoding="utf-8")
    tables = {block.split()[1]: block for block in re.findall(r"```toml\n(.*?)```", page, re.DOTALL)}
    Path("line_fit.toml").write_text(tables["line_fit.toml"])
    assert command("run", "line_fit.toml")[0] == 0
    alone = faintline.load_run("chains/line_fit")
    shutil.copytree(CONFIGS / "data", "data")
    planck = re.sub("r_CII = .*", "", (CONFIGS / "planck_sdss.toml").read_text()).replace("10000", "1000")
    Path("joint.toml").write_text(planck + tables["joint.toml"])
    assert command("run", "joint.toml", "--no-plots")[0] == 0
    result = faintline.load_run("chains/joint")
    before, after = (result.analysis.predict(a_CII=norm) for norm in (0, 0.3))
    assert all((after[name] >= before[name]).all() and (after[name] > before[name]).any() for name in before)
    # Planck's line is brighter than this made-up cube's.
    assert result.samples.mean("a_CII") > alone.samples.mean("a_CII") + 0.05
    assert "I_CII_305" in result.summary["parameters"]


@pytest.mark.slow
def test_the_normalisation_of_mock_cubes_is_recovered():
    sys.path.insert(0, str(ROOT / "benchmarks"))
    import line_models as bench

    plan = bench.cube_plan(seed=5)
    records = bench.cube_records(plan, 40)
    theory, ranks = bench.channel_theory(plan, records), []
    for data, prior, truth in bench.unseen_cubes(plan, records, "1_kJy"):
        ranks.append(bench.placed(bench.norm_density(data, prior, None, theory), truth, -1.5, 1.5)[0])
    scores = stats.norm.ppf(np.clip(ranks, 1e-4, 1 - 1e-4))
    assert abs(scores.mean()) < 0.47 and scores.std() == pytest.approx(1, abs=0.34)  # three sigmas


@pytest.mark.slow
def test_a_co_cube_gives_the_normalisation_of_a_relation_of_halo_mass():
    geometry = Geometry.regular((41, 41), pixel_arcsec=60, band_GHz=(28, 32), channel_GHz=0.25, dish_m=10.4)
    spectra = Estimator(channels_GHz=[29, 30, 31], k_edges=[0.03, 0.06, 0.09, 0.13], noise="none")
    recipe = Recipe(geometry, Cleaning("polynomial"), masking=None, line="CO10", estimator=spectra)
    line = LineModel("chung22", widths=False)
    calibration = calibrate(recipe, SkyModel(z_range=(2.4, 3.3), lines={"CO10": line}), fields=30)
    tables = calibration.prior.tables
    # The mean of 90 skewed powers is good to about 10%, and lensing takes about as much.
    assert np.mean(tables["usual"].T / tables["theory"]) == pytest.approx(0.9, abs=0.3)
    likelihood = MaskedLineLikelihood(calibration.mock, calibration.prior)
    sky = Sky(lines={"CO": replace(line, log10_norm="a")})
    samples = Analysis(sky, {"cube": likelihood}, NORM).sample(ess=1000).samples
    assert abs(samples.mean("a")) < 3 * samples.std("a") < 0.6  # the prior's is 1.7
