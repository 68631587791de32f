import errno
import json
import re
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from faintline import InputError
from faintline.analysis import mock_field
from faintline.config.schema import read_config
from faintline.config.simulate import SimulateConfig
from faintline.core.output import writing
from faintline.io.catalogues import read_catalogue
from faintline.io.cube_reader import read_cube
from faintline.io.tables import read_table
from faintline.simulation import SIDES_COSMOLOGY, Instrument, MockSky, SkyModel
from faintline.workflows import simulate
from faintline.workflows.simulate import load_sky

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/simulation.md").read_text(encoding="utf-8")
TINY = """
[field]
size_deg = [0.1, 0.05]
[instrument]
band_GHz = [280, 305]
channel_GHz = 5
[sky]
z_range = [5, 6]
"""


def write(text, name="mock.toml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def summary(folder="chains/mock"):
    return json.loads(Path(folder, "summary.json").read_text())


def own_catalogue(name, ra=0.0):
    """A field of 0.1 by 0.05 degrees about (ra, 0)."""
    rng = np.random.default_rng(1)
    columns = {"redshift": rng.uniform(0.1, 6, 2000), "ra": (ra + rng.uniform(-0.05, 0.05, 2000)) % 360}
    columns |= {"dec": rng.uniform(-0.025, 0.025, 2000), "Mstar": 10 ** rng.uniform(8, 11, 2000)}
    (table := Table(columns | {"SFR": rng.uniform(1, 9, 2000), "Name": np.arange(2000)})).write(name)
    return table


@pytest.mark.slow
def test_the_small_config_writes_only_small_files(command):
    status, output, progress = command("simulate", ROOT / "configs/concerto_small.toml")
    assert status == 0
    assert "SYNTHETIC" in output
    assert progress.count("Making the cubes") == 1
    folder = Path("chains/concerto_small")
    result = summary(folder)
    assert sorted(result["files"]) == sorted(path.name for path in folder.glob("[!.]*"))
    assert max(path.stat().st_size for path in folder.iterdir()) < 2e6
    assert result["synthetic"]
    # A field this small varies by 6% in its continuum.
    assert result["channels"][0]["mean_Jy_sr"]["continuum"] == pytest.approx(8.7e4, rel=0.2)
    means = read_table(folder / "mean_intensities.csv", ["nu_GHz"])
    assert means.synthetic
    assert means.numbers("CII")[-1] == pytest.approx(result["channels"][0]["mean_Jy_sr"]["CII"], rel=1e-5)


def test_the_full_config_is_the_paper_s_field():
    config = read_config(ROOT / "configs/concerto.toml", SimulateConfig)
    assert config.field.geometry(config.instrument).cube_shape == (181, 1009, 1009)
    assert config.cosmology.build() == SIDES_COSMOLOGY


def test_saved_files_and_the_resolved_config_give_the_same_sky(command):
    config = write(TINY.replace("[sky]", "noise_Jy_sr = 50\n[sky]") + "[sky.cii]\nmodel = 'L18'")
    saving = ("--save-catalogue", "--save-cube", "total", "--save-cube", "CII + faint")
    assert command("simulate", config, "--no-plots", "--seed", 7, *saving)[0] == 0
    sky = load_sky("chains/mock/resolved.toml")
    assert sky.geometry.cube_shape == (6, 37, 73)
    np.testing.assert_array_equal(fits.getdata("chains/mock/cube_total.fits"), sky.cube().data)
    np.testing.assert_array_equal(fits.getdata("chains/mock/cube_CII+faint.fits"), sky.cube("CII_L18").data)
    assert read_catalogue("chains/mock/catalogue.fits").meta["SYNTHET"]
    again = Path(config).read_text().replace("[field]", "[field]\ncatalogue = 'chains/mock/catalogue.fits'")
    again = again.replace("[field]", "[field]\ncentre_deg = [150.119, 2.206]")
    np.testing.assert_array_equal(load_sky(write(again, "again.toml")).cube("sky").data, sky.cube("sky").data)


def test_nothing_is_replaced_unasked(command):
    assert command("simulate", write(TINY), "--no-plots", "--save-cube", "CII")[0] == 0
    status, _, message = command("simulate", "mock.toml", "--no-plots", "--seed", 2)
    assert (status, summary()["seed"]) == (2, 1)
    assert "--force" in message
    Path("chains/mock/survey.fits").touch()  # as an earlier [analysis] leaves it
    status, _, message = command("simulate", "mock.toml", "--no-plots", "--seed", 2, "--force")
    assert (status, summary()["seed"]) == (0, 2)
    assert re.search(r"not from this run: cube_CII\.fits, survey\.fits", message)


def test_a_full_disk_leaves_the_earlier_field_whole(command, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in Path("chains").rglob("*") if path.is_file()}

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert command("simulate", write(TINY), "--no-plots", "--save-cube", "CII")[0] == 0
    before = files()
    monkeypatch.setattr("faintline.workflows.simulate.write_json", full)  # the last file of all
    status, _, message = command(
        "simulate", "mock.toml", "--no-plots", "--save-cube", "CII", "--seed", 2, "--force"
    )
    assert (status, "No space left" in message, files()) == (2, True, before)


def test_a_field_that_another_run_finishes_first_is_kept(command, monkeypatch):
    def overtaken(*arguments, **options):
        monkeypatch.setattr(simulate, "writing", writing)
        simulate.simulate(Path("mock.toml"), seed=2, plots=False)
        return writing(*arguments, **options)

    monkeypatch.setattr(simulate, "writing", overtaken)
    assert (command("simulate", write(TINY), "--no-plots")[0], summary()["seed"]) == (2, 2)


def test_files_in_format_1_open_and_agree_with_each_other():
    stored = ROOT / "tests" / "stored" / "format1" / "sky"
    cube, catalogue = read_cube(stored / "cube_total.fits"), read_catalogue(stored / "catalogue.fits")
    config = read_config(stored / "resolved.toml", SimulateConfig)
    assert (cube.synthetic, catalogue.meta["SYNTHET"], cube.data.shape) == (True, True, (8, 9, 11))
    remade = MockSky(catalogue, cube.geometry, config.sky.build(config.cosmology.build(), stored)).cube()
    np.testing.assert_allclose(remade.data, cube.data, atol=1e-4 * cube.data.max())  # single precision


def test_a_user_s_catalogue_is_never_overwritten(command):
    own_catalogue("catalogue.fits")
    config = write("field.catalogue = 'catalogue.fits'")
    status, _, message = command("simulate", config, "-o", ".", "--save-catalogue", "--force")
    assert status == 2
    assert "is an input" in message


@pytest.mark.parametrize("name", ["own.csv", "own.ecsv", "own.fits"])
def test_a_user_s_catalogue_across_ra_zero(command, name):
    own = own_catalogue(name)
    config = write(f"field.catalogue = '{name}'\ninstrument.channel_GHz = 10")
    assert command("simulate", config, "--no-plots", "--save-catalogue")[0] == 0
    assert summary()["shape"] == [19, 37, 73]
    assert summary()["galaxies"]["in_field"] == 2000
    saved = read_catalogue("chains/mock/catalogue.fits")
    assert all((saved[column] == own[column]).all() for column in own.colnames)
    own_catalogue(f"moved_{name}", ra=120)
    moved = load_sky(write(f"field.catalogue = 'moved_{name}'\ninstrument.channel_GHz = 10", "moved.toml"))
    np.testing.assert_array_equal(load_sky("chains/mock/resolved.toml").cube().data, moved.cube().data)


def test_a_catalogue_that_misses_or_half_fills_the_field_is_named(command):
    own_catalogue("own.fits")
    field = "instrument.channel_GHz = 20\n[field]\ncatalogue = 'own.fits'\nsize_deg = 0.1\n"
    status, _, message = command("simulate", write(field + "centre_deg = [150, 2]"))
    assert status == 2
    assert "no galaxy of own.fits lies in the field" in message
    assert "covers at most 50% of the field" in command("simulate", write(field))[2]
    assert len(load_sky(write(field + "partly_empty = true")).catalogue) == 2000


def test_sides_s_tables_can_be_named(command, public_data):
    (tables,) = (
        block for block in re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL) if "dataset:" in block
    )
    built_in, tabulated = load_sky(write(TINY)), load_sky(write(TINY + tables))
    assert 1e-4 < abs(tabulated.levels(0, "continuum")[0] / built_in.levels(0, "continuum")[0] - 1) < 0.1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("field.size_deg = 200", r"needs about [\d,.]+ GB of memory"),
        ("max_memory_GB = 1", r"needs about 1\.\d GB of memory, but the limit is 1\.0 GB"),
        ("field.size_deg = [30, 0.001]\ninstrument.pixel_arcsec = 60", "at most 20 deg"),
        ("field.size_deg = -1", "field.size_deg: should be greater than 0"),
        ("field.centre_deg = [2.2, 150.1]", "150.1 is not a declination"),
        ("field.catalogue = 'none.fits'", "none.fits: no such file"),
        ("instrument.band_GHz = [305, 125]", "is not a band"),
        ("instrument.noise_Jy_sr = [1, 2]", "2 values, but there are 181 channels"),
        ("sky.co.slop = 1", "sky.co: unknown key 'slop'; did you mean 'slope'"),
        ("sky.co.scatter = -1", "sky: co: scatter = -1 is outside"),
        ("sky.cii.model = 'L19'", "sky.cii.model: should be 'DL14' or 'L18'"),
        ("sky.lensing.table = 'dataset:sides'", "there is no data set 'sides'"),
        ("sky.lensing.table = 'mock.toml'", "there is no row of numbers"),
        ("sky.lensing = { table = 'x', width = 0.1 }", "remove the other keys"),
        ("output.cubes = ['C2']", "output.cubes: there is no component 'C2'"),
        ("output.frequencies_GHz = [400]", "output.frequencies_GHz: no channel holds 400 GHz"),
    ],
)
def test_bad_configs_are_named_and_write_nothing(command, text, message):
    status, _, error = command("simulate", write(text))
    assert status == 2
    assert re.search(f"mock.toml: .*{message}", error)
    assert not Path("chains").exists()


