"""Each structure of a cloud as a solid: at its source's resolution, or else reconstructed from its points."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ..data.cloud import Cloud
from ..data.label_map import LabelMap
from ..data.mesh import Mesh
from ..data.source import mesh_of_structures
from ..geometry.closing import closed_surface
from ..geometry.components import compacted, rows_by_value
from ..geometry.isosurfaces import joined
from ..geometry.masks import Mask
from ..geometry.neighbours import tree_of
from ..threads import threaded


@dataclass(frozen=True, eq=False)
class Solid:
    """A closed surface that faces outwards, and the `mask` that it was traced from, if it was.

    `caps` counts the openings that were closed. `generated` flags the vertices of any fill. A solid with no triangles
    is a structure with too few points to have one.
    """

    label: int
    vertices: np.ndarray
    triangles: np.ndarray
    mask: Mask | None = None
    caps: int = 0
    reconstructed: bool = False
    generated: np.ndarray | None = None

    @property
    def basis(self) -> str:
        """What its volume was taken from."""
        return (
            "reconstructed" if self.reconstructed else "voxels" if self.mask else "capped mesh" if self.caps else "mesh"
        )


_closed_solids: WeakKeyDictionary[Mesh, dict[int, Solid]] = WeakKeyDictionary()
"""A mask is moved many times over a mesh that stays as it is."""


def solids_of(cloud: Cloud, labels: Collection[int] | None = None) -> Iterator[Solid]:
    """One for each of the labels, or for each that the cloud uses, 0 included."""
    wanted = [label for label in cloud.labelling.used if labels is None or label in labels]
    if isinstance(source := cloud.source, LabelMap):
        return threaded(partial(_traced, source), wanted)
    if source:
        return map(partial(closed_solid, source), wanted)
    rows_of = rows_by_value(cloud.labelling.ids)
    return (through_points(k, cloud.points[rows_of[k]], cloud.is_generated[rows_of[k]]) for k in wanted)


def solid_mesh(cloud: Cloud, solids: list[Solid]) -> Mesh:
    """The solids as one mesh, whose vertices have the cloud's names, colours, frame and unit."""
    labels, surfaces = [solid.label for solid in solids], [(solid.vertices, solid.triangles) for solid in solids]
    mesh = mesh_of_structures(cloud, labels, surfaces, [solid.generated for solid in solids])
    return mesh.replace(reconstructed=any(solid.reconstructed for solid in solids))


def surface_of(cloud: Cloud) -> Mesh:
    """Its source's own vertices and faces. What was cropped from a mesh is closed, and bare points are given one."""
    is_open = cloud.source is None or (isinstance(cloud.source, Mesh) and cloud.source.cropped)
    return (None if is_open else cloud.mesh) or solid_mesh(cloud, list(solids_of(cloud)))


def _traced(label_map: LabelMap, label: int) -> Solid:
    if (segment := label_map.segments.get(label)) is None:
        return Solid(label, *joined([]))
    surface, generated = segment.traced()
    return Solid(label, *surface, segment.mask, generated=generated)


def closed_solid(mesh: Mesh, label: int) -> Solid:
    known = _closed_solids.setdefault(mesh, {})
    if label not in known:
        known[label] = _closed(mesh, label)
    return known[label]


def _closed(mesh: Mesh, label: int) -> Solid:
    if label not in mesh.triangles_by_label:
        return Solid(label, *joined([]))
    own, triangles = mesh.vertices, mesh.triangles()[mesh.triangles_by_label[label]]
    (vertices, closed), caps = closed_surface(own.points, triangles)
    used = compacted(triangles)[0]
    generated = flags_near(vertices, own.points[used], flags) if (flags := own.is_generated[used]).any() else None
    return Solid(label, vertices, closed, None, caps, mesh.reconstructed, generated)


def through_points(label: int, points: np.ndarray, made_up: np.ndarray) -> Solid:
    from ..geometry.reconstruction import reconstructed

    vertices, triangles = reconstructed(points)
    generated = flags_near(vertices, points, made_up) if made_up.any() else None
    return Solid(label, vertices, triangles, reconstructed=True, generated=generated)


def flags_near(vertices: np.ndarray, points: np.ndarray, flags: np.ndarray) -> np.ndarray:
    return np.ones(len(vertices), bool) if flags.all() else flags[tree_of(points).query(vertices)[1]]
