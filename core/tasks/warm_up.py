"""Getting the models ready before a user asks for one."""

import numpy as np
import torch

from ..devices import DeviceChoice, run_on
from ..inputs.frame import frame_view
from ..inputs.masks import Gap
from ..inputs.views import batched
from ..models import load_model
from .filling import fill
from .sampling import even_sample


def warm_up(device: DeviceChoice = None) -> None:
    """Load the shipped models, and run two on a few points: between them they use every kernel, which then compiles."""
    run_on(device, _warm_up)


def _warm_up(device: torch.device) -> None:
    models = {task: load_model(task, None, device) for task in ("segment", "classify", "complete", "frame", "holes")}
    points = np.random.default_rng(0).normal(size=(256, 3))
    points = points[even_sample(points, len(points))]
    models["frame"].network(*batched([frame_view(points.astype(np.float32), len(points))], device))
    fill(models["complete"], points, Gap(np.zeros(3), 0.5))
