# Triton reads a kernel's annotations as its own types, and its language is not Python's to a type checker.
# ruff: noqa: ANN001, ANN201
# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false, reportInvalidTypeForm=false
# pyright: reportOperatorIssue=false, reportAttributeAccessIssue=false, reportGeneralTypeIssues=false
"""The maximum over neighbours in Triton, without the (points, neighbours, channels) tensor ever reaching memory."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_ROWS, _CHANNELS = tl.constexpr(32), tl.constexpr(32)
_SIZES = ("rows", "count", "size", "k")


def edge_max(values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
    function: Any = _EdgeMax.apply
    return function(values.contiguous(), index.contiguous(), offsets.float().contiguous(), slopes.float().contiguous())


class _EdgeMax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
        (clouds, count, k), (_, size, channels) = index.shape, values.shape
        out = values.new_empty(clouds, count, channels)
        winners = torch.empty_like(out, dtype=torch.int8)
        ctx.grid = triton.cdiv(clouds * count, _ROWS.value), triton.cdiv(channels, _CHANNELS.value)
        ctx.sizes, ctx.shape = (clouds * count, count, size, k, channels), values.shape
        with torch.cuda.device_of(values):
            pooling_kernel[ctx.grid](values, index, offsets, slopes, out, winners, *ctx.sizes)
        ctx.save_for_backward(index, offsets, winners)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        index, offsets, winners = ctx.saved_tensors
        dout = gradients[0].contiguous()
        dvalues, dslopes = offsets.new_zeros(ctx.shape), offsets.new_empty(ctx.grid[0], 3, ctx.shape[2])
        with torch.cuda.device_of(dout):
            unpooling_kernel[ctx.grid](index, offsets, winners, dout, dvalues, dslopes, *ctx.sizes)
        return dvalues.to(dout.dtype), None, None, dslopes.sum(0)


@triton.jit(do_not_specialize=_SIZES)
def pooling_kernel(values, index, offsets, slopes, out, winners, rows, count, size, k, channels):
    # A row past the end repeats the last, and stores what that one does.
    row = tl.minimum(tl.program_id(0).to(tl.int64) * _ROWS + tl.arange(0, _ROWS), rows - 1)[:, None]
    c = tl.program_id(1) * _CHANNELS + tl.arange(0, _CHANNELS)[None, :]
    inside, first = c < channels, row // count * size
    sx, sy = tl.load(slopes + c, mask=inside), tl.load(slopes + channels + c, mask=inside)
    sz = tl.load(slopes + 2 * channels + c, mask=inside)
    best, winner = tl.full((_ROWS, _CHANNELS), float("-inf"), tl.float32), tl.zeros((_ROWS, _CHANNELS), tl.int32)
    for j in range(k):
        edge = row * k + j
        value = tl.load(values + (first + tl.load(index + edge)) * channels + c, mask=inside).to(tl.float32)
        value += sx * tl.load(offsets + 3 * edge) + sy * tl.load(offsets + 3 * edge + 1)
        value += sz * tl.load(offsets + 3 * edge + 2)
        best, winner = tl.where(value > best, value, best), tl.where(value > best, j, winner)
    tl.store(out + row * channels + c, best, mask=inside)
    tl.store(winners + row * channels + c, winner.to(tl.int8), mask=inside)


@triton.jit(do_not_specialize=_SIZES)
def unpooling_kernel(index, offsets, winners, dout, dvalues, dslopes, rows, count, size, k, channels):
    row = (tl.program_id(0).to(tl.int64) * _ROWS + tl.arange(0, _ROWS))[:, None]
    c = tl.program_id(1) * _CHANNELS + tl.arange(0, _CHANNELS)
    at, inside = row * channels + c[None, :], (row < rows) & (c < channels)[None, :]
    gradient = tl.load(dout + at, mask=inside, other=0.0).to(tl.float32)
    edge = row * k + tl.load(winners + at, mask=inside, other=0).to(tl.int64)
    source = row // count * size + tl.load(index + edge, mask=inside, other=0)
    tl.atomic_add(dvalues + source * channels + c[None, :], gradient, mask=inside, sem="relaxed")
    for axis in tl.static_range(3):
        part = tl.sum(gradient * tl.load(offsets + 3 * edge + axis, mask=inside, other=0.0), 0)
        tl.store(dslopes + (3 * tl.program_id(0) + axis) * channels + c, part, mask=c < channels)
