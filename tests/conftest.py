import os
from pathlib import Path

import pytest
from hypothesis import settings

from faintline.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_xdist_setupnodes():
    """Workers share the cores, and idle BLAS and OpenMP threads would spin on each other's."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def public_data():
    """The folder of outside data sets, which the repository does not hold."""
    if not (folder := os.environ.get("FAINTLINE_DATA")):
        pytest.skip("needs the public data sets: set FAINTLINE_DATA")
    return Path(folder)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder. Returns its exit status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run
