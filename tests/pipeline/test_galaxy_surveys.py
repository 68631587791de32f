"""Galaxy surveys on a cube's voxels, and stacks on them."""

import runpy

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from fitting import ROOT
from scipy import ndimage

from faintline import InputError
from faintline.config.galaxies import GalaxySurveySection
from faintline.config.schema import validated
from faintline.io.cube_writer import write_cube
from faintline.pipeline import GalaxySurvey, stack_cube
from faintline.plots.stack import plot_stack
from faintline.records.cubes import Cube, Geometry
from faintline.theory import RedshiftDistribution

REST = 1900.0
GEOMETRY = Geometry.regular((48, 64), pixel_arcsec=20, band_GHz=(800, 924), channel_GHz=4, dish_m=2)
CHANNELS, HEIGHT, WIDTH = GEOMETRY.cube_shape


def table_at(channel, y, x, **more):
    ra, dec = GEOMETRY.sky_coordinates(y, x)
    return Table({"ra": ra, "dec": dec, "redshift": REST / (800 + 4 * channel) - 1, **more})


def drawn(rng, number, chance=lambda channel, y, x: 1.0):
    """Places, with galaxies beyond the cube on every side."""
    places = rng.uniform(-4.5, np.add(GEOMETRY.cube_shape, 3.5), (number, 3)).T
    return places[:, rng.random(number) < chance(*places)]


def gridded(places, **keys):
    return GalaxySurvey.of(table_at(*places), **keys).on(GEOMETRY, REST)


def test_galaxies_fall_in_the_voxels_of_their_lines():
    rng = np.random.default_rng(0)
    places = drawn(rng, 3000)
    weight = rng.uniform(0.5, 2, 3000)
    survey = GalaxySurvey.of(table_at(*places, weight=weight))
    edges = [np.arange(side + 1) - 0.5 for side in GEOMETRY.cube_shape]
    counts = np.histogramdd(places.T, edges, weights=weight)[0]
    galaxies = survey.on(GEOMETRY, REST, slice(4, 20))
    np.testing.assert_allclose(galaxies.counts, counts[4:20], rtol=1e-6)
    assert np.average(galaxies.overdensity, weights=galaxies.weights) == pytest.approx(0, abs=1e-4)
    assert galaxies.z_range == pytest.approx((REST / 878 - 1, REST / 814 - 1))
    # Weights leave the shot noise of a sample smaller by <w>^2 / <w^2>, which is 0.893.
    assert galaxies.density_per_deg2 * GEOMETRY.area_deg2 == pytest.approx(0.893 * galaxies.count, rel=0.03)
    spread = np.sum((galaxies.weights * galaxies.overdensity) ** 2) / np.sum(galaxies.weights**2)
    assert spread == pytest.approx(galaxies.variance, rel=0.05)


@pytest.mark.parametrize("number", [300, 3000, 100_000])
def test_a_catalogue_that_fills_the_map_covers_all_of_it(number):
    assert gridded(drawn(np.random.default_rng(number), number)).weights.all()


def test_an_uneven_survey_needs_its_selection():
    def chance(channel, y, x):
        return np.interp(x, (0, WIDTH), (0.3, 1))

    places = drawn(np.random.default_rng(1), 6000, chance)
    with pytest.raises(InputError, match=r"uneven: its density varies by (2[5-9]|3[0-5])%"):  # truly 30%
        gridded(places)
    assert gridded(places, selection=chance(0, *np.indices(GEOMETRY.shape))).count > 1000


