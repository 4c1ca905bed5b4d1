"""Plain PyTorch versions of the kernels: what the fast ones must equal, and what runs where they cannot."""

import torch
from torch import Tensor
from torch.nn.functional import group_norm, leaky_relu, pad, silu, softplus


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """Mamba's recurrence over S sequences of length L in each of G groups, which have their own A and D.

    u, delta: (G, S, L, channels). A: (G, channels, states). B, C: (G, S, L, states). D: (G, channels).
    With Δ = softplus(delta):  h ← exp(Δ A) h + Δ B u,  y = C·h + D u.  Returns y, shaped and typed like u.
    """
    x, step = u.to(A.dtype), softplus(delta.to(A.dtype))
    state = x.new_zeros(*u.shape[:2], *A.shape[1:])
    outputs = []
    for x_t, step_t, B_t, C_t in zip(x.unbind(2), step.unbind(2), B.unbind(2), C.unbind(2), strict=True):
        state = torch.exp(step_t[..., None] * A[:, None]) * state + (step_t * x_t)[..., None] * B_t[:, :, None]
        outputs.append((state * C_t[:, :, None]).sum(-1))
    return (torch.stack(outputs, dim=2) + x * D[:, None, None]).to(u.dtype)


def sorted_convolution(x: Tensor, orders: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Sort x (S, L, channels) by each of `orders` (G, S, L), then convolve it causally and apply SiLU.

    weight: (G, taps, channels), the oldest tap first. bias: (G, channels). Returns (G, S, L, channels).
    """
    length, taps = x.shape[1], weight.shape[1]
    padded = pad(x[torch.arange(len(x), device=x.device)[:, None], orders], (0, 0, taps - 1, 0))
    terms = (padded[:, :, tap : tap + length] * weight[:, None, None, tap] for tap in range(taps))
    return silu(sum(terms, start=bias[:, None, None])).to(x.dtype)


def leaky_group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor) -> Tensor:
    """Group normalisation of each sequence in x (S, L, channels), then LeakyReLU."""
    return leaky_relu(group_norm(x.transpose(1, 2).to(weight.dtype), groups, weight, bias)).transpose(1, 2).to(x.dtype)


def rectify(x: Tensor, bias: Tensor) -> Tensor:
    return (x + bias).relu().to(x.dtype)


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Rows of `values` (B, N, C) at `index` (B, ...), as (B, ..., C)."""
    clouds, size, channels = values.shape
    rows = index.flatten(1) + size * torch.arange(clouds, device=index.device)[:, None]
    return values.reshape(-1, channels).index_select(0, rows.flatten()).view(*index.shape, channels)


def weighted_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """For each row of `index` and `weights` (B, Q, k), the weighted sum of those rows of `values` (B, N, C)."""
    return (gather(values, index) * weights[..., None]).sum(2).to(values.dtype)


def edge_max(values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
    """Over each row of `index` (B, Q, k), the maximum of `values` (B, N, C) + `offsets` (B, Q, k, 3) @ `slopes`."""
    return (gather(values, index) + offsets @ slopes).max(2).values.to(values.dtype)


def farthest_points(points: Tensor, count: int) -> Tensor:
    """(B, count) indices into `points` (B, N, 3): index 0, then always the point farthest from those chosen."""
    gaps = torch.full(points.shape[:2], torch.inf, device=points.device)
    chosen = [torch.zeros(len(points), 1, dtype=torch.long, device=points.device)]
    for _ in range(count - 1):
        gaps = torch.minimum(gaps, (points - gather(points, chosen[-1])).square().sum(-1)).scatter(1, chosen[-1], -1.0)
        chosen.append(gaps.argmax(1, keepdim=True))
    return torch.cat(chosen, dim=1)


def squared_distances(points: Tensor, queries: Tensor) -> Tensor:
    """(B, Q, N), by a matrix product. Centring first keeps its rounding error small."""
    centre = points.mean(1, keepdim=True)
    points, queries = points - centre, queries - centre
    lengths = queries.square().sum(-1)[:, :, None] + points.square().sum(-1)[:, None]
    return lengths.baddbmm_(queries, points.transpose(1, 2), alpha=-2)


def nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """(B, Q, k) indices into `points` (B, N, C), nearest to each of `queries` (B, Q, C) first."""
    rows = max(1, 2**26 // (len(points) * points.shape[1]))  # 256 MB of distances at a time
    parts = [squared_distances(points, part).topk(k, largest=False).indices for part in queries.split(rows, dim=1)]
    return torch.cat(parts, dim=1)
