"""mamba-ssm's CUDA scan behind our interface."""

from mamba_ssm.ops.selective_scan_interface import selective_scan_fn  # pyright: ignore[reportMissingImports]
from torch import Tensor


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """It takes u and delta as (S, G · channels, L), and B and C as (S, G, states, L), all of one type."""
    u_, delta_, B_, C_ = (tensor.to(u.dtype).permute(1, 0, 3, 2).contiguous() for tensor in (u, delta, B, C))
    A, D = A.flatten(0, 1).float(), D.flatten().float()
    y = selective_scan_fn(u_.flatten(1, 2), delta_.flatten(1, 2), A, B_, C_, D, delta_softplus=True)
    return y.unflatten(1, u_.shape[1:3]).permute(1, 0, 3, 2)
