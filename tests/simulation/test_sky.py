from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from faintline.core.errors import InputError
from faintline.io import sides
from faintline.records.catalogues import flux_columns
from faintline.simulation import COMPONENTS, DustTemplates, Geometry, MockSky, SkyModel, complete_catalogue
from faintline.simulation.beam import smooth
from faintline.simulation.continuum import continuum_flux

SINGLE = 2e-6  # the rounding of a few dozen single-precision sums


def binned(sky, nu, flux):
    """A cube in Jy/sr, from one histogram of every galaxy."""
    geometry = sky.geometry
    y, x = geometry.pixel_coordinates(sky.catalogue["ra"], sky.catalogue["dec"])
    low, high = geometry.channel_edges
    edges = [np.append(low, high[-1]), *(np.arange(side + 1) - 0.5 for side in geometry.shape)]
    return np.histogramdd([nu, y, x], edges, weights=flux)[0] / geometry.pixel_sr


def test_line_cubes_are_histograms_of_the_catalogue(sky):
    def lines(rests, kept):
        observed = {name: rest / (1 + np.asarray(sky.catalogue["redshift"])) for name, rest in rests.items()}
        return sum(
            binned(sky, nu, kept * sky.catalogue[name] * nu / 299792.458 / 4) for name, nu in observed.items()
        )

    carbon = flux_columns("CI")
    expected = {
        "faint": lines(flux_columns("CO") | carbon, ~sky.bright),
        "CI_bright": lines(carbon, sky.bright),
        "CII": lines({"ICII_de_Looze": 1900.54}, 1),
        "CII_L18": lines({"ICII_Lagache": 1900.54}, 1),
    }
    for name, cube in expected.items():
        np.testing.assert_allclose(sky.cube(name, beam=False).data, cube, rtol=SINGLE, err_msg=name)


@pytest.mark.parametrize(
    ("band", "tables", "tolerance"),
    [((125, 305), False, 2e-5), ((20, 1500), False, 2e-4), ((125, 305), True, 2e-3)],
)
def test_basis_maps_give_every_channel_s_continuum(sky, request, band, tables, tolerance):
    model = sky.model
    if tables:
        request.getfixturevalue("public_data")
        model = model.changed(
            {"dust.main_sequence_templates": DustTemplates.read(sides.MAIN_SEQUENCE.fetch())}
        )
    geometry = Geometry.regular((81, 121), pixel_arcsec=10, band_GHz=band, channel_GHz=4, centre_deg=(0, -20))
    sparse = MockSky(sky.catalogue[::20], geometry, model)
    flux = continuum_flux(sparse.catalogue, model.dust, geometry.frequencies) / geometry.pixel_sr
    exact = [np.bincount(sparse.pixel, channel, 81 * 121).reshape(81, 121) for channel in flux]
    np.testing.assert_allclose(sparse.cube("continuum", beam=False).data, exact, rtol=tolerance)


def test_flux_is_conserved_through_the_beam_and_the_parts_add_up(sky):
    for channel, maps in list(enumerate(sky.maps([*COMPONENTS, "total"])))[::9]:
        for name, image in maps.items():
            assert image.mean(dtype=float) == pytest.approx(sky.levels(channel, name)[0], rel=SINGLE)
        np.testing.assert_allclose(maps["total"], sum(maps[name] for name in COMPONENTS), rtol=SINGLE)


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0.05, 30))
def test_the_beam_is_scipy_s_periodic_gaussian(height, width, sigma):
    image = np.random.default_rng(1).random((height, width), np.float32) ** 8
    expected = gaussian_filter(image.astype(float), sigma, mode="wrap", truncate=9)
    np.testing.assert_allclose(smooth(image, sigma), expected, atol=SINGLE)


def one_galaxy(geometry, **columns):
    given = {
        "redshift": 1900.54 / 300.2 - 1,
        "ra": 150.119,
        "dec": 2.206,
        "Mstar": 1e10,
        "SFR": 50.0,
    } | columns
    return MockSky(complete_catalogue(Table([given]), SkyModel(), 1), geometry, SkyModel())


def test_a_source_has_the_beam_of_its_channel():
    sky = one_galaxy(Geometry.regular((61, 61), band_GHz=(150, 300), channel_GHz=50), ICII_de_Looze=2.0)
    solid_angle = np.pi / (4 * np.log(2)) * (1.22 * 0.299792458 / 12 / np.array([150, 300])) ** 2
    continuum = continuum_flux(sky.catalogue, sky.model.dust, [150, 300]).ravel()
    assert sky.cube("continuum").data[[0, -1], 30, 30] == pytest.approx(continuum / solid_angle, rel=1e-5)
    line = 2.0 * 300.2 / 299792.458 / 50
    assert sky.cube("CII").at(300).max() == pytest.approx(line / solid_angle[1], rel=1e-5)


def test_galaxies_outside_the_field_and_empty_catalogues_leave_no_trace():
    sky = one_galaxy(Geometry.regular((9, 9)), ra=150.2)
    assert not sky.cube().data.any()
    assert not replace(sky, catalogue=sky.catalogue[:0]).cube().data.any()


def test_noise_is_white_unsmoothed_and_its_own_in_each_channel(sky):
    rms = np.linspace(1e3, 2e3, sky.geometry.frequencies.size)
    noisy = replace(sky, noise_Jy_sr=rms)
    noise = noisy.cube("noise").data / rms[:, None, None]
    assert noise.std(axis=(1, 2)) == pytest.approx(1, abs=0.03)  # 4 sigma
    for axis in range(3):
        assert np.mean(noise * np.roll(noise, 1, axis)) == pytest.approx(0, abs=0.006)
    np.testing.assert_allclose(
        noisy.map(3, "CII + noise"), sky.map(3, "CII") + noisy.map(3, "noise"), rtol=SINGLE
    )
    selected = replace(noisy, geometry=sky.geometry.select([3]), noise_Jy_sr=rms[3])
    np.testing.assert_array_equal(selected.map(0, "noise"), noisy.map(3, "noise"))


def test_bad_requests_are_named(sky):
    with pytest.raises(InputError, match="did you mean 'CII'"):
        sky.map(0, "[CII]")
    for twice in ("CO + faint", "CO + CO43", "lines + CII_L18"):
        with pytest.raises(InputError, match="twice"):
            sky.map(0, twice)
    with pytest.raises(InputError, match="2 values, but there are 46 channels"):
        replace(sky, noise_Jy_sr=[1.0, 2.0])
    with pytest.raises(InputError, match="complete_catalogue"):
        replace(sky, catalogue=sky.catalogue["redshift", "ra", "dec", "Mstar"])
