"""The selective scan, fused. No state outlives a call: the backward pass works each one out again."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .activations import LOG2_E, sigmoid, softplus
from .lanes import WIDTH, exp2, load, spread, store, total
from .launch import kernel, launch, thread_count

Array = np.ndarray


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    channels = u.shape[-1]
    A = A.transpose(1, 2)
    if spare := -channels % WIDTH:
        u, delta, A, D = (pad(tensor, (0, spare)) for tensor in (u, delta, A, D))
    y: Any = _Scan.apply(u, delta.to(u.dtype), *(tensor.float().contiguous() for tensor in (A, B, C, D)))
    return y[..., :channels] if spare else y


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
        ctx.save_for_backward(u, delta, A, B, C, D)
        y = u.new_empty(u.shape)
        ctx.jobs = u.shape[0] * u.shape[1]
        ctx.threads = thread_count(ctx.jobs, 4 * u.numel() * A.shape[1])
        launch(_forward, ctx.jobs, ctx.threads, u, delta, A * LOG2_E, B, C, D, y)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        u, delta, A, B, C, D = ctx.saved_tensors
        du, ddelta, dB, dC = (tensor.new_empty(tensor.shape) for tensor in (u, delta, B, C))
        dA, dD = (tensor.new_zeros(ctx.threads, *tensor.shape) for tensor in (A, D))
        launch(_backward, ctx.jobs, ctx.threads, u, delta, A, B, C, D, gradients[0], du, ddelta, dA, dB, dC, dD)
        return du, ddelta, dA.sum(0), dB, dC, dD.sum(0)


@kernel
def _forward(
    thread: int, start: int, stop: int, u: Array, delta: Array, A2: Array, B: Array, C: Array, D: Array, y: Array
) -> None:
    _, sequences, length, channels = u.shape
    states = A2.shape[1]
    state = np.empty((channels // WIDTH, states, WIDTH), np.float32)
    steps = np.empty((length, channels), np.float32)
    for job in range(start, stop):
        g, s = divmod(job, sequences)
        state[:] = 0
        # Its own loop: softplus is a long chain of dependent steps, and here many of them overlap.
        for t in range(length):
            for c in range(0, channels, WIDTH):
                store(steps, (t, c), softplus(load(delta, (g, s, t, c))))
        for t in range(length):
            for block in range(channels // WIDTH):
                c = block * WIDTH
                x, step = load(u, (g, s, t, c)), load(steps, (t, c))
                drive, out = step * x, x * load(D, (g, c))
                for n in range(states):
                    h = exp2(step * load(A2, (g, n, c))) * load(state, (block, n, 0)) + drive * B[g, s, t, n]
                    store(state, (block, n, 0), h)
                    out += h * C[g, s, t, n]
                store(y, (g, s, t, c), out)


@kernel
def _backward(
    thread: int, start: int, stop: int,
    u: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, dy: Array,
    du: Array, ddelta: Array, dA: Array, dB: Array, dC: Array, dD: Array,
) -> None:  # fmt: skip
    _, sequences, length, channels = u.shape
    states = A.shape[1]
    history = np.zeros((length + 1, states, WIDTH), np.float32)
    decays = np.empty((length, states, WIDTH), np.float32)
    steps = np.empty((length, WIDTH), np.float32)
    carried = np.empty((states, WIDTH), np.float32)
    # dB and dC sum over channels. Adding lanes together is slow, so it is done once, after the last block.
    sums = np.empty((length, states, 2, WIDTH), np.float32)
    for job in range(start, stop):
        g, s = divmod(job, sequences)
        sums[:] = 0
        for c in range(0, channels, WIDTH):
            for t in range(length):
                store(steps, (t, 0), softplus(load(delta, (g, s, t, c))))
            for t in range(length):
                step = load(steps, (t, 0))
                drive, step2 = step * load(u, (g, s, t, c)), step * LOG2_E
                for n in range(states):
                    decay = exp2(step2 * load(A, (g, n, c)))
                    store(decays, (t, n, 0), decay)
                    store(history, (t + 1, n, 0), decay * load(history, (t, n, 0)) + drive * B[g, s, t, n])
            carried[:] = 0
            dskip = spread(0.0)
            for t in range(length - 1, -1, -1):
                x, step, dout = load(u, (g, s, t, c)), load(steps, (t, 0)), load(dy, (g, s, t, c))
                drive, ddrive, dstep = step * x, spread(0.0), spread(0.0)
                for n in range(states):
                    dh = load(carried, (n, 0)) + dout * C[g, s, t, n]
                    store(sums, (t, n, 0, 0), load(sums, (t, n, 0, 0)) + dh * drive)
                    store(sums, (t, n, 1, 0), load(sums, (t, n, 1, 0)) + dout * load(history, (t + 1, n, 0)))
                    ddrive += dh * B[g, s, t, n]
                    dprevious = dh * load(decays, (t, n, 0))
                    store(carried, (n, 0), dprevious)
                    dexponent = dprevious * load(history, (t, n, 0))
                    dstep += dexponent * load(A, (g, n, c))
                    store(dA, (thread, g, n, c), load(dA, (thread, g, n, c)) + dexponent * step)
                store(du, (g, s, t, c), ddrive * step + dout * load(D, (g, c)))
                store(ddelta, (g, s, t, c), (dstep + ddrive * x) * sigmoid(load(delta, (g, s, t, c))))
                dskip += dout * x
            store(dD, (thread, g, c), load(dD, (thread, g, c)) + dskip)
        for t in range(length):
            for n in range(states):
                dB[g, s, t, n] = total(load(sums, (t, n, 0, 0)))
                dC[g, s, t, n] = total(load(sums, (t, n, 1, 0)))
