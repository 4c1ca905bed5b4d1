"""A folder of masks or named meshes, one structure a file, as one labelled cloud."""

from pathlib import Path

import numpy as np

from ..anatomy.identity import class_of
from ..anatomy.names import natural
from ..convert.joining import join
from ..convert.sampling import POINTS_FOR_MANY_STRUCTURES, resampled
from ..convert.solids import surface_of
from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..data.point_set import PointSet
from ..errors import MedPointsError
from ..progress import Progress
from .checks import reading
from .files import read_file
from .registry import TABLE, UNLABELLED_STEM, format_name, stem_of, suffix_of
from .volumes.images import structures_in, threshold_for, with_names
from .volumes.voxels import Volume

UNFINISHED = ".medpoints-unfinished"
"""Lies in a folder while an export replaces its files."""
_DEEPEST = 6
"""How many folders down a disc keeps its slices, at most."""


def files_in(folder: Path) -> list[Path]:
    """The readable files of a folder, or of its `segmentations`, as in TotalSegmentator's data set."""
    if (folder / "segmentations").is_dir():
        folder = folder / "segmentations"
    visible = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    files = [path for path in visible if format_name(path) and not _is_index(path)]
    return sorted(files, key=lambda path: natural(stem_of(path)))


def files_opened(folder: Path) -> list[Path]:
    """Its own files or, on a hospital's disc, the DICOM files that lie further down."""
    files = files_in(folder)
    is_a_disc = any(map(_is_index, folder.iterdir()))
    if not is_a_disc and any(suffix_of(path) != ".txt" for path in files):
        return files
    below = (path for depth in range(1, _DEEPEST + 1) for path in sorted(folder.glob("[!.]*/" * depth + "[!.]*")))
    nested = [path for path in below if path.is_file() and suffix_of(path) == ".dcm" and not _is_index(path)]
    return list(dict.fromkeys(files + nested))


def opened_as(path: Path) -> Path:
    """The DICOMDIR that lists a disc's files stands for its folder."""
    return path.parent if _is_index(path) and path.is_file() else path


def _is_index(path: Path) -> bool:
    return path.name.upper() in ("DICOMDIR", "DICOMDIR.DCM")


def read(folder: Path, wants_scan: bool, progress: Progress) -> Cloud | Mesh | Volume:
    """The folder's structures. A folder of DICOM slices is a scan, unless a segmentation lies among them."""
    if (folder / UNFINISHED).exists():
        raise MedPointsError("An export into this folder was cut short, so it may hold parts of two. Export it again.")
    files = files_opened(folder)
    if not files:
        raise MedPointsError("The folder holds no file that MedPoints reads. Subfolders are searched only for DICOM.")
    others = [path for path in files if suffix_of(path) != ".dcm"]
    if dicom := [path for path in files if path not in others]:
        from .volumes.dicom import sort_out

        has_masks = any(format_name(path) != TABLE.name for path in others)
        found = sort_out(dicom, wants_scan, has_masks)
        if isinstance(found, Volume):
            return found
        files = (found + others) or files
    return _read_parts(files, progress)


def _read_parts(files: list[Path], progress: Progress) -> Cloud | Mesh | Volume:
    # Tables beside masks or meshes are notes and statistics.
    chosen = [path for path in files if format_name(path) != TABLE.name] or files
    left_out = [path.name for path in files if path not in chosen]
    parts: dict[Path, Cloud | Mesh] = {}
    images, scan, scans = [], None, 0
    for done, path in enumerate(chosen):
        progress(done / len(chosen), f"Reading {path.name}")
        with reading(path, format_name(path)):
            content = read_file(path)
            if isinstance(content, Volume) and threshold_for(content) is not None:
                scan, scans = scan or content, scans + 1
                left_out.append(path.name)
                continue
            part = _named_part(path, content)
        if part is not None:
            _check_is_another_part(path, part, parts)
            parts[path] = part
            images += [path] * isinstance(content, Volume)
    if not parts:
        if scan is None:
            raise MedPointsError("Every mask in the folder is empty.")
        if scans > 1:
            raise MedPointsError(f"The folder holds {scans} scans, which may be of different patients. Open one.")
        return scan
    notices = [f"Left out, as neither masks nor meshes: {', '.join(left_out)}."] if left_out else []
    if len(images) < len(parts):
        return join([_traced(part) if path in images else part for path, part in parts.items()], notices)
    whole = join(list(parts.values()), notices)
    assert isinstance(whole, Cloud)
    return resampled(whole, POINTS_FOR_MANY_STRUCTURES)


def _traced(part: Cloud | Mesh) -> Mesh:
    assert isinstance(part, Cloud)
    return surface_of(part).with_vertices(notices=part.notices)


def _named_part(path: Path, content: Cloud | Mesh | Volume) -> Cloud | Mesh | None:
    """A file's structures. If it has only one and does not name it, the file's name does.

    A label map has only a point for each so far, since a structure's share of the points depends on the others.
    """
    part = structures_in(content, 0) if isinstance(content, Volume) else content
    if part is None or not len(cloud := _points_of(part)):
        return None
    used = [label for label in cloud.labelling.used if label]
    if len(used) > 1 and isinstance(content, Volume) and isinstance(part, Cloud):
        return with_names(path, part)
    names = [cloud.label_names[label] for label in used if label in cloud.label_names]
    # Modelling tools call their groups "Mesh0" or "material_2", and then the file's name is the better one.
    only_groups = suffix_of(path) in (".glb", ".obj", ".stl") and not any(map(class_of, names))
    if only_groups and (len(used) == 1 or class_of(stem_of(path))):
        used, names = [], []
    if len(used) > 1 or names or (not used and stem_of(path) == UNLABELLED_STEM):
        return part
    ids = np.ones(len(cloud), np.int64)
    labelling = cloud.labelling.replace(ids=ids, names={1: stem_of(path)}, colours={}, assigned=True)
    if isinstance(part, Mesh):
        return part.with_vertices(labelling=labelling).replace(face_labels=None)
    return part.replace(labelling=labelling)


def _check_is_another_part(path: Path, part: Cloud | Mesh, earlier: dict[Path, Cloud | Mesh]) -> None:
    """Refuse a folder of subjects, whose bodies would be laid over each other."""
    names = set(_points_of(part).label_names.values())
    for other_path, other in earlier.items():
        if len(names.intersection(_points_of(other).label_names.values())) > 1:
            raise MedPointsError(
                f"{other_path.name} and {path.name} label the same structures, so they seem to be two subjects and not "
                "the parts of one. Open them as separate files."
            )


def _points_of(part: Cloud | Mesh) -> PointSet:
    return part.vertices if isinstance(part, Mesh) else part
