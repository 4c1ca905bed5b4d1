"""Filling a masked region, what lies beyond a plane, or the holes that a cloud already has."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ....resources import WEIGHTS
from ...analysis.pieces import surrounding
from ...convert.fills import filled, filled_with
from ...convert.sampling import with_enough_points
from ...data.cloud import Cloud
from ...data.regions import Plane, Sphere
from ...data.results import Completion
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.frames import transformed
from ...inputs.surroundings import Remnant, Surfels
from ...networks.models import Model, ModelChoice, load_model
from ...progress import Progress, silent
from ...runtime.devices import DeviceChoice, run_on
from ..sampling import require_enough
from .filling import VIEWS_OF_PATCHES, fill, points_of
from .holes import find_gaps
from .masking import is_tried_beyond_planes, label_under, labels_of
from .remnants import Problem
from .signed_distance import Encoded, Estimate

PATCH_COMPLETER = WEIGHTS / "patches.safetensors"
"""For masks on bare points and for open holes, where it errs less than the surface completer does."""
NO_HOLE = "No hole was found, so nothing was added."
NO_SURFACE = "No surface leads into the masked region, so nothing was added."
UNTRIED = "Fills beyond a plane were measured only on the liver, the spleen and the kidneys. Long structures end early."
GRID_GREW = "The fill reaches beyond the image, so the label map's grid has grown to hold it."
_FARTHEST = 0.3
"""In radii of the gap: how far from it the structure may end, and still be taken to lead into it."""
_FEWEST_TO_SEARCH = 256


@dataclass(frozen=True, eq=False)
class _Drawing:
    """A model's answer in the cloud's coordinates: points with their labels and any errors, or a signed distance."""

    points: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    errors: np.ndarray | None = None
    estimate: Estimate | None = None


def complete(
    cloud: Any,
    region: Sphere | Plane | None = None,
    *,
    structure: str | int | None = None,
    model: ModelChoice = None,
    device: DeviceChoice = None,
    progress: Progress = silent,
) -> Completion:
    """What belongs in `region`, whose contents the model never sees. With no region: what belongs in any holes.

    A plane's normal points to what is missing. In a labelled cloud, the structure that is completed is the one nearest
    to the region's centre, of those that `structure` names if it is given. The fill keeps out of the others.
    """
    if not isinstance(region, Sphere | Plane | None):
        raise MedPointsError(f"The region to complete is a Sphere, a Plane or None, not a {type(region).__name__}.")
    cloud = as_cloud(cloud)
    require_enough(with_enough_points(cloud))
    if region is None or (isinstance(region, Sphere) and cloud.source is None):
        model = model or PATCH_COMPLETER
    if region is None:
        drawing, notices = run_on(device, partial(_draw_holes, cloud, labels_of(cloud, structure), model, progress))
        result = _with_points(cloud, np.zeros(len(cloud), bool), drawing, [])
    else:
        label = label_under(cloud, region.centre, structure)
        drawing, notices = run_on(device, partial(_draw_region, cloud, label, region, model, progress))
        is_removed = (cloud.labelling.ids == label) & (region.depths(cloud.points) >= 0)
        if drawing.estimate:
            result = filled_with(cloud, label, is_removed, drawing.estimate.surface(), region, surrounding(cloud))
            result = replace(result, uncertainty=drawing.estimate.errors_at(result.generated))
        else:
            result = replace(_with_points(cloud, is_removed, drawing, [region]), uncertainty=drawing.errors)
        if len(result.generated):
            untried = isinstance(region, Plane) and not is_tried_beyond_planes(cloud.labelling.name_of(label))
            notices += (UNTRIED,) * untried + (GRID_GREW,) * _has_grown(cloud, result.cloud, label)
    if not len(result.generated):  # with nothing to put in their place, the masked points stay
        notices += (NO_HOLE if region is None else NO_SURFACE,)
        result = Completion.of(cloud, cloud, np.zeros(len(cloud), bool))
    return replace(result, cloud=result.cloud.replace(notices=(*cloud.notices, *notices)), notices=notices)


def _with_points(cloud: Cloud, is_removed: np.ndarray, drawing: _Drawing, regions: list[Sphere | Plane]) -> Completion:
    whole = filled(cloud, is_removed, drawing.points, drawing.labels, regions, surrounding(cloud))
    return Completion.of(cloud, whole, is_removed)


def _has_grown(before: Cloud, after: Cloud, label: int) -> bool:
    if not (before.label_map and after.label_map):
        return False
    old, new = (each.label_map.segments[label].grid for each in (before, after) if each.label_map)
    return old.header is not None and old.shape != new.shape


def posed(cloud: Cloud, label: int, region: Sphere | Plane, model: Model) -> Problem | None:
    """None if no surface of the structure leads into the region."""
    if isinstance(region, Plane) and model.config.completion_decoder != "surface":
        raise MedPointsError("This model fills only spheres and holes. Beyond a plane, use the shipped models.")
    problem = Problem.of(cloud, label, region, model.class_names)
    return problem if problem.gap.clearance(problem.remnant.surface.points).min() <= _FARTHEST else None


def _draw_region(
    cloud: Cloud, label: int, region: Sphere | Plane, choice: ModelChoice, progress: Progress, device: torch.device
) -> _Drawing:
    progress(0, "Completing")
    model = load_model("complete", choice, device)
    if (problem := posed(cloud, label, region, model)) is None:
        return _Drawing()
    remnant, gap, to_cloud = problem.remnant, problem.gap, problem.to_cloud
    if model.config.completion_decoder != "surface":
        points, errors = fill(model, remnant, gap), None
    elif cloud.source:
        encoded = Encoded(model, remnant, gap)
        progress(0.4, "Completing")
        return _Drawing(estimate=encoded.estimate().moved(to_cloud))
    else:  # the patches lie nearer to the truth than the zero level does, when there are no normals to go by
        encoded = Encoded(model, remnant, gap, VIEWS_OF_PATCHES)
        points = points_of(encoded.patches, encoded.placements, remnant.surface.points, gap)
        errors = encoded.errors_at(points) * np.linalg.norm(to_cloud[:3, 0])
    return _Drawing(transformed(points, to_cloud), np.full(len(points), label), errors)


def _draw_holes(
    cloud: Cloud, wanted: list[int], choice: ModelChoice, progress: Progress, device: torch.device
) -> _Drawing:
    points, labels = cloud.points, cloud.labelling.ids
    model, fills = load_model("complete", choice, device), [(np.empty((0, 3)), 0)]
    present, counts = np.unique(labels, return_counts=True)
    searched = [label for label in present[counts >= min(_FEWEST_TO_SEARCH, counts.max())].tolist() if label in wanted]
    for number, label in enumerate(searched):
        progress(number / len(searched), "Looking for holes")
        own = points[labels == label]
        # A model or a brush divides the points where it will, and a label's edge is no hole in the anatomy.
        divided = len(present) > 1 and (cloud.labelling.predicted or cloud.labelling.by_person.any())
        origin = own[0]  # float32 is too coarse far from 0
        gaps = find_gaps(own - origin, device, points[labels != label] - origin if divided else None)
        fills += [(fill(model, Remnant(Surfels.bare(own - origin)), gap) + origin, label) for gap in gaps]
    sizes = [len(each) for each, _ in fills]
    return _Drawing(np.concatenate([each for each, _ in fills]), np.repeat([label for _, label in fills], sizes))
