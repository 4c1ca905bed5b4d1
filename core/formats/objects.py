"""To and from the objects of other libraries."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..errors import MedPointsError


def as_cloud(thing: Any) -> Cloud:
    """A cloud, from itself, a path, an (N, 3) array, or a pyvista or trimesh object."""
    if isinstance(thing, Cloud):
        return thing
    if isinstance(thing, np.ndarray | list | tuple) or hasattr(thing, "__array__"):
        return Cloud(np.asarray(thing))
    from .loading import load, opened

    if isinstance(thing, str | os.PathLike):
        return load(thing)
    if hasattr(thing, "GetPointData"):
        from .meshes.vtk_reading import from_dataset

        return opened(from_dataset(thing))
    if hasattr(thing, "vertices"):
        from .meshes.glb import from_trimesh

        return opened(from_trimesh(thing))
    kinds = "a Cloud, a path, an (N, 3) array, or one pyvista or trimesh object"
    raise MedPointsError(f"This takes {kinds}, not a {type(thing).__name__}.")


def to_pyvista(cloud: Cloud) -> Any:
    import pyvista

    from .meshes.vtk_writing import to_dataset

    return pyvista.wrap(to_dataset(_geometry(cloud)))


def to_trimesh(cloud: Cloud) -> Any:
    import trimesh

    from ..convert.columns import numeric_columns

    geometry = _geometry(cloud)
    vertices = geometry.vertices if isinstance(geometry, Mesh) else geometry
    columns: dict[str, Any] = numeric_columns(vertices)[0]
    colours = np.stack([columns.pop(name) for name in ("red", "green", "blue")], axis=1) if "red" in columns else None
    if not isinstance(geometry, Mesh):
        return trimesh.PointCloud(cloud.points, colours)
    faces = geometry.triangles()
    return trimesh.Trimesh(vertices.points, faces, vertex_colors=colours, vertex_attributes=columns, process=False)


def _geometry(cloud: Cloud) -> Cloud | Mesh:
    from ..convert.surfaces import surface_of

    return surface_of(cloud) if cloud.source else cloud
