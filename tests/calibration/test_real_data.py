"""Measuring and calibrating cubes that other code has given the flaws of real data."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import real_cubes
import tomli_w
from astropy.io import fits
from numpy.testing import assert_allclose

import faintline
from faintline import InputError, Uniform
from faintline.calibration import Estimator, Recipe, calibrate, measure
from faintline.calibration.fields import run_field
from faintline.calibration.noise import Noise
from faintline.calibration.observing import Variant
from faintline.calibration.planning import plan_for
from faintline.cleaning import Cleaning
from faintline.io.priors import read_prior
from faintline.io.sacc import read_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.pipeline import Effects, survey_catalogue
from faintline.records.catalogues import Completeness
from faintline.simulation import Clustering, Geometry, MockSky, SkyModel
from faintline.spectra import Poker

GEOMETRY = Geometry.regular((108, 108), band_GHz=(262, 305))
MODEL = SkyModel(z_range=(0, 6), clustering=Clustering(enabled=False))
SPECTRA = Estimator([300, 294], k_edges=[0.25, 0.5, 0.8, 1.1])
FLAWS = real_cubes.Effects(flagged_GHz=(276.0,))
EFFECTS = Effects(FLAWS.response, FLAWS.gain_error, *FLAWS.transfer_table(GEOMETRY))
RECIPE = Recipe(GEOMETRY, Cleaning("polynomial"), estimator=SPECTRA, effects=EFFECTS)


@pytest.fixture(scope="module")
def sky():
    return MockSky.draw(GEOMETRY, MODEL, 7)


def observed(sky, flaws):
    rng = np.random.default_rng(0)
    return real_cubes.observe(sky.catalogue, GEOMETRY, MODEL.dust, rng, flaws, channels_GHz=[300, 294])


@pytest.fixture(scope="module")
def real(sky):
    return observed(sky, FLAWS)


@pytest.fixture(scope="module")
def measured(real):
    return measure(list(real.splits), RECIPE, real.catalogue, weights=real.weights, injection=None)


@pytest.fixture
def configs(command, real):
    """Write the files and configs, with some keys changed. A value of None removes its key."""
    real_cubes.write_fits(real, ".")

    def write(calibration=(), **changes):
        effects = {
            key: getattr(EFFECTS, key) for key in ("response", "gain_error", "filter_k", "filter_transfer")
        }
        files = {"data": ["split1.fits", "split2.fits"], "weights": "weights.fits"}
        config = {
            "cube": files | effects | {"channels_GHz": [300, 294]},
            "cleaning": {"method": "polynomial"},
            "mask": {"catalogue": "catalogue.fits", "completeness": 0.8},
            "spectra": {"k_edges": SPECTRA.k_edges},
            "transfer": {"injections": 0},
        }
        for name, table in changes.items():
            config[name] = {key: value for key, value in (config[name] | table).items() if value is not None}
        Path("m.toml").write_text(tomli_w.dumps(config))
        mocks = {
            "measurement": "m.toml",
            "fields": 21,
            "sky": {"z_range": [0, 6], "clustering": {"enabled": False}},
        }
        Path("c.toml").write_text(tomli_w.dumps(mocks | dict(calibration)))

    return write


@pytest.mark.slow
def test_files_go_from_a_measurement_through_its_calibration_to_a_fit(command, configs, real, measured):
    configs()
    likelihood = {"kind": "masked_cii", "data": "chains/m/bandpowers.fits", "prior": "chains/c/prior.toml"}
    Path("f.toml").write_text(tomli_w.dumps({"likelihoods": {"line": likelihood}, "sampler": {"ess": 2000}}))
    for arguments in (("measure", "m.toml"), ("calibrate", "c.toml", "--workers", 1), ("run", "f.toml")):
        assert command(*arguments, "--no-plots")[0] == 0
    assert_allclose(read_sacc("chains/m/bandpowers.fits").value, measured.bandpowers.value, rtol=1e-3)
    prior, found = read_prior("chains/c/prior.toml"), json.loads(Path("chains/f/summary.json").read_text())
    assert prior.recipe.area_deg2 == pytest.approx(0.73 * GEOMETRY.area_deg2, rel=0.1)  # less the source
    for result, image in zip(measured.spectra.channels[::-1], real.cii, strict=True):
        weights, beam = real.weights[result.channel] * result.mask, GEOMETRY.beam_fwhm_arcsec[result.channel]
        interval = found["parameters"][f"P_CII_seen_{GEOMETRY.frequencies[result.channel]:g}"]["intervals"][
            "95"
        ]
        assert (
            interval["lower"]
            < prior.bin_weights @ Poker(RECIPE.grid, weights, beam).power(image)
            < interval["upper"]
        )
    configs(mask={"completeness": 0.9})
    assert "completeness was 0.8 and is now 0.9" in command("calibrate", "c.toml")[2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": {"completeness": None}}, "m.toml: mask: state the `completeness`"),
        (
            {"mask": {"completeness": {"z_max": [5.0], "log10_M": [9, 10], "share": [[0.5]]}}},
            "a value for each",
        ),
        ({"mask": {"completeness": {"z_max": [5.0], "min": 0.5}}}, "none of a prior's keys"),
        ({"transfer": {"injections": None}}, "set transfer.injections = 0"),
        ({"cube": {"response": [0.5, 0.5]}}, "odd number of shares"),
        ({"cube": {"gain_error": 1}}, "such as 0.01"),
        ({"cube": {"filter_k": [0.1, 1]}}, "a filter_transfer for each"),
        ({"calibration": {"cleaning": {"lam": 1}}}, "cleaning: the measurement gives this"),
    ],
)
def test_what_cannot_be_calibrated_is_named(command, configs, changes, message):
    configs(**changes)
    status, _, log = command("calibrate", "c.toml")
    assert (status, message in " ".join(log.split()), Path("chains").exists()) == (2, True, False)


def test_a_cube_of_weights_is_read_by_its_own_axis(command, configs, measured):
    configs()
    with fits.open("weights.fits", "update") as hdus:
        hdus[0].data = hdus[0].data[::-1].copy()
        hdus[0].header.update(CRVAL3=305e9, CDELT3=-1e9)
    assert command("measure", "m.toml", "--no-plots")[0] == 0
    assert_allclose(read_sacc("chains/m/bandpowers.fits").value, measured.bandpowers.value, rtol=1e-3)
    fits.setval("weights.fits", "CRVAL3", value=304e9)
    assert "channels differ" in command("measure", "m.toml", "--force")[2]


def test_the_bright_source_is_masked_and_so_are_lines_in_the_next_channels(real, measured):
    assert not any(result.mask[real.source_pixel] for result in measured.spectra.channels)
    recipe = replace(RECIPE, effects=Effects())
    sharp = measure(list(real.splits), recipe, real.catalogue, weights=real.weights, injection=None)
    for wide, narrow in zip(measured.spectra.channels, sharp.spectra.channels, strict=True):
        assert (narrow.mask >= wide.mask).all() and narrow.mask.sum() > 1.2 * wide.mask.sum()


def test_one_cube_whose_noise_has_stripes_is_refused(sky):
    recipe = Recipe(GEOMETRY, estimator=replace(SPECTRA, noise="white"))
    plain, striped = (observed(sky, replace(real_cubes.PLAIN, stripes=level)) for level in (0, 0.7))
    assert measure(plain.splits[0], recipe, plain.catalogue, injection=None).table
    with pytest.raises(InputError, match=r"the noise is not white.*stripes"):
        measure(striped.splits[0], recipe, striped.catalogue, injection=None)


def test_mock_noise_has_the_depth_and_the_stripes_of_the_splits(sky, real):
    striped = observed(sky, replace(FLAWS, stripes=1.0, hann=False))
    recipe = replace(RECIPE, effects=Effects())
    noise = measure(list(striped.splits), recipe, striped.catalogue, injection=None).conditions().noise
    channels = [5, 20, 27, 32, 38]
    maps = np.array([noise.maps(GEOMETRY, 1, channel).mean(axis=0) for channel in channels])
    evened = maps * np.sqrt(striped.weights[channels] / 2)  # the stripes double the variance
    inside, centre = striped.weights[5] > 0, striped.weights[5] > 0.8 * striped.weights[5].max()
    # The stripes leave a few hundred independent values in a map.
    assert_allclose(evened[:, inside].std(axis=1), 1, rtol=0.12)
    assert evened[:, centre].std() == pytest.approx(evened[:, inside & ~centre].std(), rel=0.08)
    along, across = (np.mean(evened * np.roll(evened, 3, axis)) / evened.var() for axis in (2, 1))
    assert along > 0.1 and abs(across) < 0.04


def test_a_linear_cleaning_of_the_parts_is_that_of_the_whole_cubes(measured):
    plan = plan_for(measured, MODEL, {}, Uniform(0.7, 0.9), None, variants={"none": 0.0})
    variants = {"none": Variant(plan.noises["none"], 2.0, 0.5), "main": Variant(plan.noises["main"])}
    quick, whole = (run_field(plan, 2, 0, variants, to_fit=True, whole_cubes=way) for way in (False, True))
    for name in ("none.recovered", "none.stack", "main.residual", "main.signal", "main.true_stack"):
        assert_allclose(quick[name], whole[name], rtol=2e-3)  # single precision, under the continuum
    # The short cut leaves out the little noise that the cleaning brings in from other channels.
    errors = np.sqrt(np.diagonal(whole["main.covariance"], axis1=1, axis2=2))
    assert np.abs((quick["main.recovered"] - whole["main.recovered"]) / errors).max() < 1.5
    # The median of some 2000 striped pixels is good to 3%, and gaps in 44 channels are far from even.
    assert_allclose(quick["main.noise"], whole["main.noise"], rtol=0.1)


@pytest.mark.parametrize("cleaning", [Cleaning("polynomial"), Cleaning(lam=1e4)])
def test_the_stack_follows_the_interlopers_and_not_the_noise(sky, cleaning):
    recipe, stacks = Recipe(GEOMETRY, cleaning, estimator=SPECTRA), []
    for changes in ({"noise_Jy_sr": 1e3}, {"noise_Jy_sr": 2e3, "interlopers": 2}, {"noise_Jy_sr": 1e5}):
        cubes = observed(sky, replace(real_cubes.PLAIN, **changes))
        stacks.append(measure(list(cubes.splits), recipe, cubes.catalogue, injection=None).spectra.stack)
    usual, doubled, noisy = stacks
    assert doubled.value == pytest.approx(2 * usual.value, rel=0.1)  # the [CII] is not doubled
    assert abs(noisy.value - usual.value) < 3 * noisy.error < 5 * usual.value


def test_noise_in_the_faint_channels_raises_the_mocks_stack_as_it_does_the_datas():
    rng, means, errors = np.random.default_rng(0), np.linspace(500, 3000, 180), np.geomspace(5000, 200, 180)
    data = np.mean([np.median(rng.normal(means, errors)) for _ in range(500)])
    mocks = [Noise(errors, of_stacks=rng.standard_normal(180)).usual_stack(means).value for _ in range(20)]
    assert data > 1.1 * np.median(means)
    assert np.mean(mocks) == pytest.approx(data, rel=0.02)  # four standard errors


def test_a_survey_lists_the_share_that_its_table_gives(sky):
    table = Completeness((1.0, 3.0), (9.0, 11.0), [(0.5, 0.5), (0.0, 1.0)])
    whole, listed = survey_catalogue(sky), survey_catalogue(sky, completeness=table)
    z, log10_M = whole["redshift"], np.log10(whole["Mstar"])
    expected = 0.5 * np.sum(z < 1), np.clip((log10_M[(z > 1) & (z < 3)] - 9) / 2, 0, 1).sum(), 0
    counts = np.histogram(listed["redshift"], [0, 1, 3, 10])[0]
    assert (np.abs(counts - expected) <= 3 * np.sqrt(expected)).all()


@pytest.mark.slow
def test_a_prior_for_the_whole_frame_refuses_data_that_fill_a_part(sky):
    recipe = replace(RECIPE, effects=Effects())
    cube = replace(sky, noise_Jy_sr=1e4).cube()
    prior = calibrate(recipe, MODEL, noise_Jy_sr=1e4, fields=20).prior
    assert MaskedLineLikelihood(
        measure(cube, recipe, survey_catalogue(sky), injection=None).bandpowers, prior
    ).rows
    cube.data[:, 60:] = np.nan
    part = measure(cube, recipe, survey_catalogue(sky), injection=None)
    with pytest.raises(InputError, match="area_deg2"):
        MaskedLineLikelihood(part.bandpowers, prior)
    with pytest.raises(InputError, match="state the `completeness`"):
        calibrate(part)


@pytest.mark.slow
def test_co_at_30_GHz_is_calibrated_with_no_catalogue():
    geometry = Geometry.regular((24, 24), pixel_arcsec=60, band_GHz=(26, 34), channel_GHz=0.25, dish_m=10.4)
    model = SkyModel(clustering=Clustering(enabled=False)).changed({"masses.log10_M_min": 9})
    spectra = Estimator(band_GHz=(28, 32), k_edges=[0.04, 0.09, 0.14, 0.19], noise="splits")
    calibration = calibrate(
        Recipe(geometry, masking=None, line="CO10", estimator=spectra), model, noise_Jy_sr=10, fields=20
    )
    likelihood = MaskedLineLikelihood(calibration.mock, calibration.prior, z_edges=[2.5, 3.2])
    found = (
        faintline.Analysis(faintline.theory.Sky(), {"line": likelihood}, {})
        .sample(ess=1000)
        .summary["parameters"]
    )
    truths = [power for name, power in calibration.truth.items() if name.startswith("P_CO10_seen")]
    truth = calibration.prior.shares([spectrum.fields[0] for spectrum in calibration.prior.spectra]) @ truths
    fitted = found["P_CO10_seen_z2p5to3p2"]
    likely, possible = (fitted["intervals"][level] for level in ("68", "95"))
    assert possible["lower"] < truth < possible["upper"] and likely["lower"] > 0
