"""From an estimate of the whole bone to what the bone lacks, on a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...geometry.isosurfaces import Surface
from ...geometry.voxels import Grid
from . import THINNEST_MM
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

FINE_VOXELS, _DRAFT_VOXELS = 700_000, 70_000
_MARGIN_MM = 6.0
_OVERHANG = 1.6
"""A voxel belongs to the piece while the seat is under this many times as far as the intact surface. Where the
estimate only stands a little proud of healthy bone, that leaves no skin on it."""
_SURE_DEPTH_MM, _UNSURE_DEPTH_MM = 1.0, 2.5
"""The least volume for each mm² of seat."""


class Limits(NamedTuple):
    marking: Marking | None = None
    least_thickness: float = 0.0


@dataclass(frozen=True, eq=False)
class Blank:
    """The piece as depths on a grid. It still reaches into the bone and the `others`, whose voxels are `taken`.

    `is_stopped` holds if it would be larger but for the marking.
    """

    grid: Grid
    depth: np.ndarray
    taken: np.ndarray
    lacking: np.ndarray
    others: list[Surface]
    is_stopped: bool
    notices: tuple[str, ...]

    @property
    def volume(self) -> float:
        return float(self.lacking.sum() * self.grid.voxel_volume)

    @property
    def centre(self) -> np.ndarray:
        return self.grid.positions(np.argwhere(self.lacking).mean(axis=0))

    def draft(self) -> Surface:
        return traced(np.where(self.taken, np.minimum(self.depth, -0.2 * step_of(self.grid)), self.depth), self.grid)


def blanks_for(
    defect: Defect,
    estimate: Estimate,
    neighbours: Callable[[np.ndarray, np.ndarray], list[Surface]],
    limits: Limits,
    draft: bool,
) -> list[Blank]:
    """One for each separate part that the estimate adds at the seat. Beside a large one, crumbs do not count."""
    marking, least_thickness = limits
    reach = np.concatenate([estimate.extent(defect), defect.seat.points])
    margin = _MARGIN_MM + least_thickness / 2
    grid = grid_around(marking.within(reach) if marking else reach, margin, _DRAFT_VOXELS if draft else FINE_VOXELS)
    others, step, is_stopped = neighbours(*corners_of(grid)), step_of(grid), False
    depth = estimate.depth(grid)
    to_seat = distance_from_points(defect.seat.points, grid)
    to_rest = distance_from_points(defect.sample.points[~defect.wanted], grid)
    room = ndimage.gaussian_filter(_OVERHANG * to_rest + 0.5 - to_seat, 1.0)
    taken = np.any([occupancy(surface, grid) for surface in (defect.surface, *others)], axis=0)
    # A plate must outlast the trimming of feather edges, which sees it only to within a voxel.
    thickness = least_thickness if draft else max(least_thickness, 1.3 * THINNEST_MM + step)
    depth = np.minimum(_thickened(depth, grid, thickness, room > 0), room)
    if marking and marking.bounds_the_piece:
        band = depth > -2 * step
        inside, lacking = marking.room(positions(grid)[band]), ((depth > 0) & ~taken)[band]
        is_stopped = bool((inside[lacking] < 0).sum() > 0.05 * lacking.sum())
        depth[band] = np.minimum(depth[band], inside)
    notices = (f"The defect reaches beyond the {marking.title}, and the piece stops at it.",) if marking else ()

    parts = np.zeros(grid.shape, np.int32)
    ndimage.label((depth > 0) & ~taken, output=parts)
    seated = np.unique(parts[(to_seat < 2 * step) & (parts > 0)])
    volumes, blanks = np.bincount(parts.ravel())[seated] * grid.voxel_volume, []
    for place in np.argsort(-volumes)[: (volumes > 0.1 * volumes.max(initial=0)).sum()]:
        lacking = parts == seated[place]
        near = ndimage.binary_dilation(lacking, iterations=3)
        seat_area = (near & (to_seat == 0)).sum() * step**2
        if volumes[place] < (_SURE_DEPTH_MM if defect.sure else _UNSURE_DEPTH_MM) * max(seat_area, 30.0):
            break
        own = np.where(near, depth, np.minimum(depth, -step)).astype(np.float32)
        blanks.append(Blank(grid, own, taken, lacking, others, is_stopped, notices * is_stopped))
    return blanks


def _thickened(depth: np.ndarray, grid: Grid, thickness: float, wanted: np.ndarray) -> np.ndarray:
    """With a ball of this diameter on each `wanted` point of the middle sheet of whatever is thinner."""
    if not thickness:
        return depth
    # Depth rises by one in one, except where the two sides of a plate meet.
    slope = np.linalg.norm(np.gradient(depth.astype(np.float32), step_of(grid)), axis=0)
    middle = wanted & (depth > 0) & (depth < thickness / 2) & (slope < 0.55)
    if not middle.any():
        return depth
    balls = ndimage.gaussian_filter(thickness / 2 - distance_from(middle, step_of(grid)), 0.7)
    return np.maximum(depth, balls)
