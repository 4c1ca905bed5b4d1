"""Finding the subjects in a folder, and reading their structures."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from ...core import formats
from ...core.convert.solids import solids_of, surface_of
from ...core.data.cloud import Cloud
from ...core.data.image import Image
from ...core.errors import MedPointsError
from ...core.formats.loading import load_cloud_or_ct
from ...core.geometry.frames import change_of_frame
from ...core.geometry.voxels import Voxels
from .forms import other_forms, voxel_arrays
from .prepared import SPLITS, Structure
from .vocabulary import Vocabulary

SUBJECT_LIST = "subjects.csv"
CT_LIST = "ct.csv"
_TABLES = (".csv", ".txt")


@dataclass(frozen=True)
class SubjectReader:
    """A subject, not yet read. Subjects of one `patient` share a fold. A structure of no class has the kind -1."""

    name: str
    patient: str
    read: Callable[[], list[Structure]]
    split: str | None = None
    fold: int | None = None
    voxels: Callable[[], dict[str, np.ndarray]] = dict
    """What `Subject.voxels` gives. It is called after `read`."""


def find_subjects(folder: Path, vocabulary: Vocabulary, forms: bool = False) -> list[SubjectReader]:
    """Those that `subjects.csv` lists or else every entry of the folder: a labelled file, or a folder of structures.

    With `forms`, they also give what `forms.py` makes of them and of their CTs, which `ct.csv` lists.
    """
    if (folder / SUBJECT_LIST).exists():
        rows = [_placed(row, folder) for row in _listed(folder / SUBJECT_LIST)]
    else:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and _is_subject(path))
        rows = [(path.name, path.name, None) for path in entries]
    if not forms:
        return [
            SubjectReader(file, patient, partial(_read, folder / file, vocabulary), split)
            for file, patient, split in rows
        ]
    images = {row["file"]: row.get("ct") for row in _listed(folder / CT_LIST)} if (folder / CT_LIST).exists() else {}
    sources = []
    for file, patient, split in rows:
        subject = _WithForms(folder / file, folder / (images.get(file) or f"{file}/ct.nii.gz"), vocabulary, split)
        sources.append(SubjectReader(file, patient, subject.read, split, voxels=subject.voxels))
    return sources


@dataclass
class _WithForms:
    path: Path
    image: Path
    vocabulary: Vocabulary
    split: str | None
    _arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def read(self) -> list[Structure]:
        cloud, ct = _opened(self.path), self._ct()
        every = list(structures_of(cloud, self.vocabulary))
        structures = [part for part in every if part.kind >= 0]
        if structures and cloud.source:
            cloud = formats.to_frame(cloud.with_reference_as_labels(), "RAS", 1.0)
            solids = {cloud.labelling.name_of(s.label): (s.vertices, s.triangles) for s in solids_of(cloud)}
            self._arrays = voxel_arrays([solids[part.name] for part in structures], structures, ct)
        return every + (list(other_forms(structures, ct)) if self.split in ("train", None) else [])

    def voxels(self) -> dict[str, np.ndarray]:
        """Only once, so that a cohort's voxels are never all in memory."""
        arrays, self._arrays = self._arrays, {}
        return arrays

    def _ct(self) -> Voxels | None:
        if not self.image.exists():
            return None
        image = load_cloud_or_ct(self.image)
        if not isinstance(image, Image):
            raise MedPointsError(f"{self.image} is not a CT.")
        space = image.space
        return Voxels(image.values, change_of_frame(space.frame or "RAS", "RAS", space.mm) @ image.grid.affine)


def structures_of(cloud: Cloud, vocabulary: Vocabulary) -> Iterator[Structure]:
    """Only what was measured: a model must not learn from what a model made up."""
    if not cloud.labelling:
        raise MedPointsError(f"{cloud.name} has no labels. Give a label map, a labelled cloud or named meshes.")
    rng, cloud = np.random.default_rng(0), formats.to_frame(cloud, "RAS", 1.0)
    # Beside a prediction, a file may still hold the labels that it came with.
    labelling = cloud.reference or cloud.labelling
    mesh = surface_of(cloud.with_reference_as_labels()) if cloud.source else None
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


def _placed(row: dict[str, str], folder: Path) -> tuple[str, str, str | None]:
    split = row.get("split", "").lower() or None
    if split not in (*SPLITS, None):
        raise MedPointsError(f"{folder / SUBJECT_LIST}: the split {row['split']!r} is none of {', '.join(SPLITS)}.")
    return row["file"], row.get("patient") or row["file"], split


def _listed(path: Path) -> Iterator[dict[str, str]]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for start, line in enumerate(lines):
        for separator in ",;\t":
            header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=separator), [])]
            if "file" not in header:
                continue
            for cells in csv.reader(lines[start + 1 :], delimiter=separator):
                row = dict(zip(header, (cell.strip() for cell in cells), strict=False))
                if file := row.get("file", "").replace("\\", "/"):
                    yield row | {"file": file}
            return
    raise MedPointsError(f"{path}: there is no column named 'file'.")


def _read(path: Path, vocabulary: Vocabulary) -> list[Structure]:
    return list(structures_of(_opened(path), vocabulary))


def _opened(path: Path) -> Cloud:
    masks = path / "segmentations"  # where TotalSegmentator's data set keeps them, beside the CT
    return formats.load(masks if masks.is_dir() else path)
