"""What a CT's values say without a network: whether they are Hounsfield units, and where there is metal."""

import numpy as np

from ...geometry.masks import Mask
from ...geometry.voxels import Grid, Voxels

METAL_HOUNSFIELD = 2900
"""Above cortex and nearly all enamel, and below 3,071, at which most scanners clip."""
_SMALLEST_METAL_MM3 = 30
_STORED_OFFSET = 1024


def stored_offset(values: np.ndarray) -> int:
    """What must be subtracted from a scanner's stored values, if a converter left out its rescale intercept.

    Soft tissue then makes a sharp peak where bone makes none, and nothing has the value of air, lung or fat.
    """
    some = values[::3, ::3, ::3]

    def share(low: float, high: float) -> float:
        return float(np.mean((low < some) & (some < high)))

    is_raw = share(1000, 1100) > max(0.02, 3 * share(1200, 1300)) and share(-1100, -100) < 0.02
    return _STORED_OFFSET * is_raw


def metal_in(hounsfield: np.ndarray, grid: Grid) -> Mask | None:
    """On a grid in millimetres. A few bright voxels are noise or enamel."""
    bright = Voxels(hounsfield > METAL_HOUNSFIELD, grid.affine)
    if (box := bright.occupied_box()) is None:
        return None
    mask = Mask.each_in(grid, bright.values[box], (side.start for side in box))[1]
    piece_of, mm3 = mask.pieces()
    kept = (mm3 >= _SMALLEST_METAL_MM3)[piece_of]
    return mask.runs(kept) if kept.any() else None
