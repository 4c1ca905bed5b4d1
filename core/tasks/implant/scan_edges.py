"""Where a bone ends only because its scan did."""

import numpy as np

from ...geometry.oriented import Oriented
from ...geometry.voxels import Grid

_NEAR_MM, _ROUNDED_VOXELS = 2.0, 1.5
_SQUARE = 0.7
_MOSTLY = 0.55


def at_scan_edge(sample: Oriented, grid: Grid | None) -> np.ndarray:
    """For each point, whether it lies at a side of its image's `grid`, or on a flat end that is square to an axis.

    The second is all that a mesh shows of its scan, or a label map that was padded.
    """
    points, normals = sample.points, sample.normals
    at_edge = ((points.max(axis=0) - points < _NEAR_MM) & (normals > _SQUARE)).any(axis=1)
    at_edge |= ((points - points.min(axis=0) < _NEAR_MM) & (normals < -_SQUARE)).any(axis=1)
    return at_edge | at_side_of(grid, points) if grid else at_edge


def at_side_of(grid: Grid, points: np.ndarray) -> np.ndarray:
    cells, steps = grid.indices(points), np.linalg.norm(grid.affine[:3, :3], axis=0)
    inward = np.minimum(cells, np.subtract(grid.shape, 1) - cells)
    return (inward < np.maximum(_ROUNDED_VOXELS, _NEAR_MM / steps)).any(axis=1)


def edge_faces(faces: np.ndarray, at_edge: np.ndarray) -> np.ndarray:
    """For each point, whether its face lies mostly at the scan's edge."""
    return (np.bincount(faces, at_edge) > _MOSTLY * np.bincount(faces))[faces] & (faces > 0)
