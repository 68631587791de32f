"""Headers that lack cards, break them or contradict themselves, and the files that are made from them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS
from fits_cubes import FWHM, JY_SR_PER_K, NU, C, header, intensities, save

from faintline.cleaning import Cleaning
from faintline.core.errors import InputError
from faintline.io.cube_reader import open_cube, read_cube
from faintline.io.cube_writer import write_cube
from faintline.records.cubes import Cube, Facts, Geometry

SKY = intensities()
STORED = Path(__file__).parents[1] / "stored"


def spoiled(path, key):
    """The file with one card's value made unreadable."""
    content = path.read_bytes()
    start = content.index(f"{key:8}=".encode())
    path.write_bytes(content[:start] + f"{key:8}= 0.125-300".ljust(80).encode() + content[start + 80 :])
    return path


def assert_valid(path):
    with fits.open(path) as hdus:
        hdus.verify("exception")
    if shutil.which("fitsverify"):
        assert subprocess.run(["fitsverify", "-e", "-q", path], check=False).returncode == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"CROTA2": 30.0},
        {"CROTA1": 30.0, "CTYPE1": "DEC--TAN", "CTYPE2": "RA---TAN", "CRVAL1": 2.2, "CRVAL2": 150.1},
        {"PC1_1": 0.0, "PC1_2": -1.0, "PC2_1": 1.0, "PC2_2": 0.0},
        {"CD1_1": -0.6 / 720, "CD1_2": 0.8 / 720, "CD2_1": 0.8 / 720, "CD2_2": 0.6 / 720, "CD3_3": 1e9},
        {"CTYPE1": "RA---GLS", "CTYPE2": "DEC--GLS"},
        {"CTYPE1": "RA---NCP", "CTYPE2": "DEC--NCP", "CRVAL2": 60.0},
    ],
)
@pytest.mark.filterwarnings("ignore:.celfix.")  # from the reference
def test_the_sky_is_wcslibs_reading_of_a_complete_header(changes, tmp_path):
    wcs = read_cube(save(tmp_path / "cube.fits", SKY, **changes)).geometry.wcs
    expected = WCS(header(**changes)).sub([1, 2]).wcs_pix2world(6, 4, 0)
    np.testing.assert_allclose(wcs.wcs_pix2world(6, 4, 0), expected, rtol=0, atol=1e-10)  # rounding


def test_options_supply_what_the_header_lacks(command):
    velocities = {"CTYPE3": "VRAD", "CUNIT3": "m/s", "CRVAL3": C * (1 - 230 / 240), "CDELT3": None}
    arguments = (
        "clean",
        save(Path("cube.fits"), SKY, **velocities),
        "--lam",
        1,
        "--card",
        f"CDELT3={-C / 240}",
    )
    assert "--rest-frequency" in command(*arguments)[2]
    assert command(*arguments, "--rest-frequency", 240)[0] == 0
    np.testing.assert_allclose(read_cube("chains/cube/cube_lines.fits").geometry.frequencies, NU)
    with pytest.raises(InputError, match="'NAXIS1' is not a card"):
        read_cube("cube.fits", cards={"NAXIS1": 2})


def test_only_the_cards_that_clean_uses_can_stop_it(command):
    path = save(Path("cube.fits"), SKY[None], CTYPE4="", CDELT4=0.0, CDELT1=None, CROTA3=0.0)
    status, _, error = command("clean", spoiled(spoiled(path, "CROTA3"), "BMIN"), "--lam", 1, "--unit", "K")
    assert status == 0 and error.count("warning") == 1 and "BMIN, CROTA3" in error
    assert_valid("chains/cube/cube_lines.fits")
    status, _, error = command("clean", path, "--lam", 1, "--unit", "Jy/beam", "--force")
    assert status == 2 and "BMIN card is malformed" in error


def test_a_packed_primary_image_is_cleaned_into_a_valid_extension(command):
    packed = fits.CompImageHDU(SKY, fits.PrimaryHDU(SKY, header()).header)
    fits.HDUList([fits.PrimaryHDU(), packed]).writeto("cube.fits.fz")
    assert b"ZSIMPLE" in Path("cube.fits.fz").read_bytes()
    assert command("clean", "cube.fits.fz", "--lam", 1, "-o", "out.fits")[0] == 0
    assert Path("out.fits").read_bytes().count(b"SIMPLE  =") == 1
    assert_valid("out.fits")


def test_clean_has_a_limit_on_channels(command):
    status, _, error = command("clean", save("cube.fits", np.ones((100_001, 1, 1), "f4"), CDELT3=1e3))
    assert status == 2 and "the limit is 100000" in error


def test_a_comment_or_history_that_gives_the_scale_or_beam_is_used(tmp_path):
    cards = header(BUNIT="K", BMAJ=None, BMIN=None)
    cards.add_history("AIPS   CLEAN BMAJ=  6.9444E-03 BMIN=  6.9444E-03 BPA=   0.00")
    fits.writeto(tmp_path / "rj.fits", SKY / JY_SR_PER_K, cards)
    assert read_cube(tmp_path / "rj.fits").geometry.beam_fwhm_arcsec == pytest.approx(FWHM, rel=1e-4)
    cards.comments["BUNIT"] = "thermodynamic"
    fits.writeto(tmp_path / "cmb.fits", SKY / JY_SR_PER_K, cards)
    x = 0.0479924 * NU / 2.7255
    ratio = read_cube(tmp_path / "cmb.fits").data[:, 0, 0] / SKY[:, 0, 0]
    np.testing.assert_allclose(ratio, x**2 * np.exp(x) / np.expm1(x) ** 2, rtol=1e-4)  # h / k's digits


def test_a_cube_cut_before_its_beams_says_so(tmp_path):
    path = tmp_path / "cube.fits"
    write_cube(path, Cube(SKY, Geometry.regular((6, 7), band_GHz=(230, 253)), synthetic=True))
    assert_valid(path)
    path.write_bytes(path.read_bytes()[: -2 * 2880])
    with pytest.raises(InputError, match="cut short"):
        read_cube(path)
    assert read_cube(path, dish_m=12).geometry.has_beam


def test_the_synthetic_mark_alone_states_nothing(tmp_path):
    cube = read_cube(save(tmp_path / "cube.fits", SKY * (NU > 230)[:, None, None], SYNTHET=True))
    assert cube.synthetic and cube.facts == Facts() and np.isnan(cube.data[0]).all()


@pytest.mark.parametrize("name", ["format1/sky/cube_total.fits", "format2/cube.fits"])
def test_stored_mocks_have_a_mock_skys_facts(name):
    with open_cube(STORED / name) as source:
        assert source.facts == Facts(periodic=True, white_noise=True, zeros_are_data=True)
        assert source.geometry.has_beam


def test_a_noisy_edge_of_little_weight_does_not_steer_the_cleaning():
    quiet, weights = intensities((20, 20)), np.ones((20, 20))
    noisy = quiet.copy()
    noisy[:, :4] += np.random.default_rng(1).normal(0, 1e6, (24, 4, 20))
    weights[:4] = 1e-8
    assert Cleaning().chosen_for(noisy, NU, weights) == Cleaning().chosen_for(quiet[:, 4:], NU)
    pca = Cleaning("pca", components=1)
    inner = pca.lines(quiet[:, 4:], [5])
    # Weighted, the edge is 80 more spectra of noise like the others', which barely turn the component.
    assert np.std(pca.lines(noisy, [5], weights=weights)[:, 4:] - inner) < 10
    assert np.std(pca.lines(noisy, [5])[:, 4:] - inner) > 100
