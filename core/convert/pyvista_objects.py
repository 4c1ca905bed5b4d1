"""A cloud as VTK's poly data, which pyvista wraps and a VTP file holds."""

import json
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import VTK_ID_TYPE, vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from ..data.cloud import Cloud
from ..data.mesh import Mesh
from .columns import numeric_columns
from .description import DESCRIPTION_ARRAY, describe_faces, slicer_space
from .solids import surface_of


def to_pyvista(cloud: Cloud) -> Any:
    import pyvista

    return pyvista.wrap(to_dataset(surface_of(cloud) if cloud.source else cloud))


def plot(cloud: Cloud, **options: Any) -> Any:
    """In the colours of its labels, unless the `options` choose others."""
    data = to_pyvista(cloud)
    colours = {"scalars": "RGB", "rgb": True} if "RGB" in data.point_data else {}
    style = {"smooth_shading": True} if cloud.source else {"render_points_as_spheres": True}
    return data.plot(**style | ({} if options.keys() & {"scalars", "color"} else colours) | options)


def to_dataset(geometry: Cloud | Mesh) -> vtkPolyData:
    cloud = geometry.vertices if isinstance(geometry, Mesh) else geometry
    data, points = vtkPolyData(), vtkPoints()
    points.SetData(numpy_to_vtk(cloud.points, deep=True))
    data.SetPoints(points)
    if isinstance(geometry, Mesh):
        data.SetPolys(_cells(np.r_[0, np.cumsum(geometry.face_sizes)], geometry.corners))
        if geometry.face_labels is not None:
            data.GetCellData().AddArray(_array("label", geometry.face_labels))
    else:
        # Slicer draws cells, and shows nothing for points that have none.
        data.SetVerts(_cells(np.arange(len(cloud) + 1), np.arange(len(cloud))))

    columns, description = numeric_columns(cloud)
    description |= describe_faces(geometry)
    for name, parts in (("RGB", ("red", "green", "blue")), ("Normals", ("nx", "ny", "nz"))):
        if name not in columns and all(part in columns for part in parts):
            columns[name] = np.stack([columns.pop(part) for part in parts], axis=1)
            if name == "Normals":
                data.GetPointData().SetNormals(_array(name, columns.pop(name)))
    for name, values in columns.items():
        data.GetPointData().AddArray(_array(name, values))
    data.GetPointData().SetActiveScalars("label" if "label" in columns else "RGB")
    for name, text in (
        ("SPACE", slicer_space(cloud.space.declared_frame)),
        (DESCRIPTION_ARRAY, json.dumps(description)),
    ):
        if text:
            note = vtkStringArray()
            note.SetName(name)
            note.InsertNextValue(text)
            data.GetFieldData().AddArray(note)
    return data


def _array(name: str, values: np.ndarray) -> Any:
    array = numpy_to_vtk(np.ascontiguousarray(values, values.dtype.newbyteorder("=")), deep=True)
    array.SetName(name)
    return array


def _cells(offsets: np.ndarray, corners: np.ndarray) -> vtkCellArray:
    cells = vtkCellArray()
    cells.SetData(
        *(numpy_to_vtk(part.astype(np.int64), deep=True, array_type=VTK_ID_TYPE) for part in (offsets, corners))
    )
    return cells
