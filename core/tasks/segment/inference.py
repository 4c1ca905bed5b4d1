"""Running a segmenter over a sample of points."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...anatomy.identity import class_of, is_bone
from ...data.cloud import Cloud
from ...inputs.geometry import Placement
from ...inputs.scenes import OFFSET_MM, UNIT_MM, neighbours_in, scene_inputs
from ...inputs.views import batched, plain_view
from ...networks.models import Model
from ...progress import Progress, silent
from .pose import Pose, find_pose

_PASSES = 4
_NEIGHBOURS = 12
_LEAST_ORGAN_SHARE = 0.03
_BONE_LOG_ODDS = 2.0
"""What the bone finder's word is worth. It takes some contrast and cartilage for bone, so it is not final."""
_TO_ONE_SIDE = {"liver", "spleen", "stomach", "pancreas", "duodenum", "gallbladder", "portal_vein", "heart", "aorta"}
_TO_ONE_SIDE |= {"inferior_vena_cava"}


class DensePrediction(NamedTuple):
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


@dataclass
class Inference:
    """A segmenter and a shuffled sample of up to `DENSE_POINTS` points. Work on judging a pose is used again."""

    model: Model
    points: np.ndarray
    only_bones: bool = False
    _neighbours: dict[bytes, Tensor] = field(default_factory=dict)
    _decoded: dict[bytes, Tensor] = field(default_factory=dict)
    _opinions: dict[bytes, np.ndarray] = field(default_factory=dict)

    def pose_in(self, cloud: Cloud) -> Pose:
        return find_pose(cloud, self.points, self.model.device, self)

    def predict(self, pose: Pose, progress: Progress = silent) -> DensePrediction:
        model, size, classes = self.model, len(self.points), len(self.model.class_names)
        network: Any = model.network
        placed, neighbours = self._placed(pose), self._neighbours_in(pose)
        xyz, features = self.inputs(pose, size)
        subsets = _subsets(size, model.config.input_points)
        if network.detail:
            progress(0.3, "Segmenting")
            samples, shown = (torch.cat([each[:, subset] for subset in subsets[:_PASSES]]) for each in (xyz, features))
            known = [first] if (first := self._decoded.get(pose.matrix.tobytes())) is not None else []
            if len(samples) > len(known):
                known.append(model.infer(samples[len(known) :], shown[len(known) :], "decode"))
            progress(0.6, "Refining the borders")
            outputs = network.refine(samples, torch.cat(known), xyz[0], features[0, :, 3:], neighbours[0])
        else:
            outputs = xyz.new_empty(size, classes + model.config.regressions)
            for number, subset in enumerate(subsets):
                progress(0.3 + 0.6 * number / len(subsets), "Segmenting")
                outputs[subset] = network(xyz[:, subset], features[:, subset])[0][0]
        offsets = (OFFSET_MM * outputs[:, classes:]).view(size, model.config.regressions // 3, 3).cpu().numpy()
        logits = outputs[:, :classes] / model.temperature
        if self.only_bones:
            logits = logits + logits.new_tensor([_BONE_LOG_ODDS * is_bone(name) for name in model.class_names])
        nearby = neighbours[0, :, :_NEIGHBOURS].int().cpu().numpy()
        return DensePrediction(placed * np.float32(UNIT_MM), logits.softmax(-1), offsets, nearby)

    def inputs(self, pose: Pose, count: int) -> tuple[Tensor, Tensor]:
        """The network's, for the first `count` of the points."""
        placed, device = self._placed(pose), self.model.device
        if not self.model.config.compact:
            return batched([plain_view(placed[:count], Placement.in_box(placed))], device)
        return scene_inputs(torch.from_numpy(placed).to(device)[None], count, self._neighbours_in(pose))

    def confidence(self, pose: Pose) -> float:
        return float(self._opinion(pose)[0].mean())

    def sees_organs(self, pose: Pose) -> bool:
        return not self.only_bones and bool(self._opinion(pose)[1].mean() >= _LEAST_ORGAN_SHARE)

    def lead(self, pose: Pose, mirror_image: Pose) -> float:
        confidence, sided = self._opinion(pose)
        other_confidence, other_sided = self._opinion(mirror_image)
        telling = sided + other_sided > 0.7
        return float((confidence - other_confidence)[telling].sum() / max(telling.sum(), 100))

    def _opinion(self, pose: Pose) -> np.ndarray:
        """(2, n): the probability of each point's likeliest label, and that of the organs that lie to one side."""
        model, key = self.model, pose.matrix.tobytes()
        network: Any = model.network
        if key not in self._opinions:
            self._decoded[key] = model.infer(*self.inputs(pose, model.config.input_points), "decode")
            sided = torch.tensor([float(class_of(name) in _TO_ONE_SIDE) for name in model.class_names])
            probabilities = network.head(self._decoded[key])[0, :, : len(sided)].softmax(-1)
            opinion = probabilities.amax(1), (probabilities * sided.to(model.device)).sum(1)
            self._opinions[key] = torch.stack(opinion).cpu().numpy()
        return self._opinions[key]

    def _placed(self, pose: Pose) -> np.ndarray:
        return pose.placement(self.points, UNIT_MM).apply(self.points)

    def _neighbours_in(self, pose: Pose) -> Tensor:
        """They are the same however the points are turned or mirrored."""
        if (key := np.linalg.norm(pose.matrix, axis=0).astype(np.float32).tobytes()) not in self._neighbours:
            self._neighbours[key] = neighbours_in(torch.from_numpy(self._placed(pose)).to(self.model.device)[None])
        return self._neighbours[key]


def _subsets(size: int, count: int) -> list[slice]:
    """Runs of `count` that cover `size` points. The last overlaps the one before rather than fall short."""
    return [slice(max(min(start, size - count), 0), start + count) for start in range(0, size, count)]
