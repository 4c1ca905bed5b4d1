"""Every way in which VTK writes a surface, whole and damaged."""

import numpy as np
import pytest
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from medpoints.core import load, save

WAYS = [
    ".vtk FileTypeToASCII",
    ".vtk FileTypeToBinary",
    ".vtp DataModeToAscii",
    ".vtp DataModeToBinary",
    ".vtp DataModeToBinary CompressorTypeToNone HeaderTypeToUInt64",
    ".vtp DataModeToAppended CompressorTypeToNone ByteOrderToBigEndian",
    ".vtp DataModeToAppended CompressorTypeToLZ4 HeaderTypeToUInt64",
    ".vtp DataModeToAppended CompressorTypeToLZMA",
]


@pytest.fixture(params=[(way, old) for way in WAYS for old in (False, True)], ids=str)
def sphere(request, tmp_path):
    """A labelled sphere and its file. `old` is version 4.2 for a legacy file, and raw appended data for XML."""
    (suffix, *settings), old = request.param[0].split(), request.param[1]
    source = vtkSphereSource()
    source.Update()
    data, labels, names = source.GetOutput(), numpy_to_vtk(np.arange(50), deep=True), vtkStringArray()
    labels.SetName("Label")
    names.SetName("landmark")
    for index in range(50):
        names.InsertNextValue(("points", "left side")[index % 2])
    data.GetPointData().AddArray(names)
    data.GetPointData().AddArray(labels)
    writer = vtkPolyDataWriter() if suffix == ".vtk" else vtkXMLPolyDataWriter()
    for setting in settings:
        getattr(writer, f"Set{setting}")()
    writer.SetFileVersion(42 if old else 51) if suffix == ".vtk" else writer.SetEncodeAppendedData(not old)
    writer.SetInputData(data)
    writer.SetFileName(str(path := tmp_path / f"sphere{suffix}"))
    writer.Write()
    return vtk_to_numpy(data.GetPoints().GetData()), path


def test_text_with_windows_line_endings_opens_the_same(sphere, write):
    points, path = sphere
    content = path.read_bytes()
    mesh = load(write(path.name, content.replace(b"\n", b"\r\n") if content.isascii() else content)).mesh
    assert mesh.vertices.points == pytest.approx(points, abs=1e-5)
    assert mesh.vertices.fields["landmark"].tolist() == ["points", "left side"] * 25


def test_it_opens_whole_and_is_refused_when_cut(sphere, write, refused, capfd):
    points, path = sphere
    mesh = load(path).mesh
    assert mesh.vertices.points == pytest.approx(points, abs=1e-5)
    assert (len(mesh.face_sizes), mesh.vertices.labels.tolist()) == (96, list(range(50)))
    assert mesh.vertices.fields["landmark"][1] == "left side"
    content = path.read_bytes()
    for share in (0.1, 0.3, 0.5, 0.7, 0.99):
        refused(write(f"cut{path.suffix}", content[: int(share * len(content))]), "truncated")
    assert capfd.readouterr().err == ""


def test_data_that_has_slipped_is_refused_and_does_not_abort(tmp_path, write, refused, segmented):
    save(segmented, tmp_path / "a.vtp")
    content = (tmp_path / "a.vtp").read_bytes()
    start = content.index(b"<AppendedData") + 100
    for at in range(start, start + 2000, 111):
        refused(write("slipped.vtp", content[:at] + content[at + 3 :]), "truncated")


@pytest.mark.parametrize("cells", ["CELLS \n4 0 1 2 3", "CELLS 1 5\n4 0 1 2 99999999", "CELLS 1 3\n2 0 1"])
def test_a_damaged_volume_mesh_is_refused(write, refused, cells):
    start = "# vtk DataFile Version 3.0\nt\nASCII\nDATASET UNSTRUCTURED_GRID\nPOINTS 4 float\n0 0 0 1 0 0 0 1 0 0 0 1\n"
    refused(write("a.vtk", f"{start}{cells}\nCELL_TYPES 1\n10\n"), "damaged")


def test_an_image_is_a_label_map(write, blocks, centre_of):
    start = "# vtk DataFile Version 3.0\nt\nBINARY\nDATASET STRUCTURED_POINTS\nDIMENSIONS 20 14 16\nSPACING 2 1 1\n"
    start += f"ORIGIN 0 0 10\nPOINT_DATA {blocks.size}\nSCALARS s unsigned_char 1\nLOOKUP_TABLE default\n"
    assert centre_of(load(write("a.vtk", start.encode() + blocks.tobytes("F"))), 1) == pytest.approx(
        [9, 5.5, 16.5], abs=0.01
    )
