"""Legacy VTK and VTP, through VTK's own readers."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkFiltersGeometry import vtkGeometryFilter
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from ...convert.description import DESCRIPTION_ARRAY, Description, space_in
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from ...errors import MedPointsError
from ..checks import head_of
from ..columns import LABEL_NAMES, Columns, find, labels_among, to_geometry
from ..volumes.voxels import Volume, layers_of
from .vtk_checks import check_legacy, check_xml

# By VTK's cell type: tetrahedra, voxels, hexahedra, wedges and pyramids, linear and quadratic.
_CORNERS_OF_CELL = {10: 4, 11: 8, 12: 8, 13: 6, 14: 5, 24: 10, 25: 20, 26: 15, 27: 13}
_ONE_AT_A_TIME = threading.Lock()


def read(path: Path) -> Cloud | Mesh | Volume:
    return from_dataset(*(_read_xml(path) if path.suffix.lower() == ".vtp" else _read_legacy(path)))


def from_dataset(data: Any, title: str = "") -> Cloud | Mesh | Volume:
    if data is None or not data.GetNumberOfPoints():
        raise MedPointsError("The file holds no points.")
    if data.IsA("vtkImageData"):
        return _image(data, title)
    if not data.IsA("vtkPolyData"):
        data = _outside_of(data)

    points = vtk_to_numpy(data.GetPoints().GetData()).astype(np.float64)
    columns = _point_columns(data.GetPointData(), len(points))
    description = _description(_arrays(data.GetFieldData()), title)
    corners, face_sizes, cells = _faces(data) if data.IsA("vtkPolyData") else np.empty((3, 0), int)
    cell_labels = labels_among(
        {k: v for k, v in _arrays(data.GetCellData()).items() if len(v) == data.GetNumberOfCells()}
    )
    if not find(columns, LABEL_NAMES):
        if "segment" in description:
            columns["label"] = np.ones(len(points), np.int64)
        elif cell_labels is not None and not len(cells) and len(cell_labels) == len(points):
            columns["label"] = cell_labels
        elif name := _labelling_scalars(columns, corners, face_sizes):
            columns["label"] = columns.pop(name)
    face_labels = None if cell_labels is None else cell_labels[cells]
    return to_geometry(points, columns, corners, face_sizes, description, face_labels)


def _labelling_scalars(columns: Columns, corners: np.ndarray, face_sizes: np.ndarray) -> str | None:
    """ITK-SNAP gives its labels no telling name. They are the only whole numbers, and no face has two of them."""
    whole = [name for name, values in columns.items() if values.ndim == 1 and values.dtype.kind in "iu"]
    if len(whole) != 1 or not len(corners) or corners.min() < 0 or corners.max() >= len(columns[whole[0]]):
        return None
    values = columns[whole[0]][corners]
    same = np.array_equal(values, np.repeat(values[np.cumsum(face_sizes) - np.maximum(face_sizes, 1)], face_sizes))
    return whole[0] if same and values.min() >= 0 and values.any() else None


@contextmanager
def complaints_of_vtk() -> Iterator[list[str]]:
    """Collect what VTK's readers and writers would print. That is how they report most faults, and they carry on."""
    complaints: list[str] = []
    with _ONE_AT_A_TIME:
        usual, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
        verbosity = vtkLogger.GetCurrentVerbosityCutoff()
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        try:
            yield complaints
        finally:
            vtkOutputWindow.SetInstance(usual)
            vtkLogger.SetStderrVerbosity(verbosity)
    # The window is global, so it may also have caught a message from the viewer's renderer.
    for source, text in re.findall(r"(?:ERROR|Warning): In (.*), line \d+\n(.*)", window.GetOutput() or ""):
        if re.search("Reader|Writer|XML|Compressor|Geometry", source):
            complaints.append(re.sub(r"^vtk\w+ \(\w+\): ", "", text))


def _read_legacy(path: Path) -> tuple[Any, str]:
    check_legacy(content := path.read_bytes())
    reader: Any = vtkDataSetReader()
    for kind in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{kind}On")()
    if re.match(rb"(?i)(.*\n){2}\s*ASCII", content) and b"\r\n" in content:
        # VTK would keep the carriage return at the end of each string.
        reader.ReadFromInputStringOn()
        reader.SetBinaryInputString(content := content.replace(b"\r\n", b"\n"), len(content))
    else:
        reader.SetFileName(str(path))
    return _output_of(reader), b"".join(head_of(path).splitlines()[1:2]).decode(errors="replace")


def _read_xml(path: Path) -> tuple[Any, str]:
    check_xml(path.read_bytes())
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    return _output_of(reader), ""


def _output_of(algorithm: Any) -> Any:
    with complaints_of_vtk() as complaints:
        algorithm.Update()
        output = algorithm.GetOutputDataObject(0)
    if complaints:
        raise ValueError(complaints[0])
    return output


