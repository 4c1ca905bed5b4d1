"""The flat faces that close a shell where the clipping plane cuts it."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from ...core.geometry.neighbours import tree_of
from ..document.placement import WorldPoints
from ..document.skin import Shell
from .camera import Clip

_STRIPS, _TILES = 500, 120
"""Across the cut. A strip is tiled because the labels may change along it."""
_last: WeakKeyDictionary[Shell, tuple[Clip, Shell | None]] = WeakKeyDictionary()


def cap_of(shell: Shell, clip: Clip | None) -> Shell | None:
    """The same object for as long as the plane stays, so that drawing and picking share it."""
    if clip is None:
        return None
    if shell not in _last or _last[shell][0] != clip:
        _last[shell] = clip, _cap(shell, clip)
    return _last[shell][1]


def _cap(shell: Shell, clip: Clip) -> Shell | None:
    """Filled in strips by winding number, which needs no polygons and so bears with contours that touch or cross."""
    normal, vertices = np.array(clip.normal), shell.vertices
    across = np.cross(normal, np.eye(3)[np.abs(normal).argmin()])
    axes = np.array([across, np.cross(normal, across)]) / np.linalg.norm(across)
    level = clip.offset - vertices.origin @ normal
    starts, ends, corners, bodies = _contours(shell, vertices.offsets @ normal.astype(np.float32) - level, axes)
    if not len(starts) or not (size := np.ptp(starts, axis=0).max()):
        return None
    quads, owners = _strips(starts, ends, bodies, size / _STRIPS, size / _TILES)
    if not len(quads):
        return None
    apart = 10 * size
    outline = tree_of(np.column_stack([starts, bodies * apart]))
    nearest = np.repeat(corners[outline.query(np.column_stack([quads.mean(axis=1), owners * apart]), eps=0.3)[1]], 4)
    # Where one structure lies inside another, the smaller is the one to see.
    lifts = np.argsort(np.argsort(-np.bincount(owners)))[owners] / (owners.max() + 1) * size * 1e-3
    world = vertices.origin + quads @ axes + (level + lifts[:, None, None]) * normal
    own = vertices.to_own(world.reshape(-1, 3))
    normals = np.tile(vertices.to_own(normal * vertices.scale).astype(np.float32), (len(own), 1))
    triangles = (4 * np.arange(len(quads))[:, None] + [0, 1, 2, 0, 2, 3]).reshape(-1, 3).astype(np.int32)
    points = WorldPoints(own, vertices.matrix, vertices.own_spacing, normals)
    near, weights = shell.near[nearest, :1], np.ones((len(own), 1), np.float32)
    return Shell(points, triangles, np.repeat(owners, 2), near, weights, shell.generated[nearest])


def crossings(shell: Shell, heights: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Which triangles cross the plane that the vertices have these `heights` over, and the two ends of each one's cut.

    Those are (n, 2) offsets from the shell's origin, along the `axes`.
    """
    a, b, c = (heights > 0)[shell.triangles.T]
    crossing = (a != b) | (b != c)
    cut = shell.triangles[crossing]
    above, rows, ends = heights[cut] > 0, np.arange(len(cut)), []
    for edges in (above & ~above[:, [1, 2, 0]], ~above & above[:, [1, 2, 0]]):
        first, second = cut[rows, edges.argmax(axis=1)], cut[rows, (edges.argmax(axis=1) + 1) % 3]
        here, there = (shell.vertices.offsets[each] @ axes.T for each in (first, second))
        ends.append(here + (there - here) * (heights[first] / (heights[first] - heights[second]))[:, None])
    return crossing, ends


def _contours(shell: Shell, heights: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The (n, 2) ends of the closed bodies' segments in the plane, with a vertex beside each and its body's number."""
    crossing, ends = crossings(shell, heights, axes)
    bodies, steps = np.unique(shell.bodies[crossing], return_inverse=True)[1], ends[1] - ends[0]
    gaps = np.hypot(*(np.bincount(bodies, column) for column in steps.T))
    closed = (gaps < 0.01 * np.bincount(bodies, np.hypot(*steps.T)))[bodies]
    return ends[0][closed], ends[1][closed], shell.triangles[crossing, 0][closed], bodies[closed]


def _strips(
    starts: np.ndarray, ends: np.ndarray, bodies: np.ndarray, height: float, width: float
) -> tuple[np.ndarray, np.ndarray]:
    """(n, 4, 2) quadrilaterals that cover the inside, and the body of each."""
    first, last = (np.ceil(each[:, 1] / height - 0.37).astype(np.int64) for each in (starts, ends))
    segment, step = _counted(np.abs(last - first))
    strip, along = np.minimum(first, last)[segment] + step, (ends - starts)[segment]
    slope, y = along[:, 0] / along[:, 1], (strip + 0.37) * height
    x = starts[segment, 0] + (y - starts[segment, 1]) * slope
    order = np.lexsort((x, strip, bodies[segment]))
    x, y, lean, body = x[order], y[order], slope[order].clip(-4, 4) * height / 2, bodies[segment][order]
    signs = np.sign(along[order, 1])
    line = np.cumsum(np.r_[False, (np.diff(y) != 0) | (np.diff(body) != 0)])[: len(y)]
    signs *= (np.bincount(line, signs) == 0)[line]  # a strip through a gap in the contour has no inside
    left = np.flatnonzero((np.cumsum(signs) != 0)[:-1])
    counts = np.ceil((x[left + 1] - x[left]) / width).astype(np.int64)
    span, tile = _counted(counts)
    left, sides = left[span], []
    for end, up in ((0, -1), (1, -1), (1, 1), (0, 1)):
        share, (low, high) = (tile + end) / counts[span], (x[each] + up * lean[each] for each in (left, left + 1))
        # A little more than half, so that no pixel falls between two strips.
        sides.append(np.column_stack([low + (high - low) * share, y[left] + up * 0.52 * height]))
    return np.stack(sides, axis=1), body[left]


def _counted(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as its count, and beside it the numbers from 0 up to that count."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
