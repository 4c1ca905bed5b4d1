# Triton reads a kernel's annotations as its own types, and its language is not Python's to a type checker.
# ruff: noqa: ANN001, ANN201, ANN202
# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false, reportIndexIssue=false
# pyright: reportOperatorIssue=false, reportInvalidTypeForm=false, reportGeneralTypeIssues=false
"""The selective scan in Triton.

A program takes one sequence and a block of channels, and scans sixteen steps at a time in parallel. A neighbour
sequence is then one or two chunks with no idle lanes; a long one carries its state from chunk to chunk. Only those
carried states are kept for the backward pass.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

CHUNK = 16
_TILE = 4096  # steps × channels × states that a program holds in registers
_REPLICAS = 32  # of dA and dD, so that thousands of programs do not queue to add to the same addresses


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    function: Any = _Scan.apply
    return function(*(tensor.contiguous() for tensor in (u, delta, A.float(), B, C, D.float())))


def block_sizes(channels: int, states: int) -> dict[str, int]:
    padded = triton.next_power_of_2(states)
    block = max(1, min(triton.next_power_of_2(channels), _TILE // (CHUNK * padded)))
    return {"STEPS": CHUNK, "CHANNELS": block, "STATES": padded}


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
        groups, sequences, length, channels = u.shape
        ctx.sizes, ctx.blocks = (sequences, length, channels, A.shape[2]), block_sizes(channels, A.shape[2])
        ctx.grid = (groups * sequences, triton.cdiv(channels, ctx.blocks["CHANNELS"]))
        keep = any(ctx.needs_input_grad)
        y = torch.empty_like(u)
        carried = A.new_empty(max(1, keep * groups * sequences * ((length - 1) // CHUNK)), *A.shape[1:])
        with torch.cuda.device_of(u):
            forward_kernel[ctx.grid](u, delta, A, B, C, D, y, carried, *ctx.sizes, KEEP=int(keep), **ctx.blocks)
        ctx.save_for_backward(u, delta, A, B, C, D, carried)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        u, delta, A, B, C, D, carried = ctx.saved_tensors
        du, ddelta = torch.empty_like(u), torch.empty_like(delta)
        dB, dC = A.new_zeros(B.shape), A.new_zeros(C.shape)
        dA, dD = (A.new_zeros(len(A), _REPLICAS, *tensor.shape[1:]) for tensor in (A, D))
        outputs = (du, ddelta, dA, dB, dC, dD)
        with torch.cuda.device_of(u):
            inputs = (u, delta, A, B, C, D, carried, gradients[0].contiguous())
            backward_kernel[ctx.grid](*inputs, *outputs, *ctx.sizes, REPLICAS=_REPLICAS, **ctx.blocks)
        return du, ddelta, dA.sum(1), dB.to(B.dtype), dC.to(C.dtype), dD.sum(1)


@triton.jit
def _then(decay, drive, next_decay, next_drive):
    return decay * next_decay, drive * next_decay + next_drive


@triton.jit
def _read(pointer, mask):
    return tl.load(pointer, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def _step(pointer, mask):
    """Softplus. Past the end it is 0, which leaves the state as it is."""
    x = _read(pointer, mask)
    small = tl.exp(-tl.abs(x))
    tail = tl.where(small < 1e-3, small - 0.5 * small * small, tl.log(1.0 + small))
    return tl.where(mask, tl.maximum(x, 0.0) + tail, 0.0)


@triton.jit
def _row(tile, row, STEPS: tl.constexpr):
    return tl.sum(tl.where(tl.arange(0, STEPS)[:, None, None] == row, tile, 0.0), 0)


@triton.jit
def forward_kernel(
    u, delta, A, B, C, D, y, carried, sequences, length, channels, states,
    KEEP: tl.constexpr, STEPS: tl.constexpr, CHANNELS: tl.constexpr, STATES: tl.constexpr,
):  # fmt: skip
    job = tl.program_id(0).to(tl.int64)
    group, chunks = job // sequences, tl.cdiv(length, STEPS)
    c, n = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS), tl.arange(0, STATES)
    cn, has_cn = c[:, None] * states + n[None, :], (c < channels)[:, None] & (n < states)[None, :]
    rates = _read(A + group * channels * states + cn, has_cn)
    skip = _read(D + group * channels + c, c < channels)
    state = tl.zeros((CHANNELS, STATES), tl.float32)
    for chunk in range(chunks):
        t = chunk * STEPS + tl.arange(0, STEPS)
        tc, has_tc = (
            (job * length + t)[:, None] * channels + c[None, :],
            (t < length)[:, None] & (c < channels)[None, :],
        )
        tn, has_tn = (job * length + t)[:, None] * states + n[None, :], (t < length)[:, None] & (n < states)[None, :]
        x, step = _read(u + tc, has_tc), _step(delta + tc, has_tc)
        drive = (step * x)[:, :, None] * _read(B + tn, has_tn)[:, None, :]
        decayed, h = tl.associative_scan((tl.exp(step[:, :, None] * rates[None, :, :]), drive), 0, _then)
        h += decayed * state[None, :, :]
        tl.store(y + tc, tl.sum(h * _read(C + tn, has_tn)[:, None, :], 2) + x * skip[None, :], mask=has_tc)
        state = _row(h, STEPS - 1, STEPS)
        if chunk < KEEP * (chunks - 1):
            tl.store(carried + (job * (chunks - 1) + chunk) * channels * states + cn, state, mask=has_cn)


@triton.jit
def backward_kernel(
    u, delta, A, B, C, D, carried, dy, du, ddelta, dA, dB, dC, dD, sequences, length, channels, states,
    REPLICAS: tl.constexpr, STEPS: tl.constexpr, CHANNELS: tl.constexpr, STATES: tl.constexpr,
):  # fmt: skip
    job = tl.program_id(0).to(tl.int64)
    group, chunks = job // sequences, tl.cdiv(length, STEPS)
    c, n = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS), tl.arange(0, STATES)
    cn, has_cn = c[:, None] * states + n[None, :], (c < channels)[:, None] & (n < states)[None, :]
    rates = _read(A + group * channels * states + cn, has_cn)
    skip = _read(D + group * channels + c, c < channels)
    dlater, drates = tl.zeros((CHANNELS, STATES), tl.float32), tl.zeros((CHANNELS, STATES), tl.float32)
    dskip = tl.zeros((CHANNELS,), tl.float32)
    for back in range(chunks):
        chunk = chunks - 1 - back
        t = chunk * STEPS + tl.arange(0, STEPS)
        tc, has_tc = (
            (job * length + t)[:, None] * channels + c[None, :],
            (t < length)[:, None] & (c < channels)[None, :],
        )
        tn, has_tn = (job * length + t)[:, None] * states + n[None, :], (t < length)[:, None] & (n < states)[None, :]
        x, step, dout = _read(u + tc, has_tc), _step(delta + tc, has_tc), _read(dy + tc, has_tc)
        b = _read(B + tn, has_tn)[:, None, :]
        drive = (step * x)[:, :, None] * b
        decayed, h = tl.associative_scan((tl.exp(step[:, :, None] * rates[None, :, :]), drive), 0, _then)
        if chunk > 0:
            h += (
                decayed * _read(carried + (job * (chunks - 1) + chunk - 1) * channels * states + cn, has_cn)[None, :, :]
            )

        next_step = _step(delta + tc + channels, has_tc & (t + 1 < length)[:, None])
        pulled = dout[:, :, None] * _read(C + tn, has_tn)[:, None, :]
        next_decay = tl.exp(next_step[:, :, None] * rates[None, :, :])
        decayed, dh = tl.associative_scan((next_decay, pulled), 0, _then, reverse=True)
        dh += decayed * dlater[None, :, :]
        dlater = _row(dh, 0, STEPS)

        dexponent, ddrive = dh * (h - drive), tl.sum(dh * b, 2)
        dstep = tl.sum(dexponent * rates[None, :, :], 2) + ddrive * x
        tl.store(du + tc, ddrive * step + dout * skip[None, :], mask=has_tc)
        tl.store(ddelta + tc, dstep * tl.sigmoid(_read(delta + tc, has_tc)), mask=has_tc)
        tl.atomic_add(dB + tn, tl.sum(dh * (step * x)[:, :, None], 1), mask=has_tn)
        tl.atomic_add(dC + tn, tl.sum(h * dout[:, :, None], 1), mask=has_tn)
        drates += tl.sum(dexponent * step[:, :, None], 0)
        dskip += tl.sum(dout * x, 0)
    replica = group * REPLICAS + job % REPLICAS
    tl.atomic_add(dA + replica * channels * states + cn, drates, mask=has_cn)
    tl.atomic_add(dD + replica * channels + c, dskip, mask=c < channels)
