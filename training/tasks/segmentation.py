"""Labelling every point of a body."""

import numpy as np
import torch
from torch import Tensor, nn

from ...core.inputs.geometry import Placement, mean
from ...core.inputs.scenes import DENSE_POINTS, UNIT_MM, scene_surface, scene_view
from ...core.inputs.views import plain_view
from ...core.kernels.reference import squared_distances
from ..losses import cross_entropy_and_dice
from ..metrics import overlaps
from .base import Batch, Sample, Task, Verdict

_PATCHES = 6
_PATCH_POINTS = 640


class Segmentation(Task):
    score_name = "Dice"
    sizes = (*[DENSE_POINTS] * 15, 32768, 16384, 8192, 8192, 3072)

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        points, kinds = self.sampler.scene(size, rng)
        if not self.config.descriptors:
            return plain_view(points, Placement.in_box(points)).arrays() | {"labels": kinds}
        dense = Placement(mean(points), UNIT_MM).apply(points)
        count = min(self.config.input_points, size)
        patches = _patches(dense, kinds, rng) if self.sampler.augment else np.arange(size)[None]
        descriptors = scene_surface(dense, np.concatenate([dense[:count], dense[patches.ravel()]])).descriptors()
        return scene_view(dense[:count], descriptors[:count]).arrays() | {
            "labels": kinds[:count],
            "patches": dense[patches],
            "patch_descriptors": descriptors[count:].reshape(*patches.shape, -1),
            "patch_labels": kinds[patches].ravel(),
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        dice_weight = 2.0 if self.config.descriptors else 1.0
        return torch.stack([cross_entropy_and_dice(*pair, dice_weight) for pair in _predict(network, batch)]).sum()

    def judge(self, network: nn.Module, batch: Batch) -> Verdict:
        logits, labels = _predict(network, batch)[-1]
        dice = [overlaps(truth.cpu().numpy(), scores.argmax(-1).cpu().numpy(), scores.shape[-1]).dice
                for scores, truth in zip(logits, labels, strict=True)]  # fmt: skip
        present = [np.nanmean(values[np.unique(truth.cpu())]) for values, truth in zip(dice, labels, strict=True)]
        return Verdict(torch.tensor(np.mean(present)), (logits[:, :4096].flatten(0, 1), labels[:, :4096].flatten()))


def _predict(network: nn.Module, batch: Batch) -> list[tuple[Tensor, Tensor]]:
    dense = (batch["patches"], batch["patch_descriptors"]) if "patches" in batch else ()
    coarse, fine = network(batch["xyz"], batch["features"], *dense)
    return [(coarse, batch["labels"])] + ([] if fine is None else [(fine.flatten(1, 2), batch["patch_labels"])])


def _patches(dense: np.ndarray, kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Indices of balls of points. Small structures get more than their share, since Dice counts every class alike."""
    candidates = kinds[:8192]
    weights = np.bincount(candidates)[candidates] ** -0.8
    centres = dense[rng.choice(len(candidates), _PATCHES, p=weights / weights.sum())]
    distances = squared_distances(*(torch.from_numpy(points)[None] for points in (dense, centres)))[0].numpy()
    return np.argpartition(distances, _PATCH_POINTS, axis=1)[:, :_PATCH_POINTS]
