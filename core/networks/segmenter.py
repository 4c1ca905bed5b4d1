"""A label for every point, by interpolation back up the hierarchy."""

from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..kernels.operations import cache_order, normalise
from ..kernels.reference import DESCRIPTOR_SIZE
from .config import ModelConfig
from .encoder import Encoder, LevelState
from .layers import EdgeBlock, Edges, Linear, interpolate, mean_interpolation, mlp


class Segmenter(nn.Module):
    def __init__(self, encoder: Encoder, config: ModelConfig, classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        # A first level with edge blocks keeps every input point, so the way up ends there instead of at the stem.
        self.first = 1 if config.encoder.levels[0].edge_blocks and config.encoder.name == "pssm" else 0
        widths = encoder.channels[self.first :]
        self.steps = nn.ModuleList(_StepUp(coarse, fine, bool(self.first)) for fine, coarse in pairwise(widths))
        self.head = Linear(widths[0], classes + config.regressions)
        self.detail = _Detail(widths[0], config, classes + config.regressions) if config.detail_blocks else None

    def forward(self, xyz: Tensor, features: Tensor, *dense: Tensor) -> tuple[Tensor, Tensor | None]:
        """(B, N, outputs): the logits, then any regressions. Given `dense` patches, also those of `_Detail`."""
        decoded = self.decode(xyz, features)
        fine = self.detail(self.detail.context(xyz, decoded, dense[0]), *dense) if self.detail and dense else None
        return self.head(decoded).float(), fine

    def refine(self, xyz: Tensor, decoded: Tensor, dense: Tensor, descriptors: Tensor, neighbours: Tensor) -> Tensor:
        """(N, outputs) for all of one `dense` cloud (N, 3), from several samples `xyz` of it, `decoded`."""
        assert self.detail
        order = cache_order(dense)
        places = torch.empty_like(order).index_copy_(0, order, torch.arange(len(order), device=order.device))
        neighbours = places.take(neighbours[:, : self.detail.neighbours])
        patch = [tensor.index_select(0, order)[None, None] for tensor in (dense, descriptors, neighbours)]
        return self.detail(mean_interpolation(decoded, xyz, patch[0][0])[None], *patch)[0, 0].index_select(0, places)

    def decode(self, xyz: Tensor, features: Tensor) -> Tensor:
        return normalise(self.decoded_levels(xyz, features)[0].features)

    def decoded_levels(self, xyz: Tensor, features: Tensor) -> list[LevelState]:
        """The levels, finest first, each with the features that it has on the way back up."""
        stages = self.encoder(xyz, features)[self.first :]
        levels = [stages[-1]]
        for step, fine in reversed(list(zip(self.steps, stages[:-1], strict=True))):
            levels.insert(0, replace(fine, features=step(levels[0].features, levels[0], fine)))
        return levels


class _StepUp(nn.Module):
    def __init__(self, coarse_channels: int, channels: int, edges: bool) -> None:
        super().__init__()
        self.narrow = Linear(coarse_channels, channels)
        self.mix = EdgeBlock(channels) if edges else mlp(2 * channels, channels, channels)

    def forward(self, x: Tensor, coarse: LevelState, fine: LevelState) -> Tensor:
        x = self.narrow(normalise(x))
        x = x if coarse.kept is None else interpolate(x, coarse.xyz, fine.xyz)
        if fine.edges:
            return self.mix(2 * x + fine.features, fine.edges)
        return self.mix(torch.cat([x, fine.features], dim=-1))


class _Detail(nn.Module):
    """Labels the dense cloud, where touching organs can be told apart, from what the hierarchy saw of a sparse sample.

    It looks only a few points far, so it trains on small patches and then runs on a whole cloud as one patch.
    """

    def __init__(self, channels: int, config: ModelConfig, classes: int) -> None:
        super().__init__()
        self.neighbours, self.radius = config.encoder.edge_neighbours, config.encoder.levels[0].radius / 2
        self.stem = mlp(DESCRIPTOR_SIZE, channels, channels)
        self.blocks = nn.ModuleList(EdgeBlock(channels) for _ in range(config.detail_blocks))
        self.head = Linear(channels, classes)

    def context(self, xyz: Tensor, decoded: Tensor, patches: Tensor) -> Tensor:
        return interpolate(decoded, xyz, patches.flatten(1, 2)).unflatten(1, patches.shape[1:3])

    def forward(self, context: Tensor, patches: Tensor, descriptors: Tensor, neighbours: Tensor) -> Tensor:
        """(B, P, M, classes) logits for P `patches` (B, P, M, 3) of each cloud. `neighbours` come nearest first."""
        xyz, index = patches.flatten(0, 1), neighbours.flatten(0, 1)[..., : self.neighbours].contiguous()
        edges = Edges.between(xyz, xyz, index, self.radius)
        x = (context + self.stem(descriptors)).flatten(0, 1)
        for block in self.blocks:
            x = block(x, edges)
        return self.head(normalise(x)).float().unflatten(0, patches.shape[:2])
