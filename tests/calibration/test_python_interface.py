"""A recipe measures a cube and calibrates it in Python, as the commands do."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

from faintline import Gaussian, InputError, clean_cube
from faintline.calibration import Estimator, Recipe, Validation, calibrate, measure
from faintline.cleaning import Cleaning, Masking
from faintline.io.catalogues import write_catalogue
from faintline.io.cube_writer import write_cube
from faintline.io.priors import read_prior, write_prior
from faintline.io.sacc import read_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.physics.cosmology import Cosmology
from faintline.pipeline import Injection, survey_catalogue
from faintline.records.cubes import Cube, Facts
from faintline.records.recipes import StoredRecipe
from faintline.simulation import Clustering, Geometry, MassLimits, MockSky, SkyModel
from faintline.spectra import Poker

GEOMETRY = Geometry.regular((81, 81), band_GHz=(288, 306))
MODEL = SkyModel(Cosmology(m_nu=0.0), (0, 6), Clustering(enabled=False)).changed({"masses.log10_M_min": 8})
SPECTRA = Estimator(channels_GHz=[300, 294], k_edges=[0.25, 0.5, 0.8, 1.1])
RECIPE = Recipe(GEOMETRY, Cleaning(lam=1000), estimator=SPECTRA)
KEYS = "channels_GHz = [300, 294]\n{}\nk_edges = [0.25, 0.5, 0.8, 1.1]\n"


@pytest.fixture(scope="module")
def sky():
    return MockSky.draw(GEOMETRY, MODEL, 5, noise_Jy_sr=1000)


@pytest.fixture(scope="module")
def cube(sky):
    return sky.cube("total")


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    return tmp_path_factory.mktemp("kept")


@pytest.fixture(scope="module")
def calibration(kept):
    return calibrate(RECIPE, MODEL, noise_Jy_sr=1000, fields=20, folder=str(kept))


def measured_with(cube, sky, **changes):
    return measure(cube, replace(RECIPE, **changes), survey_catalogue(sky), injection=None)


def test_a_measurement_is_the_commands(command, sky, cube):
    write_cube("cube.fits", cube)
    write_catalogue("survey.fits", survey_catalogue(sky))
    tables = KEYS.format('[mask]\ncatalogue = "survey.fits"\n[transfer]\ninjections = 2\n[spectra]')
    Path("m.toml").write_text(f'[cube]\ndata = "cube.fits"\n{tables}')
    status, printed, log = command("measure", "m.toml", "--no-plots")
    written = read_sacc("chains/m/bandpowers.fits")
    for catalogue in (survey_catalogue(sky), "survey.fits"):
        ours = measure(cube, Recipe(GEOMETRY, estimator=SPECTRA), catalogue, injection=Injection(2))
        assert_allclose(ours.table["power"], written.value, rtol=1e-4)  # the header rounds the beams
    assert "warning" not in log
    assert status == 0 and " ".join(str(ours).split()) in " ".join(printed.split())
    assert ours.recipe.cleaning.lam >= 1000 and ours.recipe.estimator.noise == "white"
    assert "<table>" in ours._repr_html_() and len(repr(ours) + repr(ours.recipe) + repr(ours.spectra)) < 300
    assert "SYNTHETIC DATA" in [text.get_text() for text in ours.plot("maps").texts]


def test_a_jackknife_removes_the_noise_and_unweighted_pixels_do_not_count(sky):
    recipe = Recipe(GEOMETRY, Cleaning("none"), None, estimator=replace(SPECTRA, channels_GHz=[300]))
    line = sky.cube("CII").data
    noise = 3e4 * np.random.default_rng(0).standard_normal((2, *line.shape))
    weights = np.where(np.arange(81) < 10, np.nan, np.ones((81, 81)))
    data = Cube(np.where(np.isnan(weights), 1e9, line + noise[0]), GEOMETRY)
    found = measure(data, recipe, jackknife=Cube(noise[1], GEOMETRY), weights=weights).table
    true = Poker(recipe.grid, np.nan_to_num(weights), GEOMETRY.beam_fwhm_arcsec[12]).power(line[12])
    biased = measure(
        data, replace(recipe, estimator=replace(recipe.estimator, noise="none")), weights=weights
    )
    assert np.abs((found["power"] - true) / found["sigma"]).max() < 3
    # White noise, over the beam, is 3e4^2 pixel_sr = 0.53 Jy^2/sr or more; each bin is good to 30%.
    assert np.mean(biased.table["power"] - found["power"]) > 0.4


def test_what_cannot_be_measured_is_refused(sky, cube):
    survey, bare = survey_catalogue(sky), Cube(cube.data, GEOMETRY, synthetic=True)
    photometric = survey_catalogue(sky, Masking(redshift_error=0.01))
    no_beam = Cube(cube.data, replace(GEOMETRY, beam_fwhm_arcsec=0), facts=Facts())
    moved = replace(RECIPE, geometry=Geometry.regular((81, 81), band_GHz=(288, 306), centre_deg=(150, 2)))
    for message, arguments in {
        "give a catalogue": (cube, RECIPE),
        "must be a Cube": (cube.data, RECIPE, survey),
        "given twice": ([cube, cube], RECIPE, survey),
        "say how to remove the noise": (bare, RECIPE, survey),
        "has no beam": (no_beam, RECIPE, survey),
        "its pixels differ from those of the recipe": (cube, moved, survey),
        "seems to hold the redshifts' errors": (cube, RECIPE, photometric),
    }.items():
        with pytest.raises(InputError, match=message):
            measure(*arguments)
    exact = replace(RECIPE, masking=Masking(redshift_error=0))
    assert len(measure(cube, exact, photometric, injection=None).table) == 6


def test_a_mask_covers_any_line_of_the_table():
    # NII 205 um is at c / 205.18 um.
    assert Masking(lines=("NII205",)).lines_GHz("CII") == pytest.approx([299_792.458 / 205.18], rel=1e-4)


def test_arguments_of_the_wrong_type_are_named(cube):
    for message, call in {
        "geometry takes the type Geometry, not Cube": lambda: Recipe(cube),
        "recipe takes the type Recipe, not Geometry": lambda: measure(cube, GEOMETRY),
        "recipe takes the type Recipe, not SkyModel": lambda: calibrate(MODEL),
        "cube takes the type Cube, not ndarray": lambda: clean_cube(cube.data),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_a_prior_fits_only_the_data_of_its_recipe(sky, cube, calibration):
    assert MaskedLineLikelihood(measured_with(cube, sky).bandpowers, calibration.prior).rows
    assert (calibration.prior.tables["theory"] > 0).all()
    for message, changes in {
        "line = 'CII', but the data were measured with 'CO32'": {"line": "CO32"},
        "masked_lines": {"masking": Masking(lines=("CO32",))},
        "mass_limits_z": {"masking": Masking(mass_limits=MassLimits((3,), (10,)))},
    }.items():
        with pytest.raises(InputError, match=message):
            MaskedLineLikelihood(measured_with(cube, sky, **changes).bandpowers, calibration.prior)
    unmasked = measure(cube, replace(RECIPE, masking=None), injection=None).bandpowers
    with pytest.raises(InputError, match=r"radius_sigma = 3\.0, but the data were measured with None"):
        MaskedLineLikelihood(unmasked, calibration.prior)


def test_a_folder_keeps_the_fields_of_one_recipe(calibration, kept):
    def no_new_fields(message, _):
        assert re.search(r"(\d+) of \1$", message)

    options = {"noise_Jy_sr": 1000, "fields": 20, "folder": kept}
    again = calibrate(RECIPE, MODEL, **options, report=no_new_fields)
    assert again.summary == calibration.summary and "masked area" in again._repr_html_()
    assert isinstance(again.plot(), Figure) and len(repr(again) + repr(again.prior)) < 200
    with pytest.raises(InputError, match=r"cleaning\.lam was 1000 and is now 10.*choose another folder"):
        calibrate(replace(RECIPE, cleaning=Cleaning(lam=10)), MODEL, **options)
    with pytest.raises(InputError, match=r"model\.co\.slope was"):
        calibrate(RECIPE, MODEL.changed({"co.slope": 0.9}), **options)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"cleaning": Cleaning()}, {}, "needs its stiffness"),
        ({"masking": Masking(mass_limits=None)}, {}, "needs mass limits"),
        ({"masking": Masking(redshift_error="z_err")}, {}, "as a number"),
        ({}, {"completeness": 80}, "completeness is a share"),
        ({}, {"completeness": Gaussian(0.8, 0.1)}, "needs a min above 0"),
        ({}, {"faint_scatter": -1}, "faint_scatter"),
        ({"estimator": replace(SPECTRA, k_edges=[0.3, 1])}, {}, "make 2 of 1"),
        ({}, {"model": replace(MODEL, bright=MassLimits((3,), (10,)))}, "`bright` differs"),
        ({}, {"draws": {"co.slope": 0.8}}, "must be a prior"),
        ({}, {"variants": {"deep": [1, 2]}}, "variants.deep: noise_Jy_sr has 2 values"),
        ({}, {"workers": 0}, "must be positive"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(changes, options, message):
    with pytest.raises(InputError, match=message):
        calibrate(replace(RECIPE, **changes), **options)


def test_a_stored_recipe_keeps_its_text_and_is_checked():
    metadata = read_sacc(CONFIGS / "data/concerto_mock.fits").metadata
    assert StoredRecipe.from_metadata(metadata).metadata() == metadata
    later = json.dumps(json.loads(metadata["settings"]) | {"unheard_of": 1})
    for text, message in ((later, "upgrade faintline"), ("{}", "damaged"), ("{", "damaged")):
        with pytest.raises(InputError, match=message):
            StoredRecipe.from_metadata({"settings": text})


@pytest.mark.slow
def test_a_calibration_is_the_commands(command):
    Path("c.toml").write_text(
        "fields = 21\n[cosmology]\nm_nu = 0.0\n[field]\nsize_deg = 0.11\n"
        "[instrument]\nband_GHz = [288, 306]\nnoise_Jy_sr = 1000\n"
        "[sky]\nz_range = [0, 6]\nclustering.enabled = false\nmasses.log10_M_min = 8\n"
        "[draws]\nco.log10_norm = { mean = 0.54, sigma = 0.15 }\n[variants.deep]\nnoise_Jy_sr = 300\n"
        f"[validation]\nfields = 2\n[cleaning]\nlam = 1000\n[spectra]\n{KEYS.format('')}"
    )
    assert command("calibrate", "c.toml", "--validate", "--no-plots", "--workers", 1)[0] == 0
    options = {"draws": {"co.log10_norm": Gaussian(0.54, 0.15)}, "variants": {"deep": 300}}
    ours = calibrate(
        RECIPE, MODEL, noise_Jy_sr=1000, fields=21, validation=Validation(2), workers=2, **options
    )
    write_prior("ours.toml", ours.priors["deep"])
    assert Path("ours.toml").read_text() == Path("chains/c/prior_deep.toml").read_text()
    assert read_prior("ours.toml").recipe == ours.priors["deep"].recipe
    assert_array_equal(ours.mock.value, read_sacc("chains/c/mock.fits").value)
    assert ours.summary["validation"] == json.loads(Path("chains/c/summary.json").read_text())["validation"]
