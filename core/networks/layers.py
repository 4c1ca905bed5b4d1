"""Small layers that several networks use."""

from __future__ import annotations

from itertools import pairwise, product
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..kernels.operations import edge_features, edge_max, linear, nearest, normalise, offsets, weighted_sum

_CACHED_VALUES = 2**18


class Linear(nn.Linear):
    rectified = False

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, self.rectified)


class _RectifiedLinear(Linear):
    rectified = True


def mlp(*channels: int, bias: bool = True) -> nn.Sequential:
    hidden = (_RectifiedLinear(*pair) for pair in pairwise(channels[:-1]))
    return nn.Sequential(*hidden, Linear(*channels[-2:], bias=bias))


class Edges(NamedTuple):
    """Each centre's neighbours: their `index` (B, Q, k), and their `offsets` (B, Q, k, 3) in units of a radius."""

    index: Tensor  # pyright: ignore[reportIncompatibleMethodOverride]
    offsets: Tensor

    @classmethod
    def between(cls, points: Tensor, centres: Tensor, index: Tensor, radius: float) -> Edges:
        return cls(index, offsets(points, centres, index, radius))

    @classmethod
    def nearest(cls, points: Tensor, centres: Tensor, k: int, radius: float) -> Edges:
        return cls.between(points, centres, nearest(points, centres, k), radius)


def ball_query(points: Tensor, centres: Tensor, k: int, radius: float) -> Tensor:
    """(B, Q, k) indices of up to k points within `radius` of each centre. The nearest fills the places left."""
    index = nearest(points, centres, k)
    inside = Edges.between(points, centres, index, radius).offsets.norm(dim=-1) <= 1
    return torch.where(inside, index, index[..., :1])


def interpolate(values: Tensor, points: Tensor, queries: Tensor) -> Tensor:
    """Eq. 6: `values` at the three `points` nearest to each query, weighted by the inverse of their distance."""
    return weighted_sum(values, *_interpolation(points, queries))


def mean_interpolation(values: Tensor, points: Tensor, queries: Tensor) -> Tensor:
    """The mean (1, Q, C) of what `interpolate` gives from each of several clouds at the same `queries` (1, Q, 3)."""
    clouds, size, channels = values.shape
    index, weights = _interpolation(points, queries.expand(clouds, -1, -1))
    index = index + size * torch.arange(clouds, device=index.device)[:, None, None]
    index, weights = (tensor.transpose(0, 1).flatten(1)[None] for tensor in (index, weights / clouds))
    return weighted_sum(values.reshape(1, -1, channels), index, weights)


def _interpolation(points: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    edges = Edges.nearest(points, queries, 3, 1)
    weights = 1 / (edges.offsets.norm(dim=-1) + 1e-6)
    return edges.index, weights / weights.sum(-1, keepdim=True)


class EdgePool(nn.Module):
    """The maximum over neighbours of a linear map of their features and offsets.

    Being linear, the map is applied once a point instead of once a neighbour, which is what makes it cheap.
    """

    def __init__(self, channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = Linear(channels, out_channels, bias=False)
        self.slopes = nn.Parameter(0.4 * torch.randn(3, out_channels))

    def forward(self, x: Tensor, edges: Edges) -> Tensor:
        return edge_max(self.linear(x), *edges, self.slopes)


class EdgeBlock(nn.Module):
    """A residual block that mixes each point with how its neighbours differ from it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.pool = EdgePool(channels, channels)
        self.mix = mlp(2 * channels, 2 * channels, channels, bias=False)

    def forward(self, x: Tensor, edges: Edges) -> Tensor:
        own, slopes = normalise(x), self.pool.slopes
        values = self.pool.linear(own)
        if torch.is_grad_enabled() or not x.is_cpu or x.numel() <= _CACHED_VALUES:
            return x + self.mix(edge_features(own, values, *edges, slopes, 0))
        # In pieces, the wide tensors in the middle stay in the cache, and are not asked of the system page by page.
        (clouds, size, channels), out = x.shape, torch.empty_like(x)
        rows = _CACHED_VALUES // channels
        together = max(1, rows // size)
        for cloud, first in product(range(0, clouds, together), range(0, size, rows)):
            at = slice(cloud, cloud + together), slice(first, first + rows)
            joined = edge_features(own[at], values[at[0]], edges.index[at], edges.offsets[at], slopes, first)
            torch.add(x[at], self.mix(joined), out=out[at])
        return out
