"""Farthest-point sampling."""

import numpy as np
import torch
from torch import Tensor

from . import fallbacks
from .fallbacks import with_stand_in
from .launch import launch, share_count, shared_kernel
from .simd import WIDTH, load, spread, store, where_less

Array = np.ndarray


def on_the_host(points: Tensor, count: int) -> Tensor:
    """For a tensor on any device. Each choice needs the last, so in PyTorch a GPU takes several launches a point."""
    clouds = points.detach().to("cpu", torch.float32).contiguous().numpy()
    return torch.from_numpy(farthest_points(clouds, count)).to(points.device)


@with_stand_in(fallbacks.farthest_points)
def farthest_points(points: Array, count: int) -> Array:
    """(B, count) indices into float32 `points` (B, N, 3), from index 0 on. None repeats, even where points do."""
    index = np.empty((len(points), count), np.int64)
    launch(_sample, len(points), share_count(len(points), points.size * count), points, index)
    return index


@shared_kernel
def _sample(share: int, start: int, stop: int, points: Array, index: Array) -> None:
    size = points.shape[1]
    padded = (size + WIDTH - 1) // WIDTH * WIDTH
    axes, gaps = np.zeros((3, padded), np.float32), np.empty(padded, np.float32)
    leaders = np.empty((2, WIDTH), np.float32)
    for b in range(start, stop):
        for i in range(padded):
            gaps[i] = np.inf if i < size else -1
            for axis in range(3):
                axes[axis, i] = points[b, min(i, size - 1), axis]
        chosen = 0
        for step in range(index.shape[1]):
            index[b, step], gaps[chosen] = chosen, -1
            x, y, z = axes[0, chosen], axes[1, chosen], axes[2, chosen]
            widest, place, block = spread(-1.0), spread(0.0), spread(0.0)
            for i in range(0, padded, WIDTH):
                dx, dy, dz = load(axes, (0, i)) - x, load(axes, (1, i)) - y, load(axes, (2, i)) - z
                square, gap = dx * dx + dy * dy + dz * dz, load(gaps, (i,))
                gap = where_less(square, gap, square, gap)
                store(gaps, (i,), gap)
                place, widest = where_less(widest, gap, block, place), where_less(widest, gap, gap, widest)
                block += 1.0
            store(leaders, (0, 0), widest)
            store(leaders, (1, 0), place)
            for lane in range(WIDTH):
                candidate = int(leaders[1, lane]) * WIDTH + lane
                if gaps[candidate] > gaps[chosen] or (gaps[candidate] == gaps[chosen] and candidate < chosen):
                    chosen = candidate
