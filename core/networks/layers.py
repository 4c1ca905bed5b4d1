"""Small layers that several networks use."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from ..kernels import reference
from ..kernels.operations import edge_max, nearest, normalise, rectify, weighted_sum


class _RectifiedLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return rectify(linear(input, self.weight), self.bias)


def mlp(*channels: int, bias: bool = True) -> nn.Sequential:
    hidden = (_RectifiedLinear(*pair) for pair in pairwise(channels[:-1]))
    return nn.Sequential(*hidden, nn.Linear(*channels[-2:], bias=bias))


class Edges(NamedTuple):
    """Each centre's neighbours: their `index` (B, Q, k), and their `offsets` (B, Q, k, 3) in units of a radius."""

    index: Tensor  # pyright: ignore[reportIncompatibleMethodOverride]
    offsets: Tensor

    @classmethod
    def between(cls, points: Tensor, centres: Tensor, index: Tensor, radius: float) -> Edges:
        return cls(index, reference.gather(points, index).sub_(centres[:, :, None]).div_(radius))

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
    edges = Edges.nearest(points, queries, 3, 1)
    weights = 1 / (edges.offsets.norm(dim=-1) + 1e-6)
    return weighted_sum(values, edges.index, weights / weights.sum(-1, keepdim=True))


class EdgePool(nn.Module):
    """The maximum over neighbours of a linear map of their features and offsets.

    Being linear, the map is applied once a point instead of once a neighbour, which is what makes it cheap.
    """

    def __init__(self, channels: int, out_channels: int) -> None:
        super().__init__()
        self.linear = nn.Linear(channels, out_channels, bias=False)
        self.slopes = nn.Parameter(0.4 * torch.randn(3, out_channels))

    def forward(self, x: Tensor, edges: Edges, relative: bool = False) -> Tensor:
        values = self.linear(x)
        pooled = edge_max(values, edges.index, edges.offsets, self.slopes)
        return pooled - values if relative else pooled


class EdgeBlock(nn.Module):
    """A residual block that mixes each point with how its neighbours differ from it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.pool = EdgePool(channels, channels)
        self.mix = mlp(2 * channels, 2 * channels, channels, bias=False)

    def forward(self, x: Tensor, edges: Edges) -> Tensor:
        own = normalise(x)
        return x + self.mix(torch.cat([own, self.pool(own, edges, relative=True)], dim=-1))
