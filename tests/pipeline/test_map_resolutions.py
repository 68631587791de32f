"""`faintline measure` of skies with power beyond the bins, and of what maps and beams say of themselves."""

from pathlib import Path

import healpy
import numpy as np
import pytest
import tomli_w
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose

from faintline import InputError
from faintline.io.beams import read_beam
from faintline.io.map_units import intensity_unit
from faintline.io.sacc import read_sacc
from faintline.io.selection import Selection
from faintline.io.sky_maps import read_map, write_map
from faintline.records import healpix

FINE, COARSE, EDGES = 64, 16, [8, 20, 32]
BAND = {"file": "map.fits", "nu_GHz": 545, "beam_fwhm_arcmin": 0}


def write(name, values, unit=""):
    write_map(name, healpix.SkyMap(values, "equatorial", unit))


@pytest.fixture(scope="module")
def sky():
    """A sky whose spectrum is 1 / ell, averaged over pixels, and its own power in the bins."""
    ell = np.arange(3 * FINE)
    roots = np.sqrt(1 / np.maximum(ell, 1))[:, None, None]
    harmonics = healpix.gaussian_harmonics(roots, np.random.default_rng(1))[0].copy()
    values = healpy.alm2map(healpy.almxfl(harmonics, healpix.pixel_window(FINE, ell[-1])), FINE)
    return values, healpy.alm2cl(harmonics)[8:32].reshape(2, 12).mean(axis=1)


@pytest.fixture
def measure(command):
    def run(**config):
        spectra = {"nside": COARSE, "ell_edges": EDGES} | config.pop("spectra", {})
        Path("m.toml").write_text(tomli_w.dumps(config | {"spectra": spectra}))
        status, _, error = command("measure", "m.toml", "--force", "--no-plots")
        return error if status else read_sacc("chains/m/all_spectra.fits").value

    return run


def test_a_lower_nside_aliases_nothing(measure, sky):
    write("map.fits", sky[0], "Jy/sr")
    # The window's slope across a bin weights its multipoles unequally. Averaged pixels give 10% or more.
    assert_allclose(measure(maps={"a": BAND}), sky[1], rtol=2e-3)


def test_bright_masked_sky_and_bad_pixels_do_not_ring(measure, sky):
    kept = healpy.ud_grade(1.0 * (np.abs(healpix.centres(COARSE)[2]) > 0.3), FINE)
    write("mask.fits", kept)
    write("map.fits", sky[0], "Jy/sr")
    native = measure(maps={"a": BAND}, masks=[{"file": "mask.fits"}], spectra={"nside": FINE})
    for hidden, masks in ((1e9, [{"file": "mask.fits"}]), (np.nan, [])):
        write("map.fits", np.where(kept, sky[0], hidden), "Jy/sr")
        # Only the treatment of power beyond the last guard bin differs.
        assert_allclose(measure(maps={"a": BAND}, masks=masks), native, rtol=0.01)


def test_objects_are_counted_finely_and_shared_ones_add_no_noise(measure, sky):
    ra, dec = healpy.pix2ang(FINE, np.arange(sky[0].size), lonlat=True)
    points = 1 + 0.01 * healpy.alm2map(
        healpy.almxfl(healpy.map2alm(sky[0]), 1 / healpix.pixel_window(FINE, 3 * FINE)), FINE
    )
    points -= points.mean() - 1
    Table({"ra": ra, "dec": dec, "weight": points}).write("g.fits")
    write("all.fits", np.ones(12 * COARSE**2))
    catalogue = {"file": "g.fits", "completeness": "all.fits"}
    own, cross, _ = measure(catalogues={"a": catalogue, "b": catalogue}).reshape(3, 2)
    # A lattice has none of the shot noise that is subtracted, nor the window that is divided out.
    shot = 4 * np.pi * np.mean(points**2) / points.size
    window = np.mean(healpix.pixel_window(FINE, 31)[8:].reshape(2, 12) ** 2, axis=1)
    assert_allclose(own * window + shot, 1e-4 * sky[1], rtol=2e-3)  # transforms without iterations
    assert_allclose(cross, own, rtol=1e-6)


