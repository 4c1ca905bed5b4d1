"""The classifier's view: one structure on its principal axes, so that its pose hardly matters."""

import numpy as np

from ..anatomy.classes import BONES, VERTEBRAL_LEVELS
from ..kernels.reference import DESCRIPTOR_SIZE
from .geometry import Placement, principal_axes
from .views import LocalShape, View

FEATURES = 3 + DESCRIPTOR_SIZE + 5
DENSE_POINTS = 4096
SEVERAL = "several_structures"
"""The classifier's own class for a cloud that needs segmenting rather than naming."""
DIRECTIONS, LEVELS = 9, len(VERTEBRAL_LEVELS) + 1
"""The outputs after the classes: which way is lateral, anterior and superior, then the logits of the spinal level.

The last level is none. Whether the three directions are right-handed tells the side. Each is far easier to
learn than the side itself. Lateral is zero for a pair, and for what has no side.
"""
SIDED_BY_SHAPE = BONES - {"mandible", "sacrum", "skull", "sternum", "vertebrae"} | {"kidney", "lung"}


def shape_view(
    dense: np.ndarray, count: int, mm_per_unit: float | None, rng: np.random.Generator
) -> tuple[View, np.ndarray]:
    """The first `count` of the shuffled `dense` points, and the axes that they are shown on.

    Two hints ride along: the size, if known, and the cloud's z axis, which is upright more often than not.
    """
    axes = principal_axes(dense, rng)
    return view_on_axes(dense, count, mm_per_unit, axes), axes


def view_on_axes(dense: np.ndarray, count: int, mm_per_unit: float | None, axes: np.ndarray) -> View:
    placement = Placement.by_spread(dense).turned(axes)
    points = placement.apply(dense)
    size = (1.0, 2 * np.log(placement.size * mm_per_unit / 45)) if mm_per_unit else (-1.0, 0.0)
    xyz = points[:count]
    return View(xyz, 1.5 * xyz, LocalShape(points, xyz, 0.07), size, 1.5 * axes[:, 2])
