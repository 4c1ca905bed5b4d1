"""Which voxels of a CT are bone, before any has a name."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from ...errors import MedPointsError
from ...geometry.resampling import upright
from ...geometry.thresholds import closed
from ...geometry.voxels import Voxels
from ...networks.bone_finder import STEP_MM
from ...networks.models import load_model
from ...networks.unet import STRIDE
from ...progress import Progress

NO_BONE = "No bone was found in this image. It must be a CT, in Hounsfield units."
SMALLEST_MM3 = 200
_DIMMEST_BONE_HOUNSFIELD = 150
_VOXELS_AT_ONCE = 6_000_000
_CONTEXT = 2 * STRIDE


class FoundBone(NamedTuple):
    """On one upright grid: the CT, the logit of bone, and a number for each piece that the joints leave connected."""

    hounsfield: Voxels
    logits: np.ndarray
    pieces: np.ndarray

    def pieces_at(self, points: np.ndarray) -> np.ndarray:
        """Of points on their surface."""
        around = np.floor(self.hounsfield.indices(points)).astype(int)[:, None] + np.argwhere(np.ones((2, 2, 2)))
        return self.pieces[*around.clip(0, np.array(self.pieces.shape) - 1).T].max(0)


def find_bone(image: Voxels, frame: str, progress: Progress, device: torch.device) -> FoundBone:
    """In a CT whose positions are in millimetres."""
    coarse = _around_bones(upright(image, frame, STEP_MM))
    bone, core = _logits(coarse.values, progress, device)
    if not (pieces := _pieces(closed(Voxels(core > 0, coarse.affine), 0).values)).any():
        raise MedPointsError(NO_BONE)
    return FoundBone(coarse, bone, pieces)


def _around_bones(image: Voxels) -> Voxels:
    box = Voxels(image.values > _DIMMEST_BONE_HOUNSFIELD, image.affine).occupied_box()
    if box is None:
        raise MedPointsError(NO_BONE)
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
    pieces[core] = numbers * (np.bincount(numbers)[numbers] * STEP_MM**3 >= SMALLEST_MM3)
    return pieces
