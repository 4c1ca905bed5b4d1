"""The hierarchical encoder, and the interface that it shares with the baselines."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..geometry.orders import SCAN_ORDERS
from ..kernels import reference
from ..kernels.operations import farthest_points, gather, maximum, nearest, normalise
from .config import EncoderConfig, LevelConfig
from .layers import EdgeBlock, EdgePool, Edges, Linear, ball_query, mlp
from .pssm import Orders, PointSSMBlock, ScanBlock


@dataclass
class LevelState:
    """The points of one level (B, n, 3) with their features (B, n, C).

    `kept` (B, n) indexes the stage before, and is None if all its points are kept. `edges` link this stage's points
    among themselves. `neighbours` (B, n, k) are what the vanilla blocks read of the stage before, if there are any,
    and `pooled` what the pooling by position read of it.
    """

    xyz: Tensor
    features: Tensor
    kept: Tensor | None = None
    edges: Edges | None = None
    neighbours: Tensor | None = None
    pooled: Edges | None = None
    farthest_first: bool = field(default=False, kw_only=True)

    def thinned(self, count: int) -> LevelState:
        clouds, size, _ = self.xyz.shape
        if count >= size:
            return LevelState(self.xyz, self.features, farthest_first=self.farthest_first)
        if self.farthest_first:  # sampling a farthest-point sample again only gives its beginning back
            kept = torch.arange(count, device=self.xyz.device).expand(clouds, count)
        else:
            kept = farthest_points(self.xyz, count)
        return LevelState(reference.gather(self.xyz, kept), gather(self.features, kept), kept, farthest_first=True)


class Encoder(nn.Module):
    """Turns points (B, N, 3) and their input features (B, N, F) into stages: the stem's, then one a level."""

    def __init__(self, config: EncoderConfig, in_features: int) -> None:
        super().__init__()
        hidden = [config.stem_hidden] if config.stem_hidden else []
        self.stem = mlp(in_features, *hidden, config.stem_channels)
        self.channels = [config.stem_channels, *(level.channels for level in config.levels)]
        self.levels = nn.ModuleList()

    def forward(self, xyz: Tensor, features: Tensor, embedding: Tensor | None = None) -> list[LevelState]:
        """An `embedding` of whatever else is known of the points is added to the stem's features."""
        stem = self.stem(features)
        stages = [LevelState(xyz, stem if embedding is None else stem + embedding)]
        for level in self.levels:
            stages.append(level(stages[-1], *self.shared()))
        return stages

    def shared(self) -> tuple[nn.Module | None, ...]:
        """The layers that every level is handed beside its stage."""
        return ()


class PointSSMEncoder(Encoder):
    def __init__(self, config: EncoderConfig, in_features: int) -> None:
        super().__init__(config, in_features)
        # Tokens hold the difference of two position embeddings, in which a bias would cancel.
        joined = any(level.vanilla_blocks and not level.token_channels for level in config.levels)
        self.position = Linear(3, config.stem_channels, bias=False) if joined else None
        self.levels.extend(
            _Level(width, level, config) for width, level in zip(self.channels, config.levels, strict=False)
        )

    def shared(self) -> tuple[nn.Module | None, ...]:
        return (self.position,)


