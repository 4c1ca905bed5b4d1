"""The five baselines of the paper's Table 1, at the widths of the levels that they are given.

Like the authors', they are in-house versions: PointNet has no T-Net, and PointMamba is Mamba over unsorted points.
They are here beside the encoder, so that the viewer opens a model that was trained with one.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ..kernels.operations import gather, nearest
from .config import EncoderConfig, LevelConfig
from .encoder import Encoder, LevelState
from .layers import Edges, ball_query
from .pssm import PointSSMBlock, SequenceNorm

_DGCNN_NEIGHBOURS = 20
_HEADS = 4


class _SharedMLP(nn.Sequential):
    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__(
            nn.Linear(in_channels, channels),
            SequenceNorm(channels),
            nn.Linear(channels, channels),
            SequenceNorm(channels),
        )

    def pooled(self, tokens: Tensor) -> Tensor:
        """The maximum over k of the MLP of (B, Q, k, C) tokens."""
        return self(tokens.flatten(1, 2)).unflatten(1, tokens.shape[1:3]).max(2).values


class _PointNet(nn.Module):
    def __init__(self, in_channels: int, level: LevelConfig, config: EncoderConfig) -> None:
        super().__init__()
        self.mlp = _SharedMLP(in_channels, level.channels)

    def forward(self, before: LevelState) -> LevelState:
        return LevelState(before.xyz, self.mlp(before.features))


class _PointNetPlusPlus(nn.Module):
    def __init__(self, in_channels: int, level: LevelConfig, config: EncoderConfig) -> None:
        super().__init__()
        self.points = level.points
        self.balls = [(k, level.radius * k / max(config.scales)) for k in config.scales]
        self.mlps = nn.ModuleList(_SharedMLP(3 + in_channels, level.channels // len(self.balls)) for _ in self.balls)

    def forward(self, before: LevelState) -> LevelState:
        stage, pooled = before.thinned(self.points), []
        for (k, radius), mlp in zip(self.balls, self.mlps, strict=True):
            assert isinstance(mlp, _SharedMLP)
            edges = Edges.between(before.xyz, stage.xyz, ball_query(before.xyz, stage.xyz, k, radius), radius)
            pooled.append(mlp.pooled(torch.cat([edges.offsets, gather(before.features, edges.index)], dim=-1)))
        stage.features = torch.cat(pooled, dim=-1)
        return stage


class _DGCNN(nn.Module):
    def __init__(self, in_channels: int, level: LevelConfig, config: EncoderConfig) -> None:
        super().__init__()
        self.mlp = _SharedMLP(2 * in_channels, level.channels)

    def forward(self, before: LevelState) -> LevelState:
        x = before.features
        others = gather(x, nearest(x, x, _DGCNN_NEIGHBOURS))
        own = x[:, :, None].expand_as(others)
        return LevelState(before.xyz, self.mlp.pooled(torch.cat([others - own, own], dim=-1)))


class _PCT(nn.Module):
    """Offset attention: what is learnt is how a point differs from the mixture that it attends to."""

    def __init__(self, in_channels: int, level: LevelConfig, config: EncoderConfig) -> None:
        super().__init__()
        self.widen = nn.Sequential(nn.Linear(in_channels, level.channels), SequenceNorm(level.channels))
        self.heads = nn.Linear(level.channels, 3 * level.channels)
        self.offset = nn.Sequential(nn.Linear(level.channels, level.channels), SequenceNorm(level.channels))

    def forward(self, before: LevelState) -> LevelState:
        x = self.widen(before.features)
        query, key, value = self.heads(x).unflatten(-1, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return LevelState(before.xyz, x + self.offset(x - attended))


class _PointMamba(nn.Module):
    def __init__(self, in_channels: int, level: LevelConfig, config: EncoderConfig) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            *(PointSSMBlock(width, level.channels, 1, config) for width in (in_channels, level.channels))
        )

    def forward(self, before: LevelState) -> LevelState:
        return LevelState(before.xyz, self.blocks(before.features))


BASELINES: dict[str, Callable[[int, LevelConfig, EncoderConfig], nn.Module]] = {
    "pointnet": _PointNet,
    "pointnet++": _PointNetPlusPlus,
    "dgcnn": _DGCNN,
    "pct": _PCT,
    "pointmamba": _PointMamba,
}


class BaselineEncoder(Encoder):
    def __init__(self, config: EncoderConfig, in_features: int) -> None:
        super().__init__(config, in_features)
        pairs = zip(self.channels, config.levels, strict=False)
        self.levels.extend(BASELINES[config.name](width, level, config) for width, level in pairs)
