"""Finding the subjects in a folder, and reading their structures."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ...core import formats
from ...core.data.cloud import Cloud
from ...core.errors import MedPointsError
from ...core.geometry.surfaces import surface_of
from .prepared import SPLITS, Structure
from .vocabulary import Vocabulary

SUBJECT_LIST = "subjects.csv"
_TABLES = (".csv", ".txt")


@dataclass(frozen=True)
class Source:
    """A subject, not yet read. Subjects of one `patient` share a fold. A structure of no class has the kind -1."""

    name: str
    patient: str
    read: Callable[[], list[Structure]]
    split: str | None = None
    fold: int | None = None


def find_subjects(folder: Path, vocabulary: Vocabulary) -> list[Source]:
    """Those that `subjects.csv` lists or else every entry of the folder: a labelled file, or a folder of structures."""
    if (folder / SUBJECT_LIST).exists():
        rows = list(_listed(folder / SUBJECT_LIST))
    else:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and _is_subject(path))
        rows = [(path.name, path.name, None) for path in entries]
    return [Source(file, patient, partial(_read, folder / file, vocabulary), split) for file, patient, split in rows]


def structures_of(cloud: Cloud, vocabulary: Vocabulary) -> Iterator[Structure]:
    """Only what was measured: a model must not learn from what a model made up."""
    if not cloud.labelling:
        raise MedPointsError(f"{cloud.name} has no labels. Give a label map, a labelled cloud or named meshes.")
    rng, cloud = np.random.default_rng(0), formats.to_frame(cloud, "RAS", 1.0)
    # Beside a prediction, a file may still hold the labels that it came with.
    labelling = cloud.reference or cloud.labelling
    mesh = surface_of(cloud.replace(labelling=labelling, reference=None)) if cloud.source else None
    for label in filter(None, labelling.used):
        name = labelling.name_of(label)
        if mesh:
            triangles = mesh.triangles()[mesh.triangles_by_label.get(label, [])]
            if len(triangles := triangles[~mesh.vertices.is_generated[triangles].any(axis=1)]):
                yield Structure.sampled(name, vocabulary.kind_of(name), mesh.vertices.points, triangles, rng)
        elif (measured := (labelling.ids == label) & ~cloud.is_generated).any():
            yield from_points(name, vocabulary.kind_of(name), cloud.points[measured])


def from_points(name: str, kind: int, points: np.ndarray) -> Structure:
    """Bare points have no area, so their number stands in for it: samples then keep the source's proportions."""
    return Structure.of(name, kind, float(len(points)), np.random.default_rng(0).permutation(points))


def _is_subject(path: Path) -> bool:
    return path.is_dir() or (path.name.lower().endswith(tuple(formats.READ_SUFFIXES)) and path.suffix not in _TABLES)


def _listed(path: Path) -> Iterator[tuple[str, str, str | None]]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for start, line in enumerate(lines):
        for separator in ",;\t":
            header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=separator), [])]
            if "file" not in header:
                continue
            for cells in csv.reader(lines[start + 1 :], delimiter=separator):
                row = dict(zip(header, (cell.strip() for cell in cells), strict=False))
                split = row.get("split", "").lower() or None
                if split not in (*SPLITS, None):
                    raise MedPointsError(f"{path}: the split {row['split']!r} is none of {', '.join(SPLITS)}.")
                if file := row.get("file", "").replace("\\", "/"):
                    yield file, row.get("patient") or file, split
            return
    raise MedPointsError(f"{path}: there is no column named 'file'.")


def _read(path: Path, vocabulary: Vocabulary) -> list[Structure]:
    masks = path / "segmentations"  # where TotalSegmentator's data set keeps them, beside the CT
    return list(structures_of(formats.load(masks if masks.is_dir() else path), vocabulary))
