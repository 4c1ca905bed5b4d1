"""The rim finder's view: a surface in units of its own point spacing, with no absolute position."""

import numpy as np

from ..kernels.cpu.neighbours import nearest
from ..kernels.reference import DESCRIPTOR_SIZE
from .geometry import Placement, mean
from .views import LocalShape, View

FEATURES = DESCRIPTOR_SIZE
CLASS_NAMES = ("surface", "rim")
RIM_WIDTH = 0.7
"""How near to a missing point a rim point lies, in units of `neighbourhood_radius`."""


def neighbourhood_radius(points: np.ndarray) -> float:
    """The median distance from one of the shuffled `points` to its twelfth neighbour."""
    single = (points - points[0]).astype(np.float32)
    probes = single[:512]
    furthest = nearest(single, probes, min(13, len(points)))[:, -1]
    return float(np.median(np.linalg.norm(single[furthest] - probes, axis=1)))


def surface_view(points: np.ndarray, radius: float) -> View:
    xyz = Placement(mean(points), radius).apply(points)
    return View(xyz, LocalShape(xyz, xyz, 0.75))
