"""Sorting, the causal convolution and SiLU in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .activations import sigmoid
from .launch import launch, share_count, shared_kernel
from .simd import WIDTH, add_to, load, spread, store

Array = np.ndarray
TAPS = 4


class SortedConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, orders: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, orders, weight, bias)
        y = x.new_empty(len(orders), *x.shape)
        ctx.shares = share_count(len(x), 8 * y.numel())
        launch(_forward, len(x), ctx.shares, x, orders, weight, bias, y)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, orders, weight, bias = ctx.saved_tensors
        dx = x.new_empty(x.shape)
        dweight, dbias = (tensor.new_zeros(ctx.shares, *tensor.shape) for tensor in (weight, bias))
        launch(_backward, len(x), ctx.shares, x, orders, weight, bias, gradients[0], dx, dweight, dbias)
        return dx, None, dweight.sum(0), dbias.sum(0)


@shared_kernel
def _forward(share: int, start: int, stop: int, x: Array, orders: Array, w: Array, bias: Array, y: Array) -> None:
    groups, _, length, channels = y.shape
    for s in range(start, stop):
        for g in range(groups):
            for c in range(0, channels, WIDTH):
                w0, w1, w2, w3 = load(w, (g, 0, c)), load(w, (g, 1, c)), load(w, (g, 2, c)), load(w, (g, 3, c))
                x0 = x1 = x2 = spread(0.0)
                for t in range(length):
                    x3 = load(x, (s, orders[g, s, t], c))
                    z = load(bias, (g, c)) + w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3
                    store(y, (g, s, t, c), z * sigmoid(z))
                    x0, x1, x2 = x1, x2, x3


@shared_kernel
def _backward(
    share: int, start: int, stop: int,
    x: Array, orders: Array, w: Array, bias: Array, dy: Array, dx: Array, dw: Array, dbias: Array,
) -> None:  # fmt: skip
    groups, _, length, channels = dy.shape
    dz = np.zeros((length + TAPS, WIDTH), np.float32)
    summed = np.empty((length, WIDTH), np.float32)
    for s in range(start, stop):
        for c in range(0, channels, WIDTH):
            summed[:] = 0
            for g in range(groups):
                w0, w1, w2, w3 = load(w, (g, 0, c)), load(w, (g, 1, c)), load(w, (g, 2, c)), load(w, (g, 3, c))
                x0 = x1 = x2 = d0 = d1 = d2 = d3 = db = spread(0.0)
                for t in range(length):
                    x3 = load(x, (s, orders[g, s, t], c))
                    z = load(bias, (g, c)) + w0 * x0 + w1 * x1 + w2 * x2 + w3 * x3
                    gate = sigmoid(z)
                    d = load(dy, (g, s, t, c)) * gate * (1.0 + z * (1.0 - gate))
                    store(dz, (t, 0), d)
                    d0, d1, d2, d3, db = d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3, db + d
                    x0, x1, x2 = x1, x2, x3
                for tap, d in enumerate((d0, d1, d2, d3)):
                    add_to(dw, (share, g, tap, c), d)
                add_to(dbias, (share, g, c), db)
                for t in range(length):
                    row = orders[g, s, t]
                    d = load(summed, (row, 0)) + w3 * load(dz, (t, 0)) + w2 * load(dz, (t + 1, 0))
                    store(summed, (row, 0), d + w1 * load(dz, (t + 2, 0)) + w0 * load(dz, (t + 3, 0)))
            for t in range(length):
                store(dx, (s, t, c), load(summed, (t, 0)))
