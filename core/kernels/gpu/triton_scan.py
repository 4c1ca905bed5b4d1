# Triton reads a kernel's annotations as its own types, and its language is not Python's to a type checker.
# ruff: noqa: ANN001, ANN201, ANN202
# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false, reportIndexIssue=false
# pyright: reportOperatorIssue=false, reportInvalidTypeForm=false, reportGeneralTypeIssues=false
"""The selective scan in Triton.

A program is one warp. Each of its threads keeps sixteen steps of one channel in registers, and runs the recurrence over
them for one state after another, so that softplus is worked out once and threads need not talk. Thousands of short
sequences fill a GPU that way. A few long ones do not, so their states are shared among programs, whose parts are added.
Only the states between chunks of sixteen steps are kept for the backward pass.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

_OPTIONS = {"num_warps": 1, "enable_fp_fusion": True}
_STEPS, _LANES = tl.constexpr(16), tl.constexpr(32)
_REPLICAS = tl.constexpr(32)  # of dA and dD, so that thousands of programs do not queue to add to the same addresses
_LOG2_E = tl.constexpr(1.4426950408889634)
_ENOUGH_PROGRAMS = 512
_FEWEST_STATES = 4
# Told that these are aligned, Triton would give each thread four channels of four steps, to load them as vectors.
_BY_CHANNEL = ("u", "delta", "A", "D", "y", "carried", "dy", "du", "ddelta", "dA", "dD", "dlater")
# These follow the number of clouds, and Triton would compile again for a 1 and for a multiple of 16.
_BY_BATCH = ("sequences", "span")


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    length, channels = u.shape[2:]
    A, B, C = (tensor.mT for tensor in (A, B, C))
    later, spare = -length % _STEPS.value, -channels % _LANES.value
    if later or spare:  # which spares the kernels every mask
        u, delta = (pad(tensor, (0, spare, 0, later)) for tensor in (u, delta))
        A, B, C, D = pad(A, (0, spare)), pad(B, (0, later)), pad(C, (0, later)), pad(D, (0, spare))
    function: Any = _Scan.apply
    y = function(u.contiguous(), delta.contiguous(), *(tensor.float().contiguous() for tensor in (A, B, C, D)))
    return y[:, :, :length, :channels] if later or spare else y


class _Scan(torch.autograd.Function):
    """With A as (G, states, channels), and B and C as (G, S, states, L)."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
        (groups, sequences, length, channels), states = u.shape, A.shape[1]
        jobs, blocks = groups * sequences, channels // _LANES.value
        span = max(_FEWEST_STATES, triton.cdiv(states * jobs * blocks, _ENOUGH_PROGRAMS))
        ctx.grid = jobs, blocks, triton.cdiv(states, span)
        ctx.sizes = sequences, length, states, span, channels
        y, carried = _parts(u, ctx.grid), A.new_empty(max(1, jobs * (length // _STEPS.value - 1)), states, channels)
        with torch.cuda.device_of(u):
            forward_kernel[ctx.grid](u, delta, A, B, C, D, carried, y, *ctx.sizes, **_OPTIONS)
        ctx.save_for_backward(u, delta, A, B, C, D, carried)
        return _whole(y, u)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        u, delta, A, B, C, D, _ = saved = ctx.saved_tensors
        du, ddelta, dB, dC = _parts(u, ctx.grid), _parts(delta, ctx.grid), torch.zeros_like(B), torch.zeros_like(C)
        dA, dD = (A.new_zeros(len(A), _REPLICAS.value, *tensor.shape[1:]) for tensor in (A, D))
        dlater = A.new_empty(ctx.grid[0] if u.shape[2] > _STEPS.value else 1, *A.shape[1:])
        outputs = du, ddelta, dA, dB, dC, dD, dlater
        with torch.cuda.device_of(u):
            backward_kernel[ctx.grid](*saved, gradients[0].contiguous(), *outputs, *ctx.sizes, **_OPTIONS)
        return _whole(du, u), _whole(ddelta, delta), dA.sum(1), dB, dC, dD.sum(1)


def _parts(like: Tensor, grid: tuple[int, int, int]) -> Tensor:
    return torch.empty_like(like) if grid[2] == 1 else like.new_empty(grid[2], *like.shape, dtype=torch.float32)


def _whole(parts: Tensor, like: Tensor) -> Tensor:
    return parts if parts.ndim == like.ndim else parts.sum(0).to(like.dtype)


@triton.jit
def _program(sequences, length, states, span, CHANNELS: tl.constexpr):
    """This program's sequence, group, channels and range of states, and where its part of an output begins."""
    job, part = tl.program_id(0).to(tl.int64), tl.program_id(2)
    c = tl.program_id(1) * _LANES + tl.arange(0, _LANES)
    mine = part.to(tl.int64) * tl.num_programs(0) * length * CHANNELS
    return job, job // sequences, c, part * span, tl.minimum(part * span + span, states), mine


@triton.jit
def _tile(pointer, row, c, CHANNELS: tl.constexpr):
    return pointer + row * CHANNELS + c[None, :] + tl.arange(0, _STEPS)[:, None] * CHANNELS


@triton.jit
def _steps_of(pointer, sequence_state, chunk, length):
    return pointer + sequence_state * length + chunk * _STEPS + tl.arange(0, _STEPS)


@triton.jit
def _lanes(number):
    """For a mask, which Triton's interpreter cannot make of one truth value."""
    return tl.full((_LANES,), number, tl.int32)


@triton.jit
def _softplus(x):
    # log(1 + e) = 2 atanh(e / (2 + e)), whose series converges fast since its argument is at most a third.
    decay = tl.exp2(-tl.abs(x) * _LOG2_E)
    z = decay / (2.0 + decay)
    s = z * z
    return tl.maximum(x, 0.0) + z * (2.0 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9 + s * (2 / 11))))))


