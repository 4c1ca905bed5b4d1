"""Made-up CTs of real label maps. There are many label maps to learn bones from, and few of their images."""

import numpy as np
import torch
from torch.nn.functional import avg_pool3d, interpolate, pad

from ...core.anatomy.classes import BONES

Rng = np.random.Generator
_VESSELS = {"aorta", "heart", "iliac_artery", "iliac_vein", "inferior_vena_cava", "portal_vein", "thoracic_vessel"}
_GUT = {"colon", "small_bowel", "stomach", "duodenum", "bladder"}


def borders(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The voxels that have a face on one of another label, and those that have it on one of another that is not 0."""
    outer, touching = np.zeros((2, *labels.shape), bool)
    for axis in range(3):
        own, edge, joint = (np.moveaxis(array, axis, 0) for array in (labels, outer, touching))
        differ = own[1:] != own[:-1]
        both = differ & (own[1:] > 0) & (own[:-1] > 0)
        for side in (slice(1, None), slice(None, -1)):
            edge[side] |= differ
            joint[side] |= both
    return outer & (labels > 0), touching


def phantom(labels: np.ndarray, classes: list[str], rng: Rng) -> np.ndarray:
    """Hounsfield units for a cube of labels, of which label k has the class `classes[k]`."""
    size = len(labels)

    def waves(length: float) -> np.ndarray:
        cells = int(size / length) + 2
        coarse = torch.from_numpy(rng.standard_normal((1, 1, cells, cells, cells), np.float32))
        return 1.7 * interpolate(coarse, size=labels.shape, mode="trilinear")[0, 0].numpy()

    def among(names: set[str] | frozenset[str]) -> np.ndarray:
        return np.array([name in names for name in classes])[labels]

    bone, broad, fine = among(BONES), waves(14), waves(3)
    near = _blurred(_blurred(bone.astype(np.float32), 1), 1)
    image = np.where(
        waves(rng.uniform(4, 14)) + 5 * near > rng.normal(0, 0.7), rng.uniform(25, 75), rng.uniform(-120, -60)
    )
    image += rng.uniform(0, 150) * near  # discs and cartilage
    image[(waves(22) > rng.uniform(0.6, 4)) & (near < 0.01)] = -1000
    contrast = rng.uniform(120, 520) * (rng.random() < 0.6)
    tissue = [
        {"lung": -800, "trachea": -950, "costal_cartilage": rng.uniform(70, 190), "kidney": 35 + 0.55 * contrast}.get(
            name, 40 + contrast * (rng.uniform(0.4, 1) if name in _VESSELS else rng.uniform(0, 0.25))
        )
        for name in classes
    ]
    image = np.where(labels > 0, np.array(tissue)[labels], image)
    image[among(_GUT) & (broad > rng.normal(0.5))] = rng.choice([-900, 30, rng.uniform(150, 800)])
    image[among({"lung"}) & (fine > 2)] = 30 + contrast / 2
    image[among({"spinal_cord"})] = rng.uniform(200, 900) if rng.random() < 0.06 else 30
    wall = borders(labels * among({*_VESSELS, "costal_cartilage"}))[0]
    image[(wall & (fine > rng.uniform(0.8, 4))) | (~bone & (fine > 3.4))] = rng.uniform(200, 900)  # calcification
    if rng.random() < 0.15:  # a couch
        height = np.indices(labels.shape, np.float32)[1] + 2 * broad * (rng.random() < 0.5) - rng.uniform(0, size)
        outside = (height < 0) & (near < 0.01)
        image[outside] = np.where(
            np.abs(height + rng.uniform(3, 9)) < rng.uniform(0.5, 1.5), rng.uniform(100, 900), -1000
        )[outside]

    density = np.exp(rng.uniform(np.log(40), np.log(450)))
    marrow = density * np.exp(0.35 * broad + rng.normal(0, 0.15, len(classes))[labels]) + rng.uniform(5, 60) * fine - 30
    cortex = np.exp(rng.uniform(np.log(260), np.log(1100)) + 0.35 * waves(9) + 0.12 * fine).clip(max=1700)
    # Where the cortex is dense it is thick too. Where two bones meet, the cartilage between them is part of each label.
    outer, joint = borders(labels * bone)
    second = borders(bone & ~outer)[0]
    share = np.where(outer, rng.uniform(0.55, 1), second * np.clip(cortex / 800 - 0.35, 0, 1))
    share = np.where(joint, share * rng.uniform(0.2, 0.9), share)
    image = np.where(bone, np.maximum(marrow, marrow + share * (cortex - marrow)), image)
    return scanned(_blurred(image.astype(np.float32), rng.uniform(0.15, 0.8)), rng)


def scanned(image: np.ndarray, rng: Rng) -> np.ndarray:
    """With noise, and perhaps thicker slices or larger pixels."""
    values = torch.from_numpy(image + rng.uniform(0, 7) ** 2 * rng.standard_normal(image.shape, np.float32))[None, None]
    block = [(1, 1, 1), (1, 1, 1), (1, 1, 1), (1, 1, 2), (1, 1, 2), (1, 1, 3), (2, 2, 2)][rng.integers(7)]
    return interpolate(avg_pool3d(values.float(), block), size=image.shape, mode="trilinear")[0, 0].numpy()


def _blurred(image: np.ndarray, amount: float) -> np.ndarray:
    """An `amount` of 1 is the mean of three voxels along each axis."""
    values = pad(torch.from_numpy(image)[None, None], [1] * 6, mode="replicate")[0, 0]
    for axis in range(3):
        before, here, after = (values.narrow(axis, start, values.shape[axis] - 2) for start in range(3))
        values = here.lerp((before + after) / 2, 2 * amount / 3)
    return values.numpy()
