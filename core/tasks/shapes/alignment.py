"""Laying one cloud on another by a turn and a shift, and how far apart they then are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...anatomy.identity import standard_name
from ...convert.sampling import sample_label_map, sample_mesh, with_enough_points
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ...formats.objects import as_cloud
from ...geometry.frames import change_of_frame, transformed
from ...geometry.oriented import Oriented
from ...geometry.registration import poses
from ..sampling import sample_of

DISTANCE = "distance_mm"
_FITTED_POINTS, _MEASURED_POINTS = 20_000, 100_000
_RADIUS = 40.0
"""The search's tolerances suit a bone of this many millimetres, so both clouds are scaled alike for it."""
_MOST_SIZE_RATIO = 8.0


@dataclass(frozen=True, eq=False)
class Alignment:
    """`cloud` is the moving one, with its source, in the fixed one's coordinates. The (4, 4) `matrix` took it there.

    Its field `distance_mm` is from each point to the fixed surface.
    """

    cloud: Cloud
    matrix: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        return self.cloud.fields[DISTANCE]


def register(moving: Any, fixed: Any) -> Alignment:
    """Lay `moving` on `fixed` from any pose, never mirrored, bent or resized. Either may be a part of the other.

    If both name their structures, the fit is of those that they share. Declared frames and units are converted.
    """
    moving, fixed = as_cloud(moving), as_cloud(fixed)
    start = _conversion(moving, fixed)
    shared = _names_in(moving).keys() & _names_in(fixed).keys()
    own, target = transformed(_sample(moving, shared), start), _sample(fixed, shared)
    matrix = _fit(own, target) @ start
    space = fixed.space if fixed.mm_per_unit else fixed.space.with_unit(moving.mm_per_unit, moving.space.unit_basis)
    moved = moving.moved(matrix).replace(space=space)
    distances = space.mm * Oriented.of_points(_surface_of(fixed)).gaps(moved.points)
    return Alignment(moved.replace(fields=moved.fields | {DISTANCE: distances.astype(np.float32)}), matrix)


def _conversion(moving: Cloud, fixed: Cloud) -> np.ndarray:
    """Between the coordinates, as far as both are declared. From LAS to RAS it mirrors them, and not the anatomy."""
    own, theirs = moving.space, fixed.space
    scale = own.mm / theirs.mm if own.declared_unit and theirs.declared_unit else 1.0
    if own.declared_frame and theirs.declared_frame:
        return change_of_frame(own.declared_frame, theirs.declared_frame, scale)
    return change_of_frame("RAS", "RAS", scale)


def _names_in(cloud: Cloud) -> dict[str, int]:
    own = cloud.labelling
    return {standard_name(own.name_of(label)): label for label in own.used if label and own.has_meaning(label)}


def _sample(cloud: Cloud, shared: set[str]) -> np.ndarray:
    labels = [label for name, label in _names_in(cloud).items() if name in shared]
    if labels and len(labels) < len(cloud.labelling.used):
        cloud = cloud.subset(np.isin(cloud.labelling.ids, labels))
    cloud = with_enough_points(cloud)
    return cloud.points[sample_of(cloud, _FITTED_POINTS)].astype(float)


def _surface_of(cloud: Cloud) -> np.ndarray:
    if cloud.source is None:
        return cloud.points[sample_of(cloud, _MEASURED_POINTS)]
    if isinstance(cloud.source, Mesh):
        return sample_mesh(cloud.source, _MEASURED_POINTS).points
    return sample_label_map(cloud.source, _MEASURED_POINTS, {}).points


def _fit(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    radii = [float(points.var(axis=0).sum()) ** 0.5 for points in (moving, fixed)]
    if max(radii) > _MOST_SIZE_RATIO * min(radii):
        raise MedPointsError(
            f"One cloud is {max(radii) / min(radii):.0f} times the size of the other, and nothing is resized. "
            "Say how many millimetres one unit of each is, or take the structure that they share."
        )
    scale = np.diag([_RADIUS / min(radii)] * 3 + [1])
    ours, theirs = (Oriented.of_points(transformed(points, scale)) for points in (moving, fixed))
    # The smaller goes onto the larger, which may have more than it has.
    part, whole = (ours, theirs) if radii[0] < radii[1] else (theirs, ours)
    as_they_lie = np.array([np.eye(3)] * 2), np.array([each.points.mean(axis=0) for each in (part, whole)])
    fits = [poses(part, whole, (1,), starts=starts, two_sided=True)[0] for starts in (None, as_they_lie)]
    onto_part = np.linalg.inv(scale) @ min(fits, key=lambda fit: fit.misfit).affine @ scale
    return np.linalg.inv(onto_part) if part is ours else onto_part
