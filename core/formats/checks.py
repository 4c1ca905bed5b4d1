"""What is refused before a file is read, and how a fault comes to name its file."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import MedPointsError

MAX_POINTS = 200_000_000
MAX_VOXELS = 4_000_000_000
DEFLATE_RATIO = 1032
"""No gzip, zlib or zip data unpacks to more than this many times its size."""

# What a file is, going by its first bytes, and the suffixes under which that is expected.
_SIGNATURES: tuple[tuple[bytes, str, tuple[str, ...]], ...] = (
    (rb"ply\s+(format|comment) ", "a PLY file", (".ply",)),
    (rb"\s*solid[^\n\0]*\n\s*facet normal", "an STL file", (".stl",)),
    (rb"C?N?OFF\s+[\d#]", "an OFF file", (".off",)),
    (rb"(#[^\n]*+|\s++|(mtllib|o|g) [^\n]*+)*+(v( ++[-+.\deE]++){3,}+\s++){3}", "an OBJ file", (".obj",)),
    (rb"glTF[\x01\x02]\0", "a GLB file", (".glb",)),
    (rb"# vtk DataFile", "a legacy VTK file", (".vtk",)),
    (rb"(<\?xml[^>]*>\s*)?<VTKFile", "a VTK XML file", (".vtp",)),
    (rb"(#[^\n]*\n)*VERSION [^\n]*\nFIELDS ", "a PCD file", (".pcd",)),
    (rb"\x93NUMPY", "an NPY file", (".npy",)),
    (rb"NRRD000", "an NRRD file", (".nrrd", ".nhdr")),
    (rb"ObjectType *= *Image", "a MetaImage file", (".mha", ".mhd")),
    (rb".{344}n\+1\0", "an uncompressed NIfTI file", (".nii",)),
    (rb".{128}DICM", "a DICOM file", (".dcm",)),
    (rb"\x1f\x8b\x08", "compressed with gzip", (".nii.gz",)),
    (rb"PK\x03\x04", "a zip archive, such as an NPZ file or an Excel workbook", (".npz",)),
    (rb"\xd0\xcf\x11\xe0", "an Office document", ()),
    (rb"\x89PNG|\xff\xd8\xff", "a picture", ()),
    (rb"%PDF-", "a PDF document", ()),
    (rb"(?i)\s*<(!doctype html|html)", "a web page, perhaps from a failed download", ()),
)


class FileError(MedPointsError):
    """A fault whose message already names its file."""


class IntensityImageError(FileError):
    """The file is a scan, not a label map. `load(path, threshold=suggested_threshold)` opens its surface."""

    def __init__(self, message: str, suggested_threshold: float = 0.0) -> None:
        super().__init__(message)
        self.suggested_threshold = suggested_threshold


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong into a message that names the file."""
    try:
        yield
    except FileError:
        raise
    except MedPointsError as error:
        raise FileError(f"{path}: {error}") from error
    except MemoryError as error:
        raise FileError(f"{path}: There is not enough memory to open it.") from error
    except EOFError as error:
        raise FileError(f"{path}: The file is truncated.") from error
    # Libraries report a damaged file with any exception at all, from KeyError to struct.error.
    except Exception as error:
        if isinstance(error, OSError) and error.strerror and error.filename:
            other = "" if str(error.filename) == str(path) else f"It needs {error.filename}: "
            raise FileError(f"{path}: {other}{error.strerror}.") from error
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        raise FileError(f"{path}: It is damaged or truncated, or is not {kind} data ({detail}).") from error


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def check_content(path: Path, suffix: str) -> None:
    """Refuse a file that is plainly not what its suffix says, since a lenient reader would make something of it."""
    head = head_of(path)
    if not head or (len(head) == path.stat().st_size and not head.strip()):
        raise MedPointsError("The file is empty.")
    if head.startswith(b"version https://git-lfs"):
        raise MedPointsError("This is a Git LFS pointer, not the data. Run `git lfs pull` to fetch the file.")
    for signature, kind, suffixes in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            if suffix in suffixes:
                return
            advice = f" If so, rename it to end in {suffixes[0]}." if suffixes else ""
            raise MedPointsError(f"The name ends in {suffix}, but the file seems to be {kind}.{advice}")


def check_count(count: int, what: str = "points") -> None:
    if count < 0:
        raise MedPointsError(f"The header is damaged: it claims {count:,} {what}.")
    limit = MAX_POINTS if what == "points" else 2 * MAX_POINTS
    if count > limit:
        raise MedPointsError(f"The header claims {count:,} {what}, and the limit is {limit:,}.")


def check_voxels(shape: Sequence[int]) -> int:
    """The number of voxels, if it is within the limit."""
    sizes = [int(size) for size in shape]
    claim = " × ".join(map(str, sizes))
    if min(sizes) < 1:
        raise MedPointsError(f"The header is damaged: it claims {claim} voxels.")
    if math.prod(sizes) > MAX_VOXELS:
        raise MedPointsError(f"The header claims {claim} voxels, and the limit is {MAX_VOXELS:,}.")
    return math.prod(sizes)


def check_holds(needed: int, available: int, claim: str) -> None:
    """Refuse a header whose `claim` needs more bytes than there are."""
    if needed > available:
        raise truncated(claim)


def truncated(claim: str) -> MedPointsError:
    return MedPointsError(f"The file is truncated: its header claims {claim}, which is more than it holds.")
