"""Small pieces that lie apart from the rest of their structure, and what they belong to instead."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..anatomy.identity import class_of
from ..anatomy.names import words_of
from ..data.cloud import Cloud
from ..data.edits import Selection, relabelled
from ..data.mesh import Mesh
from ..formats.objects import as_cloud
from ..geometry.closing import signed_volumes
from ..geometry.components import rows_by_value
from ..geometry.masks import Mask
from ..geometry.sampling import triangle_areas
from ..geometry.voxelising import on_grid
from .pieces import Adjacency, surrounding

ISLAND_SHARE = 0.05
"""An island is smaller than this share of its structure's largest piece."""
_SPECK_VOXELS = 27
# One name for things of every size, of which a small one is as real as a large one.
_MANY = ("tumo", "lesion", "nodul", "metasta", "cyst", "node", "stone", "calcif", "plaque", "polyp", "vessel", "cancer")


@dataclass(frozen=True, eq=False)
class Islands:
    """The `moves` that give `count` islands of these `labels` to their heirs. The heir 0 is none."""

    moves: dict[int, Any]
    count: int
    labels: list[int]


def remove_islands(cloud: Any, *, labels: Collection[int] | None = None) -> Cloud:
    """With each island given to the structure that it touches most, or to none. A notice says how many there were.

    Of all the structures, or of these `labels`. Lesions and the like are spared, and so is the rest of the body.
    """
    cloud = as_cloud(cloud)
    own, spared = cloud.labelling, surrounding(cloud)
    judged = [
        label
        for label in own.used
        if (label or not own) and label not in spared and not _comes_in_pieces(own.name_of(label))
    ]
    judged = [label for label in judged if labels is None or label in labels]
    if cloud.label_map:
        masks = {label: segment.mask for label, segment in cloud.label_map.segments.items()}
        found = _islands_in_masks(masks, judged)
    else:
        found = _islands_in_a_graph(cloud, judged)
    if not found.count:
        return cloud
    names = ", ".join(map(own.name_of, found.labels)) if own else "it"
    notice = f"Removed {found.count:,} island{'s' * (found.count > 1)} of {names}."
    return (relabelled(cloud, found.moves) if own or cloud.label_map else _without(cloud, found.moves[0])).with_notice(
        notice
    )


def _islands_in_masks(masks: dict[int, Mask], judged: Collection[int]) -> Islands:
    islands, mainland = {}, dict(masks)
    for label in (each for each in judged if each in masks):
        piece_of, volumes = masks[label].pieces()
        if (small := _are_islands(masks[label], piece_of, volumes)[piece_of]).any():
            islands[label] = masks[label].runs(small), np.unique(piece_of[small], return_inverse=True)[1]
            mainland[label] = masks[label].runs(~small)
    moves, count = {}, 0
    for label, (mask, piece_of) in islands.items():
        # A piece that touches nothing has the most contacts with the first, which is none.
        others = [other for other in mainland if other not in (label, 0)]
        contacts = [np.bincount(piece_of, mask.contacts(on_grid(mainland[each], mask.grid))) for each in others]
        heirs = np.array([0, *others])[np.argmax([np.zeros(piece_of.max() + 1), *contacts], axis=0)]
        for heir in np.unique(heirs).tolist():
            moves.setdefault(heir, {})[label] = mask.runs(heirs[piece_of] == heir)
        count += len(heirs)
    return Islands(moves, count, list(islands))


def _comes_in_pieces(name: str) -> bool:
    return class_of(name) == "costal_cartilage" or any(word.startswith(_MANY) for word in words_of(name))


def _are_islands(mask: Mask, piece_of: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    small, reached = volumes < ISLAND_SHARE * volumes.max(), mask.sides_reached(piece_of)
    # A rib or a loop of bowel may leave the scan and come back.
    returns = (reached & reached[~small].any(axis=0)).any(axis=1) & (volumes > _SPECK_VOXELS * mask.grid.voxel_volume)
    return small & ~returns


def _islands_in_a_graph(cloud: Cloud, judged: Collection[int]) -> Islands:
    graph, mesh = Adjacency.of(cloud), cloud.source if isinstance(cloud.source, Mesh) else None
    piece_of = graph.pieces()
    label_of = np.zeros(piece_of.max() + 1, np.int64)
    label_of[piece_of] = graph.labels
    sizes, facing = _areas_and_facing(mesh, piece_of) if mesh else (np.bincount(piece_of), np.zeros(len(label_of)))
    small = np.zeros(len(sizes), bool)
    for label, pieces in rows_by_value(label_of).items():
        main = pieces[sizes[pieces].argmax()]
        is_cavity = facing[pieces] == -(facing[main] or 1)
        small[pieces] = (sizes[pieces] < ISLAND_SHARE * sizes[main]) & ~is_cavity & (label in judged)
    inside, outside = piece_of[np.concatenate([graph.links, graph.links[::-1]], axis=1)]
    border, heirs = small[inside] & ~small[outside], np.zeros(len(sizes), np.int64)
    touched = label_of[outside[border]]
    for piece, links in rows_by_value(inside[border]).items():
        labels, counts = np.unique(touched[links], return_counts=True)
        heirs[piece] = labels[counts.argmax()]
    rows = np.flatnonzero(small[piece_of])
    moves = {heir: rows[own] for heir, own in rows_by_value(heirs[piece_of[rows]]).items()}
    return Islands(moves, int(small.sum()), np.unique(label_of[small]).tolist())


def _areas_and_facing(mesh: Mesh, piece_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each piece. A closed one faces outwards, 1, or inwards, -1, as a cavity's wall does. An open one has 0."""
    vertices, triangles, pieces, count = (
        mesh.vertices.points,
        mesh.triangles(),
        mesh.per_triangle(piece_of),
        piece_of.max() + 1,
    )
    a, b, c = vertices[triangles.T]
    areas = np.bincount(pieces, triangle_areas(vertices, triangles), count)
    opening = np.linalg.norm([np.bincount(pieces, column, count) for column in np.cross(b - a, c - a).T], axis=0)
    return areas, np.sign(np.bincount(pieces, signed_volumes(vertices, triangles), count)) * (opening < 1e-3 * areas)


def _without(cloud: Cloud, islands: Selection) -> Cloud:
    """In a cloud with no labels, they cannot be given to none."""
    mesh, faces = cloud.source, cloud.faces
    if not isinstance(mesh, Mesh) or faces is None:
        return cloud.subset(np.isin(np.arange(len(cloud)), np.asarray(islands), invert=True))
    staying = np.isin(np.arange(len(mesh.face_sizes)), np.asarray(islands), invert=True)
    rest = cloud.without_source().subset(staying[faces])
    part = mesh.part(staying).replace(cropped=mesh.cropped)
    return rest.replace(source=part, faces=(np.cumsum(staying) - 1)[faces[staying[faces]]])
