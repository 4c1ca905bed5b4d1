"""Pooling over neighbours without ever building the (points, neighbours, channels) tensor."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .lanes import WIDTH, load, spread, store, where_equal, where_less
from .launch import launch, share_count, shared_kernel

Array = np.ndarray


class WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(index, weights)
        ctx.shape = values.shape
        out = values.new_empty(*index.shape[:2], values.shape[-1])
        ctx.work = out.numel() * index.shape[-1]
        launch(_sum_forward, index.shape[1], share_count(index.shape[1], ctx.work), values, index, weights, out)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        dvalues, clouds = torch.zeros(ctx.shape), ctx.shape[0]
        launch(_sum_backward, clouds, share_count(clouds, ctx.work), *ctx.saved_tensors, gradients[0], dvalues)
        return dvalues, None, None


class EdgeMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
        out = values.new_empty(*index.shape[:2], values.shape[-1])
        winners = torch.empty(out.shape, dtype=torch.bfloat16)  # which holds whole numbers up to 256 exactly
        ctx.work = 3 * out.numel() * index.shape[-1]
        shares = share_count(index.shape[1], ctx.work)
        launch(_max_forward, index.shape[1], shares, values, index, offsets, slopes, out, winners)
        ctx.save_for_backward(index, offsets, winners)
        ctx.shape = values.shape
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        clouds, _, channels = ctx.shape
        dvalues, dslopes = torch.zeros(ctx.shape), torch.zeros(clouds, 3, channels)
        shares = share_count(clouds, ctx.work)
        launch(_max_backward, clouds, shares, *ctx.saved_tensors, gradients[0], dvalues, dslopes)
        return dvalues, None, None, dslopes.sum(0)


@shared_kernel
def _sum_forward(share: int, start: int, stop: int, values: Array, index: Array, weights: Array, out: Array) -> None:
    for b in range(len(index)):
        for q in range(start, stop):
            for c in range(0, out.shape[2], WIDTH):
                summed = spread(0.0)
                for j in range(index.shape[2]):
                    summed += load(values, (b, index[b, q, j], c)) * weights[b, q, j]
                store(out, (b, q, c), summed)


@shared_kernel
def _sum_backward(share: int, start: int, stop: int, index: Array, weights: Array, dout: Array, dv: Array) -> None:
    for b in range(start, stop):
        for q in range(index.shape[1]):
            for j in range(index.shape[2]):
                row, weight = index[b, q, j], weights[b, q, j]
                for c in range(0, dout.shape[2], WIDTH):
                    store(dv, (b, row, c), load(dv, (b, row, c)) + load(dout, (b, q, c)) * weight)


@shared_kernel
def _max_forward(
    share: int, start: int, stop: int,
    values: Array, index: Array, offsets: Array, slopes: Array, out: Array, winners: Array,
) -> None:  # fmt: skip
    for b in range(len(index)):
        for q in range(start, stop):
            for c in range(0, out.shape[2], WIDTH):
                sx, sy, sz = load(slopes, (0, c)), load(slopes, (1, c)), load(slopes, (2, c))
                best, winner, place = spread(-np.inf), spread(0.0), spread(0.0)
                for j in range(index.shape[2]):
                    value = load(values, (b, index[b, q, j], c))
                    value = value + sx * offsets[b, q, j, 0] + sy * offsets[b, q, j, 1] + sz * offsets[b, q, j, 2]
                    winner = where_less(best, value, place, winner)
                    best = where_less(best, value, value, best)
                    place += 1.0
                store(out, (b, q, c), best)
                store(winners, (b, q, c), winner)


@shared_kernel
def _max_backward(
    share: int, start: int, stop: int,
    index: Array, offsets: Array, winners: Array, dout: Array, dv: Array, dslopes: Array,
) -> None:  # fmt: skip
    for b in range(start, stop):
        for q in range(index.shape[1]):
            for c in range(0, dout.shape[2], WIDTH):
                gradient, winner = load(dout, (b, q, c)), load(winners, (b, q, c))
                dx = dy = dz = place = spread(0.0)
                for j in range(index.shape[2]):
                    row, d = index[b, q, j], where_equal(winner, place, gradient, 0.0)
                    store(dv, (b, row, c), load(dv, (b, row, c)) + d)
                    dx, dy, dz = (
                        dx + d * offsets[b, q, j, 0],
                        dy + d * offsets[b, q, j, 1],
                        dz + d * offsets[b, q, j, 2],
                    )
                    place += 1.0
                for axis, d in enumerate((dx, dy, dz)):
                    store(dslopes, (b, axis, c), load(dslopes, (b, axis, c)) + d)