class _Level(nn.Module):
    def __init__(self, in_channels: int, level: LevelConfig, config: EncoderConfig) -> None:
        super().__init__()
        self.level, self.config = level, config
        channels, orders = level.channels, len(SCAN_ORDERS) if config.scans else 1
        self.local = _LocalScans(in_channels, level, config) if level.vanilla_blocks else None
        self.group_blocks = nn.ModuleList(
            PointSSMBlock(channels, channels, orders, config) for _ in range(level.group_blocks)
        )
        self.edge_blocks = nn.ModuleList(EdgeBlock(channels) for _ in range(level.edge_blocks))
        self.scan_blocks = nn.ModuleList(ScanBlock(channels, orders, config) for _ in range(level.scan_blocks))
        if level.pools_by_position:
            self.pool = EdgePool(in_channels, channels)
            self.carry = Linear(in_channels, channels)

    def forward(self, before: LevelState, position: nn.Module | None) -> LevelState:
        stage = before.thinned(self.level.points)
        local = None
        if self.local:
            local, stage.neighbours = self.local(before, stage, position)
        if not self.level.pools_by_position:
            assert local is not None, "a level needs vanilla, edge or scan blocks"
            stage.features = self._scanned(self.group_blocks, local, stage.xyz)
            return stage

        k, radius = self.config.edge_neighbours, self.level.radius
        stage.edges = Edges.nearest(stage.xyz, stage.xyz, k, radius)
        if stage.kept is None:
            incoming = stage.edges
        elif before.edges:  # the kept points' neighbours in the stage before have been found already
            incoming = Edges.between(
                before.xyz, stage.xyz, reference.gather(before.edges.index, stage.kept), radius / 2
            )
        else:
            incoming = Edges.nearest(before.xyz, stage.xyz, k, radius / 2)
        stage.pooled = incoming
        x = self.carry(stage.features) + self.pool(normalise(before.features), incoming)
        if local is not None:
            x = x + local
        if self.group_blocks:
            x = x + self._scanned(self.group_blocks, normalise(x), stage.xyz)
        for block in self.edge_blocks:
            x = block(x, stage.edges)
        stage.features = self._scanned(self.scan_blocks, x, stage.xyz)
        return stage

    def _scanned(self, blocks: nn.ModuleList, x: Tensor, xyz: Tensor) -> Tensor:
        orders = Orders.of_points(xyz) if self.config.scans and blocks else None
        for block in blocks:
            x = block(x, orders)
        return x


class _LocalScans(nn.Module):
    """Vanilla blocks over each centre's neighbours, nearest first, at every scale; max-pooled and joined."""

    def __init__(self, in_channels: int, level: LevelConfig, config: EncoderConfig) -> None:
        super().__init__()
        self.level, self.config = level, config
        share = level.token_channels or level.channels // len(config.scales)
        widths = [level.token_channels or config.stem_channels + in_channels] + [share] * level.vanilla_blocks
        self.scales = nn.ModuleList(
            nn.Sequential(*(PointSSMBlock(*pair, 1, config) for pair in pairwise(widths))) for _ in config.scales
        )
        if level.token_channels:
            self.narrow = Linear(in_channels, share)
            self.position = Linear(3, share, bias=False)
            self.widen = Linear(share * len(config.scales), level.channels)

    def forward(self, before: LevelState, centres: LevelState, position: nn.Module | None) -> tuple[Tensor, Tensor]:
        narrowed = bool(self.level.token_channels)
        features = self.narrow(normalise(before.features)) if narrowed else before.features
        most = max(self.config.scales)

        def tokens_at(index: Tensor) -> Tensor:
            offsets = Edges.between(before.xyz, centres.xyz, index, 2 * self.level.radius if narrowed else 1).offsets
            if narrowed:
                return (self.position(offsets) + gather(features, index)).flatten(0, 1)
            assert position is not None
            return torch.cat([position(offsets), gather(features, index)], dim=-1).flatten(0, 1)

        if self.config.grouping == "ball":
            balls = [ball_query(before.xyz, centres.xyz, k, self.level.radius * k / most) for k in self.config.scales]
            index, sequences = balls[-1], [tokens_at(ball) for ball in balls]
        else:
            own = features if centres.kept is None else reference.gather(features, centres.kept)
            index = nearest(features, own, most)
            tokens = tokens_at(index)
            sequences = [tokens[:, :k].contiguous() for k in self.config.scales]
        pooled = [maximum(blocks(sequence), 1) for blocks, sequence in zip(self.scales, sequences, strict=True)]
        joined = torch.cat(pooled, dim=-1).unflatten(0, centres.xyz.shape[:2])
        return self.widen(joined) if narrowed else joined, index
