"""Labelling every point of a cloud, or the bones of a CT."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ...analysis.pieces import piece_of_each_point
from ...anatomy.classes import CLASS_NAMES, CLASSES, STRUCTURE_NAMES
from ...anatomy.identity import class_of
from ...convert.sampling import with_enough_points
from ...data.cloud import Cloud
from ...data.image import Image
from ...data.labelling import Labelling
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...inputs.scenes import BACKGROUND, DENSE_POINTS
from ...networks.models import Model, ModelChoice, load_model
from ...progress import Progress, silent
from ...runtime.devices import DeviceChoice, run_on
from ..sampling import nearest_of, sample_of
from .clusters import far_apart
from .inference import Inference
from .pose import Pose
from .postprocess import Decision, Outputs, by_surfaces, decide, outputs_of
from .relabelling import unknown_to, with_prediction
from .single_structure import GUESSED_ALONE, as_one_class

NOT_ANATOMY = "This does not look like anatomy, so no point was labelled."
_NOT_ANATOMY_BUT_LABELLED = "The model does not recognise this as anatomy, so its labels were left as they are."
_TAKEN_AS_IT_IS = (
    "The frame could not be inferred, so the cloud was read as it lies. Give its frame and unit if you know them."
)
_ONLY_CLASSES = "This model was trained by class, so it does not tell sides or levels apart."
_UNPAIRED = {kind.name for kind in CLASSES if len(kind.structures) == 1} | {"vertebrae"}
_FARTHEST_MM = 30.0


@dataclass(frozen=True, eq=False)
class _Body:
    """What was decided for the cloud's points at `rows`."""

    rows: np.ndarray
    pose: Pose
    decision: Decision


def segment(
    cloud: Any,
    *,
    by: str | None = None,
    model: ModelChoice = None,
    device: DeviceChoice = None,
    progress: Progress = silent,
) -> Cloud:
    """The same points with `labels`, `label_names` and `confidence`, `by` "class" or "structure". 0 is none of them.

    The shipped model goes by class unless told otherwise, and any other by the labels that it was trained on. Labels
    that came with the cloud move to `reference_labels`. A person's are kept, and so is a structure of its source that
    the model does not know. A CT gives a new cloud of its bones.
    """
    if by not in (None, "class", "structure"):
        raise MedPointsError(f'Segmenting goes by "class" or by "structure", not by {by!r}.')
    given = _cloud_or_ct(cloud, progress)
    label = partial(segment_points, by=by or (None if model else "class"), choice=model, device=device)
    if isinstance(given, Image):
        from .ct import segment_ct

        return segment_ct(given, partial(label, is_anatomy=True), device, progress)
    return label(given, progress=progress)


def segment_points(
    cloud: Cloud,
    *,
    by: str | None,
    choice: ModelChoice,
    device: DeviceChoice,
    progress: Progress,
    is_anatomy: bool = False,
) -> Cloud:
    """With `is_anatomy`, as for what the bone finder found, the models are not asked whether it is."""
    result, notices = run_on(device, partial(_segment, cloud, by, choice, is_anatomy, progress))
    return result.with_notice(*notices)


def _cloud_or_ct(thing: Any, progress: Progress) -> Cloud | Image:
    if not isinstance(thing, str | os.PathLike):
        return thing if isinstance(thing, Image) else as_cloud(thing)
    from ...formats.loading import load_cloud_or_ct

    return load_cloud_or_ct(thing, progress=lambda done, step: progress(0, step))


