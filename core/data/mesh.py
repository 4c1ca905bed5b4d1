"""The surface that a cloud was drawn from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..geometry.components import compacted, rows_by_value
from ..geometry.masks import Mask

if TYPE_CHECKING:
    from .cloud import Cloud


@dataclass(frozen=True, eq=False)
class Mesh:
    """Vertices with their labels and fields, and faces, in the file's order.

    Face i has `face_sizes[i]` corners, whose vertex indices follow each other in the flat array `corners`.
    `face_labels` are those of a file that labels faces, since a vertex between two groups can keep only one label.
    `contour_points` counts the points of a file that held contours, from which this surface was built.
    `masks` are the voxels of each label, if it was traced from them, and `listed_names` every name that their file
    numbers, whether or not it has voxels. A `reconstructed` surface was made from bare points.

    With `trace`, this is only an *outline*: it has all else, but one empty triangle stands for each mask's surface.
    """

    vertices: Cloud
    corners: np.ndarray
    face_sizes: np.ndarray
    face_labels: np.ndarray | None = None
    contour_points: int | None = None
    masks: dict[int, Mask] = field(default_factory=dict)
    listed_names: dict[int, str] = field(default_factory=dict)
    reconstructed: bool = False
    trace: Callable[[Mesh], Mesh] | None = None

    @classmethod
    def of_triangles(cls, vertices: Cloud, triangles: np.ndarray, **details: Any) -> Mesh:
        return cls(vertices, triangles.ravel(), np.broadcast_to(np.int64(3), len(triangles)), **details)

    @property
    def in_full(self) -> Mesh:
        return self._traced if self.trace else self

    @property
    def is_pending(self) -> bool:
        """Whether asking for it `in_full` would take time."""
        return self.trace is not None and "_traced" not in vars(self)

    def replace(self, **changes: Any) -> Mesh:
        return replace(self, **changes)

    def with_vertices(self, **changes: Any) -> Mesh:
        return replace(self, vertices=self.vertices.replace(**changes))

    def triangles(self) -> np.ndarray:
        """(T, 3) vertex indices. A face of n corners gives n - 2 of them, in the faces' order."""
        return self._triangles

    @cached_property
    def triangle_labels(self) -> np.ndarray:
        """Each triangle's face's label, or else the one that most of its corners have. 0 in a mesh with none."""
        if self.face_labels is not None:
            return self.per_triangle(self.face_labels)
        if (labels := self.vertices.labels) is None:
            return np.broadcast_to(np.int64(0), len(self.triangles()))
        if self.masks:  # each structure then has vertices of its own
            return labels[self.triangles()[:, 0]]
        a, b, c = labels[self.triangles().T]
        return np.where(b == c, b, a)

    @cached_property
    def triangles_by_label(self) -> dict[int, np.ndarray]:
        """The indices of each label's triangles."""
        return rows_by_value(self.triangle_labels)

    def per_triangle(self, face_values: np.ndarray) -> np.ndarray:
        return np.repeat(face_values, np.maximum(self.face_sizes - 2, 0))

    def part(self, chosen: np.ndarray) -> Mesh:
        """The chosen triangles, with only the vertices that they use."""
        used, triangles = compacted(self.triangles()[chosen])
        labels = None if self.face_labels is None else self.triangle_labels[chosen]
        return Mesh.of_triangles(
            self.vertices.subset(used), triangles, face_labels=labels, reconstructed=self.reconstructed
        )

    def moved(self, affine: np.ndarray) -> Mesh:
        corners = self.corners
        if np.linalg.det(affine) < 0:
            # A mirror turns faces inside out unless their corners are reversed.
            ends = np.cumsum(self.face_sizes)
            corners = corners[np.repeat(2 * ends - self.face_sizes - 1, self.face_sizes) - np.arange(len(corners))]
        masks = {label: mask.moved(affine) for label, mask in self.masks.items()}
        return replace(self, vertices=self.vertices.moved(affine), corners=corners, masks=masks)

    @cached_property
    def _traced(self) -> Mesh:
        assert self.trace
        return self.trace(self)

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
