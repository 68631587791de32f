"""`faintline measure` on HEALPix files: each way of writing one sky gives one result, or a clear message."""

import json
import re
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import healpy
import numpy as np
import pytest
import tomli_w
from astropy.coordinates import SkyCoord
from astropy.table import Table
from fitting import ROOT
from numpy.testing import assert_allclose
from sphere_maps import WMAP, caps, gaussian_maps

import faintline
from faintline.io.sacc import read_sacc, write_sacc
from faintline.io.tables import read_table
from faintline.records import healpix
from faintline.spectra import master

NSIDE, EDGES = 16, [6, 14, 22, 32]
PER_KELVIN = 287.45e6  # Jy/sr, in Planck's 353 GHz band


def write(path, values, coord="G", unit=None, **options):
    healpy.write_map(
        path, values, coord=coord, column_units=unit, overwrite=True, dtype=np.float32, **options
    )


@pytest.fixture(scope="module")
def sky(tmp_path_factory):
    """A map in Jy/sr, and galaxies that follow it within an equatorial footprint."""
    folder, rng = tmp_path_factory.mktemp("sky"), np.random.default_rng(1)
    density = gaussian_maps(0.03 * (np.arange(3 * NSIDE) + 10.0) ** -2, NSIDE, rng)[0]
    write(folder / "map.fits", 1e5 * density, unit="Jy/sr")
    write(folder / "mask.fits", caps(NSIDE, 10, 20))
    write(folder / "footprint.fits", 0.8 * (healpix.centres(NSIDE)[2] > -0.2), "C")
    ra, dec = rng.uniform(0, 360, 100_000), np.degrees(np.arcsin(rng.uniform(-0.3, 1, 100_000)))
    galactic = SkyCoord(ra, dec, unit="deg").galactic
    weight = 1 + density[healpy.ang2pix(NSIDE, galactic.l.deg, galactic.b.deg, lonlat=True)]
    Table({"ra": ra, "dec": dec, "weight": weight, "z": rng.uniform(2, 3, ra.size)}).write(folder / "g.fits")
    return folder, 1e5 * density


@pytest.fixture
def measure(command, sky):
    """Measure, with changes to the tables; None takes a key out. Returns the spectra, or else the message."""
    folder = sky[0]

    def run(band=(), galaxies=(), mask=(), spectra=(), maps=(), options=("--no-plots",), **top):
        def table(usual, changes):
            return {key: value for key, value in (usual | dict(changes)).items() if value is not None}

        usual = {"file": str(folder / "map.fits"), "nu_GHz": 353, "bandpass": "planck", "beam_fwhm_arcmin": 0}
        catalogue = {"file": str(folder / "g.fits"), "completeness": str(folder / "footprint.fits")}
        catalogue["nside"] = NSIDE  # their weights are constant within these pixels
        config = {
            "maps": {"band": table(usual, band)} | dict(maps),
            "catalogues": {} if galaxies is None else {"g": table(catalogue, galaxies)},
            "masks": [table({"file": str(folder / "mask.fits")}, mask)],
            "spectra": table({"ell_edges": EDGES}, spectra),
        }
        Path("m.toml").write_text(tomli_w.dumps(config | top))
        status, _, error = command("measure", "m.toml", "--force", *options)
        assert status in (0, 2)
        return error if status else read_sacc("chains/m/all_spectra.fits")

    return run


def test_galaxies_are_rotated_onto_the_map_and_their_shot_noise_removed(measure, command):
    found = measure(options=())
    own, cross, galaxies = found.value.reshape(3, 3) / [[1e10], [1e5], [1]]
    errors = np.sqrt(found.variance).reshape(3, 3) / [[1e10], [1e5], [1]]
    # They sample one field, on different parts of the sky.
    assert (np.abs([cross - own, galaxies - own]) < 2.5 * errors[1:]).all() and (cross > 4 * errors[1]).all()
    fitted = read_sacc("chains/m/bandpowers.fits")
    assert_allclose(fitted.value, found.value[3:6])
    assert_allclose(read_table(Path("chains/m/spectra.csv"), ["value"]).numbers("value"), found.value)
    assert fitted.tracers["g"].curve[0][[0, -1]] == pytest.approx([2, 3], abs=1e-3)
    # 100,000 galaxies on 65% of the sky, 80% complete; the count in the footprint has Poisson noise.
    assert fitted.tracers["g"].density_per_deg2 == pytest.approx(1e5 / (0.65 * 41253) / 0.8, rel=0.01)
    summary = json.loads(Path("chains/m/summary.json").read_text())
    assert all(Path("chains/m", name).exists() for name in summary["files"]) and not summary["synthetic"]
    assert "divided out" in summary["corrections"]["pixel_window"]
    assert "--force" in command("measure", "m.toml")[2]
    assert command("measure", "chains/m/resolved.toml", "-o", "again", "--no-plots")[0] == 0
    assert_allclose(read_sacc("again/all_spectra.fits").value, found.value)
    measure()
    assert not list(Path("chains/m").glob("*.png"))


