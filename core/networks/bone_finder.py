"""A small U-Net that says which voxels of a CT are bone. It names nothing: the point model does that."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from .config import ModelConfig

OUTPUTS = ("bone", "core")
"""The core is bone that does not touch another bone, so that its pieces are single bones."""
STEP_MM = 1.5
"""The side of the voxels that it is shown, whose axes run right, forwards and up."""
STRIDE = 8
"""Each side of an input is a multiple of this."""


class BoneFinder(nn.Module):
    """It works on blocks of 2 × 2 × 2 voxels, which gives wide layers for the cost of narrow ones."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        widths = [level.channels for level in config.encoder.levels]
        self.stem = nn.Conv3d(8, widths[0], 3, padding=1)
        self.down = nn.ModuleList(nn.Conv3d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv3d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.before = nn.ModuleList(_Residual(width, depth + 1) for depth, width in enumerate(widths))
        self.after = nn.ModuleList(_Residual(width, 1) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], 8 * len(OUTPUTS), 1)

    def forward(self, hounsfield: Tensor) -> Tensor:
        """(B, X, Y, Z) to (B, X, Y, Z, outputs) logits."""
        batch, x, y, z = hounsfield.shape
        # Steep where marrow differs from fat and muscle, and flat in air and in metal.
        scaled = torch.asinh((hounsfield.clamp(-400, 2000) - 60) / 120)
        blocks = scaled.view(batch, x // 2, 2, y // 2, 2, z // 2, 2).permute(0, 1, 3, 5, 2, 4, 6).flatten(4)
        levels = [self.before[0](self.stem(blocks.permute(0, 4, 1, 2, 3)))]
        for down, block in zip(self.down, self.before[1:], strict=True):
            levels.append(block(down(levels[-1])))
        features = levels.pop()
        for up, block in reversed(list(zip(self.up, self.after, strict=True))):
            features = block(levels.pop() + interpolate(up(features), scale_factor=2))
        logits = self.head(features).permute(0, 2, 3, 4, 1).unflatten(-1, (2, 2, 2, -1))
        return logits.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(batch, x, y, z, -1).float()


class _Residual(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv3d(channels, channels, 3, padding=1) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        for convolution in self.convolutions:
            x = x + convolution(relu(x))
        return x
