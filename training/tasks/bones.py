"""Telling bone from all else in a CT."""

from functools import cached_property

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ...core.anatomy.classes import BONES
from ...core.anatomy.identity import class_of
from ...core.errors import MedPointsError
from ...core.networks.bone_finder import OUTPUTS
from ..data.phantoms import VESSELS, borders, phantom, scanned, with_contrast
from ..data.prepared import Subject
from ..data.sampler import pick
from .base import Batch, BatchScore, Sample, Task

_SIDE = 48
_REAL_SHARE = 0.4


class BoneFinding(Task):
    score_name = "Dice of the bone"
    sizes = (_SIDE,)

    @property
    def class_names(self) -> tuple[str, ...]:
        return OUTPUTS

    def sample(self, size: int, rng: np.random.Generator) -> Sample:
        imaged = [subject for subject in self._subjects if subject.voxels("ct") is not None]
        real = bool(imaged) and rng.random() < _REAL_SHARE
        subjects = imaged if real else self._subjects
        subject = pick(subjects, rng, np.array([len(each.kinds) for each in subjects], float) ** (0 if real else 1))
        classes = ["", *(class_of(part.name) or "" for part in subject.structures())]
        is_bone = np.array([name in BONES for name in classes])
        whole = subject.voxels("labels")
        assert whole is not None
        # Most cubes are near a bone. The others show what only looks like one.
        spots = rng.integers(whole.shape, size=(4096, 3))
        kinds = pick((BONES, VESSELS, set(classes[1:])), rng, np.array([0.75, 0.17, 0.08]))
        found = np.array([name in kinds for name in classes])[whole[*spots.T]]
        wanted = 2 * found + is_bone[whole[*spots.T]]
        corner = spots[wanted.argmax()] + rng.integers(-size + 8, -8, 3)
        labels = _cube(whole, corner, size)
        if (ct := subject.voxels("ct")) is not None and real:
            image = _cube(ct, corner, size).astype(np.float32)
            image += np.float32(rng.uniform(-0.35, 0.45)) * np.maximum(image - 60, 0)
            image = scanned(with_contrast(image, labels, classes, rng) if rng.random() < 0.35 else image, rng)
        else:
            image = phantom(labels, classes, rng)
        # The sacrum's first vertebra may have a label of its own, but has no joint.
        bones = np.array([classes.index(name) if name == "sacrum" else k for k, name in enumerate(classes)])[labels]
        bones *= is_bone[labels]
        target = np.stack([bones > 0, (bones > 0) & ~borders(bones)[1]], axis=-1)
        flips = tuple(axis for axis, chance in enumerate((0.5, 0.15, 0.15)) if rng.random() < chance)
        return {"image": np.flip(image, flips), "target": np.flip(target, flips).astype(np.float32)}

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        logits, target = network(batch["image"]), batch["target"]
        # A joint is a few voxels, and missing it merges two bones.
        weights = 1 + 4 * (target[..., :1] - target[..., 1:])
        return (
            3 * binary_cross_entropy_with_logits(logits, target, weights) + 1 - _dice(logits.sigmoid(), target).mean()
        )

    def judge(self, network: nn.Module, batch: Batch) -> BatchScore:
        return BatchScore(_dice((network(batch["image"]) > 0).float(), batch["target"]).mean())

    @cached_property
    def _subjects(self) -> list[Subject]:
        if not (subjects := [subject for subject in self.data.subjects if subject.voxels("labels") is not None]):
            raise MedPointsError("No subject of this split has voxels of bones. Prepare the data set with --forms.")
        return subjects


def _cube(volume: np.ndarray, corner: np.ndarray, size: int) -> np.ndarray:
    """Beyond the volume, its last voxels go on, as they do when a CT is padded."""
    along = [np.arange(start, start + size).clip(0, side - 1) for start, side in zip(corner, volume.shape, strict=True)]
    return volume[np.ix_(*along)]


def _dice(found: Tensor, target: Tensor) -> Tensor:
    return (2 * (found * target).sum((1, 2, 3)) + 300) / ((found + target).sum((1, 2, 3)) + 300)
