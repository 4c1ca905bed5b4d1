"""`reference.describe`, a query at a time."""

import numpy as np
from torch import Tensor

from ..reference import DESCRIPTOR_SCALES, DESCRIPTOR_SIZE
from . import fallbacks
from .fallbacks import with_stand_in
from .launch import launch, share_count, shared_kernel

Array = np.ndarray
_PER_SCALE = DESCRIPTOR_SIZE // len(DESCRIPTOR_SCALES)


@with_stand_in(fallbacks.describe)
def describe(points: Tensor, queries: Tensor, index: Tensor, spacing: float) -> Tensor:
    out, jobs = points.new_empty(*index.shape[:2], DESCRIPTOR_SIZE), index.shape[:2].numel()
    launch(_describe, jobs, share_count(jobs, 200 * jobs), points, queries, index, float(spacing), out)
    return out


@shared_kernel
def _describe(
    share: int, start: int, stop: int, points: Array, queries: Array, index: Array, spacing: float, out: Array
) -> None:
    for job in range(start, stop):
        b, q = divmod(job, index.shape[1])
        qx, qy, qz = queries[b, q, 0], queries[b, q, 1], queries[b, q, 2]
        sx = sy = sz = sxx = syy = szz = sxy = sxz = syz = 0.0
        seen = 0
        for scale, wanted in enumerate(DESCRIPTOR_SCALES):
            count = min(wanted, index.shape[2])
            for j in range(seen, count):
                row = index[b, q, j]
                x, y, z = points[b, row, 0] - qx, points[b, row, 1] - qy, points[b, row, 2] - qz
                sx, sy, sz = sx + x, sy + y, sz + z
                sxx, syy, szz = sxx + x * x, syy + y * y, szz + z * z
                sxy, sxz, syz = sxy + x * y, sxz + x * z, syz + y * z
            seen = count
            mx, my, mz = sx / count, sy / count, sz / count
            xx, yy, zz = sxx / count - mx * mx, syy / count - my * my, szz / count - mz * mz
            xy, xz, yz = sxy / count - mx * my, sxz / count - mx * mz, syz / count - my * mz
            trace = max(xx + yy + zz, 0.0) + 1e-4 * spacing**2
            size, unit = np.sqrt(trace), 1 / trace
            xx, yy, zz, xy, xz, yz = xx * unit, yy * unit, zz * unit, xy * unit, xz * unit, yz * unit
            axx, ayy, azz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
            axy, axz, ayz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
            flat = 1 / (max(axx + ayy + azz, 0.0) + 1e-4)
            thickness = np.sqrt(max(xx * axx + xy * axy + xz * axz, 0.0) * flat)
            values = (
                4 * mx / size, 4 * my / size, 4 * mz / size,
                4 * xx - 4 / 3, 4 * yy - 4 / 3, 4 * zz - 4 / 3, 6 * xy, 6 * xz, 6 * yz,
                3 * axx * flat - 1, 3 * ayy * flat - 1, 3 * azz * flat - 1,
                4 * axy * flat, 4 * axz * flat, 4 * ayz * flat,
                10 * thickness - 1.5, 2 * np.log(size / spacing) - np.log(wanted / 16),
            )  # fmt: skip
            for column in range(_PER_SCALE):
                out[b, q, scale * _PER_SCALE + column] = values[column]
