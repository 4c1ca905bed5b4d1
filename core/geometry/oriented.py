"""Points on a closed surface, each with its outward normal."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .isosurfaces import Surface
from .neighbours import spacing_of, tree_of
from .normals import normals_of
from .sampling import sample_triangles, triangle_areas


@dataclass(frozen=True, eq=False)
class Oriented:
    """In no order, so that the first few are an even sample too. Each stands for `area` of its triangle in `faces`."""

    points: np.ndarray
    normals: np.ndarray
    faces: np.ndarray
    area: float

    @classmethod
    def on(cls, surface: Surface, spacing: float, most: int) -> Oriented:
        vertices, triangles = surface
        area = triangle_areas(vertices, triangles).sum()
        count = int(np.clip(area / spacing**2, min(most, 2000), most))
        points, faces = sample_triangles(vertices, triangles, count, np.random.default_rng(0))
        return cls(points, face_normals(vertices, triangles[faces]), faces, area / count)

    @classmethod
    def of_points(cls, points: np.ndarray) -> Oriented:
        """Of shuffled bare points, whose normals may point either way, and which lie on no faces."""
        spacing = spacing_of(points)
        return cls(points, unit(normals_of(points, spacing).astype(float)), np.full(len(points), -1), spacing**2)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, chosen: Any) -> Oriented:
        return Oriented(self.points[chosen], self.normals[chosen], self.faces[chosen], self.area)

    @cached_property
    def tree(self) -> Any:
        return tree_of(self.points)

    def smoothed(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Normals with the voxels' steps ironed out, and the rows of each point's `count` nearest."""
        near = self.tree.query(self.points, count)[1]
        # Only over the same side, or a thin plate's two faces would cancel.
        same_side = dot(self.normals[near], self.normals[:, None]) > 0
        return unit((self.normals[near] * same_side[..., None]).sum(axis=1)), near

    def distances(self, points: np.ndarray, most: float = np.inf) -> np.ndarray:
        """To the nearest of these points, and never over `most`, which makes the search far quicker."""
        return np.minimum(self.tree.query(points, distance_upper_bound=most)[0], most)

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """To the surface itself."""
        apart, nearest = self.tree.query(points, eps=0.05)
        heights = dot(points - self.points[nearest], self.normals[nearest])
        # Close up, the gap to the nearest point is mostly the sample's own spacing, and the height over it is truer.
        return np.where(apart < 2 * self.area**0.5, np.abs(heights), apart)


def face_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    a, b, c = (vertices.take(corners, axis=0) for corners in triangles.T)
    return unit(np.cross(b - a, c - a))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(dot(vectors, vectors)).clip(1e-30)[..., None]


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...d,...d->...", a, b)


def even_directions(count: int) -> np.ndarray:
    """Unit vectors on a Fibonacci spiral."""
    heights, turns = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    return np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)], heights]


def principal_axes(points: np.ndarray) -> np.ndarray:
    """A rotation whose rows are the directions of greatest, middle and least spread."""
    axes = np.linalg.eigh(np.cov(points.T))[1].T[::-1]
    return axes * np.sign(np.linalg.det(axes))
