"""CUDA graphs. Our networks are thousands of small kernels, and a GPU runs those faster than Python launches them."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

T = TypeVar("T")


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Any


class Replayed(Generic[T]):
    """A function of tensors on a GPU that is recorded the second time it meets their shapes, and then replayed.

    It may not wait for the GPU or copy from the host. Once a capture has failed, no other is tried.
    """

    def __init__(self, function: Callable[..., T], device: torch.device) -> None:
        self.function, self._pool = function, torch.cuda.graph_pool_handle()
        self._stream, self._lock = torch.cuda.Stream(device), threading.Lock()
        self._recordings: dict[tuple[torch.Size, ...], _Recording | None] = {}
        self._has_failed = False

    def __call__(self, *inputs: Tensor) -> T:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._recordings:  # the first call compiles kernels and checks them, which waits for the GPU
            outputs = self.function(*inputs)
            self._recordings[shapes] = None
            return outputs
        with self._lock, torch.cuda.device_of(inputs[0]):
            if recording := self._recordings[shapes] or self._record(shapes, inputs):
                for held, given in zip(recording.inputs, inputs, strict=True):
                    held.copy_(given)
                recording.graph.replay()
                return tree_map_only(Tensor, Tensor.clone, recording.outputs)
        return self.function(*inputs)

    def _record(self, shapes: tuple[torch.Size, ...], inputs: Sequence[Tensor]) -> _Recording | None:
        if self._has_failed:
            return None
        graph, held = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        # Other threads go on using the GPU meanwhile, as a data loader's does to pin memory.
        capture = torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local")
        try:
            # A capture that fails as it ends leaves its stream current. The outer block puts ours back.
            with torch.cuda.stream(self._stream), capture:
                outputs = self.function(*held)
        except RuntimeError as error:
            logging.getLogger(__name__).warning("A CUDA graph could not be captured, so it is done without: %s", error)
            self._has_failed = True
            return None
        self._recordings[shapes] = _Recording(graph, held, outputs)
        return self._recordings[shapes]