def test_codes_for_missing_pixels_are_not_taken_for_sky(measure, sky):
    seen = healpix.centres(FINE)[2] > -0.5
    write("map.fits", np.where(seen, sky[0], np.nan), "Jy/sr")
    assert fits.getdata("map.fits")["MAP"].min() == np.float32(healpy.UNSEEN)
    expected = measure(maps={"a": BAND})
    for code in (0, -9999):
        write("map.fits", np.where(seen, sky[0], code), "Jy/sr")
        assert f"set blank = {code}," in measure(maps={"a": BAND})
        assert_allclose(measure(maps={"a": BAND | {"blank": code}}), expected)


def test_spectra_with_noise_or_dust_are_fitted_only_if_listed(measure, sky):
    write("map.fits", sky[0], "Jy/sr")
    measure(maps={"a": BAND})
    assert not Path("chains/m/m_fit.toml").exists()
    measure(maps={"a": BAND}, spectra={"pairs": ["a x a"]})
    assert Path("chains/m/m_fit.toml").exists()


def test_a_beams_keys_hold_in_the_resolved_config(measure, sky, command):
    write("map.fits", sky[0], "Jy/sr")
    Path("beam.txt").write_text("0 1 0.01\n100 1 0.01\n")
    beam = {"file": "beam.txt", "columns": {"ell": 1, "beam": 2}}
    found = measure(maps={"a": {"file": "map.fits", "nu_GHz": 545, "beam": beam}})
    assert command("measure", "chains/m/resolved.toml", "-o", "again", "--no-plots")[0] == 0
    assert_allclose([found, read_sacc("again/all_spectra.fits").value], [measure(maps={"a": BAND})] * 2)
    assert not list(Path("again").glob("*_fit.toml"))


def test_a_header_is_not_overruled_and_only_needed_cards_count(tmp_path):
    write(path := tmp_path / "map.fits", np.arange(48.0), "MJy/sr")
    for keys in ({"frame": "galactic"}, {"ordering": "nested"}):
        with pytest.raises(InputError, match="but the header says"):
            read_map(path, **keys)
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"FIRSTPIX=                    0", b"FIRSTPIX=                  NaN"))
    assert_allclose(read_map(path).values, np.arange(48))
    path.write_bytes(whole.replace(b"'RING    '", b"RING      "))
    with pytest.raises(InputError, match="ORDERING card is malformed"):
        read_map(path)
    assert_allclose(read_map(path, ordering="ring").values, np.arange(48))


def test_a_maps_unit_is_not_overruled():
    assert intensity_unit("mK", "mK_CMB") == ("mK_CMB", 1)
    assert intensity_unit("mJy/sr", None) == ("Jy/sr", pytest.approx(1e-3))
    for stated, given in (("mK", "K_CMB"), ("K_RJ", "K_CMB"), ("Jy/beam", "Jy/sr"), ("mJy/sr", "MJy/sr")):
        with pytest.raises(InputError, match=stated):
            intensity_unit(stated, given)


def test_beam_tables(tmp_path):
    path, ell, beam = tmp_path / "beam.txt", np.arange(0, 1001, 100), healpy.gauss_beam(np.radians(0.2), 1000)
    for columns, header, keys in (
        ([ell, beam[ell]], "", {}),
        ([ell, beam[ell] ** 2], "l B_l^2", {}),
        ([beam[ell] * 100, 0 * ell, ell], "", {"columns": {"ell": 3, "beam": 1}, "units": {"beam": "%"}}),
    ):
        np.savetxt(path, np.transpose(columns), header=header)
        assert_allclose(read_beam(path, 900, Selection(**keys)), beam[:901], atol=1.5e-3)  # lines: 2.7e-3
    path.write_text("ell,beam\n0,1\n50,-99\n100,0.9\n")
    with pytest.raises(InputError, match="line 3: no beam is -99"):
        read_beam(path, 100)
    assert read_beam(path, 100, Selection(rows={"beam": [0, 1]}))[50] == pytest.approx(0.95)
