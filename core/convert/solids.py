"""Each structure of a cloud as a solid: at its source's resolution, or else reconstructed from its points."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..data.regions import Sphere
from ..data.source import CROPPED, Source
from ..geometry.booleans import from_manifold, to_manifold
from ..geometry.closing import closed_surface
from ..geometry.components import compacted, rows_by_value
from ..geometry.isosurfaces import joined, mask_surface
from ..geometry.masks import Mask
from ..geometry.neighbours import spacing_of, tree_of
from ..geometry.sampling import sample_triangles, triangle_areas
from ..geometry.voxelising import carried_masks, voxelised
from .sampling import sample_mesh

POINTS_ON_ITS_OWN = 4096
"""What a structure is given when it is worked on alone, if its share of the whole sample is less."""


@dataclass(frozen=True, eq=False)
class Solid:
    """A closed surface that faces outwards, and the source's voxels of it, if it has any.

    `caps` counts the openings that were closed. `generated` flags the vertices of any fill; `masks` then holds only
    what was measured. A solid with no triangles is a structure with too few points to have one.
    """

    label: int
    vertices: np.ndarray
    triangles: np.ndarray
    masks: tuple[Mask, ...] = ()
    caps: int = 0
    reconstructed: bool = False
    generated: np.ndarray | None = None

    @cached_property
    def basis(self) -> str:
        """What its volume was taken from."""
        if self.reconstructed:
            return "reconstructed"
        return "voxels" if self.masks and self.generated is None else "capped mesh" if self.caps else "mesh"


def solids_of(cloud: Cloud, labels: Collection[int] | None = None) -> Iterator[Solid]:
    """One for each of the labels, or for each that the cloud uses, 0 included."""
    labelling = cloud.labelling
    wanted = {code: label for code, label in enumerate(labelling.used) if labels is None or label in labels}
    measured = {solid.label: solid for solid in _of_source(cloud.source, labelling.places, wanted)}
    rows_of = rows_by_value(labelling.ids)
    for label in wanted.values():
        points, made_up = cloud.points[rows_of[label]], cloud.is_generated[rows_of[label]]
        solid = measured.get(label)
        if solid is None:
            yield _reconstructed(label, points, made_up)
        else:
            assert cloud.source
            added = cloud.source.rows[rows_of[label]] < 0
            if (made_up & ~added).any():  # the source itself was generated, wholly or in part
                solid = replace(solid, generated=_flags_near(solid.vertices, points, made_up))
            yield _filled(solid, points[added], cloud.source.fills) if added.any() else solid


def masks_of(cloud: Cloud) -> dict[int, tuple[Mask, ...]]:
    """The voxels of each label, without the cost of its surface. Empty unless the source has voxels."""
    if cloud.source is None or not cloud.source.outline.masks:
        return {}
    carried, used = carried_masks(cloud.source, cloud.labelling.places), cloud.labelling.used
    return {used[code]: _united([mask for _, mask in pieces]) for code, pieces in carried.items()}


def solid_mesh(cloud: Cloud, solids: list[Solid]) -> Mesh:
    """The solids as one mesh, whose vertices have the cloud's names, colours, frame and unit."""
    vertices, triangles = joined([(solid.vertices, solid.triangles) for solid in solids])
    labels, sizes = [solid.label for solid in solids], [len(solid.vertices) for solid in solids]
    origins = np.repeat(np.array(list(map(cloud.labelling.origin_of, labels)), np.uint8), sizes)
    labelling = cloud.labelling.replace(
        ids=np.repeat(labels, sizes),
        origins=origins,
        confidence=None,
        names={label: name for label, name in cloud.label_names.items() if label in labels},
        colours={label: cloud.labelling.palette[label] for label in labels if label},
    )
    flags = [np.zeros(len(solid.vertices), bool) if solid.generated is None else solid.generated for solid in solids]
    generated = np.concatenate(flags) if any(solid.generated is not None for solid in solids) else None
    space: dict[str, Any] = {name: getattr(cloud, name) for name in ("frame", "mm_per_unit", "inferred", "tagged")}
    points = Cloud(vertices, labelling=labelling, generated=generated, name=cloud.name, **space)
    on_voxels = all(len(solid.masks) == 1 and solid.generated is None for solid in solids)
    return Mesh.of_triangles(
        points,
        triangles,
        masks={solid.label: solid.masks[0] for solid in solids} if on_voxels else {},
        reconstructed=any(solid.reconstructed for solid in solids),
    )


