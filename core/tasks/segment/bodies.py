"""Running the segmenter on each body in a cloud. There is usually one."""

from dataclasses import dataclass, replace

import numpy as np

from ...anatomy.classes import CLASSES
from ...anatomy.identity import class_of
from ...data.cloud import Cloud
from ...geometry.oriented import principal_axes
from ...inputs.scenes import DENSE_POINTS
from ...networks.models import Model, load_model
from ...progress import Progress
from ..naming import reading_of
from ..sampling import FEWEST_POINTS, sample_of
from .clusters import far_apart
from .inference import Inference
from .pose import Pose
from .postprocess import Decision, Guess, Outputs, decide, outputs_of
from .single_structure import as_one_class
from .taught import as_it_lies, by_lesson_alone, lesson_on, with_lesson

_UNPAIRED = {kind.name for kind in CLASSES if len(kind.structures) == 1} | {"vertebrae"}
_NECK_SHARE = 0.1
"""Of the length of the whole cloud."""


@dataclass(frozen=True, eq=False)
class Body:
    """What was decided for the cloud's points at `rows`."""

    rows: np.ndarray
    pose: Pose
    decision: Decision

    def with_points(self, rows: np.ndarray, probability: float, code: int) -> "Body":
        own, more = self.decision, np.full(len(rows), probability, np.float32)
        codes = np.r_[own.codes, np.full(len(rows), code)]
        decision = Decision(codes, np.r_[own.confidence, more], np.r_[own.class_confidence, more], own.guess)
        return Body(np.r_[self.rows, rows], self.pose, decision)

    def confidence(self, by: str | None) -> np.ndarray:
        return self.decision.class_confidence if by == "class" else self.decision.confidence

    def notices(self, by: str | None) -> tuple[str, ...]:
        guesses = (self.decision.guess.value,) if self.decision.guess else ()
        return self.pose.notices + (self.pose.side_notices + guesses) * (by != "class")


def bodies_in(
    cloud: Cloud, model: Model, progress: Progress, *, numbered: bool, own_model: bool, from_ct: bool
) -> list[Body]:
    """Parts that lie apart are bodies of their own if each has what one body has only once, such as a liver.

    What the bone finder found `from_ct` is one body's bones, and the models are not asked whether it is anatomy.
    """
    outputs = outputs_of(model.names)

    def body_of(rows: np.ndarray, part: Cloud) -> Body | None:
        points = cloud.points[rows]
        if decided := by_lesson_alone(model, points, lying := as_it_lies(part.space)):
            return Body(rows, lying, decided)
        inference = Inference(model, points, only_bones=from_ct)
        pose = inference.pose_in(part)
        lesson = lesson_on(model, points, pose) if model.lesson and model.lesson.config.in_a_body else None
        is_taught = lesson is not None
        # The frame model knows only the shipped classes, so it has no say on what someone else's model was taught.
        if not (pose.anatomy or own_model or from_ct or is_taught):
            return None
        prediction = inference.predict(pose, progress)
        if model.lesson:
            prediction = with_lesson(prediction, model, lesson)
        alone = None if own_model or from_ct or is_taught else as_one_class(prediction, part, outputs, model.device)
        decision = decide(alone or prediction, outputs, numbered)
        if alone and outputs.classes[alone.probabilities[0].argmax()] not in _UNPAIRED:
            decision = replace(decision, confidence=np.minimum(decision.confidence, 0.6), guess=Guess.ALONE)
        if own_model and pose.anatomy:
            decision = replace(decision, codes=_only_where_taught(model, points, pose, decision.codes))
        return Body(rows, pose, decision)

    sample = sample_of(cloud, 4 * DENSE_POINTS)
    if not (from_ct or own_model) and (brain := _lone_brain(cloud, sample, model)):
        rest = sample[~np.isin(sample, brain[0])]
        if body := body_of(rest[:DENSE_POINTS], cloud.subset(rest)):
            return [body.with_points(*brain, outputs.coded.index("brain"))]
    if not from_ct and len(clusters := far_apart(cloud.points[sample])) > 1:
        found = [body_of(sample[rows][:DENSE_POINTS], cloud.subset(sample[rows])) for rows in clusters]
        bodies = [body for body in found if body and body.pose.anatomy]
        held = [_unpaired_in(body.decision, outputs) for body in bodies]
        if len(bodies) > 1 and all(sum(bool(own & other) for other in held) > 1 for own in held):
            return bodies
    body = body_of(sample[:DENSE_POINTS], cloud)
    return [body] if body else []


def _lone_brain(cloud: Cloud, sample: np.ndarray, model: Model) -> tuple[np.ndarray, float] | None:
    """The rows of a brain that lies far from a trunk's organs, as in a PET-CT, and its probability.

    The segmenter has seen no such body, and takes it for a liver or a heart. The classifier knows it.
    """
    points = cloud.points[sample[:16_384]]
    along = np.einsum("nd,d->n", cloud.points[sample] - points[0], principal_axes(points)[0])
    ordered = np.sort(along)
    ordered = ordered[len(along) // 100 : len(along) - len(along) // 100]
    gaps = np.diff(ordered)
    beyond = along > ordered[gaps.argmax()]
    rows = sample[beyond if beyond.mean() < 0.5 else ~beyond]
    if gaps.max() < _NECK_SHARE * np.ptp(ordered) or not 2 * FEWEST_POINTS < len(rows) < len(sample) / 3:
        return None
    reading = reading_of(load_model("classify", None, model.device), cloud.subset(rows), wary=False)
    return (rows, reading.probabilities["brain"]) if reading.name == "brain" else None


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
        Inference(shipped, points).predict(pose).among(np.arange(len(points)), np.flatnonzero(untaught)).sum(1) > 0.7
    )
    # A class that the shipped model lacks, such as a tumour, may well lie in one that it has.
    comparable = np.array([class_of(name) is not None for name in outputs.coded])
    return np.where(other & comparable[codes], outputs.background, codes)
