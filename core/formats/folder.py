"""A folder of masks or named meshes, one structure a file, as one labelled cloud."""

from pathlib import Path

import numpy as np

from ..anatomy.identity import class_of
from ..anatomy.names import natural
from ..convert.joining import join
from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..errors import MedPointsError
from ..progress import Progress, silent
from .checks import IntensityImageError, reading
from .files import read_file
from .registry import TABLE, UNLABELLED_STEM, format_name, stem_of, suffix_of
from .volumes.images import image_surfaces, with_names
from .volumes.voxels import Volume

UNFINISHED = ".medpoints-unfinished"
"""Lies in a folder while an export replaces its files."""


def files_in(folder: Path) -> list[Path]:
    """The readable files of a folder, or of its `segmentations`, as in TotalSegmentator's data set."""
    if (folder / "segmentations").is_dir():
        folder = folder / "segmentations"
    visible = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    files = [path for path in visible if format_name(path) and path.name != "DICOMDIR"]
    return sorted(files, key=lambda path: natural(stem_of(path)))


def read(folder: Path, wants_scan: bool, progress: Progress) -> Cloud | Mesh | Volume:
    """The folder's structures. A folder of DICOM slices is a scan, unless a segmentation lies among them."""
    if (folder / UNFINISHED).exists():
        raise MedPointsError("An export into this folder was cut short, so it may hold parts of two. Export it again.")
    files = files_in(folder)
    if not files:
        raise MedPointsError("The folder holds no file that MedPoints reads. Subfolders are not searched.")
    others = [path for path in files if suffix_of(path) != ".dcm"]
    if len(others) < len(files):
        from .volumes.dicom import sort_out

        has_masks = any(format_name(path) != TABLE.name for path in others)
        found = sort_out([path for path in files if path not in others], wants_scan, has_masks)
        if isinstance(found, Volume):
            return found
        files = (found + others) or files
    return _read_parts(files, progress)


def _read_parts(files: list[Path], progress: Progress) -> Cloud | Mesh:
    # Tables beside masks or meshes are notes and statistics.
    chosen = [path for path in files if format_name(path) != TABLE.name] or files
    left_out = [path.name for path in files if path not in chosen]
    parts: dict[Path, Cloud | Mesh] = {}
    scans: list[IntensityImageError] = []
    for done, path in enumerate(chosen):
        progress(done / len(chosen), f"Reading {path.name}")
        try:
            with reading(path, format_name(path)):
                part = _read_part(path)
        except IntensityImageError as error:
            scans.append(error)
            left_out.append(path.name)
            continue
        if part is not None:
            _check_is_another_part(path, part, parts)
            parts[path] = part
    if not parts:
        raise scans[0] if scans else MedPointsError("Every mask in the folder is empty.")
    notices = [f"Left out, as neither masks nor meshes: {', '.join(left_out)}."] if left_out else []
    return join(list(parts.values()), notices)


def _read_part(path: Path) -> Cloud | Mesh | None:
    """A file's structures. If it has only one and does not name it, the file's name does."""
    part = read_file(path)
    is_image = isinstance(part, Volume)
    if isinstance(part, Volume):
        part = (surfaces := image_surfaces(path, part, None, silent)) and surfaces.in_full
    if part is None or not len(cloud := _cloud_of(part)):
        return None
    used = [label for label in cloud.labelling.used if label]
    if len(used) > 1 and is_image and isinstance(part, Mesh):
        return with_names(path, part)
    names = [cloud.label_names[label] for label in used if label in cloud.label_names]
    # Modelling tools call their groups "Mesh0" or "material_2", and then the file's name is the better one.
    only_groups = suffix_of(path) in (".glb", ".obj", ".stl") and not any(map(class_of, names))
    if only_groups and (len(used) == 1 or class_of(stem_of(path))):
        used, names = [], []
    if len(used) > 1 or names or (not used and stem_of(path) == UNLABELLED_STEM):
        return part
    ids = np.ones(len(cloud), np.int64)
    cloud = cloud.replace(
        labelling=cloud.labelling.replace(ids=ids, names={1: stem_of(path)}, colours={}, assigned=True)
    )
    if not isinstance(part, Mesh):
        return cloud
    masks = {1: part.masks[max(part.masks)]} if part.masks else {}
    return part.replace(vertices=cloud, face_labels=None, masks=masks, listed_names={})


def _check_is_another_part(path: Path, part: Cloud | Mesh, earlier: dict[Path, Cloud | Mesh]) -> None:
    """Refuse a folder of subjects, whose bodies would be laid over each other."""
    names = set(_cloud_of(part).label_names.values())
    for other_path, other in earlier.items():
        if len(names.intersection(_cloud_of(other).label_names.values())) > 1:
            raise MedPointsError(
                f"{other_path.name} and {path.name} label the same structures, so they seem to be two subjects and not "
                "the parts of one. Open them as separate files."
            )


def _cloud_of(part: Cloud | Mesh) -> Cloud:
    return part.vertices if isinstance(part, Mesh) else part
