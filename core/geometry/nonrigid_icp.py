"""Bending an example of a bone onto what is left of another: non-rigid ICP under a Gaussian-process prior."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .cells import cell_keys
from .frames import transformed
from .gaussian_process import Scales, Solution, covariance, spread
from .neighbours import tree_of
from .oriented import Oriented, dot, face_normals
from .sampling import sample_triangles

_POINTS = 20_000
_ANCHORS_APART_MM = 3.5
_MM_PER_NORMAL = 3.0
"""Normals count in a match, or the two sides of a thin plate would be confused."""


@dataclass(frozen=True, eq=False)
class Template:
    """A closed surface, and how others of its kind differ from it: smoothly by `scales`, and by any `modes`.

    `modes` is (V, 3, k), each one standard deviation long. `stretch` is that of its proportions.
    `unknown` flags the triangles that are not the bone's own surface, such as cut faces.
    """

    vertices: np.ndarray
    triangles: np.ndarray
    scales: Scales
    stretch: float
    modes: np.ndarray | None = None
    unknown: np.ndarray | None = None

    def moved(self, affine: np.ndarray) -> Template:
        triangles = self.triangles[:, ::-1] if np.linalg.det(affine) < 0 else self.triangles
        modes = None if self.modes is None else affine[:3, :3] @ self.modes
        return Template(transformed(self.vertices, affine), triangles, self.scales, self.stretch, modes, self.unknown)


class Bend:
    """A `shape`, already posed, as it lies on the points `seen`.

    Each of the `steps` gives how many of those points to use and how far, in mm, they may be missed.
    """

    def __init__(self, shape: Template, seen: Oriented, steps: tuple[tuple[int, float], ...]) -> None:
        self.shape, self._centre = shape, seen.points.mean(axis=0)
        rest, self._faces = sample_triangles(shape.vertices, shape.triangles, _POINTS, np.random.default_rng(0))
        self._corners = shape.triangles[self._faces]
        self._shares = _barycentric(rest, shape.vertices[self._corners])
        self._rest = rest
        self._amounts = np.zeros(self._modes_at(np.arange(1)).shape[-1])
        places = seen.points[: max(count for count, _ in steps)]
        smooth, shifts = covariance(places, places, shape.scales), np.zeros_like(places)
        for count, slack in steps:
            here = seen[:count]
            count = len(here)
            points, normals = self._sample(min(20 * count, _POINTS))
            tree, unbent = tree_of(np.c_[points, _MM_PER_NORMAL * normals]), here.points - shifts[:count]
            match = tree.query(np.c_[unbent, _MM_PER_NORMAL * here.normals], eps=0.3)[1]
            facing, gaps = normals[match], unbent - points[match]
            self.misses = np.sqrt(dot(gaps, facing) ** 2 + 0.05 * dot(gaps, gaps))
            noise = slack**2 + (self.misses**2 / (2 * slack + 1)) ** 2 + 4 * (1 - dot(facing, here.normals)) ** 2
            if shape.unknown is not None:
                noise[shape.unknown[self._faces[match]]] = 1e4
            rows = np.einsum("nd,ndk->nk", facing, self._modes_at(match))
            matrix = smooth[:count, :count] * (facing @ facing.T) + rows @ rows.T
            self.solution = Solution.of(matrix, noise, dot(here.points - rest[match], facing))
            self._places, self._facing, self._rows = here.points, facing, rows
            self._amounts, self._pulls = self.solution.weights @ rows, self.solution.weights[:, None] * facing
            shifts = smooth[:, :count] @ self._pulls

    def vertices(self, low: np.ndarray | float = -np.inf, high: np.ndarray | float = np.inf) -> np.ndarray:
        """The shape's vertices, which are fully bent only inside this box, to save time."""
        vertices = self._unbent_vertices()
        chosen = ((vertices > low) & (vertices < high)).all(axis=1)
        if chosen.any():
            vertices[chosen] = self._bent(vertices[chosen])
        return vertices

    def surface_points(self, count: int) -> Oriented:
        """A sample of the bent shape."""
        if count > len(self.shape.vertices):
            return Oriented.on((self.vertices(), self.shape.triangles), 0.1, count)
        points, normals = self._sample(min(count, _POINTS))
        return Oriented(self._bent(points), normals, self._faces[:count], np.nan)

    def deviation(self, at: np.ndarray) -> np.ndarray:
        """The standard deviation, along its normal, of the bent surface nearest to each of these points."""
        points, normals = self._sample(_POINTS)
        match = tree_of(points).query(at - self._shifts(at))[1]
        rows = np.einsum("nd,ndk->nk", normals[match], self._modes_at(match))
        smooth = covariance(at, self._places, self.shape.scales) * (normals[match] @ self._facing.T)
        prior = sum(size**2 for size, _ in self.shape.scales) + dot(rows, rows)
        return self.solution.deviation(prior, smooth + rows @ self._rows.T)

    def _shifts(self, at: np.ndarray) -> np.ndarray:
        return spread(at, self._places, self._pulls, self.shape.scales)

    def _bent(self, points: np.ndarray) -> np.ndarray:
        """The bend is smooth, so a few points can carry the rest, however fine the mesh."""
        cells = cell_keys((points - points.min(axis=0)) / _ANCHORS_APART_MM)
        anchors = points[np.unique(cells, return_index=True)[1]]
        apart, near = tree_of(anchors).query(points, range(1, min(5, len(anchors)) + 1))
        weights = 1 / (apart**2 + 0.5)
        # The shift is a function of where a point lands, so it takes a second look.
        shifts = np.einsum("nk,nkd->nd", weights, self._shifts(anchors + self._shifts(anchors))[near])
        return points + shifts / weights.sum(axis=1, keepdims=True)

    def _unbent_vertices(self) -> np.ndarray:
        shape, affine = self.shape, self._amounts[:15]
        origin, *axes = self._affine_modes(self._centre + np.eye(4, 3, -1)) @ affine
        vertices = shape.vertices + origin + (shape.vertices - self._centre) @ (np.array(axes) - origin)
        return vertices if shape.modes is None else vertices + shape.modes @ self._amounts[15:]

    def _sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        vertices, corners = self._unbent_vertices(), self._corners[:count]
        return np.einsum("nc,ncd->nd", self._shares[:count], vertices[corners]), face_normals(vertices, corners)

    def _modes_at(self, rows: np.ndarray) -> np.ndarray:
        affine = self._affine_modes(self._rest[rows])
        if self.shape.modes is None:
            return affine
        own = np.einsum("nc,ncdk->ndk", self._shares[rows], self.shape.modes[self._corners[rows]])
        return np.concatenate([affine, own], axis=-1)

    def _affine_modes(self, points: np.ndarray) -> np.ndarray:
        """(n, 3, 15): three shifts and three small turns, which are all but free, and nine strains."""
        arms, axes = points - self._centre, np.broadcast_to(np.eye(3), (len(points), 3, 3))
        strains = (axes[..., None] * arms[:, None, None]).reshape(-1, 3, 9)
        return np.concatenate([10 * axes, 0.1 * np.cross(axes, arms[:, None]), self.shape.stretch * strains], axis=-1)


def _barycentric(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    arms = corners - points[:, None]
    areas = np.linalg.norm(np.cross(np.roll(arms, 1, axis=1), np.roll(arms, 2, axis=1)), axis=-1) + 1e-12
    return areas / areas.sum(axis=1, keepdims=True)
