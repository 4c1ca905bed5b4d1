"""What the networks call: each operation of `reference`, by the fastest route for its tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from . import reference
from .backends import sampler, scan_backend
from .cpu import convolution, neighbours, normalisation, pooling, rectifier, sampling
from .cpu.launch import fits


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    return scan_backend(u.device, u.shape[2]).scan(u, delta, A, B, C, D)


def sorted_convolution(x: Tensor, orders: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    fast = fits(x) and weight.shape[1] == convolution.TAPS
    function: Any = convolution.SortedConvolution.apply if fast else reference.sorted_convolution
    return function(x, orders, weight, bias)


def weighted_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    function: Any = pooling.WeightedSum.apply if fits(values) else reference.weighted_sum
    return function(values, index, weights)


def gather(values: Tensor, index: Tensor) -> Tensor:
    if not fits(values):
        return reference.gather(values, index)
    rows = index.reshape(len(index), -1, 1)
    return weighted_sum(values, rows, torch.ones(rows.shape)).view(*index.shape, -1)


def edge_max(values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
    function: Any = pooling.EdgeMax.apply if fits(values) else reference.edge_max
    return function(values, index, offsets, slopes)


def normalise(x: Tensor) -> Tensor:
    """Each row divided by its root mean square."""
    if not fits(x):
        return rms_norm(x, x.shape[-1:], eps=normalisation.EPSILON)
    function: Any = normalisation.RootMeanSquare.apply
    return function(x)


def leaky_group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor) -> Tensor:
    function: Any = normalisation.LeakyGroupNorm.apply if fits(x) else reference.leaky_group_norm
    return function(x, groups, weight, bias)


def rectify(x: Tensor, bias: Tensor) -> Tensor:
    function: Any = rectifier.Rectifier.apply if fits(x) else reference.rectify
    return function(x, bias)


@torch.no_grad()
def farthest_points(points: Tensor, count: int) -> Tensor:
    if points.is_cpu:
        return torch.from_numpy(sampling.farthest_points(points.detach().float().contiguous().numpy(), count))
    return sampler(points.device)(points, count)


@torch.no_grad()
def nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """As `reference.nearest`, except that a cloud of fewer than k points gives them all."""
    k, same = min(k, points.shape[1]), queries is points
    points, queries = points.detach().float().contiguous(), queries.detach().float().contiguous()
    with torch.autocast(points.device.type, enabled=False):
        if not points.is_cpu or k > neighbours.MOST_NEIGHBOURS:
            return reference.nearest(points, queries, k)
        if points.shape[2] == 3:
            pairs = zip(points.numpy(), queries.numpy(), strict=True)
            return torch.from_numpy(np.stack([neighbours.nearest(p, p if same else q, k) for p, q in pairs]))
        distances = reference.squared_distances(points, queries)
        if not fits(distances):
            return distances.topk(k, largest=False).indices
        return torch.from_numpy(neighbours.smallest(distances.flatten(0, 1).numpy(), k)).view(*queries.shape[:2], k)
