"""The network that says which voxels of a CT are bone. It names nothing: the point model does that."""

import torch
from torch import Tensor

from .config import ModelConfig
from .unet import UNet

OUTPUTS = ("bone", "core")
"""The core is bone that does not touch another bone, so that its pieces are single bones."""
STEP_MM = 1.5
"""The side of the voxels that it is shown, whose axes run right, forwards and up."""


class BoneFinder(UNet):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config, 1, len(OUTPUTS))

    def forward(self, voxels: Tensor) -> Tensor:
        """(B, X, Y, Z) Hounsfield units to (B, X, Y, Z, outputs) logits."""
        # Steep where marrow differs from fat and muscle, and flat in air and in metal.
        return super().forward(torch.asinh((voxels.clamp(-400, 2000) - 60) / 120)[..., None])
