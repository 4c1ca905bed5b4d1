"""Running the segmenter on each body in a cloud. There is usually one."""

from dataclasses import dataclass, replace

import numpy as np

from ...anatomy.classes import CLASSES
from ...anatomy.identity import class_of
from ...data.cloud import Cloud
from ...inputs.scenes import DENSE_POINTS
from ...networks.models import Model, load_model
from ...progress import Progress
from ..sampling import sample_of
from .clusters import far_apart
from .inference import Inference
from .pose import Pose
from .postprocess import Decision, Guess, Outputs, decide, outputs_of
from .single_structure import as_one_class

_UNPAIRED = {kind.name for kind in CLASSES if len(kind.structures) == 1} | {"vertebrae"}


@dataclass(frozen=True, eq=False)
class Body:
    """What was decided for the cloud's points at `rows`."""

    rows: np.ndarray
    pose: Pose
    decision: Decision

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
    outputs = outputs_of(model.class_names)

    def body_of(rows: np.ndarray, part: Cloud) -> Body | None:
        points = cloud.points[rows]
        inference = Inference(model, points, only_bones=from_ct)
        pose = inference.pose_in(part)
        # The frame model knows only the shipped classes, so it has no say on what someone else's model was taught.
        if not (pose.anatomy or own_model or from_ct):
            return None
        prediction = inference.predict(pose, progress)
        alone = None if own_model or from_ct else as_one_class(prediction, part, outputs, model.device)
        decision = decide(alone or prediction, outputs, numbered)
        if alone and outputs.classes[alone.probabilities[0].argmax()] not in _UNPAIRED:
            decision = replace(decision, confidence=np.minimum(decision.confidence, 0.6), guess=Guess.ALONE)
        if own_model and pose.anatomy:
            decision = replace(decision, codes=_only_where_taught(model, points, pose, decision.codes))
        return Body(rows, pose, decision)

    sample = sample_of(cloud, 4 * DENSE_POINTS)
    if not from_ct and len(clusters := far_apart(cloud.points[sample])) > 1:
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
        Inference(shipped, points).predict(pose).among(np.arange(len(points)), np.flatnonzero(untaught)).sum(1) > 0.7
    )
    # A class that the shipped model lacks, such as a tumour, may well lie in one that it has.
    comparable = np.array([class_of(name) is not None for name in outputs.coded])
    return np.where(other & comparable[codes], outputs.background, codes)
