"""The cores that a job may use."""

import math
import os

from faintline.core import cgroups


def usable_cores() -> int:
    """The least of the cores that this process may run on, its quota of them, and what SLURM gave it."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quotas = cgroups.settings("cpu", "cpu.max")
    quotas += cgroups.settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    counts += [math.ceil(int(time) / int(period)) for time, period in quotas if time.isdigit()]
    # Not every cluster binds a job to its cores.
    given = os.environ.get("SLURM_CPUS_ON_NODE") or os.environ.get("SLURM_CPUS_PER_TASK", "")
    if given.isdigit():
        counts.append(int(given))
    return max(1, min(counts))


def default_threads() -> int:
    """`NUMBA_NUM_THREADS` if it is set, or else one for each usable core."""
    stated = os.environ.get("NUMBA_NUM_THREADS", "")
    return int(stated) if stated.isdigit() and int(stated) else usable_cores()