@triton.jit
def _row(tile, t: tl.constexpr):
    """It compiles to no instruction at all: a thread holds every row, and adding -0, unlike 0, changes nothing."""
    nothing = tl.full(tile.shape, -(2**31), tl.int32).to(tl.float32, bitcast=True)
    return tl.sum(tl.where(tl.arange(0, _STEPS)[:, None] == t, tile, nothing), 0)


@triton.jit
def _recur(decay, drive, state):
    """Each step's state, and the last."""
    h = drive
    for t in tl.static_range(_STEPS):
        state = _row(decay, t) * state + _row(drive, t)
        h = tl.where(tl.arange(0, _STEPS)[:, None] == t, state[None, :], h)
    return h, state


@triton.jit
def _recur_back(decay, pulled, dstate):
    """The gradient of each step's state, and that of the state before the first."""
    dh = pulled
    for back in tl.static_range(_STEPS):
        dstate += _row(pulled, _STEPS - 1 - back)
        dh = tl.where(tl.arange(0, _STEPS)[:, None] == _STEPS - 1 - back, dstate[None, :], dh)
        dstate *= _row(decay, _STEPS - 1 - back)
    return dh, dstate


@triton.jit(do_not_specialize=_BY_BATCH, do_not_specialize_on_alignment=_BY_CHANNEL)
def forward_kernel(u, delta, A, B, C, D, carried, y, sequences, length, states, span, CHANNELS: tl.constexpr):
    job, group, c, first_state, last_state, mine = _program(sequences, length, states, span, CHANNELS)
    chunks, skip = length // _STEPS, tl.where(first_state == 0, tl.load(D + group * CHANNELS + c), 0.0)
    for chunk in range(chunks):
        row = job * length + chunk * _STEPS
        x = tl.load(_tile(u, row, c, CHANNELS)).to(tl.float32)
        step = _softplus(tl.load(_tile(delta, row, c, CHANNELS)).to(tl.float32))
        drive, out = step * x, x * skip[None, :]
        for n in range(first_state, last_state):
            rate = tl.load(A + (group * states + n) * CHANNELS + c) * _LOG2_E
            after = carried + ((job * (chunks - 1) + chunk) * states + n) * CHANNELS + c
            state = tl.load(after - states * CHANNELS, mask=_lanes(chunk) > 0, other=0.0)
            b = tl.load(_steps_of(B, job * states + n, chunk, length))[:, None]
            h, state = _recur(tl.exp2(step * rate[None, :]), drive * b, state)
            out += h * tl.load(_steps_of(C, job * states + n, chunk, length))[:, None]
            tl.store(after, state, mask=_lanes(chunk) < chunks - 1)
        tl.store(_tile(y + mine, row, c, CHANNELS), out)
        tl.debug_barrier()  # the next chunk reads what this one stored


