import errno
import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import faintline
from faintline.calibration.fields import draw_sky
from faintline.calibration.runner import affordable_workers, read_field
from faintline.calibration.saved_fields import as_begun, fields_folder, identity_of
from faintline.config.calibration import CalibrationConfig
from faintline.config.schema import read_config
from faintline.io.catalogues import write_catalogue
from faintline.io.cube_writer import write_cube
from faintline.io.priors import read_prior
from faintline.io.sacc import read_sacc
from faintline.likelihoods import MaskedLineLikelihood
from faintline.workflows.calibrate import calibrate

SPECTRA = "k_edges = [0.25, 0.5, 0.8, 1.1]\ncross_GHz = [[300, 257]]"
TINY = f"""fields = 21
[cosmology]
m_nu = 0.0
[field]
size_deg = 0.11
[instrument]
band_GHz = [254, 306]
noise_Jy_sr = 1000
[sky]
z_range = [0, 6]
clustering.enabled = false
masses.log10_M_min = 8
[draws]
co.log10_norm = {{ mean = 0.54, sigma = 0.15 }}
[cleaning]
lam = 1000
[spectra]
channels_GHz = [300, 290]
{SPECTRA}
[validation]
fields = 2
"""
MEASURE = f"""[cube]
data = "cube.fits"
channels_GHz = [300, 290]
[cleaning]
lam = 1000
[mask]
catalogue = "galaxies.fits"
radius_sigma = 3
[spectra]
{SPECTRA}
[transfer]
injections = 0
"""
CALIBRATE = ["-m", "faintline", "calibrate", "tiny.toml", "--no-plots", "-o", "other"]


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    """A finished calibration, with its config beside it."""
    folder = tmp_path_factory.mktemp("calibration")
    (folder / "tiny.toml").write_text(TINY)
    calibrate(folder / "tiny.toml", folder / "tiny", workers=1, plots=False)
    return folder / "tiny"


@pytest.fixture
def here(command, serial):
    Path("tiny.toml").write_text(TINY)
    shutil.copytree(serial, "chains/tiny")
    return Path("chains/tiny")


@pytest.fixture
def observed(here):
    """The calibration's mock field, as a cube and a catalogue."""
    plan = read_config(Path("tiny.toml"), CalibrationConfig).plan(Path())
    record = read_field(here / "fields/mock_0001.npz")
    sky = replace(draw_sky(plan, (1, 0, 4))[0], noise_Jy_sr=1000)
    write_cube(Path("cube.fits"), sky.cube("total"))
    write_catalogue(Path("galaxies.fits"), sky.catalogue)
    likelihood = (
        'kind = "masked_cii"\ndata = "chains/measure/bandpowers.fits"\nprior = "chains/tiny/prior.toml"'
    )
    Path("fit.toml").write_text(f"[cosmology]\nm_nu = 0.0\n[likelihoods.mine]\n{likelihood}")
    return record


def assert_same_results(one, other):
    for name in ("prior.toml", "summary.json"):
        assert (one / name).read_bytes() == (other / name).read_bytes()
    for path in (one / "fields").glob("*.npz"):
        ours, theirs = read_field(path), read_field(other / "fields" / path.name)
        assert all(np.array_equal(ours[key], theirs[key]) for key in ours)


@pytest.mark.slow
def test_a_killed_run_on_two_workers_resumes_to_the_serial_result(here):
    with subprocess.Popen(
        [sys.executable, *CALIBRATE, "--workers", "2"], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "4 of 21" in line)
        process.send_signal(signal.SIGKILL)
        process.stderr.read()  # which ends only when the workers have gone too
    kept = {path: path.stat().st_mtime_ns for path in Path("other/fields").glob("*.npz")}
    assert 4 <= len(kept) < 21
    subprocess.run([sys.executable, *CALIBRATE, "--workers", "2"], check=True, capture_output=True)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    assert_same_results(here, Path("other"))


@pytest.mark.slow
def test_mpi_gives_the_serial_result(here):
    pytest.importorskip("mpi4py")
    if not (
        mpiexec := shutil.which("mpiexec", path=str(Path(sys.executable).parent)) or shutil.which("mpiexec")
    ):
        pytest.skip("needs mpiexec")
    arguments = [mpiexec, "-n", "3", sys.executable, "-m", "mpi4py.futures", *CALIBRATE]
    assert b"under MPI" in subprocess.run(arguments, check=True, capture_output=True, timeout=600).stderr
    assert_same_results(here, Path("other"))


