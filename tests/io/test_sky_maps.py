"""HEALPix files and survey catalogues, as healpy, the archives and people write them."""

from pathlib import Path

import healpy
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal

from faintline import InputError
from faintline.io.map_units import usual_spelling
from faintline.io.objects import read_objects
from faintline.io.sky_maps import read_map, write_map
from faintline.records.healpix import SkyMap

SKY = np.random.default_rng(1).standard_normal(12 * 16**2).astype(np.float32)


def written(folder, values=SKY, header=None, name="sky.fits", **options):
    healpy.write_map(path := folder / name, values, overwrite=True, **options)
    with fits.open(path, mode="update") as hdus:
        for key, value in (header or {}).items():
            hdus[1].header.remove(key) if value is None else hdus[1].header.set(key, value)
    return path


@pytest.mark.parametrize("spelling", ["NESTED", "NEST", "nested"])
def test_ring_and_nested_agree(spelling, tmp_path):
    nested = written(tmp_path, healpy.reorder(SKY, r2n=True), {"ORDERING": spelling}, nest=True)
    assert_array_equal(read_map(nested).values, SKY)
    assert_array_equal(read_map(written(tmp_path, name="sky.fits.gz")).values, SKY)


def test_a_map_without_an_ordering_needs_one(tmp_path):
    path = written(tmp_path, healpy.reorder(SKY, r2n=True), {"ORDERING": None}, nest=True)
    with pytest.raises(InputError, match=r"sky\.fits: the header has no ORDERING; set ordering"):
        read_map(path)
    assert_array_equal(read_map(path, ordering="nested").values, SKY)


@pytest.mark.parametrize("options", [{"dtype": np.float32}, {"dtype": np.float64}, {"partial": True}])
def test_bad_and_absent_pixels_are_nan(options, tmp_path):
    holed = np.where(SKY > 1, np.float32(healpy.UNSEEN), SKY)
    assert_array_equal(read_map(written(tmp_path, holed, **options)).values, np.where(SKY > 1, np.nan, SKY))


def test_columns_by_name_or_number_and_several_as_one_mask(tmp_path):
    masks = [(level < SKY).astype(np.uint8) for level in (-1, 0)]
    path = written(tmp_path, [SKY < 1, *masks], column_names=["A", "F353", "F545"], dtype=np.uint8)
    assert_array_equal(read_map(path, column="f545").values, read_map(path, column=2).values)
    assert_array_equal(read_map(path, column=[0, "F545"]).values, (SKY > 0) & (SKY < 1))
    with pytest.raises(InputError, match="no column 'F546'; did you mean 'F545'"):
        read_map(path, column="F546")


@pytest.mark.parametrize(
    ("text", "frame"),
    [
        ("G", "galactic"),
        ("GALACTIC", "galactic"),
        ("E", "ecliptic"),
        ("Equatorial", "equatorial"),
        ("C", "equatorial"),
        ("Q", "equatorial"),
        ("", None),
    ],
)
def test_frames(text, frame, tmp_path):
    assert read_map(written(tmp_path, header={"COORDSYS": text})).frame == frame


def test_units_are_spelt_one_way_and_ambiguous_ones_left():
    spelt = {
        "Kcmb": "K_CMB",
        "mK,thermodynamic": "mK_CMB",
        "\N{MICRO SIGN}K_CMB": "uK_CMB",
        "muK_cmb": "uK_CMB",
    }
    spelt |= {"MJy sr-1": "MJy/sr", "MJY/SR": "MJy/sr", "mJy/sr": "mJy/sr", "K_RJ": "K_RJ", "unknown": ""}
    assert {text: usual_spelling(text) for text in spelt} == spelt


def test_healpy_reads_what_is_written(tmp_path):
    write_map(path := tmp_path / "sky.fits", SkyMap(SKY, "equatorial", "MJy/sr", synthetic=True))
    assert_array_equal(healpy.read_map(path), SKY)
    back = read_map(path)
    assert (back.frame, back.unit, back.synthetic) == ("equatorial", "MJy/sr", True)


def test_a_map_in_format_1_is_read():
    stored = read_map(Path(__file__).parents[1] / "stored" / "format1" / "healpix_map.fits")
    assert_array_equal(stored.values, np.arange(48))
    assert (stored.frame, stored.unit, stored.synthetic) == ("galactic", "K_CMB", True)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"NSIDE": 32}, "NSIDE = 32, but the data have nside 16"),
        ({"COORDSYS": "X"}, "COORDSYS 'X' is unknown"),
        ({"FLFORMAT": 2}, "upgrade"),
    ],
)
def test_a_wrong_header_is_named(header, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_map(written(tmp_path, header=header))


def test_other_files_are_refused(tmp_path):
    fits.writeto(tmp_path / "image.fits", np.ones((4, 4)))
    Table({"ra": np.ones(50)}, meta={"ORDERING": "RING"}).write(tmp_path / "table.fits")
    (tmp_path / "cut.fits").write_bytes(written(tmp_path).read_bytes()[:9000])
    for name, message in {
        "image": "not an image",
        "table": "12 nside",
        "cut": "cannot be read as FITS",
    }.items():
        with pytest.raises(InputError, match=message):
            read_map(tmp_path / f"{name}.fits")


@pytest.fixture
def boss(tmp_path):
    columns = {"RA": [10.0, 20, 30], "DEC": [0.0, 5, -5], "Z": [0.5, 0.6, -1], "WEIGHT_CP": [2.0, 1, np.nan]}
    Table(columns | {"WEIGHT_NOZ": [2.0, 1, 1], "WEIGHT_SYSTOT": [1.1, 0.9, 1]}).write(tmp_path / "boss.fits")
    return tmp_path / "boss.fits"


def test_bosss_weights_are_combined_within_a_range_of_redshift(boss):
    objects = read_objects(boss, ["weight_systot", ["WEIGHT_CP", "WEIGHT_NOZ"]], z_range=[0.43, 0.7])
    assert_allclose([objects.ra, objects.weight, objects.redshift], [[10, 20], [3.3, 0.9], [0.5, 0.6]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "has the weights WEIGHT_CP, WEIGHT_NOZ, WEIGHT_SYSTOT; list those"),
        ({"weights": ["WEIGHT_CP"]}, "row 3: WEIGHT_CP is empty or NaN"),
        ({"weights": ["Z"]}, "row 3: Z is negative"),
        ({"weights": ["WEIGHT_PC"]}, "did you mean 'WEIGHT_CP'"),
        ({"z_range": [2, 3]}, "no redshift lies in z_range"),
    ],
)
def test_bad_catalogues_are_named(options, message, boss):
    with pytest.raises(InputError, match=message):
        read_objects(boss, **options)


def test_a_spreadsheets_catalogue(tmp_path):
    (path := tmp_path / "qso.csv").write_text("Quasars\nRA;Dec;Z;Weight\n10,5;-3;2,5;1,25\n\n11;4;2,25;1\n")
    objects = read_objects(path)
    assert_allclose([objects.ra, objects.weight, objects.redshift], [[10.5, 11], [1.25, 1], [2.5, 2.25]])
    path.write_text("ra,dec,weight\n1,2,1\n3,4,\n")
    with pytest.raises(InputError, match="line 3: weight is empty"):
        read_objects(path)
