"""Labelling every point of a cloud."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..conversion import as_cloud
from ..data.cloud import Cloud
from ..data.labelling import Labelling
from ..devices import DeviceChoice, run_on
from ..inputs.geometry import Placement
from ..inputs.scenes import DENSE_POINTS, UNIT_MM, scene_surface, scene_view
from ..inputs.views import View, batched, plain_view
from ..models import Model, ModelChoice, load_model
from ..progress import Progress, silent
from .pose import Pose, find_pose
from .relabelling import with_prediction
from .sampling import nearest_of, sample_of

NOT_ANATOMY = "This does not look like anatomy, so no point was labelled."
_TAKEN_AS_IT_IS = (
    "The frame could not be inferred, so the cloud was read as it lies. Give its frame and unit if you know them."
)
_PASSES = 4


def segment(
    cloud: Any,
    *,
    by: str | None = None,
    model: ModelChoice = None,
    device: DeviceChoice = None,
    progress: Progress = silent,
) -> Cloud:
    """The same points with `labels`, `label_names` and `confidence`. Earlier labels move to `reference_labels`."""
    result, notices = run_on(device, partial(_segment, as_cloud(cloud), model, progress))
    return result.replace(notices=(*result.notices, *notices))


def class_probabilities(model: Model, points: np.ndarray, pose: Pose, progress: Progress = silent) -> Tensor:
    """(n, classes) on the CPU, for a shuffled sample of at most `DENSE_POINTS` points."""
    network: Any = model.network
    dense = batched([scene_input(model, points, pose)], model.device)
    subsets = _subsets(len(points), model.config.input_points)
    if network.detail:
        progress(0.3, "Segmenting")
        xyz, features = (torch.cat([tensor[:, subset] for subset in subsets[:_PASSES]]) for tensor in dense)
        decoded = network.decode(xyz, features)
        progress(0.6, "Refining the borders")
        logits = network.refine(xyz, decoded, dense[0][0], dense[1][0, :, 3:])[:, : len(model.class_names)]
    else:
        logits = dense[0].new_empty(len(points), len(model.class_names))
        for number, subset in enumerate(subsets):
            progress(0.3 + 0.6 * number / len(subsets), "Segmenting")
            logits[subset] = network(*(tensor[:, subset] for tensor in dense))[0][0]
    return (logits / model.temperature).softmax(-1).cpu()


def scene_input(model: Model, points: np.ndarray, pose: Pose, count: int | None = None) -> View:
    """The network's input for the first `count` of the shuffled points, or for all."""
    xyz = pose.placement(points, UNIT_MM).apply(points)
    if model.config.compact:
        queries = xyz if count is None else xyz[:count]
        return scene_view(queries, scene_surface(xyz, queries))
    return plain_view(xyz[:count], Placement.in_box(xyz))


def pose_for(model: Model, cloud: Cloud, points: np.ndarray) -> Pose:
    def confidence(pose: Pose) -> float:
        view = scene_input(model, points, pose, model.config.input_points)
        return model.network(*batched([view], model.device))[0].softmax(-1).amax(-1).mean().item()

    return find_pose(cloud, points, model.device, confidence)


def _segment(cloud: Cloud, choice: ModelChoice, progress: Progress, device: torch.device) -> Cloud:
    progress(0, "Finding the frame")
    model, index = load_model("segment", choice, device), sample_of(cloud, DENSE_POINTS)
    points = cloud.points[index]
    pose = pose_for(model, cloud, points)
    if not pose.anatomy:
        # The frame model knows only the shipped classes, so it has no say on what someone else's model was taught.
        if choice is None:
            nothing = Labelling.of(np.zeros(len(cloud), np.int64), confidence=np.zeros(len(cloud), np.float32))
            return with_prediction(cloud, nothing).with_notice(NOT_ANATOMY)
        if not (cloud.declared_frame and cloud.declared_unit):
            cloud = cloud.with_notice(_TAKEN_AS_IT_IS)
    confidence, kinds = (tensor.numpy() for tensor in class_probabilities(model, points, pose, progress).max(-1))
    progress(0.95, "Labelling every point")
    source = np.full(len(cloud), -1)
    source[index] = np.arange(len(index))
    if (rest := source < 0).any():
        source[rest] = nearest_of(points, cloud.points[rest])
    names = {kind + 1: model.class_names[kind] for kind in np.unique(kinds).tolist()}
    cloud = with_prediction(cloud, Labelling.of(kinds[source] + 1, names=names, confidence=confidence[source]))
    return _with_pose(cloud, pose) if pose.anatomy else cloud


def _subsets(size: int, count: int) -> list[slice]:
    """Runs of `count` that cover `size` points. The last overlaps the one before rather than fall short."""
    return [slice(max(min(start, size - count), 0), start + count) for start in range(0, size, count)]


def _with_pose(cloud: Cloud, pose: Pose) -> Cloud:
    frame, scale = cloud.declared_frame, cloud.declared_unit
    inferred = {"frame": frame is None, "mm_per_unit": scale is None and pose.measured}
    return cloud.replace(
        frame=pose.frame,
        mm_per_unit=pose.scale if pose.measured else scale,
        inferred=frozenset(name for name, found in inferred.items() if found),
    )
