import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, edited_config
from getdist import loadMCSamples
from numpy.testing import assert_allclose

import faintline
from faintline.core.output import writing
from faintline.workflows.run import run

RUN = Path("chains/planck_boss")


def boss(*replacements):
    return edited_config("planck_boss", Path(), *replacements)


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("[!.]*")}


def heed_ctrl_c():
    """A shell starts a background job with SIGINT ignored, and children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished") / "planck_boss"
    run(CONFIGS / "planck_boss.toml", folder, plots=False)
    return folder


def test_the_headline_fit(command):
    status, output, _ = command("run", CONFIGS / "planck_sdss.toml")
    folder = Path("chains/planck_sdss")
    summary = summary_of(folder)
    assert (status, summary["converged"], summary["synthetic"], summary["dof"]) == (0, True, False, 55)
    assert summary["ess_min"] >= 10_000
    assert summary["chi2"] == pytest.approx(61.2, abs=1.5)
    assert summary["parameters"]["I_CII"]["best"] == pytest.approx(3.9e3, abs=50)
    assert "bI_CII" in output
    assert "PTE 0.26" in output
    assert "SYNTHETIC" not in output
    for figure in ("triangle", "traces", "fit_sdss"):
        assert (folder / f"{figure}.pdf").stat().st_size > 10_000


def test_getdist_the_summary_and_python_see_the_same_samples(finished):
    summary, analysis = summary_of(finished), faintline.load(finished / "resolved.toml")
    stored = loadMCSamples(str(finished / "chain"), no_cache=True, settings={"ignore_rows": 0.3})
    assert stored.norm == summary["sampler"]["steps"] * summary["sampler"]["walkers"]
    for name, entry in summary["parameters"].items():
        assert (stored.mean(name), stored.std(name)) == pytest.approx((entry["mean"], entry["sd"]))
    assert_allclose(analysis.sample().samples.samples, stored.samples, rtol=1e-10)


def test_the_second_column_holds_the_prior_and_chi2_does_not(command):
    config = boss(("b_qso = { min = 3.2, max = 3.8", "b_qso = { mean = 3.5, sigma = 0.1"))
    assert command("run", config, "--no-plots")[0] == 0
    table, analysis = np.loadtxt(RUN / "chain.txt")[::500], faintline.load(config)
    assert_allclose(table[:, 1], -analysis.log_prob(table[:, 2:8]), atol=1e-6)
    assert_allclose(table[:, -1], sum(analysis.chi2(table[:, 2:8]).values()), atol=1e-6)
    assert summary_of(RUN)["dof"] == 54 + 3 + 10 + 1 - 6


def test_synthetic_data_are_labelled_in_every_output(command, finished):
    shutil.copytree(finished, RUN)
    assert "SYNTHETIC" in command("run", boss(), "--no-plots")[1]
    assert summary_of(RUN)["synthetic"]
    for name in ("chain.txt", "chain.properties.ini", "resolved.toml"):
        assert "SYNTHETIC" in (RUN / name).read_text()


def test_a_posterior_at_a_bound_gives_a_limit_and_a_poor_fit_is_called_poor(command):
    far_too_bright = ("min = -10, max = 10, start = 2.2 }", "min = 12, max = 20 }\nshare_CII_qso = 0")
    _, output, _ = command("run", boss(far_too_bright), "--no-plots")
    summary = summary_of(RUN)
    limit = summary["parameters"]["A_CII"]["intervals"]["95"]
    chain = loadMCSamples(str(RUN.resolve() / "chain"), no_cache=True)
    assert limit["kind"] == "upper"
    assert np.average(chain["A_CII"] < limit["upper"], weights=chain.weights) == pytest.approx(
        0.95, abs=0.002
    )
    assert f"< {limit['upper']:.2f}" in output
    assert summary["poor_fit"]
    assert "The fit is poor" in output


def test_max_steps_is_a_total_and_a_short_run_is_kept_unconverged(command, finished):
    for steps in (60, 100):
        status, output, _ = command(
            "run", boss(("ess = 10000", f"ess = 10000\nmax_steps = {steps}")), "--no-plots"
        )
        summary = summary_of(RUN)
        assert (status, summary["converged"], summary["sampler"]["steps"]) == (3, False, steps)
        assert summary["sampler"]["steps_needed"] > steps
        assert "steps are needed" in output
    before = snapshot(RUN)
    assert "The run is complete" in command("run", "planck_boss.toml", "--no-plots")[2]
    assert snapshot(RUN) == before
    assert command("run", boss(), "--no-plots")[0] == 0
    assert (RUN / "chain.txt").read_bytes() == (finished / "chain.txt").read_bytes()


@pytest.mark.slow
def test_after_sigkill_and_ctrl_c_the_chain_is_the_uninterrupted_one(command):
    config = boss(("ess = 10000", "ess = 150000"))
    arguments = [sys.executable, "-m", "faintline", "run", config, "--no-plots"]
    for stop, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130), (signal.SIGINT, 130)):
        with subprocess.Popen(
            arguments, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
        ) as process:
            steps = (line for line in process.stderr if line.startswith("Step"))
            next(steps), next(steps)
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == status
    status, _, log = command("run", config, "--no-plots")
    assert (status, "Resuming from step 0" in log, "Resuming from step" in log) == (0, False, True)
    command("run", config, "--no-plots", "--output", "whole")
    assert (RUN / "chain.txt").read_bytes() == Path("whole/chain.txt").read_bytes()
    assert summary_of(RUN) == summary_of(Path("whole"))


def test_a_save_that_fails_halfway_leaves_the_last_checkpoint_whole(command, monkeypatch):
    command("run", boss(("ess = 10000", "ess = 10000\nmax_steps = 60")), "--no-plots")
    before = snapshot(RUN)

    def fill_the_disk(stream, **_):
        stream.write(b"PK half a file")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    status, _, log = command("run", boss(), "--no-plots")
    assert (status, snapshot(RUN)) == (2, before)
    assert "No space left" in log


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (("ess = 10000", "ess = 10000\nwalkers = 64"), "sampler.walkers was 128 and is now 64"),
        (("seed = 1", "seed = 2"), "sampler.seed was 1 and is now 2"),
        (("beta = 1.5", "beta = 1.6"), "parameters.beta was 1.5 and is now 1.6"),
        (("max = 60", "max = 50"), "parameters.T_d.max was 60 and is now 50"),
        (("z_sigma = 0.35", "z_sigma = 0.3"), "fields.qso.nz.nz has changed"),
        (None, "likelihoods.sfrd.data.value has changed"),
    ],
)
def test_a_changed_run_is_refused_by_name_and_nothing_is_touched(command, finished, change, named):
    shutil.copytree(finished, RUN)
    config, before = boss(*[change] * bool(change)), snapshot(RUN)
    if not change:
        table = Path("data/planck_boss_synthetic_sfrd.csv")
        table.write_text(table.read_text().replace("0.2,-1.", "0.2,-2."))
    status, _, log = command("run", config)
    assert (status, snapshot(RUN)) == (2, before)
    assert named in log


def test_force_starts_afresh_and_leaves_nothing_stale(command, finished):
    shutil.copytree(finished, RUN)
    for stale in ("triangle.png", "chain_1.txt"):
        (RUN / stale).write_text("old")
    assert command("run", boss(), "--seed", 7, "--no-plots", "--force")[0] == 0
    assert summary_of(RUN)["sampler"]["seed"] == faintline.load(RUN / "resolved.toml").sampler.seed == 7
    assert snapshot(RUN).keys() == snapshot(finished).keys()


@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_results_without_a_sound_checkpoint_are_not_overwritten(command, finished, damage):
    shutil.copytree(finished, RUN)
    checkpoint = RUN / "checkpoint.npz"
    checkpoint.unlink() if damage == "missing" else checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    before = snapshot(RUN)
    status, _, log = command("run", boss())
    assert (status, "--force" in log, snapshot(RUN)) == (2, True, before)


def test_going_on_with_a_run_spares_the_users_own_files(command, finished):
    shutil.copytree(finished, RUN)
    config, own = boss(("ess = 10000", "ess = 13000")), [RUN / "fit_for_the_paper.pdf", RUN / "chain_2.txt"]
    for path in own:
        path.write_text("mine")
    assert "chain_2.txt already exists" in command("run", config, "--no-plots")[2]
    own[1] = own[1].rename(RUN / "chain_2_backup.txt")
    assert command("run", config, "--no-plots")[0] == 0
    assert [path.read_text() for path in own] == ["mine", "mine"]


def test_a_folder_takes_one_writer(command):
    with writing(RUN, force=False):
        status, _, log = command("run", boss())
    assert (status, "another command is writing" in log) == (2, True)


def test_mock_data_are_fitted_back_to_their_truth(command):
    config = edited_config("planck_boss_template", Path())
    assert command("mock", config, "--at", "T_d=31", "--at", "A_CII=0.5", "--no-noise", "-o", "mock")[0] == 0
    assert command("run", "mock/planck_boss_template_mock.toml", "--no-plots", "-o", "fit")[0] == 0
    summary = summary_of(Path("fit"))
    assert summary["chi2"] < 1e-3
    for name, truth in {"T_d": 31, "A_CII": 0.5, "alpha_hi": -0.06}.items():
        entry = summary["parameters"][name]
        assert entry["best"] == pytest.approx(truth, abs=0.03 * entry["sd"])
    assert command("mock", config, "-o", "mock")[0] == 2


def test_a_mock_of_real_data_is_seeded_noisy_and_marked(command):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        command("mock", CONFIGS / "planck_sdss.toml", "--seed", seed, "-o", folder)
    a, b, c = (faintline.load(f"{folder}/planck_sdss_mock.toml") for folder in "abc")
    chi2 = [mock.chi2(mock.prior.start)["sdss"] for mock in (a, b, c)]
    assert chi2[0] == chi2[1] != chi2[2]
    assert chi2[0] == pytest.approx(64, abs=4 * np.sqrt(2 * 64))
    assert a.synthetic
    assert "SYNTHETIC" in Path("a/planck_sdss_mock_sdss.csv").read_text()


def test_init_lists_configs_and_keeps_an_edited_one(command):
    assert "planck_sdss" in command("init")[1]
    assert command("init", "planck_sdss")[0] == command("init", "planck_sdss")[0] == 0
    assert len(faintline.load("planck_sdss.toml").names) == 9
    Path("planck_sdss.toml").write_text("mine")
    assert command("init", "planck_sdss")[0] == 2
    assert Path("planck_sdss.toml").read_text() == "mine"
    assert "did you mean 'planck_sdss'" in command("init", "planck_sds")[2]


def test_help_imports_nothing_heavy():
    script = "import sys; from faintline.cli import app; "
    script += "app(['--help'], standalone_mode=False); print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "typer" in imported
    assert not {"numpy", "scipy", "matplotlib", "numba", "astropy", "camb"} & set(imported)


@pytest.mark.parametrize("name", ["run", "mock", "forecast", "sed"])
def test_a_disk_that_fills_under_force_leaves_the_earlier_results(name, command, monkeypatch):
    config = edited_config("planck_boss", Path(), ("ess = 10000", "ess = 500"))
    options = ["--output", "out", *["--no-plots"] * (name != "mock")]
    assert command(name, config, *options)[0] == 0

    def results():
        files = (path for path in Path("out").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if path.name != "checkpoint.new.npz"}

    def fill_up(descriptor):
        """The disk has room for one of the new files."""
        if any(".partial" in path.parts for path in Path("out").rglob("[!.]*.*")):
            raise OSError(28, "No space left on device")

    before = results()
    monkeypatch.setattr("os.fsync", fill_up)
    config.write_text(
        config.read_text().replace("beta = 1.5", "beta = 1.6").replace("bias = 2.1", "bias = 2.2")
    )
    status, _, message = command(name, config, *options, "--force")
    assert (status, "No space left" in message, results()) == (2, True, before)


@pytest.mark.slow
def test_a_checkpoint_that_is_read_during_a_run_is_always_whole(command):
    config = boss(("ess = 10000", "ess = 200000"))
    arguments = [sys.executable, "-m", "faintline", "run", config, "--no-plots"]
    seen = set()
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if (RUN / "checkpoint.npz").exists():
                with np.load(RUN / "checkpoint.npz") as checkpoint:
                    assert len(checkpoint["positions"]) * checkpoint["thin"] == checkpoint["steps"]
                    seen.add(int(checkpoint["steps"]))
            time.sleep(0.01)
    assert (process.returncode, len(seen) > 1) == (0, True)
