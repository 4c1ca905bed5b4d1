"""What a dense cloud's surface looks like around a point, in a few numbers."""

import numpy as np

from .launch import launch, share_count, shared_kernel
from .neighbours import nearest

Array = np.ndarray
_SCALES = (8, 24)
_PER_SCALE = 17
DESCRIPTOR_SIZE = len(_SCALES) * _PER_SCALE


def describe(points: Array, queries: Array, spacing: float) -> Array:
    """(Q, 34) descriptors of float32 `points` around `queries`, from the 8 and the 24 nearest of each.

    For each scale: the offset to the neighbours' mean, their covariance, the normal's outer product, the thickness,
    and the neighbourhood's size beside `spacing`, a typical one. All are of order one.
    """
    index = nearest(points, queries, min(_SCALES[-1], len(points)))
    out = np.empty((len(queries), DESCRIPTOR_SIZE), np.float32)
    launch(_describe, len(queries), share_count(len(queries), 200 * len(queries)), points, queries, index, spacing, out)
    return out


@shared_kernel
def _describe(
    share: int, start: int, stop: int, points: Array, queries: Array, index: Array, spacing: float, out: Array
) -> None:
    for q in range(start, stop):
        sx = sy = sz = sxx = syy = szz = sxy = sxz = syz = 0.0
        seen = 0
        for scale, wanted in enumerate(_SCALES):
            count = min(wanted, index.shape[1])
            for j in range(seen, count):
                row = index[q, j]
                x, y, z = points[row, 0] - queries[q, 0], points[row, 1] - queries[q, 1], points[row, 2] - queries[q, 2]
                sx, sy, sz = sx + x, sy + y, sz + z
                sxx, syy, szz, sxy, sxz, syz = (
                    sxx + x * x,
                    syy + y * y,
                    szz + z * z,
                    sxy + x * y,
                    sxz + x * z,
                    syz + y * z,
                )
            seen = count
            mx, my, mz = sx / count, sy / count, sz / count
            xx, yy, zz = sxx / count - mx * mx, syy / count - my * my, szz / count - mz * mz
            xy, xz, yz = sxy / count - mx * my, sxz / count - mx * mz, syz / count - my * mz
            trace = max(xx + yy + zz, 0.0) + 1e-4 * spacing**2
            size, unit = np.sqrt(trace), 1 / trace
            xx, yy, zz, xy, xz, yz = xx * unit, yy * unit, zz * unit, xy * unit, xz * unit, yz * unit
            # The adjugate of a flat covariance is the normal's outer product, with no eigenvectors to solve for.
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
                out[q, scale * _PER_SCALE + column] = values[column]
