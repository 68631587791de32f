"""Residual priors for 3D spectra. benchmarks/residual_priors_3d.py measures their coverage."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import real_cubes
from fitting import ROOT
from scipy.ndimage import convolve1d, gaussian_filter

from faintline import InputError, load
from faintline.calibration import Estimator, Estimator3D, Recipe, boxes, calibrate
from faintline.calibration.validation import weighted_posterior
from faintline.cleaning import Cleaning
from faintline.io.catalogues import write_catalogue
from faintline.io.cube_writer import write_cube
from faintline.io.measurements import read_power_spectra
from faintline.io.priors import read_prior, write_prior
from faintline.io.sacc import read_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.physics.cosmology import Cosmology
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline.steps import Steps
from faintline.pipeline.volumes import volumes_of
from faintline.simulation import Clustering, Geometry, MockSky, SkyModel
from faintline.spectra import Box, BoxEstimator, BoxField, Shells

STORED = ROOT / "tests" / "stored"
GEOMETRY = Geometry.regular((81, 81), band_GHz=(254, 306))
MODEL = SkyModel(z_range=(0, 6.6), clustering=Clustering(enabled=False))


@pytest.fixture(scope="module")
def stored():
    return read_power_spectra(STORED / "format3/mock.csv"), read_prior(STORED / "format3/prior.toml")


def posterior(data, prior, name="P_CII_seen_3d", **options):
    likelihood = MaskedLineLikelihood(data, prior, **options)
    draws, weights = weighted_posterior(likelihood, Cosmology(), np.random.default_rng(0))
    return np.quantile(draws[name], [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf")


def remeasured(data, **changes):
    settings = json.loads(data.metadata["settings"]) | changes
    return replace(data, metadata={**data.metadata, "settings": json.dumps(settings)})


def test_a_stored_prior_finds_its_mock_fields_line(stored, tmp_path):
    data, prior = stored
    truth = json.loads(re.search("truth: (.*)", (STORED / "format3/mock.csv").read_text())[1])
    low, _, high = posterior(data, prior)
    assert low < truth["P_CII_seen_3d"] < high
    assert posterior(data, prior, residuals=False)[0] > truth["P_CII_seen_3d"]
    write_prior(tmp_path / "prior.toml", prior)
    assert (tmp_path / "prior.toml").read_text() == (STORED / "format3/prior.toml").read_text()


def test_only_the_mean_over_the_bins_moves_the_line(stored):
    data, prior = stored
    (shape,), bins = prior.tables["transfer_shape"], prior.recipe.bins_of(data)
    wiggle = data.value.max() * np.random.default_rng(1).normal(0, 0.03, bins.size)
    wiggle = shape[bins] * (wiggle - prior.bin_weights[bins] @ wiggle)
    low, median, high = posterior(data, prior)
    # The draws are weighted anew, which moves a median by a few per cent of its error.
    assert abs(posterior(replace(data, value=data.value + wiggle), prior)[1] - median) < 0.02 * (high - low)


@pytest.mark.parametrize(
    "change",
    [
        {"boxes_GHz": [262, 300]},
        {"cube_GHz": [200, 306]},
        {"fiducial_Mpc": [8000, 7500]},
        {"k_par_min": 0.05},
        {"radius_sigma": 2.5},
        {"cleaning": "PCA"},
        {"transfer": "divided out"},
    ],
)
def test_data_of_another_recipe_are_refused(stored, change):
    with pytest.raises(InputError, match=f"the prior holds for {next(iter(change))}"):
        MaskedLineLikelihood(remeasured(stored[0], **change), stored[1])


def test_what_the_prior_does_not_describe_is_refused(stored):
    data, prior = stored
    angular = read_sacc(STORED / "format2/mock.fits"), read_prior(STORED / "format2/prior.toml")
    noiseless = {"settings": data.metadata["settings"]}
    for arguments, message in [
        ((angular[0], prior), "the prior is for 3D spectra"),
        ((data, angular[1]), "the prior is for angular spectra"),
        ((data.select(data.k > data.k[0]), prior), "other k_edges"),
        ((replace(data, metadata={}), prior), "do not say how they were measured"),
        ((replace(data, metadata=noiseless), prior), "record of their noise is damaged"),
        ((data, prior, True, [5, 6]), "band_GHz sets the redshifts"),
    ]:
        with pytest.raises(InputError, match=message):
            MaskedLineLikelihood(*arguments)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"cleaning": Cleaning(lam=1e4)}, {}, "needs a linear cleaning"),
        ({"estimator": Estimator(noise="white")}, {}, "takes splits or a jackknife"),
        ({"power_3d": Estimator3D(k_edges=[0.5, 1, 2])}, {}, "3 bins or more"),
        ({}, {"power_3d": False}, "has no angular spectra"),
        ({"power_3d": None}, {"power_3d": True}, "has no 3D spectra"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(changes, options, message):
    recipe = Recipe(GEOMETRY, **{"cleaning": Cleaning("polynomial"), "power_3d": Estimator3D()} | changes)
    with pytest.raises(InputError, match=message):
        calibrate(recipe, MODEL, **options)


def test_the_noises_covariance_is_that_of_one_sky_observed_again():
    rng, shells = np.random.default_rng(2), Shells([0.5, 1.0, 2.0, 3.5])
    geometry = Geometry.regular((32, 32), band_GHz=(280, 303))
    weights = rng.random(geometry.cube_shape) > 0.2
    box = Box.of(geometry, LINES_GHZ["CII"], periodic=True)
    estimator = BoxEstimator({"map": BoxField(replace(box, beam=0 * box.beam), weights)}, [shells])
    sky = rng.normal(0, 2, geometry.cube_shape)  # its sample variance would double the errors

    def splits():
        return [estimator.transform("map", sky + rng.standard_normal(sky.shape)) for _ in range(2)]

    scatter = np.std([estimator.values(*splits(), shells) for _ in range(300)], axis=0)
    errors = np.sqrt(np.diag(estimator.noise_covariance(splits(), shells)[1]))
    # 300 draws fix a scatter to 4%, and the sky's own power in the first bin is 15% from its mean.
    assert errors == pytest.approx(scatter, rel=0.2)
    assert np.mean(errors / scatter) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_noise_that_channels_share_has_its_true_error_under_a_mask():
    rng, recipe = np.random.default_rng(3), Recipe(GEOMETRY, masking=None, power_3d=Estimator3D())
    shape = GEOMETRY.cube_shape
    field = gaussian_filter(rng.standard_normal(shape), (1, 3, 3))
    mask = field > np.quantile(field, 0.75)
    steps = Steps(
        GEOMETRY, recipe.kept, recipe.grid, Cleaning("polynomial", degree=3), *[mask.__getitem__] * 2
    )

    def maps():
        noise = convolve1d(rng.standard_normal((2, *shape), np.float32), [0.25, 0.5, 0.25], axis=1)
        return np.nan_to_num(steps.clean(list(noise)).maps)

    (volume,) = volumes_of(recipe, steps, maps(), periodic=True)
    estimator, cut = volume.estimator, volume.cut()
    weights = estimator.precisions("map", volume.shells, cut)
    means = [
        weights @ estimator.values(*boxes.modes_of(volume, maps()), volume.shells, cut) for _ in range(200)
    ]
    variances = [weights @ boxes.noise_covariance(volume, maps()) @ weights for _ in range(3)]
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(means), rel=0.17)  # 3 sigma of the two


@pytest.mark.slow
def test_each_box_of_a_deep_band_has_a_power_of_its_own():
    geometry = Geometry.regular((72, 72), band_GHz=(130, 190))
    boxed = Estimator3D(band_GHz=(150, 176), multipoles=(0, 2))
    recipe = Recipe(geometry, Cleaning("polynomial"), None, "CO32", power_3d=boxed)
    done = calibrate(recipe, replace(MODEL, z_range=(0, 3)), noise_Jy_sr=300, fields=20)
    assert len(done.prior.spectra) == len(recipe.bands) > 1
    for number in range(1, len(recipe.bands) + 1):
        low, _, high = posterior(done.mock, done.prior, name := f"P_CO32_seen_3d_{number}")
        assert low - (high - low) / 2 < done.truth[name] < high + (high - low) / 2


@pytest.mark.slow
def test_the_manuals_example(command):
    section = (ROOT / "docs/calibration.md").read_text(encoding="utf-8").partition("## 3D spectra")[2]
    measurement, calibration, line_model = re.findall(r"```toml\n(.*?)```", section, flags=re.DOTALL)[:3]
    galaxies = MockSky.draw(GEOMETRY, MODEL, seed=1).catalogue
    flaws = replace(real_cubes.PLAIN, noise_Jy_sr=1e3, line_width_km_s=300)
    seen = real_cubes.observe(galaxies, GEOMETRY, MODEL.dust, np.random.default_rng(1), flaws)
    for name, split in zip("ab", seen.splits, strict=True):
        write_cube(f"split_{name}.fits", split)
    write_catalogue("survey.fits", seen.catalogue)
    Path("measure.toml").write_text(measurement)
    quick = "[sky]\nz_range = [0, 6.6]\nclustering.enabled = false\n[validation]\nfields = 4\n"
    Path("calibration.toml").write_text(calibration.replace("200", "24") + quick)
    for line in re.search(r"```bash\n(.*?)```", section, flags=re.DOTALL)[1].splitlines():
        more = ["--validate", "--report", "--workers", 1] if "calibrate" in line else ["--no-plots"]
        status, printed, errors = command(*shlex.split(line)[1:], *more)
        assert status == 0, errors
    assert "P_CII_seen_3d" in printed and "(Jy/sr)^2 Mpc^3" in printed
    page = Path("chains/calibration/report.html").read_text(encoding="utf-8")
    assert "3D spectra of CII in 24 fields" in page and page.count("<figure>") == 2

    fit = Path("chains/measure/measure_fit.toml")
    assert "faintline calibrate" in fit.read_text()
    sampled = json.loads(Path("chains/measure_fit/summary.json").read_text())["parameters"]["P_CII_seen_3d"]
    data, prior = (
        read_power_spectra(fit.with_name("power_3d.csv")),
        read_prior("chains/calibration/prior.toml"),
    )
    low, median, high = posterior(data, prior)
    assert abs(sampled["median"] - median) < 0.05 * (high - low)

    assert command("mock", fit, "-o", "drawn")[0] == 0
    assert load("drawn/measure_fit_mock.toml").likelihoods["measured"].prior.recipe.in_3d

    fit.write_text(fit.read_text() + line_model)
    assert command("run", fit, "--force")[0] == 0
    fitted = json.loads(Path("chains/measure_fit/summary.json").read_text())["parameters"]
    # The sky has the model's own line, and the flat prior alone would give a standard deviation of 0.87.
    assert abs(fitted["a_CII"]["median"]) < 3 * fitted["a_CII"]["sd"] < 3 * 0.7
    assert fitted["I_CII_3d"]["median"] > 0
