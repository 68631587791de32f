"""The memory that a job may use."""

import math
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from faintline.core import cgroups
from faintline.core.errors import InputError

# Address space that a job reserves later and hardly fills: libraries, and its threads' stacks and heaps.
_RESERVED_LATER = 200e6


def shared_memory(stated: float | None = None) -> float:
    """The bytes that all the job's processes can fill together. `ulimit` binds each of them separately.

    A `stated` limit stands for the machine's, but lifts no other.
    """
    return min(_shared_limits(stated).values())


def require_memory(needed: float, job: str, remedy: str, limit: float | None = None) -> None:
    """Refuse a job that needs more bytes than `limit`, or than there are."""
    limits = _shared_limits(limit) | _process_limits()
    source = min(limits, key=limits.__getitem__)
    if needed > limits[source]:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"but the limit is {limits[source] / 1e9:,.1f} GB ({source}); {remedy}"
        )


def _shared_limits(stated: float | None) -> dict[str, float]:
    limits = {"this machine's": _physical_memory()} if stated is None else {"as stated": stated}
    sizes = [
        int(words[0])
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes")
        for words in cgroups.settings("memory", name)
        if words and words[0].isdigit()
    ]
    return limits | {"this job's or container's": min(sizes, default=math.inf)}


def _physical_memory() -> float:
    with suppress(AttributeError, ValueError):  # Windows has no sysconf
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return math.inf


def _process_limits() -> dict[str, float]:
    """`ulimit` counts what is reserved as well as what is filled, so the difference is taken off."""
    if sys.platform == "win32":
        return {}
    import resource

    limits = {}
    for option, kind, counted in (
        ("-v", resource.RLIMIT_AS, "VmSize"),
        ("-d", resource.RLIMIT_DATA, "VmData"),
    ):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            unfilled = max(0, _status(counted) - _status("VmRSS")) + _RESERVED_LATER
            limits[f"what `ulimit {option}` of {limit / 1e9:,.1f} GB leaves"] = max(0, limit - unfilled)
    return limits


def _status(name: str) -> int:
    """One of Linux's counts of this process's memory, in bytes; elsewhere 0."""
    with suppress(OSError):
        if found := re.search(rf"^{name}:\s*(\d+) kB".encode(), Path("/proc/self/status").read_bytes(), re.M):
            return 1024 * int(found[1])
    return 0
