"""The segmenter's view: a body in RAS, in units of 100 mm."""

import numpy as np

from ..kernels.reference import DESCRIPTOR_SIZE
from .views import LocalShape, View

FEATURES = 3 + DESCRIPTOR_SIZE
DENSE_POINTS = 65536
UNIT_MM = 100.0
SPACING = 6 / UNIT_MM
OFFSET_MM = 10.0
"""The unit of a predicted offset from a point to its vertebra's centre, or to its rib's centreline."""
BACKGROUND = "background"
"""The segmenter's own class for what is none of the others, such as skin or a couch."""


def scene_surface(dense: np.ndarray, queries: np.ndarray) -> LocalShape:
    return LocalShape(dense, queries, SPACING)


def scene_view(xyz: np.ndarray, descriptors: LocalShape | np.ndarray) -> View:
    return View(xyz, xyz, descriptors)
