import numpy as np
import pytest
from astropy.table import Table

from faintline.core.errors import InputError
from faintline.simulation import Geometry, MockSky, SkyModel, complete_catalogue, draw_catalogue
from faintline.simulation.catalogue import PROPERTIES
from faintline.simulation.statistics import equivalent_depths, luminosity_function

SHORT = ("redshift", "ra", "dec", "Mstar")


def assert_same(first, second, names):
    for name in names:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def test_galaxies_fill_the_field_in_sides_s_numbers(sky):
    assert sky.pixel.min() >= 0
    assert sky.catalogue["ra"].min() < 1 < 359 < sky.catalogue["ra"].max()
    assert sky.catalogue.meta["SYNTHET"]
    # A field this small varies by 2%, and each of its edges by 6%.
    assert len(sky.catalogue) / sky.geometry.area_deg2 == pytest.approx(5.54e6 / 1.96, rel=0.07)
    counts = np.bincount(sky.pixel).reshape(sky.geometry.shape)
    edges = [counts[0].mean(), counts[-1].mean(), counts[:, 0].mean(), counts[:, -1].mean()]
    assert edges == pytest.approx([counts.mean()] * 4, rel=0.2)


def test_unclustered_numbers_are_sides_s():
    geometry, model = Geometry.regular((200, 200)), SkyModel().changed({"clustering.enabled": False})
    catalogue = draw_catalogue(geometry, model, 1)
    counts = np.array([len(catalogue), np.sum(~catalogue["qflag"]), np.sum(catalogue["issb"])])
    # Poisson errors are 0.2% and 1.3%, and this cosmology has 0.5% less volume than SIDES's.
    assert counts[:2] * 1.96 / geometry.area_deg2 == pytest.approx([5.54e6, 5.35e6], rel=0.015)
    assert counts[2] * 1.96 / geometry.area_deg2 == pytest.approx(1.57e5, rel=0.05)


def test_depths_are_table_1_of_van_cuyck_2023(sky):
    depths = equivalent_depths(sky)
    # The paper's own errors are 33%.
    assert [row["SFR"] for row in depths] == pytest.approx([0.04, 0.25, 0.83, 1.7, 5.7, 12, 19, 30], rel=0.33)
    flux = [4.1e-3, 9.1e-3, 0.018, 0.027, 0.069, 0.12, 0.17, 0.23]
    assert [row["S850_mJy"] for row in depths] == pytest.approx(flux, rel=0.35)


def test_a_luminosity_function_adds_up_to_the_star_forming_galaxies(sky):
    phi = luminosity_function(sky, "ICO21", (1, 2), np.arange(0, 14, 0.5))
    z = sky.catalogue["redshift"]
    volume = np.diff(sky.model.cosmology.comoving_distance([1, 2]) ** 3)[0] * sky.geometry.area_sr / 3
    assert phi.sum() * 0.5 * volume == pytest.approx(np.sum((z > 1) & (z <= 2) & ~sky.catalogue["qflag"]))


def test_threads_do_not_change_the_sky(sky):
    threaded = MockSky.draw(sky.geometry, sky.model, 1, threads=3)
    assert_same(threaded.catalogue, sky.catalogue, sky.catalogue.colnames)
    np.testing.assert_array_equal(threaded.cube().data, sky.cube().data)


def test_a_range_of_redshifts_is_part_of_the_same_sky_and_another_seed_is_not(sky):
    model, z = sky.model.changed({"z_range": (5.0, 5.5)}), sky.catalogue["redshift"]
    at_rest = (1 + z.data) / (1 + sky.catalogue["v_pec"].data.astype(float) / 299792.458) - 1
    inside = sky.catalogue[(at_rest > 5) & (at_rest < 5.5)]
    assert_same(draw_catalogue(sky.geometry, model, 1), inside, SHORT)
    assert not np.isin(draw_catalogue(sky.geometry, model, (1, 1))["redshift"], z).any()


def test_a_parameter_changes_only_what_follows_from_it(sky):
    doubled = complete_catalogue(
        sky.catalogue[SHORT], sky.model.changed({"co.log10_norm": 0.54 + np.log10(2)}), 1
    )
    assert_same(doubled, sky.catalogue, ["SFR", "mu", "Umean", "ICII_de_Looze"])
    np.testing.assert_allclose(doubled["ICO54"], 2 * sky.catalogue["ICO54"], rtol=1e-6)
    np.testing.assert_allclose(doubled["ICI10"], 2**1.07 * sky.catalogue["ICI10"], rtol=1e-6)


def test_scatters_are_independent_and_of_their_stated_size(sky):
    galaxies = sky.catalogue[~sky.catalogue["qflag"] & ~sky.catalogue["issb"]]
    z, rate = np.asarray(galaxies["redshift"]), np.asarray(galaxies["SFR"], float)
    residuals = np.log10(
        [
            rate / 0.87 / 10 ** sky.model.star_formation.main_sequence(z, np.log10(galaxies["Mstar"].data)),
            galaxies["Umean"] / (5 * 10 ** (0.25 * np.minimum(z, 4))),
            galaxies["LprimCO10"] / (10**0.54 * (1e10 * rate) ** 0.81),
            galaxies["LCII_de_Looze"] / (10**7.06 * rate),
        ]
    )
    assert residuals.mean(axis=1) == pytest.approx(0, abs=0.003)
    np.testing.assert_allclose(np.cov(residuals), np.diag([0.09, 0.04, 0.04, 0.04]), atol=0.001)


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_given_column_is_kept(sky, name):
    given = sky.catalogue[:2000][(*SHORT, name, "host")]
    completed = complete_catalogue(given, sky.model, 2)
    assert_same(completed, given, given.colnames)
    assert len(given.colnames) == 6
    assert all(np.isfinite(completed[column]).all() for column in PROPERTIES)
    assert not (completed["qflag"] & (completed["issb"] | (completed["SFR"] > 0))).any()


def test_what_is_drawn_follows_from_what_is_given():
    given = Table({"redshift": [2.0] * 3, "ra": [0] * 3, "dec": [0] * 3, "Mstar": [1e10] * 3})
    given["LIR"], given["ICO32"] = [0, 1e11, 9e12], [0, 1.0, 5.4]
    completed = complete_catalogue(given, SkyModel(), 1)
    assert completed["SFR"].tolist() == [0, 10, 900]
    assert completed["qflag"].tolist() == [True, False, False]
    assert completed["issb"].tolist() == [False, False, True]
    assert completed["ICO10"][2] == pytest.approx(1.0)
    assert completed["ICI10"][0] == completed["ICII_de_Looze"][0] == 0


def test_a_mass_limit_above_every_halo_gives_an_empty_catalogue(sky):
    model = sky.model.changed({"z_range": (14.5, 15.0), "masses.log10_M_min": 12.0})
    assert len(draw_catalogue(sky.geometry, model, 1)) == 0


def test_parameters_that_overflow_are_refused(sky):
    with pytest.raises(InputError, match="make LprimCO10 infinite"):
        complete_catalogue(
            sky.catalogue[SHORT][:9000], sky.model.changed({"co.slope": 3.0, "co.log10_norm": 9.0}), 1
        )


def test_a_field_that_cannot_fit_is_refused_before_camb_runs(monkeypatch):
    monkeypatch.setattr("faintline.physics.cosmology._tables", None)
    with pytest.raises(InputError, match=r"needs about [\d,.]+ GB of memory"):
        draw_catalogue(Geometry.regular((500_000, 500_000)), SkyModel(), 1)
