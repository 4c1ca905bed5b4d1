"""What `teach` adds to a segmenter: a small second decoder that reads the frozen one's features at every level."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..inputs.scenes import FEATURES
from ..kernels.operations import normalise
from .config import ModelConfig
from .encoder import LevelState
from .layers import EdgeBlock, Linear, interpolate

_WAVES = 3
_POSITION = 3 + 6 * _WAVES


@dataclass(frozen=True)
class LessonConfig:
    """The outputs are the `names`, and last one that leaves a point to the segmenter.

    A lesson `in_a_body` is shown a cloud in the pose that the segmenter finds. Any other is shown it as it lies, with
    `unit_mm` to a unit, so that a small structure fills the network's view. It is shown no more points at once than
    its largest example had. `channels` and `blocks` are each level's.
    """

    names: tuple[str, ...]
    in_a_body: bool
    unit_mm: float
    most_points: int
    channels: tuple[int, ...] = (32, 64, 64, 64)
    blocks: tuple[int, ...] = (1, 2, 1, 0)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> LessonConfig:
        tuples: dict[str, Any] = {key: tuple(values[key]) for key in ("names", "channels", "blocks")}
        return cls(**values | tuples)


class Lesson(nn.Module):
    """`signatures` are the mean of what `context` gives on each name's points in the examples."""

    signatures: Tensor

    def __init__(self, config: LessonConfig, segmenter: ModelConfig) -> None:
        super().__init__()
        self.config, channels = config, config.channels
        frozen = [level.channels for level in segmenter.encoder.levels]
        self.reads = nn.ModuleList(Linear(*pair) for pair in zip(frozen, channels, strict=True))
        self.places = nn.ModuleList(Linear(_POSITION, width, bias=False) for width in channels[1:])
        self.narrows = nn.ModuleList(Linear(*pair, bias=False) for pair in zip(channels[1:], channels, strict=False))
        self.surface = Linear(FEATURES, channels[0], bias=False)
        self.blocks = nn.ModuleList(
            nn.ModuleList(EdgeBlock(width) for _ in range(count))
            for width, count in zip(channels, config.blocks, strict=True)
        )
        self.head = Linear(channels[0], len(config.names) + 1)
        self.register_buffer("signatures", torch.zeros(len(config.names), sum(frozen[1:])))

    def forward(self, levels: list[LevelState], features: Tensor) -> Tensor:
        """(B, N, outputs) logits, from the segmenter's normalised `levels` and its input `features`."""
        x = None
        for depth, level in reversed(list(enumerate(levels))):
            seen = self.places[depth - 1](_waves(level.xyz)) if depth else self.surface(features)
            own = self.reads[depth](level.features) + seen
            x = own if x is None else own + interpolate(self.narrows[depth](x), levels[depth + 1].xyz, level.xyz)
            for block in self.blocks[depth].children():
                x = block(x, level.edges)
        assert x is not None
        return self.head(normalise(x))


def context(levels: list[LevelState]) -> Tensor:
    """(N, C): the coarser levels' features at the finest one's points, which say what lies there and around."""
    return torch.cat([interpolate(level.features, level.xyz, levels[0].xyz)[0] for level in levels[1:]], dim=-1)


def _waves(xyz: Tensor) -> Tensor:
    angles = torch.cat([xyz * 2.0 ** (octave + 1) for octave in range(_WAVES)], dim=-1)
    return torch.cat([2 * xyz, angles.sin(), angles.cos()], dim=-1)