def test_a_full_disk_leaves_the_earlier_measurement_whole(measure, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    measure()
    before = {path: path.read_bytes() for path in Path("chains/m").glob("[!.]*")}
    monkeypatch.setattr("faintline.workflows.measure_maps.write_json", fail)
    assert "No space left" in measure(spectra={"ell_edges": [6, 20, 32]})
    assert {path: path.read_bytes() for path in Path("chains/m").glob("[!.]*")} == before


@pytest.mark.filterwarnings("ignore::faintline.ModelWarning")
def test_the_written_fit_needs_no_other_file(measure):
    measure()
    analysis = faintline.load("chains/m/m_fit.toml")
    assert analysis.names == ["log10_L0", "T_d", "delta", "b_g"]
    assert analysis.sky["band"].band.per_kelvin == pytest.approx(PER_KELVIN, rel=1e-3)
    assert (analysis.predict()["cross"] > 0).all()


def test_one_sky_however_it_is_written(measure, sky):
    values, mask = sky[1], healpy.read_map(sky[0] / "mask.fits")
    expected = measure().value
    write("nested.fits", healpy.reorder(values / 1e6, r2n=True), unit="MJy/sr", nest=True)
    write("kelvin.fits", np.where(mask > 0, 1e3 * values / PER_KELVIN, healpy.UNSEEN), None, "mK")
    write("fine.fits", healpy.ud_grade(values, 2 * NSIDE), unit="Jy/sr")
    write("fine_mask.fits", healpy.ud_grade(mask, 4 * NSIDE))
    write("weighted.fits", values * mask, unit="Jy/sr")
    Path("beam.txt").write_text("0 1\n100 1\n")
    for changes in (
        {"band": {"file": "nested.fits", "beam": "beam.txt", "beam_fwhm_arcmin": None}},
        {"band": {"file": "kelvin.fits", "unit": "mK_CMB"}, "frame": "galactic"},
        {"band": {"file": "fine.fits"}, "mask": {"file": "fine_mask.fits"}, "spectra": {"nside": NSIDE}},
        {"band": {"file": "weighted.fits", "weighted": True}},
    ):
        assert_allclose(measure(**changes).value, expected, rtol=1e-4)  # the five digits of PER_KELVIN
    assert "weighted = true or false" in measure({"file": "weighted.fits"})
    assert "set unit to one of" in measure({"file": "kelvin.fits"}, frame="galactic")
    assert 'if it is galactic, say so with frame = "galactic"' in measure({"file": "kelvin.fits"})


def test_maps_alone_give_masters_spectra_with_a_warning_about_noise(measure, sky, command):
    found = measure({"beam_fwhm_arcmin": 120}, galaxies=None)
    mask = healpy.read_map(sky[0] / "mask.fits")
    direct = master(sky[1], None, mask, EDGES, beam_fwhm_arcmin=120, pixel_window=True)
    assert_allclose(found.value, direct.value, rtol=1e-5)  # the files are in single precision
    assert "band x band holds any noise" in command("measure", "m.toml", "--force", "--no-plots")[2]


def test_a_template_in_any_unit_and_resolution_is_scaled_and_projected_out(measure, sky):
    noise = np.random.default_rng(2).standard_normal(4 * sky[1].size)
    sharpening = healpix.pixel_window(2 * NSIDE, 3 * NSIDE) / healpix.pixel_window(NSIDE, 3 * NSIDE)
    finer = healpy.alm2map(healpy.almxfl(healpy.map2alm(sky[1]), sharpening), 2 * NSIDE)
    write("hi.fits", 1e16 * (finer + 0.01 * sky[1].std() * noise), unit="cm-2")
    template = {"file": "hi.fits", "kind": "template", "reference": "band", "beam_fwhm_arcmin": 0}
    found = measure(maps={"hi": template}, cleaned={"rest": {"target": "band", "remove": ["hi"]}})
    with_galaxies = found.value[(found.field2 == "g") & (found.field1 != "g")].reshape(2, 3)
    assert_allclose(*with_galaxies, rtol=0.01)
    table = read_table(Path("chains/m/spectra.csv"), ["value"])
    assert (
        table.text("field1")[-1] == "rest"
        and (abs(table.numbers("value")[-3:]) < 0.01 * with_galaxies[0]).all()
    )
    assert 'reference = "band"' in Path("chains/m/m_fit.toml").read_text()


def test_simulated_errors_agree_with_analytic_ones(measure):
    analytic, simulated = measure(), measure(spectra={"simulations": 300})
    assert np.array_equal(analytic.value, simulated.value)
    ratio = np.sqrt(simulated.variance / analytic.variance)
    # Each has an error of 4%, and the analytic ones follow this sky's own scatter between multipoles.
    assert ratio.mean() == pytest.approx(1, abs=0.08) and np.abs(ratio - 1).max() < 0.2
    assert "n_simulations = 300" in Path("chains/m/m_fit.toml").read_text()


def test_a_covariance_from_the_users_own_simulations(measure):
    found = measure()
    draws = np.random.default_rng(3).standard_normal((6, found.value.size))
    for index, draw in enumerate(draws):
        write_sacc(f"sims/{index}.fits", replace(found, value=draw))
    assert_allclose(measure(spectra={"simulations": "sims/*.fits"}).covariance, np.cov(draws.T))
    assert "these fields and bins" in measure(
        spectra={"simulations": "sims/*.fits", "ell_edges": [6, 20, 32]}
    )


def test_a_catalogue_alone_in_two_files_without_redshifts(command, sky):
    galaxies = Table.read(sky[0] / "g.fits")["ra", "dec", "weight"]
    galaxies[::2].write("north.fits")
    galaxies[1::2].write("south.ecsv")
    values = []
    for files in (["north.fits", "south.ecsv"], str(sky[0] / "g.fits")):
        catalogue = {"file": files, "completeness": str(sky[0] / "footprint.fits")}
        Path("g.toml").write_text(tomli_w.dumps({"catalogues": {"2": catalogue}}))
        status, _, error = command("measure", "g.toml", "--force", "--no-plots")
        assert status == 0 and ("'2' has no redshifts" in error) == isinstance(files, list)
        values.append(read_sacc("chains/g/bandpowers.fits").value)
    assert_allclose(*values, rtol=1e-5)


def test_frames_that_differ_are_named_in_full(measure):
    for letter, name in (("C", "equatorial; they"), ("E", "ecliptic (the letter E means ecliptic")):
        write("other.fits", caps(NSIDE, 10), letter)
        message = measure(mask={"file": "other.fits"})
        assert "map.fits is galactic, but other.fits is " + name in message
    write("bare.fits", 1.0 * (healpix.centres(NSIDE)[2] > -0.2), None)
    assert "bare.fits has no COORDSYS" in measure(galaxies={"completeness": "bare.fits"})
    wrong = {"completeness": {"file": "bare.fits", "frame": "galactic"}}
    assert "of the completeness mask has no objects in it" in measure(galaxies=wrong)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mask": {"file": "zeros.fits"}}, "zeros.fits: the mask is empty"),
        (
            {"mask": {"file": "south.fits"}, "band": {"file": "north.fits"}},
            "empty once this map's bad pixels join",
        ),
        ({"band": {"file": "zeros.fits"}}, "the map is constant"),
        ({"galaxies": {"completeness": "zeros.fits"}}, "the completeness mask is empty"),
        ({"galaxies": {"completeness": "north.fits"}}, "must lie between 0 and 1"),
        (
            {"galaxies": {"min_completeness": 0.9}},
            "no pixel reaches min_completeness = 0.9, the highest being 0.8",
        ),
        ({"band": {"unit": "K_CMB"}}, "unit is K_CMB, but"),
        ({"band": {"kind": "compton_y", "nu_GHz": None, "bandpass": None}}, "a compton_y map has no unit"),
        ({"band": {"beam_fwhm_arcmin": None}}, "maps.band: give either beam_fwhm_arcmin"),
        ({"band": {"file": "nap.fits"}}, "nap.fits: no such file"),
        ({"spectra": {"nside": 32}}, "nside is 32, but the map 'band' has only 16"),
        ({"spectra": {"ell_edges": [100, 1000]}}, "maps of nside 16 hold nothing beyond 47"),
        ({"spectra": {"pairs": ["band x gg"]}}, "did you mean 'g'"),
        ({"spectra": {"simulations": 5}}, "3 bandpowers need more than 5"),
        ({"cleaned": {"G": {"target": "band", "remove": ["band"]}}}, "two fields are named 'g'"),
    ],
)
def test_bad_input_is_named_and_nothing_written(changes, message, measure, sky):
    z = healpix.centres(NSIDE)[2]
    write("zeros.fits", 0 * z, unit="Jy/sr")
    write("south.fits", z < 0)
    write("north.fits", np.where(z > 0, sky[1], np.nan), unit="Jy/sr")
    assert message in measure(**changes)
    assert not list(Path("chains/m").glob("[!.]*"))


