"""One writer at a time, on file systems with locks and without."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from faintline.core.errors import InputError

_ENOTSUPP = 524  # the kernel's own code, which Cray's DVS lets through
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP, _ENOTSUPP}
LEASE_SECONDS = 6.0


@contextmanager
def exclusive(lock: Path) -> Iterator[None]:
    """Keep other commands from the work that the file `lock` stands for. A killed holder frees it."""
    with ExitStack() as held:
        try:
            _acquire(lock, held)
        except Timeout:
            raise InputError(
                f"{lock.parent}: another command is writing here; wait, or choose another --output"
            ) from None
        yield


def _acquire(lock: Path, held: ExitStack) -> None:
    try:
        held.enter_context(FileLock(lock, blocking=False, fallback_to_soft=False))
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        # The holder renews a lease as it works, so one that was killed, on any node, is soon outwaited.
        lease = lock.with_name(f"{lock.name}.lease")
        held.enter_context(SoftFileLease(lease, lease_duration=LEASE_SECONDS, timeout=1.5 * LEASE_SECONDS))
