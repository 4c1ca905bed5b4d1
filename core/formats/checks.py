"""What is refused before a file is read, and how a fault comes to name its file."""

import math
import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import MedPointsError
from .registry import FORMATS

MAX_POINTS = 200_000_000
MAX_VOXELS = 4_000_000_000
DEFLATE_RATIO = 1032
"""No gzip, zlib or zip data unpacks to more than this many times its size."""

_CORE = Path(__file__).parents[1]
_NO_CODEC = "Unable to decompress"
# What else a file may be, going by its first bytes, and the suffixes under which that is expected.
_SIGNATURES: tuple[tuple[bytes, str, tuple[str, ...]], ...] = (
    *((kind.signature, f"in the {kind.name} format", kind.suffixes) for kind in FORMATS if kind.signature),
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
    """The file is an image, not a label map. `load(path, threshold=suggested_threshold)` opens its surface."""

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
        if isinstance(error, ImportError | NotImplementedError) or detail.startswith(_NO_CODEC):
            raise FileError(f"{path}: It uses a feature that this installation cannot read ({detail}).") from error
        if _is_our_fault(error):
            raise FileError(f"{path}: MedPoints failed to read it, though it may be sound ({detail}).") from error
        raise FileError(f"{path}: It is damaged or truncated, or is not {kind} data ({detail}).") from error


def _is_our_fault(error: Exception) -> bool:
    """Data that makes no sense gives bad values, keys and indices. These kinds come from a mistake in the code."""
    in_our_code = Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(_CORE)
    return isinstance(error, NameError) or (in_our_code and isinstance(error, AssertionError | AttributeError))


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
    matches = [(kind, suffixes) for signature, kind, suffixes in _SIGNATURES if re.match(signature, head, re.DOTALL)]
    if matches and not any(suffix in suffixes for _, suffixes in matches):
        kind, suffixes = matches[0]
        advice = f" If so, rename it to end in {min(suffixes, key=len)}." if suffixes else ""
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
