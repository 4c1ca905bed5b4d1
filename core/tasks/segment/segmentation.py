"""Labelling every point of a cloud, or the bones of a CT."""

import os
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ...analysis.pieces import piece_of_each_point
from ...anatomy.classes import CLASS_NAMES
from ...anatomy.identity import class_of, is_bone
from ...convert.sampling import with_enough_points
from ...data.cloud import Cloud
from ...data.image import Image
from ...data.labelling import Labelling
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...inputs.scenes import BACKGROUND
from ...networks.models import ModelChoice, load_model
from ...progress import Progress, silent
from ...runtime.devices import DeviceChoice, run_on
from ..sampling import nearest_of
from .bodies import bodies_in
from .postprocess import by_surfaces, outputs_of
from .relabelling import rows_to_show, unknown_to, with_prediction

NOT_ANATOMY = "This does not look like anatomy, so no point was labelled."
_NOT_ANATOMY_BUT_LABELLED = "The model does not recognise this as anatomy, so its labels were left as they are."
_TAKEN_AS_IT_IS = (
    "The frame could not be inferred, so the cloud was read as it lies. Give its frame and unit if you know them."
)
_ONLY_CLASSES = "This model was trained by class, so it does not tell sides or levels apart."
_FARTHEST_MM = 30.0


class Segmented(NamedTuple):
    """`guessed` holds if its sides or numbers may well be wrong."""

    cloud: Cloud
    guessed: bool = False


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
    by = by or (None if model else "class")
    if isinstance(given, Image):
        from .ct import segment_ct

        result, notices = run_on(device, partial(segment_ct, given, by, model, progress))
        return result.with_notice(*notices)
    return segment_points(given, by=by, choice=model, device=device, progress=progress).cloud


def segment_points(
    cloud: Cloud, *, by: str | None, choice: ModelChoice, device: DeviceChoice, progress: Progress
) -> Segmented:
    result, notices = run_on(device, partial(_segment, cloud, by, choice, progress))
    return result._replace(cloud=result.cloud.with_notice(*notices))


def _cloud_or_ct(thing: Any, progress: Progress) -> Cloud | Image:
    if not isinstance(thing, str | os.PathLike):
        return thing if isinstance(thing, Image) else as_cloud(thing)
    from ...formats.loading import load_cloud_or_ct

    return load_cloud_or_ct(thing, progress=lambda done, step: progress(0, step))


def _segment(cloud: Cloud, by: str | None, choice: ModelChoice, progress: Progress, device: torch.device) -> Segmented:
    progress(0, "Finding the frame")
    model, own = load_model("segment", choice, device), cloud.labelling
    outputs, shipped = outputs_of(model.names), choice is None or model.lesson is not None
    left = unknown_to(outputs.names, cloud, by == "class")
    if left and left == own.used:
        return Segmented(cloud.with_notice(_left_as_they_are(cloud, left)))
    seen = rows_to_show(own, left)
    known = cloud if len(seen) == len(cloud) else cloud.subset(seen)
    shown = with_enough_points(known).without_source()
    from_ct = cloud.image is not None and own.predicted and all(is_bone(own.name_of(k)) for k in known.labelling.used)
    bodies = bodies_in(shown, model, progress, numbered=by != "class", own_model=not shipped, from_ct=from_ct)
    if not bodies:
        if own.ids.any():
            return Segmented(cloud.with_notice(_NOT_ANATOMY_BUT_LABELLED))
        nothing = Labelling.of(np.zeros(len(cloud), np.int64), confidence=np.zeros(len(cloud), np.float32))
        return Segmented(with_prediction(cloud, nothing).with_notice(NOT_ANATOMY))

    progress(0.9, "Labelling every point")
    ids, names = outputs.labels(by, shipped)
    rows, pose = np.concatenate([body.rows for body in bodies]), bodies[0].pose
    codes = np.concatenate([body.decision.codes for body in bodies])
    owners, far = np.full(len(cloud), -1), np.zeros(len(cloud), bool)
    if shown.points is known.points:
        owners[seen[rows]] = np.arange(len(rows))
    if (rest := owners < 0).any():
        owners[rest] = nearest_of(shown.points[rows], cloud.points[rest])
        gaps = (cloud.points[rest] - shown.points[rows[owners[rest]]]) * np.linalg.norm(pose.matrix, axis=0)
        far[rest] = np.einsum("nd,nd->n", gaps, gaps) > _FARTHEST_MM**2
    labels, confidence = ids[codes[owners]] * ~far, np.concatenate([body.confidence(by) for body in bodies])[owners]
    if (surfaces := _surfaces(known)) is not None:
        whole = by_surfaces(labels[seen], *surfaces)
        confidence[seen[whole != labels[seen]]] = np.minimum(confidence[seen[whole != labels[seen]]], 0.5)
        labels[seen] = whole
    if shipped:  # the shipped model learnt from labels that count the jaw with the skull
        skull, jaw = (ids[outputs.names.index(name)] for name in ("skull", "mandible"))
        labels[
            np.isin(own.ids, [k for k in own.used if class_of(own.name_of(k)) == "mandible"]) & (labels == skull)
        ] = jaw
    if cloud.label_map:  # an export would lose the voxels of a structure that got no name at all
        left += [label for label in np.setdiff1d(own.used, own.ids[labels != 0]).tolist() if label not in (0, *left)]
    predicted = Labelling.of(labels, confidence=confidence)
    result = with_prediction(cloud, predicted.replace(names={k: names[k] for k in predicted.used if k}), left)

    notices = [notice for body in bodies for notice in body.notices(by)]
    notices += [f"It holds {len(bodies)} bodies, and each was segmented alone."] * (len(bodies) > 1)
    notices += [_TAKEN_AS_IT_IS] * (not pose.anatomy and not (cloud.space.declared_frame and cloud.space.declared_unit))
    notices += [_ONLY_CLASSES] * (by == "structure" and set(outputs.names) <= {*CLASS_NAMES, BACKGROUND})
    notices += [_left_as_they_are(cloud, left)] * bool(left)
    space = cloud.space.as_inferred(pose.frame, pose.mm_per_unit) if pose.anatomy else cloud.space
    guessed = any(body.decision.guess for body in bodies)
    return Segmented(result.replace(space=space).with_notice(*dict.fromkeys(notices)), guessed)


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
