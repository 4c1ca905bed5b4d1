"""A surface, and the label of each of its faces."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..geometry.components import compacted, rows_by_value
from ..geometry.neighbours import nearest_alike
from .point_set import PointSet


@dataclass(frozen=True, eq=False)
class Mesh:
    """Vertices with their labels and fields, and faces, in the file's order.

    Face i has `face_sizes[i]` corners, whose vertex indices follow each other in the flat array `corners`.
    `face_labels` are those of an edit, or of a file that labels faces: a vertex between two groups can keep only one.
    Once it has been edited, `corrected` flags the faces that a person labelled.
    `reference` is the same surface with the labels from before a model gave it others. A `reconstructed` surface was
    made from bare points. A `cropped` one is a part of its file's, so it may be open.
    """

    vertices: PointSet
    corners: np.ndarray
    face_sizes: np.ndarray
    face_labels: np.ndarray | None = None
    corrected: np.ndarray | None = None
    reference: Mesh | None = None
    reconstructed: bool = False
    cropped: bool = False

    @classmethod
    def of_triangles(cls, vertices: PointSet, triangles: np.ndarray, **details: Any) -> Mesh:
        return cls(vertices, triangles.ravel(), np.broadcast_to(np.int64(3), len(triangles)), **details)

    def replace(self, **changes: Any) -> Mesh:
        return replace(self, **changes)

    def with_vertices(self, **changes: Any) -> Mesh:
        return replace(self, vertices=self.vertices.replace(**changes))

    def with_reference(self, other: Mesh | None) -> Mesh:
        return replace(self, reference=other and replace(other, reference=None))

    def relabelled(self, labels: np.ndarray, corrected: np.ndarray, exact: np.ndarray) -> Mesh:
        """With these for its faces. The corners of those that are `exact` take their labels too."""
        own = self.vertices.labelling
        ids = own.ids.copy()
        ids[self.corners[np.repeat(exact, self.face_sizes)]] = np.repeat(labels[exact], self.face_sizes[exact])
        return self.with_vertices(labelling=own.replace(ids=ids)).replace(face_labels=labels, corrected=corrected)

    def swapped(self) -> Mesh:
        assert self.reference is not None
        return self.reference.with_reference(self)

    def triangles(self) -> np.ndarray:
        """(T, 3) vertex indices. A face of n corners gives n - 2 of them, in the faces' order."""
        return self._triangles

    @cached_property
    def labels(self) -> np.ndarray:
        """Each face's own, or else the one that two of its first three corners have. 0 in a mesh with none."""
        if self.face_labels is not None:
            return self.face_labels
        if (labels := self.vertices.labels) is None:
            return np.broadcast_to(np.int64(0), len(self.face_sizes))
        a, b, c = (labels[self.corners.take(self.first_corners + step, mode="clip")] for step in range(3))
        return np.where(b == c, b, a)

    @property
    def by_person(self) -> np.ndarray:
        """For each face."""
        if self.corrected is not None:
            return self.corrected
        return self.vertices.labelling.by_person[self.corners.take(self.first_corners, mode="clip")]

    @property
    def triangle_labels(self) -> np.ndarray:
        return self.per_triangle(self.labels)

    @cached_property
    def triangles_by_label(self) -> dict[int, np.ndarray]:
        """The indices of each label's triangles."""
        return rows_by_value(self.triangle_labels)

    @property
    def first_corners(self) -> np.ndarray:
        """Where each face begins in `corners`."""
        return np.cumsum(self.face_sizes) - self.face_sizes

    def centres(self) -> np.ndarray:
        """Of the faces."""
        starts = self.first_corners.clip(max=len(self.corners) - 1)
        sums = [np.add.reduceat(column[self.corners], starts) for column in self.vertices.points.T]
        return np.column_stack(sums) / np.maximum(self.face_sizes, 1)[:, None]

    def per_triangle(self, face_values: np.ndarray) -> np.ndarray:
        return np.repeat(face_values, np.maximum(self.face_sizes - 2, 0))

    def faces_under(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For labelled points on the surface, of which nobody kept the faces."""
        return nearest_alike(self.centres(), self.labels, points, labels)

    def part(self, chosen: np.ndarray) -> Mesh:
        """The faces at a boolean mask, with only the vertices that they use."""
        used, corners = compacted(self.corners[np.repeat(chosen, self.face_sizes)])
        sizes = self.face_sizes[chosen]

        def cut(mesh: Mesh) -> Mesh:
            labels, corrected = mesh.labels[chosen], mesh.by_person[chosen]
            return Mesh(
                mesh.vertices.subset(used), corners, sizes, labels, corrected, None, self.reconstructed, cropped=True
            )

        return cut(self).with_reference(self.reference and cut(self.reference))

    def moved(self, affine: np.ndarray) -> Mesh:
        corners = self.corners
        if np.linalg.det(affine) < 0:
            # A mirror turns faces inside out unless their corners are reversed.
            ends = np.cumsum(self.face_sizes)
            corners = corners[np.repeat(2 * ends - self.face_sizes - 1, self.face_sizes) - np.arange(len(corners))]
        reference = self.reference and self.reference.moved(affine)
        return replace(self, vertices=self.vertices.moved(affine), corners=corners, reference=reference)

    @cached_property
    def _triangles(self) -> np.ndarray:
        if len(self.corners) == 3 * len(self.face_sizes) and (self.face_sizes == 3).all():
            return self.corners.reshape(-1, 3)
        fan_sizes = np.maximum(self.face_sizes - 2, 0)
        first = np.repeat(np.cumsum(self.face_sizes) - self.face_sizes, fan_sizes)
        step = np.arange(len(first)) - np.repeat(np.cumsum(fan_sizes) - fan_sizes, fan_sizes)
        fans = self.corners[np.stack([first, first + step + 1, first + step + 2], axis=1)]
        return self._with_concave_faces_recut(fans, fan_sizes)

    def _with_concave_faces_recut(self, fans: np.ndarray, fan_sizes: np.ndarray) -> np.ndarray:
        """A fan covers the notch of a concave face, with triangles that face the other way."""
        a, b, c = self.vertices.points[fans.T]
        normals, face_of = np.cross(b - a, c - a), np.repeat(np.arange(len(fan_sizes)), fan_sizes)
        facing = np.stack([np.bincount(face_of, column, len(fan_sizes)) for column in normals.T], axis=1)
        concave = np.unique(face_of[np.einsum("nd,nd->n", normals, facing[face_of]) < 0])
        if len(concave):
            from manifold3d import triangulate

            ends, fan_ends = np.cumsum(self.face_sizes), np.cumsum(fan_sizes)
            for face in concave.tolist():
                corners = self.corners[ends[face] - self.face_sizes[face] : ends[face]]
                up = int(np.abs(facing[face]).argmax())
                plane = [(up + 1) % 3, (up + 2) % 3][:: 1 if facing[face, up] > 0 else -1]
                cut = np.asarray(triangulate([np.ascontiguousarray(self.vertices.points[corners][:, plane])]))
                if len(cut) == fan_sizes[face]:
                    fans[fan_ends[face] - len(cut) : fan_ends[face]] = corners[cut]
        return fans
