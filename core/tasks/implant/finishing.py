"""From a blank to a piece that can be printed and put in: clear of the bone, with no undercut and no feather edge."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from manifold3d import Manifold, OpType
from scipy import ndimage

from ...errors import MedPointsError
from ...geometry.booleans import from_manifold, to_manifold, without_slivers
from ...geometry.oriented import Oriented, dot
from ...geometry.voxels import Grid
from . import THINNEST_MM, carving
from .carving import Blank
from .fields import cells_of, corners_of, dilated, grid_around, occupancy, positions, step_of, traced, values_at
from .insertion import TRAVEL_MM, frame_along, way_out

_TOLERANCE_MM = 0.005
_SAMPLE_MM, _MOST_SAMPLED = 0.4, 250_000
_SEAT_BLUR_MM, _EDGE_BLUR_MM = 0.8, 0.45
_CORE_MM = 0.65 * THINNEST_MM
"""The radius of the ball that must fit everywhere, with a margin for the blur that follows."""
_NOTABLE_LOSS = 0.1


class Fit(NamedTuple):
    """`direction` is that in which the piece is put in. With none, it is found."""

    clearance: float
    direction: np.ndarray | None = None
    undercuts: bool = False


@dataclass(frozen=True, eq=False)
class Finished:
    """Manifolds: the `piece`, and the parts of the `bone` and of the `others` that lie around it and along its path."""

    piece: Any
    bone: Any
    others: Any
    direction: np.ndarray
    notices: tuple[str, ...]


def finished(blank: Blank, bone: Any, sample: Oriented, fit: Fit) -> Finished:
    """`bone` is a manifold, and `sample` lies on it. The work is done in a frame whose z points out of the seat."""
    inside = blank.grid.positions(np.argwhere(blank.lacking))
    out = way_out(inside, sample) if fit.direction is None else -fit.direction
    turn, notices = frame_along(out), list(blank.notices)
    grid = grid_around(inside @ turn.T, 3 * step_of(blank.grid), carving.FINE_VOXELS)
    step, (width, height, length) = step_of(grid), grid.shape
    path = Grid((width, height, length + int(TRAVEL_MM / step)), grid.affine)
    reach = fit.clearance + _CORE_MM + step + 1.5 * _SEAT_BLUR_MM

    low, high = corners_of(path)
    box = Manifold.cube(high - low + 4 * reach).translate(low - 2 * reach).transform(np.c_[turn.T, np.zeros(3)])
    solids = [to_manifold(*surface) for surface in blank.others]
    if any(solid.is_empty() for solid in solids):
        notices.append("A neighbouring structure is not a closed solid, so the piece may enter it.")
    bone, others = bone ^ box, Manifold.batch_boolean([solid ^ box for solid in solids], OpType.Add)

    depth = values_at(blank.depth, blank.grid, positions(grid).reshape(-1, 3) @ turn).reshape(grid.shape)
    # An estimate's depth may rise more slowly than the true distance does, and would then seem thin.
    depth /= ndimage.maximum_filter(np.linalg.norm(np.gradient(depth, step), axis=0), 3).clip(0.4, 1)
    columns = dilated(np.asarray((depth > -2 * step).any(axis=2, keepdims=True)), 2)
    gaps = _gaps(bone, turn, grid if fit.undercuts else path, reach, columns)
    whole = ((depth > 0) & (gaps[..., :length] > fit.clearance)).sum()
    if not fit.undercuts:
        # Each place must be as clear as all that the piece passes on its way out from there.
        gaps = np.minimum.accumulate(gaps[..., ::-1], axis=2)[..., ::-1][..., :length]
    lost = 1 - ((depth > 0) & (gaps > fit.clearance)).sum() / max(whole, 1)
    gaps = np.minimum(gaps, _gaps(others, turn, grid, reach, columns))

    # The seat follows the bone without its voxels' steps, and may give up half of the clearance to that.
    seat = ndimage.gaussian_filter(gaps, _SEAT_BLUR_MM / step) - fit.clearance
    limit = gaps - fit.clearance / 2
    depth = _without_feathers(np.minimum(depth, np.minimum(seat, limit)), step)
    depth = np.minimum(ndimage.gaussian_filter(depth, _EDGE_BLUR_MM / step), limit)

    vertices, triangles = traced(depth, grid)
    piece = _largest(to_manifold(vertices @ turn, triangles)).simplify(_TOLERANCE_MM)
    piece = without_slivers(_largest(piece - bone - others))
    if piece.volume() < 0.2 * blank.volume:
        raise MedPointsError(
            f"Under a fifth of the {blank.volume / 1000:.1f} ml that is missing can be filled by a piece that slides "
            "in. Try another direction or a smaller clearance, or keep the undercuts."
        )
    if lost > _NOTABLE_LOSS:
        notices.append(f"{lost:.0%} of the defect lies behind bone, and is left empty so that the piece slides in.")
    return Finished(piece, bone, others, -out, tuple(notices))


def _gaps(solid: Any, turn: np.ndarray, grid: Grid, reach: float, columns: np.ndarray) -> np.ndarray:
    """The signed distance from a solid, up to `reach`. It is to the surface itself, as a clearance is under a voxel."""
    if solid.is_empty():
        return np.full(grid.shape, reach, np.float32)
    vertices, triangles = from_manifold(solid)
    surface, (low, high) = (vertices @ turn.T, triangles), corners_of(grid)
    sample = Oriented.on(surface, _SAMPLE_MM, _MOST_SAMPLED)
    sample = sample[((sample.points > low - reach) & (sample.points < high + reach)).all(axis=1)]
    gaps, cells = np.full(grid.shape, reach, np.float32), round(reach / step_of(grid))
    band = dilated(cells_of(sample.points.clip(low, high), grid), cells) & columns
    if band.any():
        points = grid.positions(np.argwhere(band))
        apart = sample.tree.query(points, eps=0.1, distance_upper_bound=reach + _SAMPLE_MM)[0]
        own, close = np.sqrt((apart**2 - sample.area / 3).clip(0)), apart < 3 * sample.area**0.5
        # Close up, the way to the nearest point is mostly along the surface, and the height over it is truer. At a
        # bone's edge, that is the greatest of the heights over a few.
        near = sample.tree.query(points[close], range(1, 6), eps=0.2)[1].clip(None, len(sample) - 1)
        heights = np.abs(dot(points[close, None] - sample.points[near], sample.normals[near])).max(axis=1)
        own[close] = np.minimum(heights, apart[close])
        gaps[band] = own.clip(None, reach)
    return np.where(occupancy(surface, grid), -gaps, gaps)


def _without_feathers(depth: np.ndarray, step: float) -> np.ndarray:
    """A morphological opening: only what a ball that stays inside can reach."""
    core = depth >= _CORE_MM
    if not core.any():
        return np.full(depth.shape, -step, np.float32)
    nearest = np.asarray(ndimage.distance_transform_edt(~core, return_distances=False, return_indices=True))
    edge = np.nonzero(~core & (depth > -2 * step))
    centres = nearest[:, *edge]
    apart = step * np.linalg.norm(centres - edge, axis=0)
    opened = depth.clip(-2 * step)
    # The balls lie on the grid, so even a plain face stands a little proud of them, and that must stay.
    proud = (depth[edge] - depth[*centres] + apart).clip(0)
    opened[edge] = (depth[edge] - (3 * (proud - 0.5 * step)).clip(0, proud)).clip(-2 * step)
    return opened


def _largest(shape: Any) -> Any:
    return max(shape.decompose(), key=lambda part: part.volume(), default=shape)
