"""The settings of a training run, read from TOML and saved with the run."""

from __future__ import annotations

import json
import tomllib
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from ..core.errors import MedPointsError
from ..core.networks.config import ModelConfig
from ..core.networks.presets import preset

SETTINGS = "config.toml"
FORMAT_VERSION = 2
_FIXED = ("task", "preset", "by", "start_from", "fold", "optimiser", "encoder")


@dataclass(frozen=True)
class RunConfig:
    """A run lasts `steps` steps or `minutes` minutes, whichever ends first, and its learning rate falls to 0 by then.

    `start_from` is a weights file to fine-tune, or "shipped". `borrow_from` is one whose weights start the preset's own
    network, wherever they fit. `by` says whether a label is a class or a structure. `fold` names the test fold, in
    place of the data set's own splits. `encoder` overrides fields of the preset's `EncoderConfig`. `device` is not
    saved, since a run may resume on another machine.
    """

    task: str
    data: str
    preset: str = "compact"
    by: str = "class"
    start_from: str = ""
    borrow_from: str = ""
    fold: int = 0
    steps: int = 10_000
    minutes: float = 0.0
    batch_size: int = 16
    optimiser: str = "muon"
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    augment: bool = True
    precision: str = "auto"
    device: str = ""
    workers: int = 0
    seed: int = 0
    validate_every: int = 1000
    validation_samples: int = 512
    encoder: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: dict[str, Any]) -> RunConfig:
        """`settings` over the defaults of their task and preset."""
        if unknown := settings.keys() - {entry.name for entry in fields(cls)}:
            raise MedPointsError(f"Unknown setting: {', '.join(sorted(unknown))}.")
        if missing := {"task", "data"} - settings.keys():
            raise MedPointsError(f"A run needs its {' and '.join(sorted(missing))}.")
        paper = _PAPER_RECIPE if settings.get("preset") == "paper" else {}
        config = cls(**_TASK_DEFAULTS.get(settings["task"], {}) | paper | settings)
        config._check()
        return config

    def model_config(self, base: ModelConfig | None = None) -> ModelConfig:
        """The preset, or `base`, with the `encoder` settings."""
        values = asdict(base or preset(self.preset, self.task))
        try:
            return ModelConfig.from_dict(values | {"encoder": values["encoder"] | self.encoder})
        except (TypeError, ValueError) as error:
            raise MedPointsError(f"The [encoder] settings are wrong: {error}") from error

    def require_resumable(self, folder: Path) -> None:
        """A run in `folder` may go on with another length or rate, but not as another model or on other subjects."""
        earlier = RunConfig.of(read_settings(folder / SETTINGS))
        changed = [name for name in _FIXED if getattr(earlier, name) != getattr(self, name)]
        if changed := changed + ["data"] * (Path(earlier.data).name != Path(self.data).name):
            raise MedPointsError(f"{folder} holds a run with another {' and '.join(changed)}. Choose a new folder.")

    def share_done(self, step: int, seconds: float) -> float:
        return max(step / self.steps if self.steps else 0, seconds / (60 * self.minutes) if self.minutes else 0)

    def replace(self, **changes: Any) -> RunConfig:
        return replace(self, **changes)

    def to_toml(self) -> str:
        values: dict[str, Any] = {"version": FORMAT_VERSION} | asdict(self)
        del values["device"]
        encoder = values.pop("encoder")
        return "".join([*_assignments(values), "\n[encoder]\n", *_assignments(encoder)])

    def _check(self) -> None:
        for name, default in asdict(RunConfig("", "")).items():
            value = getattr(self, name)
            if not isinstance(value, (int, float) if isinstance(default, float) else type(default)):
                raise MedPointsError(f"The setting {name} takes a value like {default!r}, not {value!r}.")
            if isinstance(value, int | float) and value < (name in _AT_LEAST_ONE):
                raise MedPointsError(f"The setting {name} cannot be {value}.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise MedPointsError(f"The setting {name} is one of {choices}, not {getattr(self, name)!r}.")
        if not (self.steps or self.minutes):
            raise MedPointsError("A run needs a length: set steps or minutes.")
        self.model_config()


def settings_for(folder: Path, options: dict[str, Any], defaults: dict[str, Any] | None = None) -> RunConfig:
    """The command line's `options`, over the file that their `config` names, over those of a run in `folder`."""
    settings = dict(defaults or {})
    files = [folder / SETTINGS] * (folder / SETTINGS).exists() + ([options["config"]] if "config" in options else [])
    for layer in (*map(read_settings, files), {key: value for key, value in options.items() if key != "config"}):
        # A length replaces the earlier one, whether that was in steps or in minutes.
        settings |= ({"steps": 0, "minutes": 0.0} if layer.keys() & {"steps", "minutes"} else {}) | layer
    return RunConfig.of(settings)


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise MedPointsError(f"{path}: the settings cannot be read: {error}") from error
    if settings.pop("version", FORMAT_VERSION) not in range(1, FORMAT_VERSION + 1):
        raise MedPointsError(f"{path}: a newer MedPoints wrote these settings.")
    return {key.lower().replace("-", "_"): value for key, value in settings.items()}


def _assignments(values: dict[str, Any]) -> list[str]:
    return [f"{key} = {_toml(value)}\n" for key, value in values.items()]


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(line.strip() for line in _assignments(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


_TASK_DEFAULTS: dict[str, dict[str, Any]] = {
    "segment": {"batch_size": 3, "validation_samples": 12},
    "classify": {"batch_size": 32},
    "frame": {"batch_size": 24, "validation_samples": 192},
    "bones": {"batch_size": 2, "validation_samples": 48},
    "solid": {"batch_size": 8, "validation_samples": 192},
    "holes": {"batch_size": 2, "validation_samples": 96},
}
_PAPER_RECIPE = {"optimiser": "adam", "learning_rate": 1e-4, "weight_decay": 0.0, "augment": False}
_AT_LEAST_ONE = ("batch_size", "validate_every", "validation_samples")
_CHOICES = {
    "by": ("class", "structure"),
    "optimiser": ("muon", "adam"),
    "precision": ("auto", "bf16", "fp32"),
    "fold": (0, 1, 2, 3, 4, 5),
}
