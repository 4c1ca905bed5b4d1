# Triton reads a kernel's annotations as its own types, and its language is not Python's to a type checker.
# ruff: noqa: ANN001, ANN201, ANN202
# pyright: reportMissingImports=false, reportArgumentType=false, reportCallIssue=false, reportInvalidTypeForm=false
# pyright: reportOperatorIssue=false, reportAttributeAccessIssue=false
"""Exact nearest neighbours in Triton, without the (queries, points) distances ever reaching memory.

Points are sorted along a Morton curve and cut into tiles. One warp takes one query through the tiles whose boxes are
nearest, until no box is nearer than its worst neighbour. Squared distances are compared as the integers that their bits
spell, which sort alike, put NaN last, and can be reduced across a warp in one instruction.
"""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import pad

_TILE, _BOXES = tl.constexpr(128), tl.constexpr(512)
_INFINITE, _DONE = tl.constexpr(0x7F800000), tl.constexpr(0x7FFFFFFF)
_BITS = 10


def nearest(points: Tensor, queries: Tensor, k: int) -> Tensor:
    """(B, Q, k) indices into float32 `points` (B, N, 3), nearest first, and equal distances by index. k is up to 32."""
    (clouds, count, _), spare = queries.shape, (0, -points.shape[1] % _TILE.value)
    order = _morton_order(points)
    axes = points.mT.gather(2, order[:, None].expand(-1, 3, -1)).nan_to_num_(torch.inf, torch.inf)
    tiles = pad(axes, spare, value=torch.inf).contiguous().unflatten(2, (-1, _TILE.value))
    index = torch.empty(clouds, count, k, dtype=torch.long, device=points.device)
    arrays = tiles, pad(order.int(), spare, value=_DONE.value), *tiles.aminmax(dim=3), queries.contiguous(), index
    with torch.cuda.device_of(points):
        search_kernel[(clouds * count,)](*arrays, tiles.shape[2], count, k, num_warps=1, enable_fp_fusion=True)
    return index


def _morton_order(points: Tensor) -> Tensor:
    points = points.nan_to_num(0, 0, 0)
    points = points - points.amin(1, keepdim=True)
    cells = (points / points.amax((1, 2), keepdim=True)).nan_to_num_(0) * (2**_BITS - 1)
    return _spread_bits(points.device).gather(0, cells.long().view(-1, 3)).view_as(cells).sum(2).int().argsort()


@cache
def _spread_bits(device: torch.device) -> Tensor:
    """(cells, 3): what each cell along each axis adds to a Morton key."""
    cells, bits, axes = (torch.arange(size, device=device) for size in (2**_BITS, _BITS, 3))
    return ((cells[:, None] >> bits & 1) << 3 * bits).sum(1, keepdim=True) << axes


@triton.jit
def _square(dx, dy, dz):
    return (dx * dx + dy * dy + dz * dz).to(tl.int32, bitcast=True) & _DONE


@triton.jit
def _gap(low, high, at, inside, value):
    below, above = tl.load(low + at, mask=inside) - value, value - tl.load(high + at, mask=inside)
    return tl.maximum(tl.maximum(below, above), 0.0)


@triton.jit
def _least(squares, indices):
    least = tl.min(squares, 0)
    return least, tl.min(tl.where(squares == least, indices, _DONE), 0)


@triton.jit(do_not_specialize=("tiles", "count", "k"), do_not_specialize_on_alignment=("queries",))
def search_kernel(axes, order, low, high, queries, index, tiles, count, k):
    row = tl.program_id(0).to(tl.int64)
    cloud, size, slot, lane = row // count, tiles * _TILE, tl.arange(0, 32), tl.arange(0, _TILE)
    x, y, z = tl.load(queries + 3 * row), tl.load(queries + 3 * row + 1), tl.load(queries + 3 * row + 2)
    # The k slots begin as infinitely far points. Those beyond them are nearer than any, so none is ever replaced.
    best, found = tl.where(slot < k, _INFINITE, -1), slot
    worst, last = tl.max(best, 0), k - 1
    for first in range(0, tiles, _BOXES):
        box = first + tl.arange(0, _BOXES)
        at, inside = cloud * 3 * tiles + box, box < tiles
        gx, gy = _gap(low, high, at, inside, x), _gap(low, high, at + tiles, inside, y)
        gaps = tl.where(inside, _square(gx, gy, _gap(low, high, at + 2 * tiles, inside, z)), _DONE)
        gap, tile = _least(gaps, box)
        while gap <= worst:
            points = axes + cloud * 3 * size + tile * _TILE + lane
            squares = _square(tl.load(points) - x, tl.load(points + size) - y, tl.load(points + 2 * size) - z)
            indices = tl.load(order + cloud * size + tile * _TILE + lane)
            least, chosen = _least(squares, indices)
            while (least < worst) | ((least == worst) & (chosen < last)):
                replaced = (best == worst) & (found == last)
                best, found = tl.where(replaced, least, best), tl.where(replaced, chosen, found)
                squares, worst = tl.where(indices == chosen, _DONE, squares), tl.max(best, 0)
                last = tl.max(tl.where(best == worst, found, -1), 0)
                least, chosen = _least(squares, indices)
            gaps = tl.where(box == tile, _DONE, gaps)
            gap, tile = _least(gaps, box)
    keys, place = tl.sort(best.to(tl.int64) << 32 | found.to(tl.int64), 0), slot - (32 - k)
    tl.store(index + row * k + place, keys & _DONE, mask=place >= 0)
