"""The segmenter's view: a body in RAS, in units of 100 mm."""

import torch
from torch import Tensor

from ..kernels.operations import describe, nearest
from ..kernels.reference import DESCRIPTOR_SCALES, DESCRIPTOR_SIZE

FEATURES = 3 + DESCRIPTOR_SIZE
DENSE_POINTS = 65536
UNIT_MM = 100.0
SPACING = 6 / UNIT_MM
OFFSET_MM = 10.0
"""The unit of a predicted offset from a point to its vertebra's centre, or to its rib's centreline."""
BACKGROUND = "background"
"""The segmenter's own class for what is none of the others, such as skin or a couch."""


def neighbours_in(dense: Tensor) -> Tensor:
    """For each of the points (B, N, 3), those that its descriptors are made of, nearest first."""
    return nearest(dense, dense, DESCRIPTOR_SCALES[-1])


def scene_inputs(dense: Tensor, count: int, neighbours: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Positions and features of the first `count` of the shuffled points (B, N, 3)."""
    xyz = dense[:, :count].contiguous()
    descriptors = describe(dense, xyz, SPACING, None if neighbours is None else neighbours[:, :count])
    return xyz, torch.cat([xyz, descriptors], dim=-1)


def dense_surface(dense: Tensor) -> tuple[Tensor, Tensor]:
    """The descriptors of all the points, and their neighbours."""
    neighbours = neighbours_in(dense)
    return describe(dense, dense, SPACING, neighbours), neighbours
