"""The selective scan, fused.

It takes 32 steps, sixteen channels and four states at a time, so that the states stay in registers and all else in the
cache. A neighbour sequence is one such chunk. Only the states between a longer one's chunks are kept for the backward
pass, which works out the rest again.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .activations import LOG2_E, sigmoid, softplus
from .launch import helper, launch, share_count, shared_kernel
from .simd import WIDTH, add_to, exp2, four_lanes, load, load_one, spread, store, store_totals

Array = np.ndarray
CHUNK = 32
_TILE = 4
# What `work` (blocks of channels, CHUNK, 5, WIDTH) holds for each step.
_STEP, _DRIVE, _OUT, _DSTEP, _DDRIVE = range(5)


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    channels = u.shape[-1]
    if idle_states := -A.shape[-1] % _TILE:
        A, B, C = (pad(tensor, (0, idle_states)) for tensor in (A, B, C))
    A = A.transpose(1, 2)
    if spare := -channels % WIDTH:
        u, delta, A, D = (pad(tensor, (0, spare)) for tensor in (u, delta, A, D))
    inputs = u, delta.to(u.dtype), *(tensor.float().contiguous() for tensor in (A, B, C, D))
    learns = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    y: Any = _Scan.apply(*inputs) if learns else _scanned(*inputs, checkpoints=0)[0]
    return y[..., :channels] if spare else y


def _scanned(u: Tensor, delta: Tensor, A: Tensor, *others: Tensor, checkpoints: int) -> tuple[Tensor, Tensor]:
    """The output, and each sequence's states after its first `checkpoints` chunks."""
    jobs, shares = _division(u, A)
    y, carried = u.new_empty(u.shape), A.new_empty(jobs, checkpoints, *A.shape[1:])
    launch(_forward, jobs, shares, u, delta, A, *others, carried, y)
    return y, carried


