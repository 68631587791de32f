"""Measured 3D spectra in their files, and fits through their windows."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from box_mocks import CII, small_geometry, through_windows
from box_surveys import SHELLS, Survey
from numpy.testing import assert_allclose

import faintline
from faintline import (
    Analysis,
    Galaxies,
    InputError,
    LineCube,
    LineModel,
    Power3DLikelihood,
    RedshiftDistribution,
    Sky,
    Uniform,
)
from faintline.core.errors import ModelWarning
from faintline.io.measurements import read_power_spectra, write_measurement
from faintline.physics.cosmology import Cosmology
from faintline.records.power_spectra import joined
from faintline.spectra import Box, BoxEstimator, BoxField, Cells

STORED = Path(__file__).parents[1] / "stored" / "format1"
FAILED = "The splits' difference correlates with the galaxies (PTE 0.0001)."
CONFIG = """
[lines.CII]
relation = "delooze14"
log10_norm = "a"
[fields.map]
kind = "line_cube"
line = "CII"
z = 0.99
[likelihoods.pk]
kind = "power_3d"
data = "power_3d.csv"
rows = { multipole = 0 }
fields = ["map"]
[parameters]
a = { min = -2, max = 2 }
"""


@pytest.fixture(scope="module")
def survey():
    return Survey(sigma_z=0.002)


@pytest.fixture(scope="module")
def data(survey):
    return survey.estimator.spectra(survey.observe(0), SHELLS)


@pytest.fixture
def table(data, tmp_path):
    write_measurement(
        replace(data, notes=["Cleaned \N{MICRO SIGN}"], failed_checks=[FAILED]), tmp_path / "power_3d.csv", []
    )
    return tmp_path / "power_3d.csv"


def test_the_likelihood_applies_the_windows_and_the_fiducial(survey, data):
    own = data.of_fields(["map"])
    assert_allclose(survey.modelled(own), through_windows(own, survey.cone.power), 2e-3)  # the model's grids
    z, true, assumed = survey.cone.z, Cosmology(), Cosmology(h=0.72, Omega_c=0.2)
    across, along = (
        true.comoving_distance(z) / assumed.comoving_distance(z),
        assumed.hubble(z) / true.hubble(z),
    )
    stretched = through_windows(own, lambda pair, a, b: survey.cone.power(pair, a / across, b / along))
    assert_allclose(survey.modelled(replace(own, fiducial=assumed)), stretched / (along * across**2), 5e-3)


@pytest.mark.parametrize(("unit", "fwhm_pixels"), [("Jy/sr", 0.0), ("uK", 3.0)])
def test_a_model_is_averaged_over_the_box_s_redshifts(unit, fwhm_pixels):
    """Each channel has its own shot noise, which falls steeply from z = 5.2 to 7.3, and its own beam."""
    geometry = small_geometry((32, 32), (230, 305), 26, 20.0, fwhm_pixels)
    box, bins = Box.of(geometry, CII, periodic=True), Cells([0.5, 0.8, 1.4, 1.6], [0, 0.01])
    weights = np.linspace(0.5, 1, 26) * (np.arange(26) % 5 > 0)
    estimator = BoxEstimator({"map": BoxField(box, weights[:, None, None])}, [bins])
    noise = np.random.default_rng(0).normal(size=box.cube_shape)
    data = replace(estimator.spectra([estimator.transform("map", noise)], bins), unit=unit)
    sky = Sky(
        {"map": LineCube("CII", box.z)}, lines={"CII": LineModel("lagache18", log10_norm="a", widths=False)}
    )
    analysis = Analysis(sky, {"pk": Power3DLikelihood(data)}, {"a": Uniform(-1, 1)})

    nu = geometry.frequencies
    z, per_unit = CII / nu - 1, 1 if unit == "Jy/sr" else (32.548 / nu**2) ** 2
    seen = np.exp(-(np.outer(data.k_perp * box.scale, box.beam) ** 2)) * weights**2 / box.voxel_volume
    shot = sky.shot_power("CII", z, a=0) * per_unit
    found = analysis.components(a=0)["pk"]["shot noise"]
    assert_allclose(found, seen @ shot / seen.sum(axis=1), 0.02)  # the rule has three redshifts
    assert found.min() > 1.3 * np.interp(-box.z, -z, shot)  # so the middle alone would fail


def test_an_interloper_can_come_to_rest_in_the_band():
    """CO(2-1) is at z = 0 at 230.5 GHz. The first band has a slice at z = 0.002, and the second has none."""
    lines = {"CII": LineModel("delooze14"), "CO": LineModel("keating20", star_formation="fonseca17")}
    bins, powers = Cells([0.8, 1.6], [0, 0.01]), []
    for top in (235, 236):
        box = Box.of(small_geometry((16, 16), (top - 26, top), 13, 20.0, 0.0), CII, periodic=True)
        estimator = BoxEstimator({"map": BoxField(box)}, [bins])
        noise = np.random.default_rng(0).normal(size=box.cube_shape)
        data = estimator.spectra([estimator.transform("map", noise)], bins)
        sky = Sky({"map": LineCube("CII", box.z, interlopers=["CO"])}, lines=lines)
        powers.append(Analysis(sky, {"pk": Power3DLikelihood(data)}, {}).components()["pk"]["CO interloper"])
    assert_allclose(
        *powers, 0.2
    )  # the other slice moves by 7% in distance; the near one would add 1000 times


def test_a_fit_takes_the_galaxies_errors_in_redshift_from_the_file(survey, table):
    cross = replace(read_power_spectra(table), failed_checks=())
    cross = cross.select((cross.field1 != cross.field2) & (cross.multipole == 0))
    galaxies = Galaxies(RedshiftDistribution.tophat(0.8, 1.2), bias=1.5)
    sky = replace(survey.sky, fields=survey.sky.fields | {"galaxies": galaxies})
    likelihoods = {
        "recorded": Power3DLikelihood(cross),
        "stated": Power3DLikelihood(replace(cross, sigma_z=None), sigma_z={"galaxies": 0.002}),
        "exact": Power3DLikelihood(cross, sigma_z={"galaxies": 0.0}),
    }
    parameters = {"r": Uniform(0, 2), "share_CII_galaxies": 0}
    found = {
        name: Analysis(sky, {"pk": each}, parameters).predict(r=1)["pk"] for name, each in likelihoods.items()
    }
    assert_allclose(found["recorded"], found["stated"])
    assert found["recorded"][-1] < 0.95 * found["exact"][-1]


def test_files_hold_the_record_in_any_order_of_rows(data, table):
    lines = table.read_text(encoding="utf-8").splitlines()
    table.write_text(
        "\n".join([line for line in lines[: -data.value.size] if line[0] != "#"] + lines[:-9:-1])
    )
    read, kept = read_power_spectra(table), data.select(-1 - np.arange(8))
    assert (read.fiducial, read.notes, read.failed_checks) == (
        Cosmology(),
        ("Cleaned \N{MICRO SIGN}",),
        (FAILED,),
    )
    assert np.array_equal(read.value, kept.value) and np.array_equal(read.matrix, kept.matrix)
    assert_allclose(read.windows.sliced, kept.windows.sliced, 1e-6)  # they are stored in single precision


def test_a_copy_without_comments_still_needs_its_windows(data, table):
    """As pandas or a spreadsheet would save it: under another name, and to three digits."""
    rows = [line.split(",") for line in table.read_text(encoding="utf-8").splitlines() if line[0] != "#"]
    rounded = [[*row[:2], *(f"{float(cell):.3g}" for cell in row[2:-1]), row[-1]] for row in rows[1::2]]
    copy = table.with_name("cut.csv")
    copy.write_text("\n".join(map(",".join, [rows[0], *rounded])))
    assert np.array_equal(read_power_spectra(copy).matrix, data.matrix[::2, ::2])
    rounded[0][4] = "0.06"  # k_max
    copy.write_text("\n".join(map(",".join, [rows[0], *rounded])))
    with pytest.raises(InputError, match="must stay as they were measured"):
        read_power_spectra(copy)
    table.with_name("power_3d_windows.fits").unlink()
    with pytest.raises(InputError, match=r"put power_3d_windows\.fits beside them"):
        read_power_spectra(copy)


def test_a_table_is_refused_without_its_own_windows(data, table):
    windows = table.with_name("power_3d_windows.fits")
    with pytest.raises(InputError, match="measured in Jy/sr"):
        read_power_spectra(table, unit="uK")
    for other, cause in (
        (data.select([0, 1]), "no window for"),
        (replace(data, covariance=2 * data.matrix), "sigma"),
    ):
        write_measurement(other, table.with_name("other.csv"), [])
        shutil.copy(table.with_name("other_windows.fits"), windows)
        with pytest.raises(InputError, match=cause):
            read_power_spectra(table)
    fits.setval(windows, "FORMAT", value=2)
    with pytest.raises(InputError, match="upgrade"):
        read_power_spectra(table)
    windows.unlink()
    with pytest.raises(InputError, match="only through their windows"):
        read_power_spectra(table)


def test_what_the_windows_hold_cannot_be_given_again(survey, data):
    own = data.of_fields(["map"])
    for cube, cause in (
        (LineCube("CII", 0.99, beam_arcmin=1), "hold the beam"),
        (LineCube("CII", 1.1), "measured at"),
    ):
        with pytest.raises(InputError, match=cause):
            Analysis(
                replace(survey.sky, fields={"map": cube}),
                {"pk": Power3DLikelihood(own)},
                {"r": Uniform(0, 2)},
            )
    with pytest.raises(InputError, match="record the cosmology"):
        Power3DLikelihood(own, Cosmology(h=0.7))
    with pytest.raises(InputError, match="no h"):
        replace(own, h=0.7)


def test_boxes_are_joined_with_their_own_windows(survey, data):
    first, stored = data.of_fields(["map"]), read_power_spectra(STORED / "power_3d.csv")
    second = replace(stored, field1=["far"] * 3, field2=["far"] * 3)
    both = joined([first, second])
    power = lambda _, a, b: survey.cone.power(("map", "map"), a, b)  # noqa: E731
    assert_allclose(
        through_windows(both, power), [*through_windows(first, power), *through_windows(second, power)]
    )
    assert both.failed_checks == stored.failed_checks and both.synthetic and not both.matrix[0, -1]


def test_the_stored_sample_opens():
    stored = read_power_spectra(STORED / "power_3d.csv")
    assert (stored.fiducial, stored.failed_checks, stored.matrix.shape) == (Cosmology(), (FAILED,), (3, 3))
    assert_allclose(stored.windows.weight.sum(axis=(1, 2)), stored.multipole == 0, atol=1e-6)


def test_mocks_keep_the_windows_and_fits_say_a_failed_check(data, table, command):
    table.with_name("fit.toml").write_text(CONFIG)
    assert command("mock", "fit.toml", "--output", ".")[0] == 0
    with pytest.warns(ModelWarning, match="PTE 0.0001"):
        drawn = faintline.load("fit_mock.toml").likelihoods["pk"].data
    kept = data.select((data.multipole == 0) & (data.field2 == "map"))
    assert_allclose(drawn.windows.sliced, kept.windows.sliced, 1e-6)
    assert np.array_equal(drawn.matrix, kept.matrix)


@pytest.mark.slow
def test_a_run_reports_a_failed_check(table, command):
    table.with_name("fit.toml").write_text(CONFIG)
    status, printed, _ = command("run", "fit.toml", "--output", "fit")
    assert status == 0 and FAILED in " ".join(printed.split())
    assert FAILED in json.loads(Path("fit/summary.json").read_text(encoding="utf-8"))["warnings"]
