"""Made-up CTs of real label maps. There are many label maps to learn bones from, and few of their images."""

from functools import partial

import numpy as np
import torch
from torch.nn.functional import avg_pool3d, interpolate, pad

from ...core.anatomy.classes import BONES

Rng = np.random.Generator
VESSELS = {"aorta", "heart", "iliac_artery", "iliac_vein", "inferior_vena_cava", "portal_vein", "thoracic_vessel"}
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
    size, waves = len(labels), partial(_waves, len(labels), rng)

    def among(names: set[str] | frozenset[str]) -> np.ndarray:
        return np.array([name in names for name in classes])[labels]

    bone, broad, fine = among(BONES), waves(14), waves(3)
    near = _blurred(_blurred(bone.astype(np.float32), 1), 1)
    image = np.where(
        waves(rng.uniform(4, 14)) + 5 * near > rng.normal(0, 0.7), rng.uniform(25, 75), rng.uniform(-120, -60)
    )
    image += rng.uniform(0, 150) * near  # discs and cartilage
    image[(waves(22) > rng.uniform(0.6, 4)) & (near < 0.01)] = -1000
    contrast = rng.uniform(120, 620) * (rng.random() < 0.7)
    tissue = [
        {"lung": -800, "trachea": -950, "costal_cartilage": rng.uniform(70, 190), "kidney": 35 + 0.55 * contrast}.get(
            name, 40 + contrast * (rng.uniform(0.4, 1) if name in VESSELS else rng.uniform(0, 0.25))
        )
        for name in classes
    ]
    image = np.where(labels > 0, np.array(tissue)[labels], image)
    image = _with_blood_pools(image, among({"heart"}), near > 0.01, contrast, rng)
    if rng.random() < 0.2:  # the vein that the contrast is running in by
        image[among({"thoracic_vessel"}) & (broad + 0.4 * fine > 0)] = rng.uniform(500, 1800)
    image[among(_GUT) & (broad > rng.normal(0.5))] = rng.choice([-900, 30, rng.uniform(150, 800)])
    image[among({"lung"}) & (fine > 2)] = 30 + contrast / 2
    image[among({"spinal_cord"})] = rng.uniform(200, 900) if rng.random() < 0.06 else 30
    wall = borders(labels * among({*VESSELS, "costal_cartilage"}))[0]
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
    cortex = np.maximum(cortex, marrow + rng.uniform(60, 200))  # with no cortex, dense marrow would be a pool of blood
    # Where the cortex is dense it is thick too. Where two bones meet, the cartilage between them is part of each label.
    outer, joint = borders(labels * bone)
    second = borders(bone & ~outer)[0]
    share = np.where(outer, rng.uniform(0.55, 1), second * np.clip(cortex / 800 - 0.35, 0, 1))
    share = np.where(joint, share * rng.uniform(0.2, 0.9), share)
    image = np.where(bone, np.maximum(marrow, marrow + share * (cortex - marrow)), image)
    return scanned(_blurred(image.astype(np.float32), rng.uniform(0.15, 0.8)), rng)


def with_contrast(image: np.ndarray, labels: np.ndarray, classes: list[str], rng: Rng) -> np.ndarray:
    """A real CT, as if it had been taken with much contrast in the blood."""
    vessels, bone = (np.array([name in names for name in classes])[labels] for names in (VESSELS, BONES))
    contrast, beside = rng.uniform(120, 620), _blurred(bone.astype(np.float32), 1) > 0.01
    added = _with_blood_pools(
        np.float32(contrast) * vessels, np.zeros_like(bone), beside | (image < -200), contrast, rng
    )
    return image + _blurred(added.astype(np.float32), 0.6)


def _with_blood_pools(image: np.ndarray, heart: np.ndarray, taken: np.ndarray, contrast: float, rng: Rng) -> np.ndarray:
    """Chambers with walls and trabeculae, and at times pools and tubes where nothing was labelled."""
    waves = partial(_waves, len(image), rng)
    first, second, fine = waves(rng.uniform(14, 40)), waves(18), waves(rng.uniform(2, 4))
    if not heart.any() and rng.random() < 0.4:
        pools = second > rng.uniform(0.2, 1.2)
        heart = (pools if rng.random() < 0.6 else np.hypot(first, second) < rng.uniform(0.2, 0.5)) & ~taken
    if not heart.any():
        return image
    inward = _blurred(_blurred(heart.astype(np.float32), 1), 1)
    clear = np.minimum(np.abs(first) / rng.uniform(0.03, 0.3), inward / rng.uniform(0.4, 0.95))
    blood = (clear > 1) & (fine < rng.uniform(0.5, 2.5) + 0.5 * clear)
    bright = np.where(first > 0, 1, rng.uniform(0.3, 1.5)) * np.exp(rng.uniform(0, 0.2) * (second + 0.4 * fine))
    return np.where(heart, 40 + contrast * np.where(blood, bright, rng.uniform(0.05, 0.25)), image)


def _waves(size: int, rng: Rng, length: float) -> np.ndarray:
    coarse = torch.from_numpy(rng.standard_normal((1, 1, *[int(size / length) + 2] * 3), np.float32))
    return 1.7 * interpolate(coarse, size=(size,) * 3, mode="trilinear")[0, 0].numpy()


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
