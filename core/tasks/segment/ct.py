"""From a CT to named, solid bones on its own grid."""

from dataclasses import replace

import numpy as np
import torch

from ...convert.sampling import POINTS_FOR_MANY_STRUCTURES, sample_label_map
from ...data.cloud import Cloud
from ...data.image import Image
from ...data.label_map import LabelMap, Segment
from ...data.labelling import Origin
from ...errors import MedPointsError
from ...geometry.masks import Mask
from ...geometry.resampling import masks_on
from ...geometry.voxels import Voxels
from ...networks.models import ModelChoice
from ...progress import Progress
from ..sampling import nearest_of
from .bone_finding import NO_BONE, SMALLEST_MM3, find_bone
from .bone_naming import METAL, name_bone
from .hounsfield import metal_in, stored_offset

_NOTICE = (
    "The bones were found in the image and made solid, with their marrow. A CT gives no organs: for those, open "
    "another tool's label map over it."
)
_RAW = "The values are not Hounsfield units, but seem to lie {0:,} above them, so {0:,} was subtracted."
_NO_VOXEL_SIZE = (
    "The header has 1 mm voxels and no position, so it may have lost its voxel size. If so, the names and the volumes "
    "are wrong: convert the scan again."
)
_HAS_METAL = "{:,.1f} ml is metal, and is not counted as bone. Check the bone around it, where the image has artefacts."


def segment_ct(image: Image, by: str | None, choice: ModelChoice, progress: Progress, device: torch.device) -> Cloud:
    """The bone finder says which voxels are bone, and the segmenter names them."""
    space, notices = image.space.with_unit(image.space.mm, image.space.unit_basis), [*image.notices, _NOTICE]
    grid = replace(image.grid, affine=np.diag([space.mm] * 3 + [1]) @ image.grid.affine)
    notices += [_NO_VOXEL_SIZE] * np.array_equal(np.abs(grid.affine), np.eye(4))
    if offset := stored_offset(image.values):
        image = replace(image, values=np.subtract(image.values, offset, dtype=np.result_type(image.values, np.int16)))
        notices.append(_RAW.format(offset))
    progress(0.02, "Finding the bones")
    found = find_bone(Voxels(image.values, grid.affine), space.frame or "RAS", progress, device)
    named = name_bone(found, space, by, choice, lambda done, step: progress(0.5 + 0.3 * done, step), device)
    notices += named.notices

    progress(0.8, "Making the bones whole")
    masks = masks_on(grid, named.labels, found.logits.clip(-6, 6))
    if not (masks := {label: _without_specks(mask) for label, mask in masks.items()}):
        raise MedPointsError(NO_BONE)
    metal_label = next(label for label, name in named.names.items() if name == METAL)
    if metal := metal_in(image.values, grid):
        masks = {label: rest for label, mask in masks.items() if (rest := mask.without(metal)).count}
        masks[metal_label] = metal
        notices.append(_HAS_METAL.format(metal.count * grid.voxel_volume / 1000))

    segments = {key: Segment.of(replace(mask, grid=image.grid)) for key, mask in sorted(masks.items())}
    origins, label_map = dict.fromkeys(masks, Origin.MODEL), LabelMap(segments, image=image)
    space = space.as_inferred(named.pose.frame, space.declared_unit) if named.pose.anatomy else space
    bones = sample_label_map(label_map, POINTS_FOR_MANY_STRUCTURES, origins, space=space, name=image.name)
    confidence = named.confidence[nearest_of(named.points, bones.points * space.mm)]
    confidence[bones.labelling.ids == metal_label] = 1
    labelling = bones.labelling.replace(confidence=confidence, names={key: named.names[key] for key in segments})
    return bones.replace(labelling=labelling, notices=tuple(notices))


def _without_specks(mask: Mask) -> Mask:
    piece_of, mm3 = mask.pieces()
    kept = (mm3 >= min(SMALLEST_MM3, mm3.max() / 20))[piece_of]
    return mask.runs(kept)
