"""Meshes made fit to draw: fewer triangles, more of them, or smoother. None of this reaches an export."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .cells import cell_keys
from .components import compacted
from .isosurfaces import volume_gradient

_CREASE_DEGREES = 55


@dataclass(frozen=True, eq=False)
class Remesh:
    """`vertex_origins` and `triangle_origins` say which of the first mesh's each vertex and triangle stands for."""

    vertices: np.ndarray
    normals: np.ndarray
    triangles: np.ndarray
    vertex_origins: np.ndarray
    triangle_origins: np.ndarray

    @classmethod
    def of(cls, vertices: np.ndarray, triangles: np.ndarray) -> Remesh:
        """With normals still to be found."""
        used, own = compacted(triangles)
        return cls(vertices[used], np.zeros((len(used), 3)), own, used, np.arange(len(triangles)))

    @classmethod
    def joined(cls, parts: list[Remesh]) -> Remesh:
        starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
        shifted = [replace(part, triangles=part.triangles + start) for part, start in zip(parts, starts, strict=False)]
        return cls(*(np.concatenate([vars(part)[name] for part in shifted]) for name in vars(parts[0])))

    def part(self, chosen: np.ndarray) -> Remesh:
        used, own = compacted(self.triangles[chosen])
        return Remesh(
            self.vertices[used], self.normals[used], own, self.vertex_origins[used], self.triangle_origins[chosen]
        )

    def area(self) -> float:
        """Estimated from a few thousand triangles."""
        a, b, c = self.vertices[self.triangles[:: len(self.triangles) // 5000 + 1].T]
        return float(np.linalg.norm(np.cross(b - a, c - a), axis=1).mean() / 2 * len(self.triangles))

    def clustered(self, most: float, groups: np.ndarray | None = None) -> Remesh:
        """About `most` triangles at most, by merging the vertices in each cell of a grid. What was closed stays so.

        Vertices of two `groups` are never merged. Collapsing edges by their error would take minutes on a label map.
        """
        if len(self.triangles) <= most or not (cell := np.sqrt(2.6 * self.area() / most)):
            return self
        keys = cell_keys((self.vertices - self.vertices[0]) / cell + (1 << 19))
        if groups is not None:
            keys = np.unique(keys, return_inverse=True)[1] * (int(groups.max()) + 1) + groups
        _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
        a, b, c = corners = merged[self.triangles.T]
        kept, counts = (a != b) & (b != c) & (a != c), np.bincount(merged)[:, None]
        if not kept.any():
            return self
        vertices, normals = (
            np.stack([np.bincount(merged, column) for column in values.T], axis=1) / counts
            for values in (self.vertices, self.normals)
        )
        return Remesh(vertices, normals, corners.T, self.vertex_origins[first], self.triangle_origins).part(kept)

    def smoothed(self, steps: int) -> Remesh:
        """Without the terraces of voxels. Taubin's second, outward step keeps a thin bone from shrinking."""
        from scipy.sparse import csr_array

        ends = self.triangles.ravel(), self.triangles[:, [1, 2, 0]].ravel()
        shares = 1 / np.bincount(ends[0])[ends[0]]
        mean, vertices = csr_array((shares, ends), shape=(len(self.vertices),) * 2), self.vertices
        for pull in (0.6, -0.62) * steps:
            vertices = vertices + pull * (mean @ vertices - vertices)
        normals = volume_gradient(vertices, self.triangles)
        for _ in range(steps // 2 + 1):
            normals = 0.3 * normals + 0.7 * (mean @ normals)
        return replace(self, vertices=vertices, normals=_unit(normals))

    def creased(self) -> Remesh:
        """With normals, and with two vertices on a sharp edge, so that a sawn face stays flat."""
        from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
        from vtkmodules.vtkCommonCore import vtkPoints
        from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
        from vtkmodules.vtkFiltersCore import vtkPolyDataNormals

        points, cells, data, finder = vtkPoints(), vtkCellArray(), vtkPolyData(), vtkPolyDataNormals()
        points.SetData(numpy_to_vtk(self.vertices - self.vertices[0], deep=True))
        cells.SetData(3, numpy_to_vtkIdTypeArray(self.triangles.astype(np.int64).ravel(), deep=True))
        rows = numpy_to_vtk(np.arange(len(self.vertices)), deep=True)
        rows.SetName("rows")
        data.SetPoints(points)
        data.SetPolys(cells)
        data.GetPointData().AddArray(rows)
        finder.SetInputData(data)
        finder.SetFeatureAngle(_CREASE_DEGREES)
        finder.Update()
        found = finder.GetOutput()
        rows = vtk_to_numpy(found.GetPointData().GetArray("rows"))
        return Remesh(
            self.vertices[rows],
            vtk_to_numpy(found.GetPointData().GetNormals()).astype(np.float64),
            vtk_to_numpy(found.GetPolys().GetConnectivityArray()).astype(np.int64).reshape(-1, 3),
            self.vertex_origins[rows],
            self.triangle_origins,
        )

    def subdivided(self, longest: float, most: int) -> Remesh:
        """With every edge halved until it is no longer than `longest`, or until more would pass `most` triangles.

        Each triangle is cut on its own, but both sides of an edge end up cut in the same places, so nothing cracks.
        """
        vertices, normals, origins = self.vertices, self.normals, self.vertex_origins
        waiting, done, count = np.column_stack([self.triangles, self.triangle_origins]), [], len(self.triangles)
        while len(waiting):
            a, b, c = (vertices.take(corners, axis=0) for corners in waiting.T[:3])
            lengths = np.array([np.einsum("nd,nd->n", edge, edge) for edge in (a - b, b - c, c - a)])
            long = lengths.max(axis=0) > longest**2
            if count + long.sum() > most:
                break
            done.append(waiting[~long])
            order = (lengths[:, long].argmax(axis=0)[:, None] + np.arange(3)) % 3
            (a, b, c), own = np.take_along_axis(waiting[long], order, axis=1).T, waiting[long, 3]
            middles, count = len(vertices) + np.arange(len(a)), count + len(a)
            vertices, normals = (np.concatenate([each, (each[a] + each[b]) / 2]) for each in (vertices, normals))
            origins = np.concatenate([origins, origins[a]])
            waiting = np.concatenate([np.column_stack([a, middles, c, own]), np.column_stack([middles, b, c, own])])
        whole = np.concatenate([*done, waiting])
        return Remesh(vertices, normals, whole[:, :3], origins, whole[:, 3])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300)
