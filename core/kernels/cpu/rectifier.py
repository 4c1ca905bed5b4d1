"""Adding a bias and ReLU in one pass. Torch takes three, and its gradient of ReLU is slow in bfloat16."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .launch import launch, share_count, shared_kernel
from .simd import WIDTH, add_to, load, store, where_less

Array = np.ndarray


class Rectifier(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, bias: Tensor) -> Tensor:
        y = x.new_empty(x.shape)
        rows = y.view(-1, len(bias))
        ctx.shares = share_count(len(rows), x.numel())
        launch(_forward, len(rows), ctx.shares, x.reshape(rows.shape), bias, rows)
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        (y,) = ctx.saved_tensors
        rows = y.view(-1, y.shape[-1])
        dx, dbias = torch.empty_like(rows), rows.new_zeros(ctx.shares, rows.shape[1], dtype=torch.float32)
        launch(_backward, len(rows), ctx.shares, rows, gradients[0].reshape(rows.shape), dx, dbias)
        return dx.view(y.shape), dbias.sum(0)


@shared_kernel
def _forward(share: int, start: int, stop: int, x: Array, bias: Array, y: Array) -> None:
    for row in range(start, stop):
        for c in range(0, x.shape[1], WIDTH):
            z = load(x, (row, c)) + load(bias, (c,))
            store(y, (row, c), where_less(z, 0.0, 0.0, z))


@shared_kernel
def _backward(share: int, start: int, stop: int, y: Array, dy: Array, dx: Array, dbias: Array) -> None:
    for row in range(start, stop):
        for c in range(0, y.shape[1], WIDTH):
            d = where_less(0.0, load(y, (row, c)), load(dy, (row, c)), 0.0)
            store(dx, (row, c), d)
            add_to(dbias, (share, c), d)