def _outside_of(grid: Any) -> Any:
    """The boundary of a volume mesh, or its points if it has no cells."""
    if grid.IsA("vtkUnstructuredGrid") and grid.GetNumberOfCells():
        # The filter follows the cells' indices without checking them.
        corners, sizes = _cell_list(grid.GetCells())
        if ((corners < 0) | (corners >= grid.GetNumberOfPoints())).any() or not all(
            size == _CORNERS_OF_CELL.get(kind, size)
            for kind, size in {(grid.GetCellType(cell), size) for cell, size in enumerate(sizes.tolist())}
        ):
            raise MedPointsError("The mesh is damaged: its cells do not match their types or its points.")
    boundary = vtkGeometryFilter()
    boundary.SetInputData(grid)
    surface = _output_of(boundary)
    return surface if surface.GetNumberOfPoints() else grid


def _cell_list(cells: Any) -> tuple[np.ndarray, np.ndarray]:
    corners, sizes = vtk_to_numpy(cells.GetConnectivityArray()), np.diff(vtk_to_numpy(cells.GetOffsetsArray()))
    if (sizes < 0).any() or sizes.sum() != len(corners):
        raise MedPointsError("The file is damaged: its cells do not add up.")
    return corners, sizes


def _arrays(attributes: Any) -> Columns:
    arrays = {}
    for index in range(attributes.GetNumberOfArrays()):
        array = attributes.GetAbstractArray(index)
        name = str(array.GetName() or f"array_{index}")
        if array.IsA("vtkStringArray"):
            arrays[name] = np.array([str(array.GetValue(i)) for i in range(array.GetNumberOfValues())], str)
        elif array.IsA("vtkDataArray") and not array.IsA("vtkBitArray"):
            arrays[name] = vtk_to_numpy(array).copy()
    return arrays


def _point_columns(attributes: Any, count: int) -> Columns:
    columns: Columns = {}
    normals = attributes.GetNormals()
    for name, values in _arrays(attributes).items():
        if len(values) != count:
            raise MedPointsError(f"The file is damaged: {name!r} has {len(values):,} values for {count:,} points.")
        if values.shape[1:] == (3,) and normals is not None and name == normals.GetName():
            columns |= dict(zip(("nx", "ny", "nz"), values.T, strict=True))
        elif values.dtype == np.uint8 and values.shape[1:] in ((3,), (4,)) and "red" not in columns:
            columns |= dict(zip(("red", "green", "blue", "alpha"), values.T, strict=False))
        else:
            columns[name] = values
    return columns


def _description(notes: Columns, title: str) -> Description:
    tagged = space_in(" ".join([title, *(f"SPACE={space}" for space in notes.get("SPACE", ()))]))
    if DESCRIPTION_ARRAY in notes:
        description = json.loads(notes[DESCRIPTION_ARRAY][0])
        return description | {"frame": tagged.get("frame", description["frame"])}
    # 3D Slicer saves a segmentation's surfaces one segment a file.
    if "Segment_Name" in notes:
        tagged |= {"segment": True, "label_names": {1: notes["Segment_Name"][0]}}
        if name := find(notes, ["segment_color", "segment_defaultcolor"]):
            tagged["label_colours"] = {1: np.rint(notes[name][0].clip(0, 1) * 255).astype(np.uint8).tobytes().hex()}
    return tagged


def _faces(data: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corners and sizes of the polygons and of the strips' triangles, and the cell that each face comes from."""
    (corners, sizes), (strips, lengths) = _cell_list(data.GetPolys()), _cell_list(data.GetStrips())
    strip = np.repeat(np.arange(len(lengths)), lengths)
    first = np.flatnonzero(strip[:-2] == strip[2:])
    odd = (first - (np.cumsum(lengths) - lengths)[strip[first]]) % 2
    triangles = strips[np.stack([first + odd, first + 1 - odd, first + 2], axis=1)]
    cells = data.GetNumberOfVerts() + data.GetNumberOfLines() + np.r_[np.arange(len(sizes)), len(sizes) + strip[first]]
    return np.r_[corners, triangles.ravel()], np.r_[sizes, np.full(len(first), 3)], cells


def _image(data: Any, title: str) -> Volume:
    arrays = list(_arrays(data.GetPointData()).values())
    in_cells = not arrays
    if not (arrays := arrays or list(_arrays(data.GetCellData()).values())):
        raise MedPointsError("The image has no values.")
    affine = np.diag([*data.GetSpacing(), 1.0])
    affine[:3, 3] = data.GetOrigin() + in_cells * affine.diagonal()[:3] / 2
    voxels = arrays[0].reshape((*(max(size - in_cells, 1) for size in data.GetDimensions()), -1), order="F")
    return Volume(layers_of(voxels, affine), space_in(title).get("frame"), space_in(title).get("mm_per_unit"))
