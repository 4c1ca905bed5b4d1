"""Doing jobs in other processes, here or on a Dask cluster, so that one that dies takes only its own input with it."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from .reporting import fail

T = TypeVar("T")
_THREAD_LIMITS = "OMP_NUM_THREADS OPENBLAS_NUM_THREADS MKL_NUM_THREADS NUMBA_NUM_THREADS VECLIB_MAXIMUM_THREADS"


def in_processes(job: Callable[[Path], T], paths: list[Path], count: int) -> Iterator[tuple[Path, T | None]]:
    """Each path with its result, or with None if its process died."""
    import loky

    threads = str(max(loky.cpu_count() // count, 1))
    limits = {name: os.environ.get(name, threads) for name in _THREAD_LIMITS.split()}
    lifeline, our_end = multiprocessing.Pipe(duplex=False)
    waiting, idle, busy = deque(paths), [], {}
    with lifeline, our_end, ExitStack() as pools:
        while waiting or busy:
            while waiting and len(busy) < count:
                if not idle:
                    # A pool for each process, since a pool fails all its jobs when one of its processes dies.
                    pool = loky.ProcessPoolExecutor(1, initializer=_end_with, initargs=(lifeline,), env=limits)
                    pools.callback(lambda pool=pool: pool.shutdown(kill_workers=bool(busy)))
                    idle.append(pool)
                with suppress(BrokenExecutor):  # then a new pool takes the path
                    future = (pool := idle.pop()).submit(job, waiting[0])
                    busy[future] = pool, waiting.popleft()
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                pool, path = busy.pop(future)
                idle.append(pool)
                yield path, None if isinstance(future.exception(), BrokenExecutor) else future.result()


def on_cluster(job: Callable[[Path], T], paths: list[Path], address: str) -> Iterator[tuple[Path, T | None]]:
    """As `in_processes`, on the workers of the Dask scheduler at this address."""
    try:
        import distributed  # pyright: ignore[reportMissingImports]

        client: Any = distributed.Client(address)
    except ModuleNotFoundError:
        fail("--dask needs Dask. In MedPoints' folder, run: pip install '.[cluster]'")
    except (OSError, ValueError) as error:
        fail(f"The Dask scheduler at {address} cannot be reached: {error}")
    with client:
        path_of = dict(zip(client.map(job, paths, key="medpoints", pure=False), paths, strict=True))
        for future in distributed.as_completed(path_of):
            yield path_of[future], None if isinstance(future.exception(), distributed.KilledWorker) else future.result()


def _end_with(lifeline: Any) -> None:
    """The system closes the parent's end however the parent dies."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
