"""The memory that a job may use."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from faintline.core.errors import InputError


def available_memory() -> float:
    """The bytes that this machine has, or its container's limit if that is less."""
    limits = [np.inf]
    with suppress(AttributeError, ValueError):  # Windows has no sysconf
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(needed: float, job: str, remedy: str, limit: float | None = None) -> None:
    """Refuse a job that needs more bytes than `limit`, or than there are."""
    if needed > (limit := available_memory() if limit is None else limit):
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"but the limit is {limit / 1e9:,.1f} GB; {remedy}"
        )
