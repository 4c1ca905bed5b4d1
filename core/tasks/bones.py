"""From a CT to named, solid bones on its own grid."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage

from ..anatomy.identity import class_of, is_bone
from ..data.cloud import Cloud
from ..data.labelling import Labelling, Origin
from ..data.volume import Grid, Image, Mask, Voxels
from ..errors import MedPointsError
from ..geometry.alignment import with_space
from ..geometry.sampling import POINTS_FOR_MANY_STRUCTURES, sample_mesh
from ..geometry.thresholds import closed, coarsened, thresholded
from ..geometry.tracing import traced
from ..progress import Progress
from .sampling import nearest_of

STEP_MM = 1.5
"""Bones are found on a grid about this fine, which is that of the data that the model learnt from."""
_HOUNSFIELD = 200
_SEEN_CLOSING_MM = 2.0
_WHOLE_CLOSING_MM = 4.0
_FAT_HOUNSFIELD = 40
_SMALLEST_MM3 = 150
_HOLLOW = {"femur", "humerus", "tibia", "fibula", "radius", "ulna", "clavicle", "rib"}
_NOTICE = "The bones were found in the image and made solid. Marrow is included; cartilage and organs are not."


def segment_ct(image: Image, label: Callable[..., Cloud], progress: Progress) -> Cloud:
    """`label` segments the surface of what is bright. Each bone then gets its voxels, and what they enclose."""
    progress(0.05, "Finding the bones")
    unit = image.given.get("mm_per_unit") or image.grid.mm_per_unit or 1.0
    coarse = coarsened(Voxels(image.values, np.diag([unit, unit, unit, 1]) @ image.grid.affine), STEP_MM)
    bright = closed(thresholded(coarse, _HOUNSFIELD), _SEEN_CLOSING_MM)
    # Transposed, since a mask's runs lie along its first axis.
    grid = Grid(bright.values.shape[::-1], bright.affine[:, [2, 1, 0, 3]], None, image.grid.frame, 1.0)
    masks = Mask.each_in(grid, bright.values.T)
    if not masks:
        raise MedPointsError(f"No bone was found: little or nothing reaches {_HOUNSFIELD} HU.")
    surface = sample_mesh(traced({0: masks[1]}), POINTS_FOR_MANY_STRUCTURES).replace(source=None)
    frame = image.given.get("frame")
    surface = surface.replace(frame=frame or grid.frame, tagged=frozenset(["frame"] * (frame is None)))
    named = label(surface, progress=lambda done, step: progress(0.2 + 0.5 * done, step))

    progress(0.7, "Making the bones whole")
    names = {label: name for label, name in named.label_names.items() if is_bone(name)}
    labels = _whole_bones(coarse, bright, named, names)
    masks = Mask.each_in(image.grid, _on_the_fine_grid(labels, image.values))
    if not masks:
        raise MedPointsError("No bone was found: what is bright in this image does not look like any.")
    progress(0.85, "Tracing the bones")
    mesh = traced(masks, dict.fromkeys(masks, Origin.MODEL))
    table = mesh.vertices.labelling.replace(names={label: names[label] for label in masks})
    bones = sample_mesh(mesh.with_vertices(labelling=table), POINTS_FOR_MANY_STRUCTURES)
    confidence = _confidence(named.labelling, nearest_of(named.points, bones.points * unit), bones.labelling.ids)
    bones = bones.replace(labelling=bones.labelling.replace(confidence=confidence))
    tagged = frozenset({"frame", "mm_per_unit"} - image.given.keys() - named.inferred)
    bones = with_space(bones, frame=named.frame, mm_per_unit=unit, inferred=named.inferred & {"frame"}, tagged=tagged)
    return bones.replace(name=image.name, notices=(*image.notices, _NOTICE, *named.notices))


def _confidence(seen: Labelling, nearest: np.ndarray, ids: np.ndarray) -> np.ndarray:
    assert seen.confidence is not None
    return np.where(seen.ids[nearest] == ids, seen.confidence[nearest], np.float32(0.5))


def _whole_bones(image: Voxels, bright: Voxels, named: Cloud, names: dict[int, str]) -> np.ndarray:
    """A threshold misses spongy bone and marrow, so each bone takes the dim voxels that its bright ones surround."""
    ids, cells = named.labelling.ids, np.argwhere(bright.values)
    seen = np.zeros(bright.values.shape, np.uint8)
    seen[*cells.T] = np.where(np.isin(ids, list(names)), ids, 0)[nearest_of(named.points, bright.positions(cells))]
    whole, voxel_mm3 = seen.copy(), image.steps.prod()
    for label, box in enumerate(ndimage.find_objects(seen), 1):
        if box is None:
            continue
        own = Voxels(seen[box] == label, image.affine)
        if own.values.sum() * voxel_mm3 < _SMALLEST_MM3:
            whole[box][own.values] = 0
            continue
        # Where the image ends, it cuts a bone open. The marrow there is inside all the same.
        for axis, (side, size) in enumerate(zip(box, seen.shape, strict=True)):
            for end in [0] * (side.start == 0) + [-1] * (side.stop == size):
                face = np.moveaxis(own.values, axis, 0)[end]
                face[:] = _filled_outline(face, class_of(names[label]) in _HOLLOW)
        solid = closed(own, _WHOLE_CLOSING_MM).values
        # Closing also bridges the fat in a bone's notches, which lies at its surface, as marrow does not.
        inner = ndimage.binary_erosion(solid, border_value=1)
        whole[box][solid & (whole[box] == 0) & (inner | (image.values[box] > _FAT_HOUNSFIELD))] = label
    return whole


def _filled_outline(section: np.ndarray, hollow: bool) -> np.ndarray:
    """The spinal canal and the holes of a pelvis are no marrow, so only a tube is filled."""
    if not hollow:
        return section
    return ndimage.binary_fill_holes(ndimage.binary_closing(np.pad(section, 2), iterations=2))[2:-2, 2:-2] | section


def _on_the_fine_grid(labels: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The coarse labels in the image's shape, with a smooth outline in place of the coarse voxels' steps."""
    turned = abs(image.strides[0]) < abs(image.strides[2])  # as `Voxels.in_memory_order` did
    shape = image.shape[::-1] if turned else image.shape
    factors = [fine // coarse for fine, coarse in zip(shape, labels.shape, strict=True)]
    box = Voxels(labels, np.eye(4)).occupied_box()
    if box and max(factors) > 1:
        part, result = labels[box], np.zeros(shape, np.uint8)
        field = torch.from_numpy(ndimage.gaussian_filter((part > 0).astype(np.float32), 0.55 * (np.array(factors) > 1)))
        inside = torch.nn.functional.interpolate(field[None, None], scale_factor=factors, mode="trilinear")[0, 0] > 0.47
        part = np.where(part > 0, part, ndimage.maximum_filter(part, [1 + 2 * (factor > 1) for factor in factors]))
        for axis, factor in enumerate(factors):
            part = part.repeat(factor, axis)
        result[tuple(slice(s.start * n, s.stop * n) for s, n in zip(box, factors, strict=True))] = part * inside.numpy()
        labels = result
    return labels.T if turned else labels
