"""Everything that decides a network's shape. It is stored with the weights."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, get_args

TaskName = Literal["classify", "segment", "complete", "frame", "holes", "bones", "solid"]
EncoderName = Literal["pssm", "pointnet", "pointnet++", "dgcnn", "pct", "pointmamba"]
Mixer = Literal["pssm", "attention"]
Grouping = Literal["features", "ball"]
Pipeline = Literal["paper", "compact"]


@dataclass(frozen=True)
class LevelConfig:
    """One level of the farthest-point hierarchy.

    `radius` is the size of a neighbourhood there, in input units. `token_channels`, unless 0, narrows the neighbour
    tokens, whose number makes them the dearest part. Edge blocks pool over the nearest points by position: a level
    that has them adds its PSSM blocks' results to theirs. Scan blocks are group blocks as normalised residual branches.
    """

    points: int
    channels: int
    radius: float
    vanilla_blocks: int = 0
    group_blocks: int = 0
    edge_blocks: int = 0
    token_channels: int = 0
    scan_blocks: int = 0

    @property
    def pools_by_position(self) -> bool:
        return bool(self.edge_blocks or self.scan_blocks)


@dataclass(frozen=True)
class EncoderConfig:
    """`mixer`, `grouping` and `scans` are the switches of the paper's Table 2; `name` picks a row of Table 1."""

    levels: tuple[LevelConfig, ...]
    name: EncoderName = "pssm"
    stem_channels: int = 64
    stem_hidden: int = 0
    scales: tuple[int, ...] = (16, 32)
    edge_neighbours: int = 12
    states: int = 64
    expand: int = 2
    mixer: Mixer = "pssm"
    grouping: Grouping = "features"
    scans: bool = True

    def __post_init__(self) -> None:
        for name, choices in (("name", EncoderName), ("mixer", Mixer), ("grouping", Grouping)):
            if getattr(self, name) not in get_args(choices):
                raise ValueError(f"{name} is one of {', '.join(get_args(choices))}, not {getattr(self, name)!r}")

    @property
    def searches_features(self) -> bool:
        return self.name == "dgcnn" or (self.name == "pssm" and self.grouping == "features")


@dataclass(frozen=True)
class ModelConfig:
    """The `pipeline` decides what a network is shown, and the samples and the loss that it trains on.

    The paper's shows bare coordinates, centred on the bounding box and scaled to [-1, 1]; the compact one shows the
    task's own view of a cloud (see `inputs`). `regressions` counts the values that are predicted beside the logits: a
    segmenter's offsets from a point to its vertebra's centre and to its rib's centreline, a classifier's directions and
    levels, or how far the frame model finds each axis stretched.
    """

    task: TaskName
    input_points: int
    encoder: EncoderConfig
    pipeline: Pipeline = "paper"
    latent_channels: int = 512
    head_channels: tuple[int, ...] = (512, 256)
    completion_decoder: Literal["folding", "patches", "surface"] = "folding"
    detail_blocks: int = 0
    regressions: int = 0

    @property
    def compact(self) -> bool:
        return self.pipeline == "compact"

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> ModelConfig:
        encoder = _with_tuples(values["encoder"])
        encoder["levels"] = tuple(LevelConfig(**level) for level in encoder["levels"])
        return cls(**_with_tuples(values | {"encoder": EncoderConfig(**encoder)}))


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in values.items()}
