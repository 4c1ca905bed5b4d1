"""NPZ: our own, which holds a cloud whole, and other people's, whose arrays go by their names."""

import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ...convert.description import VERSION, check_version, stored_labelling, table_of
from ...convert.sampling import POINTS_FOR_MANY_STRUCTURES, sample_mesh
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...data.regions import Sphere
from ...data.source import Source
from ...errors import MedPointsError
from ...geometry.masks import Mask
from ...geometry.voxels import Grid
from ..checks import DEFLATE_RATIO, check_voxels
from ..columns import find, take_points, to_geometry
from .npy import point_columns, read_array

_DESCRIPTION = "medpoints"
_PER_POINT = ("labels", "reference_labels", "confidence", "generated", "colours")
_POINT_ARRAYS = ("points", "xyz", "vertices", "verts", "coords", "coord", "coordinates", "positions", "pos", "pc")


def to_arrays(cloud: Cloud) -> dict[str, np.ndarray]:
    """A whole cloud as arrays that need no pickling. Those of its source begin with `mesh_` or `source_`."""
    description = {
        "version": VERSION,
        "name": cloud.name,
        "frame": cloud.frame,
        "mm_per_unit": cloud.mm_per_unit and float(cloud.mm_per_unit),
        "inferred": sorted(cloud.inferred),
        "tagged": sorted(cloud.tagged),
        "notices": cloud.notices,
        "fields": list(cloud.fields),
    }
    arrays = {"points": cloud.points} | {key: getattr(cloud, key) for key in _PER_POINT}
    for prefix, labelling in (("label", cloud.labelling), ("reference", cloud.reference)):
        description |= table_of(labelling, prefix) | {f"{prefix}_private": sorted(labelling.private_names)}
        arrays[f"{prefix}_origins"] = labelling.origins if labelling.origins.any() else None
    for index, values in enumerate(map(np.asarray, cloud.fields.values())):
        arrays[f"field_{index}"] = values.astype(str) if values.dtype.hasobject else values
    if source := cloud.source and cloud.source.in_full():
        mesh = source.mesh
        arrays |= {f"mesh_{name}": values for name, values in to_arrays(mesh.vertices).items()}
        arrays |= {f"mesh_{name}": getattr(mesh, name) for name in ("corners", "face_sizes", "face_labels")}
        arrays |= {f"source_{name}": getattr(source, name) for name in ("sample", "faces", "rows")}
        arrays |= {f"source_runs_{label}": np.stack([mask.starts, mask.ends]) for label, mask in mesh.masks.items()}
        description |= {name: getattr(mesh, name) for name in ("contour_points", "listed_names", "reconstructed")}
        description["grids"] = {label: asdict(mask.grid) for label, mask in mesh.masks.items()}
        description["fills"] = [asdict(region) for region in source.fills]
    arrays[_DESCRIPTION] = np.array(json.dumps(description, default=lambda value: value.tolist()))
    return {name: values for name, values in arrays.items() if values is not None}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Cloud:
    """The cloud that `to_arrays` was given, in this release or an earlier one."""
    description = json.loads(str(arrays[_DESCRIPTION]))
    check_version(description["version"])
    points = arrays["points"]
    own = (arrays.get(name) for name in ("labels", "confidence", "label_origins"))
    earlier = arrays.get("reference_labels"), None, arrays.get("reference_origins")
    cloud = Cloud(
        points,
        labelling=stored_labelling(description, "label", len(points), *own),
        reference=stored_labelling(description, "reference", len(points), *earlier),
        generated=arrays.get("generated"),
        colours=arrays.get("colours"),
        fields={name: arrays[f"field_{index}"] for index, name in enumerate(description["fields"])},
        frame=description["frame"],
        mm_per_unit=description["mm_per_unit"],
        inferred=frozenset(description["inferred"]),
        tagged=frozenset(description.get("tagged", ())),
        name=description["name"],
        notices=tuple(description["notices"]),
    )
    surface = {name.removeprefix("mesh_"): arrays[name] for name in arrays if name.startswith("mesh_")}
    if not surface:
        return cloud
    vertices, corners, sizes = from_arrays(surface), surface["corners"], surface["face_sizes"]
    if sizes.sum() != len(corners) or ((corners < 0) | (corners >= len(vertices))).any():
        raise MedPointsError("The mesh is damaged: its faces do not match its vertices.")
    mesh = Mesh(vertices, corners, sizes, surface.get("face_labels"), description["contour_points"])
    if "source_rows" not in arrays:  # version 1
        return cloud.replace(mesh=mesh)
    mesh = mesh.replace(
        masks={int(k): Mask(_grid(**grid), *arrays[f"source_runs_{k}"]) for k, grid in description["grids"].items()},
        listed_names={int(label): name for label, name in description["listed_names"].items()},
        reconstructed=description["reconstructed"],
    )
    sample, faces, rows = (arrays[f"source_{name}"] for name in ("sample", "faces", "rows"))
    if rows.max() >= len(sample) or len(faces) != len(sample) or faces.max() >= len(mesh.triangles()):
        raise MedPointsError("The mesh is damaged: its faces do not match its points.")
    return cloud.replace(source=Source(mesh, sample, faces, rows, tuple(Sphere(**s) for s in description["fills"])))


def _grid(shape: list[int], affine: list[Any], header: list[Any] | None, **space: Any) -> Grid:
    check_voxels(shape)
    return Grid(tuple(shape), np.array(affine, float), None if header is None else np.array(header, float), **space)


def read(path: Path) -> Cloud | Mesh:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    available = min(member.file_size, path.stat().st_size * DEFLATE_RATIO)
                    arrays[member.filename.removesuffix(".npy")] = read_array(file, available)
    return from_arrays(arrays) if _DESCRIPTION in arrays else _by_name(arrays)


def write(geometry: Cloud | Mesh, path: Path) -> None:
    cloud = sample_mesh(geometry, POINTS_FOR_MANY_STRUCTURES) if isinstance(geometry, Mesh) else geometry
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
