import errno
import itertools
import os
import subprocess
import sys

import pytest

from faintline import InputError
from faintline.core.output import settle, writing

OLD = {"summary.json": "old", "chain.txt": "old", "figure.png": "old", "draws/a.txt": "old", "notes": "mine"}
NEW = {"summary.json": "new", "chain.txt": "new", "fields/1.npz": "new", "notes": "mine"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def visible(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return {name: (folder / name).read_text() for name in names if not name.startswith(".")}


def replace_results(folder):
    with writing(folder, force=True) as output:
        output.claim(["figure.png", "draws/a.txt"])
        fill(output.stage, {name: text for name, text in NEW.items() if text == "new"})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a forked process")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_kill_at_every_step_leaves_the_old_results_or_the_new(tmp_path):
    def die_at(step):
        count = itertools.count()
        changes = ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir")
        sys.addaudithook(lambda event, _: event in changes and next(count) == step and os._exit(9))

    outcomes = []
    for step in itertools.count():
        fill(folder := tmp_path / str(step), OLD)
        if not (child := os.fork()):
            try:
                die_at(step)
                replace_results(folder)
            finally:
                os._exit(0)
        finished = os.waitpid(child, 0)[1] == 0
        assert visible(folder) in (OLD, NEW) or "summary.json" not in visible(folder)
        settle(folder)
        outcomes.append([OLD, NEW].index(visible(folder)))
        if finished:
            break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(0), outcomes.count(1)) > 10


@pytest.mark.parametrize("claimed", [True, False])
def test_an_input_is_never_replaced_under_any_name(tmp_path, claimed):
    fill(tmp_path / "out", OLD)
    (tmp_path / "data.txt").symlink_to(tmp_path / "out/chain.txt")
    with (
        pytest.raises(InputError, match=r"chain\.txt is an input"),
        writing(tmp_path / "out", [tmp_path / "data.txt"], force=True) as output,
    ):
        output.claim(["chain.txt"]) if claimed else fill(output.stage, {"chain.txt": "new"})
    assert visible(tmp_path / "out") == OLD


def test_a_failure_leaves_no_folder_behind(tmp_path):
    with pytest.raises(ZeroDivisionError), writing(tmp_path / "chains/fit", force=False):
        1 / 0  # noqa: B018
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", ["fields", ".complete", ".lock", ".partial"])
def test_links_in_a_colleagues_folder_lead_no_write_outside(tmp_path, link):
    fill(outside := tmp_path / "outside", kept := {"1.npz": "kept", "new/thesis.tex": "kept"})
    fill(tmp_path / "run", OLD)
    (tmp_path / "run" / link).symlink_to(outside / "1.npz" if link == ".lock" else outside)
    with pytest.raises(InputError, match=r"is a link|lies outside"):
        replace_results(tmp_path / "run")
    assert visible(outside) == kept


def test_a_link_in_place_of_a_result_is_replaced_not_followed(tmp_path):
    fill(tmp_path, {"thesis.tex": "kept", "run/notes": "mine"})
    (tmp_path / "run/chain.txt").symlink_to(tmp_path / "thesis.tex")
    replace_results(tmp_path / "run")
    assert (visible(tmp_path / "run"), (tmp_path / "thesis.tex").read_text()) == (NEW, "kept")


@pytest.fixture(params=[524, errno.ENOLCK, errno.EOPNOTSUPP])
def no_locks(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, "no locks here")

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr("faintline.core.locks.LEASE_SECONDS", 0.4)


def test_a_file_system_without_locks_still_takes_one_writer(tmp_path, no_locks):
    fill(tmp_path, OLD)
    with writing(tmp_path, force=True), pytest.raises(InputError, match="another command is writing"):
        replace_results(tmp_path)
    replace_results(tmp_path)
    assert visible(tmp_path) == NEW


def test_without_locks_a_job_killed_on_another_node_frees_its_folder(tmp_path, no_locks):
    fill(tmp_path, OLD)
    holder = "import filelock, os, socket, sys; socket.gethostname = lambda: 'node17'; "
    holder += "(lease := filelock.SoftFileLease(sys.argv[1], lease_duration=0.4)).acquire(); os._exit(9)"
    subprocess.run([sys.executable, "-c", holder, tmp_path / ".lock.lease"], check=False)
    assert (tmp_path / ".lock.lease").exists()
    replace_results(tmp_path)
    assert visible(tmp_path) == NEW