def with_enough_points(cloud: Cloud) -> Cloud:
    """The cloud or, if it is a small part of its source, a fresh sample that has only that part as its source."""
    if cloud.source is None or len(cloud) >= POINTS_ON_ITS_OWN:
        return cloud
    mesh = solid_mesh(cloud, list(solids_of(cloud)))
    if not len(mesh.corners):
        return cloud
    fresh, nearest = sample_mesh(mesh, POINTS_ON_ITS_OWN), np.zeros(POINTS_ON_ITS_OWN, int)
    old_rows = rows_by_value(cloud.labelling.ids)
    for label, rows in rows_by_value(fresh.labelling.ids).items():
        nearest[rows] = old_rows[label][tree_of(cloud.points[old_rows[label]]).query(fresh.points[rows])[1]]
    return cloud.subset(nearest).replace(points=fresh.points, generated=fresh.generated, source=fresh.source)


def _of_source(source: Source | None, codes: np.ndarray, wanted: dict[int, int]) -> Iterator[Solid]:
    if source is None or not wanted:
        return
    mesh, codes = source.mesh, np.where(np.isin(codes, list(wanted)), codes, CROPPED)
    if not mesh.masks:
        for code, chosen in rows_by_value(source.triangle_codes(codes)).items():
            if code != CROPPED:
                surface, caps = closed_surface(mesh.vertices.points, mesh.triangles()[chosen])
                yield Solid(wanted[code], *surface, caps=caps, reconstructed=mesh.reconstructed)
        return
    for code, pieces in carried_masks(source, codes).items():
        masks = _united([mask for _, mask in pieces])
        if len(pieces) == 1 and (part := pieces[0][0]) is not None:
            used, triangles = compacted(mesh.triangles()[mesh.triangles_by_label[part]])
            yield Solid(wanted[code], mesh.vertices.points[used], triangles, masks)
        else:
            yield Solid(wanted[code], *joined(list(map(mask_surface, masks))), masks)


def _united(masks: list[Mask]) -> tuple[Mask, ...]:
    """One for each grid among them."""
    groups: list[list[Mask]] = []
    for mask in masks:
        group = next((group for group in groups if group[0].grid.matches(mask.grid)), None)
        groups.append([mask]) if group is None else group.append(mask)
    return tuple(map(Mask.union, groups))


def _reconstructed(label: int, points: np.ndarray, made_up: np.ndarray) -> Solid:
    from ..geometry.reconstruction import reconstructed

    vertices, triangles = reconstructed(points)
    generated = _flags_near(vertices, points, made_up) if made_up.any() else None
    return Solid(label, vertices, triangles, reconstructed=True, generated=generated)


def _flags_near(vertices: np.ndarray, points: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.ones(len(vertices), bool) if flags.all() else flags[tree_of(points).query(vertices)[1]]


def _filled(solid: Solid, generated: np.ndarray, fills: tuple[Sphere, ...]) -> Solid:
    """The solid as it was measured outside the masks that were filled, and as the generated points have it inside."""
    from manifold3d import Manifold

    regions = [region for region in fills if region.contains(generated).any()]

    def masked(points: np.ndarray, margin: float = 1.0) -> np.ndarray:
        inside = (region.distances(points) <= margin * region.radius for region in regions)
        return np.any([np.zeros(len(points), bool), *inside], axis=0)

    area = triangle_areas(solid.vertices, solid.triangles).sum()
    count = int(np.clip(area / spacing_of(generated) ** 2, POINTS_ON_ITS_OWN, 100_000))
    kept = sample_triangles(solid.vertices, solid.triangles, count, np.random.default_rng(0))[0]
    kept = kept[~masked(kept)]
    points = np.concatenate([kept, generated])
    whole = _reconstructed(solid.label, points, np.arange(len(points)) >= len(kept))
    own, drawn = to_manifold(solid.vertices, solid.triangles), to_manifold(whole.vertices, whole.triangles)
    if not masked(generated).all() or own.is_empty() or drawn.is_empty():  # as where an open hole was filled
        return whole

    def balls(scale: float) -> Any:
        return sum((Manifold.sphere(scale * each.radius, 96).translate(each.centre) for each in regions), Manifold())

    # The two parts overlap a little. Faces that coincided would leave slivers, which an STL's reader welds into holes.
    rest = own - balls(1)
    vertices, triangles = from_manifold(rest + (drawn ^ balls(1.01)))
    masks = tuple(mask.intersection(voxelised(*from_manifold(rest), mask.grid)) for mask in solid.masks)
    generated = masked(vertices, 1.0101)
    if solid.generated is not None:
        generated |= _flags_near(vertices, solid.vertices, solid.generated)
    return replace(solid, vertices=vertices, triangles=triangles, masks=masks, generated=generated)
