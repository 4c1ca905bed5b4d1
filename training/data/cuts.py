"""Cutting structures as the edge of a scan does."""

from dataclasses import dataclass

import numpy as np

from ...core.kernels.cpu.neighbours import nearest
from .prepared import Structure

_BAND_MM = 2.5
_FEWEST_POINTS = 40


@dataclass(frozen=True)
class Cut:
    """Keeps what lies above `position` on an axis if `side` is 1, and what lies below if it is -1."""

    axis: int
    position: float
    side: int


def cut(
    structures: list[Structure], plane: Cut, closed: bool, spacing: float, rng: np.random.Generator
) -> list[Structure]:
    """What is left of the structures, with points at least as dense as `spacing` in mm where they had that many.

    A label map's surface is `closed` by a flat cap where the scan ends; a cloud cropped afterwards is left open.
    """
    left = []
    for part in structures:
        near, far = sorted(plane.side * (bound[plane.axis] - plane.position) for bound in (part.low, part.high))
        if near >= 0:
            left.append(part)
        elif far > 0 and (rest := _cut_one(part, plane, closed, spacing, rng)):
            left.append(rest)
    return left


def _cut_one(part: Structure, plane: Cut, closed: bool, spacing: float, rng: np.random.Generator) -> Structure | None:
    points = part.points[: max(2048, int(part.area / spacing**2))]
    area_each = part.area / len(points)
    height = plane.side * (points[:, plane.axis] - np.float32(plane.position))
    above = np.flatnonzero(height > 0)
    if len(above) < _FEWEST_POINTS:
        return None
    kept, normals = points.take(above, axis=0), part.normals.take(above, axis=0)
    band = np.flatnonzero(np.abs(height) < _BAND_MM)
    if closed and len(band) >= 8:
        cap = _cap(points[band], part.normals[band], plane, area_each, rng)
        cap_normals = np.zeros(cap.shape, np.int8)
        cap_normals[:, plane.axis] = -127 * plane.side
        order = rng.permutation(len(kept) + len(cap))
        kept, normals = (np.concatenate(pair).take(order, axis=0) for pair in ((kept, cap), (normals, cap_normals)))
    low, high = part.low.copy(), part.high.copy()
    (low if plane.side > 0 else high)[plane.axis] = plane.position
    return part.replace(points=kept, normals=normals, area=area_each * len(kept), low=low, high=high)


def _cap(band: np.ndarray, normals: np.ndarray, plane: Cut, area_each: float, rng: np.random.Generator) -> np.ndarray:
    """Points of the plane that lie inside the structure: behind each of the surface points nearest to them."""
    low, high = band.min(0), band.max(0)
    low[plane.axis] = high[plane.axis] = plane.position
    count = min(int(np.delete(high - low, plane.axis).prod() / area_each), 30_000)
    candidates = low + (high - low) * rng.random((count, 3), np.float32)
    index = nearest(band, candidates, 3)
    depth = np.einsum("nkd,nkd->nk", band.take(index, axis=0) - candidates[:, None], normals.take(index, axis=0))
    return candidates[np.einsum("nk->n", depth > 0, dtype=int) >= 2]
