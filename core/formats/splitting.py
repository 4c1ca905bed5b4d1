"""A folder with one file for each structure. It is written whole or not at all, since it opens as one body."""

import json
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..convert.columns import unused
from ..convert.sampling import with_enough_points
from ..convert.solids import solid_mesh, solids_of
from ..data.cloud import Cloud
from ..data.results import Rows
from ..errors import MedPointsError
from ..progress import Progress, silent
from .anonymity import anonymous
from .fingerprints import digest_of_file
from .folder import UNFINISHED, files_in
from .registry import TABLE, UNLABELLED_STEM, format_name
from .saving import PathLike, failing_as, make_folder, ready_for, save, writable_format, write_mesh

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)
_RECORD = ".medpoints-structures"
"""JSON: the version of this record, and the SHA-256 of each file that was written, by its name."""


def structure_paths(cloud: Cloud, folder: PathLike, suffix: str = ".ply") -> dict[int, Path]:
    """Where `save_structures` puts each label: under its name, made safe and distinct on every file system."""
    if not cloud.labelling:
        raise MedPointsError(f"{cloud.name} has no labels to split it by. Segment it first.")
    paths, taken, names = {}, set(), anonymous(cloud).label_names
    for label in cloud.labelling.used:
        name = names.get(label, f"label_{label}" if label else UNLABELLED_STEM)
        stem = re.sub(r"[^\w\- ()]+", "_", name).strip("_- ")[:60].rstrip() or f"label_{label}"
        stem = unused(f"{stem}_" if _WINDOWS_DEVICES.fullmatch(stem) else stem, taken)
        taken.add(stem.casefold())
        paths[label] = Path(folder) / f"{stem}.{suffix.removeprefix('.')}"
    return paths


def save_structures(
    cloud: Cloud,
    folder: PathLike,
    suffix: str = ".ply",
    *,
    mesh: bool = False,
    grid: PathLike | None = None,
    progress: Progress = silent,
) -> Rows[Path]:
    """Write one file for each structure, and one for the unlabelled points if there are any.

    A surface is closed. Files that an earlier call wrote here, and that nobody has changed, make way.
    """
    folder = Path(folder)
    paths = structure_paths(cloud, folder, suffix)
    writable_format(next(iter(paths.values())), mesh, grid)
    superseded = superseded_in(folder, set(paths.values()))
    make_folder(folder.resolve().parent)
    inside = folder.is_dir()
    # On the folder's own file system, from which moving is a matter of renaming.
    scratch = (folder if inside else folder.resolve().parent) / f".partial-{uuid.uuid4().hex[:12]}"
    with failing_as(folder):
        scratch.mkdir()
        try:
            drafts = {label: scratch / path.name for label, path in paths.items()}
            notices = tuple(dict.fromkeys(_write_each(cloud, drafts, mesh, grid, progress)))
            written = [path for path in paths.values() if (scratch / path.name).exists()]
            if not written:
                raise MedPointsError("No structure has enough points to make a surface of.")
            record = {"version": 1, "files": {path.name: digest_of_file(scratch / path.name) for path in written}}
            (scratch / _RECORD).write_text(json.dumps(record), "ascii")
            if inside:
                _move_in(scratch, folder, superseded + [path for path in paths.values() if path not in written])
            else:
                scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return Rows(written, notices)


def _write_each(
    cloud: Cloud, paths: dict[int, Path], mesh: bool, grid: PathLike | None, progress: Progress
) -> Iterator[str]:
    kind, labelling = writable_format(next(iter(paths.values()))), cloud.labelling
    if mesh or kind.writes[0] == "mesh":
        cloud, notices = ready_for(kind, cloud)
        yield from notices
        for done, solid in enumerate(solids_of(cloud)):
            progress(done / len(paths), f"Saving {paths[solid.label].name}")
            if len(solid.triangles):
                yield from write_mesh(kind, solid_mesh(cloud, [solid]), paths[solid.label])
                yield from ["Cuts and other openings were closed with smooth caps."] * bool(solid.caps)
            else:
                yield f"{labelling.name_of(solid.label)} has too few points for a surface, and was left out."
        return
    for done, (label, path) in enumerate(paths.items()):
        progress(done / len(paths), f"Saving {path.name}")
        part = cloud.subset(labelling.ids == label)
        names = {label: labelling.names[label]} if label in labelling.names else {}
        part = part.replace(labelling=part.labelling.replace(names=names, colours={label: labelling.palette[label]}))
        if "points" in kind.writes:
            yield from save(with_enough_points(part).without_source(), path)
        elif label:
            yield from save(part, path, grid=grid)


def superseded_in(folder: Path, paths: set[Path]) -> list[Path]:
    """The files that would open as part of this body, and are not among its own. Only ours may be removed."""
    if not folder.is_dir():
        return []
    with_tables = format_name(next(iter(paths))) == TABLE.name
    others = [
        path for path in files_in(folder) if path not in paths and (with_tables or format_name(path) != TABLE.name)
    ]
    try:
        ours = json.loads((folder / _RECORD).read_bytes())["files"]
    except (OSError, ValueError, KeyError, TypeError):
        ours = {}
    if foreign := [path.name for path in others if path.name not in ours or ours[path.name] != digest_of_file(path)]:
        raise MedPointsError(
            f"{folder} also holds {', '.join(foreign[:3])}{' and more' * (len(foreign) > 3)}, which would open as part "
            "of the same body. Choose an empty or a new folder."
        )
    return others


def _move_in(scratch: Path, folder: Path, superseded: list[Path]) -> None:
    (folder / UNFINISHED).touch()
    for path in superseded:
        path.unlink(missing_ok=True)
    for path in sorted(scratch.iterdir(), key=lambda path: path.name != _RECORD):
        path.replace(folder / path.name)
    (folder / UNFINISHED).unlink()
