"""Naming the bone that was found in a CT, by the surface that it has."""

from typing import NamedTuple

import numpy as np
import torch

from ...anatomy.identity import is_bone
from ...data.cloud import Cloud
from ...data.space import Basis, Space
from ...geometry.components import rows_by_value
from ...geometry.mask_sampling import sample_at_spacing, sample_masks
from ...geometry.masks import Mask
from ...geometry.voxels import Grid, Voxels
from ...inputs.scenes import DENSE_POINTS
from ...networks.bone_finder import STEP_MM
from ...networks.models import ModelChoice, load_model
from ...progress import Progress
from ..sampling import nearest_of
from .bodies import Body, bodies_in
from .bone_finding import FoundBone
from .mandible import part_mandible
from .pose import Pose
from .postprocess import Decision, Outputs, outputs_of
from .skeleton import NO_NAME, Skeleton, is_one_limb, lone_shaft, possible_codes

METAL, _UNNAMED = "metal", "unnamed bone"
_POINT_MM2, _FEWEST_POINTS = 6.0, 2048
"""A trunk's skeleton is about this dense at 65,536 points. A smaller scan gains nothing from more."""
_VOXEL_ML = STEP_MM**3 / 1000
_SCRAP_ML, _SURE_OF_A_SCRAP = 3, 0.85
_SURE_OF_A_SHAFT = 0.75
_LEAST_LEFT_OUT_ML = 5
_REACH_MM = 6.0
_OUTLINE_LOGIT = -3.0
"""Voxels down to this are given a name too, since the outline on a finer grid may pass through them."""

_LEFT_OUT = (
    "{:,.0f} ml looks like bone but fits no bone's name there, and was left out. It may be contrast, cartilage, the "
    "couch, or a bone that the model does not know, such as a hand's."
)
_NONE_NAMED = "The model does not recognise this bone, so it has no name."
_ONE_SHAFT = "Only a shaft is shown, so its name is a guess from its thickness. Check it."
_ONE_LIMB = "Only one limb is shown, so its side is a guess from its shape. Check it."


class NamedBone(NamedTuple):
    """`labels` lie on the bone finder's grid. `confidence` is for the `points`, which lie on the bone's surface."""

    labels: Voxels
    names: dict[int, str]
    points: np.ndarray
    confidence: np.ndarray
    pose: Pose
    notices: tuple[str, ...]


def name_bone(
    found: FoundBone, space: Space, by: str | None, choice: ModelChoice, progress: Progress, device: torch.device
) -> NamedBone:
    """The shipped model's names are made to fit one skeleton. Someone's own model is taken at its word."""
    model, surface = load_model("segment", choice, device), _surface(found, space)
    shipped = choice is None or model.lesson is not None
    numbered, outputs = shipped or by != "class", outputs_of(model.names)
    (body,) = bodies_in(surface, model, progress, numbered=numbered, own_model=not shipped, from_ct=True)
    points, notices = surface.points[body.rows], body.notices(by)
    codes = _bone_codes(found, points, body.decision, outputs)
    if shipped and (shaft := _shaft_code(found, points, body.decision, outputs)) is not None:
        codes, notices = np.full_like(codes, shaft), (*body.pose.notices, _ONE_SHAFT)
    elif shipped:
        codes = possible_codes(_skeleton(found, points, codes, body, outputs))
    present = {outputs.coded[code] for code in np.unique(codes[codes != NO_NAME])}

    ids, names = outputs.labels(by, shipped)
    names |= dict(enumerate((METAL, _UNNAMED), len(names) + 1))
    labels = _labelled_voxels(found, points, np.where(codes == NO_NAME, 0 if present else len(names), ids[codes]))
    if shipped:
        skull, jaw = (ids[outputs.coded.index(name)] for name in ("skull", "mandible"))
        part_mandible(labels.values, skull, jaw, found, body.pose, present)

    left_out_ml = np.count_nonzero(labels.values[found.pieces > 0] == 0) * _VOXEL_ML
    notices += (_ONE_LIMB,) * (shipped and by != "class" and is_one_limb(present))
    notices += (_LEFT_OUT.format(left_out_ml),) * bool(left_out_ml > _LEAST_LEFT_OUT_ML)
    confidence = np.minimum(body.confidence(by), np.where(codes == body.decision.codes, 1, 0.5), dtype=np.float32)
    return NamedBone(labels, names, points, confidence, body.pose, notices if present else (_NONE_NAMED,))


