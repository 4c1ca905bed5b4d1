"""From a CT to named, solid bones on its own grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import ndimage

from ...analysis.islands import islands_in_masks
from ...anatomy.identity import is_bone
from ...convert.sampling import POINTS_FOR_MANY_STRUCTURES, sample_label_map
from ...data.cloud import Cloud
from ...data.image import Image
from ...data.label_map import LabelMap, Segment
from ...data.labelling import Origin
from ...errors import MedPointsError
from ...geometry.components import rows_by_value
from ...geometry.mask_sampling import sample_masks
from ...geometry.masks import Mask
from ...geometry.resampling import masks_on, upright
from ...geometry.thresholds import closed
from ...geometry.voxels import Grid, Voxels
from ...networks.bone_finder import STEP_MM
from ...networks.models import load_model
from ...networks.unet import STRIDE
from ...progress import Progress
from ...runtime.devices import DeviceChoice, run_on
from ..sampling import nearest_of
from .postprocess import by_surfaces

_DIMMEST_BONE_HOUNSFIELD = 150
_VOXELS_AT_ONCE = 6_000_000
_CONTEXT = 2 * STRIDE
_SMALLEST_MM3 = 200
_LARGEST_ISLAND_MM3 = 2000
_REACH_MM = 6.0
_OUTLINE_LOGIT = -3.0
"""Voxels down to this are given a name too, since the outline on a finer grid may pass through them."""
_NOTICE = "The bones were found in the image and made solid. Marrow is included; cartilage and organs are not."
_NO_BONE = "No bone was found in this image. It must be a CT, in Hounsfield units."


def segment_ct(image: Image, label: Callable[..., Cloud], device: DeviceChoice, progress: Progress) -> Cloud:
    """The bone finder says which voxels are bone, and `label` names them by the surface that they have."""
    space = image.space.with_unit(image.space.mm, image.space.unit_basis)
    in_mm = np.diag([space.mm] * 3 + [1]) @ image.grid.affine
    progress(0.02, "Finding the bones")
    coarse = _around_bones(upright(Voxels(image.values, in_mm), space.frame or "RAS", STEP_MM))
    (bone, core), notices = run_on(device, partial(_logits, coarse.values, progress))
    pieces = _pieces(closed(Voxels(core > 0, coarse.affine), 0).values)
    # Transposed, since a mask's runs lie along its first axis.
    if not (masks := Mask.each_in(Grid(pieces.shape[::-1], coarse.affine[:, [2, 1, 0, 3]]), pieces.T > 0)):
        raise MedPointsError(_NO_BONE)
    points = sample_masks([masks[1]], POINTS_FOR_MANY_STRUCTURES, np.random.default_rng(0))[0]
    surface = Cloud(points, space=space.with_unit(1))
    named = label(surface, progress=lambda done, step: progress(0.5 + 0.25 * done, step))

    progress(0.75, "Making the bones whole")
    labels = _named_voxels(Voxels(pieces, coarse.affine), bone > _OUTLINE_LOGIT, named)
    masks = _without_islands(masks_on(replace(image.grid, affine=in_mm), labels, bone.clip(-6, 6)))
    if not masks:
        raise MedPointsError(_NO_BONE)
    segments = {key: Segment.of(replace(mask, grid=image.grid)) for key, mask in sorted(masks.items())}
    origins, label_map = dict.fromkeys(masks, Origin.MODEL), LabelMap(segments, image=image)
    space = space.with_frame(named.frame, named.space.frame_basis)
    bones = sample_label_map(label_map, POINTS_FOR_MANY_STRUCTURES, origins, space=space, name=image.name)
    seen = named.labelling.subset(nearest_of(named.points, bones.points * space.mm))
    assert seen.confidence is not None
    confidence = np.where(seen.ids == bones.labelling.ids, seen.confidence, np.float32(0.5))
    labelling = bones.labelling.replace(confidence=confidence, names={key: named.label_names[key] for key in segments})
    return bones.replace(labelling=labelling, notices=(*image.notices, *notices, _NOTICE, *named.notices))


def _around_bones(image: Voxels) -> Voxels:
    box = Voxels(image.values > _DIMMEST_BONE_HOUNSFIELD, image.affine).occupied_box()
    if box is None:
        raise MedPointsError(_NO_BONE)
    return image.within(tuple(slice(max(side.start - STRIDE, 0), side.stop + STRIDE) for side in box))


def _logits(hounsfield: np.ndarray, progress: Progress, device: torch.device) -> np.ndarray:
    """(outputs, X, Y, Z). It goes slab by slab along the longest axis, so that memory does not grow with the scan."""
    network, shape = load_model("bones", None, device).network, hounsfield.shape
    padded = np.pad(np.nan_to_num(hounsfield), [(STRIDE // 2, STRIDE // 2 + -size % STRIDE) for size in shape], "edge")
    axis = int(np.argmax(shape))
    length = padded.shape[axis]
    thickness = max(_VOXELS_AT_ONCE * length // padded.size // STRIDE * STRIDE, 4 * _CONTEXT)
    slabs = []
    for start in range(0, length, thickness):
        progress(0.05 + 0.45 * start / length, "Finding the bones")
        first, last = max(start - _CONTEXT, 0), min(start + thickness + _CONTEXT, length)
        logits = network(torch.from_numpy(padded.take(range(first, last), axis))[None].to(device))[0]
        slabs.append(logits.narrow(axis, start - first, min(thickness, length - start)).cpu())
    inner = tuple(slice(STRIDE // 2, STRIDE // 2 + size) for size in shape)
    return torch.cat(slabs, axis)[inner].permute(3, 0, 1, 2).contiguous().numpy()


def _pieces(core: np.ndarray) -> np.ndarray:
    """Each connected piece has a number, but for specks."""
    pieces = np.empty(core.shape, np.int32)
    ndimage.label(core, output=pieces)
    numbers = pieces[core]
    pieces[core] = numbers * (np.bincount(numbers)[numbers] * STEP_MM**3 >= _SMALLEST_MM3)
    return pieces


def _named_voxels(pieces: Voxels, near_bone: np.ndarray, named: Cloud) -> Voxels:
    """A voxel takes the name of the nearest point of the surface, once each piece's points have conferred."""
    ids = named.labelling.ids.copy()
    around = np.floor(pieces.indices(named.points)).astype(int)[:, None] + np.argwhere(np.ones((2, 2, 2)))
    piece_of = pieces.values[*around.clip(0, np.array(pieces.values.shape) - 1).T].max(0)
    a_bone = np.isin(ids, [label for label, name in named.label_names.items() if is_bone(name)])
    for rows in rows_by_value(piece_of).values():
        known, rest = rows[a_bone[rows]], rows[~a_bone[rows]]
        if len(known) < len(rest):  # contrast, a couch, a calcified cartilage
            ids[rows] = 0
        elif len(rest):
            ids[rest] = ids[known[nearest_of(named.points[known], named.points[rest])]]
    ids = by_surfaces(ids, piece_of, False)
    cells = np.argwhere(near_bone | (pieces.values > 0))
    positions = pieces.positions(cells)
    nearest = nearest_of(named.points, positions)
    beside = np.square(named.points[nearest] - positions).sum(1) < _REACH_MM**2
    labels = np.zeros(near_bone.shape, np.uint16)
    labels[*cells.T] = ids[nearest] * (beside | (pieces.values[*cells.T] > 0))
    return Voxels(labels, pieces.affine)


def _without_islands(masks: dict[int, Mask]) -> dict[int, Mask]:
    """A small piece that has one bone's name, and is attached to another bone, is part of that other."""
    islands = islands_in_masks(masks, masks, lambda _, __, mm3: mm3 < min(mm3.max() / 5, _LARGEST_ISLAND_MM3))
    for heir, moved in islands.moves.items():
        for label, island in moved.items() if heir else ():
            masks[label], masks[heir] = masks[label].without(island), Mask.union([masks[heir], island])
    return {label: _without_specks(mask) for label, mask in masks.items()}


def _without_specks(mask: Mask) -> Mask:
    piece_of, mm3 = mask.pieces()
    kept = (mm3 >= min(_SMALLEST_MM3, mm3.max() / 20))[piece_of]
    return mask.runs(kept)
