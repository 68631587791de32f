"""`faintline measure` with `[power_3d]`, and the fits that it writes."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from fitting import CONFIGS, ROOT
from line_skies import (
    observe,
    observe_two_lines,
)
from numpy.testing import assert_allclose

from faintline import load
from faintline.io.cube_writer import write_cube
from faintline.io.measurements import read_power_spectra
from faintline.io.stored import write_toml
from faintline.records.cubes import Cube, Geometry

CONFIG = """[cube]
data = ["a.fits", "b.fits"]
weights = "weights.fits"
[cleaning]
method = "polynomial"
[mask]
catalogue = "near.fits"
mass_limits = "none"
lines = ["CO32"]
[transfer]
injections = 2
[power_3d]
line = "CII"
"""


def write_inputs(seen):
    for name, split in zip("ab", seen.splits, strict=True):
        write_cube(f"{name}.fits", split)
    fits.writeto("weights.fits", seen.weights.max(axis=0))
    seen.interlopers.write("near.fits")
    seen.galaxies.write("galaxies.fits")


def test_the_command_writes_spectra_that_its_config_fits(command):
    write_inputs(observe(8, gains=[1.4, 1], noise=100))
    Path("m.toml").write_text(f'{CONFIG}galaxies = "galaxies.fits"\n')
    status, printed, _ = command("measure", "m.toml", "--no-plots")
    summary, data = (
        json.loads(Path("chains/m/summary.json").read_text()),
        read_power_spectra("chains/m/power_3d.csv"),
    )
    assert status == 0 and "FAILED" in printed and "SYNTHETIC DATA" in printed and data.synthetic
    assert sorted(path.name for path in Path("chains/m").glob("[!.]*")) == sorted(summary["files"])
    assert_allclose(summary["power_3d"]["spectra"]["value"], data.value)
    fit = tomllib.loads(Path("chains/m/m_fit.toml").read_text())
    assert fit["fields"]["map"]["z"] == pytest.approx(5.795, abs=1e-3)
    assert fit["likelihoods"]["galaxies"]["rows"] == {"field2": "galaxies"}
    with pytest.warns(UserWarning, match="failed the null test"):
        load("chains/m/m_fit.toml")


def test_the_cubes_own_unit_is_not_taken_for_that_of_its_spectra(command):
    write_inputs(observe(8))
    for name in "ab":
        fits.setval(f"{name}.fits", "BUNIT", value="mJy/beam")
    Path("m.toml").write_text(CONFIG.replace("injections = 2", "injections = 0"))
    status, printed, _ = command("measure", "m.toml", "--no-plots")
    assert status == 0 and "converted from mJy/beam to Jy/sr" in printed
    data = read_power_spectra("chains/m/power_3d.csv")
    assert data.unit == "Jy/sr"
    assert_allclose(data.value, summary_of("m")["power_3d"]["spectra"]["value"])


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", 'galaxies = "galaxies.fits"\n'])
def test_a_run_takes_the_fit_config_and_the_resolved_one_repeats_the_measurement(command, more):
    write_inputs(observe(9))
    Path("m.toml").write_text(CONFIG + more)
    assert (
        command("measure", "m.toml")[0] == command("measure", "chains/m/resolved.toml", "--no-plots")[0] == 0
    )
    assert Path("chains/m/power_3d.csv").read_text() == Path("chains/resolved/power_3d.csv").read_text()
    status, printed, _ = command("run", "chains/m/m_fit.toml", "--no-plots")
    assert status == 0 and "I_CII" in printed and ("a_CO" in printed) == (not more)
    Path("m.toml").write_text(CONFIG.replace("injections = 2", "injections = 0"))
    assert command("measure", "m.toml", "--no-plots", "--force")[0] == 0
    assert not [*Path("chains/m").glob("*.png"), *Path("chains/m").glob("stack*")]


def summary_of(name):
    return json.loads(Path(f"chains/{name}/summary.json").read_text())


@pytest.mark.slow
def test_a_failed_null_test_is_said_by_the_fit(command):
    write_inputs(observe(8, gains=[1.4, 1], noise=100))
    Path("m.toml").write_text(f'{CONFIG}galaxies = "galaxies.fits"\n')
    assert command("measure", "m.toml", "--report")[0] == 0
    status, printed, _ = command("run", "chains/m/m_fit.toml", "--report", "--no-plots")
    reports = [Path(f"chains/{name}/report.html").read_text() for name in ("m", "m_fit")]
    assert status == 0
    for text in (printed, *reports, " ".join(summary_of("m_fit")["warnings"])):
        assert "The data failed the null test" in text
    # No mock sky of galaxies is injected, so none is cited.
    assert "Cunnington" in reports[0] and "Béthermin" not in reports[0]


@pytest.mark.slow
def test_a_sky_with_no_line_is_fitted_with_an_upper_limit(command):
    """TIM's sky, whose dust and CO stay, with a tenth of the noise."""
    sky = tomllib.loads((CONFIGS / "tim_sky.toml").read_text(encoding="utf-8"))
    sky["lines"]["CII"]["log10_norm"] = -6
    sky["instrument"]["noise_Jy_sr"] /= 10
    write_toml(Path("tim_sky.toml"), sky, "A sky with no [CII].")
    assert command("simulate", "tim_sky.toml", "--no-plots")[0] == 0
    assert command("init", "tim_measure")[0] == command("measure", "tim_measure.toml", "--no-plots")[0] == 0
    assert command("run", "chains/tim_measure/tim_measure_fit.toml", "--no-plots")[0] == 0
    line = summary_of("tim_measure_fit")["parameters"]["I_CII"]
    assert line["intervals"]["95"]["kind"] == "upper"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "fields"),
    [
        ('second_line = "CO43"\nband_GHz = [103, 110]', ["map", "second"]),
        ("multipoles = [0, 2]", ["map_1", "map_2"]),
    ],
)
def test_two_lines_and_a_split_band_are_fitted(command, keys, fields):
    for name, split in zip("ab", observe_two_lines(13)[0], strict=True):
        write_cube(f"{name}.fits", split)
    Path("m.toml").write_text(f'[cube]\ndata = ["a.fits", "b.fits"]\n[power_3d]\nline = "CO32"\n{keys}\n')
    assert command("measure", "m.toml")[0] == 0
    data = read_power_spectra("chains/m/power_3d.csv")
    model = load("chains/m/m_fit.toml").predict()["measured"]
    assert sorted(set(data.field1)) == fields and model.shape == data.value.shape
    assert (model[data.multipole == 0] > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "band_GHz", "channel_GHz", "pixel_arcsec", "dish_m", "noise"),
    [
        ("CII", (835.1, 944), 3.3, 20, 2, 1e6),  # CO(8-7) comes to rest in the band
        ("CII", (715, 1250), 4, 15, 2, 1e6),
        ("CII", (200, 310), 1.5, 10, 12, 1e5),
        ("OIII88", (430, 500), 2, 20, 6, 1e5),
        ("CO32", (130, 190), 1.5, 15, 12, 1e4),  # [CII] interlopes from z > 9
        ("CO10", (26, 34), 1 / 32, 120, 10.4, 1e3),
    ],
)
def test_real_bands_of_pure_noise_give_upper_limits(
    command, line, band_GHz, channel_GHz, pixel_arcsec, dish_m, noise
):
    geometry = Geometry.regular(
        (48, 48), pixel_arcsec=pixel_arcsec, band_GHz=band_GHz, channel_GHz=channel_GHz, dish_m=dish_m
    )
    for name, split in zip(
        "ab", np.random.default_rng(0).normal(0, noise, (2, *geometry.cube_shape)), strict=True
    ):
        write_cube(f"{name}.fits", Cube(split, geometry, synthetic=True))
    Path("m.toml").write_text(f'[cube]\ndata = ["a.fits", "b.fits"]\n[power_3d]\nline = "{line}"\n')
    assert command("measure", "m.toml", "--no-plots")[0] == 0
    assert command("run", "chains/m/m_fit.toml", "--no-plots")[0] == 0
    assert summary_of("m_fit")["parameters"][f"norm_{line}"]["intervals"]["95"]["kind"] == "upper"


@pytest.mark.slow
def test_the_manuals_page(command):
    page = (ROOT / "docs" / "measuring_3d.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, flags=re.DOTALL))
    Path("pk.toml").write_text(blocks["toml"])
    for line in blocks["bash"].splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    for name in re.findall(r"`(\w+\.(?:csv|fits|json))`", page):
        assert Path("chains/pk", name).exists()
    names = {}
    exec(blocks["python"], names)
    assert names["cross"].value.size == 2 and Path("cells.pdf").exists()
    assert list(names["ptes"]) == [test["name"] for test in summary_of("pk")["power_3d"]["null_tests"]]
