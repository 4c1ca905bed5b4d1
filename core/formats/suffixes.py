"""Which format a file's name stands for."""

from pathlib import Path

FORMATS = {
    ".ply": "PLY",
    ".stl": "STL",
    ".obj": "OBJ",
    ".off": "OFF",
    ".glb": "GLB",
    ".vtk": "VTK",
    ".vtp": "VTP",
    ".pcd": "PCD",
    **dict.fromkeys((".xyz", ".pts", ".asc", ".txt", ".csv", ".tsv"), "table"),
    ".npy": "NPY",
    ".npz": "NPZ",
    **dict.fromkeys((".nii", ".nii.gz"), "NIfTI"),
    **dict.fromkeys((".nrrd", ".nhdr"), "NRRD"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImage"),
    ".dcm": "DICOM",
}
READ_SUFFIXES = tuple(FORMATS)
WRITE_SUFFIXES = (".ply", ".vtp", ".csv", ".npz")
UNLABELLED_STEM = "unlabelled"
"""In a folder with one file for each structure, the name of the file with the points that belong to none."""


def suffix_of(path: Path) -> str:
    """The suffix in lower case. A DICOM file often has none, or the last digits of a UID, so it goes by its content."""
    suffix = ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()
    if suffix not in FORMATS and path.is_file():
        with path.open("rb") as file:
            if file.read(132)[128:] == b"DICM":
                return ".dcm"
    return suffix


def stem_of(path: Path) -> str:
    """The name without its format: "case" for case.nii.gz and case.seg.nrrd."""
    name = path.name if path.name not in ("", "..") else path.resolve().name
    for suffix in (".seg.nrrd", ".seg.nhdr", *FORMATS):
        if name.lower().endswith(suffix) and len(name) > len(suffix):
            return name[: -len(suffix)]
    return name