@pytest.mark.parametrize("seed", range(10))
def test_strong_clustering_is_not_taken_for_an_uneven_survey(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(drawn(rng, 200), 50, axis=1)
    assert gridded(groups + rng.normal(size=groups.shape) * [[0.5], [5], [5]]).count > 3000


def test_a_catalogue_covers_only_where_it_has_galaxies():
    def chance(channel, y, x):
        return (x < 39.5) & (np.hypot(y - 24, x - 18) > 9) & (channel > 7.5)

    galaxies = gridded(drawn(np.random.default_rng(1), 30_000, chance))
    true = chance(*np.indices(GEOMETRY.cube_shape))
    assert np.mean((galaxies.weights > 0) != true) < 0.015  # the hole's rim
    assert galaxies.weights[true].mean() == pytest.approx(galaxies.count / true.sum(), rel=0.03)


def test_a_smooth_n_of_z_follows_the_trend_and_keeps_the_radial_modes():
    def trend(channel):
        return np.exp(-(((channel - 5) / 20) ** 2))

    def wave(channel):
        return 0.3 * np.cos(2 * np.pi * channel / 8)

    places = drawn(np.random.default_rng(2), 300_000, lambda c, y, x: trend(c) * (1 + wave(c)) / 1.3)
    galaxies, channel = gridded(places), np.arange(CHANNELS)
    ratio = galaxies.weights[:, 0, 0] / trend(channel)
    assert ratio.std() / ratio.mean() < 0.04
    along = galaxies.overdensity.mean(axis=(1, 2))
    assert along @ wave(channel) / (wave(channel) @ wave(channel)) == pytest.approx(np.sinc(1 / 8), abs=0.06)


def uneven(channel, y, x):
    return (0.2 + 0.8 * np.clip(x / WIDTH, 0, 1)) * (y > 9.5) * np.where(channel > 15.5, 1.0, 0.3)


@pytest.mark.parametrize("kind", ["randoms", "cube", "image and nz"])
def test_a_stated_selection_leaves_no_overdensity(kind, tmp_path):
    rng = np.random.default_rng(3)
    table_at(*drawn(rng, 60_000, uneven)).write(tmp_path / "galaxies.fits")
    true = uneven(*np.indices(GEOMETRY.cube_shape))
    if kind == "randoms":
        table_at(*drawn(rng, 600_000, uneven)).write(tmp_path / "randoms.fits")
        keys = {"randoms": "randoms.fits"}
    elif kind == "cube":
        write_cube(tmp_path / "selection.fits", Cube(true, GEOMETRY))
        keys = {"selection_function": "selection.fits"}
    else:
        fits.writeto(tmp_path / "selection.fits", true[0])
        high, low = (REST / edge - 1 for edge in GEOMETRY.channel_edges)
        bins = {"z_min": low, "z_max": high, "count": true[:, -1, -1]}
        Table(bins).write(tmp_path / "nz.csv")
        keys = {"selection_function": "selection.fits", "nz": "nz.csv"}
    section = validated({"catalogue": "galaxies.fits", **keys}, GalaxySurveySection)
    galaxies = section.build(tmp_path, GEOMETRY).on(GEOMETRY, REST)
    assert ((galaxies.weights > 0) == (true > 0)).all()
    ratio = galaxies.weights[true > 0] / true[true > 0]
    assert ratio.std() / ratio.mean() < (0.11 if kind == "randoms" else 0.03)  # a patch has 100 randoms


def test_shuffled_galaxies_keep_the_selection_and_nothing_else():
    rng = np.random.default_rng(4)
    galaxies = gridded(drawn(rng, 60_000, uneven), selection=uneven(*np.indices(GEOMETRY.cube_shape)))
    shuffled = galaxies.shuffled(rng)
    assert shuffled.count == galaxies.count
    assert not shuffled.counts[galaxies.weights == 0].any()
    for axes in (1, 2), (0, 1):
        expected = galaxies.weights.sum(axes)
        assert np.mean((shuffled.counts.sum(axes) - expected) ** 2 / expected) < 1.8
    fields = [(each.counts - each.weights).ravel() for each in (galaxies, shuffled)]
    assert abs(np.corrcoef(fields)[0, 1]) < 0.02


def test_one_error_damps_as_the_catalogues_errors_do():
    rng = np.random.default_rng(5)
    places = drawn(rng, 3000)
    assert gridded(places, redshift_error=1e-3).sigma_z == pytest.approx(2.2e-3, rel=0.02)
    table = table_at(*places, redshift_error=rng.uniform(1e-3, 3e-3, 3000))
    assert GalaxySurvey.of(table).on(GEOMETRY, REST).sigma_z == pytest.approx(2.05e-3, rel=0.03)
    table["redshift_error"] = rng.choice([1e-4, 0.03], 3000)
    with pytest.raises(InputError, match="differ too much"):
        GalaxySurvey.of(table).on(GEOMETRY, REST)
    table.rename_column("redshift_error", "z_err")
    with pytest.raises(InputError, match="'z_err' seems to hold"):
        GalaxySurvey.of(table)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"selection": np.ones(GEOMETRY.shape)}, "parts of the map that have none"),
        ({"selection": np.ones((3, 3))}, "has shape"),
        ({"selection": np.zeros(GEOMETRY.shape)}, "where the selection is above zero"),
        ({"selection": -np.ones(GEOMETRY.shape)}, "negative"),
        ({"nz": RedshiftDistribution.tophat(3, 4)}, "where the selection is above zero"),
        ({"randoms": table_at(*np.ones((3, 20)))}, "must outnumber"),
        ({"redshift_error": -1.0}, "from 0 to 1"),
        ({"rows": {"redshift": [1.39, 2]}}, "0 galaxies lie in the cube, which has z = 1.052 to 1.381"),
    ],
)
def test_a_selection_that_cannot_be_right_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        gridded(drawn(np.random.default_rng(6), 5000, lambda channel, y, x: x < 30), **keys)


