"""Runs under --force, Ctrl-C and damage, and runs that earlier releases stored."""

import json
import shutil
from pathlib import Path

import pytest
from fitting import ROOT

import faintline
from faintline.workflows.run import run

RUN = Path("old/run")


@pytest.fixture
def old(command):
    shutil.copytree(ROOT / "tests" / "stored" / "format1", "old")


def contents(folder=RUN):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def ctrl_c_at(beginning):
    def report(message, _):
        if message.startswith(beginning):
            raise KeyboardInterrupt

    return report


def test_a_runs_own_config_can_be_edited_and_run_and_is_not_rewritten(command, old):
    edit(RUN / "resolved.toml", "max_steps = 64", "max_steps = 80  # a little longer")
    mine = (RUN / "resolved.toml").read_bytes()
    assert command("run", RUN / "resolved.toml", "-o", RUN, "--no-plots")[0] == 3
    assert faintline.load_run(RUN).summary["sampler"]["steps"] == 80
    status, _, log = command("run", RUN / "resolved.toml", "-o", RUN, "--seed", 3, "--force")
    assert (status, "is an input" in log, (RUN / "resolved.toml").read_bytes()) == (2, True, mine)


@pytest.mark.parametrize("name", ["chain_1.txt", "chain.txt", "fit.json"])
def test_force_spares_the_configs_data(command, old, name):
    data = Path("old/tiny_mock_slices.csv").replace(RUN / name)
    edit("old/tiny_mock.toml", "tiny_mock_slices.csv", f"run/{name}")
    before = contents()
    status, _, log = command("run", "old/tiny_mock.toml", "-o", RUN, "--force")
    assert (status, f"{data} is an input" in log, contents()) == (2, True, before)


@pytest.mark.parametrize("moment", ["Step", "Writing"])
def test_a_forced_run_that_is_stopped_leaves_the_old_one_and_can_be_resumed(command, old, moment):
    before, best = contents(), faintline.load_run(RUN).best
    with pytest.raises(KeyboardInterrupt):
        run(Path("old/tiny_mock.toml"), RUN, seed=5, plots=False, force=True, report=ctrl_c_at(moment))
    assert contents().items() > before.items()
    assert faintline.load_run(RUN).best == best
    assert command("run", "old/tiny_mock.toml", "-o", RUN, "--seed", 6)[0] == 2
    for folder in (RUN, Path("old/whole")):
        assert command("run", "old/tiny_mock.toml", "-o", folder, "--seed", 5, "--no-plots")[0] == 3
    assert contents().keys() == {*before, "summary.tex"}
    assert contents()["chain.txt"] == contents(Path("old/whole"))["chain.txt"]


def test_a_forced_checkpoint_in_python_stays_until_the_new_chain_has_finished(old):
    analysis, path = faintline.load(RUN / "resolved.toml"), RUN / "checkpoint.npz"
    before = contents()
    with pytest.raises(KeyboardInterrupt):
        analysis.sample(path, force=True, seed=5, report=ctrl_c_at("Step"))
    assert contents().items() > before.items()
    analysis.sample(path, seed=5)
    assert contents().keys() == before.keys()
    assert contents()["checkpoint.npz"] != before["checkpoint.npz"]


@pytest.mark.parametrize(
    "name", ["chain.txt", "chain.paramnames", "fit.json", "summary.json", "resolved.toml"]
)
def test_a_result_that_was_cut_or_deleted_is_written_again(command, old, name):
    arguments = "run", "old/tiny_mock.toml", "-o", RUN, "--no-plots"
    command(*arguments, "--force")
    (RUN / "triangle.png").write_text("drawn earlier")
    before = contents()
    (RUN / name).unlink()
    command(*arguments)
    assert contents()[name] == before[name]
    if name.startswith(("chain", "fit")):
        (RUN / name).write_bytes(before[name][:-9])
        command(*arguments)
        assert contents() == before


def test_another_commands_results_are_not_taken_for_the_runs(command, old):
    (RUN / "summary.json").write_text('{"format": 1, "kind": "cube"}')
    status, _, log = command("run", "old/tiny_mock.toml", "-o", RUN)
    assert (status, "summary.json already exists" in log) == (2, True)


def test_a_released_run_is_complete_and_untouched(command, old):
    before = contents()
    assert "The run is complete" in command("run", RUN / "resolved.toml", "-o", RUN, "--no-plots")[2]
    assert contents() == before


def test_a_run_whose_model_has_since_been_mended_opens_and_compares_and_says_so(command, old):
    stored = json.loads((RUN / "summary.json").read_text())
    command("run", "old/tiny_mock.toml", "-o", "old/today", "--no-plots")
    shutil.copytree(RUN, "old/wrong")
    edit("old/wrong/resolved.toml", 'bandpass = "planck"', "bandpass = { width_GHz = 150.0 }")
    with pytest.warns(faintline.ModelWarning, match="now known to be wrong"):
        result = faintline.load_run("old/wrong")
    assert result.samples.mean("I_CII") == pytest.approx(stored["parameters"]["I_CII"]["mean"])
    assert result.best["r_CII"] == stored["parameters"]["r_CII"]["best"]
    status, output, _ = command("compare", "old/wrong", "old/today", "-o", "both")
    runs = json.loads(Path("both/comparison.json").read_text())["runs"]
    assert (status, runs["wrong"]["ln_z"], runs["wrong"]["chi2"]) == (3, None, stored["chi2"])
    assert runs["today"]["null"]
    assert "wrong: faintline 0." in output
    status, _, log = command("plot", "old/wrong")
    assert (status, "now known to be wrong" in log) == (0, True)