def _surface(found: FoundBone, space: Space) -> Cloud:
    # Transposed, since a mask's runs lie along its first axis.
    grid, rng = Grid(found.pieces.shape[::-1], found.hounsfield.affine[:, [2, 1, 0, 3]]), np.random.default_rng(0)
    mask = Mask.each_in(grid, found.pieces.T > 0)[1]
    mm2 = 100 * len(sample_at_spacing(mask, 10, rng))
    points = sample_masks([mask], int(np.clip(mm2 / _POINT_MM2, _FEWEST_POINTS, DENSE_POINTS)), rng)[0]
    return Cloud(points, space=space.with_unit(1, Basis.TAGGED))


def _bone_codes(found: FoundBone, points: np.ndarray, decision: Decision, outputs: Outputs) -> np.ndarray:
    """A piece is bone throughout if its points are likely to be, and otherwise has `NO_NAME`."""
    codes, ml = decision.codes.copy(), np.bincount(found.pieces[found.pieces > 0]) * _VOXEL_ML
    a_bone = _are_bones(decision, outputs)
    a_rib = np.char.startswith(outputs.coded, "rib")[codes]
    for piece, rows in rows_by_value(found.pieces_at(points)).items():
        known, rest = rows[a_bone[rows]], rows[~a_bone[rows]]
        # The segmenter must call a scrap of a head holder something, and is then unsure. Ribs do come in scraps.
        unsure = decision.class_confidence[known].sum() < _SURE_OF_A_SCRAP * len(rows)
        is_scrap = unsure and ml[piece] < _SCRAP_ML and a_rib[rows].mean() < 0.5
        if is_scrap or len(known) < len(rest):  # contrast, a couch, a calcified cartilage
            codes[rows] = NO_NAME
        elif len(rest):
            codes[rest] = codes[known[nearest_of(points[known], points[rest])]]
    return codes


def _are_bones(decision: Decision, outputs: Outputs) -> np.ndarray:
    return np.array([is_bone(name) for name in outputs.coded])[decision.codes]


def _shaft_code(found: FoundBone, points: np.ndarray, decision: Decision, outputs: Outputs) -> int | None:
    """The segmenter knows a long bone by its ends, and is unsure of a scan that shows neither."""
    given = np.array(outputs.coded)[decision.codes]
    if np.mean(decision.class_confidence * _are_bones(decision, outputs)) > _SURE_OF_A_SHAFT:
        return None
    if (kind := lone_shaft(points, 1000 * _VOXEL_ML * np.count_nonzero(found.pieces))) is None:
        return None
    side = max(("left", "right"), key=lambda side: np.char.endswith(given, side).sum())
    return outputs.coded.index(f"{kind}_{side}")


def _skeleton(found: FoundBone, points: np.ndarray, codes: np.ndarray, body: Body, outputs: Outputs) -> Skeleton:
    # The grid has a margin around the bone, but for where the image ends.
    cells = found.hounsfield.indices(points)
    cuts = np.c_[cells, np.subtract(found.pieces.shape, 1) - cells] < _REACH_MM / STEP_MM
    placed = body.pose.placement(points, 1).apply(points)
    return Skeleton.of(placed, codes, body.decision.class_confidence, cuts, outputs.coded)


def _labelled_voxels(found: FoundBone, points: np.ndarray, ids: np.ndarray) -> Voxels:
    """A voxel takes the label of the nearest point of the surface."""
    cells = np.argwhere((found.logits > _OUTLINE_LOGIT) | (found.pieces > 0))
    positions = found.hounsfield.positions(cells)
    nearest = nearest_of(points, positions)
    beside = np.square(points[nearest] - positions).sum(1) < _REACH_MM**2
    labels = np.zeros(found.pieces.shape, np.uint16)
    labels[*cells.T] = ids[nearest] * (beside | (found.pieces[*cells.T] > 0))
    return Voxels(labels, found.hounsfield.affine)
