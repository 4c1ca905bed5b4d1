"""Solids as depths on a grid: positive inside, in mm."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.interpolate import make_interp_spline

from ...geometry.frames import transformed
from ...geometry.isosurfaces import Surface, zero_level
from ...geometry.voxelising import voxelised
from ...geometry.voxels import Grid, Voxels

_FINEST_MM = 0.5


def grid_around(points: np.ndarray, margin: float, voxels: float = np.inf, step: float = _FINEST_MM) -> Grid:
    """With this `step`, or a larger one if it would have more than so many `voxels`."""
    low, size = points.min(axis=0) - margin, np.ptp(points, axis=0) + 2 * margin
    step = max(step, float(size.prod() / voxels) ** (1 / 3))
    affine = np.diag([step, step, step, 1.0])
    affine[:3, 3] = low
    return Grid(tuple((np.ceil(size / step).astype(int) + 1).tolist()), affine)


def step_of(grid: Grid) -> float:
    return float(grid.affine[0, 0])


def corners_of(grid: Grid) -> np.ndarray:
    return transformed(np.array([(0, 0, 0), np.subtract(grid.shape, 1)]), grid.affine)


def positions(grid: Grid) -> np.ndarray:
    """(*shape, 3)."""
    return np.moveaxis(np.indices(grid.shape), 0, -1) * step_of(grid) + grid.affine[:3, 3]


def values_at(field: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(field, ((points - grid.affine[:3, 3]) / step_of(grid)).T, order=1, mode="nearest")


def interpolated(function: Callable[[np.ndarray], np.ndarray], grid: Grid, step: float) -> np.ndarray:
    """A smooth function on the grid, from its values on a coarser one."""
    coarse = grid_around(corners_of(grid), 0.0, step=step)
    values = function(positions(coarse).reshape(-1, 3)).reshape(coarse.shape)
    for axis, size in enumerate(grid.shape):
        spline = make_interp_spline(np.arange(coarse.shape[axis]) * step, values, axis=axis)
        values = spline(np.arange(size) * step_of(grid))
    return values


def occupancy(surface: Surface, grid: Grid) -> np.ndarray:
    inside = np.zeros(grid.shape, bool)
    for box, voxels in voxelised(*surface, grid).boxes():
        inside[box] |= voxels.values
    return inside


def dilated(chosen: np.ndarray, voxels: np.ndarray | int) -> np.ndarray:
    """By a box that reaches this far along each axis."""
    return np.asarray(ndimage.maximum_filter(chosen, 2 * voxels + 1), bool)


def distance_from(chosen: np.ndarray, step: float) -> np.ndarray:
    if not chosen.any():
        return np.full(chosen.shape, step * sum(chosen.shape))
    return step * np.asarray(ndimage.distance_transform_edt(~chosen))


def cells_of(points: np.ndarray, grid: Grid) -> np.ndarray:
    """Which voxels hold any of the points."""
    cells, chosen = np.rint((points - grid.affine[:3, 3]) / step_of(grid)).astype(int), np.zeros(grid.shape, bool)
    chosen[*cells[((cells >= 0) & (cells < grid.shape)).all(axis=1)].T] = True
    return chosen


def distance_from_points(points: np.ndarray, grid: Grid) -> np.ndarray:
    """To within half a voxel, and only from the points that lie on the grid."""
    return distance_from(cells_of(points, grid), step_of(grid))


def depth_in(surface: Surface, grid: Grid) -> np.ndarray:
    return signed_distance(occupancy(surface, grid), step_of(grid))


def signed_distance(inside: np.ndarray, step: float) -> np.ndarray:
    # From the layer of voxels just inside, one transform serves both sides.
    apart = distance_from(inside > ndimage.binary_erosion(inside, border_value=1), step)
    return ndimage.gaussian_filter(np.where(inside, apart, -apart) + 0.4 * step, 0.8)


def traced(depth: np.ndarray, grid: Grid) -> Surface:
    """Closed, even where the solid runs off the grid."""
    return zero_level(Voxels(depth, grid.affine))
