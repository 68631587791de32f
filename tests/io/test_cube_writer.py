import astropy.units as u
import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from faintline.core.errors import InputError
from faintline.io.cube_writer import cube_writer, write_cube
from faintline.records.cubes import Cube, Geometry

GEOMETRY = Geometry.regular((5, 7), band_GHz=(200, 201), channel_GHz=0.25, centre_deg=(0, -30))


@pytest.mark.filterwarnings("error")
def test_astropy_reads_the_data_units_coordinates_and_beams(tmp_path):
    data = np.random.default_rng(1).random(GEOMETRY.cube_shape, np.float32)
    write_cube(tmp_path / "cube.fits", Cube(data, GEOMETRY, synthetic=True))
    with fits.open(tmp_path / "cube.fits") as hdus:
        hdus.verify("exception")
        header = hdus[0].header
        np.testing.assert_array_equal(hdus[0].data, data)
        assert hdus["BEAMS"].data["BMAJ"] == pytest.approx(GEOMETRY.beam_fwhm_arcsec)
    assert u.Unit(header["BUNIT"], format="fits") == u.Jy / u.sr
    assert header["SYNTHET"]
    position, frequency = WCS(header).pixel_to_world(6, 1, 3)
    assert frequency.to_value(u.GHz) == pytest.approx(200.75)
    assert GEOMETRY.pixel_of(position.ra.deg, position.dec.deg) == 1 * 7 + 6


def test_an_unfinished_cube_leaves_the_old_file(tmp_path):
    (path := tmp_path / "cube.fits").write_text("old")
    with (
        pytest.raises(ValueError, match="do not make up"),
        cube_writer(path, GEOMETRY, synthetic=True) as write,
    ):
        write(np.zeros(GEOMETRY.shape))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("cube.fits", "old")]


def test_uneven_channels_are_refused(tmp_path):
    with pytest.raises(InputError, match="adjoining channels"):
        write_cube(tmp_path / "cube.fits", Cube(np.zeros((3, 5, 7)), GEOMETRY.select([0, 1, 4])))
