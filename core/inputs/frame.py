"""The frame model's view, a cloud of unknown size in its own axes, and the meaning of that model's outputs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..frames import ROTATED_FRAMES, to_ras
from ..kernels.reference import DESCRIPTOR_SIZE
from .geometry import Placement
from .views import Surface, View

FEATURES = 3 + DESCRIPTOR_SIZE
DENSE_POINTS = 8192
OUTPUTS = 9 + 2
ROTATIONS = np.array([to_ras(frame) for frame in ROTATED_FRAMES])
_TYPICAL_RADIUS_MM = 110


class FrameGuess(NamedTuple):
    """Logits (B, 24) over `ROTATED_FRAMES`; the logit (B,) of being anatomy; the log (B,) of the RMS radius in mm."""

    frames: Tensor
    anatomy: Tensor
    log_radius: Tensor


def frame_view(dense: np.ndarray, count: int) -> View:
    points = Placement.by_spread(dense).apply(dense)
    xyz = points[:count]
    return View(xyz, 1.5 * xyz, Surface(points, xyz, 0.09))


def read_guess(outputs: Tensor) -> FrameGuess:
    """Nine outputs form a matrix, and a frame scores by how well it matches: knowing one axis then already counts."""
    rotations = torch.as_tensor(ROTATIONS, dtype=outputs.dtype, device=outputs.device).flatten(1)
    frames = (outputs[:, None, :9] * rotations).sum(-1)
    return FrameGuess(frames, outputs[:, 9], 0.3 * outputs[:, 10] + float(np.log(_TYPICAL_RADIUS_MM)))
