"""VTP, the export that 3D Slicer and ParaView open."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import VTK_ID_TYPE, vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from ...convert.columns import numeric_columns
from ...convert.description import describe_faces, slicer_space
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from .vtk_reading import DESCRIPTION_ARRAY, complaints_of_vtk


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
    for name, text in (("SPACE", slicer_space(cloud.declared_frame)), (DESCRIPTION_ARRAY, json.dumps(description))):
        if text:
            note = vtkStringArray()
            note.SetName(name)
            note.InsertNextValue(text)
            data.GetFieldData().AddArray(note)
    return data


def write(geometry: Cloud | Mesh, path: Path) -> None:
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(to_dataset(geometry))
    writer.SetHeaderTypeToUInt64()
    # Coordinates hardly compress, and encoding them as text takes back what was saved, at ten times the cost.
    writer.SetCompressorTypeToNone()
    writer.EncodeAppendedDataOff()
    writer.SetFileName(str(path))
    with complaints_of_vtk() as complaints:
        written = writer.Write()
    if complaints or not written:
        raise OSError(" ".join(complaints) or "VTK could not write it")
    with path.open("rb") as file:  # VTK does not reliably report a full disk
        file.seek(max(path.stat().st_size - 32, 0))
        if b"</VTKFile>" not in file.read():
            raise OSError("It was cut short, as on a full disk")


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
