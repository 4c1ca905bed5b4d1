"""Getting the models ready before a user asks for one."""

import torch

from ..kernels.operations import farthest_points
from ..networks.models import load_model
from ..runtime.compiling import are_compiled
from ..runtime.devices import DeviceChoice, run_on
from .exercises import exercises

_FEW_POINTS = 1024


def warm_up(device: DeviceChoice = None) -> None:
    """Load the shipped models and run each task, which readies their kernels. It does not wait for the CPU's."""
    run_on(device, _warm_up)


def _warm_up(device: torch.device) -> None:
    models = [load_model(task, None, device) for task in ("segment", "classify", "complete", "frame", "holes")]
    if device.type == "cpu" and not are_compiled():
        return
    for exercise in exercises(_FEW_POINTS).values():
        exercise.run(device)
    # Triton compiles its sampler for each doubling of the cloud, and its other kernels only for each model.
    size = max(model.config.input_points for model in models if len(model.config.encoder.levels) > 1)
    while size > _FEW_POINTS:
        farthest_points(torch.zeros(1, size, 3, device=device), 2)
        size = -(-size // 2)