def test_fields_can_be_added_and_validated_but_not_mixed_with_other_settings(command, here):
    before = (here / "fields/calibration_0001.npz").stat().st_mtime_ns
    status, output, _ = command("calibrate", "tiny.toml", "--fields", 22, "--validate", "--workers", 1)
    assert (status, read_prior(here / "prior.toml").n_fields) == (0, 22)
    assert "SYNTHETIC" in output
    assert "ignoring residuals" in output
    assert all((here / f"{name}.png").exists() for name in ("prior", "scatter", "mask_bias", "validation"))
    extended = contents(here)
    assert (command("calibrate", "tiny.toml", "--no-plots")[0], contents(here)) == (0, extended)
    assert "would shrink" in command("calibrate", "tiny.toml", "--fields", 21)[2]
    Path("tiny.toml").write_text(TINY.replace("lam = 1000", "lam = 10"))
    status, _, log = command("calibrate", "tiny.toml")
    assert (status, "cleaning.lam was 1000 and is now 10" in log) == (2, True)
    assert (here / "fields/calibration_0001.npz").stat().st_mtime_ns == before


@pytest.mark.parametrize("version", [1, 2])
def test_stored_fields_are_resumed_from(command, here, version):
    stored = Path(__file__).parents[1] / "stored" / f"format{version}" / "calibration"
    shutil.copytree(stored / "fields", here / "fields", dirs_exist_ok=True)
    assert command("calibrate", stored / "tiny.toml", "--no-plots")[0] == 0
    first = "fields/calibration_0001.npz"
    assert (here / first).read_bytes() == (stored / first).read_bytes()
    prior = read_prior(here / "prior.toml")
    assert (prior.n_fields, prior.stacks is None, prior.recipe.source_mJy == 0) == (
        21,
        version == 1,
        version == 1,
    )
    assert MaskedLineLikelihood(read_sacc(here / "mock.fits"), prior).own_priors()


def test_fields_from_before_velocities_go_on_without_them(tmp_path):
    (path := tmp_path / "tiny.toml").write_text(TINY.replace("clustering.enabled = false", ""))
    plan = read_config(path, CalibrationConfig).plan(tmp_path, lambda *_: None)
    still = replace(plan, model=plan.model.changed({"clustering.velocities": False}))
    folder = fields_folder(tmp_path, identity_of(plan), {})
    assert as_begun(plan, folder) is plan
    with pytest.raises(faintline.InputError, match="velocities was True and is now False"):
        fields_folder(tmp_path, identity_of(still), {})
    manifest = json.loads((folder / "settings.json").read_text())
    del manifest["settings"]["model.clustering.velocities"]
    (folder / "settings.json").write_text(json.dumps(manifest))
    assert [fields_folder(tmp_path, identity_of(each), {}) for each in (plan, still)] == [folder, folder]
    with pytest.warns(UserWarning, match="have no peculiar velocities"):
        assert as_begun(plan, folder).model == still.model


def test_a_full_disk_leaves_the_earlier_prior(command, here, serial, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert command("calibrate", "tiny.toml", "--no-plots")[0] == 2
    assert_same_results(serial, here)


def test_the_parts_of_a_field_add_up_to_what_is_recovered(serial):
    record = read_field(serial / "fields/mock_0001.npz")
    total, without, signal = (record[f"main.{name}"][:2] for name in ("recovered", "without", "signal"))
    errors = np.sqrt(np.diagonal(record["main.covariance"][:2], axis1=1, axis2=2))
    # What is left is the chance correlation of the line with the rest, which the errors hold.
    assert np.abs((without + signal - total) / errors).max() < 3
    assert np.ptp([read_field(path)["draws"] for path in (serial / "fields").glob("calibration_*.npz")]) > 0.3


def test_measure_gives_what_the_calibration_recovered_and_can_be_fitted(command, observed):
    Path("measure.toml").write_text(MEASURE)
    assert command("measure", "measure.toml", "--no-plots")[0] == 0
    data = read_sacc("chains/measure/bandpowers.fits").select([3, 4, 5, 0, 1, 2, 6, 7, 8])
    # The two cubes differ in their single-precision rounding, which arPLS amplifies a little.
    errors = np.sqrt(np.diagonal(observed["main.covariance"], axis1=1, axis2=2)).ravel()
    assert np.abs((data.value - observed["main.recovered"].ravel()) / errors).max() < 0.02
    assert_allclose(np.sqrt(data.variance), errors, rtol=0.01)
    assert command("run", "fit.toml", "--no-plots")[0] == 0
    interval = json.loads(Path("chains/fit/summary.json").read_text())["parameters"]["P_CII_seen_300"][
        "intervals"
    ]["95"]
    assert interval["lower"] < observed["main.masked"][0].mean() < interval["upper"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("radius_sigma = 3", "radius_sigma = 2", "radius_sigma = 3.0, but the data were measured with 2.0"),
        ("0.5, 0.8", "0.5, 0.7", "k_edges = "),
        ("lam = 1000", "lam = 100", "cleaning = 'arPLS, lam = 1000'"),
        (
            "cross_GHz = [[300, 257]]\n[transfer]\ninjections = 0",
            "[transfer]\ninjections = 2",
            "injections = 0",
        ),
        ("[300, 290]", "[300, 280]", "the prior has no spectrum 280GHz x 280GHz"),
    ],
)
def test_a_measurement_with_other_settings_is_refused(command, observed, old, new, cause):
    Path("measure.toml").write_text(MEASURE.replace(old, new))
    assert command("measure", "measure.toml", "--no-plots")[0] == 0
    with pytest.raises(faintline.InputError, match=cause):
        faintline.load("fit.toml")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fields = 21", "fields = 10", "fields = 10 is too few"),
        ("[300, 257]", "[300, 280]", "no galaxy has one CO line at 300 GHz and another at 280"),
        ("co.log10_norm", "co.log10_nrm", "did you mean 'log10_norm'"),
        ("co.log10_norm", "co.diffuse_ladder", "only a parameter that is one number"),
        ("[300, 290]", "[400]", "400"),
        ("fields = 21", "fields = 21\nmax_memory_GB = 0.1", "GB of memory"),
    ],
)
def test_bad_configs_are_refused_before_any_field_is_made(command, old, new, cause):
    Path("tiny.toml").write_text(TINY.replace(old, new))
    status, _, log = command("calibrate", "tiny.toml")
    assert (status, cause in log, Path("chains").exists()) == (2, True, False)


