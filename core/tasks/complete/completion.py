"""Filling a masked region, or the holes that a cloud already has."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ...convert.fills import filled
from ...convert.sampling import with_enough_points
from ...data.cloud import Cloud
from ...data.regions import Sphere
from ...data.results import Completion
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...inputs.masks import Gap
from ...networks.models import ModelChoice, load_model
from ...progress import Progress, silent
from ...runtime.devices import DeviceChoice, run_on
from ..sampling import FEWEST_POINTS, require_enough
from .filling import fill
from .holes import find_gaps
from .masking import structure_under

NO_HOLE = "No hole was found, so nothing was added."
NO_SURFACE = "No surface leads into the masked region, so nothing was added."
_REACH = 1.3
_FEWEST_TO_SEARCH = 256


class _Fill(NamedTuple):
    points: np.ndarray
    label: int


def complete(
    cloud: Any,
    region: Sphere | None = None,
    *,
    model: ModelChoice = None,
    device: DeviceChoice = None,
    progress: Progress = silent,
) -> Completion:
    """What belongs in `region`, whose points the model never sees. With no region: what belongs in any holes.

    In a labelled cloud, each structure is completed alone: with a region, the one that is nearest to its centre.
    """
    if not isinstance(region, Sphere | None):
        raise MedPointsError(f"The region to complete is a Sphere or None, not a {type(region).__name__}.")
    cloud = as_cloud(cloud)
    require_enough(with_enough_points(cloud))
    labels, is_removed = cloud.labelling.ids, np.zeros(len(cloud), bool)
    if region is None:
        fills, notices = run_on(device, partial(_fill_holes, cloud, model, progress))
    else:
        structure = structure_under(cloud, region.centre)
        label, is_removed = int(labels[structure.argmax()]), structure & region.contains(cloud.points)
        alone = with_enough_points(cloud.subset(structure)).points
        kept = alone[~region.contains(alone)]
        if len(kept) < FEWEST_POINTS:
            name = cloud.labelling.name_of(label) if cloud.labelling else cloud.name
            raise MedPointsError(
                f"The mask leaves {len(kept)} points of {name}, and the model needs {FEWEST_POINTS}. Make it smaller."
            )
        fills, notices = run_on(device, partial(_fill_region, kept, label, region, model, progress))

    generated = np.concatenate([np.empty((0, 3)), *(part.points for part in fills)])
    if not len(generated):
        notices += (NO_HOLE if region is None else NO_SURFACE,)
        is_removed[:] = False  # with nothing to put in their place, the masked points stay
    new_labels = np.repeat(np.array([part.label for part in fills], np.int64), [len(part.points) for part in fills])
    result = filled(cloud, is_removed, generated, new_labels, [region] if region else [])
    result = result.replace(notices=(*cloud.notices, *notices))
    return Completion(result, cloud.points[~is_removed], cloud.points[is_removed], generated, is_removed, notices)


def _fill_region(
    kept: np.ndarray, label: int, region: Sphere, choice: ModelChoice, progress: Progress, device: torch.device
) -> list[_Fill]:
    progress(0, "Completing")
    model = load_model("complete", choice, device)
    if region.distances(kept).min() > _REACH * region.radius:
        return []
    return [_Fill(fill(model, kept, Gap(np.array(region.centre), region.radius)), label)]


def _fill_holes(cloud: Cloud, choice: ModelChoice, progress: Progress, device: torch.device) -> list[_Fill]:
    points, labels = cloud.points, cloud.labelling.ids
    model, fills = load_model("complete", choice, device), []
    present, counts = np.unique(labels, return_counts=True)
    searched = present[counts >= min(_FEWEST_TO_SEARCH, counts.max())].tolist()
    for number, label in enumerate(searched):
        progress(number / len(searched), "Looking for holes")
        structure = points[labels == label]
        # A model or a brush divides the points where it will, and a label's edge is no hole in the anatomy.
        divided = len(present) > 1 and (cloud.labelling.predicted or cloud.labelling.by_person.any())
        gaps = find_gaps(structure, device, points[labels != label] if divided else None)
        fills += [_Fill(fill(model, structure, gap), label) for gap in gaps]
    return fills
