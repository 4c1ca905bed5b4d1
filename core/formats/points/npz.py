"""NPZ: our own, which holds a cloud whole, and other people's, whose arrays go by their names."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...data.cloud import PER_POINT_TYPES, Cloud, Mesh
from ...errors import MedPointsError
from ..checks import DEFLATE_RATIO
from ..columns import find, take_points, to_geometry
from ..description import VERSION, described
from .npy import point_columns, read_array

_DESCRIPTION = "medpoints"
_POINT_ARRAYS = ("points", "xyz", "vertices", "verts", "coords", "coord", "coordinates", "positions", "pos", "pc")


def to_arrays(cloud: Cloud) -> dict[str, np.ndarray]:
    """A whole cloud as arrays that need no pickling. Those of its mesh begin with `mesh_`."""
    description = {
        "version": VERSION,
        "name": cloud.name,
        "frame": cloud.frame,
        "mm_per_unit": cloud.mm_per_unit and float(cloud.mm_per_unit),
        "inferred": sorted(cloud.inferred),
        "notices": cloud.notices,
        "label_names": {int(label): name for label, name in cloud.label_names.items()},
        "label_colours": {int(label): bytes(map(int, colour)).hex() for label, colour in cloud.label_colours.items()},
        "reference_names": {int(label): name for label, name in cloud.reference_names.items()},
        "fields": list(cloud.fields),
        "contour_points": cloud.mesh and cloud.mesh.contour_points,
    }
    arrays = {_DESCRIPTION: np.array(json.dumps(description)), "points": cloud.points}
    arrays |= {name: values for name in PER_POINT_TYPES if (values := getattr(cloud, name)) is not None}
    for index, values in enumerate(map(np.asarray, cloud.fields.values())):
        arrays[f"field_{index}"] = values.astype(str) if values.dtype.hasobject else values
    if (mesh := cloud.mesh) is not None:
        surface = to_arrays(mesh.vertices) | {"corners": mesh.corners, "face_sizes": mesh.face_sizes}
        surface |= {} if mesh.face_labels is None else {"face_labels": mesh.face_labels}
        arrays |= {f"mesh_{name}": values for name, values in surface.items()}
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Cloud:
    """The cloud that `to_arrays` was given, in this release or an earlier one."""
    description = json.loads(str(arrays[_DESCRIPTION]))
    values = described(description)
    values.update((name, arrays[name]) for name in PER_POINT_TYPES if name in arrays)
    surface = {name.removeprefix("mesh_"): arrays[name] for name in arrays if name.startswith("mesh_")}
    if surface:
        vertices, corners, sizes = from_arrays(surface), surface["corners"], surface["face_sizes"]
        if sizes.sum() != len(corners) or ((corners < 0) | (corners >= len(vertices))).any():
            raise MedPointsError("The mesh is damaged: its faces do not match its vertices.")
        values["mesh"] = Mesh(vertices, corners, sizes, surface.get("face_labels"), description["contour_points"])
    return Cloud(
        arrays["points"],
        fields={name: arrays[f"field_{index}"] for index, name in enumerate(description["fields"])},
        inferred=frozenset(description["inferred"]),
        name=description["name"],
        notices=tuple(description["notices"]),
        **values,
    )


def read(path: Path) -> Cloud | Mesh:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    available = min(member.file_size, path.stat().st_size * DEFLATE_RATIO)
                    arrays[member.filename.removesuffix(".npy")] = read_array(file, available)
    return from_arrays(arrays) if _DESCRIPTION in arrays else _by_name(arrays)


def write(cloud: Cloud, path: Path) -> None:
    arrays: dict[str, Any] = to_arrays(cloud)
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _by_name(arrays: dict[str, np.ndarray]) -> Cloud | Mesh:
    notices: list[str] = []
    faces = arrays.pop(find(arrays, ["faces", "triangles"]) or "", np.empty((0, 3)))
    columns = {}
    if not all(find(arrays, [axis]) for axis in "xyz"):
        columns = point_columns(arrays.pop(_points_name(arrays)), notices)
    count = len(next(iter(columns.values())) if columns else arrays[str(find(arrays, ["x"]))])
    for name, array in arrays.items():
        if array.shape[:1] != (count,) or array.dtype.kind not in "biufU":
            notices.append(f"Left out {name!r}, which does not have a number or a name for each point.")
        elif array.shape[1:] == (3,) and find([name], ["colours", "colors", "colour", "color", "rgb"]):
            columns |= dict(zip(("red", "green", "blue"), array.T, strict=True))
        elif array.shape[1:] == (3,) and find([name], ["normals", "normal"]):
            columns |= dict(zip(("nx", "ny", "nz"), array.T, strict=True))
        else:
            columns[name] = array[:, 0] if array.shape[1:] == (1,) else array
    return to_geometry(take_points(columns), columns, faces, np.full(len(faces), faces.shape[1]), {"notices": notices})


def _points_name(arrays: dict[str, np.ndarray]) -> str:
    if name := find(arrays, _POINT_ARRAYS):
        return name
    tables = [name for name, array in arrays.items() if array.ndim >= 2 or array.dtype.names]
    if len(tables) == 1:
        return tables[0]
    if tables:
        raise MedPointsError(f"Any of the arrays {', '.join(tables)} could be the points. Call the right one 'points'.")
    raise MedPointsError(f"It has no array of points. It holds: {', '.join(arrays) or 'no NumPy arrays'}.")
