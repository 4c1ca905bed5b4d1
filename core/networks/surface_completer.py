"""The completer that gives a solid: a signed distance at any point of the gap, and how far that may be wrong."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..inputs.surroundings import NEIGHBOUR_FEATURES, POINT_HINTS, PROBE_FEATURES, SHAPE_HINTS
from ..kernels.operations import normalise
from .completers import PatchCompleter, Patches
from .config import ModelConfig
from .encoder import Encoder
from .layers import Linear, mlp

DEEPEST = 0.25
"""In radii of the gap: depths are learnt only this far."""
_FEATURES, _PLANES, _WIDTH = 48, 12, 96


class Field(NamedTuple):
    """An encoded shape, as anchors on its kept and its missing surface that are blended by a partition of unity.

    An anchor's weight at x is the softmax of its `gaussians` (B, A, 5) times (x, |x|², 1). Its `values` (B, A, C) are
    features and planes. `code` (B, width) is what holds for the whole shape.
    """

    patches: Patches
    gaussians: Tensor
    values: Tensor
    code: Tensor
    to_atlas: Tensor


class SurfaceCompleter(PatchCompleter):
    """The patches find where the missing surface lies, and so give the signed distance anchors in the empty gap."""

    def __init__(self, encoder: Encoder, config: ModelConfig, classes: int) -> None:
        super().__init__(encoder, config)
        width = config.latent_channels
        self.kinds = nn.Parameter(0.3 * torch.randn(classes, width))
        self.shape_hints = mlp(SHAPE_HINTS, width, width)
        self.point_hints = Linear(POINT_HINTS, encoder.channels[0])
        self.to_points = Linear(width, encoder.channels[0])
        self.to_latent = Linear(width, 2 * width)
        self.atlas_places, self.atlas_code = Linear(3, width), Linear(width, width)
        self.atlas = Linear(width, width)
        self.neighbours = mlp(NEIGHBOUR_FEATURES, width, width)
        self.anchors = nn.ModuleList(mlp(width, width, 2 + _FEATURES + 4 * _PLANES) for _ in range(2))
        self.code = Linear(3 * width, _WIDTH)
        self.first = Linear(_FEATURES + 2 * _PLANES + 9 + PROBE_FEATURES, _WIDTH)
        self.mix = mlp(_WIDTH, _WIDTH, _WIDTH)
        self.head = Linear(_WIDTH, 2)

    def forward(self, xyz: Tensor, features: Tensor, **known: Tensor) -> Field:  # pyright: ignore[reportIncompatibleMethodOverride]
        """`known` are the other arrays of `Surroundings`."""
        kind, to_atlas, neighbours = known["kind"], known["to_atlas"], known["neighbours"]
        shape = self.kinds[kind.clamp(min=0)] * (kind >= 0)[:, None] + self.shape_hints(known["shape_hints"])
        stages = self.encoder(xyz, features, self.point_hints(known["point_hints"]) + self.to_points(shape)[:, None])
        latent = normalise(self.latent(stages)) + self.to_latent(shape)
        atlas_code = self.atlas_code(shape)[:, None]

        def place(points: Tensor) -> Tensor:
            return self.place(points) + self.atlas((self.atlas_places(_in_atlas(points, to_atlas)) + atlas_code).relu())

        memory, sources = self.memory(stages)
        patches, queries = self.unfolded(
            latent,
            torch.cat([memory, 3 * self.neighbours(neighbours)], dim=1),
            torch.cat([sources, neighbours[..., :3]], dim=1),
            place,
        )
        fine = stages[-2].xyz.shape[1]
        centres = torch.cat([patches.centres[-1], sources[:, :fine]], dim=1)
        anchors = torch.cat([self.anchors[0](queries), self.anchors[1](normalise(memory[:, :fine]))], dim=1).float()
        code = self.code(torch.cat([latent, shape], dim=-1))
        return Field(patches, _gaussians(centres, anchors[..., :2]), _values(centres, anchors[..., 2:]), code, to_atlas)

    def depths(self, field: Field, queries: Tensor, probes: Tensor) -> tuple[Tensor, Tensor]:
        """The depth (B, Q) of each query in the whole structure, and the scale of its error, which is logistic."""
        with torch.autocast(queries.device.type, enabled=False):
            ones = torch.ones_like(queries[..., :1])
            terms = torch.cat([queries, queries.square().sum(-1, keepdim=True), ones], dim=-1)
            blended = _weights(terms @ field.gaussians.mT) @ field.values
            features, centres, heights, *slopes = blended.split([_FEATURES, 3, *[_PLANES] * 4], dim=-1)
            planes = heights + sum(slope * queries[..., axis, None] for axis, slope in enumerate(slopes))
        places = [queries, 4 * (queries - centres), _in_atlas(queries, field.to_atlas)]
        x = self.first(torch.cat([features, 3 * planes, (12 * planes).tanh(), *places, probes], dim=-1))
        x = (x + field.code[:, None]).relu()
        depth, log_scale = self.head(x + self.mix(x)).float().unbind(-1)
        return planes[..., 0] + 0.1 * depth, 0.004 + 0.02 * log_scale.clamp(max=3).exp()


def _in_atlas(points: Tensor, to_atlas: Tensor) -> Tensor:
    """Along the body's axes, from the structure's own centre and in units of its spread. Zero if those are unknown."""
    return torch.baddbmm(to_atlas[:, 3:], points, to_atlas[:, :3])


def _gaussians(centres: Tensor, outputs: Tensor) -> Tensor:
    sharpness, height = 4 + 36 * outputs[..., :1].sigmoid(), outputs[..., 1:]
    squares = centres.square().sum(-1, keepdim=True)
    return torch.cat([2 * sharpness * centres, -sharpness, height - sharpness * squares], dim=-1)


def _values(centres: Tensor, outputs: Tensor) -> Tensor:
    """Planes are given about their anchor, and blended about the origin."""
    features, heights, *slopes = outputs.split([_FEATURES, *[_PLANES] * 4], dim=-1)
    heights = 0.1 * heights - sum(slope * centres[..., axis, None] for axis, slope in enumerate(slopes))
    return torch.cat([features, centres, heights, *slopes], dim=-1)


def _weights(scores: Tensor) -> Tensor:
    """A softmax with a floor, since the far anchors' weights would be subnormal numbers, which a CPU is slow on."""
    return (scores - scores.detach().amax(-1, keepdim=True)).clamp(min=-25).softmax(-1)
