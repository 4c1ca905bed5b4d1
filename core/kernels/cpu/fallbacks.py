"""What runs, without gradients, in place of the kernels while they compile. For those not here, `reference` does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .. import reference

Array = np.ndarray
P = ParamSpec("P")
T = TypeVar("T")
_CACHED_QUERIES = 2048

# Not a global: training, on another thread or in between, must stay on one path to be repeatable.
_standing_in = ContextVar("standing_in", default=False)


def standing_in() -> bool:
    return _standing_in.get()


@contextmanager
def using_stand_ins(used: bool = True) -> Iterator[None]:
    token = _standing_in.set(used)
    try:
        yield
    finally:
        _standing_in.reset(token)


def with_stand_in(stand_in: Callable[..., Any]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function, updated=())
        def either(*arguments: P.args, **options: P.kwargs) -> T:
            return (stand_in if standing_in() else function)(*arguments, **options)

        return either

    return decorate


def transformed(points: Array, centre: Array, matrix: Array) -> Array:
    return np.einsum("nd,ad->na", points - centre, matrix).astype(np.float32, order="C")


def moments(points: Array) -> tuple[Array, Array]:
    mean = points.mean(0, dtype=np.float64)
    centred = points - mean
    return mean, np.einsum("na,nb->ab", centred, centred) / len(points)


def distinct(points: Array) -> Array:
    rows = np.add(points, 0.0, dtype=np.float64, order="C").view("V24")[:, 0]
    return np.sort(np.unique(rows, return_index=True)[1])


def nearest_in_each(points: Array, queries: Array, k: int) -> Array:
    """Points at equal distances may come in another order than the kernel's."""
    index = np.empty((*queries.shape[:2], k), np.int64)
    for number, asked in enumerate(queries):
        tree = _tree(points[number])
        order = tree.indices if queries is points else slice(None)  # in which a query walks the last one's branches
        index[number, order] = tree.query(asked[order], k, workers=torch.get_num_threads())[1].reshape(-1, k)
    return index


def cache_order(points: Array) -> Array:
    return np.array([_tree(cloud).indices for cloud in points], np.int64)


def farthest_points(points: Array, count: int) -> Array:
    axes, clouds = np.ascontiguousarray(points.transpose(2, 0, 1)), np.arange(len(points))
    gaps, index = np.full(points.shape[:2], np.inf, np.float32), np.zeros((count, len(points)), np.int64)
    for step in range(1, count):
        squares = np.square(axes - axes[:, clouds, index[step - 1], None])
        np.minimum(gaps, squares[0] + squares[1] + squares[2], out=gaps)
        gaps[clouds, index[step - 1]] = -1
        index[step] = gaps.argmax(1)
    return np.ascontiguousarray(index.T)


def weighted_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """Like the next two, it avoids the reference's tensor of every neighbour, which is too large for any cache."""
    bags = zip(index, values, weights.to(values.dtype), strict=True)
    return torch.stack([embedding_bag(rows, table, mode="sum", per_sample_weights=by) for rows, table, by in bags])


def edge_max(values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
    best = values.new_full((*index.shape[:2], values.shape[-1]), -torch.inf)
    for rows, steps in zip(index.unbind(2), offsets.unbind(2), strict=True):
        best.clamp_(min=reference.gather(values, rows).baddbmm_(steps, slopes.expand(len(values), -1, -1)))
    return best


def describe(points: Tensor, queries: Tensor, index: Tensor, spacing: float) -> Tensor:
    chunks = zip(*(tensor.split(1 + _CACHED_QUERIES // len(points), 1) for tensor in (queries, index)), strict=True)
    return torch.cat([reference.describe(points, part, rows, spacing) for part, rows in chunks], dim=1)


def _tree(points: Array) -> Any:
    from scipy.spatial import KDTree  # a fifth of a second, which only a first run should pay

    return KDTree(points, leafsize=24, balanced_tree=False)
