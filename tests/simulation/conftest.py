import pytest

from faintline.simulation import Geometry, MockSky, SkyModel


@pytest.fixture(scope="session")
def sky():
    """An oblong field across RA = 0, with about 200,000 galaxies."""
    geometry = Geometry.regular((81, 121), pixel_arcsec=10, channel_GHz=4, centre_deg=(0, -20))
    return MockSky.draw(geometry, SkyModel(), 1, threads=1)
