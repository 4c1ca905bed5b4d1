# Triton reads a kernel's annotations as its own types, and its language is not Python's to a type checker.
# ruff: noqa: ANN001, ANN201
# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false, reportInvalidTypeForm=false
# pyright: reportOperatorIssue=false, reportAttributeAccessIssue=false
"""Exact nearest neighbours in Triton, without the (queries, points) distances ever reaching memory.

One warp takes a few queries past every point, a tile at a time. After the first tiles, few hold a point that beats a
query's worst neighbour so far. As on the CPU, a neighbour is one int64: its squared distance's bits above its index.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

MOST_NEIGHBOURS = 32
BLOCKS = {"QUERIES": 4, "POINTS": 128}
WARPS = 1  # so that asking whether a tile holds a candidate needs no barrier


def nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """(B, Q, k) indices into float32 `points` (B, N, 3), nearest first, and equal distances by index."""
    clouds, count, _ = queries.shape
    index = torch.empty(clouds, count, k, dtype=torch.long, device=points.device)
    with torch.cuda.device_of(points):
        search_kernel[(clouds * triton.cdiv(count, BLOCKS["QUERIES"]),)](
            points.mT.contiguous(), queries.contiguous(), index, points.shape[1], count, k,
            SLOTS=max(triton.next_power_of_2(k), 2), num_warps=WARPS, **BLOCKS,
        )  # fmt: skip
    return index


@triton.jit
def search_kernel(
    points, queries, index, size, count, k, SLOTS: tl.constexpr, QUERIES: tl.constexpr, POINTS: tl.constexpr
):
    program, programs = tl.program_id(0).to(tl.int64), (count + QUERIES - 1) // QUERIES
    axes, q = points + program // programs * 3 * size, program % programs * QUERIES + tl.arange(0, QUERIES)
    row = program // programs * count + tl.minimum(q, count - 1)
    x, y, z = tl.load(queries + 3 * row), tl.load(queries + 3 * row + 1), tl.load(queries + 3 * row + 2)
    # The k slots begin as infinitely far points. Those beyond them are negative, so that none is ever the worst.
    slot = tl.arange(0, SLOTS)[None, :] + tl.zeros((QUERIES, SLOTS), tl.int64)
    best = tl.where(slot < k, slot + (0x7F800000 << 32), -1)
    bound = tl.full((QUERIES,), float("inf"), tl.float32)
    for first in range(0, size, POINTS):
        i = first + tl.arange(0, POINTS)[None, :]
        dx = tl.load(axes + i, mask=i < size, other=float("inf")) - x[:, None]
        dy = tl.load(axes + size + i, mask=i < size, other=0.0) - y[:, None]
        dz = tl.load(axes + 2 * size + i, mask=i < size, other=0.0) - z[:, None]
        squares = dx * dx + dy * dy + dz * dz
        while tl.max((squares < bound[:, None]).to(tl.int32)) > 0:
            squares = tl.where(squares < bound[:, None], squares, float("inf"))  # which also drops NaN
            least = tl.min(squares, 1)
            chosen = tl.min(tl.where(squares == least[:, None], i, size), 1)
            squares = tl.where(i == chosen[:, None], float("inf"), squares)
            key = least.to(tl.int32, bitcast=True).to(tl.int64) << 32 | chosen.to(tl.int64)
            best = tl.where((best == tl.max(best, 1)[:, None]) & (least < bound)[:, None], key[:, None], best)
            bound = tl.max((best >> 32).to(tl.int32), 1).to(tl.float32, bitcast=True)
    place = slot - (SLOTS - k)
    tl.store(index + row[:, None] * k + place, tl.sort(best, 1) & 0x7FFFFFFF, mask=(place >= 0) & (q < count)[:, None])
