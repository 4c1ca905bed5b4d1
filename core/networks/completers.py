"""Two ways to complete a shape: draw all of it again, or only what is missing."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..kernels.operations import normalise
from .classifier import Latent
from .config import ModelConfig
from .encoder import Encoder, LevelState
from .layers import Linear, mlp

_GRID_SIDE = 45
QUERIES = 48
_LAYERS = 3
_HEADS = 4


class FoldingCompleter(nn.Module):
    """FoldingNet: a square grid, folded twice into the whole shape."""

    def __init__(self, encoder: Encoder, config: ModelConfig) -> None:
        super().__init__()
        self.encoder = encoder
        width = config.latent_channels
        self.latent = Latent(encoder, width)
        self.folds = nn.ModuleList(mlp(2 * width + inputs, width, width, 3) for inputs in (2, 3))

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        """(B, 2025, 3) points."""
        side = torch.linspace(-0.5, 0.5, _GRID_SIDE, device=xyz.device, dtype=xyz.dtype)
        points = torch.cartesian_prod(side, side).expand(len(xyz), -1, -1)
        code = self.latent(self.encoder(xyz, features))[:, None].expand(-1, points.shape[1], -1)
        for fold in self.folds:
            points = fold(torch.cat([code, points], dim=-1)).float()
        return points


class Patches(NamedTuple):
    """Quadratic patches on the missing surface: enough for pieces this small, and as dense as a cloud asks.

    Their `centres` (B, queries, 3) after each layer; their `coefficients` (B, queries, 5, 3); and `log_share` (B,): the
    logarithm of the number of missing points over that of the kept ones nearby.
    """

    centres: list[Tensor]
    coefficients: Tensor
    log_share: Tensor

    def points(self, uv: Tensor) -> Tensor:
        """(B, queries · U, 3) at the places `uv` (B, queries, U, 2), in each patch's unit disc."""
        u, v = uv.unbind(-1)
        terms = torch.stack([u, v, u * u - 0.25, u * v, v * v - 0.25], dim=-1)
        return (self.centres[-1][:, :, None] + (terms[..., None] * self.coefficients[:, :, None]).sum(-2)).flatten(1, 2)


class PatchCompleter(nn.Module):
    """Queries attend to the encoder's points, move to the missing surface, and each unfolds a small patch there."""

    def __init__(self, encoder: Encoder, config: ModelConfig) -> None:
        super().__init__()
        self.encoder = encoder
        width = config.latent_channels
        self.latent = Latent(encoder, width)
        self.memories = nn.ModuleList(Linear(channels, width) for channels in encoder.channels[-2:])
        self.place = mlp(3, width, width)
        self.queries = nn.Parameter(0.5 * torch.randn(QUERIES, width))
        self.summary = Linear(2 * width, width)
        self.first_centres = mlp(2 * width, 2 * width, 3 * QUERIES + 1)
        self.layers = nn.ModuleList(_QueryLayer(width) for _ in range(_LAYERS))
        self.tangents = Linear(width, 3 * 5)

    def forward(self, xyz: Tensor, features: Tensor) -> Patches:
        stages = self.encoder(xyz, features)
        return self.unfolded(normalise(self.latent(stages)), *self.memory(stages), self.place)[0]

    def memory(self, stages: list[LevelState]) -> tuple[Tensor, Tensor]:
        """The features and the positions of the points that the queries attend to."""
        features = [linear(normalise(stage.features)) for linear, stage in zip(self.memories, stages[-2:], strict=True)]
        return torch.cat(features, dim=1), torch.cat([stage.xyz for stage in stages[-2:]], dim=1)

    def unfolded(
        self, latent: Tensor, memory: Tensor, sources: Tensor, place: Callable[[Tensor], Tensor]
    ) -> tuple[Patches, Tensor]:
        """The patches, and each one's features. `place` embeds a position."""
        memory = normalise(memory + place(sources))
        guess = self.first_centres(latent).float()
        centres = [guess[:, 1:].unflatten(1, (QUERIES, 3))]
        x = self.queries + self.summary(latent)[:, None]
        for layer in self.layers:
            x, move = layer(x + place(centres[-1]), centres[-1], memory, sources)
            centres.append(centres[-1] + move)
        x = normalise(x)
        return Patches(centres, 0.15 * self.tangents(x).float().unflatten(-1, (5, 3)), guess[:, 0]), x


def patch_places(clouds: int, count: int, generator: torch.Generator | None = None) -> Tensor:
    """`uv` for `count` points a patch: a sunflower spiral, which covers a disc evenly, turned at random."""
    steps = torch.arange(count, dtype=torch.float32)
    angles = 2.399963 * steps + 2 * torch.pi * torch.rand(clouds, QUERIES, 1, generator=generator, dtype=steps.dtype)
    return torch.stack([angles.cos(), angles.sin()], dim=-1) * ((steps + 0.5) / count).sqrt()[:, None]


class _QueryLayer(nn.Module):
    """Attention from the queries to themselves and the memory, each head favouring the near by its own amount."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = Linear(width, width)
        self.own = Linear(width, 2 * width)
        self.other = Linear(width, 2 * width)
        self.locality = nn.Parameter(torch.linspace(-1.5, 2.0, _HEADS))
        self.out = Linear(width + 3 * _HEADS, width)
        self.mix = mlp(width, 2 * width, width)
        self.move = Linear(width, 3)

    def forward(self, x: Tensor, centres: Tensor, memory: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        own, centres = normalise(x), centres.detach()
        query = self.query(own).unflatten(-1, (_HEADS, -1)).transpose(1, 2)
        pairs = torch.cat([self.own(own), self.other(memory)], dim=1)
        key, value = pairs.unflatten(-1, (2, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        places = torch.cat([centres, sources], dim=1)
        scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
        with torch.autocast(x.device.type, enabled=False):
            weights = (scores - self.locality.exp()[:, None, None] * torch.cdist(centres, places)[:, None]).softmax(-1)
            towards = (weights.flatten(1, 2) @ places).unflatten(1, (_HEADS, -1)) - centres[:, None]
        read = torch.cat([weights @ value, 3 * towards], dim=-1)
        x = x + self.out(read.transpose(1, 2).flatten(2))
        x = x + self.mix(normalise(x))
        return x, 0.15 * self.move(normalise(x)).float()
