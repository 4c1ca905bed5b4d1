"""A small 3D U-Net, for the two tasks whose input and output are voxels."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn.functional import interpolate, relu

from .config import ModelConfig

STRIDE = 8
"""Each side of an input is a multiple of this."""


class UNet(nn.Module):
    """It works on blocks of 2 × 2 × 2 voxels, which gives wide layers for the cost of narrow ones."""

    def __init__(self, config: ModelConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        widths = [level.channels for level in config.encoder.levels]
        self.stem = nn.Conv3d(8 * inputs, widths[0], 3, padding=1)
        self.down = nn.ModuleList(nn.Conv3d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv3d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.before = nn.ModuleList(_Residual(width, depth + 1) for depth, width in enumerate(widths))
        self.after = nn.ModuleList(_Residual(width, 1) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], 8 * outputs, 1)

    def forward(self, voxels: Tensor) -> Tensor:
        """(B, X, Y, Z, inputs) to (B, X, Y, Z, outputs)."""
        batch, x, y, z, _ = voxels.shape
        blocks = voxels.view(batch, x // 2, 2, y // 2, 2, z // 2, 2, -1).permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4)
        levels = [self.before[0](self.stem(blocks.permute(0, 4, 1, 2, 3)))]
        for down, block in zip(self.down, self.before[1:], strict=True):
            levels.append(block(down(levels[-1])))
        features = levels.pop()
        for up, block in reversed(list(zip(self.up, self.after, strict=True))):
            features = block(interpolate(up(features), scale_factor=2).add_(levels.pop()))
        outputs = self.head(features).permute(0, 2, 3, 4, 1).unflatten(-1, (2, 2, 2, -1))
        return outputs.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(batch, x, y, z, -1).float()


class _Residual(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(nn.Conv3d(channels, channels, 3, padding=1) for _ in range(depth))

    def forward(self, x: Tensor) -> Tensor:
        for convolution in self.convolutions:
            x = convolution(relu(x)).add_(x)
        return x
