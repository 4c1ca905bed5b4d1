"""One file, read by the module for its format. Each is imported when first needed, by a statement a freezer sees."""

from pathlib import Path

from ..cloud import Cloud, Mesh
from ..errors import MedPointsError
from .checks import check_content
from .suffixes import FORMATS, READ_SUFFIXES, suffix_of
from .volumes import Volume


def read_file(path: Path) -> Cloud | Mesh | Volume:
    suffix = suffix_of(path)
    if suffix not in FORMATS:
        what = f"{suffix} files" if suffix else "files with no suffix"
        raise MedPointsError(f"MedPoints does not read {what}. It reads {', '.join(READ_SUFFIXES)} and folders.")
    check_content(path, suffix)
    match FORMATS[suffix]:
        case "PLY":
            from .ply import read
        case _:
            from .nifti import read
    return read(path)
