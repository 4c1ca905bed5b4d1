"""Drawing the solid that was cut out of a bone."""

from collections import defaultdict
from functools import cache, cached_property

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn.functional import grid_sample, smooth_l1_loss

from ...core.anatomy.identity import is_bone
from ...core.errors import MedPointsError
from ...core.geometry.oriented import unit
from ...core.geometry.voxels import Voxels
from ...core.inputs.defects import DEEPEST, OUTPUTS, SIDE, Lattice
from ...core.networks.bone_finder import STEP_MM
from ...core.tasks.implant.fields import signed_distance
from ..data.prepared import Subject
from ..data.sampler import pick
from .base import Batch, BatchScore, Sample, Task

_MARGIN = 7
_LEAST_AREA_MM2 = 1500


class SolidDrawing(Task):
    score_name = "Dice of the piece"
    sizes = (SIDE,)

    @property
    def class_names(self) -> tuple[str, ...]:
        return OUTPUTS

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        groups = list(self._bones.values())
        while True:
            group = pick(groups, rng, np.array([len(each) for each in groups]) ** 0.3)
            bone = _WarpedBone(*pick(group, rng), rng, strain=0.12 * self.sampler.augment)
            cutter = _Cutter(bone.radius_holding(float(np.exp(rng.uniform(np.log(0.04), np.log(0.35))))), rng)
            wall, normals = cutter.wall(rng)
            if (seated := bone.depth(wall) > 0).sum() > 20:
                break
        lattice = Lattice.about(wall[seated], normals[seated])
        lattice = Lattice(lattice.centre, lattice.axes * rng.choice([-1, 1], (3, 1)), lattice.spreads)
        whole, cut = bone.depth(lattice.positions), cutter.depth(lattice.positions)
        beside = np.minimum(whole, 0)
        left = np.minimum(whole, -cut).clip(0) - np.hypot(beside, cut.clip(0))
        return {
            "voxels": lattice.features(left, np.hypot(beside, cut)),
            "depth": (whole / lattice.cell_mm).clip(-DEEPEST, DEEPEST).reshape(SIDE, SIDE, SIDE),
            "cut": (cut > 0).reshape(SIDE, SIDE, SIDE),
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        (depth, log_error), truth, cut = network(batch["voxels"]).unbind(-1), batch["depth"], batch["cut"]
        bounded = depth + (depth.clamp(-DEEPEST, DEEPEST) - depth).detach() * (truth.abs() == DEEPEST)
        errors = smooth_l1_loss(bounded, truth, reduction="none", beta=0.05)
        near = torch.minimum(depth.detach().abs(), truth.abs()) < 1
        weights = (0.1 + near) * (0.15 + cut)
        laplace = errors.detach() * (-log_error.clamp(-4)).exp() + log_error.clamp(-4)
        overlap = _dice((4 * depth).sigmoid() * cut, (4 * truth).sigmoid() * cut)
        return (_mean(errors, weights) + 0.05 * _mean(laplace, near * (0.15 + cut)) + 1.5 * (1 - overlap)).mean()

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        drawn, truth = network(batch["voxels"])[..., 0], batch["depth"]
        return BatchScore(_dice(((drawn > 0) & batch["cut"]).float(), ((truth > 0) & batch["cut"]).float()).mean())

    @cached_property
    def _bones(self) -> dict[int, list[tuple[Subject, int]]]:
        """By class: subjects, each with the number of one of its structures."""
        bones = defaultdict(list)
        for subject in (subject for subject in self.data.subjects if subject.voxels("labels") is not None):
            for number, part in enumerate(subject.structures()):
                if is_bone(part.name) and part.area > _LEAST_AREA_MM2:
                    bones[part.kind].append((subject, number))
        if not bones:
            raise MedPointsError("No subject of this split has voxels of bones. Prepare the data set with --forms.")
        return bones


class _WarpedBone:
    """Stretched and rippled, with a point near its surface at the origin."""

    def __init__(self, subject: Subject, number: int, rng: np.random.Generator, strain: float) -> None:
        self._depths, surface = _depths_of(subject, number)
        self._origin = surface[rng.integers(len(surface))] + rng.normal(0, 2, 3)
        self._apart = np.linalg.norm(surface - self._origin, axis=1) * STEP_MM
        self._linear = (np.eye(3) + rng.normal(0, 0.6 * strain, (3, 3))) * np.exp(rng.normal(0, strain))
        waves = rng.normal(0, 1 / np.median(self._apart), (3, 4))
        self._waves, self._heights = waves, rng.normal(0, 0.5 * strain, (4, 3)) / np.linalg.norm(waves, axis=0)[:, None]

    def radius_holding(self, share: float) -> float:
        return float(np.clip(np.quantile(self._apart, share), 7, 55))

    def depth(self, points: np.ndarray) -> np.ndarray:
        at, linear, waves, heights, origin = (
            torch.as_tensor(values, dtype=torch.float32)
            for values in (points, self._linear, self._waves, self._heights, self._origin)
        )
        indices = (at @ linear + (at @ waves).sin() @ heights) / STEP_MM + origin
        places = (2 * indices / (torch.tensor(self._depths.shape) - 1) - 1).flip(-1)[None, None, None]
        return grid_sample(self._depths[None, None], places, padding_mode="border", align_corners=True).ravel().numpy()


class _Cutter:
    """A ball, an ellipsoid, or a slab with rounded corners, about the origin."""

    def __init__(self, radius: float, rng: np.random.Generator) -> None:
        self._power, sides = pick([(2, (1, 1, 1))] * 2 + [(2, rng.uniform(0.6, 1.4, 3)), (8, (0.7, 1.2, 1.2))], rng)
        axes = Rotation.from_quat(rng.normal(size=4)).as_matrix() / (radius * np.array(sides))
        self._axes = torch.as_tensor(axes, dtype=torch.float32)

    def depth(self, points: np.ndarray) -> np.ndarray:
        norm, slope = self._norm_and_slope(torch.from_numpy(points))
        return ((1 - norm) / slope.norm(dim=1)).numpy()

    def wall(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Points on it, and normals that look inwards, as those of a cut face do."""
        rays = torch.from_numpy(rng.standard_normal((3000, 3), np.float32))
        norm, slope = self._norm_and_slope(rays)
        return (rays / norm[:, None]).numpy(), -unit(slope.numpy())

    def _norm_and_slope(self, points: Tensor) -> tuple[Tensor, Tensor]:
        local = points @ self._axes
        norm = (local.square().pow(self._power // 2) @ torch.ones(3) + 1e-20).pow(1 / self._power)
        return norm, (local / norm[:, None]).pow(self._power - 1) @ self._axes.T


@cache
def _depths_of(subject: Subject, number: int) -> tuple[Tensor, np.ndarray]:
    """A structure's signed distance in mm, on its own box of voxels, and the indices of some at its surface."""
    labels = subject.voxels("labels")
    assert labels is not None
    inside = labels == number + 1
    inside = np.pad(inside[Voxels(inside, np.eye(4)).occupied_box() or np.s_[:1, :1, :1]], _MARGIN)
    surface = np.argwhere(inside > ndimage.binary_erosion(inside)) if inside.any() else np.zeros((1, 3), int)
    depths = signed_distance(inside, STEP_MM).clip(-_MARGIN * STEP_MM).astype(np.float32)
    return torch.from_numpy(depths), surface[np.random.default_rng(0).integers(len(surface), size=2000)]


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((1, 2, 3)) / (weights.sum((1, 2, 3)) + 1)


def _dice(found: Tensor, truth: Tensor) -> Tensor:
    return (2 * (found * truth).sum((1, 2, 3)) + 1) / ((found + truth).sum((1, 2, 3)) + 1)
