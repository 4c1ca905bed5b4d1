"""Naming the structure that a cloud shows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ...anatomy.classes import UNKNOWN
from ...convert.sampling import with_enough_points
from ...data.cloud import Cloud
from ...data.results import Prediction, Ranking
from ...formats.objects import as_cloud
from ...geometry.frames import to_ras
from ...inputs.shapes import DENSE_POINTS, SEVERAL
from ...networks.models import ModelChoice, load_model
from ...progress import Progress, silent
from ...runtime.compiling import without_waiting
from ...runtime.devices import DeviceChoice, run_on
from ..naming import Reading, reading_of
from ..sampling import sample_of
from ..segment.inference import Inference
from ..segment.pose import Pose
from ..segment.postprocess import outputs_of
from ..segment.segmentation import segment

_SECONDED = 0.5
_NOT_ANATOMY = "This does not look like any structure that the model knows."
_SHARES = "This cloud holds several structures. The figures are each one's share of the points."
_IF_NOT_MIRRORED = (
    "The side holds unless the cloud is upside down or a mirror image, as columns in z, y, x order are. Give its frame "
    "if you know it."
)


@without_waiting()  # around both of its models, or the second would share the cores with the compiler
def classify(
    cloud: Any, *, model: ModelChoice = None, device: DeviceChoice = None, progress: Progress = silent
) -> Ranking:
    """Every class with its probability, the likeliest first. For a cloud of several structures: their shares of it."""
    progress(0, "Identifying")
    cloud = with_enough_points(as_cloud(cloud))
    reading, notices = run_on(device, partial(_reading, cloud, model))
    probabilities = dict(reading.probabilities)
    if reading.name == SEVERAL:
        if model is not None:
            return _ranking(probabilities, notices)
        probabilities = _shares(
            segment(Cloud(cloud.points, space=cloud.space, name=cloud.name), device=device, progress=progress),
            list(probabilities),
        )
        notices += (_SHARES,) * (probabilities[UNKNOWN] < 1)
    probabilities.pop(SEVERAL, None)
    notices += (_IF_NOT_MIRRORED,) * bool(reading.side and not cloud.space.declared_frame)
    ranking = _ranking(probabilities, notices)
    ranking.side, ranking.levels = reading.side, reading.likely_levels
    return ranking


def _reading(cloud: Cloud, choice: ModelChoice, device: torch.device) -> Reading:
    """A name that was withheld stands if the segmenter gives it too. That one knows how a stump lies in a body."""
    reading = reading_of(load_model("classify", choice, device), cloud)
    if choice is not None or not (withheld := reading.withheld):
        return reading
    segmenter, pose = load_model("segment", None, device), Pose(to_ras(cloud.frame or "RAS") * cloud.space.mm)
    points = cloud.points[sample_of(cloud, DENSE_POINTS)]
    shares = Inference(segmenter, points).predict(pose).probabilities.mean(0).cpu().numpy()
    classes = np.array(outputs_of(segmenter.class_names).classes)
    theirs = {name: float(shares[classes == name].sum()) for name in withheld.probabilities}
    if theirs[withheld.name] < _SECONDED:
        return reading
    return replace(withheld, probabilities={name: (p + theirs[name]) / 2 for name, p in withheld.probabilities.items()})


def _shares(segmented: Cloud, class_names: list[str]) -> dict[str, float]:
    shares = dict.fromkeys(class_names, 0.0)
    for label, count in segmented.labelling.counts.items():
        shares[segmented.label_names.get(label, UNKNOWN)] = count / len(segmented)
    return shares


def _ranking(probabilities: dict[str, float], notices: tuple[str, ...]) -> Ranking:
    total = sum(probabilities.values())
    ranking = Ranking((Prediction(name, value / total) for name, value in probabilities.items()), notices)
    ranking.notices += (_NOT_ANATOMY,) * (ranking[0].name == UNKNOWN)
    return ranking
