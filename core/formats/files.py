"""One file, read by the module for its format. Each is imported when first needed, by a statement a freezer sees."""

from pathlib import Path

from ..data.cloud import Cloud, Mesh
from ..errors import MedPointsError
from ..progress import Progress, silent
from .checks import check_content
from .suffixes import FORMATS, READ_SUFFIXES, suffix_of
from .volumes.voxels import Volume


def read_file(path: Path, progress: Progress = silent) -> Cloud | Mesh | Volume:
    suffix = suffix_of(path)
    if suffix not in FORMATS:
        what = f"{suffix} files" if suffix else "files with no suffix"
        raise MedPointsError(f"MedPoints does not read {what}. It reads {', '.join(READ_SUFFIXES)} and folders.")
    check_content(path, suffix)
    match FORMATS[suffix]:
        case "PLY":
            from .meshes.ply import read
        case "STL":
            from .meshes.stl import read
        case "OBJ":
            from .meshes.obj import read
        case "OFF":
            from .meshes.off import read
        case "GLB":
            from .meshes.glb import read
        case "VTK" | "VTP":
            from .meshes.vtk_reading import read
        case "PCD":
            from .points.pcd import read
        case "NPY":
            from .points.npy import read
        case "NPZ":
            from .points.npz import read
        case "NIfTI":
            from .volumes.nifti import read
        case "NRRD":
            from .volumes.nrrd import read
        case "MetaImage":
            from .volumes.metaimage import read
        case "DICOM":
            from .volumes.dicom import read
        case _:
            from .tables import reading as table

            return table.read(path, progress)
    return read(path)
