"""The segmenter's view: a body in RAS, in units of 100 mm."""

import numpy as np

from ..kernels.cpu.descriptors import DESCRIPTOR_SIZE, describe
from .geometry import View

FEATURES = 3 + DESCRIPTOR_SIZE
DENSE_POINTS = 65536
UNIT_MM = 100.0


def scene_descriptors(dense: np.ndarray, queries: np.ndarray) -> np.ndarray:
    return describe(dense, queries, 6 / UNIT_MM)


def scene_view(xyz: np.ndarray, descriptors: np.ndarray) -> View:
    return View.of(xyz, xyz, descriptors)