def test_python_makes_the_command_s_field(command):
    config = write(TINY.replace("[sky]", "noise_Jy_sr = 50\n[sky]"))
    _, printed, _ = command("simulate", config, "--no-plots", "--save-cube", "total")
    instrument = Instrument.regular((280, 305), 5, pixel_arcsec=5, dish_m=12, noise_Jy_sr=50)
    sky = mock_field.simulate(instrument, SkyModel(z_range=(5, 6)), size_deg=(0.1, 0.05))
    np.testing.assert_array_equal(sky.cube().data, fits.getdata("chains/mock/cube_total.fits"))
    assert sky.summary() | {"files": summary()["files"]} == summary()
    means = read_table(Path("chains/mock/mean_intensities.csv"), ["CII"])
    np.testing.assert_array_equal(sky.mean_intensities()["CII"], means.numbers("CII"))
    assert str(sky).split() == printed.partition("Wrote")[0].split()
    assert "<table>" in sky._repr_html_() and len(repr(sky)) < 160
    assert repr(sky.model) == "SkyModel(z_range=(5, 6))"


def test_a_table_in_python_is_treated_as_its_file_is(command):
    table = own_catalogue("own.fits")
    from_file = load_sky(
        write("field.catalogue = 'own.fits'\ninstrument.channel_GHz = 60\nsky.z_range = [1, 5]")
    )
    instrument = Instrument.regular((125, 305), 60, pixel_arcsec=5, dish_m=12)
    sky = mock_field.simulate(instrument, SkyModel(z_range=(1, 5)), catalogue=table)
    assert len(sky.catalogue) == np.sum((table["redshift"] > 1) & (table["redshift"] <= 5))
    np.testing.assert_array_equal(sky.cube().data, from_file.cube().data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size_deg": -1}, "size_deg is one side"),
        ({"size_deg": (1, 2, 3)}, "size_deg is one side"),
        ({"centre_deg": 150}, r"centre_deg is \[ra, dec\]"),
        ({"size_deg": 200}, "GB of memory"),
        ({"max_memory_GB": 1}, "the limit is 1.0 GB"),
        ({"instrument": Instrument(beam_arcmin=1)}, "needs nu_GHz"),
        ({"catalogue": "own.fits", "size_deg": 0.1}, "covers at most 50%"),
        ({"catalogue": "own.fits", "centre_deg": (5, 5), "size_deg": 0.1}, "no galaxy of the catalogue lies"),
    ],
)
def test_python_refuses_what_the_command_does(command, arguments, message):
    own_catalogue("own.fits")
    with pytest.raises(InputError, match=message):
        mock_field.simulate(**arguments)


