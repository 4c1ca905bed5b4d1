"""What a model's encoder keeps and reads at each level, for showing to a person."""

from functools import partial
from typing import Any

import numpy as np
import torch

from ..data.cloud import Cloud
from ..data.results import LevelView
from ..errors import MedPointsError
from ..inputs.scenes import DENSE_POINTS
from ..inputs.views import batched
from ..networks.models import Model, ModelChoice, load_model, task_of
from ..runtime.devices import DeviceChoice, run_on
from .naming import shape_inputs
from .sampling import sample_of
from .segment.inference import Inference


def hierarchy(cloud: Cloud, *, model: ModelChoice = None, device: DeviceChoice = None) -> list[LevelView]:
    """The levels of a segmentation or classification model, finest first. By default, of the shipped segmenter."""
    return run_on(device, partial(_levels, cloud, model))[0]


def _levels(cloud: Cloud, choice: ModelChoice, device: torch.device) -> list[LevelView]:
    task = choice.config.task if isinstance(choice, Model) else task_of(choice) if choice else "segment"
    if task not in ("segment", "classify"):
        raise MedPointsError("Only a model that segments or classifies reads a whole cloud. Choose one of those.")
    model, index = load_model(task, choice, device), sample_of(cloud, DENSE_POINTS)
    points, config = cloud.points[index], model.config.encoder
    if task == "segment":
        scene = Inference(model, points)
        xyz, features = scene.inputs(scene.pose_in(cloud), model.config.input_points)
    else:
        xyz, features = batched([shape_inputs(model, cloud, points, 1)[0][0]], device)

    network: Any = model.network
    before, levels = index[: xyz.shape[1]], []
    for stage in network.encoder(xyz, features)[1:]:
        kept = before if stage.kept is None else before[_first(stage.kept)]
        neighbours = {}
        if stage.neighbours is not None:
            read = before[_first(stage.neighbours)]
            neighbours = {min(k, read.shape[1]): read[:, :k] for k in config.scales}
        elif stage.edges:
            neighbours = {stage.edges.index.shape[-1]: kept[_first(stage.edges.index)]}
        levels.append(LevelView(kept, neighbours, stage.neighbours is not None and config.searches_features))
        before = kept
    return levels


def _first(batch: torch.Tensor) -> np.ndarray:
    return batch[0].cpu().numpy()