def _segment(
    cloud: Cloud, by: str | None, choice: ModelChoice, is_anatomy: bool, progress: Progress, device: torch.device
) -> Cloud:
    progress(0, "Finding the frame")
    model, own = load_model("segment", choice, device), cloud.labelling
    outputs = outputs_of(model.class_names)
    left = unknown_to(outputs.names, cloud, by == "class")
    if left and left == own.used:
        return cloud.with_notice(_left_as_they_are(cloud, left))
    # The model has never seen a tumour or a skin-tight label, and does better without them.
    seen = np.flatnonzero(~np.isin(own.ids, [label for label in left if class_of(own.name_of(label)) is None]))
    known = cloud if len(seen) == len(cloud) else cloud.subset(seen)
    shown = with_enough_points(known).without_source()
    is_anatomy = is_anatomy or (cloud.image is not None and own.predicted)
    bodies = _bodies(model, shown, by != "class", choice is not None, is_anatomy, progress)
    if not bodies:
        if own.ids.any():
            return cloud.with_notice(_NOT_ANATOMY_BUT_LABELLED)
        nothing = Labelling.of(np.zeros(len(cloud), np.int64), confidence=np.zeros(len(cloud), np.float32))
        return with_prediction(cloud, nothing).with_notice(NOT_ANATOMY)

    progress(0.9, "Labelling every point")
    ids, names = _numbered_names(outputs, by, shipped=choice is None)
    rows, pose = np.concatenate([body.rows for body in bodies]), bodies[0].pose
    codes = np.concatenate([body.decision.codes for body in bodies])
    sureness = [body.decision.class_confidence if by == "class" else body.decision.confidence for body in bodies]
    owners, far = np.full(len(cloud), -1), np.zeros(len(cloud), bool)
    if shown.points is known.points:
        owners[seen[rows]] = np.arange(len(rows))
    if (rest := owners < 0).any():
        owners[rest] = nearest_of(shown.points[rows], cloud.points[rest])
        gaps = (cloud.points[rest] - shown.points[rows[owners[rest]]]) * np.linalg.norm(pose.matrix, axis=0)
        far[rest] = np.einsum("nd,nd->n", gaps, gaps) > _FARTHEST_MM**2
    labels, confidence = ids[codes[owners]] * ~far, np.concatenate(sureness)[owners]
    if (surfaces := _surfaces(known)) is not None:
        whole = by_surfaces(labels[seen], *surfaces)
        confidence[seen[whole != labels[seen]]] = np.minimum(confidence[seen[whole != labels[seen]]], 0.5)
        labels[seen] = whole
    if cloud.label_map:  # an export would lose the voxels of a structure that got no name at all
        left += [label for label in np.setdiff1d(own.used, own.ids[labels != 0]).tolist() if label not in (0, *left)]
    predicted = Labelling.of(labels, confidence=confidence)
    result = with_prediction(cloud, predicted.replace(names={k: names[k] for k in predicted.used if k}), left)

    notices = [notice for body in bodies for notice in body.pose.notices]
    if by != "class":
        notices += [notice for body in bodies for notice in (*body.pose.doubt, *body.decision.doubt)]
    notices += [f"It holds {len(bodies)} bodies, and each was segmented alone."] * (len(bodies) > 1)
    notices += [_TAKEN_AS_IT_IS] * (not pose.anatomy and not (cloud.space.declared_frame and cloud.space.declared_unit))
    notices += [_ONLY_CLASSES] * (by == "structure" and set(outputs.names) <= {*CLASS_NAMES, BACKGROUND})
    notices += [_left_as_they_are(cloud, left)] * bool(left)
    space = cloud.space.as_inferred(pose.frame, pose.mm_per_unit) if pose.anatomy else cloud.space
    return result.replace(space=space).with_notice(*dict.fromkeys(notices))


