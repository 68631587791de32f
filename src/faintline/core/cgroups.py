"""Linux's control groups, through which SLURM and containers limit a job."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def settings(controller: str, *names: str) -> list[list[str]]:
    """The words in the files `names`, for each group that has them all: this process's and all above it."""
    found = []
    for folder in _folders(controller):
        with suppress(OSError):  # the group sets no such limit
            found.append([word for name in names for word in (folder / name).read_text().split()])
    return found


def _folders(controller: str) -> list[Path]:
    # A container sees its own group at the top, whatever name the host gives it.
    folders = [MOUNT, MOUNT / controller]
    with suppress(OSError):  # not Linux
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # Version 2 has one tree, and version 1 a tree for each controller.
                tree, group = MOUNT / controller if controllers else MOUNT, PurePosixPath(name.lstrip("/"))
                folders += [tree / part for part in (group, *group.parents)]
    return folders
