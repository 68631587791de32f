import json
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from astropy.coordinates import SkyCoord
from astropy.io import fits

from faintline.io.catalogues import write_catalogue
from faintline.io.cube_reader import read_cube
from faintline.io.cube_writer import write_cube
from faintline.io.sacc import read_sacc
from faintline.io.tables import read_table
from faintline.pipeline import mock_interlopers
from faintline.records.cubes import Cube, Facts
from faintline.spectra import poker

EDGES = [0.3, 0.8, 1.4]


@pytest.fixture(scope="module")
def files(sky, tmp_path_factory):
    folder, cube, rng = tmp_path_factory.mktemp("field"), sky.cube("sky"), np.random.default_rng(0)
    write_cube(folder / "sky.fits", cube)
    for name, level in (("a", 1), ("b", 1), ("null", 0)):
        data = level * cube.data + rng.normal(0, 1e4, cube.data.shape)
        write_cube(folder / f"{name}.fits", Cube(data, sky.geometry, synthetic=True, facts=cube.facts))
    write_catalogue(folder / "galaxies.fits", sky.catalogue["ra", "dec", "redshift", "Mstar"][sky.bright])
    return folder


@pytest.fixture
def measure(command, files):
    """Run a config with some tables changed. Returns the exit status, output and error output."""

    def run(*options, **changes):
        config = {
            "cube": {"data": str(files / "sky.fits"), "channels_GHz": [290, 300]},
            "cleaning": {"lam": 1},
            "mask": {"catalogue": str(files / "galaxies.fits")},
            "spectra": {"k_edges": EDGES},
            "transfer": {"injections": 0},
        }
        for name, table in changes.items():
            config[name] = {key: value for key, value in (config[name] | table).items() if value is not None}
        Path("m.toml").write_text(tomli_w.dumps(config))
        return command("measure", "m.toml", "--force", *(options or ["--no-plots"]))

    return run


def result():
    return read_sacc(Path("chains/m/bandpowers.fits"))


def summary():
    return json.loads(Path("chains/m/summary.json").read_text())


@pytest.fixture(scope="module")
def truth(sky):
    """The power of the lines alone, with no continuum or noise, under the same masks."""
    sources, geometry, values = mock_interlopers(sky), sky.geometry, []
    for channel in map(geometry.channel, (290, 300)):
        mask, beam = sources.mask(channel, periodic=True), geometry.beam_fwhm_arcsec[channel]
        values.append(
            poker(sky.map(channel, "lines"), mask, 5, EDGES, beam_fwhm_arcsec=beam, padding=1.2).value
        )
    return np.ravel(values)


def test_a_cube_and_a_catalogue_become_bandpowers(measure, command, truth):
    status, out, _ = measure("--seed", 4, transfer={"injections": None})
    data = result()
    assert status == 0 and "SYNTHETIC DATA" in out and data.synthetic and summary()["seed"] == 4
    np.testing.assert_allclose(data.value, truth, rtol=0.05)  # the residual continuum
    np.testing.assert_allclose(data.windows.weights.sum(axis=1), 1, atol=1e-3)  # the guard bins' beam floor
    assert data.cholesky.shape == (4, 4) and list(data.field1) == ["290GHz"] * 2 + ["300GHz"] * 2
    np.testing.assert_array_equal(
        read_table(Path("chains/m/spectra.csv"), ["power"]).numbers("power"), data.value
    )
    assert all(Path("chains/m", name).stat().st_size for name in summary()["files"])
    assert "--force" in command("measure", "m.toml")[2]
    assert command("measure", "chains/m/resolved.toml", "-o", "again", "--no-plots")[0] == 0
    np.testing.assert_array_equal(read_sacc(Path("again/bandpowers.fits")).value, data.value)


@pytest.mark.parametrize("kind", ["white", "splits", "noise cube", "none"])
def test_each_way_of_removing_the_noise_bias(kind, measure, files, truth):
    a, b, null = (str(files / f"{name}.fits") for name in ("a", "b", "null"))
    cube = {"splits": {"data": [a, b]}, "noise cube": {"noise": null}, "none": {"noise": "none"}}.get(
        kind, {}
    )
    assert measure(cube={"data": a} | cube, cleaning={"lam": None})[0] == 0
    assert "interlopers flagged" in summary()["corrections"]["continuum"]
    excess = (result().value - truth) / np.sqrt(result().variance)
    assert excess.max() > 4 if kind == "none" else np.abs(excess).max() < 2.5


