"""From an estimate of the whole bone to the one solid that the bone lacks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ...geometry.booleans import to_manifold, without_slivers
from ...geometry.isosurfaces import Surface
from ...geometry.oriented import Oriented
from ...geometry.voxels import Grid
from .defects import Defect, Estimate
from .fields import (
    corners_of,
    distance_from,
    distance_from_points,
    grid_around,
    occupancy,
    positions,
    step_of,
    traced,
)
from .marking import Marking

_FINE_VOXELS, _DRAFT_VOXELS = 700_000, 70_000
_MARGIN_MM, _TOLERANCE_MM = 6.0, 0.005
_OVERHANG = 1.6
"""A voxel belongs to the piece while the seat is under this many times as far as the intact surface. Where the
estimate only stands a little proud of healthy bone, that leaves no skin on it."""
_SURE_DEPTH_MM, _UNSURE_DEPTH_MM = 1.0, 2.5
"""The least volume for each mm² of seat."""


class Limits(NamedTuple):
    marking: Marking | None = None
    clearance: float = 0.0
    least_thickness: float = 0.0


@dataclass(frozen=True, eq=False)
class Blank:
    """The piece as depths on a grid. It still reaches into the bone and the `others`, whose voxels are `taken`."""

    grid: Grid
    depth: np.ndarray
    taken: np.ndarray
    volume: float
    others: list[Surface]
    notices: tuple[str, ...]

    def draft(self) -> Surface:
        return traced(np.where(self.taken, np.minimum(self.depth, -0.2 * step_of(self.grid)), self.depth), self.grid)


@dataclass(frozen=True, eq=False)
class Carving:
    """Two manifolds: the `piece`, and the `blank` that it was trimmed from, which still reaches into the bone."""

    piece: Any
    blank: Any
    notices: tuple[str, ...]


def blank_for(
    defect: Defect,
    estimate: Estimate,
    neighbours: Callable[[np.ndarray, np.ndarray], list[Surface]],
    limits: Limits,
    draft: bool,
) -> Blank | None:
    """None if the estimate has nothing to add at the seat."""
    marking, clearance, least_thickness = limits
    reach = np.concatenate([estimate.extent(defect), defect.seat.points])
    margin = _MARGIN_MM + least_thickness / 2
    grid = grid_around(marking.within(reach) if marking else reach, margin, _DRAFT_VOXELS if draft else _FINE_VOXELS)
    others = neighbours(*corners_of(grid))
    depth, notices = _thickened(estimate.depth(grid), grid, least_thickness), []
    to_seat = distance_from_points(defect.seat.points, grid)
    to_rest = distance_from_points(defect.sample.points[~defect.wanted], grid)
    depth = np.minimum(depth, ndimage.gaussian_filter(_OVERHANG * to_rest + 0.5 - to_seat, 1.0))
    taken = np.any([occupancy(surface, grid) for surface in (defect.surface, *others)], axis=0)
    if marking and marking.bounds_the_piece:
        band = depth > -2 * step_of(grid)
        inside, lacking = marking.room(positions(grid)[band]), ((depth > 0) & ~taken)[band]
        if (inside[lacking] < 0).sum() > 0.05 * lacking.sum():
            notices.append(f"The defect reaches beyond the {marking.title}, and the piece stops at it.")
        depth[band] = np.minimum(depth[band], inside)
    if clearance:
        depth = _cleared(depth, grid, taken, [defect.surface, *others], clearance)

    parts = np.zeros(grid.shape, np.int32)
    ndimage.label((depth > 0) & ~taken, output=parts)
    seated = np.unique(parts[(to_seat < clearance + 2 * step_of(grid)) & (parts > 0)])
    if not len(seated):
        return None
    volumes = np.bincount(parts.ravel())[seated] * grid.voxel_volume
    near = ndimage.binary_dilation(parts == seated[volumes.argmax()], iterations=3)
    seat_area = (near & (to_seat == 0)).sum() * step_of(grid) ** 2
    if volumes.max() < (_SURE_DEPTH_MM if defect.sure else _UNSURE_DEPTH_MM) * max(seat_area, 30.0):
        return None
    if (volumes > 0.1 * volumes.max()).sum() > 1:
        notices.append("More than one piece is missing, and this is the largest. Mark another with a sphere.")
    depth = np.where(near, depth, np.minimum(depth, -step_of(grid)))
    return Blank(grid, depth, taken, float(volumes.max()), others, tuple(notices))


def carved(blank: Blank, bone: Any, clearance: float) -> Carving:
    """Trimmed as meshes, so that the seat is exact. `bone` is the manifold of the defect's surface."""
    solid, notices = to_manifold(*traced(blank.depth, blank.grid)), list(blank.notices)
    for surface in blank.others:
        if (other := to_manifold(*surface)).is_empty():
            notices.append("A neighbouring structure is not a closed solid, so the piece may enter it.")
        solid = solid - other
    piece = without_slivers(_largest(_largest(solid - bone).simplify(_TOLERANCE_MM)))
    return Carving(piece, piece if clearance else solid, tuple(notices))


def _largest(shape: Any) -> Any:
    return max(shape.decompose(), key=lambda part: part.volume(), default=shape)


def _thickened(depth: np.ndarray, grid: Grid, thickness: float) -> np.ndarray:
    """With a ball of this diameter on each point of the middle sheet of whatever is thinner."""
    if not thickness:
        return depth
    # Depth rises by one in one, except where the two sides of a plate meet.
    slope = np.linalg.norm(np.gradient(depth, step_of(grid)), axis=0)
    middle = (depth > 0) & (depth < thickness / 2) & (slope < 0.55)
    balls = ndimage.gaussian_filter(thickness / 2 - distance_from(middle, step_of(grid)), 0.7)
    return np.maximum(depth, balls)


def _cleared(depth: np.ndarray, grid: Grid, taken: np.ndarray, solids: list[Surface], clearance: float) -> np.ndarray:
    """Kept this far from the solids. Measured to their surfaces, as a clearance is often less than a voxel."""
    reach, (low, high) = clearance + 2 * step_of(grid), corners_of(grid)
    band = depth > -2 * step_of(grid)
    points, apart = positions(grid)[band], np.full(band.sum(), reach)
    for vertices, triangles in solids:
        corners = vertices[triangles]
        local = triangles[((corners.max(axis=1) > low) & (corners.min(axis=1) < high)).all(axis=1)]
        if len(local):
            apart = np.minimum(apart, Oriented.on((vertices, local), 0.2, 500_000).distances(points, reach))
    cleared = depth.copy()
    cleared[band] = np.minimum(depth[band], np.where(taken[band], -apart, apart) - clearance)
    return cleared
