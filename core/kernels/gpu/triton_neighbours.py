# Triton reads a kernel's annotations as its own types, and its language is not Python's to a type checker.
# ruff: noqa: ANN001, ANN201
# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false, reportInvalidTypeForm=false
# pyright: reportOperatorIssue=false, reportAttributeAccessIssue=false
"""Exact nearest neighbours in Triton, without the (queries, points) distances ever reaching memory.

One warp takes a few queries past every point, a tile at a time. After the first tiles, few hold a point that beats a
query's worst neighbour so far. Squared distances are compared as the integers that their bits spell, which sort alike,
put NaN last, and can be reduced across a warp in one instruction.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

_QUERIES, _TILE = tl.constexpr(4), tl.constexpr(128)
_INFINITE = tl.constexpr(0x7F800000)


def nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """(B, Q, k) indices into float32 `points` (B, N, 3), nearest first, and equal distances by index. k is up to 32."""
    clouds, count, _ = queries.shape
    axes = pad(points.mT, (0, -points.shape[1] % _TILE.value), value=torch.inf).contiguous()
    index = torch.empty(clouds, count, k, dtype=torch.long, device=points.device)
    with torch.cuda.device_of(points):
        search_kernel[(clouds * triton.cdiv(count, _QUERIES.value),)](
            axes, queries.contiguous(), index, axes.shape[2], count, k, num_warps=1, enable_fp_fusion=True
        )
    return index


@triton.jit(do_not_specialize=("count", "k"), do_not_specialize_on_alignment=("queries",))
def search_kernel(axes, queries, index, size, count, k):
    program, programs = tl.program_id(0).to(tl.int64), tl.cdiv(count, _QUERIES)
    cloud, q = program // programs, program % programs * _QUERIES + tl.arange(0, _QUERIES)
    row = cloud * count + tl.minimum(q, count - 1)
    x, y, z = tl.load(queries + 3 * row), tl.load(queries + 3 * row + 1), tl.load(queries + 3 * row + 2)
    # The k slots begin as infinitely far points. Those beyond them are at no distance, so none is ever replaced.
    slot, lane = tl.arange(0, 32)[None, :] + tl.zeros((_QUERIES, 32), tl.int32), tl.arange(0, _TILE)[None, :]
    best, found = tl.where(slot < k, _INFINITE, 0).to(tl.uint32), tl.where(slot < k, slot, -1)
    worst = tl.max(best, 1)
    for first in range(0, size, _TILE):
        tile = axes + cloud * 3 * size + first + lane
        dx, dy, dz = (
            tl.load(tile) - x[:, None],
            tl.load(tile + size) - y[:, None],
            tl.load(tile + 2 * size) - z[:, None],
        )
        squares = (dx * dx + dy * dy + dz * dz).to(tl.uint32, bitcast=True)
        least = tl.min(squares, 1)
        while tl.max((least < worst).to(tl.int32), 0) > 0:
            chosen = tl.min(tl.where(squares == least[:, None], lane, _TILE), 1)[:, None]
            beaten = tl.where(least < worst, tl.max(tl.where(best == worst[:, None], found, -1), 1), -2)
            replaced = (found == beaten[:, None]) & (best == worst[:, None])
            best, found = tl.where(replaced, least[:, None], best), tl.where(replaced, first + chosen, found)
            squares = tl.where(lane == chosen, _INFINITE, squares).to(tl.uint32)
            least, worst = tl.min(squares, 1), tl.max(best, 1)
    keys = tl.sort(best.to(tl.int64) << 32 | found.to(tl.int64), 1)  # those of the spare slots are -1
    place = slot - (32 - k)
    tl.store(index + row[:, None] * k + place, keys & 0x7FFFFFFF, mask=(place >= 0) & (q < count)[:, None])
