"""Compiling the CPU kernels in another process, so that the first task need not wait for them.

Two files beside numba's cache say how far that is. Should they be wrong, a kernel compiles when it is first called.
"""

import hashlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numba
import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name

from ..errors import MedPointsError
from ..kernels import operations
from ..kernels.backends import random_scan_inputs
from ..kernels.cpu import points, scan
from ..kernels.cpu.fallbacks import standing_in, using_stand_ins

WHEN = "MEDPOINTS_COMPILE"
BUNDLE_OPTION = "--compile-kernels"
"""A bundle has no Python to start, so it starts itself with this."""
_PATIENCE_SECONDS = 300


@contextmanager
def without_waiting() -> Iterator[None]:
    """A block in which stand-ins run if the kernels are not compiled yet. Their compiling begins when it ends."""
    if standing_in():  # within such a block already
        yield
        return
    when = os.environ.get(WHEN, "").lower() or "aside"
    if when not in ("aside", "first"):
        raise MedPointsError(f"{WHEN} is aside or first, not {when!r}.")
    if not (compiled := are_compiled()) and when == "aside" and _can_compile_aside():
        with using_stand_ins(), _apart_from_the_compiler():
            yield
        return
    if not compiled:
        compile_kernels()
    with using_stand_ins(False):
        yield


def are_compiled() -> bool:
    return _mark("done").exists()


def compile_kernels() -> None:
    """Every kernel that inference uses, for the types that it is called with."""
    with using_stand_ins(False), torch.inference_mode(), torch.autocast("cpu", enabled=False):
        _call_each()
    with suppress(OSError):
        _mark("done").touch()
        _mark("begun").unlink()


def cache_file(name: str, *circumstances: object) -> Path:
    """A place for what stays true while the kernels, the processor and the `circumstances` are the same."""
    key = hashlib.sha256(repr((_build(), circumstances)).encode()).hexdigest()[:16]
    return Path(scan._forward.stats.cache_path, f"{name}-{key}")


def _mark(state: str) -> Path:
    return cache_file(f"compiling-{state}")


@cache
def _build() -> tuple[object, ...]:
    sources = [Path(sys.executable)] if _is_bundle() else sorted(Path(operations.__file__).parent.glob("*/*.py"))
    return sys.version, numba.__version__, get_host_cpu_name(), [source.stat().st_mtime_ns for source in sources]


def _is_bundle() -> bool:
    return getattr(sys, "frozen", False)


def _can_compile_aside() -> bool:
    """Not if the other process cannot be started, or should have finished long ago."""
    # A program that embeds Python, or someone else's bundle, would only open a second window of its own.
    if not Path(sys.executable or "").name.lower().startswith(("python", "medpoints-viewer")):
        return False
    try:
        return abs(time.time() - _mark("begun").stat().st_mtime) < _PATIENCE_SECONDS
    except OSError:
        return os.access(_mark("begun").parent, os.W_OK)


@contextmanager
def _apart_from_the_compiler() -> Iterator[None]:
    """Torch's threads spin while they wait for one that shares its core, which makes a task ten times as slow."""
    threads = torch.get_num_threads()
    if _mark("begun").exists():
        torch.set_num_threads(max(threads - 1, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        with suppress(OSError):
            if not are_compiled():
                _mark("begun").touch(exist_ok=False)
                try:
                    _start()
                except OSError:
                    os.utime(_mark("begun"), (0, 0))  # so that the next task does not wait for it


def _start() -> None:
    """In a session of its own and with none of our streams, so that it outlives a command and holds up no pipe."""
    process = subprocess.Popen(
        [sys.executable, *([BUNDLE_OPTION] if _is_bundle() else ["-P", "-m", __name__])],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    threading.Thread(target=process.wait, name="medpoints-kernel-compiler", daemon=True).start()


def _call_each() -> None:
    for dtype in (np.float32, np.float64):
        rows = np.eye(3, dtype=dtype)
        points.transformed(rows, *points.moments(rows))
    points.distinct(np.zeros((points.FEW_POINTS + 1, 3)))
    u, delta, A, B, C, D = random_scan_inputs((1, 1, 16, 16), 4, torch.device("cpu"))
    x, xyz, weights = u[0], u[0, :, :, :3], D[0]
    index = operations.nearest(xyz, xyz, 3)
    operations.nearest(x, x, 3)
    operations.farthest_points(xyz, 2)
    operations.describe(xyz, xyz, 1.0)
    operations.edge_max(x, index, operations.offsets(xyz, xyz, index, 1.0), x[0, :3])
    operations.gather(x, index)
    operations.leaky_group_norm(operations.normalise(x), 8, weights, weights)
    operations.sorted_convolution(x, index[None, :, :, 0], x[:, :4], D)
    scan.selective_scan(u, delta, A, B, C, D)


if __name__ == "__main__":
    compile_kernels()