def test_the_galaxies_cannot_be_their_own_randoms():
    places = drawn(np.random.default_rng(9), 500)
    with pytest.raises(InputError, match="must outnumber"):
        gridded(places, randoms=table_at(*places))


def test_a_selection_cube_is_read_with_the_cards_of_the_data(tmp_path):
    table_at(*drawn(np.random.default_rng(10), 500)).write(tmp_path / "galaxies.fits")
    selection = uneven(*np.indices(GEOMETRY.cube_shape))
    write_cube(tmp_path / "selection.fits", Cube(selection, GEOMETRY))
    fits.delval(tmp_path / "selection.fits", "CTYPE3")
    keys = {"catalogue": "galaxies.fits", "selection_function": "selection.fits"}
    section = validated(keys, GalaxySurveySection)
    with pytest.raises(InputError, match=r"selection_function: .*CTYPE3=FREQ"):
        section.build(tmp_path, GEOMETRY)
    survey = section.build(tmp_path, GEOMETRY, cards={"CTYPE3": "FREQ"})
    np.testing.assert_allclose(survey.selection, selection, rtol=1e-6)


@pytest.mark.slow
def test_cross_powers_match_a_closed_form_through_selections_and_redshift_errors():
    cross_powers = runpy.run_path(str(ROOT / "benchmarks" / "galaxy_crosses.py"))["cross_powers"]
    skies = [cross_powers(seed) for seed in range(4)]
    for name in skies[0]:
        value, error = np.stack([sky[name] for sky in skies], axis=1)
        ratio = np.average(value, weights=error**-2)
        assert ratio == pytest.approx(1, abs=0.08), name  # four standard errors of so few skies


def test_a_stack_gives_the_galaxies_flux_past_flags_offsets_and_edges(tmp_path):
    rng = np.random.default_rng(7)
    galaxies = gridded(drawn(rng, 600))
    sigma = GEOMETRY.beam_sigma_arcsec.mean() / GEOMETRY.pixel_arcsec
    cube = ndimage.gaussian_filter(galaxies.counts, (0, sigma, sigma), mode="constant") / GEOMETRY.pixel_sr
    cube = 2e-3 * cube + 1e-3 * np.roll(cube, 2, axis=0) + rng.normal(0, 1e6, (CHANNELS, 1, 1))
    cube[rng.random(cube.shape) < 0.2] = np.nan
    cube[5] = np.nan
    weights = np.ones(GEOMETRY.shape)
    weights[:10], cube[:, :10] = 0, 1e12
    stack = stack_cube(cube, galaxies, weights)
    # The aperture holds 97% of the beam; the rest is chance neighbours, which the errors measure.
    true = 0.97e-3 * (2 * (stack.offsets == 0) + (stack.offsets == 2))
    assert np.all(np.abs(stack.spectrum - true) < 4 * stack.spectrum_error + 0.05 * true)
    assert stack.spectrum_error.max() < 1e-4
    assert stack.velocity_km_s[stack.offsets == 2] == pytest.approx(-2 * 3e5 * 4 / 862, rel=0.01)
    assert stack.flux == pytest.approx(2e-3 * 3e5 * 4 / 862, rel=0.15)
    assert stack.image.argmax() == stack.image.size // 2
    spectrum, _ = stack.write(tmp_path)
    assert "neighbours' clustered light" in spectrum.read_text()
    assert len(plot_stack(stack).axes) == 3


def test_a_stacks_errors_hold_for_clustered_galaxies_in_correlated_uneven_noise():
    rng, pulls = np.random.default_rng(8), []
    depth = np.linspace(0.1, 1, WIDTH) * np.ones((HEIGHT, 1))
    for _ in range(25):
        groups = drawn(rng, 150, lambda channel, y, x: x > 30)
        galaxies = gridded(np.repeat(groups, 5, axis=1) + rng.normal(0, 0.5, (3, 5 * groups.shape[1])))
        noise = ndimage.gaussian_filter(rng.standard_normal(GEOMETRY.cube_shape), (0, 1, 1)) / np.sqrt(depth)
        stack = stack_cube(noise, galaxies, depth)
        pulls.append(stack.spectrum / stack.spectrum_error)
    # 475 values, neighbours correlated. Positions shuffled one by one would give 1.7.
    assert np.std(pulls) == pytest.approx(1, abs=0.15)
