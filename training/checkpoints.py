"""What a run needs to go on after it was stopped."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from ..core.atomic import atomic_path
from ..core.errors import MedPointsError
from ..core.models import renamed_weights

FORMAT_VERSION = 2


@dataclass
class Position:
    step: int = 0
    seconds: float = 0.0
    best_score: float | None = None


def save_checkpoint(
    path: Path, networks: nn.Module, optimisers: list[torch.optim.Optimizer], position: Position
) -> None:
    tensors = {f"networks/{name}": tensor for name, tensor in networks.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for weight, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{weight}/{name}": tensor for name, tensor in state.items()}
    metadata = {"version": str(FORMAT_VERSION), "position": json.dumps(asdict(position))}
    with atomic_path(path) as temporary:
        save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, temporary, metadata)


def restore_checkpoint(path: Path, networks: nn.Module, optimisers: list[torch.optim.Optimizer]) -> Position:
    weights, states = {}, [{} for _ in optimisers]
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            if int(metadata["version"]) > FORMAT_VERSION:
                raise MedPointsError(f"{path}: a newer MedPoints wrote this checkpoint.")
            for key in file.keys():  # noqa: SIM118 - not a dict
                owner, *names = key.split("/")
                if owner == "networks":
                    weights[names[0]] = file.get_tensor(key)
                else:
                    states[int(owner)].setdefault(int(names[0]), {})[names[1]] = file.get_tensor(key).clone()
        networks.load_state_dict(renamed_weights(weights))
    except (SafetensorError, RuntimeError, KeyError, IndexError, TypeError) as error:
        raise MedPointsError(f"{path}: the checkpoint is damaged, or was made with other settings.") from error
    for optimiser, state in zip(optimisers, states, strict=True):
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return Position(**json.loads(metadata["position"]))
