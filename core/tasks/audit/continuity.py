"""Slices that are missing from a structure, as when its masks were drawn in two runs."""

import numpy as np

from ...analysis.findings import Finding, Problem
from ...geometry.masks import Mask
from .survey import Survey

_SMALLEST_PIECE_ML = 0.15
_CUT_FACE_MM2 = 100


def missing_slab(survey: Survey, label: int) -> Finding | None:
    masks = [piece.mask for piece in survey.pieces[label] if piece.mask and piece.ml >= _SMALLEST_PIECE_ML]
    if len(masks) < 2:
        return None
    mask, name = Mask.union(masks), survey.name_of(label)
    if (slab := _slab(*mask.run_cells(), np.linalg.norm(mask.grid.affine[:3, :3], axis=0) * survey.mm)) is None:
        return None
    middle, mm, mm2 = slab
    message, position = f"A slab {mm:.0f} mm thick is missing from {name}.", mask.grid.positions(middle)
    return Finding(name, label, Problem.SLAB_MISSING, message, tuple(position.tolist()), mm * mm2 / 1000)


def _slab(lows: np.ndarray, highs: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, float, float] | None:
    """The middle's index, the thickness and the area of empty slices between two flat faces. Anatomy ends in tips."""
    for axis in range(3):
        low, high = lows[:, axis], highs[:, axis]
        weights = (highs[:, 0] - lows[:, 0] + 1) if axis else np.ones(len(low), int)
        voxels = np.cumsum(np.bincount(low, weights, high.max() + 2) - np.bincount(high + 1, weights))
        areas, used = voxels * steps.prod() / steps[axis], np.flatnonzero(voxels)
        for gap in np.flatnonzero(np.diff(used) > 1).tolist():
            before, after = used[gap : gap + 2]
            if min(areas[before], areas[after]) > max(_CUT_FACE_MM2, 0.25 * areas.max()):
                faces = (high == before) | (low == after)
                middle = (lows[faces] + highs[faces]).mean(0) / 2
                middle[axis] = (before + after) / 2
                return middle, float((after - before - 1) * steps[axis]), float(areas[[before, after]].mean())
    return None
