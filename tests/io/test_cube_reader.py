import numpy as np
import pytest
from astropy import units
from astropy.io import fits
from fits_cubes import BEAM_SR, FWHM, LAYOUTS, NU, header, intensities, save

from faintline.core.errors import InputError
from faintline.io.cube_reader import open_cube, read_cube
from faintline.io.cube_writer import write_cube
from faintline.records.cubes import Cube, Facts, Geometry

SKY = intensities()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_the_same_cube(layout, tmp_path):
    fits.HDUList(LAYOUTS[layout](SKY)).writeto(tmp_path / "cube.fits")
    cube = read_cube(tmp_path / "cube.fits")
    np.testing.assert_allclose(cube.data, SKY, rtol=1e-7)  # the integers' step; the projection
    np.testing.assert_allclose(cube.geometry.frequencies, NU, rtol=1e-12)
    np.testing.assert_allclose(cube.geometry.channel_widths, 1, rtol=1e-9)
    np.testing.assert_allclose(cube.geometry.pixel_coordinates(150.1, 2.2 + 10 / 3600), (2, 0), atol=1e-6)
    assert cube.geometry.pixel_arcsec == pytest.approx(5, rel=1e-6) and not cube.synthetic


def test_a_gzipped_file_is_read_in_slabs(tmp_path):
    with open_cube(save(tmp_path / "cube.fits.gz", SKY)) as source:
        np.testing.assert_array_equal(source[:, 4:6], SKY[:, 4:6])
        np.testing.assert_array_equal(source[:, 1:2], SKY[:, 1:2])


def test_the_packages_own_cubes_come_back(tmp_path):
    geometry = Geometry.regular((6, 7), band_GHz=(230, 253))
    data = SKY * (NU > 231)[:, None, None]
    write_cube(tmp_path / "marked.fits", Cube(data, geometry, synthetic=True))
    assert read_cube(tmp_path / "marked.fits").facts == Facts()
    write_cube(tmp_path / "mock.fits", Cube(data, geometry, synthetic=True, facts=Facts(zeros_are_data=True)))
    cube = read_cube(tmp_path / "mock.fits")
    assert cube.synthetic and not cube.data[0].any()
    np.testing.assert_allclose(cube.geometry.beam_fwhm_arcsec, geometry.beam_fwhm_arcsec, rtol=1e-6)


def test_cmb_kelvin_follows_astropy(tmp_path):
    cube = read_cube(save(tmp_path / "cube.fits", np.ones_like(SKY), BUNIT="uK_CMB"))
    equivalence = units.thermodynamic_temperature(NU * units.GHz, 2.7255 * units.K)
    np.testing.assert_allclose(
        cube.data[:, 0, 0], units.uK.to(units.Jy / units.sr, 1, equivalence), rtol=1e-7
    )


def test_blanks_are_flagged_however_they_are_written(tmp_path):
    data = SKY.copy()
    data[3], data[:, 2, 2], data[5, 1, 1], data[7, 3] = 0, 0, np.inf, 0
    expected = np.zeros(SKY.shape, bool)
    expected[3] = expected[:, 2, 2] = expected[5, 1, 1] = True
    cube = read_cube(save(tmp_path / "zeros.fits", data[::-1], CRVAL3=253e9, CDELT3=-1e9))
    np.testing.assert_array_equal(np.isnan(cube.data), expected)
    cube = read_cube(
        save(tmp_path / "blank.fits", np.where(expected, -32768, SKY / 10).astype("i2"), BLANK=-32768)
    )
    np.testing.assert_array_equal(np.isnan(cube.data), expected)


def test_a_missing_spectral_unit_is_stated_or_refused(tmp_path):
    with pytest.warns(UserWarning, match="no CUNIT3.*Hz"):
        np.testing.assert_allclose(
            read_cube(save(tmp_path / "a.fits", SKY, CUNIT3=None)).geometry.frequencies, NU
        )
    path = save(tmp_path / "b.fits", SKY, CUNIT3=None, CRVAL3=230.0, CDELT3=1.0)
    with pytest.warns(UserWarning), pytest.raises(InputError, match=r"implausible.*--spectral-unit"):
        read_cube(path)
    np.testing.assert_allclose(read_cube(path, spectral_unit="GHz").geometry.frequencies, NU)


