import gzip

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table

from faintline.core.errors import InputError
from faintline.io.catalogues import check_catalogue, read_catalogue, write_catalogue

CLEAN = "Name,redshift,ra,dec,Mstar,qflag\n007,0.5,359.9,-1.5,2e10,False\nÅ b,2.25,0.1,1.25,3.5e9,True\n"
VALUES = {"redshift": [0.5, 2.25], "ra": [359.9, 0.1], "dec": [-1.5, 1.25], "Mstar": [2e10, 3.5e9]}


def read(tmp_path, text, name="galaxies.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return read_catalogue(tmp_path / name)


def assert_clean(table):
    for name, values in VALUES.items():
        assert table[name].tolist() == pytest.approx(values, rel=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\N{BYTE ORDER MARK}" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "My galaxies\n\n" + CLEAN + ",,,,,\n",
        CLEAN.replace("redshift,ra,dec,Mstar", "REDSHIFT,RA,Dec,MSTAR")
        .replace("False", "0")
        .replace("True", "1"),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    table = read(tmp_path, text)
    assert_clean(table)
    assert table["qflag"].tolist() == [False, True]
    assert table["Name"].tolist() == ["007", "Å b"]


def test_large_and_compressed_text(tmp_path, monkeypatch):
    text = "\N{BYTE ORDER MARK}# galaxies\n" + CLEAN.replace("Å b", "b")
    (tmp_path / "galaxies.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert_clean(read_catalogue(tmp_path / "galaxies.csv.gz"))
    monkeypatch.setattr("faintline.io.catalogue_files.MAX_LOOSE_BYTES", 10)
    assert_clean(read(tmp_path, text))
    assert_clean(read(tmp_path, "My galaxies\n" + text[1:].replace(",", ";").replace(".", ",")))
    assert_clean(read(tmp_path, text.replace("\nName", "\n# Name").replace(",", " \t ")))


@pytest.mark.parametrize("name", ["galaxies.fits", "galaxies.fits.gz", "galaxies.ecsv"])
def test_stated_units_are_converted(tmp_path, name):
    table = Table(VALUES)
    table["ra"], table["Mstar"] = (table["ra"] * u.deg).to(u.rad), (table["Mstar"] * u.Msun).to(u.kg)
    table.write(tmp_path / name)
    assert_clean(read_catalogue(tmp_path / name))


def test_an_ecsv_file_named_csv_keeps_its_units(tmp_path):
    Table(VALUES | {"ra": np.radians(VALUES["ra"]) * u.rad}).write(
        tmp_path / "galaxies.csv", format="ascii.ecsv"
    )
    assert_clean(read_catalogue(tmp_path / "galaxies.csv"))


def test_logarithms_are_read_only_when_the_unit_says_so():
    logarithms = np.log10(VALUES["Mstar"])
    assert_clean(check_catalogue(Table(VALUES | {"Mstar": logarithms * u.dex(u.Msun)})))
    with pytest.raises(InputError, match="looks like a logarithm"):
        check_catalogue(Table(VALUES | {"Mstar": logarithms}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Mstar", "mass", "'Mstar' is missing"),
        ("3.5e9", "nan", "line 3.*not a finite number"),
        ("3.5e9", "", "line 3.*is empty"),
        ("3.5e9", "-99", "line 3: Mstar is -99, outside"),
        ("3.5e9", "9.5", "line 3: Mstar is 9.5, outside"),
        ("2.25", "2.2.5", "line 3: redshift is wrong"),
        ("-1.5", "150", "line 2: dec is 150, outside"),
        ("True", "maybe", "line 3: qflag must be true or false"),
    ],
)
def test_bad_text_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"galaxies.csv.*{message}"):
        read(tmp_path, CLEAN.replace(old, new))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Mstar": [1e10, np.nan]}, "row 2: Mstar is empty or NaN"),
        ({"Mstar": [1e10, -1.0]}, "row 2: Mstar is -1"),
        ({"SFR": [0.3, -0.2]}, "row 2: SFR is -0.2"),
        ({"LIR": [11.0, 12.0]}, "looks like a logarithm"),
        ({"ra": [1.0, 2.0] * u.m}, "cannot be converted"),
        ({"ra": ["10:00:00", "10:00:01"]}, "must hold numbers"),
        ({"mstar": [1e9, 1e9]}, "two columns"),
        ({"Mstar": np.full((2, 3), 1e9)}, "one value a row"),
    ],
)
def test_bad_fits_columns_are_named(tmp_path, change, message):
    Table(VALUES | change).write(tmp_path / "galaxies.fits")
    with pytest.raises(InputError, match=f"galaxies.fits.*{message}"):
        read_catalogue(tmp_path / "galaxies.fits")


def test_damaged_files_are_named(tmp_path):
    with pytest.raises(InputError, match="cannot be read as FITS"):
        read(tmp_path, CLEAN, "text.fits")
    Table({name: values * 500 for name, values in VALUES.items()}).write(path := tmp_path / "cut.fits")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="cut short"):
        read_catalogue(path)


@pytest.mark.filterwarnings("ignore:It is strongly recommended")
def test_users_names_and_notes_do_not_stop_the_writing(tmp_path):
    table = Table(VALUES | {"\N{GREEK SMALL LETTER MU}m": [1, 2]}, meta={"comments": ["Béthermin"]})
    write_catalogue(tmp_path / "out.fits", table)
    assert read_catalogue(tmp_path / "out.fits").meta["comments"] == [r"B\xe9thermin"]


def test_a_written_catalogue_reads_back_and_a_later_format_does_not(tmp_path):
    write_catalogue(path := tmp_path / "out.fits", read(tmp_path, CLEAN))
    assert_clean(table := read_catalogue(path))
    assert table["Name"].tolist() == ["007", r"\xc5 b"]
    table.meta["FLFORMAT"] = 2
    table.write(tmp_path / "later.fits")
    with pytest.raises(InputError, match="upgrade faintline"):
        read_catalogue(tmp_path / "later.fits")
