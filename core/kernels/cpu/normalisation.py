"""Normalisations. Torch's are made for far wider rows than ours, and take five to ten times as long on them."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .launch import helper, launch, share_count, shared_kernel
from .simd import WIDTH, add_to, load, spread, store, total, where_less

Array = np.ndarray
EPSILON = 1e-5
LEAK = 0.01


class RootMeanSquare(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        y, scales = rows.new_empty(rows.shape), rows.new_empty(len(rows), dtype=torch.float32)
        ctx.shares = share_count(len(rows), x.numel())
        launch(_forward, len(rows), ctx.shares, rows, y, scales)
        ctx.save_for_backward(y, scales)
        return y.view(x.shape)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        y, scales = ctx.saved_tensors
        dx = torch.empty_like(y)
        launch(_backward, len(y), ctx.shares, y, scales, gradients[0].reshape(y.shape), dx)
        return dx.view(gradients[0].shape)


@shared_kernel
def _forward(share: int, start: int, stop: int, x: Array, y: Array, scales: Array) -> None:
    channels = x.shape[1]
    for row in range(start, stop):
        squares = spread(0.0)
        for c in range(0, channels, WIDTH):
            squares += load(x, (row, c)) * load(x, (row, c))
        scales[row] = scale = np.float32(1) / np.sqrt(total(squares) / np.float32(channels) + np.float32(EPSILON))
        for c in range(0, channels, WIDTH):
            store(y, (row, c), load(x, (row, c)) * scale)


@shared_kernel
def _backward(share: int, start: int, stop: int, y: Array, scales: Array, dy: Array, dx: Array) -> None:
    channels = y.shape[1]
    for row in range(start, stop):
        products = spread(0.0)
        for c in range(0, channels, WIDTH):
            products += load(y, (row, c)) * load(dy, (row, c))
        along = total(products) / np.float32(channels)
        for c in range(0, channels, WIDTH):
            store(dx, (row, c), (load(dy, (row, c)) - load(y, (row, c)) * along) * scales[row])


class LeakyGroupNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, groups: int, weight: Tensor, bias: Tensor) -> Tensor:
        y, moments = x.new_empty(x.shape), weight.new_empty(len(x), 2, x.shape[2])
        ctx.shares, ctx.groups = share_count(len(x), 4 * x.numel()), groups
        launch(_group_forward, len(x), ctx.shares, x, groups, weight, bias, y, moments)
        ctx.save_for_backward(x, weight, bias, moments)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, moments = ctx.saved_tensors
        dx, daffine = x.new_empty(x.shape), weight.new_zeros(ctx.shares, 2, x.shape[2])
        launch(_group_backward, len(x), ctx.shares, x, ctx.groups, weight, bias, moments, gradients[0], dx, daffine)
        return dx, None, *daffine.sum(0)


@helper
def _average_in_groups(sums: Array, row: int, groups: int, length: int) -> None:
    """Replace each channel's sum over the sequence by its group's mean."""
    size = sums.shape[1] // groups
    for first in range(0, sums.shape[1], size):
        summed = np.float32(0)
        for c in range(first, first + size):
            summed += sums[row, c]
        summed /= np.float32(size * length)
        for c in range(first, first + size):
            sums[row, c] = summed


@shared_kernel
def _group_forward(
    share: int, start: int, stop: int, x: Array, groups: int, weight: Array, bias: Array, y: Array, moments: Array
) -> None:
    _, length, channels = x.shape
    sums = np.empty((2, channels), np.float32)
    for s in range(start, stop):
        sums[:] = 0
        for t in range(length):
            for c in range(0, channels, WIDTH):
                add_to(sums, (0, c), load(x, (s, t, c)))
        _average_in_groups(sums, 0, groups, length)
        for t in range(length):
            for c in range(0, channels, WIDTH):
                centred = load(x, (s, t, c)) - load(sums, (0, c))
                add_to(sums, (1, c), centred * centred)
        _average_in_groups(sums, 1, groups, length)
        for c in range(channels):
            moments[s, 0, c], moments[s, 1, c] = sums[0, c], np.float32(1) / np.sqrt(sums[1, c] + np.float32(EPSILON))
        for t in range(length):
            for c in range(0, channels, WIDTH):
                z = _standard(x, moments, s, t, c) * load(weight, (c,)) + load(bias, (c,))
                store(y, (s, t, c), where_less(0.0, z, z, z * LEAK))


@helper
def _standard(x: Array, moments: Array, s: int, t: int, c: int) -> Any:
    return (load(x, (s, t, c)) - load(moments, (s, 0, c))) * load(moments, (s, 1, c))


@shared_kernel
def _group_backward(
    share: int, start: int, stop: int,
    x: Array, groups: int, weight: Array, bias: Array, moments: Array, dy: Array, dx: Array, daffine: Array,
) -> None:  # fmt: skip
    _, length, channels = x.shape
    sums, dz = np.empty((2, channels), np.float32), np.empty((length, channels), np.float32)
    for s in range(start, stop):
        sums[:] = 0
        for t in range(length):
            for c in range(0, channels, WIDTH):
                standard, d = _standard(x, moments, s, t, c), load(dy, (s, t, c))
                d = where_less(0.0, standard * load(weight, (c,)) + load(bias, (c,)), d, d * LEAK)
                store(dz, (t, c), d)
                add_to(sums, (0, c), d * standard)
                add_to(sums, (1, c), d)
        for row in range(2):
            for c in range(0, channels, WIDTH):
                add_to(daffine, (share, row, c), load(sums, (row, c)))
                store(sums, (row, c), load(sums, (row, c)) * load(weight, (c,)))
            _average_in_groups(sums, row, groups, length)
        for t in range(length):
            for c in range(0, channels, WIDTH):
                d = load(dz, (t, c)) * load(weight, (c,)) - load(sums, (1, c))
                store(
                    dx, (s, t, c), (d - _standard(x, moments, s, t, c) * load(sums, (0, c))) * load(moments, (s, 1, c))
                )
