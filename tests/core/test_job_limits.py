import os
import subprocess
import sys

import pytest

from faintline import InputError
from faintline.core import cgroups
from faintline.core.cores import usable_cores
from faintline.core.memory import require_memory, shared_memory
from faintline.core.work import thread_count


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Put this process in made-up control groups, on a machine of 64 cores."""
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("SLURM_CPUS_ON_NODE", "SLURM_CPUS_PER_TASK", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)

    def make(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return make


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7/step_0/memory.max": "max", "slurm/job_7/memory.max": 10**8}),
        ("0::/a/b", {"a/b/memory.max": 10**8, "a/memory.max": 10**9, "other/memory.max": 1}),
        (
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job_7/memory.limit_in_bytes": 10**8,
                "memory/other/memory.limit_in_bytes": 1,
            },
        ),
        ("4:memory:/docker/only_the_host_sees_this", {"memory/memory.limit_in_bytes": 10**8}),
    ],
)
def test_the_limit_is_the_least_of_the_jobs_groups(job, membership, files):
    job(membership, files)
    assert shared_memory() == shared_memory(1e12) == 1e8
    with pytest.raises(InputError, match=r"the limit is 0\.1 GB \(this job's"):
        require_memory(2e8, "this", "ask for more", limit=1e12)


@pytest.mark.parametrize(
    ("membership", "files", "slurm", "cores"),
    [
        ("0::/a", {"a/cpu.max": "max 100000"}, "", 64),
        ("0::/a/b", {"a/cpu.max": "250000 100000"}, "", 3),
        ("2:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": 200000, "cpu/a/cpu.cfs_period_us": 100000}, "", 2),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, "4", 4),
    ],
)
def test_threads_follow_the_jobs_cores(job, monkeypatch, membership, files, slurm, cores):
    job(membership, files)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", slurm)
    assert (usable_cores(), thread_count(None)) == (cores, min(cores, 8))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize("option", ["-v", "-d"])
def test_what_ulimit_leaves_can_be_allocated(option):
    program = (
        "import mmap; from faintline.core.memory import _process_limits as limits, shared_memory; "
        "reserved = mmap.mmap(-1, 300_000_000, mmap.MAP_PRIVATE); left = int(min(limits().values())); "
        "mmap.mmap(-1, left, mmap.MAP_PRIVATE); print(left, shared_memory())"
    )
    command = ["sh", "-c", f'ulimit {option} 1000000; exec "$0" -c "$1"', sys.executable, program]
    left, shared = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert 0.4e9 < left < 0.7e9
    assert shared == shared_memory()
