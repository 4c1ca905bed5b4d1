"""Pooling over neighbours without ever building the (points, neighbours, channels) tensor."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .launch import helper, launch, share_count, shared_kernel
from .simd import WIDTH, add_to, load, load_one, spread, store, where_equal, where_less

Array = np.ndarray


class WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(index, weights)
        out = values.new_empty(*index.shape[:2], values.shape[-1])
        ctx.shape, ctx.work, jobs = values.shape, out.numel() * index.shape[-1], index.shape[:2].numel()
        launch(_sum_forward, jobs, share_count(jobs, ctx.work), values, index, weights, out)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        dvalues, jobs = gradients[0].new_empty(ctx.shape), _columns(ctx.shape)
        launch(_sum_backward, jobs, share_count(jobs, ctx.work), *ctx.saved_tensors, gradients[0], dvalues)
        return dvalues, None, None


class EdgeMax(torch.autograd.Function):
    """`reference.edge_features` or, if `own` has no channels, `reference.edge_max`."""

    @staticmethod
    def forward(
        ctx: Any, own: Tensor, values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor, first: int, keep: bool
    ) -> Tensor:
        (clouds, count, _), channels = index.shape, values.shape[-1]
        out = values.new_empty(clouds, count, own.shape[-1] + channels)
        # bfloat16 holds whole numbers up to 256 exactly.
        winners = values.new_empty(keep * clouds, count, channels, dtype=torch.bfloat16)
        ctx.shape, ctx.first, ctx.work = values.shape, first, 3 * index.numel() * channels
        shares = share_count(clouds * count, ctx.work)
        launch(_max_forward, clouds * count, shares, own, values, index, offsets, slopes, first, out, winners)
        ctx.save_for_backward(index, offsets, winners)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (clouds, _, channels), dout, jobs = ctx.shape, gradients[0], _columns(ctx.shape)
        dvalues, dslopes = dout.new_empty(ctx.shape), dout.new_empty(clouds, 3, channels, dtype=torch.float32)
        launch(_max_backward, jobs, share_count(jobs, ctx.work), *ctx.saved_tensors, ctx.first, dout, dvalues, dslopes)
        return dout[..., :-channels], dvalues, None, None, dslopes.sum(0), None, None


def offsets(points: Tensor, centres: Tensor, index: Tensor, radius: float) -> Tensor:
    out, jobs = points.new_empty(*index.shape, 3), index.shape[:2].numel()
    launch(_offsets, jobs, share_count(jobs, 8 * out.numel()), points, centres, index, np.float32(radius), out)
    return out


def _columns(shape: torch.Size) -> int:
    """A backward job is sixteen channels of one cloud: no two add to the same sums, and those fit in the cache."""
    return shape[0] * shape[2] // WIDTH


@shared_kernel
def _offsets(
    share: int, start: int, stop: int, points: Array, centres: Array, index: Array, radius: float, out: Array
) -> None:
    scale = np.float32(1) / radius
    for job in range(start, stop):
        b, q = divmod(job, index.shape[1])
        x, y, z = centres[b, q, 0], centres[b, q, 1], centres[b, q, 2]
        for j in range(index.shape[2]):
            row = np.uint64(index[b, q, j])
            dx, dy, dz = points[b, row, 0] - x, points[b, row, 1] - y, points[b, row, 2] - z
            out[b, q, j, 0], out[b, q, j, 1], out[b, q, j, 2] = dx * scale, dy * scale, dz * scale


@shared_kernel
def _sum_forward(share: int, start: int, stop: int, values: Array, index: Array, weights: Array, out: Array) -> None:
    for job in range(start, stop):
        b, q = divmod(job, index.shape[1])
        for c in range(0, out.shape[2], WIDTH):
            summed = spread(0.0)
            for j in range(index.shape[2]):
                summed += load(values, (b, index[b, q, j], c)) * load_one(weights, (b, q, j))
            store(out, (b, q, c), summed)


@shared_kernel
def _sum_backward(share: int, start: int, stop: int, index: Array, weights: Array, dout: Array, dv: Array) -> None:
    sums = np.zeros((dv.shape[1], WIDTH), np.float32)
    for job in range(start, stop):
        b, c = divmod(job * WIDTH, dv.shape[2])
        for q in range(index.shape[1]):
            gradient = load(dout, (b, q, c))
            for j in range(index.shape[2]):
                add_to(sums, (index[b, q, j], 0), gradient * load_one(weights, (b, q, j)))
        _drain(sums, dv, b, c)


@shared_kernel
def _max_forward(
    share: int, start: int, stop: int,
    own: Array, values: Array, index: Array, offsets: Array, slopes: Array, first: int, out: Array, winners: Array,
) -> None:  # fmt: skip
    joined = own.shape[2]
    for job in range(start, stop):
        b, q = divmod(job, index.shape[1])
        for c in range(0, values.shape[2], WIDTH):
            sx, sy, sz = load(slopes, (0, c)), load(slopes, (1, c)), load(slopes, (2, c))
            best, winner, place = spread(-np.inf), spread(0.0), spread(0.0)
            for j in range(index.shape[2]):
                value = load(values, (b, index[b, q, j], c)) + sx * load_one(offsets, (b, q, j, 0))
                value = value + sy * load_one(offsets, (b, q, j, 1)) + sz * load_one(offsets, (b, q, j, 2))
                if len(winners):
                    winner, place = where_less(best, value, place, winner), place + 1.0
                best = where_less(best, value, value, best)
            if len(winners):
                store(winners, (b, q, c), winner)
            if joined:
                store(out, (b, q, c), load(own, (b, q, c)))
                best -= load(values, (b, first + q, c))
            store(out, (b, q, joined + c), best)


@shared_kernel
def _max_backward(
    share: int, start: int, stop: int,
    index: Array, offsets: Array, winners: Array, first: int, dout: Array, dv: Array, dslopes: Array,
) -> None:  # fmt: skip
    joined, sums = dout.shape[2] - dv.shape[2], np.zeros((dv.shape[1], WIDTH), np.float32)
    for job in range(start, stop):
        b, c = divmod(job * WIDTH, dv.shape[2])
        dsx = dsy = dsz = spread(0.0)
        for q in range(index.shape[1]):
            gradient, winner = load(dout, (b, q, joined + c)), load(winners, (b, q, c))
            dx = dy = dz = place = spread(0.0)
            for j in range(index.shape[2]):
                d = where_equal(winner, place, gradient, 0.0)
                add_to(sums, (index[b, q, j], 0), d)
                dx += d * load_one(offsets, (b, q, j, 0))
                dy += d * load_one(offsets, (b, q, j, 1))
                dz += d * load_one(offsets, (b, q, j, 2))
                place += 1.0
            dsx, dsy, dsz = dsx + dx, dsy + dy, dsz + dz
            if joined:
                add_to(sums, (first + q, 0), 0.0 - gradient)
        for axis, d in enumerate((dsx, dsy, dsz)):
            store(dslopes, (b, axis, c), d)
        _drain(sums, dv, b, c)


@helper
def _drain(sums: Array, dv: Array, b: int, c: int) -> None:
    for row in range(len(sums)):
        store(dv, (b, row, c), load(sums, (row, 0)))
        store(sums, (row, 0), spread(0.0))
