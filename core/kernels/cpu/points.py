"""Passes over (N, 3) points.

NumPy is slow along rows of three. Its matrix products are fast, but wake a pool of threads that then spin against
torch's for the next tenth of a second.
"""

import numpy as np

from . import fallbacks
from .fallbacks import with_stand_in
from .launch import helper, kernel

Array = np.ndarray
FEW_POINTS = 2048


@with_stand_in(fallbacks.transformed)
@kernel
def transformed(points: Array, centre: Array, matrix: Array) -> Array:
    """`(points - centre) @ matrix.T`, worked out in float64 and returned in float32."""
    out = np.empty((len(points), 3), np.float32)
    for i in range(len(points)):
        x, y, z = points[i, 0] - centre[0], points[i, 1] - centre[1], points[i, 2] - centre[2]
        for axis in range(3):
            out[i, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z
    return out


@with_stand_in(fallbacks.moments)
@kernel
def moments(points: Array) -> tuple[Array, Array]:
    """The mean and the covariance, in float64."""
    mx = my = mz = xx = yy = zz = xy = xz = yz = 0.0
    for i in range(len(points)):
        mx, my, mz = mx + points[i, 0], my + points[i, 1], mz + points[i, 2]
    mx, my, mz = mx / len(points), my / len(points), mz / len(points)
    for i in range(len(points)):
        x, y, z = points[i, 0] - mx, points[i, 1] - my, points[i, 2] - mz
        xx, yy, zz, xy, xz, yz = xx + x * x, yy + y * y, zz + z * z, xy + x * y, xz + x * z, yz + y * z
    mean, covariance = np.empty(3), np.empty((3, 3))
    mean[0], mean[1], mean[2] = mx, my, mz
    for place, value in enumerate((xx, xy, xz, xy, yy, yz, xz, yz, zz)):
        covariance[place // 3, place % 3] = value / len(points)
    return mean, covariance


@with_stand_in(fallbacks.distinct)
def distinct(points: Array) -> Array:
    """The first index of each distinct point, in order."""
    if len(points) <= FEW_POINTS:  # as when a task checks its input, which should not wait for the compiler
        return fallbacks.distinct(points)
    bits = np.add(points, 0.0, dtype=np.float64, order="C").view(np.uint64)  # adding 0 makes -0 the same as 0
    slots = np.full(2 << len(points).bit_length(), -1, np.int32)
    return np.flatnonzero(_are_first(bits, slots))


@kernel
def _are_first(bits: Array, slots: Array) -> Array:
    first, last_slot = np.empty(len(bits), np.bool_), len(slots) - 1
    for i in range(len(bits)):
        mixed = np.uint64(0)
        for axis in range(3):
            # Whole numbers differ only in their highest bits, which a product alone would not carry down.
            mixed = (mixed ^ bits[i, axis] ^ bits[i, axis] >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        slot = np.int64(mixed) & last_slot
        while slots[slot] >= 0 and not _same(bits, slots[slot], i):
            slot = (slot + 1) & last_slot
        first[i] = slots[slot] < 0
        if first[i]:
            slots[slot] = i
    return first


@helper
def _same(bits: Array, i: int, j: int) -> bool:
    return bits[i, 0] == bits[j, 0] and bits[i, 1] == bits[j, 1] and bits[i, 2] == bits[j, 2]
