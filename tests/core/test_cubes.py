import numpy as np
import pytest
from astropy.coordinates import angular_separation
from hypothesis import given
from hypothesis import strategies as st

from faintline.core.errors import InputError
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import Cube, Geometry


def test_the_default_geometry_is_concerto_s():
    geometry = Geometry.regular()
    assert geometry.cube_shape == (181, 1009, 1009)
    assert geometry.area_deg2 == pytest.approx(1.96, abs=0.005)
    beams = geometry.beam_fwhm_arcsec[geometry.channel_of([305, 253, 237])]
    assert beams == pytest.approx([20.61, 24.85, 26.53], abs=0.005)


def test_a_channel_holds_its_lower_edge_and_gaps_hold_nothing():
    geometry = Geometry.regular((3, 3)).select([0, 1, 10])
    assert geometry.channel_of([124.49, 124.5, 125.5, 126.5, 135.2, 135.5]).tolist() == [-1, 0, 1, -1, 2, -1]
    with pytest.raises(InputError, match="no channel holds 130 GHz"):
        geometry.channel(130)


@given(st.floats(0, 360), st.floats(-90, 90), st.integers(0, 20), st.integers(0, 30))
def test_pixels_survive_the_trip_to_the_sky_anywhere(ra, dec, y, x):
    geometry = Geometry.regular((21, 31), pixel_arcsec=60, centre_deg=(ra, dec))
    position = geometry.sky_coordinates([y], [x])
    assert geometry.pixel_of(*position) == 31 * y + x
    gnomonic = np.tan(angular_separation(*np.radians([ra, dec, *np.ravel(position)])))
    assert np.degrees(gnomonic) * 60 == pytest.approx(np.hypot(y - 10, x - 15), abs=1e-4)


def test_the_far_side_of_the_sky_is_outside():
    geometry = Geometry.regular((21, 21), centre_deg=(0, 0))
    assert geometry.pixel_of([180, 90, 359.999], [0, 0, 0]).tolist() == [-1, -1, 221]


@pytest.mark.parametrize(
    "settings",
    [
        {"band_GHz": (305, 125)},
        {"channel_GHz": 1e-6},
        {"channel_GHz": 300},
        {"dish_m": -1},
        {"centre_deg": (2, 150)},
    ],
)
def test_impossible_geometries_are_refused(settings):
    with pytest.raises(InputError):
        Geometry.regular((3, 3), **settings)


def test_a_cube_must_fit_its_geometry():
    with pytest.raises(InputError, match="shape"):
        Cube(np.zeros((4, 3, 181)), Geometry.regular((3, 4)))


def test_mass_limits_include_their_edges():
    bright = MassLimits().selects([0.35, 0.36, 2.5, 2.5, 4.9], [10**8.2, 10**8.2, 1e10, 0.99e10, 1e12])
    assert bright.tolist() == [True, False, True, False, False]