def test_the_polynomial_is_chosen_where_noise_hides_the_lines(measure, sky):
    noise, geometry = np.random.default_rng(0).normal(0, 1e6, sky.geometry.cube_shape), sky.geometry
    write_cube("noisy.fits", Cube(sky.cube("sky").data + noise, geometry, facts=sky.cube("noise").facts))
    assert measure(cube={"data": "noisy.fits"}, cleaning={"lam": None})[0] == 0
    assert summary()["corrections"]["continuum"].startswith("polynomial, degree 2")
    assert np.abs(result().value / np.sqrt(result().variance)).max() < 3
    assert 'method = "polynomial"' in Path("chains/m/resolved.toml").read_text()


def test_a_galactic_cube_is_masked_at_the_same_galaxies(measure, files, sky):
    assert measure()[0] == 0
    expected = result().value
    centre = SkyCoord(*sky.geometry.wcs.wcs.crval, unit="deg")
    north = centre.galactic.position_angle(centre.directional_offset_by(0, 1e-3).galactic).rad
    with fits.open(files / "sky.fits") as hdus:
        header, cos, sin = hdus[0].header, np.cos(north), np.sin(north)
        del header["RADESYS"], header["LATPOLE"]
        header.update(
            CTYPE1="GLON-TAN", CTYPE2="GLAT-TAN", CRVAL1=centre.galactic.l.deg, CRVAL2=centre.galactic.b.deg
        )
        header.update(PC1_1=cos, PC1_2=-sin, PC2_1=sin, PC2_2=cos)
        hdus.writeto("galactic.fits")
    assert measure(cube={"data": "galactic.fits"})[0] == 0
    np.testing.assert_allclose(result().value, expected, rtol=1e-3)


def test_a_text_catalogue_with_redshift_errors_widens_the_mask(measure, sky):
    table = sky.catalogue["ra", "dec", "redshift"][sky.bright]
    table["Z_err"] = 0.002 * (1 + table["redshift"])
    table.write("galaxies.csv")
    fractions = []
    for error in (0.0, 0.002, "z_err"):
        assert (
            measure(mask={"catalogue": "galaxies.csv", "mass_limits": "none", "redshift_error": error})[0]
            == 0
        )
        fractions.append(summary()["channels"][0]["masked_fraction"])
    assert fractions[1] == fractions[2] > 2 * fractions[0]


def test_sky_that_the_catalogue_or_the_weights_miss_is_masked(measure, sky):
    table = sky.catalogue["ra", "dec", "redshift", "Mstar"][sky.bright]
    write_catalogue("half.fits", table[table["dec"] > np.median(table["dec"])])
    status, _, error = measure(mask={"catalogue": "half.fits"})
    assert status == 0 and "uncovered" in error and summary()["channels"][0]["masked_fraction"] > 0.55
    fits.writeto("hits.fits", np.where(np.arange(96) < 48, np.nan, np.ones((96, 96))))
    assert (
        measure(cube={"weights": "hits.fits"})[0] == 0 and summary()["channels"][0]["masked_fraction"] > 0.55
    )


def test_a_flagged_channel_is_left_out(measure, sky):
    cube = sky.cube("sky")
    cube.at(290)[:] = np.nan
    write_cube("flagged.fits", cube)
    status, _, error = measure(cube={"data": "flagged.fits"})
    assert status == 0 and "290 GHz is left out: every pixel is flagged" in error
    assert set(result().field1) == {"300GHz"} and summary()["skipped"][0]["nu_GHz"] == 290


