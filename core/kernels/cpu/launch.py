"""Compiling kernels, and running them on tensors across threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit

from .lanes import WIDTH

# Below about this many multiply-adds, waking a thread takes longer than the work.
_WORK_PER_THREAD = 1_000_000


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled once and kept on disk. It releases the GIL, so that our threads and the GUI's can run."""
    return njit(cache=True, nogil=True, error_model="numpy")(function)


def helper(function: Callable[..., Any]) -> Any:
    """Part of a kernel. Without reference counting a call costs nothing, but it may not allocate."""
    options: dict[str, Any] = {"forceinline": True, "_nrt": False}
    return njit(error_model="numpy", **options)(function)


def fits(tensor: torch.Tensor) -> bool:
    """Whether the kernels can take a tensor whose last axis is its channels."""
    return tensor.is_cpu and tensor.dtype in (torch.float32, torch.bfloat16) and tensor.shape[-1] % WIDTH == 0


def thread_count(jobs: int, work: int) -> int:
    """Torch's setting is the only one, so that the two never ask for more cores than there are."""
    return max(1, min(torch.get_num_threads(), jobs, work // _WORK_PER_THREAD))


def launch(function: Any, jobs: int, threads: int, *arguments: Any) -> None:
    """Share `range(jobs)` among calls of `function(thread, start, stop, *arguments)`, with tensors as arrays."""
    arrays = [_array(argument) if isinstance(argument, torch.Tensor) else argument for argument in arguments]
    shares = [(thread, jobs * thread // threads, jobs * (thread + 1) // threads) for thread in range(threads)]
    others = [_pool(os.getpid()).submit(function, *share, *arrays) for share in shares[1:]]
    function(*shares[0], *arrays)
    for other in others:
        other.result()


def _array(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked data loader inherits the pool but none of its threads."""
    return ThreadPoolExecutor(thread_name_prefix="medpoints-kernel")
