"""Labelling every point of a body."""

from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor, nn

from ...core.analysis.overlap import mean_dice
from ...core.anatomy.identity import class_of
from ...core.inputs.geometry import Placement, mean
from ...core.inputs.scenes import BACKGROUND, DENSE_POINTS, OFFSET_MM, UNIT_MM, dense_surface, scene_inputs
from ...core.inputs.views import plain_view
from ...core.kernels.reference import gather, squared_distances
from ..data.centres import centres_of
from ..data.objects import beside
from ..data.prepared import NO_CLASS
from ..data.warps import terraced, voxelised
from ..losses import cross_entropy_and_dice
from .base import Batch, BatchScore, Sample, Task

_PATCHES = 8
_PATCH_POINTS = 2048
_NUMBERED = ("vertebrae", "rib")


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
        if self.sampler.augment and (chance := rng.random()) < 0.25:
            points = (voxelised if chance < 0.05 else terraced)(points, rng)
        kinds = np.where(kinds == NO_CLASS, len(self.class_names) - 1, kinds)
        # Small structures get more patches than their share, since Dice counts every class alike.
        candidates = kinds[:8192]
        weights = np.bincount(candidates)[candidates] ** -0.8
        return {
            "dense": Placement(mean(points), UNIT_MM).apply(points),
            "kinds": kinds.astype(np.int16),
            "middles": rng.choice(len(candidates), _PATCHES, p=weights / weights.sum()),
        }

    def derived(self, batch: Batch) -> Batch:
        """The sparse sample, and the patches that the last stage learns from. In validation, the cloud is one patch."""
        if not self.config.compact:
            return batch
        dense, kinds = batch["dense"], batch["kinds"].long()
        clouds, size, _ = dense.shape
        (xyz, features), every = scene_inputs(dense, self.config.input_points), torch.arange(size, device=dense.device)
        if self.sampler.augment and size > _PATCHES * _PATCH_POINTS:
            distances = squared_distances(dense, gather(dense, batch["middles"]))
            rows = distances.topk(_PATCH_POINTS, largest=False, sorted=False).indices.sort().values
        else:
            rows = every.expand(clouds, 1, size)
        patches, count = gather(dense, rows), xyz.shape[1]
        descriptors, neighbours = (part.unflatten(0, rows.shape[:2]) for part in dense_surface(patches.flatten(0, 1)))
        both = torch.cat([every[:count].expand(clouds, -1), rows.flatten(1)], dim=1)
        centres = centres_of(dense, kinds, both, _numbered(self.class_names, dense.device)[1])
        labels, offsets = kinds.gather(1, both), (centres - gather(dense, both)) * (UNIT_MM / OFFSET_MM)
        return {
            "xyz": xyz,
            "features": features,
            "labels": labels[:, :count],
            "offsets": offsets[:, :count],
            "patches": patches,
            "patch_descriptors": descriptors,
            "patch_neighbours": neighbours,
            "patch_labels": labels[:, count:],
            "patch_offsets": offsets[:, count:],
        }

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        dice_weight, losses, device = 2.0 if self.config.compact else 1.0, [], batch["xyz"].device
        groups = _groups(self.class_names, device) if self.config.compact else None
        numbered = _numbered(self.class_names, device)[: self.config.regressions // 3]
        for prefix, outputs in _predict(network, batch).items():
            logits, offsets = outputs.split([len(self.class_names), self.config.regressions], dim=-1)
            labels = batch[f"{prefix}labels"]
            losses.append(cross_entropy_and_dice(logits, labels, dice_weight, groups))
            for is_counted, predicted in zip(numbered, offsets.split(3, dim=-1), strict=False):
                counted, errors = is_counted[labels], (predicted - batch[f"{prefix}offsets"]).norm(dim=-1)
                losses.append(0.3 * (errors * counted).sum() / (counted.sum() + 100))
        return torch.stack(losses).sum()

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        prefix, outputs = _predict(network, batch).popitem()
        logits, labels = outputs[..., : len(self.class_names)], batch[f"{prefix}labels"]
        pairs = zip(labels.cpu().numpy(), logits.argmax(-1).cpu().numpy(), strict=True)
        score = torch.tensor(np.mean([mean_dice(*pair) for pair in pairs]))
        return BatchScore(score, (logits[:, :4096].flatten(0, 1), labels[:, :4096].flatten()))


@cache
def _groups(names: tuple[str, ...], device: torch.device) -> Tensor | None:
    """Which class each output is in, if some are structures of one class."""
    classes, members = np.unique([class_of(name) or name for name in names], return_inverse=True)
    return torch.eye(len(classes))[members].to(device) if len(classes) < len(members) else None


@cache
def _numbered(names: tuple[str, ...], device: torch.device) -> Tensor:
    """(2, outputs): which are one vertebra, and which are one rib."""
    return torch.tensor([[name != kind == class_of(name) for name in names] for kind in _NUMBERED], device=device)


def _predict(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """The outputs for the sparse sample and then for any patches, by the prefix of their targets in the batch."""
    dense = (batch["patches"], batch["patch_descriptors"], batch["patch_neighbours"]) if "patches" in batch else ()
    coarse, fine = network(batch["xyz"], batch["features"], *dense)
    return {"": coarse} | ({} if fine is None else {"patch_": fine.flatten(1, 2)})
