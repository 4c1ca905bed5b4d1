"""Each task's figures: of the network alone, and of the public function that users call.

The frame is given, as it is in the paper.
"""

from collections.abc import Iterator

import numpy as np
import torch

from ...core.analysis.overlap import overlaps
from ...core.data.cloud import Cloud
from ...core.data.regions import PAPER_SHARE
from ...core.errors import MedPointsError
from ...core.inputs.geometry import Placement, some
from ...core.inputs.masks import Gap
from ...core.inputs.scenes import DENSE_POINTS
from ...core.inputs.surroundings import Remnant, Surfels
from ...core.networks.models import Model, load_model
from ...core.tasks.classify.classification import classify
from ...core.tasks.complete.filling import fill, whole_shape
from ...core.tasks.naming import reading_of
from ...core.tasks.sampling import FEWEST_POINTS
from ...core.tasks.segment.inference import Inference
from ...core.tasks.segment.pose import Pose
from ...core.tasks.segment.segmentation import segment
from .. import metrics
from ..data.damage import mask
from ..data.prepared import Dataset, Structure
from ..data.sampler import merged
from .scores import Scores

_AUTHORS_POINTS = {"segment": 4096, "complete": 2048}
_EMD_POINTS = 512  # the exact pairing takes cubic time


@torch.inference_mode()
def evaluate(model: Model, data: Dataset) -> Scores:
    task = model.config.task
    if task not in _PROTOCOLS:
        raise MedPointsError(f"A {task} model is scored through the tasks that use it: evaluate one of those.")
    if model.about.get("settings", {}).get("by") == "structure":
        data = data.by_structure()
    if task != "complete" and not set(model.class_names) & set(data.class_names):
        raise MedPointsError("The model and the data set have no class in common.")
    # A class that the model lacks stays in the count: the model is simply wrong on it.
    scores = Scores(task, tuple(dict.fromkeys((*model.class_names, *data.class_names))))
    _PROTOCOLS[task](model, data, scores, np.random.default_rng(0))
    if not scores.summary()["classes"]:
        raise MedPointsError("The split holds no structure with enough points to score.")
    return scores


def _classification(model: Model, data: Dataset, scores: Scores, rng: np.random.Generator) -> None:
    for truth, structures in _classes(data, scores):
        cloud = _cloud(_sample(structures, 4096, rng)[0], data)
        predicted = int(np.argmax(list(reading_of(model, cloud).probabilities.values())))
        scores.confusion[truth, predicted] += 1
        named = classify(cloud, model=_as_chosen(model), device=model.device)[0].name == scores.class_names[truth]
        scores.add("authors", {"ACC": predicted == truth})
        scores.add("pipeline", {"ACC": named})
        scores.add_class(truth, {"ACC": predicted == truth, "ACC, pipeline": named})
    totals = scores.confusion.sum(1)
    for kind in np.flatnonzero(totals):
        scores.add("sound", {"ACC, mean over classes": scores.confusion[kind, kind] / totals[kind]})


def _segmentation(model: Model, data: Dataset, scores: Scores, rng: np.random.Generator) -> None:
    classes, own = len(scores.class_names), np.array([scores.class_names.index(name) for name in data.class_names])
    for subject in data.subjects:
        points, kinds = _sample(subject.structures(), DENSE_POINTS, rng)
        if len(points) < 2 * FEWEST_POINTS:
            continue
        probabilities = Inference(model, points).predict(Pose()).probabilities.cpu().numpy()
        probabilities = np.pad(probabilities, ((0, 0), (0, classes - probabilities.shape[1])))
        truth, predicted, few = own[kinds], probabilities.argmax(1), slice(_AUTHORS_POINTS["segment"])
        np.add.at(scores.confusion, (truth, predicted), 1)

        theirs = _overlaps(truth[few], probabilities[few])
        scores.add("authors", {name: np.nan_to_num(values, nan=1).mean() for name, values in theirs.items()})
        ours, present = _overlaps(truth, probabilities), np.unique(truth)
        scores.add("sound", {name: values[present].mean() for name, values in ours.items()})
        public = overlaps(truth, _segmented(model, _cloud(points, data), scores.class_names), classes + 1)
        scores.add("pipeline", {"mIoU": public.iou[present].mean(), "Dice": public.dice[present].mean()})
        for kind in present:
            figures = {name: values[kind] for name, values in ours.items()}
            scores.add_class(kind, figures | {"Dice, pipeline": public.dice[kind]})