def test_workers_are_limited_by_memory(serial, monkeypatch, tmp_path):
    monkeypatch.setattr("faintline.core.cgroups.MOUNT", tmp_path)
    plan = read_config(serial.with_suffix(".toml"), CalibrationConfig).plan(Path())
    assert [affordable_workers(plan, 8, limit) for limit in (1, 2, 100)] == [1, 2, 8]
    (tmp_path / "memory.max").write_text("2000000000\n")
    assert affordable_workers(plan, 8, None) == affordable_workers(plan, 8, 100) == 2


def test_fields_are_not_reused_once_a_table_has_changed(command, monkeypatch):
    def stop(*_):
        raise faintline.InputError("the fields would be made now")

    monkeypatch.setattr("faintline.workflows.calibrate.run_calibration", stop)
    Path("tiny.toml").write_text(TINY.replace("[sky]\n", '[sky]\nlensing.table = "mu.txt"\n'))
    Path("mu.txt").write_text("0 1 3\n0.9 1 1\n1.1 0.2 0.3\n2 0 0\n")
    for _ in range(2):
        assert "would be made now" in command("calibrate", "tiny.toml")[2]
    Path("mu.txt").write_text("0 1 3\n0.9 1 1\n1.1 0.2 0.4\n2 0 0\n")
    assert "sky.lensing.table.exceedance has changed" in command("calibrate", "tiny.toml")[2]


def contents(folder):
    """SACC names a window by its address in memory, so only the size of such a file repeats."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path: path.stat().st_size if path.suffix == ".fits" else path.read_bytes() for path in files}


def test_a_forced_calibration_that_is_stopped_keeps_the_old_fields_and_its_own(command, here):
    def ctrl_c(message, _):
        if "2 of 21" in message:
            raise KeyboardInterrupt

    Path("other.toml").write_text(TINY.replace("lam = 1000", "lam = 10"))
    before = contents(here)
    with pytest.raises(KeyboardInterrupt):
        calibrate(Path("other.toml"), here, workers=1, force=True, report=ctrl_c)
    assert contents(here).items() > before.items()
    made = (here / "fields.new/calibration_0002.npz").read_bytes()
    for path in sorted((here / "fields").glob("*.npz"))[2:]:  # these stand in for the rest, to save time
        shutil.copy(path, here / "fields.new")
    assert command("calibrate", "other.toml", "-o", here, "--no-plots")[0] == 0
    assert contents(here).keys() == before.keys()
    assert not (here / "fields.new").exists()
    assert (here / "fields/calibration_0002.npz").read_bytes() == made
    assert read_prior(here / "prior.toml").recipe.cleaning == "arPLS, lam = 10"


def test_a_prior_says_which_release_made_it(here):
    assert read_prior(here / "prior.toml").release == faintline.__version__
    with pytest.warns(faintline.ModelWarning, match="does not say which release"):
        assert read_prior(Path(__file__).parents[1] / "stored/format1/prior.toml").release is None
