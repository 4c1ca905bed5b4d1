"""`load`: from a path to a cloud."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ..convert.sampling import POINTS_FOR_MANY_STRUCTURES, POINTS_FOR_ONE_STRUCTURE, sample_mesh
from ..data.cloud import Cloud
from ..data.image import Image
from ..data.mesh import Mesh
from ..errors import MedPointsError
from ..geometry.frames import checked_frame
from ..geometry.thresholds import BONE_HOUNSFIELD
from ..geometry.voxels import Grid
from ..progress import Progress, silent
from . import folder
from .checks import FileError, reading
from .files import read_file
from .registry import format_name, stem_of
from .volumes.images import at_threshold, not_a_label_map, only_image, structures_in, threshold_for, with_names
from .volumes.voxels import Volume


def load(
    path: str | os.PathLike[str],
    *,
    frame: str | None = None,
    mm_per_unit: float | None = None,
    threshold: float | None = None,
    progress: Progress = silent,
) -> Cloud:
    """Open a point file as its points, and a mesh, a label map or a folder of them as an even sample of the surface.

    `frame` and `mm_per_unit` say what the coordinates mean, in place of what the file declares; they move nothing.
    `threshold` opens a scan, such as a CT image, as the surface of the voxels that reach it.
    """
    cloud = _load(Path(path), frame, mm_per_unit, threshold, progress, takes_ct=False)
    assert isinstance(cloud, Cloud)
    return cloud


def load_cloud_or_ct(
    path: str | os.PathLike[str],
    *,
    frame: str | None = None,
    mm_per_unit: float | None = None,
    threshold: float | None = None,
    progress: Progress = silent,
) -> Cloud | Image:
    """As `load`, except that a CT with no threshold is not refused."""
    return _load(Path(path), frame, mm_per_unit, threshold, progress, takes_ct=True)


def _load(
    path: Path, frame: str | None, unit: float | None, threshold: float | None, progress: Progress, takes_ct: bool
) -> Cloud | Image:
    path, frame = folder.opened_as(path), frame if frame is None else checked_frame(frame)

    def reading_parts(done: float, step: str) -> None:
        progress(0.1 + 0.8 * done, step)

    progress(0.0, f"Reading {path.name}")
    # A damaged file's stray NaNs and overflows end in a message, and need no warning as well.
    with reading(path, _kind_of(path)), np.errstate(all="ignore"):
        read = partial(folder.read, wants_scan=threshold is not None) if path.is_dir() else read_file
        content = read(path, progress=reading_parts)
        progress(0.9, "Sampling the surface")
        if isinstance(content, Volume):
            if threshold is not None and not content.is_segmentation:
                content = at_threshold(only_image(path, content), threshold, POINTS_FOR_MANY_STRUCTURES)
            elif (suggested := threshold_for(content)) is None:
                content = (found := structures_in(content, POINTS_FOR_MANY_STRUCTURES)) and with_names(path, found)
            elif takes_ct and suggested == BONE_HOUNSFIELD:
                return replace(only_image(path, content), space=content.space.overruled(frame, unit))
            else:
                raise not_a_label_map(path, suggested)
        cloud = opened(content, stem_of(path), in_parts=path.is_dir())
    progress(1.0, "Opened")
    return _declared(cloud, frame, unit)


def opened(content: Cloud | Mesh | Volume | None, name: str = "cloud", in_parts: bool = False) -> Cloud:
    """What a reader found, as a cloud. Any frame and unit that it has are its file's tags."""
    if isinstance(content, Volume):
        content = structures_in(content, POINTS_FOR_MANY_STRUCTURES)
    if content is None:
        raise MedPointsError("The label map is empty: no voxel has a label.")
    if isinstance(content, Mesh):
        # A mesh with no labels may still be a whole body, which then shows in its number of vertices.
        ids, large = content.vertices.labelling.ids, len(content.vertices) > POINTS_FOR_MANY_STRUCTURES
        many = in_parts or large or ids.min() != ids.max()
        content = sample_mesh(content, POINTS_FOR_MANY_STRUCTURES if many else POINTS_FOR_ONE_STRUCTURE)
    if not len(content):
        raise MedPointsError("The file holds no points.")
    return content.replace(name=name, space=content.space.as_tagged())


def grid_of(path: str | os.PathLike[str]) -> Grid:
    """That of an image, a label map or a folder of DICOM slices."""
    return load_image(path).grid


def load_image(path: str | os.PathLike[str]) -> Image:
    """The voxels as they are, whatever they mean. Of several layers, the first."""
    path = folder.opened_as(Path(path))
    with reading(path, _kind_of(path)):
        content = folder.read(path, True, silent) if path.is_dir() else read_file(path)
        if not isinstance(content, Volume) or content.contour_points is not None:
            raise MedPointsError("It is not an image, so it has no grid.")
        layer = next(iter(content.layers))
        return Image(layer.voxels, content.grid_of(layer), content.space, stem_of(path))


def _declared(cloud: Cloud, frame: str | None, mm_per_unit: float | None) -> Cloud:
    """With the frame and the unit that the user gives, if any, in place of the file's."""
    given = {name: value for name, value in (("frame", frame), ("mm_per_unit", mm_per_unit)) if value is not None}
    for name, value in given.items():
        if (own := getattr(cloud, name)) not in (None, value) and name not in cloud.inferred:
            cloud = cloud.with_notice(f"The file's {name} is {own}, and {value} was used in its place.")
    return cloud.replace(**given) if given else cloud


def _kind_of(path: Path) -> str:
    with reading(path, "readable"):
        if not path.exists():
            raise FileError(f"{path}: There is no such file or folder.")
        return format_name(path) or "readable"