def test_overrides_replace_the_header(tmp_path):
    path = save(tmp_path / "cube.fits", SKY * BEAM_SR, BUNIT="counts", BMAJ=None)
    np.testing.assert_allclose(read_cube(path, unit="Jy/beam", beam_fwhm_arcsec=FWHM).data, SKY)
    assert read_cube(path, unit="Jy/sr", dish_m=12).geometry.beam_fwhm_arcsec[-1] == pytest.approx(
        24.85, abs=0.01
    )


@pytest.mark.parametrize(
    ("data", "changes", "message"),
    [
        (SKY, {"BUNIT": "K (Ta*)"}, r"'K \(Ta\*\)' is not one.*--unit"),
        (SKY, {"BUNIT": "MJY/BEAM"}, "is not one"),
        (SKY, {"BUNIT": "MK"}, "is not one"),
        (SKY, {"BUNIT": None}, "no BUNIT"),
        (SKY, {"BUNIT": "Jy/beam", "BMAJ": None}, "has no beam"),
        (SKY, {"CTYPE3": "TIME"}, "must be a frequency"),
        (SKY, {"CDELT3": None}, "needs CRVAL3 and CDELT3"),
        (SKY, {"CDELT3": 0.0}, "coordinates are invalid"),
        (SKY, {"CUNIT3": "parsnips"}, "coordinates are invalid"),
        (SKY, {"CTYPE3": "VRAD", "CUNIT3": "m/s"}, "needs RESTFRQ"),
        (SKY, {"CDELT2": 8 / 3600}, "not square"),
        (SKY, {"BMIN": 10 / 3600}, "factor of 2.50"),
        (SKY, {"CTYPE1": "X", "CTYPE2": "Y"}, "no sky coordinates"),
        (SKY, {"CRVAL1": "150.1"}, "CRVAL1 must be a number"),
        (SKY, {"CDELT1": None}, "CDELT1 is missing"),
        (SKY, {"CDELT3": None, "PC3_3": 1.0}, "CDELT3 is missing"),
        (SKY, {"CD1_1": -5 / 3600}, "CD2_2 is missing"),
        (SKY, {"CD3_3": 2e9}, "CD3_3 and CDELT3 give different steps"),
        (SKY, {"PC3_1": 0.1}, "PC3_1 makes axis 3 change along axis 1"),
        (SKY, {"CRPIX3": None}, "needs CRPIX3"),
        (SKY, {"CTYPE3": "VRAD", "CUNIT3": None, "CRVAL3": 0, "CDELT3": 900, "RESTFRQ": 2e11}, "no CUNIT3"),
        (SKY, {"CTYPE3": "WAVE", "CUNIT3": None, "CRVAL3": 1.2, "CDELT3": 0.01}, "no CUNIT3"),
        (SKY, {"CTYPE3": "VRAD", "CUNIT3": "m/s", "RESTFRQ": 2e11, "RESTFREQ": 1e11}, "disagree"),
        (
            SKY,
            {"CTYPE3": "VELO-LSR", "CUNIT3": "km/s", "CRVAL3": 9e3, "CDELT3": 50, "RESTFRQ": 2e11},
            "radio",
        ),
        (SKY, {"BUNIT": "K", "TEMPSCAL": "TA*"}, r"'K \(Ta\*\)' is not one"),
        (SKY, {"BMAJ": 25.0, "BMIN": 25.0}, "25 degrees is wider than the map"),
        (SKY, {"CDELT1": -8.0, "CDELT2": 8.0, "CRPIX1": 4.0, "CRPIX2": 3.5}, "no flat sky"),
        (SKY, {"FLFORMAT": 99}, "upgrade"),
        (np.array([SKY] * 4), {"CTYPE4": "STOKES"}, r"axis 4 \(STOKES\) has 4 planes"),
        (SKY[0], {}, "no image of three or more axes"),
    ],
)
def test_bad_cubes_are_named(data, changes, message, tmp_path):
    with pytest.raises(InputError, match=rf"cube\.fits: .*{message}"):
        read_cube(save(tmp_path / "cube.fits", data, **changes))


@pytest.mark.parametrize("length", [0, 100, 6000])
def test_a_cut_file_is_named(length, tmp_path):
    path = tmp_path / "cube.fits"
    fits.writeto(path, SKY, header())
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="cannot be read as FITS"):
        read_cube(path)