@triton.jit(do_not_specialize=_BY_BATCH, do_not_specialize_on_alignment=_BY_CHANNEL)
def backward_kernel(
    u, delta, A, B, C, D, carried, dy, du, ddelta, dA, dB, dC, dD, dlater,
    sequences, length, states, span, CHANNELS: tl.constexpr,
):  # fmt: skip
    job, group, c, first_state, last_state, mine = _program(sequences, length, states, span, CHANNELS)
    chunks, skip = length // _STEPS, tl.where(first_state == 0, tl.load(D + group * CHANNELS + c), 0.0)
    replica, dskip = group * _REPLICAS + job % _REPLICAS, tl.zeros((_LANES,), tl.float32)
    for back in range(chunks):
        chunk = chunks - 1 - back
        row = job * length + chunk * _STEPS
        step = _softplus(tl.load(_tile(delta, row, c, CHANNELS)).to(tl.float32))
        drive = step * tl.load(_tile(u, row, c, CHANNELS)).to(tl.float32)
        dout = tl.load(_tile(dy, row, c, CHANNELS)).to(tl.float32)
        dstep, ddrive = tl.zeros_like(step), tl.zeros_like(step)
        for n in range(first_state, last_state):
            rate = tl.load(A + (group * states + n) * CHANNELS + c)
            before = carried + ((job * (chunks - 1) + chunk - 1) * states + n) * CHANNELS + c
            later = dlater + (job * states + n) * CHANNELS + c
            b = tl.load(_steps_of(B, job * states + n, chunk, length))[:, None]
            pulled = dout * tl.load(_steps_of(C, job * states + n, chunk, length))[:, None]
            decay = tl.exp2(step * (rate * _LOG2_E)[None, :])
            h, _ = _recur(decay, drive * b, tl.load(before, mask=_lanes(chunk) > 0, other=0.0))
            dh, dstate = _recur_back(decay, pulled, tl.load(later, mask=_lanes(back) > 0, other=0.0))
            tl.store(later, dstate, mask=_lanes(chunk) > 0)
            dexponent = dh * (h - drive * b)
            dstep += dexponent * rate[None, :]
            ddrive += dh * b
            tl.atomic_add(dA + (replica * states + n) * CHANNELS + c, tl.sum(dexponent * step, 0), sem="relaxed")
            tl.atomic_add(_steps_of(dB, job * states + n, chunk, length), tl.sum(dh * drive, 1), sem="relaxed")
            tl.atomic_add(_steps_of(dC, job * states + n, chunk, length), tl.sum(h * dout, 1), sem="relaxed")
        x = tl.load(_tile(u, row, c, CHANNELS)).to(tl.float32)
        slope = tl.sigmoid(tl.load(_tile(delta, row, c, CHANNELS)).to(tl.float32))
        tl.store(_tile(du + mine, row, c, CHANNELS), ddrive * step + dout * skip[None, :])
        tl.store(_tile(ddelta + mine, row, c, CHANNELS), (dstep + ddrive * x) * slope)
        dskip += tl.sum(dout * x, 0)
        tl.debug_barrier()
    tl.atomic_add(dD + replica * CHANNELS + c, dskip, mask=_lanes(first_state) == 0, sem="relaxed")
