"""A cloud as trimesh's mesh or point cloud."""

from typing import Any

import numpy as np
import trimesh

from ..data.cloud import Cloud
from .columns import numeric_columns
from .solids import surface_of


def to_trimesh(cloud: Cloud) -> Any:
    mesh = surface_of(cloud) if cloud.source else None
    vertices = mesh.vertices if mesh else cloud
    columns: dict[str, Any] = numeric_columns(vertices)[0]
    colours = np.stack([columns.pop(name) for name in ("red", "green", "blue")], axis=1) if "red" in columns else None
    if mesh is None:
        return trimesh.PointCloud(cloud.points, colours)
    faces = mesh.triangles()
    return trimesh.Trimesh(vertices.points, faces, vertex_colors=colours, vertex_attributes=columns, process=False)
