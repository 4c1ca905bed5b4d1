"""NPZ: our own, which holds a cloud whole, and other people's, whose arrays go by their names."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ...convert.sampling import POINTS_FOR_MANY_STRUCTURES, sample_mesh
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ..arrays import DESCRIPTION, from_arrays, mesh_arrays, to_arrays
from ..checks import DEFLATE_RATIO
from ..columns import find, take_points, to_geometry
from .npy import point_columns, read_array

_POINT_ARRAYS = ("points", "xyz", "vertices", "verts", "coords", "coord", "coordinates", "positions", "pos", "pc")


def read(path: Path) -> Cloud | Mesh:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    available = min(member.file_size, path.stat().st_size * DEFLATE_RATIO)
                    arrays[member.filename.removesuffix(".npy")] = read_array(file, available)
    return from_arrays(arrays) if DESCRIPTION in arrays else _by_name(arrays)


def write(geometry: Cloud | Mesh, path: Path) -> None:
    cloud = sample_mesh(geometry, POINTS_FOR_MANY_STRUCTURES) if isinstance(geometry, Mesh) else geometry
    arrays: dict[str, Any] = to_arrays(cloud)
    if cloud.label_map and cloud.mesh:  # for NumPy's users: we trace it again
        arrays |= mesh_arrays(cloud.mesh)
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
