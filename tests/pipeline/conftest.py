import pytest

from faintline.simulation import Clustering, Geometry, MockSky, SkyModel


@pytest.fixture(scope="session")
def sky():
    """A synthetic field of 8 arcmin, in the top 24 channels."""
    geometry = Geometry.regular((96, 96), band_GHz=(282, 305))
    return MockSky.draw(geometry, SkyModel(z_range=(0, 6), clustering=Clustering(enabled=False)), 3)
