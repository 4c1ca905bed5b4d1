"""Plain PyTorch versions of the kernels: what the fast ones must equal, and what runs where they cannot."""

import math

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import group_norm, leaky_relu, pad, silu, softplus

DESCRIPTOR_SCALES = (8, 24)
DESCRIPTOR_SIZE = 17 * len(DESCRIPTOR_SCALES)
MOST_DISTANCES = 2**26
"""How many `nearest` holds at a time: 256 MB."""


def selective_scan(u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor) -> Tensor:
    """Mamba's recurrence over S sequences of length L in each of G groups, which have their own A and D.

    u, delta: (G, S, L, channels). A: (G, channels, states). B, C: (G, S, L, states). D: (G, channels).
    With Δ = softplus(delta):  h ← exp(Δ A) h + Δ B u,  y = C·h + D u.  Returns y, shaped and typed like u.
    That is the paper's Eq. 1, with A discretised by Eq. 2, and B as Δ B, as mamba-ssm does.
    """
    x, step = u.to(A.dtype), softplus(delta.to(A.dtype))
    rates = A.mT[:, None].contiguous()  # with the channels last, which are many enough to fill vector registers
    state, outputs = x.new_zeros(*u.shape[:2], *rates.shape[2:]), []
    along = step[..., None, :], (step * x)[..., None, :], B[..., None].to(A.dtype), C[..., None]
    for step_t, drive_t, B_t, C_t in zip(*(tensor.unbind(2) for tensor in along), strict=True):
        state = ((step_t * rates).exp_() * state).addcmul_(drive_t, B_t)
        outputs.append((state * C_t).sum(-2))
    return (torch.stack(outputs, dim=2) + x * D[:, None, None]).to(u.dtype)


def sorted_convolution(x: Tensor, orders: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Sort x (S, L, channels) by each of `orders` (G, S, L), then convolve it causally and apply SiLU.

    weight: (G, taps, channels), the oldest tap first. bias: (G, channels). Returns (G, S, L, channels).
    """
    length, taps = x.shape[1], weight.shape[1]
    padded = pad(gather(x, orders.transpose(0, 1)).transpose(0, 1), (0, 0, taps - 1, 0))
    terms = (padded[:, :, tap : tap + length] * weight[:, None, None, tap] for tap in range(taps))
    return silu(sum(terms, start=bias[:, None, None])).to(x.dtype)


def leaky_group_norm(x: Tensor, groups: int, weight: Tensor, bias: Tensor) -> Tensor:
    """Group normalisation of each sequence in x (S, L, channels), then LeakyReLU."""
    return leaky_relu(group_norm(x.transpose(1, 2).to(weight.dtype), groups, weight, bias)).transpose(1, 2).to(x.dtype)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, rectified: bool) -> Tensor:
    y = functional.linear(x, weight, bias)
    return y.relu() if rectified else y


def gather(values: Tensor, index: Tensor) -> Tensor:
    """Rows of `values` (B, N, C) at `index` (B, ...), as (B, ..., C)."""
    clouds, size, channels = values.shape
    rows = index.flatten(1) + size * torch.arange(clouds, device=index.device)[:, None]
    return values.reshape(-1, channels).index_select(0, rows.flatten()).view(*index.shape, channels)


def weighted_sum(values: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """For each row of `index` and `weights` (B, Q, k), the weighted sum of those rows of `values` (B, N, C)."""
    return (gather(values, index) * weights[..., None]).sum(2).to(values.dtype)


def maximum(x: Tensor, dim: int) -> Tensor:
    """`amax` is several times as fast as `max`, but its gradient is slower."""
    return x.max(dim).values if x.requires_grad else x.amax(dim)


def edge_max(values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
    """Over each row of `index` (B, Q, k), the maximum of `values` (B, N, C) + `offsets` (B, Q, k, 3) @ `slopes`."""
    return maximum(gather(values, index) + offsets @ slopes, 2).to(values.dtype)


def edge_features(own: Tensor, values: Tensor, index: Tensor, offsets: Tensor, slopes: Tensor, first: int) -> Tensor:
    """`own` (B, Q, C), joined to how far `edge_max` lies above the Q rows of `values` from `first` on."""
    return with_rise(own, values, edge_max(values, index, offsets, slopes), first)


def with_rise(own: Tensor, values: Tensor, maxima: Tensor, first: int) -> Tensor:
    return torch.cat([own.to(values.dtype), maxima - values[:, first : first + maxima.shape[1]]], dim=-1)


def offsets(points: Tensor, centres: Tensor, index: Tensor, radius: float) -> Tensor:
    """From `centres` (B, Q, 3) to the `points` (B, N, 3) at `index` (B, Q, k), in units of `radius`."""
    return (gather(points, index) - centres[:, :, None]) / radius


def describe(points: Tensor, queries: Tensor, index: Tensor, spacing: float) -> Tensor:
    """(B, Q, 34): what the surface looks like around each query, from its 8 and its 24 nearest `points` at `index`.

    For each scale: the offset to the neighbours' mean, their covariance, the normal's outer product, the thickness,
    and the neighbourhood's size beside `spacing`, a typical one. All are of order one.
    """

    def trace(matrix: Tensor) -> Tensor:
        return matrix.diagonal(0, -2, -1).sum(-1, keepdim=True).clamp(min=0)

    def entries(matrix: Tensor, along: float, across: float) -> list[Tensor]:
        return [along * (matrix.diagonal(0, -2, -1) - 1 / 3), across * matrix[..., 0, 1:], across * matrix[..., 1, 2:]]

    around, columns = offsets(points, queries, index, 1), []
    for scale in DESCRIPTOR_SCALES:
        mean = around[:, :, :scale].mean(2)
        centred = around[:, :, :scale] - mean[:, :, None]
        covariance = (centred[..., None] * centred[..., None, :]).mean(2)
        size = (trace(covariance) + 1e-4 * spacing**2).sqrt()
        shape = covariance / size[..., None] ** 2
        # The adjugate of a flat covariance is the normal's outer product, with no eigenvectors to solve for.
        adjugate = torch.linalg.cross(shape.roll(-1, -2), shape.roll(-2, -2))
        normal = adjugate / (trace(adjugate) + 1e-4)[..., None]
        thickness = (shape[..., 0] * normal[..., 0]).sum(-1, keepdim=True).clamp(min=0).sqrt()
        columns += [4 * mean / size, *entries(shape, 4, 6), *entries(normal, 3, 4), 10 * thickness - 1.5]
        columns.append(2 * (size / spacing).log() - math.log(scale / 16))
    return torch.cat(columns, dim=-1)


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
    rows = max(1, MOST_DISTANCES // (len(points) * points.shape[1]))
    parts = [squared_distances(points, part).topk(k, largest=False).indices for part in queries.split(rows, dim=1)]
    return torch.cat(parts, dim=1)
