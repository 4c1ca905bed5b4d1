"""Exports. Each is written whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ..anatomy.colours import label_colours
from ..atomic import atomic_path
from ..data.cloud import Cloud
from ..data.frames import checked_frame
from ..errors import MedPointsError
from ..geometry.sampling import labelled_mesh
from .checks import FileError
from .export_columns import unused
from .points import npz
from .suffixes import UNLABELLED_STEM, WRITE_SUFFIXES

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)


def save(cloud: Cloud, path: str | os.PathLike[str], *, mesh: bool = False) -> None:
    """Write the points, or with `mesh` the surface that they were sampled from, labelled as they are."""
    path = Path(path)
    suffix = writable_suffix(path, mesh)
    with _writing(path) as temporary:
        if not len(cloud):
            raise MedPointsError("There are no points to save.")
        if mesh and cloud.mesh is None:
            raise MedPointsError(
                f"There is no mesh to save: {cloud.name} was opened as points, or has since gained or lost points."
            )
        surface = labelled_mesh(cloud, cloud.mesh) if mesh and cloud.mesh else None
        match suffix:
            case ".ply":
                from .meshes import ply

                ply.write(surface or cloud, temporary)
            case ".vtp":
                from .meshes import vtk_writing

                vtk_writing.write(surface or cloud, temporary)
            case ".csv":
                from .tables import writing as table_writing

                table_writing.write(cloud, temporary)
            case _:
                npz.write(cloud.replace(mesh=surface or cloud.mesh), temporary)


def writable_suffix(path: Path, mesh: bool = False) -> str:
    """The suffix of `path`, if `save` can write it."""
    suffix = path.suffix.lower()
    if suffix not in WRITE_SUFFIXES:
        raise FileError(f"{path}: The name must end in one of {', '.join(WRITE_SUFFIXES)}.")
    if mesh and suffix == ".csv":
        raise FileError(f"{path}: A CSV file cannot hold a mesh's faces. Use .ply or .vtp.")
    return suffix


def structure_paths(cloud: Cloud, folder: str | os.PathLike[str], suffix: str = ".ply") -> dict[int, Path]:
    """Where `save_structures` puts each label: under its name, made safe and distinct on every file system."""
    if cloud.labels is None:
        raise MedPointsError(f"{cloud.name} has no labels to split it by. Segment it first.")
    paths, taken = {}, set()
    for label in np.unique(cloud.labels).tolist():
        name = cloud.label_names.get(label, f"label_{label}" if label else UNLABELLED_STEM)
        stem = re.sub(r"[^\w\- ()]+", "_", name).strip("_- ")[:60].rstrip() or f"label_{label}"
        stem = unused(f"{stem}_" if _WINDOWS_DEVICES.fullmatch(stem) else stem, taken)
        taken.add(stem.casefold())
        paths[label] = Path(folder) / f"{stem}.{suffix.removeprefix('.')}"
    return paths


def save_structures(cloud: Cloud, folder: str | os.PathLike[str], suffix: str = ".ply") -> list[Path]:
    """Write one file for each structure, and one for the unlabelled points if there are any."""
    paths = structure_paths(cloud, folder, suffix)
    for path in paths.values():
        writable_suffix(path)
    make_folder(Path(folder))
    colours = label_colours(cloud)
    for label, path in paths.items():
        names = {label: cloud.label_names[label]} if label in cloud.label_names else {}
        part = cloud.subset(np.asarray(cloud.labels == label))
        save(part.replace(label_names=names, label_colours={label: colours[label]}), path)
    return list(paths.values())


def save_colour_table(cloud: Cloud, path: str | os.PathLike[str]) -> None:
    """Write the names and colours of the labels as a CSV colour table for 3D Slicer."""
    from .tables.writing import write_colour_table

    with _writing(Path(path)) as temporary:
        if cloud.labels is None:
            raise MedPointsError(f"{cloud.name} has no labels to list.")
        write_colour_table(cloud, temporary)


def save_surface(
    vertices: np.ndarray, triangles: np.ndarray, path: str | os.PathLike[str], frame: str | None = None
) -> None:
    """Write a generated surface as STL, with a header that says that it is generated."""
    from .meshes.stl import write_generated

    with _writing(Path(path)) as temporary:
        if temporary.suffix.lower() != ".stl":
            raise MedPointsError("A surface is saved as STL, so the name must end in .stl.")
        if not len(triangles):
            raise MedPointsError("The surface has no triangles.")
        write_generated(np.asarray(vertices, float)[triangles], temporary, frame and checked_frame(frame))


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"{folder}: The folder cannot be made. {error.strerror}.") from error


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        if not path.parent.is_dir():
            raise MedPointsError(f"The folder {path.parent} does not exist.")
        with atomic_path(path) as temporary:
            yield temporary
    except MedPointsError as error:
        raise FileError(f"{path}: {error}") from error
    except OSError as error:
        raise FileError(f"{path}: It could not be saved. {error.strerror or error}.") from error
