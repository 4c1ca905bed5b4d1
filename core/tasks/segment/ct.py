"""From a CT to named, solid bones on its own grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import ndimage

from ...anatomy.identity import is_bone
from ...convert.alignment import with_space
from ...convert.sampling import POINTS_FOR_MANY_STRUCTURES, sample_mesh
from ...convert.tracing import traced
from ...data.cloud import Cloud
from ...data.image import Image
from ...data.labelling import Origin
from ...errors import MedPointsError
from ...geometry.components import rows_by_value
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
    unit, given = image.given.get("mm_per_unit") or image.grid.mm_per_unit or 1.0, image.given.get("frame")
    frame, in_mm = given or image.grid.frame, np.diag([unit, unit, unit, 1]) @ image.grid.affine
    progress(0.02, "Finding the bones")
    coarse = _around_bones(upright(Voxels(image.values, in_mm), frame or "RAS", STEP_MM))
    (bone, core), notices = run_on(device, partial(_logits, coarse.values, progress))
    pieces = _pieces(closed(Voxels(core > 0, coarse.affine), 0).values)
    # Transposed, since a mask's runs lie along its first axis.
    masks = Mask.each_in(Grid(pieces.shape[::-1], coarse.affine[:, [2, 1, 0, 3]], None, frame, 1.0), pieces.T > 0)
    if not masks:
        raise MedPointsError(_NO_BONE)
    surface = sample_mesh(traced({0: masks[1]}), POINTS_FOR_MANY_STRUCTURES).replace(source=None)
    surface = surface.replace(frame=frame, tagged=frozenset(["frame"] * (given is None)))
    named = label(surface, progress=lambda done, step: progress(0.5 + 0.25 * done, step))

    progress(0.75, "Making the bones whole")
    labels = _named_voxels(Voxels(pieces, coarse.affine), bone > _OUTLINE_LOGIT, named)
    _join_islands(labels.values, bone > 0)
    masks = masks_on(replace(image.grid, affine=in_mm), labels, bone.clip(-6, 6))
    masks = {label: _without_specks(mask) for label, mask in masks.items()}
    if not masks:
        raise MedPointsError(_NO_BONE)
    progress(0.85, "Tracing the bones")
    mesh = traced(
        {key: replace(mask, grid=image.grid) for key, mask in masks.items()}, dict.fromkeys(masks, Origin.MODEL)
    )
    table = mesh.vertices.labelling.replace(names={key: named.label_names[key] for key in masks})
    bones = sample_mesh(mesh.with_vertices(labelling=table), POINTS_FOR_MANY_STRUCTURES)
    seen = named.labelling.subset(nearest_of(named.points, bones.points * unit))
    assert seen.confidence is not None
    confidence = np.where(seen.ids == bones.labelling.ids, seen.confidence, np.float32(0.5))
    bones = bones.replace(labelling=bones.labelling.replace(confidence=confidence))
    tagged = frozenset({"frame", "mm_per_unit"} - image.given.keys() - named.inferred)
    bones = with_space(bones, frame=named.frame, mm_per_unit=unit, inferred=named.inferred & {"frame"}, tagged=tagged)
    return bones.replace(name=image.name, notices=(*image.notices, *notices, _NOTICE, *named.notices))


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


def _join_islands(labels: np.ndarray, solid: np.ndarray) -> None:
    """A small piece that has one bone's name, and is attached to another bone, is part of that other."""
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        if box is None:
            continue
        box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        own, pieces = labels[box], np.empty(labels[box].shape, np.int32)
        ndimage.label((own == label) & solid[box], output=pieces)
        sizes = np.bincount(pieces[pieces > 0], minlength=1)
        for piece, place in enumerate(ndimage.find_objects(pieces), 1):
            if sizes[piece] < min(sizes.max() / 5, _LARGEST_ISLAND_MM3 / STEP_MM**3):
                near = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in place)
                around = ndimage.binary_dilation(pieces[near] == piece, np.ones((3, 3, 3)))
                others = own[near][around & solid[box][near] & (own[near] != label) & (own[near] > 0)]
                if len(others):
                    own[near][around & (own[near] == label)] = np.bincount(others).argmax()


def _without_specks(mask: Mask) -> Mask:
    piece_of, mm3 = mask.pieces()
    kept = (mm3 >= min(_SMALLEST_MM3, mm3.max() / 20))[piece_of]
    return Mask(mask.grid, mask.starts[kept], mask.ends[kept])
