"""One file, read by the module for its format. Each is imported when first needed, by a statement a freezer sees."""

from pathlib import Path

from ..cloud import Cloud, Mesh
from ..errors import MedPointsError
from ..progress import Progress, silent
from .checks import check_content
from .suffixes import FORMATS, READ_SUFFIXES, suffix_of
from .volumes import Volume


def read_file(path: Path, progress: Progress = silent) -> Cloud | Mesh | Volume:
    suffix = suffix_of(path)
    if suffix not in FORMATS:
        what = f"{suffix} files" if suffix else "files with no suffix"
        raise MedPointsError(f"MedPoints does not read {what}. It reads {', '.join(READ_SUFFIXES)} and folders.")
    check_content(path, suffix)
    match FORMATS[suffix]:
        case "PLY":
            from .ply import read
        case "STL":
            from .stl import read
        case "OBJ":
            from .obj import read
        case "OFF":
            from .off import read
        case "GLB":
            from .glb import read
        case "VTK" | "VTP":
            from .vtk_reading import read
        case "PCD":
            from .pcd import read
        case "NPY":
            from .npy import read
        case "NPZ":
            from .npz import read
        case "NIfTI":
            from .nifti import read
        case "NRRD":
            from .nrrd import read
        case "MetaImage":
            from .metaimage import read
        case "DICOM":
            from .dicom import read
        case _:
            from . import table

            return table.read(path, progress)
    return read(path)