def _bodies(
    model: Model, cloud: Cloud, numbered: bool, own_model: bool, is_anatomy: bool, progress: Progress
) -> list[_Body]:
    """Parts that lie apart are bodies of their own if each has what one body has only once, such as a liver."""
    outputs = outputs_of(model.class_names)

    def body_of(rows: np.ndarray, part: Cloud) -> _Body | None:
        points = cloud.points[rows]
        scene = Inference(model, points, only_bones=is_anatomy)
        pose = scene.pose_in(part)
        # The frame model knows only the shipped classes, so it has no say on what someone else's model was taught.
        if not (pose.anatomy or own_model or is_anatomy):
            return None
        beliefs = scene.beliefs(pose, progress)
        alone = None if own_model or is_anatomy else as_one_class(beliefs, part, outputs, model.device)
        decision = decide(alone or beliefs, outputs, numbered)
        if alone and outputs.classes[alone.probabilities[0].argmax()] not in _UNPAIRED:
            decision = replace(decision, confidence=np.minimum(decision.confidence, 0.6), doubt=(GUESSED_ALONE,))
        if own_model and pose.anatomy:
            decision = replace(decision, codes=_only_where_taught(model, points, pose, decision.codes))
        return _Body(rows, pose, decision)

    sample = sample_of(cloud, 4 * DENSE_POINTS)
    clusters = far_apart(cloud.points[sample])
    if len(clusters) > 1:
        parts = [body_of(sample[rows][:DENSE_POINTS], cloud.subset(sample[rows])) for rows in clusters]
        bodies = [body for body in parts if body and body.pose.anatomy]
        held = [_unpaired_in(body.decision, outputs) for body in bodies]
        if len(bodies) > 1 and all(sum(bool(own & other) for other in held) > 1 for own in held):
            return bodies
    body = body_of(sample[:DENSE_POINTS], cloud)
    return [body] if body else []


def _unpaired_in(decision: Decision, outputs: Outputs) -> set[str]:
    sure = decision.codes[(decision.class_confidence > 0.8) & (decision.codes < len(outputs.names))]
    shares = np.bincount(outputs.class_codes[sure], minlength=len(outputs.names)) / len(decision.codes)
    return {
        name for name, code in zip(outputs.classes, outputs.class_codes, strict=True) if shares[code] > 0.02
    } & _UNPAIRED


def _only_where_taught(model: Model, points: np.ndarray, pose: Pose, codes: np.ndarray) -> np.ndarray:
    """A model that was taught only kidneys calls everything a kidney. The shipped one says what else there is."""
    outputs, shipped = outputs_of(model.class_names), load_model("segment", None, model.device)
    untaught = np.array([name not in outputs.classes for name in outputs_of(shipped.class_names).classes])
    other = (
        Inference(shipped, points).beliefs(pose).among(np.arange(len(points)), np.flatnonzero(untaught)).sum(1) > 0.7
    )
    # A class that the shipped model lacks, such as a tumour, may well lie in one that it has.
    comparable = np.array([*(class_of(name) is not None for name in outputs.names), False])
    return np.where(other & comparable[codes], outputs.background, codes)


def _numbered_names(outputs: Outputs, by: str | None, shipped: bool) -> tuple[np.ndarray, dict[int, str]]:
    """The label of each output and of `outputs.background`, and the labels' names."""
    wanted = outputs.classes if by == "class" else outputs.names
    vocabulary = (CLASS_NAMES if by == "class" else STRUCTURE_NAMES) if shipped else tuple(dict.fromkeys(wanted))
    ids = [vocabulary.index(name) + 1 if name in vocabulary and name != BACKGROUND else 0 for name in wanted]
    return np.array([*ids, 0]), dict(enumerate(vocabulary, 1))


def _surfaces(cloud: Cloud) -> tuple[np.ndarray, bool] | None:
    """Which of its file's separate surfaces each point lies on, if there are several, and if each is a structure."""
    if cloud.source is None or (cloud := cloud.with_reference_as_labels()).labelling.predicted:
        return None
    if len(cloud.labelling.used) > 1:
        return cloud.labelling.ids, True
    pieces = piece_of_each_point(cloud)
    return (pieces, False) if 1 < len(np.unique(pieces)) < len(cloud) / 16 else None


def _left_as_they_are(cloud: Cloud, labels: list[int]) -> str:
    names = [cloud.labelling.name_of(label) for label in labels]
    listed = ", ".join(names[:8]) + f" and {len(names) - 8} more" * (len(names) > 8)
    return (
        f"The model does not know {listed}, so {'they were left as they are' if names[1:] else 'it was left as it is'}."
    )
