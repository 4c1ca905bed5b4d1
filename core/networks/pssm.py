"""The Point SSM block. With one order it is the paper's vanilla block, and with several its group block."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu

from ..kernels.operations import leaky_group_norm, normalise, selective_scan, sorted_convolution, weighted_sum
from .config import EncoderConfig
from .layers import Linear, mlp

_D_CONV = 4
_DT_RANGE = (0.001, 0.1)
_NORM_GROUPS = 8
_HEADS = 4


class Orders(NamedTuple):
    """`forward` (G, S, L) sorts each of S sequences in G ways, and `inverse` undoes that (Eq. 5)."""

    forward: Tensor
    inverse: Tensor

    @classmethod
    def of_points(cls, xyz: Tensor) -> Orders:
        """The eight `orders.SCAN_ORDERS` of (S, L, 3) points: by each coordinate (Eq. 3) and inside-out (Eq. 4)."""
        radii = (xyz - xyz.mean(1, keepdim=True)).norm(dim=-1)
        ascending = torch.stack([*xyz.unbind(-1), radii]).argsort(stable=True)
        forward = torch.cat([ascending, ascending.flip(-1)])
        places = torch.arange(xyz.shape[1], device=xyz.device).expand_as(forward)
        return cls(forward, torch.empty_like(forward).scatter_(2, forward, places))


class Mamba(nn.Module):
    """Mamba-1. The orders share the input projection and the gate; all between is each order's own.

    If `normalised`, so are B, C and the gated output. Without that the output is of the fourth degree in the input,
    and in a residual branch it grows until the network has to ignore it.
    """

    def __init__(self, d_model: int, orders: int, d_state: int, expand: int, normalised: bool = False) -> None:
        super().__init__()
        d_inner, dt_rank = expand * d_model, math.ceil(d_model / 16)
        self.splits, self.normalised = [dt_rank, d_state, d_state], normalised
        self.in_proj = Linear(d_model, d_inner, bias=False)
        self.gate_proj = Linear(d_model, d_inner, bias=False)
        self.conv_weight = _uniform(_D_CONV, orders, _D_CONV, d_inner)
        self.conv_bias = _uniform(_D_CONV, orders, d_inner)
        self.x_proj = _uniform(d_inner, orders, d_inner, sum(self.splits))
        self.dt_proj = _uniform(dt_rank, orders, dt_rank, d_inner)
        dt = torch.empty(orders, 1, d_inner).uniform_(*map(math.log, _DT_RANGE)).exp()
        self.dt_bias = nn.Parameter(dt.expm1().log())
        self.A_log = nn.Parameter(torch.arange(1.0, d_state + 1).log().repeat(orders, d_inner, 1))
        # Beside a residual connection the skip is redundant, and starting it at 1 would drown the state.
        self.D = nn.Parameter(torch.full((orders, d_inner), 0.0 if normalised else 1.0))
        self.out_proj = Linear(d_inner, d_model, bias=False)

    def forward(self, x: Tensor, orders: Orders | None = None) -> Tensor:
        """(S, L, d_model) to the same shape. With no `orders`, the sequences are read as they stand."""
        y = selective_scan(*self.scan_inputs(x, orders), self.D)
        gated = (_unsorted_sum(y, orders) if orders else y.squeeze(0)) * silu(self.gate_proj(x))
        return self.out_proj(self._scaled(gated))

    def scan_inputs(self, x: Tensor, orders: Orders | None) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The u, delta, A, B and C of `selective_scan`. That B, C and Δ depend on the input makes it selective."""
        sequences, length, _ = x.shape
        sorting = orders.forward if orders else torch.arange(length, device=x.device).expand(1, sequences, length)
        u = sorted_convolution(self.in_proj(x), sorting, self.conv_weight, self.conv_bias)
        dt, B, C = torch.bmm(u.flatten(1, 2), self.x_proj).split(self.splits, dim=-1)
        delta = torch.baddbmm(self.dt_bias, dt, self.dt_proj).view(u.shape)
        B, C = (self._scaled(matrix.unflatten(1, (sequences, length))).to(u.dtype) for matrix in (B, C))
        return u, delta, -self.A_log.exp(), B, C

    def silence(self, order: int) -> None:
        """With its C and D at 0, that order adds nothing to the sum."""
        self.x_proj[order, :, -self.splits[-1] :] = self.D[order] = 0

    def _scaled(self, values: Tensor) -> Tensor:
        return normalise(values) if self.normalised else values


class Attention(nn.Module):
    """Self-attention, which takes Mamba's place in the ablation and needs no order."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.heads = Linear(channels, 3 * channels)
        self.out_proj = Linear(channels, channels)

    def forward(self, x: Tensor, orders: Orders | None = None) -> Tensor:
        query, key, value = self.heads(x).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        return self.out_proj(scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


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


class ScanBlock(nn.Module):
    """The group block as two normalised residual branches: the scans, then an MLP."""

    def __init__(self, channels: int, orders: int, config: EncoderConfig) -> None:
        super().__init__()
        attends = config.mixer == "attention"
        self.mixer = Attention(channels) if attends else Mamba(channels, orders, config.states, config.expand, True)
        self.mix = mlp(channels, 2 * channels, channels, bias=False)

    def forward(self, x: Tensor, orders: Orders | None = None) -> Tensor:
        x = x + self.mixer(normalise(x), orders)
        return x + self.mix(normalise(x))


def _unsorted_sum(y: Tensor, orders: Orders) -> Tensor:
    groups, sequences, length, channels = y.shape
    starts = length * torch.arange(groups * sequences, device=y.device).view(groups, sequences, 1)
    rows = (orders.inverse + starts).flatten(1).T[None]
    summed = weighted_sum(y.reshape(1, -1, channels), rows, torch.ones(rows.shape, device=y.device))
    return summed.view(sequences, length, channels)


def _uniform(fan_in: int, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))
