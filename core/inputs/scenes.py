"""The segmenter's view: a body in RAS, in units of 100 mm."""

import numpy as np
from torch import Tensor

from ..kernels.operations import describe, nearest
from ..kernels.reference import DESCRIPTOR_SCALES, DESCRIPTOR_SIZE
from .views import LocalShape, View

FEATURES = 3 + DESCRIPTOR_SIZE
DENSE_POINTS = 65536
UNIT_MM = 100.0
SPACING = 6 / UNIT_MM
OFFSET_MM = 10.0
"""The unit of a predicted offset from a point to its vertebra's centre, or to its rib's centreline."""
BACKGROUND = "background"
"""The segmenter's own class for what is none of the others, such as skin or a couch."""


def scene_view(dense: np.ndarray, count: int) -> View:
    """Of the first `count` of the shuffled points."""
    xyz = dense[:count]
    return View(xyz, xyz, LocalShape(dense, xyz, SPACING))


def dense_surface(dense: Tensor) -> tuple[Tensor, Tensor]:
    """For all the points (B, N, 3): their descriptors, and the neighbours that those were made of, nearest first."""
    neighbours = nearest(dense, dense, DESCRIPTOR_SCALES[-1])
    return describe(dense, dense, SPACING, neighbours), neighbours
