"""Running a segmenter over a sample of points."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..anatomy.identity import class_of
from ..data.cloud import Cloud
from ..inputs.geometry import Placement
from ..inputs.scenes import OFFSET_MM, UNIT_MM, dense_surface, scene_view
from ..inputs.views import View, batched, plain_view
from ..models import Model
from ..progress import Progress, silent
from .pose import Pose, find_pose

_PASSES = 4
_NEIGHBOURS = 12
_TO_ONE_SIDE = {"liver", "spleen", "stomach", "pancreas", "duodenum", "gallbladder", "portal_vein", "heart", "aorta"}
_TO_ONE_SIDE |= {"inferior_vena_cava"}


class Beliefs(NamedTuple):
    """For n points: where they lie in RAS millimetres, and (n, classes) probabilities, which stay on the device.

    `offsets` (n, k, 3) lead to the centre of a point's vertebra and to the centreline of its rib, as far as the model
    has learnt those. `neighbours` (n, 12) begin with the point itself.
    """

    xyz: np.ndarray
    probabilities: Tensor
    offsets: np.ndarray
    neighbours: np.ndarray

    def among(self, rows: np.ndarray, columns: Any) -> np.ndarray:
        """The probabilities at these indices, on the host."""
        own, wanted = (torch.as_tensor(index).to(self.probabilities.device) for index in (rows, columns))
        return self.probabilities.index_select(0, own).index_select(1, wanted).cpu().numpy()


def beliefs_of(model: Model, points: np.ndarray, pose: Pose, progress: Progress = silent) -> Beliefs:
    """For a shuffled sample of at most `DENSE_POINTS` points."""
    network: Any = model.network
    placed, classes = pose.placement(points, UNIT_MM).apply(points), len(model.class_names)
    xyz = torch.from_numpy(placed).to(model.device)[None]
    descriptors, neighbours = dense_surface(xyz)
    whole = (xyz, torch.cat([xyz, descriptors], dim=-1))
    whole = whole if model.config.compact else batched([scene_input(model, points, pose, len(points))], model.device)
    subsets = _subsets(len(points), model.config.input_points)
    if network.detail:
        progress(0.3, "Segmenting")
        samples, features = (torch.cat([tensor[:, subset] for subset in subsets[:_PASSES]]) for tensor in whole)
        decoded = model.infer(samples, features, "decode")
        progress(0.6, "Refining the borders")
        outputs = network.refine(samples, decoded, xyz[0], descriptors[0], neighbours[0])
    else:
        outputs = xyz.new_empty(len(points), classes + model.config.regressions)
        for number, subset in enumerate(subsets):
            progress(0.3 + 0.6 * number / len(subsets), "Segmenting")
            outputs[subset] = network(*(tensor[:, subset] for tensor in whole))[0][0]
    offsets = (OFFSET_MM * outputs[:, classes:]).view(len(points), model.config.regressions // 3, 3)
    probabilities, nearby = (outputs[:, :classes] / model.temperature).softmax(-1), neighbours[0, :, :_NEIGHBOURS].int()
    return Beliefs(placed * np.float32(UNIT_MM), probabilities, offsets.cpu().numpy(), nearby.cpu().numpy())


def scene_input(model: Model, points: np.ndarray, pose: Pose, count: int) -> View:
    """The network's input for the first `count` of the shuffled points."""
    xyz = pose.placement(points, UNIT_MM).apply(points)
    return scene_view(xyz, count) if model.config.compact else plain_view(xyz[:count], Placement.in_box(xyz))


def pose_for(model: Model, cloud: Cloud, points: np.ndarray) -> Pose:
    return find_pose(cloud, points, model.device, _Judge(model, points))


@dataclass
class _Judge:
    model: Model
    points: np.ndarray
    _seen: dict[Pose, np.ndarray] = field(default_factory=dict)

    def confidence(self, pose: Pose) -> float:
        return float(self._opinion(pose)[0].mean())

    def lead(self, pose: Pose, mirror_image: Pose) -> float:
        sureness, sided = self._opinion(pose)
        if sided.mean() < 0.03:
            return 0.0
        other_sureness, other_sided = self._opinion(mirror_image)
        telling = sided + other_sided > 0.7
        return float((sureness - other_sureness)[telling].sum() / max(telling.sum(), 100))

    def _opinion(self, pose: Pose) -> np.ndarray:
        """(2, n): the probability of each point's likeliest label, and that of the organs that lie to one side."""
        if pose not in self._seen:
            model = self.model
            sided = torch.tensor([float(class_of(name) in _TO_ONE_SIDE) for name in model.class_names]).to(model.device)
            view = scene_input(model, self.points, pose, model.config.input_points)
            chances = model.infer(*batched([view], model.device))[0][0, :, : len(sided)].softmax(-1)
            self._seen[pose] = torch.stack([chances.amax(1), (chances * sided).sum(1)]).cpu().numpy()
        return self._seen[pose]


def _subsets(size: int, count: int) -> list[slice]:
    """Runs of `count` that cover `size` points. The last overlaps the one before rather than fall short."""
    return [slice(max(min(start, size - count), 0), start + count) for start in range(0, size, count)]
