"""Doing array work for several structures at once. NumPy, SciPy and VTK release the GIL for most of it."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_MOST_THREADS = 4
"""Each may hold a few copies of a structure's box."""


def threaded(function: Callable[..., T], *arguments: Iterable[Any]) -> Iterator[T]:
    """As `map`. What has not begun is dropped if the caller stops early."""
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        yield from pool.map(function, *arguments)
    finally:
        pool.shutdown(cancel_futures=True)
