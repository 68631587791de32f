"""Running fields through an executor. Each is saved as it finishes, so a stopped run loses little."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from faintline.calibration.ensemble import Record
from faintline.calibration.plan import CalibrationPlan
from faintline.core.cores import usable_cores
from faintline.core.errors import InputError
from faintline.core.memory import shared_memory
from faintline.core.progress import Report
from faintline.io.stored import read_arrays, write_arrays
from faintline.simulation.memory import memory_needed, refuse_large_field

FIELD_FORMAT = 2
_CLEANING_BYTES = 500e6  # slabs of the cube, and the estimators' tables


def affordable_workers(plan: CalibrationPlan, asked: int | None, max_memory_GB: float | None) -> int:
    """`asked`, or one for each of the job's cores, but never more than the memory holds."""
    if any(limit is not None and not limit > 0 for limit in (asked, max_memory_GB)):
        raise InputError("workers and max_memory_GB must be positive")
    geometry = plan.recipe.geometry
    memory_limit = None if max_memory_GB is None else 1e9 * max_memory_GB
    splits = plan.conditions.noise.splits
    planes = geometry.frequencies.size * (1.25 if plan.cleaning.is_linear else 2.25 + splits)
    planes += 6 * splits * len(plan.spectra) + (8 + 4 * splits) * len(plan.recipe.kept) * plan.in_3d
    extra = 4.0 * planes * np.prod(geometry.shape, dtype=float) + _CLEANING_BYTES
    refuse_large_field(geometry, plan.model, threads=1, extra=extra, limit=memory_limit)
    each = memory_needed(geometry, plan.model, threads=1) + extra
    return max(1, int(min(asked or usable_cores(), shared_memory(memory_limit) / each)))


def run_missing(
    jobs: Mapping[str, Callable[[], Record]], folder: Path | None, workers: int, report: Report, task: str
) -> list[Record]:
    """Each job's arrays. With a `folder`, they are saved there under the job's name, and made only once."""
    missing = {name: job for name, job in jobs.items() if folder is None or not (folder / name).exists()}
    unsaved = {}

    def tell(done: int) -> None:
        where = " under MPI" if _under_mpi() else ""
        report(f"{task}{where}: {done} of {len(jobs)}", done / len(jobs))

    tell(already := len(jobs) - len(missing))
    for done, (name, arrays) in enumerate(_results(missing, workers), start=already + 1):
        if folder is None:
            unsaved[name] = arrays
        else:
            write_arrays(folder / name, {"format": FIELD_FORMAT, "synthetic": True, **arrays})
        tell(done)
    return [unsaved[name] if folder is None else read_field(folder / name) for name in jobs]


def read_field(path: Path) -> dict[str, Any]:
    try:
        return read_arrays(path, FIELD_FORMAT)
    except InputError as error:
        raise InputError(f"{error}; delete it, and it will be made again") from None


def _results(jobs: Mapping[str, Callable[[], Any]], workers: int) -> Iterator[tuple[str, Any]]:
    if not _under_mpi() and min(workers, len(jobs)) <= 1:
        yield from ((name, job()) for name, job in jobs.items())
        return
    with _mpi_pool() if _under_mpi() else _local_pool(min(workers, len(jobs))) as pool:
        packed = pickle.dumps(dict(jobs))
        futures = {pool.submit(_run, packed, name): name for name in jobs}
        try:
            for future in as_completed(futures):
                yield futures.pop(future), future.result()
        except BrokenExecutor:
            raise InputError(
                "a worker died, perhaps for want of memory; run again with fewer --workers. "
                'A Python script with workers must do its work under `if __name__ == "__main__":`'
            ) from None
        finally:
            for future in futures:
                future.cancel()


def _run(packed: bytes, name: str) -> Any:
    return _unpacked(packed)[name]()


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Any:
    """The jobs that the parent sent. A worker keeps them, and so the tables that their fields share."""
    return pickle.loads(packed)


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
