"""VTP, the export that 3D Slicer and ParaView open."""

from pathlib import Path

from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from ...convert.pyvista_objects import to_dataset
from ...data.cloud import Cloud
from ...data.mesh import Mesh
from .vtk_reading import complaints_of_vtk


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
