"""The Point SSM block. With one order it is the paper's vanilla block, and with several its group block."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu

from ..kernels.operations import leaky_group_norm, selective_scan, sorted_convolution, weighted_sum
from .config import EncoderConfig
from .layers import Linear

_TAPS = 4
_STEP_RANGE = (0.001, 0.1)
_NORM_GROUPS = 8
_HEADS = 4


class Orders(NamedTuple):
    """`forward` (G, S, L) sorts each of S sequences in G ways, and `inverse` undoes that."""

    forward: Tensor
    inverse: Tensor

    @classmethod
    def of_points(cls, xyz: Tensor) -> Orders:
        """The eight `orders.SCAN_ORDERS` of (S, L, 3) points."""
        radii = (xyz - xyz.mean(1, keepdim=True)).norm(dim=-1)
        ascending = torch.stack([*xyz.unbind(-1), radii]).argsort(stable=True)
        forward = torch.cat([ascending, ascending.flip(-1)])
        places = torch.arange(xyz.shape[1], device=xyz.device).expand_as(forward)
        return cls(forward, torch.empty_like(forward).scatter_(2, forward, places))


class Mamba(nn.Module):
    """Mamba-1. The orders share the input projection and the gate; all between is each order's own."""

    def __init__(self, channels: int, orders: int, states: int, expand: int) -> None:
        super().__init__()
        inner, rank = expand * channels, math.ceil(channels / 16)
        self.splits = [rank, states, states]
        self.signal = Linear(channels, inner, bias=False)
        self.gate = Linear(channels, inner, bias=False)
        self.taps = _uniform(_TAPS, orders, _TAPS, inner)
        self.tap_bias = _uniform(_TAPS, orders, inner)
        self.selection = _uniform(inner, orders, inner, sum(self.splits))
        self.step = _uniform(rank, orders, rank, inner)
        steps = torch.empty(orders, 1, inner).uniform_(*map(math.log, _STEP_RANGE)).exp()
        self.step_bias = nn.Parameter(steps.expm1().log())
        self.log_decay = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(orders, inner, 1))
        self.skip = nn.Parameter(torch.ones(orders, inner))
        self.out = Linear(inner, channels, bias=False)

    def forward(self, x: Tensor, orders: Orders | None = None) -> Tensor:
        """(S, L, channels) to the same shape. With no `orders`, the sequences are read as they stand."""
        sequences, length, _ = x.shape
        sorting = orders.forward if orders else torch.arange(length, device=x.device).expand(1, sequences, length)
        u = sorted_convolution(self.signal(x), sorting, self.taps, self.tap_bias)
        low_rank, B, C = torch.bmm(u.flatten(1, 2), self.selection).split(self.splits, dim=-1)
        delta = torch.baddbmm(self.step_bias, low_rank, self.step).view(u.shape)
        B, C = (matrix.unflatten(1, (sequences, length)) for matrix in (B, C))
        y = selective_scan(u, delta, -self.log_decay.exp(), B, C, self.skip)
        return self.out((_unsorted_sum(y, orders) if orders else y.squeeze(0)) * silu(self.gate(x)))


class Attention(nn.Module):
    """Self-attention, which takes Mamba's place in the ablation and needs no order."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = Linear(channels, 3 * channels)
        self.out = Linear(channels, channels)

    def forward(self, x: Tensor, orders: Orders | None = None) -> Tensor:
        query, key, value = self.heads(x).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        return self.out(scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class SequenceNorm(nn.GroupNorm):
    """Group normalisation of (S, L, channels), then LeakyReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__(_NORM_GROUPS, channels)

    def forward(self, input: Tensor) -> Tensor:
        return leaky_group_norm(input, self.num_groups, self.weight, self.bias)


class PointSSMBlock(nn.Module):
    def __init__(self, channels: int, out_channels: int, orders: int, config: EncoderConfig) -> None:
        super().__init__()
        attends = config.mixer == "attention"
        self.mixer = Attention(channels) if attends else Mamba(channels, orders, config.states, config.expand)
        self.linear = Linear(channels, out_channels)
        self.norm = SequenceNorm(out_channels)

    def forward(self, x: Tensor, orders: Orders | None = None) -> Tensor:
        return self.norm(self.linear(x + self.mixer(x, orders)))


def _unsorted_sum(y: Tensor, orders: Orders) -> Tensor:
    groups, sequences, length, channels = y.shape
    starts = length * torch.arange(groups * sequences, device=y.device).view(groups, sequences, 1)
    rows = (orders.inverse + starts).flatten(1).T[None]
    summed = weighted_sum(y.reshape(1, -1, channels), rows, torch.ones(rows.shape, device=y.device))
    return summed.view(sequences, length, channels)


def _uniform(fan_in: int, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))
