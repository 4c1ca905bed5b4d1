"""Compiling kernels, and running them on tensors across threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit

from .fallbacks import standing_in
from .openmp import new_ledger, openmp, with_team
from .simd import WIDTH

# Below about this many multiply-adds, handing work to another thread takes longer than doing it.
_WORK_PER_SHARE = 100_000
# With more shares than threads, a slow or busy core holds nobody up.
_SHARES_PER_THREAD = 4
# Each way in that numba builds, from Python or from C, adds to the seconds that a kernel takes to compile.
_FROM_PYTHON: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_FROM_KERNELS: dict[str, Any] = _FROM_PYTHON | {"no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled once and kept on disk. It releases the GIL, so that the GUI's thread can run."""
    return njit(cache=True, nogil=True, **_FROM_PYTHON)(function)


def shared_kernel(function: Callable[..., None]) -> Any:
    """A kernel `(share, start, stop, *arguments)` that does the jobs from `start` to `stop`, for `launch`."""
    return kernel(with_team(njit(**_FROM_KERNELS)(function)))


def helper(function: Callable[..., Any]) -> Any:
    """Part of a kernel. Without reference counting a call costs nothing, but it may not allocate."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False}
    return njit(**_FROM_KERNELS, **options)(function)


def reaches(tensor: torch.Tensor) -> bool:
    """Whether the kernels run where this tensor is."""
    return tensor.is_cpu and not standing_in()


def fits(tensor: torch.Tensor) -> bool:
    """Whether the kernels can take a tensor whose last axis is its channels."""
    return reaches(tensor) and tensor.dtype in (torch.float32, torch.bfloat16) and tensor.shape[-1] % WIDTH == 0


def share_count(jobs: int, work: int) -> int:
    """Into how many shares to cut the jobs. A sum kept by share is the same whichever thread took which."""
    threads = torch.get_num_threads()
    return max(1, min(_SHARES_PER_THREAD * threads if threads > 1 else 1, jobs, work // _WORK_PER_SHARE))


def plain(array: np.ndarray) -> np.ndarray:
    """Numba would compile a kernel again for a strided array, and for a read-only one."""
    return np.require(array, requirements=("C", "W"))


def launch(function: Any, jobs: int, shares: int, *arguments: Any) -> None:
    """Run a `shared_kernel` over `range(jobs)` on as many threads as torch uses, with tensors as arrays."""
    threads, ledger = torch.get_num_threads(), new_ledger()
    arrays = [_array(argument) if isinstance(argument, torch.Tensor) else argument for argument in arguments]
    # Always the whole team, as torch asks for: GNU OpenMP ends the threads that a smaller one leaves out.
    call = (openmp() if shares > 1 else 0, threads, ledger, shares, jobs, *arrays)
    others = [] if openmp() else [_pool(os.getpid()).submit(function, *call) for _ in range(min(threads, shares) - 1)]
    function(*call)
    for other in others:
        other.result()
    if ledger[1]:
        raise MemoryError(f"The kernel {function.__qualname__} could not allocate its scratch arrays.")


def _array(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked data loader inherits the pool but none of its threads."""
    return ThreadPoolExecutor(thread_name_prefix="medpoints-kernel")
