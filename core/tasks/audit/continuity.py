"""Faults that a structure's voxels show by themselves: a missing slab, and stray pieces."""

from collections.abc import Callable

import numpy as np

from ...analysis.findings import Finding, Problem
from ...anatomy.identity import class_of
from ...geometry.masks import Mask
from ...geometry.neighbours import most_central

_SMALLEST_PIECE_MM3 = 150
_CUT_FACE_MM2 = 100
_SEVERAL_PIECES = {"costal_cartilage", "small_bowel", "skull", "sternum", "thyroid", "thoracic_vessel", "portal_vein"}


def broken(name: str, label: int, mask: Mask, unit: float, looks_right: Callable[[np.ndarray], bool]) -> Finding | None:
    """`looks_right` says whether the model takes what lies at a position for this structure too."""
    piece_of, volumes = mask.pieces()
    mm3 = volumes * unit**3
    pieces = [piece for piece in np.argsort(-mm3).tolist() if mm3[piece] >= _SMALLEST_PIECE_MM3]
    if len(pieces) < 2:
        return None
    lows, highs = mask.run_cells()
    middles = mask.grid.positions((lows + highs) / 2)
    steps = np.linalg.norm(mask.grid.affine[:3, :3], axis=0) * unit

    large = np.isin(piece_of, pieces)
    if slab := _slab(lows[large], highs[large], steps):
        centre = mask.grid.positions(slab[0][None])[0]
        message = f"A slab {slab[1]:.0f} mm thick is missing from {name}."
        return Finding(name, label, Problem.SLAB_MISSING, message, tuple(centre.tolist()))

    kind, reached = class_of(name), mask.sides_reached(piece_of)
    for piece in pieces[1:]:
        position = most_central(middles[piece_of == piece])
        # A rib or the aorta may leave the scan and come back.
        explained = kind in _SEVERAL_PIECES or (reached[piece] & reached[pieces[0]]).any()
        if kind and not (explained and looks_right(position)):
            message = f"{name} is in {len(pieces)} pieces, and one of {mm3[piece] / 1000:.2g} ml lies apart."
            return Finding(name, label, Problem.IN_PIECES, message, tuple(position.tolist()))
    return None


def _slab(lows: np.ndarray, highs: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The index of the middle, and the thickness, of empty slices between two flat faces. Anatomy ends in tips."""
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
                return middle, float((after - before - 1) * steps[axis])
    return None