def _segmented(model: Model, cloud: Cloud, class_names: tuple[str, ...]) -> np.ndarray:
    """Each point's index in `class_names`, from `segment`. A point that it leaves unlabelled has the next index."""
    choice = _as_chosen(model)
    result = segment(cloud, by=None if choice else "structure", model=choice, device=model.device)
    labelling = result.labelling
    indices = [class_names.index(labelling.name_of(label)) if label else len(class_names) for label in labelling.used]
    return np.array(indices)[labelling.places]


def _as_chosen(model: Model) -> Model | None:
    """What a user passes as `model`. A task takes other steps for its shipped model than for someone's own."""
    return None if model is load_model(model.config.task, None, model.device) else model


def _cloud(points: np.ndarray, data: Dataset) -> Cloud:
    return Cloud(points, frame="RAS", mm_per_unit=1.0 if data.measured else None)


def _completion(model: Model, data: Dataset, scores: Scores, rng: np.random.Generator) -> None:
    error = "patch error, mm" if data.measured else "patch error, data set's units"
    for kind, structures in _classes(data, scores):
        surface = _sample([max(structures, key=lambda part: part.area)], 32768, rng)[0].astype(float)
        points = surface[:8192]
        sphere = mask(points, PAPER_SHARE, rng)
        gone, gap = sphere.contains(points), Gap(np.array(sphere.centre), sphere.radius)
        kept, removed, missing = points[~gone], points[gone], surface[sphere.contains(surface)]
        patches = {
            error: fill(model, Remnant(Surfels.bare(kept)), gap)[: len(removed)],
            f"{error}, nothing filled": kept[:0],
        }
        errors = {name: metrics.patch_error(patch, kept, removed, missing) for name, patch in patches.items()}

        place, count = Placement.in_box(points).apply, _AUTHORS_POINTS["complete"]
        target, result, given = (
            place(some(part, count, rng)) for part in (points, whole_shape(model, kept, gap), kept)
        )
        few = slice(_EMD_POINTS)
        scores.add("authors", {"CD": metrics.chamfer_distance(result, target)})
        scores.add("authors", {"EMD": metrics.sinkhorn_emd(result[few], target[few])})
        scores.add("sound", errors | {"CD, nothing filled": metrics.chamfer_distance(given, target)})
        scores.add("sound", {"EMD, exact": metrics.exact_emd(result[few], target[few])})
        scores.add_class(kind, errors)


def _overlaps(truth: np.ndarray, probabilities: np.ndarray) -> dict[str, np.ndarray]:
    hard = overlaps(truth, probabilities.argmax(1), probabilities.shape[1])
    return {"mIoU": hard.iou, "Dice": hard.dice, "soft Dice": metrics.soft_dice(truth, probabilities)}


def _classes(data: Dataset, scores: Scores) -> Iterator[tuple[int, list[Structure]]]:
    """Each subject's structures of each class, with that class's index in `scores`."""
    for subject in data.subjects:
        for kind in sorted(subject.kinds):
            structures = [part for part in subject.structures() if part.kind == kind]
            if max(len(part.points) for part in structures) >= 2 * FEWEST_POINTS:
                yield scores.class_names.index(data.class_names[kind]), structures


def _sample(structures: list[Structure], count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    return merged(structures, min(count, sum(len(part.points) for part in structures)), rng)


_PROTOCOLS = {"classify": _classification, "segment": _segmentation, "complete": _completion}
