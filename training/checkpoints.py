"""What a run needs to go on after it was stopped."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from ..core.atomic import atomic_path
from ..core.errors import MedPointsError
from ..core.networks.config import LevelConfig, ModelConfig
from ..core.networks.models import Model, renamed_weights
from ..core.networks.presets import preset
from .config import RunConfig

FORMAT_VERSION = 3


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    best_score: float | None = None


def save_checkpoint(
    path: Path, design: ModelConfig, networks: nn.Module, optimisers: list[torch.optim.Optimizer], position: Position
) -> None:
    tensors = {f"networks/{name}": tensor for name, tensor in networks.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for weight, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{weight}/{name}": tensor for name, tensor in state.items()}
    metadata = {"version": str(FORMAT_VERSION), "position": json.dumps(asdict(position))}
    metadata["design"] = json.dumps(asdict(design))
    with atomic_path(path) as temporary:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, temporary, metadata)


def design_in(path: Path, run: RunConfig) -> ModelConfig:
    """The network that a run began with. The presets and the shipped models may have changed since."""
    with _opened(path) as file:
        metadata = file.metadata()
        if "design" in metadata:
            return ModelConfig.from_dict(json.loads(metadata["design"]))
    if run.start_from not in ("", "shipped"):
        return Model.read(run.start_from).config
    name = "compact" if run.start_from else run.preset
    design = preset(name, run.task)
    return run.model_config(_as_at_version(design, int(metadata["version"])) if name == "compact" else design)


def restore_checkpoint(path: Path, networks: nn.Module, optimisers: list[torch.optim.Optimizer]) -> Position:
    weights, states = {}, [{} for _ in optimisers]
    with _opened(path) as file:
        for key in file.keys():  # noqa: SIM118 - not a dict
            owner, *names = key.split("/")
            if owner == "networks":
                weights[names[0]] = file.get_tensor(key)
            else:
                states[int(owner)].setdefault(int(names[0]), {})[names[1]] = file.get_tensor(key).clone()
        networks.load_state_dict(renamed_weights(weights))
        position = Position(**json.loads(file.metadata()["position"]))
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return position


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "pt") as file:
            if int(file.metadata()["version"]) > FORMAT_VERSION:
                raise MedPointsError(f"{path}: a newer MedPoints wrote this checkpoint.")
            yield file
    except (SafetensorError, RuntimeError, KeyError, IndexError, TypeError) as error:
        raise MedPointsError(f"{path}: the checkpoint is damaged, or was made with other settings.") from error


def _as_at_version(compact: ModelConfig, version: int) -> ModelConfig:
    """Checkpoints before version 3 do not hold their design."""
    if compact.task == "segment":
        fine = LevelConfig(8192, 64, 0.12, edge_blocks=1), LevelConfig(2048, 96, 0.22, edge_blocks=3)
        coarse = {
            1: (LevelConfig(512, 160, 0.4, 1, 1, 2, 32), LevelConfig(128, 192, 0.8, 1, 1, 2, 32)),
            2: (LevelConfig(512, 160, 0.4, edge_blocks=1, scan_blocks=2), LevelConfig(128, 192, 0.8, scan_blocks=3)),
        }[version]
        encoder = replace(
            compact.encoder, levels=(*fine, *coarse), stem_channels=64, stem_hidden=128, states=4 * version
        )
        return replace(compact, encoder=encoder, detail_blocks=3, regressions=3 * (version - 1))
    if compact.task == "complete":
        levels = (
            compact.encoder.levels[0],
            LevelConfig(160, 96, 0.4, edge_blocks=2),
            LevelConfig(32, 128, 0.9, 1, 1, 1, 32),
        )
        return replace(compact, encoder=replace(compact.encoder, levels=levels), completion_decoder="patches")
    return replace(compact, regressions=0) if compact.task == "classify" or version == 1 else compact
