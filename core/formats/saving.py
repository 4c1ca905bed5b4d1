"""Exports. Each is written whole or not at all, and returns what the user should be told of it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..atomic import atomic_path
from ..convert.alignment import to_frame
from ..convert.description import slicer_space
from ..convert.solids import solid_mesh, solids_of, surface_of
from ..convert.voxelising import segmentation_of
from ..data.cloud import Cloud
from ..data.mesh import Mesh
from ..errors import MedPointsError
from ..geometry.closing import signed_volumes
from ..geometry.components import compacted
from ..geometry.welding import welded
from .anonymity import anonymous
from .checks import FileError
from .loading import grid_of
from .objects import as_cloud
from .registry import BY_SUFFIX, WRITE_SUFFIXES, Format, named_suffix

PathLike = str | os.PathLike[str]
Notices = tuple[str, ...]
RECONSTRUCTED = "There were only points, so the surface was reconstructed from them. It is an estimate."
_MENDED = "Its mesh had cracks, or faces that were repeated, flipped or overlapping, and was mended."
_COLOURS_ONLY = "pyvista and ParaView read only the colours of a PLY file. A .vtp gives them the labels too."


def save(cloud: Any, path: PathLike, *, mesh: bool = False, grid: PathLike | None = None) -> Notices:
    """Write the points, the surface or a label map, as the suffix says. With `mesh`, the surface in place of points.

    A label map lies on the grid that the cloud came from, or on that of the image `grid`.
    """
    path = Path(path)
    kind, cloud = writable_format(path, mesh, grid), as_cloud(cloud)
    with writing(path) as temporary:
        if not len(cloud):
            raise MedPointsError("There are no points to save.")
        cloud, notices = ready_for(kind, cloud, mesh)
        if "voxels" in kind.writes:
            segmentation = segmentation_of(cloud, None if grid is None else grid_of(grid))
            return notices + segmentation.notices + kind.write(segmentation, temporary)
        if kind.name == "PLY" and cloud.labelling:
            notices += (_COLOURS_ONLY,)
        # An NPZ holds the points and their source alike.
        if kind.writes[0] == "points" and (not mesh or (kind.name == "NPZ" and cloud.source)):
            kind.write(cloud, temporary)
            return notices
        surface = surface_of(cloud)
        if kind.name == "STL" and (mended := _mended(cloud, surface)):
            surface, notices = mended, (*notices, _MENDED)
        return notices + write_mesh(kind, surface, temporary)


def _mended(cloud: Cloud, surface: Mesh) -> Mesh | None:
    """The solid of a single structure whose faces would misprint. None if they are sound, or were left open."""
    if not isinstance(cloud.source, Mesh) or len(cloud.labelling.used) > 1 or not len(surface.corners):
        return None
    (solid,), points, triangles = solids_of(cloud), surface.vertices.points, surface.triangles()
    volumes = signed_volumes(points, triangles).sum(), signed_volumes(solid.vertices, solid.triangles).sum()
    counts = len(welded(points[compacted(triangles)[0]])[0]), len(triangles)
    is_sound = counts == (len(solid.vertices), len(solid.triangles)) and np.isclose(*volumes, 1e-9, 0)
    return None if is_sound or solid.caps else solid_mesh(cloud, [solid])


def write_mesh(kind: Format, mesh: Mesh, path: Path) -> Notices:
    if not len(mesh.corners):
        raise MedPointsError("There are too few points to make a surface of.")
    kind.write(mesh, path)
    return (RECONSTRUCTED,) * mesh.reconstructed


def ready_for(kind: Format, cloud: Cloud, mesh: bool = True) -> tuple[Cloud, Notices]:
    """The cloud as it is exported: with no trace of its file's name, and where 3D Slicer will find it."""
    cloud, frame, unit = anonymous(cloud), cloud.space.declared_frame, cloud.space.declared_unit
    if frame is None or not (kind.name in ("VTP", "STL", "OBJ") or (kind.name == "PLY" and mesh)):
        return cloud, ()
    if not slicer_space(frame):
        changed = f"3D Slicer has no tag for the frame {frame}, so the coordinates were converted to LPS"
        return to_frame(cloud, "LPS", unit and 1.0), (changed + " millimetres" * bool(unit) + ".",)
    return cloud, (f"One unit is {unit or 1:g} mm, and 3D Slicer will take it for 1 mm.",) * (unit not in (None, 1))


def writable_format(path: Path, mesh: bool = False, grid: object = None) -> Format:
    """The format of `path`, if `save` can write it with these options."""
    suffix = named_suffix(path)
    if suffix not in WRITE_SUFFIXES:
        raise FileError(f"{path}: The name must end in one of {', '.join(WRITE_SUFFIXES)}.")
    kind = BY_SUFFIX[suffix]
    if mesh and "mesh" not in kind.writes:
        raise FileError(f"{path}: A {suffix} file cannot hold a mesh's faces. Use .ply, .vtp, .stl or .obj.")
    if grid is not None and "voxels" not in kind.writes:
        raise FileError(f"{path}: Only a label map lies on a grid. Use .nii.gz or .seg.nrrd.")
    return kind


def save_colour_table(cloud: Cloud, path: PathLike) -> None:
    """Write the labels' names and colours for 3D Slicer: as .ctbl, or as the CSV that it reads from 5.10 on."""
    from .tables.colour_tables import write_colour_table

    with writing(Path(path)) as temporary:
        if not cloud.labelling:
            raise MedPointsError(f"{cloud.name} has no labels to list.")
        write_colour_table(anonymous(cloud).labelling, temporary)


def save_table(header: Sequence[str], rows: Iterable[Sequence[Any]], path: PathLike) -> None:
    """Write figures as CSV."""
    from .tables.writing import write_rows

    with writing(Path(path)) as temporary:
        write_rows(header, rows, temporary)


def save_surface(vertices: np.ndarray, triangles: np.ndarray, path: PathLike, frame: str | None = None) -> Notices:
    """Write a generated surface as STL, with a header that says that it is generated."""
    with writing(Path(path)) as temporary:
        if temporary.suffix.lower() != ".stl":
            raise MedPointsError("A surface is saved as STL, so the name must end in .stl.")
        if not len(triangles):
            raise MedPointsError("The surface has no triangles.")
        kind = BY_SUFFIX[".stl"]
        flagged = Cloud(vertices, generated=np.ones(len(vertices), bool), frame=frame)
        cloud, notices = ready_for(kind, flagged.replace(source=Mesh.of_triangles(flagged, np.asarray(triangles))))
        kind.write(cloud.mesh, temporary)
        return notices


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"{folder}: The folder cannot be made. {error.strerror}.") from error


@contextmanager
def failing_as(path: Path) -> Iterator[None]:
    """Turn what goes wrong in a save into a message that names the file."""
    try:
        yield
    except FileError:
        raise
    except MedPointsError as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: It could not be saved. {error.strerror or error}.") from error


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    with failing_as(path):
        if not path.parent.is_dir():
            raise MedPointsError(f"The folder {path.parent} does not exist.")
        with atomic_path(path) as temporary:
            yield temporary
