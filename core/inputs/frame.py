"""The frame model's view, a cloud of unknown size in its own axes, and the meaning of that model's outputs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..kernels.reference import DESCRIPTOR_SIZE
from .geometry import Placement
from .views import LocalShape, View

FEATURES = 3 + DESCRIPTOR_SIZE
DENSE_POINTS = 8192
OUTPUTS = 9 + 2
_TYPICAL_RADIUS_MM = 110


class FrameGuess(NamedTuple):
    """For each of B views: `axes` (B, 3, 3), a matrix M for which an orthogonal R that puts the view into RAS has the
    log-likelihood trace(M Rᵀ), so that knowing one axis already counts; the logit of its being `anatomy`; the log of
    its RMS radius in mm; and `log_stretch` (B, 3): how far each of its axes is stretched, as by counting in voxels.
    """

    axes: Tensor
    anatomy: Tensor
    log_radius: Tensor
    log_stretch: Tensor


def frame_view(dense: np.ndarray, count: int) -> View:
    points = Placement.by_spread(dense).apply(dense)
    xyz = points[:count]
    return View(xyz, 1.5 * xyz, LocalShape(points, xyz, 0.09))


def read_guess(outputs: Tensor) -> FrameGuess:
    stretch = 0.3 * outputs[:, OUTPUTS:] if outputs.shape[1] > OUTPUTS else torch.zeros_like(outputs[:, :3])
    log_radius = 0.3 * outputs[:, 10] + float(np.log(_TYPICAL_RADIUS_MM))
    return FrameGuess(outputs[:, :9].unflatten(1, (3, 3)), outputs[:, 9], log_radius, stretch - stretch.mean(1, True))
