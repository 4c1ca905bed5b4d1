"""A network with its configuration and class names, and the file that holds them."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from ...resources import WEIGHTS
from ..atomic import atomic_path
from ..errors import MedPointsError
from ..kernels.backends import can_replay
from ..kernels.cuda_graphs import Replayed
from .build import build_network
from .config import ModelConfig
from .lesson import Lesson, LessonConfig

FORMAT = "medpoints-weights"
FORMAT_VERSION = 3
"""Version 3 may hold a lesson."""
_LESSON = "lesson."

# Version 1's names for the weights of a mixer.
_RENAMED = {"signal": "in_proj", "gate": "gate_proj", "taps": "conv_weight", "tap_bias": "conv_bias", "skip": "D"}
_RENAMED |= {"selection": "x_proj", "step": "dt_proj", "step_bias": "dt_bias", "log_decay": "A_log", "out": "out_proj"}
_MIXER_WEIGHT = re.compile(rf"(?<=\.mixer\.)({'|'.join(_RENAMED)})\b")


@dataclass(eq=False)
class Model:
    """Logits are divided by `temperature` to give calibrated probabilities. `about` says how the model was trained.

    A segmenter that was taught is the shipped one, unchanged, with a `lesson`.
    """

    config: ModelConfig
    class_names: tuple[str, ...]
    network: nn.Module
    temperature: float = 1.0
    about: dict[str, Any] = field(default_factory=dict)
    lesson: Lesson | None = None
    _replays: dict[str, Replayed[Any]] | None = field(default=None, init=False, repr=False)

    @classmethod
    def untrained(cls, config: ModelConfig, class_names: tuple[str, ...]) -> Model:
        return cls(config, class_names, build_network(config, len(class_names)))

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def names(self) -> tuple[str, ...]:
        """All that it knows: the network's classes, then any new ones of its lesson."""
        return tuple(dict.fromkeys((*self.class_names, *(self.lesson.config.names if self.lesson else ()))))

    def to(self, device: torch.device) -> Model:
        for part in filter(None, (self.network, self.lesson)):
            part.to(device).eval()
        return self

    def infer(self, xyz: torch.Tensor, features: torch.Tensor, method: str = "forward") -> Any:
        """The network's result. Inputs of its usual size are replayed on a card, if the model will stay there."""
        function = getattr(self.network, method)
        if self._replays is not None and xyz.shape[1] == self.config.input_points:
            function = self._replays.get(method) or self._replays.setdefault(method, Replayed(function, xyz.device))
        return function(xyz, features)

    def save(self, path: str | Path) -> None:
        """In half precision, which halves the file and changes no score."""
        weights = self.network.state_dict() | (self.lesson.state_dict(prefix=_LESSON) if self.lesson else {})
        tensors = {name: tensor.to("cpu", torch.float16).contiguous() for name, tensor in weights.items()}
        details = {
            "config": asdict(self.config),
            "class_names": self.class_names,
            "temperature": self.temperature,
            "about": self.about,
            "lesson": self.lesson and asdict(self.lesson.config),
        }
        metadata = {"format": FORMAT, "version": str(FORMAT_VERSION)} | {k: json.dumps(v) for k, v in details.items()}
        with atomic_path(Path(path)) as temporary:
            temporary.write_bytes(save(tensors, metadata))  # `save_file` would let only its owner read it

    @classmethod
    def read(cls, path: str | Path) -> Model:
        try:
            with safe_open(path, "pt") as file:
                metadata = _checked_metadata(path, file.metadata() or {})
                tensors = {name: file.get_tensor(name).float() for name in file.keys()}  # noqa: SIM118 - not a dict
            config = ModelConfig.from_dict(_upgraded(json.loads(metadata["config"])))
            class_names = tuple(json.loads(metadata["class_names"]))
            with torch.random.fork_rng(devices=[]):  # opening a file must not move a caller's seeded random numbers
                network = build_network(config, len(class_names))
                taught = json.loads(metadata.get("lesson", "null"))
                lesson = Lesson(LessonConfig.from_dict(taught), config) if taught else None
            learnt = {name.removeprefix(_LESSON): each for name, each in tensors.items() if name.startswith(_LESSON)}
            own = {name: each for name, each in tensors.items() if not name.startswith(_LESSON)}
            network.load_state_dict(renamed_weights(own), assign=True)
            if lesson:
                lesson.load_state_dict(learnt, assign=True)
            about = json.loads(metadata["about"])
            model = cls(config, class_names, network, float(metadata["temperature"]), about, lesson)
        except MedPointsError:
            raise
        except OSError as error:
            raise MedPointsError(f"{path}: the weights file cannot be read: {error}") from error
        except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError, IndexError) as error:
            cause = str(error).partition("\n")[0]
            raise MedPointsError(
                f"{path}: this is not a safetensors weights file, or it is damaged ({cause})."
            ) from error
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise MedPointsError(f"{path}: the weights are damaged: some are not finite numbers.")
        model.network.eval()
        return model


ModelChoice = Model | str | Path | None


def load_model(task: str, choice: ModelChoice, device: torch.device) -> Model:
    """The shipped model for a task, or the one given. A file is read once a device, and again if it changes."""
    if isinstance(choice, Model):
        model = choice.to(device)
    else:
        path = Path(choice or WEIGHTS / f"{task}.safetensors").resolve()
        model = _cached(path, path.stat().st_mtime_ns if path.exists() else 0, device)
    if model.config.task != task:
        raise MedPointsError(f"{choice}: this model is trained to {model.config.task}, not to {task}.")
    return model


def task_of(path: str | Path) -> str:
    return Model.read(path).config.task


@lru_cache(maxsize=16)
def _cached(path: Path, changed: int, device: torch.device) -> Model:
    model = Model.read(path).to(device)
    model._replays = {} if model.config.compact and can_replay(device) else None
    return model


def renamed_weights(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Weights of any version, under the names that they have now."""
    return {_MIXER_WEIGHT.sub(lambda found: _RENAMED[found[0]], name): tensor for name, tensor in tensors.items()}


def _upgraded(config: dict[str, Any]) -> dict[str, Any]:
    if "descriptors" in config:  # version 1
        config["pipeline"] = "compact" if config.pop("descriptors") else "paper"
    return config


def _checked_metadata(path: str | Path, metadata: dict[str, str]) -> dict[str, str]:
    if metadata.get("format") != FORMAT:
        raise MedPointsError(f"{path}: these weights are not a MedPoints model.")
    if int(metadata["version"]) > FORMAT_VERSION:
        raise MedPointsError(f"{path}: a newer MedPoints wrote these weights. Upgrade to open them.")
    return metadata


def shipped_models() -> list[str]:
    """A line on each, for `medpoints doctor`."""
    lines = []
    for path in sorted(WEIGHTS.glob("*.safetensors")):
        try:
            weights = sum(tensor.numel() for tensor in Model.read(path).network.parameters())
            lines.append(f"Model {path.stem}: {weights:,} weights")
        except MedPointsError as error:
            lines.append(str(error))
    return lines
