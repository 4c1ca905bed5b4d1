"""The segmenter's view: a body in RAS, in units of 100 mm."""

import numpy as np

from ..kernels.reference import DESCRIPTOR_SIZE
from .views import Surface, View

FEATURES = 3 + DESCRIPTOR_SIZE
DENSE_POINTS = 65536
UNIT_MM = 100.0


def scene_surface(dense: np.ndarray, queries: np.ndarray) -> Surface:
    return Surface(dense, queries, 6 / UNIT_MM)


def scene_view(xyz: np.ndarray, descriptors: Surface | np.ndarray) -> View:
    return View(xyz, xyz, descriptors)
