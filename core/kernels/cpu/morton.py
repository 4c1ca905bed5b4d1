"""Sorting points along a Morton curve, on which those that are near each other mostly stand together."""

import numpy as np

from . import fallbacks
from .fallbacks import with_stand_in
from .launch import launch, share_count, shared_kernel

Array = np.ndarray
_BITS = 10
_CELLS = 2**_BITS
_DILATED = np.array([sum((cell >> bit & 1) << 3 * bit for bit in range(_BITS)) for cell in range(_CELLS)], np.uint32)


@with_stand_in(fallbacks.cache_order)
def morton_order(points: Array) -> Array:
    """(B, N) indices that sort each cloud of float32 `points` (B, N, 3)."""
    order = np.empty(points.shape[:2], np.int64)
    launch(_sort, len(points), share_count(len(points), 20 * points.size), points, _DILATED, order)
    return order


@shared_kernel
def _sort(share: int, start: int, stop: int, points: Array, dilated: Array, order: Array) -> None:
    """A radix sort of keys that hold a point's cell above its index."""
    size = points.shape[1]
    keys, spare, starts = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(_CELLS, np.int64)
    for b in range(start, stop):
        x0 = y0 = z0 = np.float32(np.inf)
        x1 = y1 = z1 = np.float32(-np.inf)
        # The box of a few points, widened: one stray far away would squeeze all the others into a single cell.
        for i in range(0, size, 1 + size // 64):
            x, y, z = points[b, i, 0], points[b, i, 1], points[b, i, 2]
            x0, y0, z0, x1, y1, z1 = min(x0, x), min(y0, y), min(z0, z), max(x1, x), max(y1, y), max(z1, z)
        scale, middle = (
            _CELLS / max(x1 - x0, y1 - y0, z1 - z0, 1e-20) / 2,
            ((x0 + x1) / 2, (y0 + y1) / 2, (z0 + z1) / 2),
        )
        for i in range(size):
            key = i
            for axis in range(3):
                cell = int((points[b, i, axis] - middle[axis]) * scale + _CELLS / 2)
                key |= np.int64(dilated[min(max(cell, 0), _CELLS - 1)]) << 32 + axis
            keys[i] = key
        for shift in range(32, 32 + 3 * _BITS, _BITS):
            for digit in range(_CELLS):
                starts[digit] = 0
            for i in range(size):
                starts[keys[i] >> shift & _CELLS - 1] += 1
            before = 0
            for digit in range(_CELLS):
                starts[digit], before = before, before + starts[digit]
            for i in range(size):
                digit = keys[i] >> shift & _CELLS - 1
                spare[np.uint64(starts[digit])] = keys[i]
                starts[digit] += 1
            keys, spare = spare, keys
        for i in range(size):
            order[b, i] = keys[i] & 0xFFFFFFFF