def test_the_manual_s_examples_run(command):
    own_catalogue("galaxies.fits")
    for block in re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL):
        config = read_config(Path(write(block)), SimulateConfig)
        if "dataset:" not in block:
            config.sky.build(config.cosmology.build(), Path(), config.lines)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
        exec(block, names)
    assert names["cube"].data.shape == names["geometry"].cube_shape
    assert len(names["mine"].catalogue) == 2000
    masked = names["tables"]["table3"]["3"][0]
    assert masked["value"] == pytest.approx(masked["paper"], abs=0.1)  # a field 50 times smaller scatters


def test_splits_have_independent_noise_and_average_to_the_total(command):
    noisy = TINY.replace("[sky]\nz_range = [5, 6]", "noise_Jy_sr = 1e4\n[sky]\nz_range = [0.5, 2]")
    config = write(f"output.splits = 3\noutput.survey.redshift_error = 0.002\n{noisy}")
    assert command("simulate", config, "--no-plots", "--save-cube", "total", "--save-cube", "sky")[0] == 0
    names = "split_1", "split_2", "split_3", "cube_total", "cube_sky"
    *splits, total, sky = (read_cube(f"chains/mock/{name}.fits").data for name in names)
    np.testing.assert_allclose(np.mean(splits, axis=0), total, atol=1e-5 * total.max())
    noise = np.reshape(splits - sky, (3, -1)) / 1e4
    np.testing.assert_allclose(np.cov(noise), 3 * np.eye(3), atol=5 * 3 * np.sqrt(2 / noise.shape[1]))
    field = load_sky(config)
    np.testing.assert_allclose(field.splits(3)[2].data, splits[2], rtol=1e-6)
    survey = read_catalogue("chains/mock/survey.fits")
    offsets = (survey["redshift"] - field.catalogue["redshift"][field.bright]) / survey["redshift_error"]
    assert np.std(offsets) == pytest.approx(1, abs=4 / np.sqrt(2 * offsets.size))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("output.splits = 2", "give instrument.noise_Jy_sr"),
        ("output.survey = {}\nanalysis = {}", "leave output"),
    ],
)
def test_splits_and_surveys_that_cannot_be_made_are_refused(command, keys, message):
    status, _, log = command("simulate", write(keys))
    assert (status, message in log) == (2, True)


def test_a_sky_that_was_resolved_before_velocities_is_remade_without_them(tmp_path):
    resolved = ROOT / "tests" / "stored" / "format1" / "sky" / "resolved.toml"
    assert not load_sky(resolved).model.clustering.velocities
    (tmp_path / "own.toml").write_text(resolved.read_text().partition("\n")[2])
    assert "v_pec" in load_sky(tmp_path / "own.toml").catalogue.colnames
