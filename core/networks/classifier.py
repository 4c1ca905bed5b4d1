"""One vector for a whole cloud, and the MLP that reads it."""

import torch
from torch import Tensor, nn

from ..kernels.operations import gather, maximum, normalise
from .config import ModelConfig
from .encoder import Encoder, LevelState
from .layers import mlp


class Latent(nn.Module):
    """Every level's features at the last level's points, through an MLP, then their maximum and mean."""

    def __init__(self, encoder: Encoder, channels: int) -> None:
        super().__init__()
        self.mix = mlp(sum(encoder.channels[1:]), channels, channels)

    def forward(self, stages: list[LevelState]) -> Tensor:
        joined = stages[1].features
        for stage in stages[2:]:
            joined = torch.cat([joined if stage.kept is None else gather(joined, stage.kept), stage.features], dim=-1)
        mixed = self.mix(normalise(joined))
        return torch.cat([maximum(mixed, 1), mixed.mean(1)], dim=-1)


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, config: ModelConfig, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.latent = Latent(encoder, config.latent_channels)
        self.head = mlp(2 * config.latent_channels, *config.head_channels, outputs)

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        """(B, outputs) logits."""
        return self.head(self.latent(self.encoder(xyz, features))).float()