def test_wmaps_files_as_they_are(command, public_data):
    maps = {
        band: {"file": str(public_data / WMAP.format("band_iqumap", f"_{band}")), "nu_GHz": nu}
        | {"unit": "mK_CMB", "beam_fwhm_arcmin": 0, "pixel_window": False}
        for band, nu in (("V", 61), ("W", 94))
    }
    masks = [{"file": str(public_data / WMAP.format("temperature_analysis_mask", ""))}]
    spectra = {"ell_edges": [2, 10, 18, 26, 34, 44, 54, 65]}
    Path("wmap.toml").write_text(tomli_w.dumps({"maps": maps, "masks": masks, "spectra": spectra}))
    assert command("measure", "wmap.toml", "--no-plots")[0] == 0
    fields = json.loads(Path("chains/wmap/summary.json").read_text())["fields"]
    in_mK = read_sacc("chains/wmap/bandpowers.fits").value / fields["V"]["to_jy_sr"] / fields["W"]["to_jy_sr"]
    with np.load(Path(__file__).parents[1] / "reference" / "namaster.npz") as stored:
        assert_allclose(in_mK, stored["wmap_0_values"][7:14], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::faintline.ModelWarning")
def test_the_manuals_config_for_planck_and_boss_on_stand_ins(command, sky):
    page = (ROOT / "docs" / "planck_boss.md").read_text(encoding="utf-8")
    config = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    rng, z = np.random.default_rng(4), healpix.centres(2 * NSIDE)[2]
    for name, each in config["maps"].items():
        values, unit = rng.standard_normal(z.size), "Kcmb" if name == "p353" else "MJy/sr"
        if name == "hi":
            write(
                each["file"],
                healpy.ud_grade(np.where(abs(z) > 0.5, values, np.nan), NSIDE),
                None,
                column_names=["EBV"],
            )
        else:
            write(each["file"], [values, z, z], unit=unit, nest=True)
    write(config["masks"][0]["file"], [z > 0, abs(z) > 0.4], column_names=["GAL020", "GAL040"])
    write(
        config["masks"][1]["file"], rng.random((3, z.size)) > 0.003, column_names=config["masks"][1]["column"]
    )
    for name, each in config["catalogues"].items():
        objects = Table.read(sky[0] / "g.fits")[name == "qso" :: 10]
        columns = {"RA": objects["ra"], "DEC": objects["dec"], "Z": rng.uniform(0, 4, len(objects))}
        weights = ["WEIGHT_SYSTOT", "WEIGHT_CP", "WEIGHT_NOZ", "WEIGHT_FKP"] * (name == "lrg")
        table = Table(columns | dict.fromkeys(weights, np.ones(len(objects))))
        files = np.atleast_1d(each["file"]).tolist()
        for file, rows in zip(files, np.array_split(np.argsort(-table["DEC"]), len(files)), strict=True):
            table[rows].write(file)
        shutil.copy(sky[0] / "footprint.fits", each["completeness"]["file"])
    Path("mean_levels.csv").write_text("field,value,sigma\np545,3.7e5,2e4\n")
    Path("real.toml").write_text(tomli_w.dumps(config | {"spectra": {"ell_edges": EDGES}}))
    assert command("measure", "real.toml", "--no-plots")[0] == 0
    analysis = faintline.load("chains/real/real_fit.toml")
    assert analysis.predict()["cross"].size == 8 * 3 and np.isfinite(analysis.log_prob(analysis.prior.start))
