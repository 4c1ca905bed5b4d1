"""To and from manifold3d, whose solids can be united, cut and intersected exactly."""

from typing import Any

import numpy as np

from .isosurfaces import Surface
from .welding import welded


def to_manifold(vertices: np.ndarray, triangles: np.ndarray) -> Any:
    """Empty unless the triangles close up."""
    from manifold3d import Manifold, ManifoldError, Mesh64

    try:
        return Manifold(Mesh64(np.array(vertices, np.float64, order="C"), np.array(triangles, np.uint64, order="C")))
    except ManifoldError:
        return Manifold()


def from_manifold(shape: Any) -> Surface:
    mesh = shape.to_mesh64()
    return np.array(mesh.vert_properties[:, :3]), np.array(mesh.tri_verts, np.int64)


def without_slivers(solid: Any, hair: float = 0.005) -> Any:
    """With no two vertices in one place at STL's single precision, where a reader would merge them and tear it."""
    for _ in range(0 if solid.is_empty() else 6):
        vertices, triangles = from_manifold(solid)
        places = welded(vertices.astype(np.float32))[1]
        pinched = np.bincount(places)[places] > 1
        if not pinched.any():
            break
        # Each is drawn a hair's breadth towards its own triangles, which parts two sheets that touch.
        pulls = np.zeros_like(vertices)
        own = triangles[pinched[triangles].any(axis=1)]
        np.add.at(pulls, own, vertices[own].mean(axis=1, keepdims=True) - vertices[own])
        vertices[pinched] += hair * pulls[pinched] / np.linalg.norm(pulls[pinched], axis=1, keepdims=True).clip(1e-30)
        solid = to_manifold(vertices, triangles)
    return solid
