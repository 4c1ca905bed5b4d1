"""The one table of formats: their suffixes, how their files begin, and the modules that read and write them."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

Holding = Literal["points", "mesh", "voxels"]


@dataclass(frozen=True)
class Format:
    """`module` has `read`, and `write` too unless `writer` does. It is imported when first needed, with its library.

    `signature` matches the first bytes of such a file. `writes` says what an export of it can hold, the usual first.
    """

    name: str
    suffixes: tuple[str, ...]
    module: str
    signature: bytes = b""
    writes: tuple[Holding, ...] = ()
    purpose: str = ""
    writer: str = ""

    @property
    def read(self) -> Callable[..., Any]:
        return import_module(f".{self.module}", __package__).read

    @property
    def write(self) -> Callable[..., Any]:
        return import_module(f".{self.writer or self.module}", __package__).write


_POINTS: tuple[Holding, ...] = ("points",)
_MESH: tuple[Holding, ...] = ("mesh",)
_VOXELS: tuple[Holding, ...] = ("voxels",)
_BOTH = _POINTS + _MESH
_OBJ = rb"(#[^\n]*+|\s++|(mtllib|o|g) [^\n]*+)*+(v( ++[-+.\deE]++){3,}+\s++){3}"
_VTP = rb"(<\?xml[^>]*>\s*)?<VTKFile"

TABLE = Format("table", (".xyz", ".pts", ".asc", ".txt", ".tsv", ".particles"), "tables.reading")
DICOM = Format("DICOM", (".dcm",), "volumes.dicom", rb".{128}DICM")
FORMATS = (
    Format("PLY", (".ply",), "meshes.ply", rb"ply\s+(format|comment) ", _BOTH, "for CloudCompare and MeshLab"),
    Format("VTP", (".vtp",), "meshes.vtk_reading", _VTP, _BOTH, "for 3D Slicer", "meshes.vtk_writing"),
    Format("table", (".csv",), "tables.reading", b"", _POINTS, "for spreadsheets", "tables.writing"),
    Format("NPZ", (".npz",), "points.npz", b"", _BOTH, "for NumPy"),
    Format("STL", (".stl",), "meshes.stl", rb"\s*solid[^\n\0]*\n\s*facet normal", _MESH, "for printing"),
    Format("OBJ", (".obj",), "meshes.obj", _OBJ, _MESH, "for modelling tools"),
    Format("NIfTI", (".nii.gz",), "volumes.nifti", b"", _VOXELS, "label map"),
    Format("NIfTI", (".nii",), "volumes.nifti", rb".{344}n\+1\0", _VOXELS, "label map, uncompressed"),
    Format("NRRD", (".seg.nrrd", ".nrrd"), "volumes.nrrd", rb"NRRD000", _VOXELS, "segmentation for 3D Slicer"),
    Format("NRRD", (".nhdr", ".seg.nhdr"), "volumes.nrrd", rb"NRRD000"),
    Format("OFF", (".off",), "meshes.off", rb"C?N?OFF\s+[\d#]"),
    Format("GLB", (".glb",), "meshes.glb", rb"glTF[\x01\x02]\0"),
    Format("VTK", (".vtk",), "meshes.vtk_reading", rb"# vtk DataFile"),
    Format("PCD", (".pcd",), "points.pcd", rb"(#[^\n]*\n)*VERSION [^\n]*\nFIELDS "),
    Format("NPY", (".npy",), "points.npy", rb"\x93NUMPY"),
    Format("MetaImage", (".mha", ".mhd"), "volumes.metaimage", rb"ObjectType *= *Image"),
    Format("table", (".fcsv",), "points.fcsv"),
    TABLE,
    DICOM,
)
BY_SUFFIX = {suffix: kind for kind in FORMATS for suffix in kind.suffixes}
READ_SUFFIXES = tuple(BY_SUFFIX)
WRITE_SUFFIXES = tuple(suffix for suffix in READ_SUFFIXES if BY_SUFFIX[suffix].writes)
UNLABELLED_STEM = "unlabelled"
"""In a folder with one file for each structure, the name of the file with the points that belong to none."""


def suffixes_for(holding: Holding) -> tuple[str, ...]:
    return tuple(kind.suffixes[0] for kind in FORMATS if holding in kind.writes)


def named_suffix(path: Path) -> str:
    """The suffix in lower case, whole where it has two parts, as .nii.gz has."""
    last_two = "".join(path.suffixes[-2:]).lower()
    return last_two if last_two in BY_SUFFIX else path.suffix.lower()


def suffix_of(path: Path) -> str:
    """As `named_suffix`. A DICOM file often has none, or the last digits of a UID, so it goes by its content."""
    suffix = named_suffix(path)
    if suffix not in BY_SUFFIX and path.is_file():
        with path.open("rb") as file:
            if file.read(132)[128:] == b"DICM":
                return ".dcm"
    return suffix


def format_name(path: Path) -> str:
    """Empty for a file of no format that MedPoints reads."""
    kind = BY_SUFFIX.get(suffix_of(path))
    return kind.name if kind else ""


def stem_of(path: Path) -> str:
    """The name without its format: "case" for case.nii.gz and case.seg.nrrd."""
    path = path if path.name not in ("", "..") else path.resolve()
    suffix = named_suffix(path)
    return path.name[: -len(suffix)] if suffix in BY_SUFFIX else path.name
