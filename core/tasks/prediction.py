"""Running a segmenter over a sample of points."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

from ..anatomy.identity import class_of
from ..data.cloud import Cloud
from ..inputs.geometry import Placement
from ..inputs.scenes import OFFSET_MM, UNIT_MM, scene_surface, scene_view
from ..inputs.views import View, batched, plain_view
from ..models import Model
from ..progress import Progress, silent
from .pose import Pose, find_pose

_PASSES = 4
_TO_ONE_SIDE = {"liver", "spleen", "stomach", "pancreas", "duodenum", "gallbladder", "portal_vein", "heart", "aorta"}
_TO_ONE_SIDE |= {"inferior_vena_cava"}


class Beliefs(NamedTuple):
    """For n points: where they lie in RAS millimetres, and (n, classes) probabilities.

    `offsets` (n, k, 3) lead to the centre of a point's vertebra and to the centreline of its rib, as far as the model
    has learnt those.
    """

    xyz: np.ndarray
    probabilities: np.ndarray
    offsets: np.ndarray


def beliefs_of(model: Model, points: np.ndarray, pose: Pose, progress: Progress = silent) -> Beliefs:
    """For a shuffled sample of at most `DENSE_POINTS` points."""
    network: Any = model.network
    dense, classes = batched([scene_input(model, points, pose)], model.device), len(model.class_names)
    subsets = _subsets(len(points), model.config.input_points)
    if network.detail:
        progress(0.3, "Segmenting")
        xyz, features = (torch.cat([tensor[:, subset] for subset in subsets[:_PASSES]]) for tensor in dense)
        decoded = model.infer(xyz, features, "decode")
        progress(0.6, "Refining the borders")
        outputs = network.refine(xyz, decoded, dense[0][0], dense[1][0, :, 3:])
    else:
        outputs = dense[0].new_empty(len(points), classes + model.config.regressions)
        for number, subset in enumerate(subsets):
            progress(0.3 + 0.6 * number / len(subsets), "Segmenting")
            outputs[subset] = network(*(tensor[:, subset] for tensor in dense))[0][0]
    outputs[:, :classes] = (outputs[:, :classes] / model.temperature).softmax(-1)
    values, xyz = outputs.cpu().numpy(), pose.placement(points, 1).apply(points)
    offsets = OFFSET_MM * values[:, classes:].reshape(len(xyz), model.config.regressions // 3, 3)
    return Beliefs(xyz, values[:, :classes], offsets)


def scene_input(model: Model, points: np.ndarray, pose: Pose, count: int | None = None) -> View:
    """The network's input for the first `count` of the shuffled points, or for all."""
    xyz = pose.placement(points, UNIT_MM).apply(points)
    if model.config.compact:
        queries = xyz if count is None else xyz[:count]
        return scene_view(queries, scene_surface(xyz, queries))
    return plain_view(xyz[:count], Placement.in_box(xyz))


def pose_for(model: Model, cloud: Cloud, points: np.ndarray) -> Pose:
    return find_pose(cloud, points, model.device, _Judge(model, points))


@dataclass
class _Judge:
    model: Model
    points: np.ndarray
    _seen: dict[Pose, np.ndarray] = field(default_factory=dict)

    def confidence(self, pose: Pose) -> float:
        return float(self._chances(pose).max(1).mean())

    def lead(self, pose: Pose, mirror_image: Pose) -> float:
        columns, ours = [class_of(name) in _TO_ONE_SIDE for name in self.model.class_names], self._chances(pose)
        if ours[:, columns].sum(1).mean() < 0.03:
            return 0.0
        theirs = self._chances(mirror_image)
        telling = (ours + theirs)[:, columns].sum(1) > 0.7
        return float((ours.max(1) - theirs.max(1))[telling].sum() / max(telling.sum(), 100))

    def _chances(self, pose: Pose) -> np.ndarray:
        if pose not in self._seen:
            view = scene_input(self.model, self.points, pose, self.model.config.input_points)
            logits = self.model.infer(*batched([view], self.model.device))[0][0, :, : len(self.model.class_names)]
            self._seen[pose] = logits.softmax(-1).cpu().numpy()
        return self._seen[pose]


def _subsets(size: int, count: int) -> list[slice]:
    """Runs of `count` that cover `size` points. The last overlaps the one before rather than fall short."""
    return [slice(max(min(start, size - count), 0), start + count) for start in range(0, size, count)]
