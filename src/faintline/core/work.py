"""Work in fixed pieces, each with its own random stream, so that no result depends on the threads."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import numpy as np

from faintline.core.cores import default_threads
from faintline.core.errors import InputError

Seed: TypeAlias = int | Sequence[int]
"""A whole number, or several, such as (run, field). Different seeds give independent skies."""

CHUNK_ROWS = 2**15  # part of what a seed means

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def stream(seed: Seed, purpose: str, piece: int) -> np.random.Generator:
    """The random numbers for one purpose in one piece of the work."""
    key = (zlib.crc32(purpose.encode()), piece)
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)))


def row_chunks(rows: int) -> list[slice]:
    """Runs of a catalogue's rows, short enough for their arrays to stay in the processor's cache."""
    return [slice(start, min(start + CHUNK_ROWS, rows)) for start in range(0, rows, CHUNK_ROWS)]


def thread_count(threads: int | None) -> int:
    """`threads`, or by default up to 8 of `NUMBA_NUM_THREADS` if it is set, or else of the job's cores."""
    if threads is not None and threads < 1:
        raise InputError(f"the number of threads must be 1 or more, not {threads}")
    return threads or min(default_threads(), 8)


def ordered_map(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int | None
) -> Iterator[_Result]:
    """Like `map`, on threads. Only one result a thread is made ahead of its use, which bounds the memory."""
    workers = thread_count(threads)
    if workers == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[_Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
