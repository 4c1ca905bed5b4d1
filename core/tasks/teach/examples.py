"""A user's labelled cases, upright and in millimetres, and what is to be learnt from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...anatomy.classes import spinal_levels
from ...anatomy.identity import class_of, covers, standard_name
from ...convert.sampling import with_enough_points
from ...data.cloud import Cloud
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...inputs.geometry import Placement
from ...inputs.scenes import BACKGROUND, DENSE_POINTS, UNIT_MM
from ...networks.lesson import LessonConfig
from ...networks.models import Model
from ...progress import Progress
from ..sampling import sample_of
from ..segment.inference import Inference
from ..segment.taught import as_it_lies

_RADIUS = 0.7
"""In the network's units, of a structure that is shown alone. It is about that of a head."""
_LEAST_KNOWN = 0.1
_MOST_SIZE_RATIO = 5.0


class Example(NamedTuple):
    """Shuffled points in RAS millimetres, each with its place among the syllabus's `structures`."""

    name: str
    points: np.ndarray
    codes: np.ndarray


@dataclass(frozen=True, eq=False)
class Syllabus:
    """`structures` are all that the examples have, after "" for no label. Those of the `lesson` come next.

    `covered` (structures, classes) marks the segmenter's classes that are right for each.
    """

    examples: list[Example]
    structures: list[str]
    covered: np.ndarray
    lesson: LessonConfig

    @property
    def is_new(self) -> np.ndarray:
        return self.covered.sum(axis=1) == 0


def syllabus_of(cases: Any, model: Model, progress: Progress) -> Syllabus:
    clouds = []
    for case in cases if isinstance(cases, Iterable) and not isinstance(cases, str | np.ndarray) else [cases]:
        progress(0, "Reading the cases")
        clouds.append(_labelled_sample(as_cloud(case)))
    if not clouds:
        raise MedPointsError("Teaching needs at least one labelled case.")
    spelt: dict[str, str] = {}
    named = [_names_in(cloud, model, spelt) for cloud in clouds]
    present = list(dict.fromkeys(name for names in named for name in names if name))
    covered = {name: [covers(name, other) for other in model.class_names] for name in present}
    # Levels are counted along the spine, and "kidney" says less than the segmenter does. Those stay its work.
    taught = [name for name in present if not any(covered[name]) or name in model.class_names]
    taught = [name for name in taught if not (any(covered[name]) and spinal_levels(class_of(name) or ""))]
    if not taught:
        raise MedPointsError("There is nothing to teach: the shipped model already names all of these structures.")
    structures = ["", *taught, *(name for name in present if name not in taught)]
    table = np.array([[True] * len(model.class_names), *(covered[name] for name in structures[1:])])
    codes = [
        np.array([structures.index(name) for name in names])[cloud.labelling.places]
        for cloud, names in zip(clouds, named, strict=True)
    ]
    in_a_body = bool(np.mean(table.sum(axis=1)[np.concatenate(codes)] > 0) > _LEAST_KNOWN)
    examples = []
    for cloud, own in zip(clouds, codes, strict=True):
        progress(1, "Finding their frames")
        pose = Inference(model, cloud.points).pose_in(cloud) if in_a_body else as_it_lies(cloud.space)
        examples.append(Example(cloud.name, pose.placement(cloud.points, 1).apply(cloud.points), own))
    radius, most = _typical_radius(examples), max(map(len, clouds))
    lesson = LessonConfig(tuple(taught), in_a_body, UNIT_MM if in_a_body else radius / _RADIUS, most)
    return Syllabus(examples, structures, table, lesson)


def _labelled_sample(cloud: Cloud) -> Cloud:
    if not cloud.labelling.ids.any():
        raise MedPointsError(f"{cloud.name} has no labels to learn from. Label it, or leave it out.")
    cloud = with_enough_points(cloud).without_source()
    cloud = cloud.subset(~cloud.is_generated)
    return cloud.subset(sample_of(cloud, DENSE_POINTS))


def _names_in(cloud: Cloud, model: Model, spelt: dict[str, str]) -> list[str]:
    """For each label that is used, the name to teach: the model's spelling, or else the first one that was met."""
    own, names = cloud.labelling, []
    for label in own.used:
        name = own.name_of(label)
        if name in own.private_names and not own.has_meaning(label):  # a file's name, which may be a patient's
            name = f"label {label}"
        standard = standard_name(name)
        name = standard if standard in model.class_names else spelt.setdefault(standard, name)
        names.append("" if not label or name == BACKGROUND else name)
    return names


def _typical_radius(examples: list[Example]) -> float:
    radii = np.array([Placement.by_spread(example.points).size for example in examples])
    if radii.max() > _MOST_SIZE_RATIO * radii.min():
        raise MedPointsError(
            f"{examples[radii.argmax()].name} is {radii.max() / radii.min():.0f} times the size of "
            f"{examples[radii.argmin()].name}. The cases must show the same anatomy, in known units."
        )
    return float(np.median(radii))
