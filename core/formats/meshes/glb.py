"""Binary glTF: each node that has geometry is a structure."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from ...convert.joining import join
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ..checks import check_count, check_holds
from ..columns import Columns, to_geometry

_LARGEST_BODY_METRES = 5
_COMPRESSIONS = {"KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression"}


def read(path: Path) -> Cloud | Mesh:
    contents = _checked_contents(path)
    scene = trimesh.load_scene(path, "glb", process=False, merge_primitives=True, skip_materials=True)
    named = {node.get("name") for node in contents.get("nodes", ())}
    order = {name: rank for rank, name in enumerate(scene.geometry)}
    nodes = [node for node in scene.graph.nodes_geometry if len(scene.geometry[scene.graph[node][1]].vertices)]
    nodes.sort(key=lambda node: (order[scene.graph[node][1]], str(node)))
    if not nodes:
        raise MedPointsError("The file holds no points.")
    # glTF prescribes metres with Y up, but converters often copy a scanner's millimetres and axes unchanged.
    follows_standard = scene.extents is not None and scene.extents.max() <= _LARGEST_BODY_METRES
    description = {"frame": "LSA", "mm_per_unit": 1000.0} if follows_standard else {}
    notices = [] if follows_standard else ["It is too large to be in glTF's metres, so its unit and frame are unknown."]

    parts = []
    for label, node in enumerate(nodes, 1):
        transform, key = scene.graph[node]
        geometry = scene.geometry[key]
        points = trimesh.transform_points(geometry.vertices, transform)
        faces = np.asarray(getattr(geometry, "faces", np.empty((0, 3))))
        if np.linalg.det(transform) < 0:
            faces = faces[:, ::-1]
        columns = {"label": np.full(len(points), label)} | _columns(geometry)
        names = {"label_names": {label: node if node in named else key}}
        parts.append(to_geometry(points, columns, faces, np.full(len(faces), 3), description | names))
    return join(parts, notices)


def from_trimesh(geometry: Any) -> Cloud | Mesh:
    faces = np.asarray(getattr(geometry, "faces", np.empty((0, 3))))
    return to_geometry(np.array(geometry.vertices), _columns(geometry), faces, np.full(len(faces), 3))


def _checked_contents(path: Path) -> dict[str, Any]:
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.read(4) != b"glTF":
            raise MedPointsError("This is not a GLB file: it does not begin with 'glTF'.")
        _, length, text_length, _ = struct.unpack("<4I", file.read(16))
        check_holds(max(length, text_length), size, f"{max(length, text_length):,} bytes")
        contents = json.loads(file.read(text_length))
    if _COMPRESSIONS.intersection(contents.get("extensionsRequired", ())):
        raise MedPointsError("Its meshes are compressed with Draco or meshopt. Export it again without compression.")
    for accessor in contents.get("accessors", ()):
        check_count(accessor["count"], "values")
        check_holds(accessor["count"], size, f"{accessor['count']:,} values")
    return contents


def _columns(geometry: Any) -> Columns:
    attributes = getattr(geometry, "vertex_attributes", {})
    columns = {name.lstrip("_").lower(): np.squeeze(values) for name, values in attributes.items() if name != "_LABEL"}
    columns = {name: values for name, values in columns.items() if values.shape[:1] == (len(geometry.vertices),)}
    visual = getattr(geometry, "visual", None)
    if visual is not None and visual.kind == "vertex" and len(visual.vertex_colors) == len(geometry.vertices):
        columns |= dict(zip(("red", "green", "blue"), np.asarray(visual.vertex_colors).T, strict=False))
    return columns
