"""A source as a cloud: an even sample of its surface."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..data.cloud import Cloud
from ..data.edits import marked_as_in
from ..data.label_map import LabelMap
from ..data.labelling import Labelling, Origin
from ..data.mesh import Mesh
from ..geometry.mask_sampling import sample_masks
from ..geometry.neighbours import nearest_alike
from ..geometry.sampling import choose_by_area, scatter_in, triangle_areas
from ..geometry.voxelising import on_grid
from .solids import solid_mesh, solids_of

POINTS_FOR_MANY_STRUCTURES = 65_536
POINTS_FOR_ONE_STRUCTURE = 16_384
POINTS_ON_ITS_OWN = 4096
"""What a structure is given when it is worked on alone, if its share of the whole sample is less."""
_FEW_VOXELS = 1_000_000
"""Up to this many are quick to put in one order, so that the file's order of axes does not change the points."""


def sample_mesh(mesh: Mesh, count: int) -> Cloud:
    """An even sample that is the same on every run, with the values of each point's nearest corner.

    Every structure gets a point, however small it is. A mesh with no area gives its vertices.
    """
    rng = np.random.default_rng(0)
    vertices, triangles, labels = mesh.vertices, mesh.triangles(), mesh.triangle_labels
    areas = triangle_areas(vertices.points, triangles)
    if not 0 < areas.sum() < np.inf:
        return Cloud.of(vertices).with_notice("The faces enclose no area, so the vertices are used as points.")
    chosen = choose_by_area(areas, count, rng)
    _include_every_label(chosen, labels)
    corners, faces = triangles[chosen], mesh.per_triangle(np.arange(len(mesh.face_sizes)))[chosen]
    points, weights = scatter_in(vertices.points[corners], rng)
    sample = vertices.subset(corners[np.arange(count), weights.argmax(axis=1)]).replace(points=points)
    sample = sample.replace(
        labelling=sample.labelling.replace(ids=labels[chosen]),
        generated=None if vertices.generated is None else vertices.generated[corners].any(axis=1),
    )
    return Cloud.of(sample, mesh, faces)


def sample_label_map(label_map: LabelMap, count: int, origins: Mapping[int, Origin], **values: Any) -> Cloud:
    """As `sample_mesh`, with these other `values` of a cloud. The label 0 alone gives a cloud with no labels."""
    labels = list(label_map.segments)
    masks = [segment.mask for segment in label_map.segments.values()]
    if sum(mask.count for mask in masks) < _FEW_VOXELS:
        masks = [on_grid(mask, mask.grid.in_world_order()) for mask in masks]
    points, places = sample_masks(masks, max(count, len(labels)), np.random.default_rng(0))
    own = np.array([origins.get(label, Origin.FILE) for label in labels], np.uint8)
    labelling = Labelling(np.array(labels)[places], own[places], assigned=labels != [0])
    return marked_as_in(Cloud(points, labelling=labelling, **values), label_map)


def resampled(cloud: Cloud, count: int) -> Cloud:
    """Another sample of its source. A point has the values of the nearest one that its structure had."""
    source = cloud.source
    assert source is not None
    fresh = sample_mesh(source, count) if isinstance(source, Mesh) else sample_label_map(source, count, {})
    ids = fresh.labelling.ids
    near = cloud.without_source().subset(nearest_alike(cloud.points, cloud.labelling.ids, fresh.points, ids))
    near = near.replace(points=fresh.points, labelling=near.labelling.replace(ids=ids), generated=fresh.generated)
    return near.replace(source=source, faces=fresh.faces) if isinstance(source, Mesh) else marked_as_in(near, source)


def with_enough_points(cloud: Cloud) -> Cloud:
    """The cloud or, if it has few points of its source, a fresh sample. A mesh's part is closed first."""
    if cloud.source is None or len(cloud) >= POINTS_ON_ITS_OWN:
        return cloud
    if isinstance(cloud.source, Mesh):
        if not len((mesh := solid_mesh(cloud, list(solids_of(cloud)))).corners):
            return cloud
        cloud = cloud.replace(source=mesh)
    return resampled(cloud, POINTS_ON_ITS_OWN)


def _include_every_label(chosen: np.ndarray, labels: np.ndarray) -> None:
    """Move points of `chosen` that their own label can spare onto the labels that have none."""
    run_starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    present, first_run = np.unique(labels[run_starts], return_index=True)
    sampled, first_point = np.unique(labels[chosen], return_index=True)
    spare = np.setdiff1d(np.arange(len(chosen)), first_point)[::-1]
    missing = run_starts[first_run[~np.isin(present, sampled)]][: len(spare)]
    chosen[spare[: len(missing)]] = missing
