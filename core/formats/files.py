"""One file, read by the module for its format."""

from pathlib import Path

from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..errors import MedPointsError
from ..progress import Progress, silent
from .checks import check_content
from .registry import BY_SUFFIX, READ_SUFFIXES, TABLE, suffix_of
from .volumes.voxels import Volume


def read_file(path: Path, progress: Progress = silent) -> Cloud | Mesh | Volume:
    suffix = suffix_of(path)
    if suffix not in BY_SUFFIX:
        what = f"{suffix} files" if suffix else "files with no suffix"
        raise MedPointsError(f"MedPoints does not read {what}. It reads {', '.join(READ_SUFFIXES)} and folders.")
    check_content(path, suffix)
    kind = BY_SUFFIX[suffix]
    # Only text is slow enough to need a bar.
    return kind.read(path, progress) if kind.module == TABLE.module else kind.read(path)
