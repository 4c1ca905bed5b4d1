"""The selective scan in plain PyTorch, for a GPU without Triton: a few launches for each doubling of the length.

The reference launches several kernels for every step, and a GPU then mostly waits for Python. This one holds every
step's states at once instead, so it takes the sequences in pieces, and works the states out again for the gradients.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

_MOST_STATES = 2**25  # 128 MB a tensor


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    x, dt = u.to(A.dtype), softplus(delta.to(A.dtype))
    together = max(1, _MOST_STATES // (u[:, 0].numel() * A.shape[-1]))
    pieces = zip(*(tensor.split(together, 1) for tensor in (dt, dt * x, B.to(A.dtype), C.to(A.dtype))), strict=True)
    function: Any = _Scan.apply
    y = torch.cat([function(A[:, None, None], *piece) for piece in pieces], dim=1)
    return y.addcmul(x, D[:, None, None]).to(u.dtype)


class _Scan(torch.autograd.Function):
    """Its inner tensors are (G, S, L, channels, states). It takes no matrix product, which autocast would round."""

    @staticmethod
    def forward(ctx: Any, A: Tensor, dt: Tensor, drive: Tensor, B: Tensor, C: Tensor) -> Tensor:
        ctx.save_for_backward(A, dt, drive, B, C)
        h = _recur((dt[..., None] * A).exp_(), drive[..., None] * B[..., None, :])
        return h.mul_(C[..., None, :]).sum(-1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        A, dt, drive, B, C = ctx.saved_tensors
        dt, drive, dy, B, C = dt[..., None], drive[..., None], gradients[0][..., None], B[..., None, :], C[..., None, :]
        h = _recur((dt * A).exp_(), drive * B)
        # The same recurrence from the end, in which a step takes the decay of the one after it.
        dh = _recur((dt.roll(-1, 2).flip(2) * A).exp_(), dy.flip(2) * C.flip(2)).flip(2)
        dC = (h * dy).sum(-2)
        dexponent = h.addcmul_(drive, B, value=-1).mul_(dh)
        dA = (dexponent * dt).sum((1, 2), keepdim=True)
        return dA, dexponent.mul_(A).sum(-1), (dh * B).sum(-1), (dh * drive).sum(-2), dC


def _recur(decay: Tensor, h: Tensor) -> Tensor:
    """h[t] += decay[t] · h[t - 1] along axis 2, in place, by Brent and Kung's prefix tree. It spoils `decay`."""
    length = h.shape[2]
    spans = [1 << level for level in range(length.bit_length() - 1)]

    def join(first: int, span: int) -> tuple[Tensor, Tensor]:
        later, earlier = slice(first, length, 2 * span), slice(first - span, length - span, 2 * span)
        h[:, :, later].addcmul_(decay[:, :, later], h[:, :, earlier])
        return decay[:, :, later], decay[:, :, earlier]

    for span in spans:
        Tensor.mul_(*join(2 * span - 1, span))
    for span in reversed(spans):
        join(3 * span - 1, span)
    return h
