"""Labelling every point of a body."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from ...core.analysis.overlap import mean_dice
from ...core.anatomy.identity import class_of
from ...core.data.mesh import rows_by_value
from ...core.inputs.geometry import Placement, mean
from ...core.inputs.scenes import BACKGROUND, DENSE_POINTS, OFFSET_MM, UNIT_MM, scene_surface, scene_view
from ...core.inputs.views import plain_view
from ...core.kernels.reference import squared_distances
from ..data.objects import beside
from ..data.prepared import NO_CLASS
from ..data.warps import voxelised
from ..losses import cross_entropy_and_dice
from .base import Batch, Sample, Task, Verdict

_PATCHES = 9
_PATCH_POINTS = 640
_NUMBERED = ("vertebrae", "rib")
_CENTRELINE_MM = 11.0


class Segmentation(Task):
    score_name = "Dice"
    sizes = (*[DENSE_POINTS] * 13, 40000, 40000, 16384, 16384, 8192, 8192, 4096, 2048, 2048)

    @cached_property
    def class_names(self) -> tuple[str, ...]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return (*self.data.class_names, *[BACKGROUND] * (self.config.compact and self.data.has_forms))

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        clutter = BACKGROUND in self.class_names and self.sampler.augment
        points, kinds = self.sampler.scene(size, rng, clutter=clutter)
        if not self.config.compact:
            return plain_view(points, Placement.in_box(points)).arrays() | {"labels": kinds}
        if clutter and rng.random() < 0.07:
            stray = rng.random(size) < rng.uniform(0.03, 0.25)
            points[stray], kinds[stray] = beside(points, int(stray.sum()), rng), NO_CLASS
        if self.sampler.augment and rng.random() < 0.05:
            points = voxelised(points, rng)
        kinds = np.where(kinds == NO_CLASS, len(self.class_names) - 1, kinds)
        dense = Placement(mean(points), UNIT_MM).apply(points)
        count = min(self.config.input_points, size)
        patches = _patches(dense, kinds, rng) if self.sampler.augment else np.arange(size)[None]
        descriptors = scene_surface(dense, np.concatenate([dense[:count], dense[patches.ravel()]])).descriptors()
        offsets = self._offsets(dense, kinds, np.r_[:count, patches.ravel()])
        return scene_view(dense[:count], descriptors[:count]).arrays() | {
            "labels": kinds[:count],
            "offsets": offsets[:count],
            "patches": dense[patches],
            "patch_descriptors": descriptors[count:].reshape(*patches.shape, -1),
            "patch_labels": kinds[patches].ravel(),
            "patch_offsets": offsets[count:],
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        dice_weight, losses, device = 2.0 if self.config.compact else 1.0, [], batch["xyz"].device
        groups = None if self._groups is None else self._groups.to(device, non_blocking=True)
        numbered = self._is_numbered[: self.config.regressions // 3].to(device, non_blocking=True)
        for prefix, outputs in _predict(network, batch).items():
            logits, offsets = outputs.split([len(self.class_names), self.config.regressions], dim=-1)
            labels = batch[f"{prefix}labels"]
            losses.append(cross_entropy_and_dice(logits, labels, dice_weight, groups))
            for is_counted, predicted in zip(numbered, offsets.split(3, dim=-1), strict=False):
                counted, errors = is_counted[labels], (predicted - batch[f"{prefix}offsets"]).norm(dim=-1)
                losses.append(0.3 * (errors * counted).sum() / (counted.sum() + 100))
        return torch.stack(losses).sum()

    def judge(self, network: nn.Module, batch: Batch) -> Verdict:
        prefix, outputs = _predict(network, batch).popitem()
        logits, labels = outputs[..., : len(self.class_names)], batch[f"{prefix}labels"]
        pairs = zip(labels.cpu().numpy(), logits.argmax(-1).cpu().numpy(), strict=True)
        score = torch.tensor(np.mean([mean_dice(*pair) for pair in pairs]))
        return Verdict(score, (logits[:, :4096].flatten(0, 1), labels[:, :4096].flatten()))

    @cached_property
    def _groups(self) -> Tensor | None:
        """Which class each output is in, if some are structures of one class."""
        classes, members = np.unique([class_of(name) or name for name in self.class_names], return_inverse=True)
        return torch.eye(len(classes))[members] if self.config.compact and len(classes) < len(members) else None

    @cached_property
    def _is_numbered(self) -> Tensor:
        """(2, outputs): which are one vertebra, and which are one rib."""
        return torch.tensor([[name != kind == class_of(name) for name in self.class_names] for kind in _NUMBERED])

    def _offsets(self, dense: np.ndarray, kinds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From the points at `rows` to their structure's centre or, on a rib, to its centreline."""
        sizes, points, own = np.bincount(kinds).clip(1), dense[rows], kinds[rows]
        centres = np.stack([np.bincount(kinds, column) / sizes for column in dense.T], axis=1).astype(np.float32)[own]
        on_ribs = np.flatnonzero(self._is_numbered[1].numpy()[kinds])[:6000]
        for rib, chosen in rows_by_value(kinds[on_ribs]).items():
            here, some = own == rib, torch.from_numpy(dense[on_ribs[chosen]])
            apart = torch.cdist(torch.from_numpy(points[here]), some) * (UNIT_MM / _CENTRELINE_MM)
            centres[here] = ((-0.5 * apart.square()).softmax(1) @ some).numpy()
        return (centres - points) * np.float32(UNIT_MM / OFFSET_MM)


def _predict(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """The outputs for the sparse sample and then for any patches, by the prefix of their targets in the batch."""
    dense = (batch["patches"], batch["patch_descriptors"]) if "patches" in batch else ()
    coarse, fine = network(batch["xyz"], batch["features"], *dense)
    return {"": coarse} | ({} if fine is None else {"patch_": fine.flatten(1, 2)})


def _patches(dense: np.ndarray, kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Indices of balls of points. Small structures get more than their share, since Dice counts every class alike."""
    candidates = kinds[:8192]
    weights = np.bincount(candidates)[candidates] ** -0.8
    centres = dense[rng.choice(len(candidates), _PATCHES, p=weights / weights.sum())]
    distances = squared_distances(*(torch.from_numpy(points)[None] for points in (dense, centres)))[0].numpy()
    return np.argpartition(distances, _PATCH_POINTS, axis=1)[:, :_PATCH_POINTS]
