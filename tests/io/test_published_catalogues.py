"""Catalogues as their authors save them, through the one reader."""

import gzip
import tomllib

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from fitting import ROOT
from numpy.testing import assert_allclose

from faintline import InputError
from faintline.config.cube import CatalogueMaskSection
from faintline.config.schema import validated
from faintline.io.catalogues import read_catalogue, write_catalogue
from faintline.io.objects import read_objects
from faintline.pipeline.catalogues import interlopers_of
from faintline.records.cubes import Geometry

RNG = np.random.default_rng(1)
RA, DEC = 150.1 + RNG.uniform(-0.03, 0.03, 60), 2.2 + RNG.uniform(-0.03, 0.03, 60)
Z, LOG_M = RNG.uniform(0.2, 3, 60), RNG.uniform(10.2, 11, 60)
CLEAN = {"ra": RA, "dec": DEC, "redshift": Z, "Mstar": 10**LOG_M}
GEOMETRY = Geometry.regular((41, 41), band_GHz=(240, 300), centre_deg=(150.1, 2.2))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def saved(columns, name="g.fits", units=None):
    Table(columns, units=units).write(name, overwrite=True)
    return name


def masks(name, folder, **keys):
    section = validated({"catalogue": name} | keys, CatalogueMaskSection)
    sources = interlopers_of(folder / name, GEOMETRY, section.build(), section.reading)
    return np.array([sources.mask(channel) for channel in range(0, 60, 4)])


def test_a_catalogue_like_cosmos(folder):
    stars = {"z": [0, -99, np.nan, 9.99, 1], "mass": [np.nan, -99, np.nan, np.nan, 11]}
    columns = {
        "ALPHA_J2000": np.r_[RA, RA[:5]],
        "DELTA_J2000": np.r_[DEC, DEC[:5]],
        "lp_zBEST": np.r_[Z, stars["z"]],
        "lp_mass_med": np.r_[LOG_M, stars["mass"]],
        "FLAG": np.arange(65) == 64,
        "FLUX_APER": np.full((65, 3), np.nan),
    }
    notes = fits.table_to_hdu(Table({"column": ["FLAG"]}))
    fits.HDUList([fits.PrimaryHDU(), notes, fits.table_to_hdu(Table(columns))]).writeto("cosmos.fits")
    keys = {"columns": {"redshift": "lp_zbest", "Mstar": "lp_mass_med"}, "rows": {"flag": 0}}
    with pytest.warns(UserWarning, match="4 of 64 rows have no redshift"):
        with pytest.raises(InputError, match=r'units = \{ Mstar = "dex\(solMass\)"'):
            read_catalogue("cosmos.fits", **keys)
        keys["units"] = {"Mstar": "dex(solMass)"}
        table, masked = read_catalogue("cosmos.fits", **keys), masks("cosmos.fits", folder, **keys)
    assert_allclose([table[name] for name in CLEAN], list(CLEAN.values()))
    assert np.array_equal(masked, masks(saved(CLEAN), folder)) and not masked.all()
    write_catalogue("again.fits", table)
    with fits.open("again.fits") as hdus:
        hdus.verify("exception")
    objects = read_objects("cosmos.fits", columns={"redshift": 3}, rows={"FLAG": 0, "redshift": [0.01, 5]})
    assert_allclose([objects.ra, objects.redshift], [RA, Z])


def test_only_what_is_used_can_stop_a_mask(folder):
    name = saved(CLEAN | {"SFR": RNG.normal(size=60), "mu": ["x"] * 60}, units={"SFR": "1/s"})
    damaged = (folder / name).read_bytes().replace(b"TUNIT5  = 's-1     '", b"TUNIT5  = s-1       ")
    assert b"= s-1" in damaged
    (folder / name).write_bytes(damaged)
    assert np.array_equal(masks(name, folder), masks(saved(CLEAN, "clean.fits"), folder))
    name = saved(CLEAN | {"SFR": np.linspace(-1, 2, 60)})
    with pytest.raises(InputError, match="If these are logarithms"):
        read_catalogue(name)
    assert_allclose(read_catalogue(name, units={"SFR": "log10(Msun/yr)"})["SFR"], np.logspace(-1, 2, 60))
    assert "SFR" not in read_catalogue(name, columns={"SFR": "none"}).columns


@pytest.mark.parametrize("heading", ["z_err", "redshift_error", "e_z", "ZERR", "z_l68"])
def test_a_mask_does_not_take_uncertain_redshifts_as_exact(heading, folder):
    name = saved(CLEAN | {heading: 0.004 * (1 + Z)})
    with pytest.raises(InputError, match=f"'{heading}' seems to hold the redshifts' errors"):
        masks(name, folder)
    wide = masks(name, folder, columns={"redshift_error": heading})
    assert np.array_equal(wide, masks(name, folder, redshift_error=0.004))
    exact = masks(saved(CLEAN | {heading: 1e-6 * Z}), folder)
    assert wide.sum() < exact.sum()


