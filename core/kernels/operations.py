"""What the networks call: each operation of `reference`, by the fastest route for its tensors."""

from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from . import reference
from .backends import pooling_backend, product_backend, sampling_backend, scan_backend, search_backend
from .cpu import (
    convolution,
    descriptors,
    fallbacks,
    morton,
    neighbours,
    normalisation,
    pooling,
    products,
    rectifier,
    sampling,
)
from .cpu.launch import fits, reaches
from .reference import maximum as maximum


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    return scan_backend(u.device, u.shape[2], u.dtype).run(u, delta, A, B, C, D)


def sorted_convolution(x: Tensor, orders: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    fast = fits(x) and weight.shape[1] == convolution.TAPS
    function: Any = convolution.SortedConvolution.apply if fast else reference.sorted_convolution
    return function(x, orders, weight, bias)


def weighted_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    function: Any = pooling.WeightedSum.apply if fits(values) else _plain(values).weighted_sum
    return function(values, index, weights.float())


def gather(values: Tensor, index: Tensor) -> Tensor:
    if not fits(values):
        return reference.gather(values, index)
    rows = index.reshape(len(index), -1, 1)
    return weighted_sum(values, rows, torch.ones_like(rows, dtype=torch.float32)).view(*index.shape, -1)


def edge_max(values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
    if not values.is_cpu:
        return pooling_backend(values.device).run(values, index, offsets, slopes)
    if not fits(values):
        return _plain(values).edge_max(values, index, offsets, slopes)
    return edge_features(values.new_empty(*index.shape[:2], 0), values, index, offsets, slopes, 0)


def edge_features(own: Tensor, values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor, first: int) -> Tensor:
    if not fits(values):
        return reference.with_rise(own, values, edge_max(values, index, offsets, slopes), first)
    function: Any = pooling.EdgeMax.apply
    return function(own, values, index, offsets, slopes, first, torch.is_grad_enabled())


def offsets(points: Tensor, centres: Tensor, index: Tensor, radius: float) -> Tensor:
    fast = reaches(points) and points.dtype == centres.dtype == torch.float32 and not points.requires_grad
    return (pooling if fast else reference).offsets(points, centres, index, radius)


def normalise(x: Tensor) -> Tensor:
    """Each row divided by its root mean square."""
    if not fits(x):
        return rms_norm(x, x.shape[-1:], eps=normalisation.EPSILON)
    function: Any = normalisation.RootMeanSquare.apply
    return function(x)


def leaky_group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor) -> Tensor:
    function: Any = normalisation.LeakyGroupNorm.apply if fits(x) else reference.leaky_group_norm
    return function(x, groups, weight, bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, rectified: bool) -> Tensor:
    training = torch.is_grad_enabled() or torch.is_autocast_enabled("cpu")
    if training and rectified and bias is not None and x.is_cpu:
        y, function = reference.linear(x, weight, None, False), rectifier.Rectifier.apply
        return cast(Tensor, function(y, bias)) if fits(y) else (y + bias).relu().to(y.dtype)
    if not training and x.is_cpu and x.dtype == torch.float32 and x.numel() * len(weight) >= products.FEWEST_PRODUCTS:
        return product_backend().run(x, weight, bias, rectified)
    return reference.linear(x, weight, bias, rectified)


@torch.no_grad()
def farthest_points(points: Tensor, count: int) -> Tensor:
    sample = sampling.on_the_host if points.is_cpu else sampling_backend(points.device).run
    return sample(points, count)


@torch.no_grad()
def nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """As `reference.nearest`, except that a cloud of fewer than k points gives them all."""
    k, same = min(k, points.shape[1]), queries is points
    points, queries = points.detach().float(), queries.detach().float()
    few = k <= neighbours.MOST_NEIGHBOURS
    many = points.shape[1] * queries.shape[:2].numel() > reference.MOST_DISTANCES
    if few and points.shape[2] == 3 and (points.is_cpu or (many and not searches_fast(points.device))):
        clouds = points.cpu().numpy()
        index = neighbours.nearest_in_each(clouds, clouds if same else queries.cpu().numpy(), k)
        return torch.from_numpy(index).to(points.device)
    with torch.autocast(points.device.type, enabled=False):
        if few and points.shape[2] == 3:
            return search_backend(points.device).run(points, queries, k)
        if not (few and points.is_cpu):
            return reference.nearest(points, queries, k)
        distances = reference.squared_distances(points, queries)
        if not fits(distances):
            return distances.topk(k, largest=False).indices
        return torch.from_numpy(neighbours.smallest(distances.flatten(0, 1).numpy(), k)).view(*queries.shape[:2], k)


def describe(points: Tensor, queries: Tensor, spacing: float, index: Tensor | None = None) -> Tensor:
    """As `reference.describe`, for float32. Without their `index`, it searches for the neighbours."""
    index = nearest(points, queries, reference.DESCRIPTOR_SCALES[-1]) if index is None else index
    if not points.is_cpu:
        return reference.describe(points, queries, index, spacing)
    return descriptors.describe(points, queries, index, spacing)


def searches_fast(device: torch.device) -> bool:
    """If not, finding neighbours in a dense cloud there means sorting every distance, and the CPU's tree is faster."""
    return device.type == "cpu" or search_backend(device).name != "reference"


def cache_order(points: Tensor) -> Tensor:
    """An order of float32 `points` (N, 3) in which reading each one's neighbours is fastest on their device."""
    if points.is_cpu:
        return torch.from_numpy(morton.morton_order(points[None].contiguous().numpy())[0])
    return torch.arange(len(points), device=points.device)


def _plain(tensor: Tensor) -> Any:
    """The module to turn to when the kernels cannot take this tensor."""
    inferring = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    return fallbacks if tensor.is_cpu and fallbacks.standing_in() and inferring else reference
