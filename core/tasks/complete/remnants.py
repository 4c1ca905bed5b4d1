"""What the completer is shown of a cloud: one structure less a region, and its neighbours."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ...analysis.pieces import surrounding
from ...anatomy.identity import class_of
from ...convert.solids import closed_solid
from ...data.cloud import Cloud
from ...data.label_map import LabelMap
from ...data.mesh import Mesh
from ...data.regions import Plane, Sphere
from ...errors import MedPointsError
from ...geometry.frames import change_of_frame, transformed
from ...geometry.mask_sampling import sample_with_normals
from ...geometry.masks import Mask
from ...geometry.neighbours import spacing_of
from ...geometry.oriented import Oriented, dot
from ...inputs.masks import Gap, nearby
from ...inputs.surroundings import (
    NO_SURFELS,
    UNKNOWN_CLASS,
    Remnant,
    Surfels,
    is_neighbouring,
    neighbour_area_each,
    side_of,
)
from ..sampling import FEWEST_POINTS
from .signed_distance import FEWEST_NEARBY, TRAINING_POINTS

_MOST_POINTS = 16 * TRAINING_POINTS
_FACING = 0.7
"""The cosine above which a surface at the region's wall faces into it, and so is where the structure was cut."""

_samples: WeakKeyDictionary[Mask | Mesh, dict[tuple[int, int], Oriented]] = WeakKeyDictionary()
"""A mask is moved many times over a source that stays as it is."""


class TooLittleLeftError(MedPointsError):
    """The region holds all of the structure, or nearly all."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A remnant and its gap, in coordinates that `to_cloud` takes to the cloud's own."""

    remnant: Remnant
    gap: Gap
    to_cloud: np.ndarray

    @classmethod
    def of(cls, cloud: Cloud, label: int, region: Sphere | Plane, class_names: tuple[str, ...]) -> Problem:
        name, in_ras_mm = cloud.labelling.name_of(label), bool(cloud.frame and cloud.mm_per_unit)
        surface = _kept_surface(cloud, label, region)
        to_model = change_of_frame(cloud.frame, "RAS", cloud.space.mm) if cloud.frame and in_ras_mm else np.eye(4)
        to_model[:3, 3] = -to_model[:3, :3] @ surface.points[0]  # float32 is too coarse far from the origin
        own = _placed(surface, to_model)
        gap = Gap.of(region.moved(to_model), own.points)
        neighbours = Surfels(*map(np.concatenate, zip(NO_SURFELS, *_near(cloud, label, gap, to_model), strict=True)))
        neighbours = neighbours.at(np.random.default_rng(0).permutation(len(neighbours.points)))
        known = [each for each in (name, class_of(name)) if each in class_names and cloud.labelling]
        kind = class_names.index(known[0]) if known else UNKNOWN_CLASS
        remnant = Remnant(own, neighbours, kind, side_of(name) if known else 0, in_ras_mm)
        return cls(remnant, gap, np.linalg.inv(to_model))


def _kept_surface(cloud: Cloud, label: int, region: Sphere | Plane) -> Oriented:
    """A source is sampled more densely for a small mask, until there are enough points around it."""
    count, step = TRAINING_POINTS, _resolution(cloud, label, region)
    while True:
        surface = _surface(cloud, label, count)
        depths = region.depths(surface.points)
        facing = (region.depths(surface.points + step * surface.normals) - depths) / step
        # The face of a cut is no anatomy. Bare points do not show which way they face, so all that lie in it go.
        is_cut = facing > _FACING if cloud.source else isinstance(region, Plane)
        kept = surface[(depths < 0) & ~(is_cut & (depths > -step))]
        enough = len(kept) >= FEWEST_POINTS
        if enough and (not cloud.source or count >= _MOST_POINTS or _is_surrounded(kept.points, region)):
            return kept
        if not enough and (not cloud.source or count > TRAINING_POINTS or not len(kept)):
            name = cloud.labelling.name_of(label) if cloud.labelling else cloud.name
            raise TooLittleLeftError(
                f"The mask leaves {len(kept)} points of {name}, and the model needs {FEWEST_POINTS}. Make it smaller."
            )
        count *= 4


def _is_surrounded(kept: np.ndarray, region: Sphere | Plane) -> bool:
    return isinstance(region, Plane) or nearby(Gap.of(region, kept).clearance(kept)).sum() >= FEWEST_NEARBY / 2


def _resolution(cloud: Cloud, label: int, region: Sphere | Plane) -> float:
    """How far from the region's wall a cut that was made along it may lie."""
    if cloud.label_map and label in cloud.label_map.segments:
        axes = cloud.label_map.segments[label].grid.affine[:3, :3]
        return float(np.abs(region.normal @ axes).max() if isinstance(region, Plane) else np.abs(axes).max())
    return 0.2 * spacing_of(cloud.points[cloud.labelling.ids == label][:TRAINING_POINTS])


def _surface(cloud: Cloud, label: int, count: int) -> Oriented:
    """So many points of a source with their normals, or else the cloud's own with normals of zero."""
    source = cloud.source
    if isinstance(source, LabelMap) and label in source.segments:
        known = _samples.setdefault(mask := source.segments[label].mask, {})
        if (0, count) not in known:
            known[0, count] = sample_with_normals(mask, count, np.random.default_rng(0))
        return known[0, count]
    if isinstance(source, Mesh) and len((solid := closed_solid(source, label)).triangles):
        known = _samples.setdefault(source, {})
        if (label, count) not in known:
            known[label, count] = Oriented.on((solid.vertices, solid.triangles), 1e-30, count)
        return known[label, count]
    points = cloud.points[cloud.labelling.ids == label]
    return Oriented(points, np.zeros(points.shape), np.zeros(len(points), int), 0.0)


def _near(cloud: Cloud, label: int, gap: Gap, to_model: np.ndarray) -> Iterator[Surfels]:
    """The points of each other structure that the model will be shown, as dense as they were in training."""
    ids, scale = cloud.labelling.ids, np.linalg.norm(to_model[:3, 0])
    near = ids[is_neighbouring(transformed(cloud.points, to_model), gap)]
    for other in sorted(set(near.tolist()) - {0, label, *surrounding(cloud)}):
        surface = _surface(cloud, other, TRAINING_POINTS)
        share = surface.area * scale**2 / neighbour_area_each(gap) or 1.0
        shown = _placed(surface[: int(share * len(surface)) + 1], to_model)
        yield shown.at(is_neighbouring(shown.points, gap))


def _placed(surface: Oriented, affine: np.ndarray) -> Surfels:
    turn = affine[:3, :3] / np.linalg.norm(affine[:3, 0])
    normals = dot(surface.normals[:, None], turn)
    return Surfels(transformed(surface.points, affine).astype(np.float32), normals.astype(np.float32))