def test_a_catalogue_that_misses_the_cube_is_named(measure):
    Path("far.csv").write_text("ra,dec,redshift,Mstar\n53.1,-27.8,1.0,1e11\n")
    status, _, error = measure(mask={"catalogue": "far.csv"})
    assert status == 2 and "far.csv: the catalogue misses the cube" in error


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"spectra": {"k_edges": [0.31, 0.311, 1]}},
            "spectra: the bin from k = 0.31 to 0.311/arcmin holds no mode",
        ),
        ({"mask": {"radius_sigma": 50}}, "no channel can be measured"),
        ({"mask": {"lines": ["CO3-2"]}}, "did you mean 'CO32'"),
        ({"mask": {"redshift_error": "dz"}}, "no column 'dz'"),
        ({"cleaning": {"method": "pca"}}, "cleaning: lam belongs to arPLS"),
        ({"cube": {"channels_GHz": [100]}}, "no channel holds 100 GHz"),
        ({"cube": {"channels_GHz": None, "band_GHz": [100, 200]}}, "all miss 100 to 200 GHz"),
        ({"cube": {"data": ["a.fits", "a.fits"]}}, "named twice"),
        ({"cube": {"data": "nowhere.fits"}}, "nowhere.fits: no such file"),
        ({"cube": {"beam_fwhm_arcsec": 6}}, "pixels across the beam"),
        ({"transfer": {"injections": 1}}, "2 to 1000 injections"),
        ({"transfer": {"injections": 2, "line": "CO10"}}, "no mock CO10 to inject at 290 GHz"),
    ],
)
def test_bad_input_is_named(changes, message, measure):
    status, _, error = measure(**changes)
    assert status == 2 and "m.toml" in error and message in error
    assert not Path("chains/m/bandpowers.fits").exists()


def test_splits_must_match(measure, files):
    with fits.open(files / "b.fits") as hdus:
        hdus[0].header["CRPIX1"] += 1
        hdus.writeto("shifted.fits")
    status, _, error = measure(cube={"data": [str(files / "a.fits"), "shifted.fits"]})
    assert status == 2 and "shifted.fits: its pixels differ" in error


def test_a_real_cube_must_say_what_its_noise_and_beam_are(measure, sky):
    write_cube("real.fits", Cube(sky.cube("sky").data, sky.geometry))
    status, _, error = measure(cube={"data": "real.fits"})
    assert status == 2 and "say how to remove the noise" in error
    status, out, _ = measure(cube={"data": "real.fits", "noise": "none"})
    assert status == 0 and "SYNTHETIC" not in out and not result().synthetic
    fits.writeto("bare.fits", *fits.getdata("real.fits", header=True))
    assert "has no beam" in measure(cube={"data": "bare.fits", "noise": "none"})[2]
    assert measure(cube={"data": "bare.fits", "noise": "none", "dish_m": 12})[0] == 0


@pytest.mark.parametrize(
    "cleaning", [{"lam": None, "method": method} for method in ("arpls", "pca", "polynomial")]
)
def test_pixels_of_no_weight_change_nothing(cleaning, measure, files):
    cube, results = read_cube(files / "a.fits"), []
    fits.writeto("hits.fits", np.ones((96, 96)) * (np.arange(96) >= 10))
    for filling in (np.nan, np.random.default_rng(1).normal(0, 1e9, (24, 96, 10))):
        cube.data[:, :, :10] = filling
        write_cube("edged.fits", cube)
        table = {"data": "edged.fits", "weights": "hits.fits"}
        assert measure(cube=table, cleaning=cleaning, transfer={"injections": 2})[0] == 0
        results.append((summary()["corrections"], summary()["channels"]))
    assert results[0] == results[1]


def test_weights_must_be_possible_and_on_the_cubes_pixels(measure, sky):
    header, ones = sky.geometry.wcs.to_header(), np.ones((96, 96))
    fits.writeto("hits.fits", ones, header)
    assert measure(cube={"weights": "hits.fits"})[0] == 0
    header["CRPIX1"] += 1
    for message, arguments in {
        "other pixels": (ones, header),
        "-1 at x = 1": (ones - 2 * np.eye(96),),
        "inf at x = 1": (np.where(np.eye(96), np.inf, 1),),
        "every weight is zero": (0 * ones,),
    }.items():
        fits.writeto("hits.fits", *arguments, overwrite=True)
        status, _, error = measure(cube={"weights": "hits.fits"})
        assert status == 2 and "hits.fits" in error and message in error


def test_the_power_is_not_passed_off_as_the_lines(measure):
    out = " ".join(measure()[1].split())
    for text in (out, summary()["power_of"], Path("chains/m/spectra.csv").read_text()):
        assert "not CII alone" in text


def test_the_synthetic_mark_waives_no_check(measure, sky):
    write_cube("marked.fits", Cube(sky.cube("sky").data, sky.geometry, synthetic=True, facts=Facts()))
    assert "say how to remove the noise" in measure(cube={"data": "marked.fits"})[2]
    assert measure(cube={"data": "marked.fits", "cards": {"FLWHITE": True}})[0] == 0 and result().synthetic