def test_a_z_band_is_no_redshift():
    bands = dict.fromkeys("griz", LOG_M + 8)
    name = saved({"ra": RA, "dec": DEC, "z_spec": Z} | bands, "g.csv")
    with pytest.raises(InputError, match='redshift = "z_spec"'):
        read_objects(name)
    assert_allclose(read_objects(name, redshift="z_spec").redshift, Z)
    assert_allclose(read_objects(saved({"ra": RA, "dec": DEC} | bands | {"z": Z})).redshift, Z)
    with pytest.raises(InputError, match="looks like a magnitude"):
        read_objects(saved({"ra": RA, "dec": DEC, "z": LOG_M + 8}))


def test_objects_with_no_redshift_are_the_users_to_cut():
    name = saved(CLEAN | {"redshift": np.r_[-1, Z[1:]]})
    with pytest.raises(InputError, match=r"row 1: redshift holds no redshift.*rows = \{ redshift"):
        read_objects(name)
    assert read_objects(name, z_range=[0, 5]).ra.size == 59
    assert read_objects(name, columns={"redshift": "none"}).ra.size == 60


@pytest.mark.parametrize(
    ("changes", "units", "sign"),
    [
        ({"ra": np.radians(RA), "dec": np.radians(DEC)}, {"ra": "rad", "dec": "radians"}, "like radians"),
        ({"ra": RA / 15}, {"ra": "hours"}, "like hours"),
        ({"Mstar": 10 ** (LOG_M - 10)}, {"Mstar": "1e10 Msun"}, "another unit"),
    ],
)
def test_other_units_are_refused_until_stated(changes, units, sign):
    with pytest.raises(InputError, match=sign):
        read_catalogue(name := saved(CLEAN | changes))
    assert_allclose([read_catalogue(name, units=units)[each] for each in CLEAN], list(CLEAN.values()))


def test_units_in_a_file_are_used_and_not_overruled():
    columns = {"RA [rad]": np.radians(RA), "dec (deg)": DEC, "z": Z, "logM": LOG_M}
    table = read_catalogue(name := saved(columns, "g.csv"), columns={"Mstar": "logM"})
    assert_allclose([table[each] for each in CLEAN], list(CLEAN.values()))
    with pytest.raises(InputError, match="is in 'rad', but `units` says 'deg'"):
        read_objects(name, units={"ra": "deg"})
    with pytest.raises(InputError, match="did you mean 'redshift'"):
        read_objects(name, columns={"redshfit": "z"})


@pytest.mark.parametrize("name", ["g.csv.gz", "g.ecsv"])
def test_labels_that_start_with_a_hash_and_files_cut_short(name, folder):
    saved({"id": [f"{'#A'[row % 2]}{row}" for row in range(60)]} | CLEAN, name.removesuffix(".gz"))
    text = (folder / name.removesuffix(".gz")).read_bytes()
    pack = gzip.compress if name.endswith(".gz") else bytes
    (folder / name).write_bytes(pack(text + b"# the end\n"))
    assert_allclose(read_objects(name).ra, RA)
    for cut in (pack(text[:-30]), pack(text[:-12]), pack(text)[:-40]):
        (folder / name).write_bytes(cut)
        with pytest.raises(InputError, match="cut short"):
            read_objects(name)


def test_two_catalogues_in_one_file_and_none_named_in_text(folder):
    hdus = [fits.BinTableHDU(Table(CLEAN)[:rows], name=name) for name, rows in (("RANDOM", 60), ("DATA", 9))]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto("two.fits")
    with pytest.raises(InputError, match="as `hdu`"):
        read_objects("two.fits")
    assert read_objects("two.fits", hdu="data").ra.size == 9
    np.savetxt("bare.txt", np.transpose([Z, RA, DEC, Z > 1]))
    objects = read_objects("bare.txt", columns={"ra": 2, "dec": 3, "redshift": 1}, rows={"4": 1})
    assert_allclose([objects.dec, objects.redshift], [DEC[Z > 1], Z[Z > 1]])


def test_the_manuals_keys(folder):
    page = (ROOT / "docs" / "catalogues.md").read_text(encoding="utf-8")
    keys = tomllib.loads(page.split("```toml\n")[1].split("```")[0])["mask"]
    saved({"RA": RA, "DEC": DEC, "z_spec": Z, "lp_mass_med": LOG_M, "flag": [0, 1] * 30}, keys["catalogue"])
    kept = {name: column[::2] for name, column in CLEAN.items()}
    assert np.array_equal(masks(keys["catalogue"], folder, **keys), masks(saved(kept), folder))
