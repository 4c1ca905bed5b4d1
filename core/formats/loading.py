"""`load`: from a path to a cloud."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data.cloud import Cloud, Mesh
from ..data.frames import checked_frame
from ..errors import MedPointsError
from ..geometry.sampling import POINTS_FOR_MANY_STRUCTURES, POINTS_FOR_ONE_STRUCTURE, sample_mesh
from ..progress import Progress, silent
from . import folder
from .checks import FileError, reading
from .files import read_file
from .suffixes import FORMATS, stem_of, suffix_of
from .volumes.images import image_surfaces, with_names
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
    path = Path(path)
    frame = frame if frame is None else checked_frame(frame)

    def tracing(done: float, step: str) -> None:
        progress(0.1 + 0.8 * done, step)

    progress(0.0, f"Reading {path.name}")
    with reading(path, "readable"):
        if not path.exists():
            raise FileError(f"{path}: There is no such file or folder.")
        kind = FORMATS.get(suffix_of(path), "readable")
    # A damaged file's stray NaNs and overflows end in a message, and need no warning as well.
    with reading(path, kind), np.errstate(all="ignore"):
        content = folder.read(path, threshold is not None, tracing) if path.is_dir() else read_file(path, tracing)
        is_image = isinstance(content, Volume)
        if isinstance(content, Volume):
            surfaces = image_surfaces(path, content, threshold, tracing)
            if surfaces is None:
                raise MedPointsError("The label map is empty: no voxel has a label.")
            content = with_names(path, surfaces)
        if isinstance(content, Mesh):
            progress(0.9, "Sampling the surface")
            content = replace(content, vertices=content.vertices.replace(name=stem_of(path)))
            content = sample_mesh(content, _sample_size(content, is_image or path.is_dir()))
        if not len(content):
            raise MedPointsError("The file holds no points.")
    cloud = _declared(content.replace(name=stem_of(path)), frame, mm_per_unit)
    progress(1.0, "Opened")
    return cloud


def _sample_size(mesh: Mesh, is_anatomy_in_parts: bool) -> int:
    """A mesh with no labels may still be a whole body, which then shows in its number of vertices."""
    labels = mesh.vertices.labels
    many = is_anatomy_in_parts or (labels is not None and labels.min() != labels.max())
    large = len(mesh.vertices) > POINTS_FOR_MANY_STRUCTURES
    return POINTS_FOR_MANY_STRUCTURES if many or large else POINTS_FOR_ONE_STRUCTURE


def _declared(cloud: Cloud, frame: str | None, mm_per_unit: float | None) -> Cloud:
    given = {name: value for name, value in (("frame", frame), ("mm_per_unit", mm_per_unit)) if value is not None}
    if not given:
        return cloud
    for name, value in given.items():
        if (own := getattr(cloud, name)) not in (None, value) and name not in cloud.inferred:
            cloud = cloud.with_notice(f"The file's {name} is {own}, and {value} was used in its place.")
    changes = given | {"inferred": cloud.inferred - given.keys()}
    mesh = cloud.mesh and replace(cloud.mesh, vertices=cloud.mesh.vertices.replace(**changes))
    return cloud.replace(mesh=mesh, **changes)
