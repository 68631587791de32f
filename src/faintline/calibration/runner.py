"""Running fields through an executor. Each is saved as it finishes, so a stopped run loses little."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from faintline.calibration.fields import Plan
from faintline.core.errors import InputError
from faintline.core.memory import available_memory
from faintline.core.progress import Report
from faintline.io.stored import read_arrays, write_arrays
from faintline.simulation.memory import memory_needed, refuse_large_field

FIELD_FORMAT = 1
_CLEANING_BYTES = 500e6  # slabs of the cube, and the estimators' tables


def affordable_workers(plan: Plan, asked: int | None, memory_limit: float | None) -> int:
    """`asked`, or one for each core, but never more than the memory holds."""
    extra = 4.0 * np.prod(plan.geometry.cube_shape, dtype=float) + _CLEANING_BYTES
    refuse_large_field(plan.geometry, plan.model, threads=1, extra=extra, limit=memory_limit)
    each = memory_needed(plan.geometry, plan.model, threads=1) + extra
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(asked or cores, int((memory_limit or available_memory()) // each)))


def run_missing(
    jobs: Mapping[Path, Callable[[], Mapping[str, Any]]], workers: int, report: Report, task: str
) -> None:
    """Run each job whose file is not there yet, and save its arrays in it."""
    missing = {path: job for path, job in jobs.items() if not path.exists()}

    def tell(done: int) -> None:
        report(f"{task}{' under MPI' * _under_mpi()}: {done} of {len(jobs)}", done / len(jobs))

    tell(already := len(jobs) - len(missing))
    for done, (path, arrays) in enumerate(_results(missing, workers), start=already + 1):
        write_arrays(path, {"format": FIELD_FORMAT, "synthetic": True, **arrays})
        tell(done)


def read_field(path: Path) -> dict[str, Any]:
    try:
        return read_arrays(path, FIELD_FORMAT)
    except InputError as error:
        raise InputError(f"{error}; delete it, and it will be made again") from None


def _results(jobs: Mapping[Path, Callable[[], Any]], workers: int) -> Iterator[tuple[Path, Any]]:
    if not _under_mpi() and min(workers, len(jobs)) <= 1:
        yield from ((path, job()) for path, job in jobs.items())
        return
    with _mpi_pool() if _under_mpi() else _local_pool(min(workers, len(jobs))) as pool:
        futures = {pool.submit(job): path for path, job in jobs.items()}
        try:
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        except BrokenExecutor:
            raise InputError(
                "a worker died, perhaps for want of memory; run again with fewer --workers"
            ) from None
        finally:
            for future in futures:
                future.cancel()


def _under_mpi() -> bool:
    """Whether this is `mpiexec python -m mpi4py.futures ...`, whose other ranks wait for work."""
    return "mpi4py.futures" in sys.modules


def _mpi_pool() -> Executor:
    from mpi4py.futures import MPIPoolExecutor

    return MPIPoolExecutor()


@contextmanager
def _local_pool(workers: int) -> Iterator[Executor]:
    # Spawned, since a forked child hangs in OpenMP once its parent has used it, as CAMB does.
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        try:
            yield pool
        except BaseException:
            for process in set(multiprocessing.active_children()) - others:
                process.terminate()
            raise


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