def _division(u: Tensor, A: Tensor) -> tuple[int, int]:
    jobs = u.shape[0] * u.shape[1]
    return jobs, share_count(jobs, 4 * u.numel() * A.shape[1])


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        y, carried = _scanned(*inputs, checkpoints=(inputs[0].shape[2] - 1) // CHUNK)
        ctx.save_for_backward(*inputs, carried)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        u, delta, A, B, C, D, _ = saved = ctx.saved_tensors
        jobs, shares = _division(u, A)
        du, ddelta, dB, dC = (tensor.new_empty(tensor.shape) for tensor in (u, delta, B, C))
        dA, dD = (tensor.new_zeros(shares, *tensor.shape) for tensor in (A, D))
        launch(_backward, jobs, shares, *saved, gradients[0], du, ddelta, dA, dB, dC, dD)
        return du, ddelta, dA.sum(0), dB, dC, dD.sum(0)


@helper
def _begin_step(u: Array, delta: Array, place: Any, work: Array, t: int) -> Any:
    """In a loop of its own: softplus is a long chain of dependent steps, and there many of them overlap."""
    x, step, block = load(u, place), softplus(load(delta, place)), place[3] // WIDTH
    store(work, (block, t, _STEP, 0), step)
    store(work, (block, t, _DRIVE, 0), step * x)
    return x


@shared_kernel
def _forward(
    share: int, start: int, stop: int,
    u: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, carried: Array, y: Array,
) -> None:  # fmt: skip
    _, sequences, length, channels = u.shape
    states, blocks = A.shape[1], channels // WIDTH
    state, work = np.empty((states, channels), np.float32), np.empty((blocks, CHUNK, 3, WIDTH), np.float32)
    h, rates = four_lanes(), four_lanes()
    for job in range(start, stop):
        g, s = divmod(job, sequences)
        for first in range(0, length, CHUNK):
            steps, keep = min(CHUNK, length - first), first // CHUNK < carried.shape[1]
            for t in range(steps):
                for block in range(blocks):
                    x = _begin_step(u, delta, (g, s, first + t, block * WIDTH), work, t)
                    store(work, (block, t, _OUT, 0), x * load(D, (g, block * WIDTH)))
            for block in range(blocks):
                c = block * WIDTH
                for tile in range(0, states, _TILE):
                    for n in range(_TILE):
                        rates[n] = load(A, (g, tile + n, c)) * LOG2_E
                        h[n] = load(state, (tile + n, c)) if first else spread(0.0)
                    for t in range(steps):
                        step, drive = load(work, (block, t, _STEP, 0)), load(work, (block, t, _DRIVE, 0))
                        out = load(work, (block, t, _OUT, 0))
                        for n in range(_TILE):
                            place = (g, s, first + t, tile + n)
                            h[n] = exp2(step * rates[n]) * h[n] + drive * load_one(B, place)
                            out += h[n] * load_one(C, place)
                        if tile + _TILE < states:
                            store(work, (block, t, _OUT, 0), out)
                        else:
                            store(y, (g, s, first + t, c), out)
                    for n in range(_TILE):
                        store(state, (tile + n, c), h[n])
                        if keep:
                            store(carried, (job, first // CHUNK, tile + n, c), h[n])


@shared_kernel
def _backward(
    share: int, start: int, stop: int,
    u: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, carried: Array, dy: Array,
    du: Array, ddelta: Array, dA: Array, dB: Array, dC: Array, dD: Array,
) -> None:  # fmt: skip
    _, sequences, length, channels = u.shape
    states, blocks = A.shape[1], channels // WIDTH
    dlater, work = np.empty((states, channels), np.float32), np.empty((blocks, CHUNK, 5, WIDTH), np.float32)
    decays, history = np.empty((2, CHUNK, _TILE, WIDTH), np.float32)
    # dB and dC sum over channels. Adding lanes together is slow, so it is done once, after the last block.
    sums = np.zeros((CHUNK, 2, _TILE, WIDTH), np.float32)
    h, dh, rates, drates = four_lanes(), four_lanes(), four_lanes(), four_lanes()
    for job in range(start, stop):
        g, s = divmod(job, sequences)
        for first in range((length - 1) // CHUNK * CHUNK, -1, -CHUNK):
            steps = min(CHUNK, length - first)
            for t in range(steps):
                for block in range(blocks):
                    place = (g, s, first + t, block * WIDTH)
                    x, dout = _begin_step(u, delta, place, work, t), load(dy, place)
                    add_to(dD, (share, g, block * WIDTH), dout * x)
                    store(work, (block, t, _OUT, 0), dout)
                    store(work, (block, t, _DSTEP, 0), spread(0.0))
                    store(work, (block, t, _DDRIVE, 0), spread(0.0))
            for tile in range(0, states, _TILE):
                for block in range(blocks):
                    c = block * WIDTH
                    for n in range(_TILE):
                        rates[n] = load(A, (g, tile + n, c)) * LOG2_E
                        h[n] = load(carried, (job, first // CHUNK - 1, tile + n, c)) if first else spread(0.0)
                    for t in range(steps):
                        step, drive = load(work, (block, t, _STEP, 0)), load(work, (block, t, _DRIVE, 0))
                        dout = load(work, (block, t, _OUT, 0))
                        for n in range(_TILE):
                            decay = exp2(step * rates[n])
                            store(decays, (t, n, 0), decay)
                            store(history, (t, n, 0), h[n])
                            h[n] = decay * h[n] + drive * load_one(B, (g, s, first + t, tile + n))
                            add_to(sums, (t, 1, n, 0), dout * h[n])
                    for n in range(_TILE):
                        dh[n] = load(dlater, (tile + n, c)) if first + CHUNK < length else spread(0.0)
                        drates[n] = load(dA, (share, g, tile + n, c))
                    for t in range(steps - 1, -1, -1):
                        step, drive = load(work, (block, t, _STEP, 0)), load(work, (block, t, _DRIVE, 0))
                        dstep, ddrive = load(work, (block, t, _DSTEP, 0)), load(work, (block, t, _DDRIVE, 0))
                        dout = load(work, (block, t, _OUT, 0))
                        for n in range(_TILE):
                            place = (g, s, first + t, tile + n)
                            dstate = dh[n] + dout * load_one(C, place)
                            add_to(sums, (t, 0, n, 0), dstate * drive)
                            ddrive += dstate * load_one(B, place)
                            dh[n] = dstate * load(decays, (t, n, 0))
                            dexponent = dh[n] * load(history, (t, n, 0))
                            dstep += dexponent * rates[n]
                            drates[n] = drates[n] + dexponent * step
                        store(work, (block, t, _DSTEP, 0), dstep)
                        store(work, (block, t, _DDRIVE, 0), ddrive)
                    for n in range(_TILE):
                        store(dlater, (tile + n, c), dh[n])
                        store(dA, (share, g, tile + n, c), drates[n])
                for t in range(steps):
                    _drain(sums, t, 0, dB, (g, s, first + t, tile))
                    _drain(sums, t, 1, dC, (g, s, first + t, tile))
            for t in range(steps):
                for block in range(blocks):
                    place, ddrive = (g, s, first + t, block * WIDTH), load(work, (block, t, _DDRIVE, 0))
                    skipped = load(work, (block, t, _OUT, 0)) * load(D, (g, block * WIDTH))
                    store(du, place, ddrive * load(work, (block, t, _STEP, 0)) + skipped)
                    dstep = load(work, (block, t, _DSTEP, 0)) * (1 / LOG2_E) + ddrive * load(u, place)
                    store(ddelta, place, dstep * sigmoid(load(delta, place)))


@helper
def _drain(sums: Array, t: int, which: int, totals: Array, place: Any) -> None:
    four = four_lanes()
    for n in range(_TILE):
        four[n] = load(sums, (t, which, n, 0))
        store(sums, (t, which, n, 0), spread(0.0))
    store_totals(totals, place, four)
